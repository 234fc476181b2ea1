"""A run: one trial at one seed, with all its settings."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rl.envs.base import LogSource, Source
from rl.errors import InputError
from rl.evidence.simulator.allowances import VIDEOS_PER_BUDGET
from rl.learners.fitted.bftq import Bftq
from rl.learners.online.base import OnlineLearner
from rl.learners.rule.settings import RuleLearner, RuleSettings
from rl.learners.table import Table
from rl.planning.config.settings import Settings
from rl.planning.config.validation import TARGET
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
    is_auto: bool = False  # the learner is `auto`, or stands in for it, so any rule joins its pool
    challenger: str | None = None  # the learner that `auto` passed over, and gives a short trial
    held_rule: str | None = None  # a Python caller's, which the settings only name

    @property
    def env(self) -> Source:
        return self.choices["env"]

    @property
    def logged(self) -> bool:
        return isinstance(self.env, LogSource)

    @property
    def online(self) -> bool:
        return isinstance(self.choices["learner"], OnlineLearner)

    @property
    def only_tunes(self) -> bool:
        return isinstance(self.choices["learner"], RuleLearner)

    @property
    def collects(self) -> bool:
        """Whether it has a `collect` stage. Otherwise `fit` plays the simulator itself."""
        return self.logged or not (self.online or self.only_tunes)

    @property
    def rule(self) -> RuleSettings:
        return replace(self.settings.rule, function=self.held_rule or self.settings.rule.function)

    def tuning(self) -> "Run":
        """The part of it that tunes its rule."""
        targets = self.targets | {"learner": f"{RuleLearner.__module__}.{RuleLearner.__name__}"}
        choices = self.choices | {"learner": RuleLearner()}
        return replace(self, choices=choices, targets=targets, sources={})

    @property
    def costs(self) -> tuple[str, ...]:
        """The names of the costs, where the settings give any."""
        return getattr(self.env, "costs", ())

    @property
    def has_autoencoder(self) -> bool:
        """Whether there are dynamics to model. A row that is a whole episode leads nowhere."""
        return self.collects and not getattr(self.env, "single_rows", False)

    @property
    def videos(self) -> int:
        """The videos for each budget shown. A cap on steps sets aside room for only a few."""
        wanted = self.settings.render.episodes
        return min(wanted, VIDEOS_PER_BUDGET) if self.settings.max_steps else wanted

    @property
    def explorer(self) -> str:
        """The key of the learner that explores. `table` takes the place of the default one."""
        usual = isinstance(self.choices["collect.learner"], Bftq)
        return (
            "learner" if usual and isinstance(self.choices["learner"], Table) else "collect.learner"
        )

    def by_multiplier(self) -> list["Run"]:
        """An online learner trains apart for each of its multipliers, and so do its sources."""
        if not self.online:
            return [self]
        return [
            self._at_multiplier(each) for each in sorted(set(self.choices["learner"].multipliers))
        ]

    def _at_multiplier(self, multiplier: float) -> "Run":
        if (learner := self.choices["learner"]).multipliers != (multiplier,):
            learner = replace(learner, multipliers=(multiplier,))
        sources = {name: source._at_multiplier(multiplier) for name, source in self.sources.items()}
        return replace(self, choices=self.choices | {"learner": learner}, sources=sources)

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
