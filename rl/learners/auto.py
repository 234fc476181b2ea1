"""`learner=auto`: the learners that suit a task, whose settings then compete in one calibration.

`candidates` is the only place that chooses. Learners of a batch need few steps, and find rare
rewards. Their fitted values blur over long episodes, where `mppo` does better. The length of an
episode only hints at which is best, so the one that is less likely to win also trains, briefly.
Where a model of the simulator is likely to be right, `mbppo` goes first, and one of those takes
over only if the model fails its test.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, make_dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.learners.base import BatchLearner, Fit, Learner
from rl.learners.constant import Constant
from rl.learners.continuous.miql import Miql
from rl.learners.continuous.msac import Msac
from rl.learners.copy import Copy
from rl.learners.declarations import Takes, Uses, needs_of, needs_where
from rl.learners.exploration.rounds import Collect
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.mbppo.learner import Mbppo
from rl.learners.mppo.learner import Mppo
from rl.learners.mppo.settings import usual_steps
from rl.learners.pooling import pooled
from rl.learners.problem import Problem
from rl.learners.residual.learner import Residual
from rl.learners.source import Source
from rl.learners.table import Table, TooManyStates
from rl.learners.uplift.learner import Uplift
from rl.learners.uplift.stepwise import StepwiseUplift, effects_fade
from rl.rollouts.allowances import steps_to_try

# The learners whose keys `auto` takes, and all that it may list.
WITH_KEYS: tuple[BatchLearner, ...] = Mftq(), Table(cells="auto"), Uplift(), Miql()
LISTED: tuple[Learner, ...] = *WITH_KEYS, Msac(), Mppo()


@dataclass(frozen=True)
class AutoTuning:
    """These were set by hand on the tasks of benchmarks/long_episodes.py and on Gymnasium's own."""

    random_episodes: int = 6  # that show what the task's episodes are like
    medium_episode: int = 32  # steps, from which `mppo` may be best
    long_episode: int = 64  # and from which it usually is
    distinct_share: float = 0.8  # of the observations, where they seldom repeat
    dense_share: float = 0.25  # of the steps, whose reward is not the commonest
    least_steps_for_mppo: int = 1_000_000  # of `max_steps`
    least_steps_for_a_model: int = 20_000  # likewise
    most_inputs_for_a_model: int = 50  # of an observation
    brief_share: float = 0.1  # of `mppo`'s usual steps, for the learner that is less likely to win
    brief_rounds: int = 3
    brief_updates: int = 3000
    brief_heads: int = 7  # each takes some of the calibration's episodes


TUNING = AutoTuning()

Condition = Callable[[Problem], bool]


@dataclass(frozen=True)
class Outline:
    """What is known of a run before anything is learned."""

    task: Task
    needs: Takes
    may_interact: bool = False  # there is a simulator, and no given episodes to learn from
    max_steps: float | None = None
    has_incumbent: bool = False
    has_batch_settings: bool = False  # the user changed a key that only learners of a batch read
    has_learner_settings: bool = False  # or any key under `learner.`, but for those of the model
    trains_further: bool = False  # the user gave a saved run to start from
    play_at_random: Callable[[int], Sequence[Transitions]] | None = None  # so many episodes


class Candidate(NamedTuple):
    """An ordinary fit."""

    learner: Learner
    only_if: Condition | None = None  # for a learner of the run's batch
    collect: Collect | None = None  # for one that collects a smaller batch for itself

    @property
    def shares_batch(self) -> bool:
        """Whether it learns from the run's batch, and so in the same job as the others that do."""
        return self.learner.uses == Uses.BATCH and self.collect is None


