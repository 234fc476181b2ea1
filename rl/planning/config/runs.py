"""A run: one trial at one seed, with all its settings."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rl.envs.base import LogSource, Source
from rl.errors import InputError
from rl.learners.auto import Candidate
from rl.learners.base import Learner
from rl.learners.declarations import Uses
from rl.learners.exploration.collecting import explores_for_itself
from rl.learners.goal import Goal, incumbent_share
from rl.learners.incumbent import IncumbentAlone, IncumbentTuner
from rl.planning.config.settings import Settings
from rl.planning.config.validation import TARGET, target_of
from rl.types import TASK_KEYS

# It puts a Python caller's objects back into an environment's settings, which only name them.
Held = Callable[[Any], Any]


@dataclass(frozen=True)
class Run:
    settings: Settings
    choices: dict[str, Any]  # the built section for each key in CHOICES
    targets: dict[str, str]  # and the class that it named
    files: dict[str, str]  # the file chosen in each config group
    swept: dict[str, str]  # the swept keys that apply to this run, as typed
    given: dict[str, Any]  # the config that it was built from: only what differs from defaults
    searched: bool = False  # its swept keys then name neither its trial nor its task
    target: str | None = None  # which variant of the task it learns
    sources: dict[str, "Run"] = field(default_factory=dict)  # those it may transfer from
    typed: tuple[str, ...] = ()  # the keys that the user set, which must not be lost in silence
    is_auto: bool = False  # the user chose `auto`, so any incumbent joins the pool
    others: tuple[Candidate, ...] = ()  # those of `auto` that need jobs beside the learner's
    part: str = ""  # in a run that is one such part of another, its name
    member: int = 0  # in one of `separate_runs`, which it is
    members: int = 1  # and how many they are
    point: dict[str, Any] = field(default_factory=dict)  # the values that it was made from
    held_code: str | None = None  # a Python caller's incumbent, which the settings only name
    held_workers: Executor | None = None  # or a Dask client; the settings do not name it at all

    @property
    def env(self) -> Source:
        return self.choices["env"]

    @property
    def learner(self) -> Learner:
        """The one that its `fit` stage trains."""
        chosen: Learner = self.choices["learner"]
        return (chosen.is_incumbent and self.incumbent) or chosen

    @property
    def incumbent(self) -> IncumbentTuner | None:
        """The tuner of what the user runs today, with any object of a Python caller's in it."""
        tuner = self.settings.incumbent
        return tuner.holding(self.held_code) if tuner and self.held_code else tuner

    @property
    def logged(self) -> bool:
        return isinstance(self.env, LogSource)

    @property
    def collects(self) -> bool:
        """Whether it has a `collect` stage. Otherwise `fit` plays the simulator itself."""
        only_learns_from_logs = self.settings.collect.logs and Uses.BATCH not in self.learner.uses
        return self.logged or self.learner.uses == Uses.BATCH or bool(only_learns_from_logs)

    @property
    def has_logged_episodes(self) -> bool:
        """Whether it learns from logs that may have several steps in an episode."""
        is_given_logs = self.logged or self.settings.collect.logs
        return bool(is_given_logs) and not getattr(self.env, "single_rows", False)

    @property
    def goal(self) -> Goal:
        """As much of its learner's goal as is known before any job: the allowance of steps."""
        share = 1.0
        is_alone = self.learner.is_incumbent and not self.part
        if self.incumbent and not is_alone:
            tuning = incumbent_share(self.settings.max_steps, self.incumbent.has_parameters)
            share = tuning if self.learner.is_incumbent else 1 - tuning
        if self.settings.max_steps:
            share /= self.members
        steps = self.settings.allowance.training
        return Goal(max_steps=self.settings.max_steps, steps_given=steps, share=share)

    @property
    def fit_name(self) -> str:
        """What tells its fit from the others of the run, under `allowance.cuts`."""
        return self.part or (f"learner{self.member}" if self.member else "learner")

    @property
    def is_timed(self) -> bool:
        """Whether the clock has yet to size it."""
        return bool(self.settings.max_minutes) and not self.logged

    def with_learner(self, learner: Learner) -> "Run":
        """The same run for another learner."""
        target = target_of(learner)
        if type(learner) is type(self.choices["learner"]):
            target = self.targets["learner"]  # it may have been named by its file
        choices = self.choices | {"learner": learner}
        return replace(self, choices=choices, targets=self.targets | {"learner": target})

    def tuning(self) -> "Run | None":
        """The part of it that tunes its incumbent, where there is one beside a learner."""
        if not self.incumbent or self.learner.is_incumbent:
            return None
        run = self.with_learner(IncumbentAlone())
        return replace(run, part=self.incumbent.name, others=(), sources={}, member=0, members=1)

    def other_runs(self) -> list["Run"]:
        """The parts of it that fit `others`."""
        runs = []
        for learner, _, collect in self.others:
            settings = replace(self.settings, collect=collect or self.settings.collect)
            run = self.with_learner(learner)
            runs.append(replace(run, settings=settings, part=learner.name, others=()))
        return runs

    @property
    def costs(self) -> tuple[str, ...]:
        """The names of the costs, where the settings give any."""
        return getattr(self.env, "costs", ())

    @property
    def has_autoencoder(self) -> bool:
        """Whether there are dynamics to model. A row that is a whole episode leads nowhere."""
        return self.collects and not getattr(self.env, "single_rows", False)

    @property
    def explorer(self) -> str:
        """The key of the learner that explores."""
        is_itself = explores_for_itself(self.learner, self.choices["collect.learner"])
        return "learner" if is_itself else "collect.learner"

    def separate_runs(self) -> list["Run"]:
        """One for each of its learner's separate fits, whose sources train apart likewise."""
        sources = {name: source.separate_runs() for name, source in self.sources.items()}
        learners = self.choices["learner"].separate_fits()
        return [
            replace(
                self.with_learner(learner),
                member=i,
                members=len(learners),
                sources={name: runs[i] for name, runs in sources.items()},
            )
            for i, learner in enumerate(learners)
        ]

    @cached_property
    def plain(self) -> dict[str, Any]:
        """Every setting, defaults included, in one spelling."""
        plain = asdict(self.settings)
        if isinstance(budgets := self.settings.budgets, tuple) and isinstance(budgets[0], float):
            plain["budgets"] = sorted({b + 0.0 for b in budgets})
        for key, section in self.choices.items():
            parent, name = section_of(plain, key)
            parent[name] = {TARGET: self.targets[key], **asdict(section)}
        return plain

    @property
    def trial(self) -> str:
        varying = [f"{k}={v}" for k, v in self._naming.items() if k not in ("seed", "trial")]
        words = [self.settings.trial, *varying] if self.settings.trial else varying
        return " ".join(words) or f"learner={self.files['learner']}"

    @property
    def _naming(self) -> dict[str, str]:
        return {} if self.searched else self.swept

    @property
    def task(self) -> str:
        """Runs with the same task can share a figure."""
        keys = [key for key in self._naming if key.startswith(TASK_KEYS) and key != "env"]
        name = self.files["env"]
        for key in "id", "path":
            if key in self.plain["env"] and f"env.{key}" not in keys:
                name = Path(self.plain["env"][key]).name or name
        return " ".join([name, *(f"{key}={self.swept[key]}" for key in keys)])


def section_of(config: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    section, _, leaf = key.rpartition(".")
    parent = config.get(section, {}) if section else config
    if not isinstance(parent, dict):
        raise InputError(f"{section} is a section. Set one of its keys: {section}.KEY=VALUE.")
    return parent, leaf
