"""Whether the copies in a `VectorEnv` play as single environments would."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scipy import special

from rl.data.copies import copied
from rl.data.findings import Fault, Finding
from rl.data.generators import reseed, seed_global_generators
from rl.data.replays import Replays, is_same
from rl.data.task import Task
from rl.envs.batch import FINAL_INFO_KEY, Batch
from rl.envs.independence import LONGEST, OTHER_SEEDS, unseeded_generators
from rl.errors import InputError
from rl.ops.clusters import p_value_of_groups
from rl.types import Array

# In steps of the whole batch. Episodes are played whole, since their luck may come late.
LONGEST_EPISODE, STEPS_TO_REPEAT, STEPS_TO_COMPARE, ROUNDS_TO_COMPARE = 2000, 30, 600, (6, 20)
OBSERVED_COLUMNS, FALSE_ALARM_RATE = 20, 1e-5
REWARD_AND_COST = np.s_[:2]
EXTREMES = FIRST_ACTION, LAST_ACTION = 0.0, 1.0


@dataclass
class BatchTrial:
    batch: Batch
    task: Task

    def learn_autoreset(self) -> None:
        """Find by behaviour what a `VectorEnv` of the user's does with a copy that has finished."""
        batch = self.batch
        is_declared = batch.restarts_by_hand
        batch.restarts_by_hand = False
        try:
            has_gone_past_an_end = self._play_until(np.all)
        except InputError:
            if not batch.over.any():
                raise
            batch.restarts_by_hand = True
            self._play_until(np.all)
            return
        batch.restarts_by_hand = is_declared and not has_gone_past_an_end
        if batch.options.has_cost_function and not batch.restarts_by_hand:
            self._play_until(np.any)
            self._check_ends_are_shown()

    def findings(self) -> Iterator[Finding]:
        batch = self.batch
        if names := unseeded_generators(batch.state, partial(self._reset, 0)):
            state = batch.state()
            batch.generators = [state[name].live for name in names]
            yield Finding(Fault.UNSEEDED_GENERATOR, names)
        length = sum(1 for _ in self._episode(0, 0, LONGEST_EPISODE))
        episodes = -(-STEPS_TO_REPEAT // length)

        def play() -> Iterator[Array]:
            for seed in range(episodes):
                yield from self._episode(seed, seed, LONGEST)

        replays = Replays.of(play, batch.state)
        if causes := replays.causes(episodes, play, None):
            yield Finding(Fault.REMEMBERS, causes)
            return
        if not replays.repeated:
            yield Finding(Fault.UNREPEATABLE)
        # Singles whose luck we cannot seed may share it, as forked processes do. They play alone.
        if batch.size == 1 or (batch.has_singles and not replays.repeated):
            return
        rounds = int(np.clip(STEPS_TO_COMPARE // (episodes * length), *ROUNDS_TO_COMPARE))
        is_apart = replays.repeated and self._ignores_the_others(episodes)
        if not is_apart and isinstance(batch.core, SyncVectorEnv):
            yield Finding(Fault.SHARES_STATE)
        elif not is_apart and self._depends_on_the_others(rounds, episodes):
            yield Finding(Fault.COUPLED)
        else:
            totals = np.array([self._totals(i, episodes) for i in range(rounds)])
            if (totals == totals[0, 0]).all():
                yield Finding(Fault.ONE_EPISODE)
            elif _shares_luck(totals):
                yield Finding(Fault.SHARES_LUCK)

    def _ignores_the_others(self, episodes: int) -> bool:
        """Whether the first copy plays exactly the same, whatever the others are given."""
        first, last = (self._totals(0, episodes, others, 1)[0] for others in EXTREMES)
        return is_same([first], [last])

    def _depends_on_the_others(self, rounds: int, episodes: int) -> bool:
        """The same on average, since the others' actions may only shift which draws a copy gets."""
        watched = self.batch.size // 2
        changes = np.zeros((rounds, 2))
        for i in range(rounds):
            first, last = (self._totals(i, episodes, others, watched) for others in EXTREMES)
            changes[i] = (last - first)[:watched, REWARD_AND_COST].mean(axis=0)
        error = changes.std(axis=0, ddof=1) / rounds**0.5
        luck = special.stdtrit(rounds - 1, 1 - FALSE_ALARM_RATE) * error
        return bool((np.abs(changes.mean(axis=0)) > luck).any())

    def _totals(
        self, number: int, episodes: int, others: float | None = None, watched: int = 0
    ) -> Array:
        """[copies, columns]: the sums of one round. All rounds take the same actions."""
        size = self.batch.size
        totals: Any = 0.0
        for plan in range(episodes):
            seed: Any = (number * episodes + plan) * size
            if others == LAST_ACTION and self.batch.has_singles:  # the others get other luck too
                seed = [seed + i + OTHER_SEEDS * (i >= watched) for i in range(size)]
            totals += sum(self._episode(seed, plan, LONGEST_EPISODE, others, watched))
        return np.asarray(totals)

    def _reset(self, seed: Any) -> None:
        seed_global_generators(_first(seed))
        self.batch.reset(seed)

    def _episode(
        self, seed: Any, plan: int, longest: int, others: float | None = None, watched: int = 0
    ) -> Iterator[Array]:
        """[copies, columns] for each step, with zeros for those that have finished.

        All take the same random actions, which `plan` seeds. With `others`, only the first
        `watched` copies do, and the rest keep to the first or the last action.
        """
        batch = self.batch
        choices = np.random.default_rng(plan)
        seeds = np.random.default_rng([1, _first(seed)])
        self._reset(seed)
        running = np.ones(batch.size, bool)
        for _ in range(min(self.task.horizon or longest, longest)):
            batch.restart_finished()
            numbers = self._actions(choices, others, watched)
            step_seed = int(seeds.integers(2**32))
            seed_global_generators(step_seed)
            reseed(batch.generators, step_seed)
            batch.step(self.task.actions, numbers)
            yield np.where(running[:, None], np.nan_to_num(self._columns()), 0)
            running = running & ~batch.over
            if not running.any():
                return

    def _actions(self, rng: np.random.Generator, others: float | None, watched: int) -> Array:
        actions, size = self.task.actions, self.batch.size
        liking = np.tile(rng.random(len(actions)), (size, 1))
        if others is not None and actions.continuous:
            liking[watched:] = others
        elif others is not None:
            liking[watched:] = np.linspace(1 - others, others, len(actions))
        if actions.continuous:
            return (2 * liking - 1).astype(np.float32)
        return np.asarray(np.where(self.batch.allowed(actions), liking, -1).argmax(axis=1))

    def _columns(self) -> Array:
        """The reward, all that may be a cost as one sum, whether it is over, and what is seen."""
        batch, options = self.batch, self.batch.options
        reward, *costs = (_numbers(each, batch.size).sum(axis=1) for each in batch.signals)
        keys = None if options.has_cost_function else {options.cost_key, *options.costs}
        if isinstance(batch.infos, Mapping):
            costs.append(_total(batch.infos, keys, batch.size))
        else:
            costs.append(np.concatenate([_total(info, keys, None) for info in batch.infos]))
        seen = _numbers(batch.observations, batch.size)
        stride = max(1, -(-seen.shape[1] // OBSERVED_COLUMNS))
        return np.column_stack([reward, sum(costs), batch.over, seen[:, ::stride]])

    def _play_until(self, enough: Callable[[Array], Any]) -> bool:
        """Play until enough copies have finished, and say if one was stepped after its end."""
        rng = np.random.default_rng(0)
        self._reset(0)
        finished = np.zeros(self.batch.size, bool)
        has_gone_past_an_end = False
        for _ in range(min(self.task.horizon or LONGEST_EPISODE, LONGEST_EPISODE)):
            has_gone_past_an_end = bool(finished.any())
            self._step_at_random(rng)
            finished |= self.batch.over
            if enough(finished):
                break
        return has_gone_past_an_end

    def _step_at_random(self, rng: np.random.Generator) -> None:
        actions = self.task.actions
        self.batch.restart_finished()
        self.batch.step(actions, actions.at_random(self.batch.allowed(actions), rng))

    def _check_ends_are_shown(self) -> None:
        """A cost function must not be given the next episode's start as this one's end."""
        batch = self.batch
        ended = batch.over
        place = int(ended.argmax())
        if not ended.any() or batch.has_final_observation(place):
            return
        if not self._cost_reads_next_observation(place):
            return
        is_same_step = batch.declared_mode == AutoresetMode.SAME_STEP.value
        with suppress(InputError):  # one that refuses has not begun another episode
            self._step_at_random(np.random.default_rng(0))
            # A step that only resets pays nothing, and a copy that was left alone stays over.
            is_same_step |= bool((ended & ~batch.over & (self._columns()[:, 0] != 0)).any())
        if is_same_step:
            raise InputError(
                "The VectorEnv starts a copy's next episode in the step that ends the last, and "
                "gives no final observation, which the function in env.cost needs. Put it in "
                "info['final_obs'], or report the cost in info['cost']."
            )

    def _cost_reads_next_observation(self, place: int) -> bool:
        observation, *_, info = self.batch.step_of(place)
        actions = self.task.actions
        allowed = np.ones((8, len(actions)), bool)
        cost: Any = self.batch.options.cost
        for action in actions.each(actions.at_random(allowed, np.random.default_rng(0))):
            try:
                cost(copied(observation), action, _Unreadable(), copied(info, objects=False))
            except Exception:
                return True
        return False


class _Unreadable:
    """Any use of it raises, a comparison included."""

    __eq__ = __ne__ = __bool__ = __hash__ = __array__ = None  # type: ignore[assignment]


def _shares_luck(totals: Array) -> bool:
    """Whether [rounds, copies, columns] are more alike within a round than between rounds."""
    rounds, copies, _ = totals.shape
    varies = np.ptp(totals, axis=0).max(axis=0) > 1e-9 * np.abs(totals).max(axis=(0, 1))
    luck = totals - totals.mean(axis=0)  # copies may differ for good
    group = np.arange(rounds).repeat(copies)
    columns = luck.reshape(len(group), -1).T[varies]
    return any(p_value_of_groups(group, column) < FALSE_ALARM_RATE for column in columns)


def _first(seed: Any) -> int:
    return int(seed if isinstance(seed, int) else seed[0])


def _numbers(value: Any, size: int) -> Array:
    """[copies, numbers], from arrays that may be nested. Anything else adds no column."""
    if isinstance(value, Mapping | tuple):
        members = value.values() if isinstance(value, Mapping) else value
        return np.hstack([np.zeros((size, 0)), *(_numbers(each, size) for each in members)])
    with suppress(TypeError, ValueError, RuntimeError):
        if len(array := np.asarray(value)) == size and array.dtype.kind in "biuf":
            return array.reshape(size, -1)
    return np.zeros((size, 0))


def _total(infos: Mapping[str, Any], keys: set[str] | None, size: int | None) -> Array:
    """Each copy's sum of these keys, or of all. Without a `size`, they are one copy's."""
    total = np.zeros(size or 1)
    for key, value in infos.items():
        if key == FINAL_INFO_KEY and isinstance(value, Mapping):
            total += _total(value, keys, size)
        elif key in keys if keys else not (str(key).startswith("_") or isinstance(value, Mapping)):
            total += _numbers(value if size else [value], size or 1).sum(axis=1)
    return total
