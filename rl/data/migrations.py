"""Bringing what earlier releases stored up to today's format, as it is read.

A record that ever changed names its sort in a class variable, `stored_as`. Each format has one step
for each sort that it changed, and a file takes the steps after its own format, in turn. A step
edits known places only. Elsewhere the same words may be the user's, as among an environment's
arguments, the names of actions, or all that a family of theirs stores.

A released step is never edited, since stored things must open in every later release.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rl.types import Array

FORMAT_VERSION = 4

Fields = dict[str, Any]

_TASKS = ("bit_flipping", "classic", "corridors", "cue", "finite", "minigrid", "pig_chase")
# By format, the modules that moved in it.
MOVED = {
    3: {
        **{f"rl.envs.{n}": f"rl.envs.tasks.{n}" for n in (*_TASKS, "slot_filling", "two_way")},
        **{f"rl.learners.{n}": f"rl.learners.fitted.{n}" for n in ("bftq", "ftq", "mftq")},
        **{
            f"rl.learners.{n}": f"rl.learners.online.{n}" for n in ("dqn", "drqn", "q_table", "sb3")
        },
        "rl.learners.a3c.settings": "rl.learners.online.a3c.learner",
    },
    4: {
        "rl.learners.online.a3c": "rl.lab.agents.a3c",
        "rl.learners.online.dqn": "rl.lab.agents.dqn",
        "rl.learners.online.drqn": "rl.lab.agents.drqn",
        "rl.learners.online.q_table": "rl.lab.agents.q_table",
        "rl.learners.online.sb3": "rl.lab.agents.sb3",
        "rl.learners.online.mppo": "rl.learners.mppo",
        "rl.learners.rule.settings.RuleLearner": "rl.learners.incumbent.IncumbentAlone",
    },
}
GYM = "rl.envs.gym.Gym"  # the one section whose `id` may name a class of ours

RIVALS_UNTIL_FORMAT_3 = {
    "rule": "incumbent",
    "tuned rule": "tuned incumbent",
    "logging policy": "logging",
    "random actions": "random",
}
FAULTS_UNTIL_FORMAT_3 = {
    "The cost of one and the same policy changed as calibration went on": "drifts",
    "The environment's episodes depend on those before them, so no budget": "remembers",
    "Played episode after episode on one instance": "costs more in use",
    "What one copy in the VectorEnv earns or costs depends on": "coupled",
}

# For each sort of record, the fields that hold records of other sorts.
NESTED = {
    "family": {"task": "task"},
    "saved run": {"task": "task"},
    "expectations": {"task": "task", "certificate": "certificate"},
    "experiment": {"runs": "run"},
}


def migrate(fields: Fields, sort: str, version: int) -> None:
    """Bring a record of this sort, which was stored in this format, up to today's, in place."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        for its_sort, record in _records_in(fields, sort):
            if step := STEPS[later].get(its_sort):
                step(record)


def _records_in(fields: Fields, sort: str) -> Iterator[tuple[str, Fields]]:
    yield sort, fields
    for name, inner_sort in NESTED.get(sort, {}).items():
        inner = fields[name]
        for record in inner if isinstance(inner, list) else [inner]:
            yield from _records_in(record, inner_sort)


