"""A run as an experiment file that needs no other."""

from collections.abc import Sequence
from typing import Any

import yaml

from rl.planning.config.composing import GROUPS
from rl.planning.config.runs import Run
from rl.planning.config.validation import TARGET


def experiment_text(run: Run, seeds: Sequence[int]) -> str:
    """The YAML of an experiment that repeats this run with these seeds."""
    groups = (key for key in GROUPS if key != "experiment")
    content = {
        "defaults": [{f"override /{GROUPS[key]}": run.files[key]} for key in groups],
        **_trimmed({k: v for k, v in run.given.items() if k not in ("seed", "trial")}),
        "name": f"{run.settings.name[:90]}-winner",
        "sweep": {"seed": list(seeds)},
    }
    body = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return f"# @package _global_\n# The winner of a search.\n{body}"


def _trimmed(section: dict[str, Any]) -> dict[str, Any]:
    """Without the classes, which the groups' own files name."""
    inner = {k: _trimmed(v) if isinstance(v, dict) else v for k, v in section.items()}
    return {key: value for key, value in inner.items() if key != TARGET and value != {}}
