"""Families and policies on disk: JSON beside safetensors, and never any code."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from rl.data.files import (
    nested,
    read_arrays,
    read_record,
    reading,
    under,
    write_arrays,
    write_record,
)
from rl.data.task import Task
from rl.errors import InputError
from rl.nets import autoencoder, controllers
from rl.nets.features import Features, Scaler
from rl.nets.network import Architecture, Network
from rl.nets.q_function import QFunction
from rl.nets.support import Support
from rl.policy.dial import Certificate
from rl.policy.families import BudgetFamily, MultiplierFamily, ValueFamily
from rl.policy.policy import Policy
from rl.policy.team import Family, Team

FAMILY, WEIGHTS, CERTIFICATE = "family.json", "weights.safetensors", "certificate.json"
TEAM = "team"
KINDS: dict[str, type[ValueFamily]] = {"budget": BudgetFamily, "multiplier": MultiplierFamily}


@dataclass(frozen=True)
class _Description:
    kind: str
    task: Task
    steps: int
    encoder: Architecture | None
    networks: tuple[Architecture, ...]
    support: tuple[Architecture, float] | None


@dataclass(frozen=True)
class _Kind:
    kind: str


@dataclass(frozen=True)
class _TeamDescription:
    kind: str
    task: Task
    controllers: tuple[controllers.Description, ...]


def save_family(folder: Path, family: Family) -> None:
    if isinstance(family, Team):
        _save_team(folder, family)
    else:
        _save_values(folder, family)


def load_family(folder: Path) -> Family:
    kind = read_record(folder / FAMILY, _Kind).kind
    return _load_team(folder) if kind == TEAM else load_values(folder)


def _save_team(folder: Path, team: Team) -> None:
    arrays = {"multipliers": team.multipliers}
    for i, controller in enumerate(team.controllers):
        arrays |= nested(f"controller{i}", controller.arrays())
    write_arrays(folder / WEIGHTS, arrays)
    described = tuple(controller.description() for controller in team.controllers)
    write_record(folder / FAMILY, _TeamDescription(TEAM, team.task, described))


def _load_team(folder: Path) -> Team:
    about, arrays = read_record(folder / FAMILY, _TeamDescription), read_arrays(folder / WEIGHTS)
    with reading(folder / WEIGHTS):
        members = tuple(
            described.load(about.task, under(f"controller{i}", arrays))
            for i, described in enumerate(about.controllers)
        )
        return Team(about.task, arrays["multipliers"], members)


def _save_values(folder: Path, family: ValueFamily) -> None:
    features, own = family.features, fields(family)[len(fields(ValueFamily)) :]
    arrays = nested("family", {field.name: getattr(family, field.name) for field in own})
    arrays |= nested("scaler", features.scaler.arrays())
    if features.encoder:
        arrays |= nested("encoder", features.encoder.weights)
    if family.support:
        arrays |= nested("support", family.support.network.weights)
    for i, q in enumerate(family.q_functions):
        arrays |= nested(f"network{i}", q.network.weights)
        arrays |= nested(f"q{i}", {"baseline": q.baseline, "limits": q.limits})
    write_arrays(folder / WEIGHTS, arrays)
    description = _Description(
        next(name for name, kind in KINDS.items() if type(family) is kind),
        family.task,
        features.steps,
        features.encoder.shape if features.encoder else None,
        tuple(q.network.shape for q in family.q_functions),
        (family.support.network.shape, family.support.margin) if family.support else None,
    )
    write_record(folder / FAMILY, description)


def load_values(folder: Path) -> ValueFamily:
    about, arrays = read_record(folder / FAMILY, _Description), read_arrays(folder / WEIGHTS)
    with reading(folder / WEIGHTS):
        encoder = Network(about.encoder, under("encoder", arrays)) if about.encoder else None
        scaler = Scaler(about.task.layout, **under("scaler", arrays))
        q_functions = tuple(
            QFunction(Network(shape, under(f"network{i}", arrays)), **under(f"q{i}", arrays))
            for i, shape in enumerate(about.networks)
        )
        features = Features(scaler, about.steps, encoder)
        support = None
        if about.support:
            support = Support(Network(about.support[0], under("support", arrays)), about.support[1])
        own = under("family", arrays)
        return KINDS[about.kind](about.task, features, q_functions, support=support, **own)


def save_policy(folder: Path, policy: Policy) -> None:
    save_family(folder, policy.family)
    write_record(folder / CERTIFICATE, policy.certificate)


def read_policy(folder: Path, features: Callable[[Any], ArrayLike] | None = None) -> Policy:
    """The policy as stored. Simulators apply the feature function themselves, so need none."""
    family, certificate = load_family(folder), read_record(folder / CERTIFICATE, Certificate)
    has_judge = (folder / autoencoder.DESCRIPTION).exists()
    judge = autoencoder.load_autoencoder(folder) if has_judge else None
    return Policy(family, certificate, features, judge)


def policy_folder(path: str | os.PathLike[str]) -> Path:
    folder = Path(path).expanduser()
    if not (folder / FAMILY).is_file():
        raise InputError(
            f"{folder} is not a policy folder: it has no {FAMILY}. "
            "The `policy` column of frontier.csv names the folders, relative to that file."
        )
    return folder


def load_policy(
    path: str | os.PathLike[str], features: Callable[[Any], ArrayLike] | None = None
) -> Policy:
    """Open a policy folder, such as one named in the `policy` column of frontier.csv.

    A policy that learned through `env.features` needs the same function as `features`.
    """
    policy = read_policy(policy_folder(path), features)
    needed = policy.family.task.feature_function
    if needed and features is None:
        raise InputError(
            f"This policy sees observations through the function {needed}, and loading a policy "
            "runs no code. Import it, and call rl.load_policy(path, features=that_function)."
        )
    if features and not needed:
        raise InputError("This policy learned without env.features, so leave `features` out.")
    return policy
