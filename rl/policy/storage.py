"""Families and policies on disk: JSON beside safetensors, and never any code."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from rl.data.files import (
    read_arrays,
    read_record,
    reading,
    write_arrays,
    write_record,
)
from rl.data.task import Task
from rl.errors import InputError
from rl.nets import autoencoder
from rl.policy.dial import Certificate
from rl.policy.families import budget, controllers  # noqa: F401  (registers the built-in kinds)
from rl.policy.families.base import KINDS, Family
from rl.policy.policy import Policy
from rl.renamed import current_name

FAMILY, WEIGHTS, CERTIFICATE = "family.json", "weights.safetensors", "certificate.json"


@dataclass(frozen=True)
class _Header:
    """What every family.json holds. The rest is the family's own `description`."""

    kind: str
    task: Task


def save_family(folder: Path, family: Family) -> None:
    write_arrays(folder / WEIGHTS, family.arrays())
    write_record(folder / FAMILY, {"kind": family.kind, "task": family.task} | family.description())


def load_family(folder: Path) -> Family:
    header, description = read_record(folder / FAMILY, _Header), read_record(folder / FAMILY, dict)
    if (kind := KINDS.get(current_name(header.kind))) is None:
        raise InputError(
            f"{folder} holds a policy of the kind '{header.kind}', which no imported module "
            "defines. If it comes from a learner of your own, import that learner's file first. "
            "Otherwise upgrade budgeted-rl."
        )
    arrays = read_arrays(folder / WEIGHTS)
    with reading(folder):
        return kind.load(header.task, description, arrays)


def save_policy(folder: Path, policy: Policy) -> None:
    save_family(folder, policy.family)
    write_record(folder / CERTIFICATE, policy.certificate)


def read_policy(folder: Path, features: Callable[[Any], ArrayLike] | None = None) -> Policy:
    """The policy as stored. Simulators apply the feature function themselves, so need none."""
    family, certificate = load_family(folder), read_record(folder / CERTIFICATE, Certificate)
    has_autoencoder = (folder / autoencoder.DESCRIPTION).exists()
    model = autoencoder.load_autoencoder(folder) if has_autoencoder else None
    return Policy(family, certificate, features, model)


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
