"""Steps copies of a Gymnasium environment together.

Gymnasium's own vector environments reset by themselves, which adds a false transition.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium import spaces

from rl.data.actions import Actions
from rl.data.copies import copied
from rl.data.extras import ENV, INFO, Extras
from rl.data.findings import Fault, Finding, Findings
from rl.data.object_graph import State
from rl.data.task import Task
from rl.envs.base import Simulator, SoloStep, Step
from rl.envs.copying import as_the_user_made, is_borrowed
from rl.envs.gym_instance import Instance, Maker
from rl.envs.gym_options import GymOptions
from rl.envs.independence import Trial, begin
from rl.envs.restoring import restorable
from rl.envs.reuse import Stock
from rl.envs.spaces import actions_of, layout_of
from rl.envs.user_code import user_errors
from rl.errors import InputError
from rl.ops.process_state import seeded_global_generators
from rl.types import Array

DRAWS_OF_A_RANGE = 50


class GymSimulator(Simulator):
    seeds_each_episode = True
    _assigned_seeds: Sequence[int] = ()
    _chosen_options: Sequence[dict[str, Any]] = ()

    def __init__(
        self,
        env: Any,
        make: Maker,
        options: GymOptions,
        copies: int,
        render: bool,
        stock: Stock,
        is_used: bool = False,
    ) -> None:
        self._stock = stock
        self._keeps_instances = not render  # for later simulators of the run
        self._make, self._options, self._copies, self._render = make, options, copies, render
        if not all(hasattr(env, name) for name in ("action_space", "observation_space", "reset")):
            raise InputError(
                "The environment needs an action_space, an observation_space, reset and step."
            )
        actions, first = actions_of(env.action_space), Instance(env, make, options)
        self._instances = [first]
        self._findings: Findings | None = None
        first.is_reused = is_used
        begin(first)
        space = env.observation_space
        if options.features:
            space = spaces.Box(-np.inf, np.inf, np.shape(self._describe(first.observation)))
        self.task = Task(
            layout_of(space, options.image_size),
            replace(actions, masks_by_choice=_masks_by_choice(actions, first)),
            options.horizon,
            options.continuing,
            mask_key=None if first.mask is None else options.mask_key,
            feature_function=options.features_name,
            has_goals=first.attribute("compute_reward") is not None,
            prices=options.prices,
        ).with_costs(options.costs, options.max_cost)
        self._guard(first)

    @cached_property
    def capacity(self) -> int:  # type: ignore[override]
        return 1 if self._copies == 1 or self.shares_state else self._copies

    @property
    def has_failed(self) -> bool:  # type: ignore[override]
        return self._instances[0].error is not None

    @property
    def failures(self) -> int:  # type: ignore[override]
        return sum(each.failures for each in self._instances)

    def first_env(self) -> Any:
        return self._instances[0].env

    def examine(
        self, brief: bool = True, known: Findings | None = None, most_steps: float = inf
    ) -> Findings:
        if self._findings is None:
            self._findings = known or self._stock.findings or self._trial(brief, most_steps)
            self._stock.findings = self._findings
            self._repair(self._findings)
        return self._findings

    def _trial(self, brief: bool, most_steps: float) -> Findings:
        # An engine may allow only one instance, and may not outlive the closing of another.
        self._stock.clear_the_way()
        first, *others = self._instances
        most_steps -= self._learn_action_form(first)
        for each in others if first.is_young else self._instances:
            each.close()
        trial = Trial(self.task, self._new, self._look, brief, most_steps, self._copies)
        findings = trial.findings(first if first.is_young else None)
        self._stock.findings = findings
        for each in trial.sound:
            self._release(each)
        self._instances = [self._another()]
        self._check_takes_ranges(findings)
        return Findings((*map(self._with_remedy, findings.each), *self._adaptations()))

    def _check_takes_ranges(self, findings: Findings) -> None:
        """Refuse an option of `reset_ranges` that makes no difference, as a misspelt one."""
        if not self._options.reset_ranges:
            return
        instance = self._instances[0]
        if unseeded := findings.get(Fault.UNSEEDED_GENERATOR):
            instance.generator_names = unseeded.attributes
        trial = Trial(self.task, self._new, self._look, brief=False)
        draws = [self._options.drawn_options(seed) for seed in range(DRAWS_OF_A_RANGE)]
        for name in self._options.reset_ranges:
            values = sorted({each[name] for each in draws})
            tried = dict.fromkeys([values[0], values[-1], values[len(values) // 2]])
            if len(tried) > 1 and trial.ignores(instance, [{name: value} for value in tried]):
                self._stock.findings = None
                raise InputError(
                    f"The environment ignores env.reset_ranges.{name}: {values[0]:g} and "
                    f"{values[-1]:g} leave it in the same state, and play the same episode. Read "
                    "it in reset(seed, options), or check the key against those that it reads."
                )

    def _learn_action_form(self, instance: Instance) -> int:
        """The steps that it takes to find out, since a trial must not start an episode again."""
        actions = self.task.actions
        may_want_a_number = actions.continuous and len(actions) == 1
        if self._options.action_form.is_known or not may_want_a_number:
            return 0
        begin(instance)
        with seeded_global_generators(0):
            instance.step(*actions.each(np.zeros((1, 1), np.float32)))
        return 1

    def _with_remedy(self, finding: Finding) -> Finding:
        if finding.fault == Fault.SHARES_STATE and is_borrowed(self.first_env()):
            return Finding(Fault.SHARES_STATE, is_borrowed=True)
        if finding.fault != Fault.REMEMBERS:
            return finding
        names = restorable(self.first_env(), finding.attributes)
        wanted = tuple(dict.fromkeys([*self._options.restore, *names]))
        return replace(finding, restorable=wanted if wanted != self._options.restore else ())

    def _adaptations(self) -> Iterator[Finding]:
        """What is done for the environment, and what its user's own loop must then do too."""
        if self._options.action_form.is_plain_number:
            yield Finding(Fault.WANTS_A_NUMBER)
        if self._options.restore:
            yield Finding(Fault.RESTORED, self._options.restore)
        if self._options.rebuild:
            yield Finding(Fault.REBUILT)

    def _repair(self, findings: Findings) -> None:
        self._options.action_form.is_known = True
        self._options.action_form.is_plain_number = findings.has(Fault.WANTS_A_NUMBER)
        if unseeded := findings.get(Fault.UNSEEDED_GENERATOR):
            for each in self._instances:
                each.generator_names = unseeded.attributes

    def state(self) -> State:
        return self._instances[0].state()

    def assign(self, numbers: range, seeds: Sequence[int]) -> None:
        self._assigned_seeds = seeds

    def choose_options(self, options: Sequence[dict[str, Any]]) -> None:
        self._chosen_options = options

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        self._instances[0].is_rebuilt = bool(self._findings and self._findings.has(Fault.VARIES))
        self._instances += [self._another() for _ in range(episodes - len(self._instances))]
        self._running, self._time = self._instances[:episodes], 0
        for each, options in zip(self._running, self._chosen_options, strict=False):
            each.reset_options = options
        seeds = rng.integers(2**32, size=episodes).tolist()
        if len(self._assigned_seeds) == episodes:
            seeds = list(self._assigned_seeds)
        self._assigned_seeds = ()
        for each, seed in zip(self._running, seeds, strict=True):
            each.reset(seed)
        return self._look(self._running, np.zeros(episodes, bool))

    def step(self, actions: Array) -> Step:
        moves = zip(self._running, self.task.actions.each(actions), strict=True)
        outcomes = [each.step(action) for each, action in moves]
        reward, cost, terminated, truncated = map(np.array, zip(*outcomes, strict=True))
        ended, over = self._tick(terminated, truncated)
        rows, allowed = self._look(self._running, over)
        self._running = list(compress(self._running, ~over))
        return Step(rows, allowed, reward, cost.reshape(len(over), -1), ended, over)

    def time_a_build(self) -> float:
        began = perf_counter()
        with seeded_global_generators(0):
            self._instances[0].renew()
        return perf_counter() - began

    def use_a_new_instance(self) -> None:
        if not self._instances[0].is_young:
            self._release(self._instances[0])
            self._instances[0] = self._instance_of(self._stock.build(self._make))
            begin(self._instances[0])
        self._keeps_instances = False

    def seed_only(self, episodes: float) -> None:
        self._instances[0].seeds_left = episodes

    def observations(self) -> list[Any]:
        return [each.observation for each in self._running]

    def extras(self) -> list[Extras]:
        return [{INFO: each.info, ENV: as_the_user_made(each.env)} for each in self._running]

    def step_one(self, action: Any) -> SoloStep:
        reward, cost, *flags = self._running[0].step(*self.task.actions.each(np.array([action])))
        ended, over = self._tick(*flags)
        return SoloStep(*self._look(self._running, [over]), reward, cost, ended, over)

    def goal_rewards(self, achieved: Array, desired: Array) -> Array:
        with user_errors("The environment's compute_reward"):
            rewards = self._instances[0].attribute("compute_reward")(
                achieved.copy(), desired.copy(), [{} for _ in achieved]
            )
        if np.shape(rewards) != (len(achieved),):
            raise InputError(
                "The environment's compute_reward must take goals stacked in rows, and return a "
                f"reward for each. For {len(achieved)} it returned shape {np.shape(rewards)}."
            )
        return np.array(rewards, np.float32)

    def info(self) -> Mapping[str, Array]:
        """Its plain values. An episode that lacks one has None."""
        plain, infos = str | int | float | np.generic, [each.info for each in self._running]
        keys = {key for info in infos for key, v in info.items() if isinstance(v, plain)}
        return {key: np.fromiter((info.get(key) for info in infos), object) for key in keys}

    def frame(self) -> Array | str | None:
        env = self._instances[0].env
        if not self._render or getattr(env, "render_mode", None) not in ("rgb_array", "ansi"):
            return None
        with user_errors("The environment's render"):
            frame = env.render()
        return frame if frame is None or isinstance(frame, str) else np.array(frame)

    def close(self) -> None:
        for each in self._instances:
            self._release(each)
        self._stock.leave()

    def _release(self, instance: Instance) -> None:
        if not instance.is_open:
            return
        instance.is_open = False
        instance.restore()
        if self._keeps_instances and not instance.failures:
            self._stock.give_back(instance.env, instance.is_reused or instance.resets > 0)
        else:
            self._stock.retire(instance.env)

    def _tick(self, terminated: Any, truncated: Any) -> tuple[Any, Any]:
        """Count a step, and say which episodes have ended, and which are over."""
        self._time += 1
        at_horizon = self._time == self.task.horizon
        # With no horizon known, the environment's own time limit is the horizon.
        out_of_time = truncated if self.task.horizon is None else at_horizon
        ended = terminated if self.task.continuing else terminated | out_of_time
        return ended, terminated | truncated | at_horizon

    def _new(self) -> Instance:
        """One that has just been built, with whatever luck the global generators hold."""
        return self._instance_of(self._make())

    def _another(self) -> Instance:
        """An idle one of the run's, if there is any."""
        if self._render:
            return self._instance_of(self._stock.build(self._make))
        env, is_used = self._stock.take(self._make)
        instance = self._instance_of(env)
        instance.is_reused = is_used
        return instance

    def _instance_of(self, env: Any) -> Instance:
        instance = Instance(env, self._make, self._options)
        first = self._instances[0]
        instance.generator_names = first.generator_names
        # These stand in for the start of an episode whose reset fails.
        instance.observation = first.observation
        instance.info = first.info
        instance.mask = first.mask
        return self._guard(instance)

    def _guard(self, instance: Instance) -> Instance:
        instance.reads_masks = self.task.mask_key is not None
        if self._options.may_fail:
            instance.check = lambda observation: self._rows([observation])
        return instance

    def _rows(self, observations: list[Any]) -> Array:
        if self._options.features:
            observations = [self._describe(one) for one in observations]
        return self.task.layout.flatten(observations, len(observations))

    def _look(self, instances: list[Instance], over: Any) -> tuple[Array, Array]:
        try:
            rows = self._rows([each.observation for each in instances])
        except InputError:
            for each in instances:
                try:
                    self._rows([each.observation])
                except InputError as error:
                    raise each.failure(error) from None
            raise
        allowed = np.ones((len(over), len(self.task.actions)), bool)
        for i, each in enumerate(instances if self.task.mask_key else ()):
            flags = self._flags_in(each.mask)
            if flags.shape == allowed[i].shape and flags.any():
                allowed[i] = flags
            elif not over[i]:
                raise InputError(
                    f"The action mask after {each.time} steps is {each.mask!r}. It needs "
                    f"{_mask_sizes(self.task.actions)} at every step, and must allow some action."
                )
        return rows, allowed

    def _flags_in(self, mask: Any) -> Array:
        try:
            return self.task.actions.allowed_by(mask)
        except (TypeError, ValueError):
            return np.zeros(0, bool)

    def _describe(self, observation: Any) -> Any:
        assert self._options.features
        with user_errors("The function in env.features"):
            return np.array(self._options.features(copied(observation)), np.float32)


def _masks_by_choice(actions: Actions, instance: Instance) -> bool:
    """Two choices of two make four options and four actions. A method means MaskablePPO's form."""
    options = sum(actions.counts)
    if len(actions.counts) < 2 or isinstance(instance.mask, tuple | None):
        return False
    has_method = instance.attribute("action_masks") is not None
    return np.size(np.array(instance.mask, object)) == options and (
        options != len(actions) or has_method
    )


def _mask_sizes(actions: Actions) -> str:
    if len(actions.counts) < 2:
        return f"{len(actions)} entries"
    return f"{len(actions)} entries, or {sum(actions.counts)} for each choice's options in turn,"
