"""Whether an environment's episodes leave each other alone, as every bound assumes.

It plays the same seeds and actions twice, on new instances, and side by side, and compares. So
brief a trial cannot show a slow change or a slight difference. The state that the environment can
reach says where to look further, and only its behaviour decides.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count, islice, zip_longest
from math import inf
from typing import Any

import numpy as np

from rl.data.ageing import can_be_set
from rl.data.findings import Fault, Finding, Findings
from rl.data.generators import reseed, seed_global_generators
from rl.data.object_graph import State, changed
from rl.data.replays import Replays, Trace, is_same
from rl.data.task import Task
from rl.envs.gym_instance import Instance
from rl.errors import InputError
from rl.ops.process_state import seeded_global_generators
from rl.types import MAX_HORIZON, Array

Rows = Callable[[list[Instance], Any], tuple[Array, Array]]  # and the allowed actions

# The trial is brief, since a simulator's steps may be dear.
SIDE_BY_SIDE, LEAST_STEPS, LONGEST = 3, 90, 200
MORE_INSTANCES = 4
# A brief trial has room for so many whole plays. Each further look is a part of one.
PLAYS, PARTS_OF_A_PLAY = 8, 4
LOOKS_AFTER_MEMORY = 2 * SIDE_BY_SIDE + MORE_INSTANCES + 3
# Where the state hints at a fault that the brief trial has not shown.
STEPS_IN_COMPANY, STEPS_TO_AGE = 1500, 5000
OTHER_SEEDS = 10**6


class _OutOfSteps(InputError):
    """The trial may take no further step. As an `InputError`, it also ends a search for blame."""


@dataclass
class Trial:
    """If `brief`, it keeps within `most_steps`, and builds few more instances than `copies`."""

    task: Task
    new: Callable[[], Instance]
    rows: Rows
    brief: bool
    most_steps: float = inf
    copies: int = 1
    sound: list[Instance] = field(default_factory=list)  # left open, and as good as new
    _steps: int = 0
    _reserve: float = 0  # steps that are kept for what comes later
    _generator_names: tuple[str, ...] = ()
    _constructions: Iterator[int] = field(default_factory=lambda: count(OTHER_SEEDS))
    _episodes: int = 0  # in one play
    _errors: list[tuple[int, str | None]] = field(default_factory=list)  # where each one ended

    def findings(self, young: Instance | None = None) -> Findings:
        """A `young` instance saves building the first. It is closed."""
        found: list[Finding] = []
        with seeded_global_generators(0), suppress(_OutOfSteps):
            for finding in self._findings(young or self._young()):
                found.append(finding)  # one by one, since the steps may run out
        return Findings(tuple(found))

    def _findings(self, instance: Instance) -> Iterator[Finding]:
        with closing(instance):
            self._generator_names = instance.generator_names = _unseeded_generators(instance)
            if self._generator_names:
                yield Finding(Fault.UNSEEDED_GENERATOR, self._generator_names)
            try:
                replays = self._replays(instance)
            except _OutOfSteps:
                if self._steps > 2 * self._play_steps:  # the second play ran far longer
                    yield Finding(Fault.UNREPEATABLE)
                return
            if all(error for _, error in self._errors):
                yield Finding(Fault.ALWAYS_FAILS, error=self._errors[0][1])
            looks = LOOKS_AFTER_MEMORY * (self._most or 0) if replays.repeated else self._play_steps
            with self._keeping(min(self._play_steps + looks, self._allowed / 2)):
                remembered = self._remembered(instance, replays)
            if remembered:
                yield remembered
            other_luck = self._play(instance, luck=OTHER_SEEDS)
            is_fixed = replays.repeated and is_same(replays.first, other_luck, self._most)
            instance.seed_generators(next(self._constructions))
        if not replays.repeated:
            with suppress(_OutOfSteps):
                if not remembered and self._differs_by_no_luck(replays):
                    yield Finding(Fault.REMEMBERS)
            yield Finding(Fault.UNREPEATABLE)
            return
        finding = None if remembered or self.brief else self._variation(replays)
        finding = finding or self._disturbance(replays, is_sound=not remembered)
        if finding:
            yield finding
        if is_fixed and not remembered and not (finding and finding.fault == Fault.VARIES):
            yield Finding(Fault.ONE_EPISODE)

    def remembered(self) -> Finding | None:
        """Only whether one instance's episodes depend on those before them."""
        with seeded_global_generators(0), closing(self._young()) as instance:
            instance.generator_names = _unseeded_generators(instance)
            return self._remembered(instance, self._replays(instance))

    def ignores(self, instance: Instance, options: list[dict[str, Any]]) -> bool:
        """Whether these further options of reset all give the same state and the same episodes."""
        usual = instance.reset_options

        def play(given: dict[str, Any], entries: int) -> Trace:
            instance.reset_options = (usual or {}) | given
            episodes = (self._episode(instance, seed, self._longest) for seed in count())
            return list(islice(chain.from_iterable(episodes), entries))

        first, *others = options
        with seeded_global_generators(0), ExitStack() as stack:
            stack.callback(setattr, instance, "reset_options", usual)
            start = play(first, 1)
            before = instance.state()
            if not is_same(start, play(others[0], 1)):
                return False
            play(first, 1)
            state = instance.state()
            counters = set(changed(before, state))
            for each in others:
                play(each, 1)
                if set(changed(state, instance.state())) - counters:
                    return False
            # Native code may hold the difference out of sight.
            trace = play(first, LONGEST)
            return all(is_same(trace, play(each, LONGEST)) for each in others)

    @property
    def _allowed(self) -> float:
        whole = LEAST_STEPS + SIDE_BY_SIDE * min(self.task.horizon or LONGEST, LONGEST)
        return min(self.most_steps, PLAYS * whole) if self.brief else inf

    @property
    def _play_steps(self) -> int:
        """The most that the first play takes."""
        whole = LEAST_STEPS + SIDE_BY_SIDE * LONGEST
        return int(np.clip(self._allowed / PLAYS, SIDE_BY_SIDE, whole))

    @property
    def _longest(self) -> int:
        return min(self.task.horizon or LONGEST, LONGEST, self._play_steps // SIDE_BY_SIDE)

    @property
    def _least_steps(self) -> int:
        """The first play goes on until it has taken so many."""
        return int(np.clip(self._play_steps - SIDE_BY_SIDE * self._longest, 1, LEAST_STEPS))

    @property
    def _most(self) -> int | None:
        """The entries of a trace that each further look may take: a reset and a step at least."""
        return max(2, self._play_steps // PARTS_OF_A_PLAY) if self.brief else None

    @contextmanager
    def _keeping(self, steps: float) -> Iterator[None]:
        self._reserve = steps
        try:
            yield
        finally:
            self._reserve = 0

    def _young(self) -> Instance:
        seed_global_generators(next(self._constructions))
        instance = self.new()
        begin(instance)
        return instance

    def _replays(self, instance: Instance) -> Replays:
        begin(instance)
        return Replays.of(partial(self._play, instance), instance.state, self._check_steps_work)

    def _check_steps_work(self) -> None:
        if all(error and time <= 1 for time, error in self._errors):
            raise InputError(
                f"No step of the environment has ever worked, in {len(self._errors)} episodes of "
                f"random actions, so there is nothing to learn or measure. {self._errors[0][1]}"
            )

    def _remembered(self, instance: Instance, replays: Replays) -> Finding | None:
        def replay() -> Iterator[Array]:
            """A failure that the first play did not have says that a value was set too far."""
            for recorded, entry in zip_longest(replays.first, self._play(instance)):
                if instance.error and not is_same([recorded], [entry]):
                    raise InputError(instance.error)
                yield entry

        if causes := replays.causes(self._episodes, replay, self._most):
            return Finding(Fault.REMEMBERS, causes)
        state = replays.states[-1]
        hidden = tuple(name for name in replays.trends if not can_be_set(state[name]))
        if self.brief or not (hidden and replays.repeated):
            return None
        # Only use can age what lives inside an iterator.
        episodes = (self._episode(instance, seed, self._longest) for seed in count())
        for _ in islice(chain.from_iterable(episodes), STEPS_TO_AGE):
            pass
        is_unchanged = is_same(replays.first, self._play(instance))
        return None if is_unchanged else Finding(Fault.REMEMBERS, hidden)

    def _differs_by_no_luck(self, replays: Replays) -> bool:
        """Whether a new instance, reset as often as the first was, plays both of its plays."""
        with closing(self._young()) as instance:
            instance.generator_names = _unseeded_generators(instance)
            begin(instance)
            return replays.is_repeated_by(partial(self._play, instance))

    def _variation(self, replays: Replays) -> Finding | None:
        """Whether new instances, one at a time, play otherwise."""
        for _ in range(MORE_INSTANCES):
            with ExitStack() as stack:
                if finding := self._varies(replays, *self._built(1, stack)):
                    return finding
        return None

    def _varies(self, replays: Replays, instance: Instance) -> Finding | None:
        """A new instance with the same state as the first had is not played."""
        begin(instance)
        names = _beside_trends(replays, replays.states[0], instance.state())
        if names and not is_same(replays.first, self._play(instance), self._most):
            return Finding(Fault.VARIES, names)
        return None

    def _disturbance(self, replays: Replays, is_sound: bool) -> Finding | None:
        """Whether instances differ or disturb each other. If all is well, they stay open."""
        shared: tuple[str, ...] = ()
        # It worked alone, so a failure here comes from the company.
        with suppress(InputError), ExitStack() as stack:
            instances = self._built(SIDE_BY_SIDE, stack)
            names = self._differences(replays, instances) if self.brief else ()
            if not is_same(replays.first, self._play_together(instances, self._episodes)):
                alone = (self._play(each) for each in instances)
                if not all(is_same(replays.first, each, self._most) for each in alone):
                    return Finding(Fault.VARIES, names)
                return Finding(Fault.SHARES_STATE, self._shared(replays, instances))
            shared = () if self.brief else self._shared(replays, instances)
            if not shared or self._agree_at_length(instances, replays.first):
                if not is_sound:
                    return None
                if self.brief and (
                    finding := self._variation_among_copies(replays, instances, stack)
                ):
                    return finding
                stack.pop_all()
                self.sound = instances
                return None
        with suppress(_OutOfSteps), ExitStack() as stack:
            (instance,) = self._built(1, stack)
            if not is_same(replays.first, self._play(instance), self._most):
                return Finding(Fault.VARIES)
        return Finding(Fault.SHARES_STATE, shared)

    def _differences(self, replays: Replays, instances: list[Instance]) -> tuple[str, ...]:
        """How the last of these new instances differs from the first that was tried."""
        begin(instances[-1])
        return _beside_trends(replays, replays.states[0], instances[-1].state())

    def _variation_among_copies(
        self, replays: Replays, instances: list[Instance], stack: ExitStack
    ) -> Finding | None:
        """Add a few instances that the run will need anyway, and see whether any differs."""
        with suppress(_OutOfSteps):
            for _ in range(min(MORE_INSTANCES, self.copies - len(instances))):
                instances += self._built(1, stack)
                if finding := self._varies(replays, instances[-1]):
                    return finding
        return None

    def _shared(self, replays: Replays, instances: list[Instance]) -> tuple[str, ...]:
        """What one instance changes of another's state."""
        before = instances[0].state()
        steps = self._most or LEAST_STEPS // SIDE_BY_SIDE
        for _ in islice(self._episode(instances[1], OTHER_SEEDS, self._longest), steps):
            pass
        return _beside_trends(replays, before, instances[0].state())

    def _agree_at_length(self, instances: list[Instance], first: Trace) -> bool:
        """Whether more episodes, and whole ones, are the same alone as side by side."""
        rounds = max(1, STEPS_IN_COMPANY * self._episodes // len(first) // SIDE_BY_SIDE)
        episodes = SIDE_BY_SIDE * rounds
        longest = self.task.horizon or MAX_HORIZON
        if longest > LONGEST and len(first) > LONGEST:
            episodes = SIDE_BY_SIDE
        alone = [step for i in range(episodes) for step in self._episode(instances[0], i, longest)]
        return is_same(alone, self._play_together(instances, episodes, longest))

    def _play(self, instance: Instance, luck: int = 0) -> Iterator[Array]:
        """One episode after another. The first play decides how many."""
        if self._episodes:
            for seed in range(self._episodes):
                yield from self._episode(instance, seed, self._longest, luck)
            return
        while len(self._errors) % SIDE_BY_SIDE or self._steps < self._least_steps:
            yield from self._episode(instance, len(self._errors), self._longest)
            self._errors.append((instance.time, instance.error))
        self._episodes = len(self._errors)

    def _play_together(
        self, instances: list[Instance], episodes: int, longest: int | None = None
    ) -> Iterator[Array]:
        """The same entries in the same order, from episodes that take turns at each step."""
        for first in range(0, episodes, len(instances)):
            running = (
                self._episode(each, seed, longest or self._longest)
                for seed, each in enumerate(instances, first)
            )
            for trace in zip(*list(zip_longest(*running)), strict=True):
                yield from (entry for entry in trace if entry is not None)

    def _episode(
        self, instance: Instance, seed: int, longest: int, luck: int = 0
    ) -> Iterator[Array]:
        """Drawing from a shared generator disturbs nobody, so each call finds those seeded."""
        actions = self.task.actions
        choices = np.random.default_rng(seed)
        seeds = np.random.default_rng([1, seed + luck])
        seed_global_generators(int(seeds.integers(2**32)))
        instance.reset(seed + luck)
        rows, allowed = self.rows([instance], [False])
        yield np.concatenate([rows[0], allowed[0]], dtype=float)
        for _ in range(longest):
            if self._steps + 1 > self._allowed - self._reserve:
                raise _OutOfSteps
            self._steps += 1
            (action,) = actions.each(actions.at_random(allowed, choices))
            step_seed = int(seeds.integers(2**32))
            seed_global_generators(step_seed)
            instance.seed_generators(step_seed)
            reward, cost, *ends = instance.step(action)
            rows, allowed = self.rows([instance], [any(ends)])
            yield np.concatenate(
                [rows[0], allowed[0], [reward, *ends], np.ravel(cost)], dtype=float
            )
            if any(ends):
                return

    def _built(self, copies: int, stack: ExitStack) -> list[Instance]:
        """New instances. A constructor that draws from a shared generator gets new luck."""
        seed_global_generators(next(self._constructions))
        instances = [stack.enter_context(closing(self.new())) for _ in range(copies)]
        for each in instances:
            each.generator_names = self._generator_names
            if self._generator_names:  # some are made at their first use
                begin(each)
        stack.callback(instances[0].seed_generators, next(self._constructions))
        return instances


def unseeded_generators(look: Callable[[], State], begin: Callable[[], None]) -> tuple[str, ...]:
    """The names of the generators that `begin`, a reset with a seed, does not put back."""
    begin()
    before = {name: leaf for name, leaf in look().items() if leaf.kind == "generator"}
    if not before:
        return ()
    reseed((leaf.live for leaf in before.values()), OTHER_SEEDS)
    begin()
    after = look()
    kept = {name: after[name] for name in before.keys() & after.keys()}
    return tuple(sorted(n for n in changed(before, kept) if kept[n].live is before[n].live))


def _unseeded_generators(instance: Instance) -> tuple[str, ...]:
    return unseeded_generators(instance.state, partial(begin, instance))


def begin(instance: Instance) -> None:
    """Reset it with a seed, whatever the global generators hold."""
    with seeded_global_generators(0):
        instance.reset(0)


def _beside_trends(replays: Replays, before: State, after: State) -> tuple[str, ...]:
    """What differs, less the generators and the counters and logs that were found harmless."""
    harmless = tuple(replays.trends)
    return tuple(
        name
        for name in changed(before, after)
        if after[name].kind != "generator"
        and not any(name == each or name.startswith(f"{each}[") for each in harmless)
    )
