"""Whether a run can work, checked before any job starts."""

from math import prod
from pathlib import Path

from rl.data.costs import shown_names
from rl.data.words import listed
from rl.errors import InputError, require_extra
from rl.evidence.calibration.budgets import Budgets, listed_budgets
from rl.families.totals import task_with_total
from rl.learners.declarations import Takes, Uses, in_words, needs_of, needs_where
from rl.learners.exploration.collecting import check_can_explore
from rl.planning.config.expanding import built_in_learners
from rl.planning.config.runs import Run
from rl.planning.config.targets import check_alike
from rl.planning.locations import RESULTS
from rl.planning.trial import Sample
from rl.rollouts.checks import check_same_task

MAX_EVALUATED_EPISODES = 50_000_000


class Unsuited(InputError):
    """This learner cannot learn this task, though other pairs in a sweep may work."""


def check_run(run: Run) -> None:
    """The checks that need no trial, of a run that will write its results."""
    check_settings(run)
    check_keeps_its_inputs(run, RESULTS / run.settings.name)


def check_settings(run: Run) -> None:
    settings = run.settings
    if run.is_timed and (settings.variants.split()[0] or settings.evaluate.label):
        raise InputError("max_minutes cannot size variants or evaluate.label. Leave one out.")
    check_can_explore(run.choices["collect.learner"])
    if settings.tensorboard:
        require_extra("tensorboard", "tensorboard", "tensorboard=true")
    if run.plain["env"].get("continuing") and max(settings.gamma, settings.gamma_c) == 1:
        raise InputError(
            "An endless task has no totals. With env.continuing, set gamma and gamma_c below 1."
        )
    if run.logged and settings.evaluate.label:
        raise InputError("evaluate.label is read from a simulator's info, and env=logs has none.")
    if run.logged and settings.collect.logs:
        raise InputError("collect.logs goes with a simulator, and the source here is logs already.")
    if run.learner.needs_incumbent and not run.incumbent:
        raise Unsuited(
            f"learner={run.files['learner']} needs your rule, as in rule.function=file.py:name."
        )
    _check_costs(run, run.costs)
    if settings.risk.limit is not None:
        _check_limit(run)
    only_continuous = run.learner.lacks(Takes.DISCRETE)
    _check_takes(run, _needs(run) | needs_where(CONTINUOUS=only_continuous))


def _needs(run: Run) -> Takes:
    """What its learner must take, going by a run's settings."""
    collect, limited = run.settings.collect, run.settings.risk.limit is not None
    logs = run.logged or collect.logs
    # Episodes that random actions or a saved policy played are as good as logs.
    given = not (collect.refits or run.learner.lacks(Takes.LOGS))
    return needs_where(
        LOGS=logs,
        SIMULATOR=not (logs or given),
        SEVERAL_COSTS=shown_names(run.costs),
        LIMIT=limited,
        LIMIT_FROM_LOGS=limited and run.logged,
        TRANSFER=run.sources,
        LATENT=run.settings.features == "latent",
    )


def _check_takes(run: Run, needs: Takes) -> None:
    if not (missing := run.learner.lacks(needs)):
        return
    if others := [
        name
        for name, kind in built_in_learners().items()
        if not kind.lacks(needs) and not kind.needs_incumbent
    ]:
        raise Unsuited(
            f"{run.files['learner']} does not take {in_words(missing)}. Use {listed(others)}."
        )
    at_odds = needs & ~(Takes.SIMULATOR | Takes.SEVERAL_STEPS | Takes.DISCRETE)
    raise Unsuited(f"No learner takes {in_words(at_odds, ' with ')}. Leave one of them out.")


def _check_costs(run: Run, names: tuple[str, ...]) -> None:
    if shown_names(names) and run.sources:
        raise InputError("Transfer takes one cost. Leave out variants, or name one in env.costs.")
    if shown_names(names) and run.settings.risk.limit is not None:
        raise InputError(
            f"risk.limit is for one cost, and this task has {listed(names)}. Keep one of them, as "
            f"in 'env.costs=[{names[0]}]'."
        )


def _check_limit(run: Run) -> None:
    settings = run.settings
    clashes = {
        "gamma_c below 1": settings.gamma_c < 1,
        "env.continuing": run.plain["env"].get("continuing"),
        "env.cost=none": run.plain["env"].get("cost") == "none",
        "features=latent": settings.features == "latent",
        "variants": run.sources,
    }
    if found := [name for name, given in clashes.items() if given]:
        raise InputError(
            f"risk.limit bounds the plain total of an episode's cost, and cannot be used with "
            f"{listed(found)}. Leave one of the two out."
        )


def check_task(run: Run, stage: str, sample: Sample, sources: dict[str, Sample]) -> None:
    """The checks that need a `sample` of the task. `stage` is the last one that will run."""
    task = sample.task
    collect = run.settings.collect
    learner = run.learner
    label = run.settings.evaluate.label
    if stage == "probe" and not label:
        raise InputError("probe needs evaluate.label, the key of info that it tries to read.")
    if run.incumbent:
        run.incumbent.check_code()
    if task is None or sample.rows is None:
        return
    _check_costs(run, task.costs)
    if stage != "collect" or collect.refits:
        _check_takes(run, _needs(run) | needs_of(task))
        if why := learner.unsuitable_because(task, sample.rows):
            raise Unsuited(f"{run.files['learner']} {why}.")
    if run.settings.budgets:
        listed_budgets(run.settings.budgets, task.costs)
    if label and label not in sample.labels:
        raise InputError(
            f"evaluate.label={label} is not a word or a number in this task's info, which has "
            f"{listed(sorted(sample.labels)) or 'none'}."
        )
    if run.settings.max_steps and not run.logged:
        run.settings.allowance.check(run.settings.max_steps, task)
        if label:
            raise InputError("max_steps cannot cap the episodes of evaluate.label. Leave one out.")
    for name, source in sources.items():
        if source.task:
            check_alike(task, source.task, name)
    if not run.logged:
        learner.check(task_with_total(task, run.settings.risk), run.goal)
    if Uses.BATCH in learner.uses and (policy := collect.saved_policy()):
        check_same_task(task, policy.family.task, collect.policy)


def check_keeps_its_inputs(run: Run, results: Path) -> None:
    for saved in run.settings.collect.policy, getattr(run.learner, "start_from", None):
        if saved and Path(saved).expanduser().resolve().is_relative_to(results.resolve()):
            raise InputError(
                f"This run would replace {saved}, which it needs. Give it a new name=."
            )


def check_evaluation_size(runs: list[Run]) -> None:
    if (episodes := evaluated_episodes(runs)) > MAX_EVALUATED_EPISODES:
        raise InputError(
            f"This would evaluate {episodes:,} episodes, and one report holds up to "
            f"{MAX_EVALUATED_EPISODES:,}. Lower evaluate.episodes, or split the sweep."
        )


def evaluated_episodes(runs: list[Run]) -> int:
    settings = (run.settings for run in runs)
    return sum(s.evaluate.episodes_for(None, True) * _count(s.budgets) for s in settings)


def _count(budgets: Budgets) -> int:
    return (
        prod(map(len, budgets.values())) if isinstance(budgets, dict) else len(budgets or range(11))
    )