def candidates(outline: Outline) -> list[Candidate]:
    """The learners to fit, with the one that is most likely to win first."""
    task = outline.task
    if task.logged and not Uplift.lacks(outline.needs):
        return [Candidate(Uplift())]  # the ends of its ranking already are the simple policies

    has_steps = outline.max_steps is None or outline.max_steps >= TUNING.least_steps_for_mppo
    may_use_mppo = outline.may_interact and has_steps and not outline.has_batch_settings
    may_use_mppo &= not Mppo.lacks(outline.needs)
    if task.actions.continuous:
        if not outline.may_interact:
            return [*_from_logs(outline), Candidate(Miql())]
        may_correct = outline.has_incumbent and not outline.has_batch_settings
        if may_correct and not (outline.trains_further or Residual.lacks(outline.needs)):
            return [Candidate(Residual())]
        takes_msac = not Msac.lacks(outline.needs)
        is_capped = outline.max_steps is not None
        if is_capped and _suits_a_model(outline) and _has_dense_reward(_varied_episodes(outline)):
            return [Candidate(Mbppo(fallback="msac" if takes_msac else "mppo"))]
        can_imitate = outline.has_incumbent and may_use_mppo
        return [Candidate(Msac() if takes_msac and not can_imitate else Mppo())]

    from_batch = [
        Candidate(Table(cells="auto"), only_if=Table.is_trusted),
        Candidate(Mftq(), only_if=_needs_a_network),
        Candidate(Constant()),
    ]
    from_batch = [each for each in from_batch if not each.learner.lacks(outline.needs)]
    if task.logged:
        others = _from_logs(outline)
        if any(isinstance(each.learner, Mbppo) for each in others):
            from_batch = [each._replace(only_if=_unless_long(each.only_if)) for each in from_batch]
        return [*others, *from_batch]
    may_use_model = _suits_a_model(outline)
    episodes = _varied_episodes(outline) if may_use_mppo or may_use_model else []
    if not episodes:
        return from_batch

    is_long = np.mean([len(episode) for episode in episodes]) >= TUNING.long_episode
    if may_use_model and _has_dense_reward(episodes):
        return [Candidate(Mbppo(fallback="mppo" if is_long and may_use_mppo else "mftq"))]
    if not may_use_mppo:
        return from_batch
    may_add = outline.max_steps is None and not outline.has_learner_settings
    if is_long and _has_dense_reward(episodes):
        return [Candidate(Mppo()), _brief_mftq(task)] if may_add else [Candidate(Mppo())]
    return [*from_batch, _brief_mppo(task)] if may_add else from_batch


def _from_logs(outline: Outline) -> list[Candidate]:
    """The learners that join the fitted ones where there are logs, and no limit on each episode."""
    if not outline.task.logged or outline.task.risk or Takes.LATENT in outline.needs:
        return []
    found = [
        Candidate(Mbppo(), only_if=_has_a_smooth_model),
        Candidate(StepwiseUplift(), only_if=effects_fade),
    ]
    found = [] if outline.has_learner_settings else found
    return [each for each in (*found, Candidate(Copy())) if not each.learner.lacks(outline.needs)]


def _for_the_logs(learner: Learner, source: Source) -> Learner:
    """The learner, with no more updates than a small log can use."""
    logs = source.transitions
    if not (logs and logs.task.logged and not logs.task.has_one_choice):
        return learner
    if not isinstance(learner, Mftq | Miql):
        return learner
    return replace(learner, updates=int(np.clip(len(logs), TUNING.brief_updates, learner.updates)))


def _has_a_smooth_model(problem: Problem) -> bool:
    """Where cells predict as well as networks, the logs are dense, and fitted values do better."""
    return not problem.modelling.uses_cells


def _unless_long(only_if: Condition | None) -> Condition:
    """Fitted values blur over a log's long episodes, so there a smooth model takes their place."""

    def holds(problem: Problem) -> bool:
        is_long = len(problem.batch) >= TUNING.medium_episode * problem.batch.episodes
        if is_long and _has_a_smooth_model(problem):
            return False
        return only_if is None or only_if(problem)

    return holds


def _suits_a_model(outline: Outline) -> bool:
    """Whether `mbppo` may be tried, going by the settings and the spaces."""
    is_set_for_another = outline.has_batch_settings or outline.has_learner_settings
    if not outline.may_interact or is_set_for_another or Mbppo.lacks(outline.needs):
        return False
    has_steps = outline.max_steps is None or outline.max_steps >= TUNING.least_steps_for_a_model
    is_small = outline.task.layout.inputs <= TUNING.most_inputs_for_a_model
    # Past a limit another policy plays, which a model of the steps does not see.
    return has_steps and is_small and Takes.LIMIT not in outline.needs


def _needs_a_network(problem: Problem) -> bool:
    """A network could at best match a table that is enough. `allocate` needs its model, though."""
    if problem.batch.task.one_step or problem.features.encoder:
        return True
    return not Table(cells="auto").is_enough(problem)


def _varied_episodes(outline: Outline) -> Sequence[Transitions]:
    """Random episodes, or none if they are short or often repeat a state."""
    task = outline.task
    is_short = task.horizon is not None and task.horizon < TUNING.medium_episode
    affordable = steps_to_try(outline.max_steps) / (task.horizon or 1)
    if is_short or affordable < 1 or not task.layout.measured or not outline.play_at_random:
        return []
    episodes = outline.play_at_random(int(min(TUNING.random_episodes, affordable)))
    rows = np.vstack([episode.observation for episode in episodes])
    if len(rows) < TUNING.medium_episode * len(episodes):
        return []
    seldom_repeat = len(np.unique(rows, axis=0)) >= TUNING.distinct_share * len(rows)
    return episodes if seldom_repeat else []


