"""Whether a run can work, checked before any job starts."""

from pathlib import Path

from rl.data.task import Task
from rl.data.words import listed
from rl.errors import InputError, require_extra
from rl.learners.base import Learner
from rl.learners.saved import saved_run
from rl.planning.locations import RESULTS
from rl.planning.runs import Run
from rl.planning.sizes import Sample
from rl.planning.targets import check_alike


class Unsuited(InputError):
    """This learner cannot learn this task, though other pairs in a sweep may work."""


def check_settings(run: Run) -> None:
    settings, learner, name = run.settings, run.choices["learner"], run.files["learner"]
    if not isinstance(run.choices["collect.learner"], Learner):
        raise InputError("collect.learner must learn from a batch, as bftq and mftq do.")
    if settings.tensorboard:
        require_extra("tensorboard", "tensorboard", "tensorboard=true")
    if run.plain["env"].get("continuing") and max(settings.gamma, settings.gamma_c) == 1:
        raise InputError(
            "An endless task has no totals. With env.continuing, set gamma and gamma_c below 1."
        )
    if run.logged and settings.evaluate.label:
        raise InputError("evaluate.label is read from a simulator's info, and env=logs has none.")
    for saved in settings.collect.policy, getattr(learner, "start_from", None):
        own = (RESULTS / settings.name).resolve()
        if saved and Path(saved).expanduser().resolve().is_relative_to(own):
            raise InputError(
                f"This run would replace {saved}, which it needs. Give it a new name=."
            )
    if run.online and (run.logged or settings.features == "latent"):
        need = "a simulator, not env=logs" if run.logged else "features=raw"
        raise Unsuited(f"{name} learns by interacting, so it needs {need}.")
    if run.online and run.sources and not learner.transfers:
        raise Unsuited(f"{name} cannot transfer from a family. Use dqn or a fitted learner.")


def check_task(run: Run, stage: str, sample: Sample, sources: dict[str, Sample]) -> None:
    """`stage` is the last that is wanted."""
    task, collect, learner = sample.task, run.settings.collect, run.choices["learner"]
    label = run.settings.evaluate.label
    if stage == "probe" and not label:
        raise InputError("probe needs evaluate.label, the key of info that it tries to read.")
    if task is None or sample.rows is None:
        return
    if (stage != "collect" or collect.refits) and (why := learner.objection(task, sample.rows)):
        raise Unsuited(f"{run.files['learner']} {why}.")
    if label and label not in sample.labels:
        raise InputError(
            f"evaluate.label={label} is not a word or a number in this task's info, which has "
            f"{listed(sorted(sample.labels)) or 'none'}."
        )
    for name, source in sources.items():
        if source.task:
            check_alike(task, source.task, name)
    if run.online and learner.start_from:
        for member in run.by_multiplier():
            _check_fits(task, saved_run(member.choices["learner"]).task, learner.start_from)
    if not run.online and (policy := collect.saved_policy()):
        _check_fits(task, policy.family.task, collect.policy)


def _check_fits(task: Task, learned: Task, folder: str | None) -> None:
    if part := task.difference(learned):
        raise InputError(
            f"{folder} learned a task that differs from this one in its {part}. "
            "Give the env settings that it was trained with."
        )
