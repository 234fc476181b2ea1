"""From overrides to checked runs."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import asdict, fields, replace
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rl.data.words import flattened, show
from rl.envs.base import Environment
from rl.envs.scenarios import KEYS as SCENARIO_KEYS
from rl.errors import InputError
from rl.learners.auto import Auto, Candidate, candidates
from rl.learners.base import Learner
from rl.learners.contract import check_learner_class
from rl.learners.fitted.bftq import Bftq
from rl.learners.mbppo.learner import Mbppo
from rl.learners.mppo.learner import Mppo
from rl.ops.process_state import seeded_global_generators
from rl.planning.config.composing import GROUPS, Composer, apply
from rl.planning.config.outline import outline_of
from rl.planning.config.overrides import MAX_RUNS, Axes, parse, values_of
from rl.planning.config.queries import with_rows_fetched
from rl.planning.config.runs import Held, Run, section_of
from rl.planning.config.settings import CHOICES, Settings
from rl.planning.config.validation import TARGET, build, class_of, keys_of, unknown_key
from rl.planning.locations import BUILT_IN_CONF


class _Draft(NamedTuple):
    rest: dict[str, Any]
    sections: dict[str, dict[str, Any]]
    classes: dict[str, type[Any]]
    files: dict[str, str]
    swept: dict[str, str]
    given: dict[str, Any]
    own_keys: list[str]  # those in the user's own experiment
    point: dict[str, Any]
    is_auto: bool = False
    others: tuple[Candidate, ...] = ()


def expand(overrides: Sequence[str], conf: Path, given: Mapping[str, Any] = {}) -> list[Run]:
    """`given` holds single values, which the overrides may replace."""
    typed = {key: [value] for key, value in given.items()} | parse(overrides)
    composer = Composer(conf)
    if "search" in {key.partition(".")[0] for key in typed}:
        raise InputError("The search settings belong to brl search.")
    return _runs(list(_drafts(typed, composer)), typed)


def single_run(values: dict[str, Any], composer: Composer, held: Held = lambda env: env) -> Run:
    """The run with these values, whatever its experiment would sweep."""
    (run,) = _runs([_resolved(composer, values, {}, held)], values)
    return run


def with_values(run: Run, values: dict[str, Any], composer: Composer, held: Held) -> Run:
    """The run that its user would have made with these further values. They count as not typed."""
    (changed,) = _runs([_resolved(composer, run.point | values, run.swept, held)], ())
    typed = tuple(key for key in run.typed if key not in values)
    return replace(changed, typed=typed, held_code=run.held_code, held_workers=run.held_workers)


def run_without_learning(values: dict[str, Any], composer: Composer) -> Run:
    """The same for measuring a finished policy. No simulator is played to choose a learner."""
    if values["learner"] == "auto":  # its keys depend on the learner that it would choose
        values = {key: value for key, value in values.items() if not key.startswith("learner.")}
    (run,) = _runs([_draft(composer, values, {})], values)
    return run


def runs_at(
    point: dict[str, Any], seeds: Sequence[int], composer: Composer, searched: Collection[str] = ()
) -> list[Run]:
    """One trial of a search. A key that only other learners take is left out."""
    shown = {key: show(point[key]) for key in searched}
    drafts = [_resolved(composer, point | {"seed": seed}, shown) for seed in seeds]
    return [replace(run, searched=True) for run in _runs(drafts, ())]


def check_keys(axes: Axes, composer: Composer) -> None:
    """Raise for a key that none of these runs takes, whatever is wrong with their values."""
    drafts = [
        _draft(composer, dict(zip(axes, each, strict=True)), {}) for each in product(*axes.values())
    ]
    known = _known(drafts)
    for key in axes:
        inside = any(key.startswith(f"{other}.") for other in known if "." in other)
        if key not in known and not inside:
            raise unknown_key(key, known)


def _known(drafts: list[_Draft]) -> list[str]:
    known = list(keys_of(Settings))
    for key in CHOICES:
        for kind in dict.fromkeys(draft.classes[key] for draft in drafts):
            known += [f"{key}.{name}" for name in (TARGET, *keys_of(kind))]
    return list(dict.fromkeys([*known, *GROUPS]))


def _runs(drafts: list[_Draft], typed: Collection[str]) -> list[Run]:
    known = _known(drafts)
    # An experiment may hold keys for learners other than the one that is run.
    spare = {key for key in _learner_keys() if key not in typed}
    runs: dict[str, Run] = {}
    for draft in drafts:
        run = replace(_checked(draft, known, spare), typed=(*draft.own_keys, *typed))
        runs.setdefault(json.dumps([run.plain, run.is_auto], sort_keys=True), run)
    if len({run.settings.name for run in runs.values()}) > 1:
        raise InputError("The runs of one command share a folder, so give them one name=.")
    if len({run.settings.objective for run in runs.values()}) > 1:
        raise InputError("The trials of one command are ranked together, so give one objective=.")
    return list(runs.values())


@cache
def built_in_learners() -> dict[str, type[Learner]]:
    files = sorted((BUILT_IN_CONF / "learner").glob("*.yaml"))
    sections = {file.stem: yaml.safe_load(file.read_bytes()) for file in files}
    return {name: class_of(each.get("learner", each), "learner") for name, each in sections.items()}


@cache
def _learner_keys() -> list[str]:
    prefixes = product(built_in_learners().values(), ("learner.", "collect.learner."))
    return [key for kind, prefix in prefixes for key in keys_of(kind, prefix)]


def sweep_of(experiment: Any, composer: Composer) -> dict[str, Any]:
    """An experiment's own sweep: for each key, a text in Hydra's grammar, a list or one value."""
    config, _ = composer.compose({"experiment": experiment} if experiment else {})
    sweep = config.get("sweep") or {}
    if not isinstance(sweep, dict):
        raise InputError("An experiment's sweep must map keys to values, such as seed: 0,1,2.")
    return sweep


def listed_values(key: str, written: Any) -> list[Any]:
    if isinstance(written, str):
        return values_of(key, written)
    return written if isinstance(written, list) else [written]


def _drafts(typed: Axes, composer: Composer) -> Iterator[_Draft]:
    for experiment in typed.get("experiment", [None]):
        own = sweep_of(experiment, composer).items()
        axes = {key: listed_values(key, each) for key, each in own if key not in typed} | typed
        swept = [key for key, values in axes.items() if len(values) > 1]
        if experiment:
            axes["experiment"] = [experiment]
        if not 0 < (count := prod(map(len, axes.values()))) <= MAX_RUNS:
            raise InputError(f"This sweep has {count:,} runs; it must have from 1 to {MAX_RUNS:,}.")
        for combination in product(*axes.values()):
            point = dict(zip(axes, combination, strict=True))
            yield _resolved(composer, point, {key: show(point[key]) for key in swept})


def _resolved(
    composer: Composer, point: dict[str, Any], swept: dict[str, str], held: Held = lambda env: env
) -> _Draft:
    """The draft. Under `auto` in a user's simulator, its learner is the first of the candidates."""
    draft = _draft(composer, point, swept)
    if not draft.classes["learner"].lists_candidates:
        return draft
    kind = draft.classes["env"]
    if not issubclass(kind, Environment) or kind.batched:
        return draft._replace(is_auto=True)

    given = {key: value for key, value in draft.sections["env"].items() if key in keys_of(kind)}
    changed = _changed_keys(composer, point, draft)
    env = held(build(kind, given, "env"))
    with seeded_global_generators(0), closing(env.open()) as simulator:
        listed = candidates(outline_of(simulator, draft.given, changed))

    # A learner's key at its default asks for nothing, so the candidates need not take it.
    unchanged = flattened(draft.given).keys() - {*changed, *draft.own_keys}
    kept = {k: v for k, v in point.items() if not (k.startswith("learner.") and k in unchanged)}
    chosen = draft
    if listed and not listed[0].shares_batch:
        first = listed[0].learner
        usual = vars(type(first)())
        its_keys = {f"learner.{k}": v for k, v in vars(first).items() if v != usual[k]}
        chosen = _draft(composer, its_keys | kept | {"learner": first.name}, swept)
    of_the_experiment = _draft(composer, kept, swept).sections["learner"]
    others = [_with_keys(each, of_the_experiment) for each in listed[1:] if not each.shares_batch]
    return chosen._replace(files=draft.files, point=point, is_auto=True, others=tuple(others))


