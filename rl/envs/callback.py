"""A simulation that calls for each decision, as in SimPy or Ciw, as a Gymnasium environment."""

import inspect
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rl.data.copies import copied
from rl.data.decide import sum_of_costs
from rl.data.extras import COST_KEY, info_of_decision
from rl.envs.callback_run import Pause, Return, Simulation
from rl.errors import InputError

SEEDS_FOR_A_DECISION = 100  # those that are tried, before it is clear that there never is one

# A paused stack cannot be copied, sent or looked into, so it is kept apart from its environment.
_SIMULATIONS = weakref.WeakKeyDictionary["CallbackEnv", Simulation]()


def from_callback(
    simulate: Callable[..., Any],
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
) -> "CallbackEnv":
    """The environment whose every episode is one call of `simulate(decide, seed)`.

    That calls `decide(observation, reward=0, cost=0, mask=None, info=None)` for each action, with
    what has come in since the last decision. It returns the `(reward, cost)` that came in after the
    last one, or None. It may instead call `decide.add(reward=0, cost=0)` as each comes in. Its
    further keyword arguments come from `env.kwargs` or `env.scenarios`.
    """
    if not callable(simulate) or inspect.isgeneratorfunction(simulate):
        raise InputError(
            "from_callback takes a plain function simulate(decide, seed), which builds the model "
            f"and runs it to its end, and not {simulate!r:.80}."
        )
    for space in observation_space, action_space:
        if not isinstance(space, spaces.Space):
            raise InputError(
                "from_callback takes two Gymnasium spaces, such as Box(0, 100, (3,)) for the "
                f"observations and Discrete(2) for the actions, and not {space!r:.80}."
            )
    return CallbackEnv(simulate, observation_space, action_space, {})


class _Seen(NamedTuple):
    observation: Any
    info: dict[str, Any]


class CallbackEnv(gymnasium.Env[Any, Any]):
    """What came in before the first decision counts towards the first step.

    An episode with no decision has one step, whose action changes nothing.
    """

    def __init__(
        self,
        simulate: Callable[..., Any],
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        arguments: Mapping[str, Any],
    ) -> None:
        self.simulate = simulate
        self.observation_space = observation_space
        self.action_space = action_space
        self.arguments = dict(arguments)
        self._seen: _Seen | None = None  # at the latest decision, until the episode is over
        self._early: Pause | Return | None = None  # what reset met, until the first step

    def __call__(self, **arguments: Any) -> "CallbackEnv":
        """A new environment, which gives `simulate` these keyword arguments too."""
        both_spaces = self.observation_space, self.action_space
        return CallbackEnv(self.simulate, *both_spaces, self.arguments | arguments)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no episode under way."""
        return vars(self) | {"_seen": None, "_early": None}

    @property
    def name(self) -> str:
        """The name by which its user knows `simulate`."""
        function = self.simulate.func if isinstance(self.simulate, partial) else self.simulate
        return str(getattr(function, "__name__", type(function).__name__)).strip("<>")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Run to the first decision. Any `options` are further keyword arguments of `simulate`."""
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        self._seen = None
        arguments = self.arguments | (options or {})
        self._early = first = self._simulation().start(seed, arguments)
        if isinstance(first, Return):
            first = self._any_decision(arguments)
        self._seen = self._seen_at(first)
        return copied(self._seen.observation), dict(self._seen.info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Answer the decision, and run to the next one or to the end."""
        seen = self._seen
        if seen is None:
            raise gymnasium.error.ResetNeeded(
                "No episode is under way. Call reset first. A copy of an environment from "
                "from_callback has none, so a rule cannot look ahead with one."
            )
        early = self._early
        self._seen = None
        self._early = None
        after = early if isinstance(early, Return) else self._simulation().resume(action)
        reward = after.reward
        cost = after.cost
        if isinstance(early, Pause):
            reward += early.reward
            cost = sum_of_costs(early.cost, cost)
        if isinstance(after, Pause):
            self._seen = seen = self._seen_at(after)
        is_over = self._seen is None
        return copied(seen.observation), reward, is_over, False, seen.info | {COST_KEY: cost}

    def close(self) -> None:
        """Unwind any episode that is under way."""
        self._seen = None
        if self in _SIMULATIONS:
            _SIMULATIONS[self].stop()

    def _simulation(self) -> Simulation:
        if self not in _SIMULATIONS:
            _SIMULATIONS[self] = Simulation(self.simulate)
            weakref.finalize(self, _SIMULATIONS[self].stop)
        return _SIMULATIONS[self]

    def _any_decision(self, arguments: Mapping[str, Any]) -> Pause:
        """Another episode's first, so that a policy is shown nothing that it could never meet."""
        simulation = self._simulation()
        for seed in range(SEEDS_FOR_A_DECISION):
            first = simulation.start(seed, arguments)
            if isinstance(first, Pause):
                simulation.stop()
                return first
        raise InputError(
            f"{self.name} never called decide, with any of {SEEDS_FOR_A_DECISION} seeds. Call "
            "action = decide(observation) wherever the model needs a decision."
        )

    def _seen_at(self, pause: Pause) -> _Seen:
        try:
            observation = _in_form_of(self.observation_space, pause.observation)
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"decide was given the observation {pause.observation!r:.200}, which does not fit "
                f"the observation space, {self.observation_space}."
            ) from None
        return _Seen(observation, info_of_decision(pause.info, pause.mask))


def _in_form_of(space: spaces.Space[Any], value: Any) -> Any:
    """An observation as Gymnasium has it, where a model may give lists and plain numbers."""
    if isinstance(space, spaces.Dict):
        return {key: _in_form_of(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_in_form_of(*pair) for pair in zip(space, value, strict=True))
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return np.array(value, space.dtype).reshape(space.shape)
    return value
