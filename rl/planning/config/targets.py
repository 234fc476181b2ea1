"""From a run with variants to a run for each target, which knows its sources."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

from rl.data.task import Task
from rl.errors import InputError
from rl.planning.config.runs import Run
from rl.planning.config.validation import build
from rl.planning.config.variants import Variant, Variants, label


def for_each_target(run: Run) -> Iterator[Run]:
    sources, targets = run.settings.variants.split()
    if not sources:
        yield run
        return
    if run.logged:
        raise InputError("Variants change a simulator's settings, and env=logs has no simulator.")
    for variant in targets or [{}]:
        name = label(variant)
        swept = run.swept | {"target": name} if len(targets) > 1 else run.swept
        known = {label(source): _source(run, source) for source in sources}
        yield replace(
            _varied(run, variant),
            swept=swept,
            target=name,
            sources={} if run.settings.transfer.method == "none" else known,
        )


def _source(run: Run, variant: Variant) -> Run:
    """An ordinary run of that variant, so that it shares the cache with one."""
    transfer = run.settings.transfer
    learner = run.choices["learner"].with_q_values()
    if learner.has_learning_curve and transfer.source_steps:
        learner = replace(learner, steps=transfer.source_steps)
    collect = replace(run.settings.collect, episodes=transfer.source_episodes)
    settings = replace(run.settings.without_incumbent(), collect=collect, variants=Variants())
    source = _varied(run, variant).with_learner(learner)
    return replace(source, settings=settings, swept={"source": label(variant)}, held_code=None)


def _varied(run: Run, variant: Variant) -> Run:
    section = deepcopy(run.plain["env"])
    for key, value in variant.items():
        *parents, leaf = key.split(".")
        inner = section
        for parent in parents:
            if not isinstance(inner := inner.setdefault(parent, {}), dict):
                raise InputError(f"The variants change env.{key}, but env.{parent} has no parts.")
        inner[leaf] = value
    return replace(run, choices=run.choices | {"env": build(type(run.env), section, "env")})


def check_alike(target: Task, source: Task, name: str) -> None:
    if part := target.difference(source):
        raise InputError(
            f"The source {name} and the target differ in their {part}. Variants "
            "must have the same observations, actions and horizon."
        )
