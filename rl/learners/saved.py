"""What an online run leaves in its policy's folder, so that another can train on from there."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rl.data.files import read_arrays, read_record, write_arrays, write_record
from rl.data.summaries import TRAINING
from rl.data.task import Task
from rl.errors import InputError
from rl.kinds import Array
from rl.policy.storage import policy_folder

if TYPE_CHECKING:
    from rl.learners.online import OnlineLearner

ABOUT, KNOWLEDGE = "about.json", "knowledge.safetensors"


@dataclass(frozen=True)
class _About:
    learner: str
    multiplier: float
    settings: dict[str, Any]
    task: Task


class SavedRun(NamedTuple):
    folder: Path
    task: Task

    @property
    def files(self) -> list[Path]:
        return [self.folder / ABOUT, self.folder / KNOWLEDGE]

    def knowledge(self) -> dict[str, Array]:
        return read_arrays(self.folder / KNOWLEDGE)


def save_run(
    folder: Path, learner: "OnlineLearner", task: Task, knowledge: Mapping[str, Array]
) -> None:
    about = _About(type(learner).__name__, learner.multiplier, learner.shared_with_start(), task)
    write_record(folder / ABOUT, about)
    write_arrays(folder / KNOWLEDGE, knowledge)


def saved_run(learner: "OnlineLearner") -> SavedRun:
    """Of the runs under `start_from`, the one whose multiplier is nearest the learner's."""
    policy = policy_folder(str(learner.start_from))
    runs = {f.parent: read_record(f, _About) for f in sorted(policy.glob(f"{TRAINING}/*/{ABOUT}"))}
    if not runs:
        raise InputError(
            f"learner.start_from needs an online learner's policy, with its {TRAINING}/ folder. "
            f"{policy} has none."
        )
    folder = min(runs, key=lambda each: abs(runs[each].multiplier - learner.multiplier))
    about = runs[folder]
    if about.learner != type(learner).__name__:
        raise InputError(
            f"{policy} was trained by {about.learner}, and only that learner can train it on. "
            "To learn from its episodes instead, set collect.policy."
        )
    for name, value in learner.shared_with_start().items():
        if (theirs := about.settings.get(name, value)) != value:
            raise InputError(
                f"{policy} was trained with learner.{name}={theirs}, not {value}. "
                "Set the same to train it on."
            )
    return SavedRun(folder, about.task)
