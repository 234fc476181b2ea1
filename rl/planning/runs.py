"""From overrides to checked runs. A run is one trial at one seed."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rl.envs.base import Archive, Source
from rl.errors import InputError
from rl.learners.online import OnlineLearner
from rl.planning.composing import GROUPS, Composer, apply
from rl.planning.locations import BUILT_IN_CONF
from rl.planning.overrides import MAX_RUNS, Axes, parse, show
from rl.planning.settings import CHOICES, Settings
from rl.planning.validation import TARGET, build, class_of, keys_of, unknown_key


@dataclass(frozen=True)
class Run:
    settings: Settings
    choices: dict[str, Any]  # the built section for each key in CHOICES
    targets: dict[str, str]  # and the class that it named
    files: dict[str, str]  # the file chosen in each config group
    swept: dict[str, str]  # the swept keys that apply to this run, as typed
    target: str | None = None  # which member of a family it learns
    sources: dict[str, "Run"] = field(default_factory=dict)  # those it may transfer from

    @property
    def env(self) -> Source:
        return self.choices["env"]

    @property
    def logged(self) -> bool:
        return isinstance(self.env, Archive)

    @property
    def online(self) -> bool:
        return isinstance(self.choices["learner"], OnlineLearner)

    def by_multiplier(self) -> list["Run"]:
        """An online learner trains apart for each of its multipliers, and so do its sources."""
        if not self.online:
            return [self]
        return [self._seeking(each) for each in sorted(set(self.choices["learner"].multipliers))]

    def _seeking(self, multiplier: float) -> "Run":
        learner = replace(self.choices["learner"], multipliers=(multiplier,))
        sources = {name: source._seeking(multiplier) for name, source in self.sources.items()}
        return replace(self, choices=self.choices | {"learner": learner}, sources=sources)

    @cached_property
    def plain(self) -> dict[str, Any]:
        """Every setting, defaults included, in one spelling."""
        plain = asdict(self.settings)
        plain["budgets"] = self.settings.budgets and sorted(
            {b + 0.0 for b in self.settings.budgets}
        )
        for key, section in self.choices.items():
            parent, name = _parent(plain, key)
            parent[name] = {TARGET: self.targets[key], **asdict(section)}
        return plain

    @property
    def trial(self) -> str:
        varying = [f"{key}={value}" for key, value in self.swept.items() if key != "seed"]
        return " ".join(varying) or f"learner={self.files['learner']}"

    @property
    def task(self) -> str:
        """Runs with the same task can share a figure."""
        keys = [key for key in self.swept if key.startswith(("env.", "gamma", "target", "source"))]
        name = self.files["env"]
        for key in "id", "path":
            if key in self.plain["env"] and f"env.{key}" not in keys:
                name = Path(self.plain["env"][key]).name or name
        return " ".join([name, *(f"{key}={self.swept[key]}" for key in keys)])


class _Draft(NamedTuple):
    rest: dict[str, Any]
    sections: dict[str, dict[str, Any]]
    classes: dict[str, type[Any]]
    files: dict[str, str]
    swept: dict[str, str]


def expand(overrides: Sequence[str], conf: Path) -> list[Run]:
    drafts = list(_drafts(typed := parse(overrides), Composer(conf)))
    known = list(keys_of(Settings))
    for key in CHOICES:
        for kind in dict.fromkeys(draft.classes[key] for draft in drafts):
            known += [f"{key}.{name}" for name in (TARGET, *keys_of(kind))]
    known = list(dict.fromkeys([*known, *GROUPS]))
    # An experiment may hold keys for learners other than the one that is run.
    spare = {key for key in _learner_keys() if key not in typed}
    runs: dict[str, Run] = {}
    for draft in drafts:
        run = _checked(draft, known, spare)
        runs.setdefault(json.dumps(run.plain, sort_keys=True), run)
    if len({run.settings.name for run in runs.values()}) > 1:
        raise InputError("The runs of one command share a folder, so give them one name=.")
    return list(runs.values())


def _learner_keys() -> Iterator[str]:
    for file in (BUILT_IN_CONF / "learner").glob("*.yaml"):
        kind = class_of(yaml.safe_load(file.read_bytes()), "learner")
        yield from (*keys_of(kind, "learner."), *keys_of(kind, "collect.learner."))


def _drafts(typed: Axes, composer: Composer) -> Iterator[_Draft]:
    for experiment in typed.get("experiment", [None]):
        config, _ = composer.compose({"experiment": experiment} if experiment else {})
        sweep = config.get("sweep") or {}
        if not isinstance(sweep, dict):
            raise InputError("An experiment's sweep must map keys to values, such as seed: 0,1,2.")
        own = parse(f"{k}={v}" for k, v in sweep.items() if isinstance(v, str))
        own |= {k: v if isinstance(v, list) else [v] for k, v in sweep.items() if k not in own}
        axes = {key: values for key, values in own.items() if key not in typed} | typed
        swept = [key for key, values in axes.items() if len(values) > 1]
        if experiment:
            axes["experiment"] = [experiment]
        if not 0 < (count := prod(map(len, axes.values()))) <= MAX_RUNS:
            raise InputError(f"This sweep has {count:,} runs; it must have from 1 to {MAX_RUNS:,}.")
        for combination in product(*axes.values()):
            point = dict(zip(axes, combination, strict=True))
            yield _draft(composer, point, {key: show(point[key]) for key in swept})


def _draft(composer: Composer, point: dict[str, Any], swept: dict[str, str]) -> _Draft:
    config, files = composer.compose({key: v for key, v in point.items() if key in GROUPS})
    values = {key: value for key, value in point.items() if key not in GROUPS}
    rest = apply({key: value for key, value in config.items() if key != "sweep"}, values)
    name = rest.get("name")
    rest["name"] = (files["experiment"] or "default") if name is None else show(name)
    sections = {}
    for key in CHOICES:
        parent, leaf = _parent(rest, key)
        sections[key] = parent.pop(leaf, None)
    classes = {key: class_of(section, key) for key, section in sections.items()}
    return _Draft(rest, sections, classes, files, swept)


def _checked(draft: _Draft, known: list[str], spare: set[str]) -> Run:
    """In a sweep over learners or tasks, a key that only some of them take applies to those."""
    for key in draft.rest:
        if key not in known:
            raise unknown_key(_first_leaf(key, draft.rest[key]), known)
    choices, swept = {}, dict(draft.swept)
    for key, section in draft.sections.items():
        takes = {each.name for each in fields(draft.classes[key])}
        for name in sorted(section.keys() - takes):
            if f"{key}.{name}" not in (*known, *spare):
                raise unknown_key(f"{key}.{name}", known)
            swept = {k: v for k, v in swept.items() if not f"{k}.".startswith(f"{key}.{name}.")}
        given = {name: value for name, value in section.items() if name in takes}
        choices[key] = build(draft.classes[key], given, key)
    targets = {key: section[TARGET] for key, section in draft.sections.items()}
    return Run(build(Settings, draft.rest), choices, targets, draft.files, swept)


def _first_leaf(key: str, value: Any) -> str:
    if isinstance(value, dict) and value:
        name, inner = next(iter(value.items()))
        return _first_leaf(f"{key}.{name}", inner)
    return key


def _parent(config: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    section, _, leaf = key.rpartition(".")
    parent = config.get(section, {}) if section else config
    if not isinstance(parent, dict):
        raise InputError(f"{section} is a section. Set one of its keys: {section}.KEY=VALUE.")
    return parent, leaf
