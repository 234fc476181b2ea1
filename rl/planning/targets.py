"""From a run with a family to a run for each target, which knows its sources."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

from rl.data.task import Task
from rl.errors import InputError
from rl.planning.runs import Run
from rl.planning.validation import build
from rl.planning.variants import Member, Variants, label


def for_each_target(run: Run) -> Iterator[Run]:
    sources, targets = run.settings.family.split()
    if not sources:
        yield run
        return
    if run.logged:
        raise InputError("A family varies a simulator's settings, and env=logs has no simulator.")
    for member in targets or [{}]:
        name = label(member)
        swept = run.swept | {"target": name} if len(targets) > 1 else run.swept
        known = {label(source): _source(run, source) for source in sources}
        yield replace(
            _varied(run, member),
            swept=swept,
            target=name,
            sources={} if run.settings.transfer.method == "none" else known,
        )


def _source(run: Run, member: Member) -> Run:
    """An ordinary run of that variant, so that it shares the cache with one."""
    settings, transfer = run.settings, run.settings.transfer
    collect = replace(settings.collect, episodes=transfer.source_episodes)
    source = _varied(run, member)
    if run.online and transfer.source_steps:
        source.choices["learner"] = replace(run.choices["learner"], steps=transfer.source_steps)
    settings = replace(settings, collect=collect, family=Variants())
    return replace(source, settings=settings, swept={"source": label(member)})


def _varied(run: Run, member: Member) -> Run:
    section = deepcopy(run.plain["env"])
    for key, value in member.items():
        *parents, leaf = key.split(".")
        inner = section
        for parent in parents:
            if not isinstance(inner := inner.setdefault(parent, {}), dict):
                raise InputError(f"The family varies env.{key}, but env.{parent} has no parts.")
        inner[leaf] = value
    return replace(run, choices=run.choices | {"env": build(type(run.env), section, "env")})


def check_alike(target: Task, source: Task, name: str) -> None:
    if part := target.difference(source):
        raise InputError(
            f"The source {name} and the target differ in their {part}. A family's members "
            "must have the same observations, actions and horizon."
        )
