"""What an online run leaves in its policy's folder, so that another can train on from there."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rl.data.files import read_arrays, read_record, write_arrays, write_record
from rl.data.migrations import FORMAT_VERSION, current_parameters
from rl.data.risk import Risk
from rl.data.summaries import TRAINING
from rl.data.task import Task
from rl.deploy.storage import policy_folder
from rl.errors import InputError
from rl.families.totals import task_with_total
from rl.types import Array

ABOUT, PARAMETERS = "about.json", "knowledge.safetensors"


class Identity(NamedTuple):
    """What a run must share with a saved one to train on from it."""

    learner: str  # the name of its class
    multiplier: float  # the nearest will do
    settings: dict[str, Any]  # those that shape its networks


@dataclass(frozen=True)
class _About:
    stored_as = "saved run"  # see rl/data/migrations.py

    learner: str
    multiplier: float
    settings: dict[str, Any]
    task: Task
    format_version: int = FORMAT_VERSION


class SavedRun(NamedTuple):
    """An agent's parameters, with the task as that agent saw it."""

    identity: Identity
    task: Task
    parameters: Mapping[str, Array]

    def save(self, folder: Path) -> None:
        write_record(folder / ABOUT, _About(*self.identity, self.task))
        write_arrays(folder / PARAMETERS, self.parameters)


def load_run(folder: Path) -> SavedRun:
    """The run that `SavedRun.save` stored, in any release."""
    about = read_record(folder / ABOUT, _About)
    arrays = read_arrays(folder / PARAMETERS)
    parameters, limit = current_parameters(arrays, about.format_version)
    task = task_with_total(about.task, Risk(limit))
    return SavedRun(Identity(about.learner, about.multiplier, about.settings), task, parameters)


def find_run(start_from: str, identity: Identity) -> Path:
    """The folder of the run under `start_from` whose multiplier is nearest the learner's."""
    policy = policy_folder(start_from)
    runs = {f.parent: read_record(f, _About) for f in sorted(policy.glob(f"{TRAINING}/*/{ABOUT}"))}
    if not runs:
        raise InputError(
            f"learner.start_from needs an online learner's policy, with its {TRAINING}/ folder. "
            f"{policy} has none."
        )
    folder = min(runs, key=lambda each: abs(runs[each].multiplier - identity.multiplier))
    about = runs[folder]
    if about.learner != identity.learner:
        raise InputError(
            f"{policy} was trained by {about.learner}, and only that learner can train it on. "
            "To learn from its episodes instead, set collect.policy."
        )
    for name, value in identity.settings.items():
        if (theirs := about.settings.get(name, value)) != value:
            raise InputError(
                f"{policy} was trained with learner.{name}={theirs}, not {value}. "
                "Set the same to train it on."
            )
    return folder
