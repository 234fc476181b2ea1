"""An agent with Stable-Baselines3's `predict`, played as that library would play it.

Such an agent sees through the `VecEnv` wrappers that it was trained behind, which may normalise,
stack or transpose. Each episode gets its own copy of those, with their statistics frozen.
"""

import inspect
from collections import deque
from collections.abc import Mapping
from copy import copy
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from rl.data.actions import Actions
from rl.data.copies import copied
from rl.data.rows import Row
from rl.data.words import listed
from rl.errors import InputError
from rl.families.rules import compatibility
from rl.types import Array

LIBRARY = "stable_baselines3."
ONLY_WATCH = {"VecMonitor", "VecCheckNan", "VecVideoRecorder"}
ONLY_FOR_TRAINING = "env", "_vec_normalize_env", "replay_buffer", "rollout_buffer", "_logger"
SHARED_BY_EPISODES = "observation_space", "action_space"


def agent_behind(rule: Any) -> Any:
    """The library's agent, if `rule` is its bound `predict`, and otherwise `rule` itself."""
    owner = getattr(rule, "__self__", None)
    is_predict = inspect.ismethod(rule) and rule.__name__ == "predict"
    return owner if is_predict and any(map(_is_built_in, type(owner).__mro__)) else rule


class Agent:
    """The user's agent, apart from its training environment, so that it can be sent to workers."""

    def __init__(self, model: Any) -> None:
        model = agent_behind(model)
        layers = _layers_of(model.get_env() if hasattr(model, "get_env") else None)
        is_normalised = any(hasattr(type(layer), "normalize_obs") for layer in layers)
        if getattr(model, "_last_original_obs", None) is not None and not is_normalised:
            raise InputError(
                "The agent was trained behind VecNormalize, and has lost that normalisation. Give "
                "it back with agent.set_env(VecNormalize.load(path, venv)). If your environment "
                "does the normalising, give a function that calls agent.predict."
            )
        self.wrappers = [
            (type(layer), _detached(layer))
            for layer in layers[1:]
            if not (_is_built_in(type(layer)) and type(layer).__name__ in ONLY_WATCH)
        ]
        self.outer_space: Any = getattr(model, "observation_space", None)
        self.inner_space = layers[0].observation_space if self.wrappers else self.outer_space
        self.action_spaces = [getattr(each, "action_space", None) for each in (*layers[:1], model)]
        singles = vars(layers[0]).get("envs", ()) if layers else ()
        self.trained_in = compatibility.changing_wrappers(singles[0]) if singles else set()
        self.copies = layers[0].num_envs if layers else 1
        self.model = model
        if any(map(_is_built_in, type(model).__mro__)) and hasattr(model, "get_env"):
            self.model = copy(model)
            vars(self.model).update(dict.fromkeys(ONLY_FOR_TRAINING))
        try:
            self.takes = tuple(inspect.signature(model.predict).parameters)
        except (TypeError, ValueError):  # compiled functions have no signature
            self.takes = ()

    def check_suits(self, env: Any) -> None:
        """Refuse an environment with other wrappers or bounds than the agent was trained in."""
        if hasattr(env, "unwrapped"):  # a copy in a batch does not show its wrappers
            compatibility.check_wrappers(self.trained_in, env)
        observation_spaces = self.inner_space, self.outer_space
        compatibility.check_bounds("observations", observation_spaces, env.observation_space)
        compatibility.check_bounds("actions", self.action_spaces, env.action_space)

    @property
    def steps_remembered(self) -> int | None:
        """How many steps decide the wrappers' state, or None if all of them may."""
        if not all(_is_built_in(kind) for kind, _ in self.wrappers):
            return None
        stacks = (attributes.get("stacked_obs") for _, attributes in self.wrappers)
        return sum(stack.n_stack for stack in stacks if stack)


