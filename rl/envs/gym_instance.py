"""One instance of a Gymnasium environment, with checks on all that it returns."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf, isfinite
from operator import mul
from typing import Any

import numpy as np

from rl.data.copies import copied
from rl.data.costs import plain
from rl.data.generators import reseed
from rl.data.object_graph import State
from rl.envs.callback import CallbackEnv
from rl.envs.gym_options import GymOptions
from rl.envs.old_gym import as_start, as_step, reset_takes_seed
from rl.envs.restoring import Snapshot
from rl.envs.reuse import close_env
from rl.envs.step_functions import ByName
from rl.envs.user_code import blamed, user_errors
from rl.errors import InputError
from rl.supervision import INSIDE, MAY_FAIL, SEED, STEP, WAY_ON, crashed, place, where

log = logging.getLogger(__name__)

IF_SEVERAL = {
    "reward": " Say what each entry is, as in 'env.reward_parts=[reward,-cost]'.",
    "cost": " Name several costs, as in 'env.costs=[fuel,faults]'.",
}

Outcome = tuple[float, Any, bool, bool]  # reward, cost, terminated, truncated
Maker = Callable[..., Any]  # it takes a `seed` for the constructor, where episodes are rebuilt


class EpisodeFailure(InputError):
    """The environment raised, or returned a number that is not finite."""

    cause: str  # the message, without its advice
    reset_options: dict[str, Any] | None = None  # the episode's


class Instance:
    def __init__(self, env: Any, make: Maker, options: GymOptions) -> None:
        self.env, self._make, self._options = env, make, options
        self.is_open = True
        self.is_reused = False  # an earlier simulator has played it
        self.is_rebuilt = False  # new instances differ, so each episode gets one
        self.resets = 0
        self.observation: Any = None
        self.info: Mapping[str, Any] = {}
        # Where episodes may fail, this raises for an observation that cannot be used.
        self.check: Callable[[Any], object] | None = None
        self._seed = self.time = 0
        self._spent: Any = 0.0
        self.error: str | None = None  # why this episode has failed, where episodes may
        self.failures = 0
        self.seeds_left = inf  # later resets are given none
        self.reset_options = options.reset_options
        self.mask: Any = None
        self.reads_masks = True
        # Observations are read later in these cases.
        self._copies_objects = bool(options.may_fail or options.has_cost_function or options.reward)
        self._takes_seed = reset_takes_seed(env)
        # No loop of the user's can stop a model that calls for its decisions.
        is_callback = isinstance(getattr(env, "unwrapped", env), CallbackEnv)
        self._must_end = is_callback and not options.continuing
        self._snapshot = Snapshot(env, options.restore) if options.restore else None
        self._has_mask_method = self.attribute("action_masks") is not None
        self.generator_names: tuple[str, ...] = ()  # of those that its reset leaves unseeded
        self._generators: list[Any] = []

    @property
    def is_young(self) -> bool:
        """Whether it has been reset once, and never stepped."""
        return self.resets == 1 and not (self.time or self.is_reused)

    def state(self) -> State:
        return self._options.state_around(self.env)

    def seed_generators(self, seed: int) -> None:
        if len(self._generators) < len(self.generator_names):  # some are made at their first use
            state = self.state()
            leaves = (state[name] for name in self.generator_names if name in state)
            self._generators = [leaf.live for leaf in leaves if leaf.kind == "generator"]
        reseed(self._generators, seed)

    def reset(self, seed: int) -> None:
        if self._options.rebuild or self.is_rebuilt:
            self.renew(seed=seed)
        elif self.error:
            self.renew()
        elif self.resets:
            self.restore()
        self._seed, self.time, self._spent = seed, 0, 0.0
        self.resets += 1
        try:
            self._see(*as_start(self._reset(seed)))
        except EpisodeFailure as failure:
            self._fail(failure)

    def step(self, action: Any) -> Outcome:
        self.time += 1
        if not self.error:
            try:
                return self._step(action)
            except EpisodeFailure as failure:
                self._fail(failure)
        assert self._options.max_cost is not None
        return 0.0, plain(np.subtract(self._options.max_cost, self._spent).clip(0)), True, False

    def failure(self, reason: object) -> EpisodeFailure:
        cause = f"{str(reason).rstrip('.')}, {where(self._seed, self.time)}."
        has_started = self.observation is not None  # or else no setting gets past the failure
        failure = EpisodeFailure(f"{cause} {WAY_ON}" if has_started else cause)
        failure.cause = cause
        failure.reset_options = self.reset_options
        return failure

    def attribute(self, name: str) -> Any:
        """From the environment or any of its wrappers, or None."""
        with suppress(AttributeError):
            if hasattr(self.env, "get_wrapper_attr"):
                return self.env.get_wrapper_attr(name)
        unwrapped = getattr(self.env, "unwrapped", None)
        return getattr(self.env if hasattr(self.env, name) else unwrapped, name, None)

    def restore(self) -> None:
        """Put back what `env.restore` names."""
        if self._snapshot:
            self._snapshot.restore()

    def renew(self, **seed: int) -> None:
        with suppress(InputError):
            self.close()
        self.env = self._make(**seed)
        if self._snapshot:
            self._snapshot = Snapshot(self.env, self._options.restore)
        self.is_open = True
        self.is_reused = False
        self.resets = 0
        self.error = None
        self.seeds_left = max(1, self.seeds_left)
        self._generators = []

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self.restore()  # it may be the user's own object
            close_env(self.env)

    def _reset(self, seed: int) -> Any:
        # The environment may take the options apart.
        options = self._options.drawn_options(seed) | copied(
            self.reset_options or {}, objects=False
        )
        given = {"options": options} if options else {}
        self.seeds_left -= 1
        if self.seeds_left < 0:
            with suppress(EpisodeFailure):  # one that needs a seed gets one from its user too
                return self._call("reset", **given)
        self.seed_generators(seed)
        if not self._takes_seed:
            if callable(getattr(self.env, "seed", None)):
                self._call("seed", seed)
            return self._call("reset", **given)
        return self._call("reset", seed=seed, **given)

    def _call(self, method: str, *arguments: Any, **named: Any) -> Any:
        if crashed and (self._seed, self.time) in crashed:
            raise self.failure(f"The environment's {method} crashed")
        place[SEED], place[STEP], place[MAY_FAIL] = self._seed, self.time, self._options.may_fail
        place[INSIDE] = 1
        try:
            return getattr(self.env, method)(*arguments, **named)
        except (Exception, SystemExit) as error:
            raise self.failure(blamed(f"The environment's {method}", error)) from error
        finally:
            place[INSIDE] = 0

    def _fail(self, failure: EpisodeFailure) -> None:
        if not self._options.may_fail or self.observation is None:
            raise failure
        self.failures += 1
        self.error = failure.cause
        log.warning("warning: %s It counts at env.max_cost.", self.error)

    def _see(self, observation: Any, info: Mapping[str, Any]) -> None:
        if self.check:
            try:
                self.check(observation)
            except InputError as error:
                raise self.failure(error) from None
        # Copies may share one array, which the next step of any of them overwrites.
        self.observation = copied(observation, self._copies_objects)
        self.info = dict(info)
        if self.reads_masks:
            self.mask = copied(self._mask_in(observation, info))

    def _mask_in(self, observation: Any, info: Mapping[str, Any]) -> Any:
        for holder in observation, info:
            if isinstance(holder, Mapping) and self._options.mask_key in holder:
                return holder[self._options.mask_key]
        if not self._has_mask_method:
            return None
        with user_errors("The environment's action_masks"):
            return self.attribute("action_masks")()

    def _step(self, action: Any) -> Outcome:
        options = self._options
        result = as_step(self._take(action))
        observation, reward, *given, terminated, truncated, info = result
        if self._must_end and not terminated and (truncated or self.time == options.horizon):
            raise InputError(
                f"The model asks for more than {self.time:,} decisions in the episode with seed "
                f"{self._seed}, so the horizon cuts it. Its later costs would not be counted, and "
                "no certificate would hold in the model itself. Raise env.horizon to the most "
                "decisions that there can be, or leave it out. If the model is endless, return "
                "from simulate where an episode should end."
            )
        if options.reward_parts:
            reward, of_parts = self._split(reward)
            given = given if of_parts is None else [of_parts]
        if options.has_cost_function:
            cost = self._compute("cost", action, result)
        elif callable(options.cost):
            cost = options.cost(self.observation, action, observation, info)
        elif options.cost == "none":
            cost = 0.0
        else:
            cost = given[0] if given else self._reported_cost(reward, info)
        if options.reward:
            reward = self._compute("reward", action, result)
        reward = self._number("reward", reward)
        cost = self._named_costs(cost) if options.costs else self._number("cost", cost)
        if terminated and options.cost_persists:
            assert options.horizon
            cost = plain(np.atleast_1d(cost) * (1 + options.horizon - self.time))
        self._see(observation, info)
        self._spent += np.array(cost) if options.costs else cost
        return reward, cost, bool(terminated), bool(truncated)

    def _take(self, action: Any) -> Any:
        """What the environment's step returns."""
        form = self._options.action_form
        if form.is_plain_number:
            return self._call("step", action.item())
        if form.is_known:
            return self._call("step", copied(action))
        form.is_known = True
        try:
            return self._call("step", copied(action))
        except EpisodeFailure as failure:
            if not (isinstance(action, np.ndarray) and action.size == 1):
                raise
            # The first step of all has failed, so its episode starts again with a plain number.
            try:
                self.reset(self._seed)
                self.time = 1
                result = self._call("step", action.item())
            except EpisodeFailure:
                raise failure from failure.__cause__
            form.is_plain_number = True
            return result

    def _compute(self, name: str, action: Any, result: tuple[Any, ...]) -> Any:
        """What the user's function in `env.cost` or `env.reward` makes of a step."""
        function = getattr(self._options, name)
        observation, reward, *_, terminated, _, info = result
        arguments = *map(copied, (self.observation, action, observation)), copied(info, False)
        named = {"reward": copied(reward), "terminated": terminated, "env": self.env}
        try:
            return function(*arguments, **named if isinstance(function, ByName) else {})
        except Exception as error:
            raise self.failure(blamed(f"The function in env.{name}", error)) from error

    def _reported_cost(self, reward: Any, info: Mapping[str, Any]) -> Any:
        options = self._options
        if options.costs and info.keys() >= {*options.costs}:
            return info
        if options.cost_key in info:
            return info[options.cost_key]
        if name := options.cost_attribute:
            if (cost := self.attribute(name)) is None:
                raise InputError(
                    f"At step {self.time}, the environment's info has no '{options.cost_key}', "
                    f"and it has no attribute '{name}' either. Check env.cost_attribute."
                )
            return cost
        if options.costs:
            return info
        if not options.reward:
            self._number("reward", reward)  # a vector reward may well hold the cost
        if self.attribute(options.cost_key) is not None:
            hint = (
                f" If its attribute has the step's cost, set env.cost_attribute={options.cost_key}."
            )
        else:
            hint = ""
        raise InputError(
            f"The environment reports no cost: step {self.time}'s info has no "
            f"'{options.cost_key}' (its keys: {list(info)}). Put it there at every step, "
            "name another key with env.cost_key, give env.cost=file.py:function, or say "
            f"env.cost=none.{hint}"
        )

    def _named_costs(self, given: Any) -> Any:
        """From a mapping with their names, or from a vector in their order."""
        names = self._options.costs
        if isinstance(given, Mapping):
            if missing := [name for name in names if name not in given]:
                raise InputError(
                    f"The environment reports no '{missing[0]}' at step {self.time}, only "
                    f"{list(given)}. Put each of env.costs in info at every step, or all of them "
                    f"in order in info['{self._options.cost_key}']."
                )
            values = [given[name] for name in names]
        elif isinstance(given, int | float) and given == 0:
            values = [0.0] * len(names)
        elif len(values := np.ravel(np.array(given, object)).tolist()) != len(names):
            raise InputError(
                f"The environment's cost at step {self.time} is {given!r}, and env.costs names "
                f"{len(names)}. Give one name for each of its numbers."
            )
        costs = tuple(map(self._number, names, values))
        return costs if costs[1:] else costs[0]

    def _split(self, vector: Any) -> tuple[float, Any]:
        """A vector reward's sums. The cost is None if no part of it is one, and may be several."""
        parts, entries = self._options.reward_parts, np.asarray(vector).ravel().tolist()
        if len(entries) != len(parts):
            raise InputError(
                f"The environment's reward at step {self.time} is {vector!r}, and "
                f"env.reward_parts has {len(parts)} entries. Give one for each of its numbers."
            )
        rewards, costs = self._options.part_signs
        try:
            each = [sign * entry for sign, entry in zip(costs, entries, strict=False) if sign]
            cost = each if self._options.costs[1:] else sum(each)
            return sum(map(mul, rewards, entries)), cost if costs else None
        except TypeError:
            raise InputError(f"The environment's reward {vector!r} must be numbers.") from None

    def _number(self, name: str, value: Any) -> float:
        try:
            number = float(value.item() if isinstance(value, np.ndarray) else value)
        except (TypeError, ValueError):
            raise InputError(
                f"The environment's {name} at step {self.time} is {value!r}. "
                "It must be one finite number."
                + IF_SEVERAL.get(name, "")
                * (isinstance(value, Mapping) or np.size(value) > 1)
            ) from None
        if not isfinite(number):
            shown = "NaN" if np.isnan(number) else number
            raise self.failure(f"The environment's {name} at step {self.time} is {shown}")
        return number
