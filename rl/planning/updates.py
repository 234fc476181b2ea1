"""Lowering a run's default numbers of updates to the time that `max_minutes` has for them."""

from typing import Any, NamedTuple

from rl.data.task import Task
from rl.planning.config.runs import Run

# Tried in turn: a share of the default updates, and the most rounds of exploring.
LIGHTER = ((1, 1000), (0.7, 7), (0.5, 5), (0.25, 4), (0.12, 4), (0.05, 3), (0.02, 3))
LEAST_UPDATE_RATE = 0.25  # of an online learner's default
LEAST_IMAGINED_SHARE = 0.02


class Updates(NamedTuple):
    """Lighter settings, and the seconds of one core that learning then takes."""

    chosen: dict[str, Any]
    fitting: float  # for the learner's fit, or for each step of an online learner
    exploring: float = 0.0  # for all the explorer's refits


def for_a_batch(run: Run, task: Task, seconds: float) -> Updates:
    """The heaviest settings of a learner of a batch that take so many seconds, or the lightest."""
    options = [_lighter(run, task, share, most_rounds) for share, most_rounds in LIGHTER]
    if options[-1].exploring and "collect.novelty" not in run.typed:
        # An iteration takes some updates however few are asked for, which may be too many.
        options += [_lighter(run, task, share, most_rounds=None) for share, _ in LIGHTER]
    affordable = (each for each in options if each.fitting + each.exploring <= seconds)
    return next(affordable, options[-1])


def for_each_step(run: Run, task: Task, seconds: float) -> Updates:
    """Settings under which an online learner's updates take about so many seconds for a step."""
    learner: Any = run.learner.sized(task, run.goal)
    if not learner.has_learning_curve:
        return Updates({}, 0.0)
    usual = learner.seconds_needed(len(task.actions)) / learner.steps
    key = "learner.updates_per_step"
    if usual <= seconds or not hasattr(learner, "updates_per_step") or key in run.typed:
        return Updates({}, usual)
    share = max(LEAST_UPDATE_RATE, seconds / usual)
    return Updates({key: round(share * learner.updates_per_step, 3)}, share * usual)


def for_imagination(run: Run, task: Task, seconds: float) -> dict[str, Any]:
    """Settings under which any training in a model takes about so many seconds in all."""
    learner: Any = run.learner.sized(task, run.goal)
    key = "learner.imagined_steps"
    if not hasattr(learner, "imagined_steps") or key in run.typed:
        return {}
    share = seconds / learner.seconds_needed(len(task.actions))
    # The square allows for fitting the models, which takes no less.
    steps = round(max(LEAST_IMAGINED_SHARE, share**2) * learner.imagined_steps, -3)
    return {key: int(steps) or 1} if share < 1 else {}


def _lighter(run: Run, task: Task, share: float, most_rounds: int | None) -> Updates:
    """With no `most_rounds`, counts explore, and no network is refitted."""
    chosen: dict[str, Any] = {} if most_rounds else {"collect.novelty": 1}

    def lowered(key: str, usual: int, value: int) -> int:
        if value >= usual or key in run.typed:
            return usual
        chosen[key] = value
        return value

    def seconds_of(key: str, learner: Any) -> float:
        """Those of a network. Counting takes little."""
        learner = learner.with_q_values()
        if not hasattr(learner, "seconds_with"):
            return 0.0
        updates = lowered(f"{key}.updates", learner.updates, max(1, round(share * learner.updates)))
        return float(learner.seconds_with(updates, len(task.actions), task.horizon))

    fitting = seconds_of("learner", run.learner)
    collect = run.settings.collect
    if not (most_rounds and collect.refits) or collect.novelty == 1:
        return Updates(chosen, fitting)
    refit = seconds_of(run.explorer, run.choices[run.explorer])
    rounds = collect.within(run.goal.allowed_steps(task) / (task.horizon or 1)).rounds
    if refit:
        rounds = lowered("collect.rounds", rounds, most_rounds)
    return Updates(chosen, fitting, (rounds - 1) * refit)