class Predictor:
    """One episode of an agent, which may be recurrent. Its `memory` is plain, to be saved."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._wrappers: _Wrappers | None = None
        history = deque[Any](maxlen=agent.steps_remembered)
        self.memory = SimpleNamespace(state=None, is_first=True, history=history)

    def __call__(self, observation: Any, allowed: Array, actions: Actions) -> Any:
        agent = self._agent
        if isinstance(observation, Row):
            observation = _from_row(observation, agent)
        # An environment that stacks or transposes for itself has the agent's own shape.
        if not (agent.wrappers and _has_shape(observation, agent.inner_space)):
            return self._predict(observation, allowed, actions)
        if self._wrappers is None:
            self._wrappers = _Wrappers(agent)
            for earlier, taken in self.memory.history:
                self._wrappers.observe(earlier)
                self._wrappers.act(taken)
        action = self._predict(self._wrappers.observe(observation), allowed, actions)
        self.memory.history.append((observation, action))
        return self._wrappers.act(action)

    def _predict(self, observation: Any, allowed: Array, actions: Actions) -> Any:
        agent = self._agent
        memory = self.memory
        offered = {"deterministic": True, "state": memory.state}
        offered["episode_start"] = np.array([memory.is_first])
        if "action_masks" in agent.takes and not actions.continuous:
            is_librarys = agent.outer_space is not None
            as_mask = actions.options_in if is_librarys else actions.as_mask
            offered["action_masks"] = as_mask(allowed)
        taken = {name: value for name, value in offered.items() if name in agent.takes}
        answer = agent.model.predict(observation, **taken)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise InputError(
                "The rule's predict must return (action, state), as Stable-Baselines3's does. "
                "Wrap any other model in a function from one observation to an action"
            )
        action, state = answer
        memory.state = copied(state, objects=False)
        memory.is_first = False
        return action


class _Feed:
    """It stands in for the `VecEnv` inside the wrappers, with one episode in all its places."""

    def __init__(self, copies: int) -> None:
        self.num_envs = copies
        self.observations: Any = None
        self.actions: Any = None

    def reset(self) -> Any:
        return self.observations

    def step_async(self, actions: Any) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[Any, ...]:
        infos: list[Any] = [{} for _ in range(self.num_envs)]
        return self.observations, np.zeros(self.num_envs), np.zeros(self.num_envs, bool), infos


class _Wrappers:
    def __init__(self, agent: Agent) -> None:
        self._space = agent.inner_space
        self._feed = _Feed(agent.copies)
        self._outer: Any = self._feed
        for kind, attributes in agent.wrappers:
            wrapper = object.__new__(kind)
            for name, value in attributes.items():
                vars(wrapper)[name] = value if name in SHARED_BY_EPISODES else copied(value)
            vars(wrapper).update(venv=self._outer, class_attributes={})
            self._outer = wrapper

    def observe(self, observation: Any) -> Any:
        is_first = self._feed.observations is None
        self._feed.observations = _tiled(observation, self._space, self._feed.num_envs)
        return _first_of(self._outer.reset() if is_first else self._outer.step_wait()[0])

    def act(self, action: Any) -> Any:
        self._outer.step_async(np.array([action] * self._feed.num_envs))
        return self._feed.actions[0]


def _layers_of(env: Any) -> list[Any]:
    """A `VecEnv`, and then its wrappers from the innermost out."""
    if env is None:
        return []
    return [*_layers_of(vars(env).get("venv")), env]


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith(LIBRARY)


def _detached(wrapper: Any) -> dict[str, Any]:
    left_out = "venv", "class_attributes"
    attributes = {name: copied(v) for name, v in vars(wrapper).items() if name not in left_out}
    return attributes | ({"training": False} if "training" in attributes else {})


def _members_of(space: Any) -> Mapping[str, Any] | None:
    """A Dict space's. Acting must not need Gymnasium, so spaces are known by their attributes."""
    members = getattr(space, "spaces", None)
    return members if isinstance(members, Mapping) else None


def _has_shape(observation: Any, space: Any) -> bool:
    if (members := _members_of(space)) is None:
        return not isinstance(observation, Mapping) and np.shape(observation) == space.shape
    return isinstance(observation, Mapping) and all(
        key in observation and _has_shape(observation[key], part) for key, part in members.items()
    )


def _tiled(observation: Any, space: Any, copies: int) -> Any:
    if (members := _members_of(space)) is None:
        return np.array([observation] * copies, space.dtype)
    return {key: _tiled(observation[key], part, copies) for key, part in members.items()}


def _first_of(observations: Any) -> Any:
    if isinstance(observations, Mapping):
        return {key: _first_of(values) for key, values in observations.items()}
    return observations[0]


def _from_row(row: Row, agent: Agent) -> Any:
    """A table's row as an observation: by name for a Dict, and else in the table's order."""
    if agent.inner_space is None:
        return row
    if members := _members_of(agent.inner_space):
        return {key: _numbers_in(_columns_of(row, key), part) for key, part in members.items()}
    fits_outer = len(row) == prod(agent.outer_space.shape) != prod(agent.inner_space.shape)
    return _numbers_in(row, agent.outer_space if fits_outer else agent.inner_space)


def _columns_of(row: Row, key: str) -> Mapping[str, Any]:
    """The column of this name or, for a vector, those named `key_0`, `key_1` and so on."""
    numbered = {
        name: cell
        for name, cell in row.items()
        if name.startswith(key) and name.removeprefix(key).strip("_.[]").isdigit()
    }
    return {key: row[key]} if key in row or not numbered else numbered


def _numbers_in(cells: Mapping[str, Any], space: Any) -> Array:
    try:
        return np.array(list(cells.values()), space.dtype).reshape(space.shape)
    except (TypeError, ValueError):
        raise InputError(
            f"The agent observes {prod(space.shape)} numbers, and the table gives it the columns "
            f"{listed(cells)}. Name its columns in env.observations, or give a function that "
            "makes its observation from a row"
        ) from None