def _with_keys(candidate: Candidate, section: dict[str, Any]) -> Candidate:
    """The candidate, with those of the section's keys that its learner takes."""
    values = asdict(candidate.learner)
    values |= {key: value for key, value in section.items() if key in values}
    return candidate._replace(learner=build(type(candidate.learner), values, "learner"))


def _changed_keys(composer: Composer, point: dict[str, Any], draft: _Draft) -> list[str]:
    """The keys to which the user gave another value than they would have had anyway."""
    groups = {"learner": draft.files["learner"]}
    if "experiment" in point and not draft.own_keys:
        groups["experiment"] = point["experiment"]
    usual = _draft(composer, groups, {})
    defaults = asdict(Settings(name="default"))
    defaults["learner"] = asdict(Mbppo()) | asdict(Mppo()) | asdict(Auto())
    defaults["collect"]["learner"] = asdict(Bftq())
    values = flattened(json.loads(json.dumps(defaults))) | flattened(usual.given)
    given = flattened(draft.given)
    return [key for key, value in given.items() if key not in values or value != values[key]]


def _draft(composer: Composer, point: dict[str, Any], swept: dict[str, str]) -> _Draft:
    config, files = composer.compose({key: v for key, v in point.items() if key in GROUPS})
    point = with_rows_fetched(config.get("env"), point)
    values = {key: value for key, value in point.items() if key not in GROUPS}
    rest = apply({key: value for key, value in config.items() if key != "sweep"}, values)
    name = rest.get("name")
    rest["name"] = (files["experiment"] or "default") if name is None else show(name)
    if rest.get("trial") is not None:
        rest["trial"] = show(rest["trial"])
    sections, given = {}, deepcopy(rest)
    for key in CHOICES:
        parent, leaf = section_of(rest, key)
        sections[key] = parent.pop(leaf, None)
    classes = {key: class_of(section, key) for key, section in sections.items()}
    if any(sections["env"].get(key.removeprefix("env.")) for key in SCENARIO_KEYS):
        given_seed = sections["env"].get("split_seed")
        sections["env"]["split_seed"] = rest.get("seed") if given_seed is None else given_seed
    check_learner_class(classes["learner"])
    own_keys = composer.users_keys(str(point["experiment"])) if "experiment" in point else []
    return _Draft(rest, sections, classes, files, swept, given, own_keys, point)


def _checked(draft: _Draft, known: list[str], spare: set[str]) -> Run:
    """Build a run's settings. In a sweep, a key that only some learners take applies to those."""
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
    targets = {key: str(section[TARGET]) for key, section in draft.sections.items()}
    run = Run(build(Settings, draft.rest), choices, targets, draft.files, swept, draft.given)
    return replace(run, is_auto=draft.is_auto, others=draft.others, point=draft.point)


def _first_leaf(key: str, value: Any) -> str:
    if isinstance(value, dict) and value:
        name, inner = next(iter(value.items()))
        return _first_leaf(f"{key}.{name}", inner)
    return key
