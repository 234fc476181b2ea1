"""One policy with a budget dial, and evidence that it keeps to the budget."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rl.api.checking import check
    from rl.api.evaluating import evaluate
    from rl.api.fitting import fit
    from rl.api.making import make_env
    from rl.deploy.ledger.books import open_ledger
    from rl.deploy.storage import load_policy
    from rl.envs.callback import from_callback
    from rl.ops.mixture import greedy_mixture

__all__ = [
    "check",
    "evaluate",
    "fit",
    "from_callback",
    "greedy_mixture",
    "load_policy",
    "make_env",
    "open_ledger",
]

# Every job imports this package, so each export loads on first use.
_HOMES = {
    "check": "rl.api.checking",
    "evaluate": "rl.api.evaluating",
    "fit": "rl.api.fitting",
    "from_callback": "rl.envs.callback",
    "greedy_mixture": "rl.ops.mixture",
    "load_policy": "rl.deploy.storage",
    "make_env": "rl.api.making",
    "open_ledger": "rl.deploy.ledger.books",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
