"""The `env.` settings that say how an instance of a Gymnasium environment is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from rl.data.costs import Costs
from rl.data.object_graph import State, state_of
from rl.envs.copying import layers_of
from rl.envs.reuse import ActionForm
from rl.ops.seeds import stream

RewardPart = Literal["reward", "-reward", "cost", "-cost", "none"]


@dataclass(frozen=True)
class GymOptions:
    """How to read a task off an environment. `Gym` documents each of these."""

    cost: str | Callable[..., Any]
    cost_key: str
    max_cost: Costs | None
    features: Callable[[Any], Any] | None
    features_name: str | None
    mask_key: str
    image_size: int
    horizon: int | None
    continuing: bool
    may_fail: bool  # an episode that fails ends, at a total cost of `max_cost`
    reward_parts: tuple[RewardPart, ...] = ()
    costs: tuple[str, ...] = ()
    prices: tuple[float, ...] = ()
    reward: Callable[..., Any] | None = None
    cost_attribute: str | None = None
    cost_persists: bool = False
    restore: tuple[str, ...] = ()
    rebuild: bool = False
    reset_ranges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    action_form: ActionForm = field(default_factory=ActionForm)
    reset_options: dict[str, Any] | None = None  # unless an episode is given others

    @cached_property
    def has_cost_function(self) -> bool:
        """Whether the user's code gives the cost. With prices, the function is ours."""
        return callable(self.cost) and not self.prices

    def drawn_options(self, seed: int) -> dict[str, float]:
        """An episode's options from `reset_ranges`. Whole ends give whole numbers."""
        drawn: dict[str, float] = {}
        for name, (least, greatest) in self.reset_ranges.items():
            rng = stream(seed, "reset option", name)
            if isinstance(least, int) and isinstance(greatest, int):
                drawn[name] = int(rng.integers(least, greatest, endpoint=True))
            else:
                drawn[name] = float(rng.uniform(least, greatest))
        return drawn

    def state_around(self, env: Any) -> State:
        """All that an environment, its wrappers and the functions of its steps can reach."""
        layers = reversed(list(layers_of(env)))
        roots = {"env.features": self.features, "env.cost": self.has_cost_function and self.cost}
        roots |= {"env.reward": self.reward}
        named: dict[str, Any] = {}
        for layer in layers:
            named.setdefault(type(layer).__name__, layer)
        return state_of(named | {"env": env} | roots)

    @cached_property
    def part_signs(self) -> tuple[list[float], list[float]]:
        """What each entry of a vector reward adds to the reward, and to the cost if any does."""
        rewards, costs = (
            [{name: 1.0, f"-{name}": -1.0}.get(part, 0.0) for part in self.reward_parts]
            for name in ("reward", "cost")
        )
        return rewards, costs if any(costs) else []