def current_name(name: str, version: int) -> str:
    """Today's name for a class that was stored in this format."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        name = _moved(name, later)
    return name


def _moved(name: str, version: int) -> str:
    """A class's name after the moves of one format. A file of the user's is no module of ours."""
    if name.partition(":")[0].endswith(".py"):
        return name
    for old, new in MOVED.get(version, {}).items():
        if name == old or name.startswith((f"{old}.", f"{old}:")):
            return new + name.removeprefix(old)
    return name


def _move_classes(settings: Fields, version: int) -> None:
    explorer = settings.get("collect", {}).get("learner", {})
    for section in settings["env"], settings["learner"], explorer:
        if section.get("_target_") == GYM:
            section["id"] = _moved(section["id"], version)
        if "_target_" in section:
            section["_target_"] = _moved(section["_target_"], version)


def _rename(fields: Fields, old: str, new: str) -> None:
    if old in fields:
        fields[new] = fields.pop(old)


def _family_to_2(family: Fields) -> None:
    if family["kind"] == "team":
        family["kind"] = "controllers"


def _task_to_3(task: Fields) -> None:
    if task.get("max_costs"):
        _rename(task, "max_costs", "max_cost")


def _certificate_to_3(certificate: Fields) -> None:
    """One fallback became a list of them. Several costs had none."""
    rows = certificate["settings"]
    has_several_costs = bool(certificate.get("costs"))
    fallbacks = [certificate["fallback"]]
    if has_several_costs:
        trusted = [row for row in rows if row.get("trusted", True)] or rows
        fallbacks = [row["setting"] for row in trusted]
    if fallbacks[0] not in [row["setting"] for row in rows]:  # it then gets a row with no bound
        unbounded = {"cost_bound": rows[-1]["cost_bound"], "trusted": False, "episodes": 0}
        rows.append(rows[0] | unbounded | {"setting": fallbacks[0], "label": "fallback"})
    certificate["fallbacks"] = fallbacks
    certificate["draws_as_listed"] = has_several_costs


def _run_to_3(run: Fields) -> None:
    _rename(run["settings"], "family", "variants")
    _rename(run["evaluated"], "chance", "random_policy")
    _move_classes(run["settings"], 3)


def _run_to_4(run: Fields) -> None:
    _move_classes(run["settings"], 4)
    _evaluated_to_4(run["evaluated"], run["settings"])
    rendered = run.get("rendered") or {}
    _rename(rendered, "rules", "groups")
    for trace in rendered.get("traces", ()):
        _rename(trace, "of_rule", "of_incumbent")
        trace["running_sums"] = [title for title in trace["series"] if title.endswith(" so far")]


def _evaluated_to_4(evaluated: Fields, settings: Fields) -> None:
    """What had been known only by its words got fields of its own."""
    evaluated["faults"] = _faults_in(evaluated.get("warnings", ()))
    if settings.get("rule", {}).get("function"):
        evaluated["incumbent"] = "rule"
    for gain in evaluated.get("gains", ()):
        gain["rival"] = RIVALS_UNTIL_FORMAT_3[gain.pop("baseline")]
    for comparison in evaluated.get("comparisons", ()):
        if comparison["kind"] == "logging":
            is_random = comparison["baseline"] == "random actions"
            evaluated["logged"]["played_by"] = "random" if is_random else "logging"


def _certificate_to_4(certificate: Fields) -> None:
    certificate["faults"] = _faults_in(certificate.get("caveats", ()))


def _faults_in(sentences: Sequence[str]) -> list[str]:
    return [
        fault
        for opening, fault in FAULTS_UNTIL_FORMAT_3.items()
        if any(sentence.startswith(opening) for sentence in sentences)
    ]


# By format, and then by sort, the step from the format before.
STEPS: dict[int, dict[str, Callable[[Fields], None]]] = {
    2: {"family": _family_to_2},
    3: {"task": _task_to_3, "certificate": _certificate_to_3, "run": _run_to_3},
    4: {"certificate": _certificate_to_4, "run": _run_to_4},
}


def current_arrays(
    arrays: Mapping[str, Array], description: Mapping[str, Any], version: int
) -> dict[str, Array]:
    """A family's arrays, which were stored in this format, in today's names and shapes."""
    current = dict(arrays)
    if version < 3:
        _arrays_to_3(current, description, "")
    return current


def _arrays_to_3(arrays: dict[str, Array], family: Mapping[str, Any], prefix: str) -> None:
    """Multipliers became vectors. `prefix` is that of this family's arrays, inside any wrappers."""
    match family["kind"]:
        case "pool":
            for member in family["members"]:
                _arrays_to_3(arrays, member, f"{prefix}{member['name']}.")
        case "limited":
            for name in "within", "safest":
                _arrays_to_3(arrays, family[name], f"{prefix}{name}.")
        case "budget":
            _rename(arrays, f"{prefix}family.max_price", f"{prefix}family.max_multiplier")
        case "multiplier":
            _add_axis_of_costs(arrays, f"{prefix}family.multipliers")
        case "conditioned" | "controllers" | "table" | "uplift":
            _add_axis_of_costs(arrays, f"{prefix}multipliers")


def _add_axis_of_costs(arrays: dict[str, Array], name: str) -> None:
    if arrays[name].ndim == 1:
        arrays[name] = arrays[name][:, None]


def current_parameters(
    arrays: Mapping[str, Array], version: int
) -> tuple[dict[str, Array], float | None]:
    """A saved run's arrays in today's shapes, and any limit that only they held.

    Until format 3, `mppo` kept a limit's levels there, and its critic had an output for the cost
    beyond the limit.
    """
    current = dict(arrays)
    if version >= 4 or "known.levels" not in current:
        return current, None
    limit = float(current.pop("known.levels")[-1])
    layers = sum(name.startswith("trainer.weights.critic.") for name in current) // 2
    # The optimiser numbered the actor's weights, the critic's, and then the biases of each.
    with_each_output = (
        "known.baseline",
        "known.scale",
        f"trainer.weights.critic.dense{layers - 1}.",
        f"trainer.moments{2 * layers - 1}.exp_avg",
        f"trainer.moments{4 * layers - 1}.exp_avg",
    )
    for name, array in current.items():
        if name.startswith(with_each_output):
            current[name] = np.delete(array, 2, axis=-1)
    return current, limit


def fingerprint_until_format_3(
    settings: Sequence[Fields], has_cost_names: bool, kind: str, arrays: Mapping[str, Array]
) -> str:
    """The hash by which the actors and ledgers of formats 1 to 3 know their policy.

    It covers a text that spells out the certificate's `settings`, and then some of the arrays.
    """
    rows = [_row_until_format_3(row, has_cost_names) for row in settings]
    digest = hashlib.sha256(_as_tuple(rows).encode())
    if kind in ("budget", "multiplier"):
        names = [name for name in arrays if name.startswith("q") and name.endswith(".baseline")]
    elif kind == "controllers":
        names = sorted(name for name in arrays if name.startswith("controller"))
        names.sort(key=lambda name: int(name.partition(".")[0].removeprefix("controller")))
    else:
        names = sorted(arrays)
    for name in names:
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()[:16]


def _row_until_format_3(row: Fields, has_cost_names: bool) -> str:
    def costs(values: Sequence[float]) -> str:
        numbers = [str(float(value)) for value in values]
        return _as_tuple(numbers) if has_cost_names else numbers[0]

    text = (
        f"setting={row['setting']}, label={row['label']!r}, reward={float(row['reward'])}, "
        f"cost={costs(row['cost'])}, cost_bound={costs(row['cost_bound'])}, "
        f"episodes={row['episodes']}"
    )
    if row["pilot_reward"] is not None or not row["trusted"]:
        text += f", pilot_reward={row['pilot_reward']}, trusted={row['trusted']}"
    return f"Measurement({text})"


def _as_tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