def _has_dense_reward(episodes: Sequence[Transitions]) -> bool:
    """Whether most of these episodes differ in their return, or many of their steps in reward."""
    if not episodes:
        return False
    returns = {episode.reward.sum() for episode in episodes}
    rewards = np.concatenate([episode.reward for episode in episodes])
    _, counts = np.unique(rewards, return_counts=True)
    unusual_share = 1 - counts.max() / len(rewards)
    return len(returns) > max(1, len(episodes) / 2) or bool(unusual_share >= TUNING.dense_share)


def _brief_mppo(task: Task) -> Candidate:
    steps = int(TUNING.brief_share * usual_steps(task))
    return Candidate(Mppo(steps=steps, evaluations=1, heads=TUNING.brief_heads))


def _brief_mftq(task: Task) -> Candidate:
    steps = int(TUNING.brief_share * usual_steps(task))
    episodes = min(Collect.episodes, steps // (task.horizon or 1000) + 1)
    learner = Mftq(updates=TUNING.brief_updates, heads=TUNING.brief_heads)
    return Candidate(learner, collect=Collect(episodes, rounds=TUNING.brief_rounds))


def _keys() -> list[tuple[str, Any, None]]:
    """Every key of those learners. None leaves each of them its own default."""
    kinds: dict[str, Any] = {}
    for learner in WITH_KEYS:
        hints = get_type_hints(type(learner), include_extras=True)
        kinds = {key.name: hints[key.name] for key in fields(learner)} | kinds
    return [(name, kind | None, None) for name, kind in kinds.items()]


@dataclass(frozen=True)
class Auto(make_dataclass("_Keys", _keys(), frozen=True), BatchLearner):  # type: ignore[misc]
    """The pool of the candidates, each of which is handed the keys that it takes.

    A run gives each candidate that plays the simulator a job of its own, and this one the batch.
    """

    name = "auto"
    takes = reduce(or_, (learner.takes for learner in LISTED))
    lists_candidates = True
    is_quick_on_single_rows = True

    always_mftq: bool = False  # whether `mftq` runs even where a table is known to be enough

    def __post_init__(self) -> None:
        for learner in WITH_KEYS:
            self._configured(learner)  # each checks its own keys

    @classmethod
    def lacks(cls, needs: Takes) -> Takes:
        return min((learner.lacks(needs) for learner in LISTED), key=len)

    def fit(self, source: Source, goal: Goal) -> Fit:
        learners = self.learners(source, goal)
        fits = {}
        for learner in learners:
            is_dispensable = len(learners) > 1
            with suppress(*[TooManyStates] if is_dispensable else []):
                fits[learner.name] = learner.fit(source, goal)
        fit = pooled(fits)
        return fit._replace(unread=self.keys_unread_by(learners) + fit.unread)

    def keys_unread_by(self, learners: Sequence[Learner]) -> tuple[str, ...]:
        taken = {key.name for learner in learners for key in fields(learner)}
        return tuple(f"learner.{key}" for key in self._given() if key not in taken)

    def learners(self, source: Source, goal: Goal) -> list[Learner]:
        """The candidates that suit the source's data, with their keys."""
        task = source.task
        needs = needs_of(task) | needs_where(LATENT=source.autoencoder)
        may_interact, has_keys = source.transitions is None, bool(self._given())
        outline = Outline(task, needs, may_interact, has_learner_settings=has_keys)
        learners = []
        for learner, only_if, _ in candidates(outline):
            is_forced = self.always_mftq and isinstance(learner, Mftq)
            if is_forced or only_if is None or only_if(source.problem(goal)):
                learners.append(self._configured(_for_the_logs(learner, source)))
        return learners

    def fit_batch(self, problem: Problem) -> Fit:
        """The fit of `mftq` alone, which is what explores."""
        return self.with_q_values().fit_batch(problem)

    def with_q_values(self) -> BatchLearner:
        return self._configured(Mftq())

    def bytes_needed(self, actions: int) -> float:
        return self.with_q_values().bytes_needed(actions)

    def seconds_needed(self, actions: int) -> float:
        return self.with_q_values().seconds_needed(actions)

    def _given(self) -> dict[str, Any]:
        given = {key: value for key, value in vars(self).items() if value is not None}
        del given["always_mftq"]
        return given

    def _configured(self, learner: Any) -> Any:
        if learner.uses != Uses.BATCH:
            return learner
        given = self._given()
        return replace(learner, **{key: given[key] for key in given.keys() & vars(learner)})
