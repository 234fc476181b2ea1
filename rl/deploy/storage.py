"""Families and policies on disk: JSON beside safetensors, and never any code."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from rl.data.files import read_arrays, read_record, reading, write_arrays, write_record
from rl.data.migrations import FORMAT_VERSION, current_arrays
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.deploy.policy import Policy
from rl.errors import InputError
from rl.families import (  # noqa: F401  (registers their kinds)
    budget,
    conditioned,
    constant,
    controllers,
    copy,
    corrected,
    limited,
    linear,
    multiplier,
    on_policy,
    pool,
    table,
    uplift,
)
from rl.families.base import KINDS, Family, described
from rl.models import autoencoder

FAMILY = "family.json"
WEIGHTS = "weights.safetensors"
CERTIFICATE = "certificate.json"
HASHED = "certificate_holds_hash"


@dataclass(frozen=True)
class _Header:
    """What every family.json holds. The rest is the family's own `description`."""

    stored_as = "family"  # see rl/data/migrations.py

    kind: str
    task: Task


def save_family(folder: Path, family: Family) -> str:
    """Store a family, and return the hash of its files."""
    header = {"format_version": FORMAT_VERSION, "task": family.task, HASHED: True}
    about = described(family, **header)
    write_arrays(folder / WEIGHTS, family.arrays())
    write_record(folder / FAMILY, about)
    return _stored_hash(folder)


def _stored_hash(folder: Path) -> str:
    about = json.dumps(json.loads((folder / FAMILY).read_bytes()), sort_keys=True)
    return hashlib.sha256(about.encode() + (folder / WEIGHTS).read_bytes()).hexdigest()


def load_family(folder: Path) -> Family:
    """The family that `save_family` stored, in this release or an earlier one."""
    header = read_record(folder / FAMILY, _Header)
    description = read_record(folder / FAMILY, dict)
    if (kind := KINDS.get(header.kind)) is None:
        raise InputError(
            f"{folder} holds a policy of the kind '{header.kind}', which no imported module "
            "defines. If it comes from a learner of your own, import that learner's file first, "
            "or give a command learner=file.py:Class. Otherwise upgrade budgeted-rl."
        )
    arrays = read_arrays(folder / WEIGHTS)
    with reading(folder):
        version = description["format_version"]
        arrays = current_arrays(arrays, description | {"kind": header.kind}, version)
        return kind.load(header.task, description, arrays)


def save_policy(folder: Path, policy: Policy) -> None:
    """Store the family, and its certificate with the hash of the family's files."""
    family_hash = save_family(folder, policy.family)
    write_record(folder / CERTIFICATE, replace(policy.certificate, family_hash=family_hash))


def _check_belongs(certificate: Certificate, family: Family, folder: Path) -> None:
    """Older folders hold no hash, so there only the settings' labels can tell."""
    if certificate.family_hash or HASHED in read_record(folder / FAMILY, dict):
        belongs = certificate.family_hash == _stored_hash(folder)
    else:
        labels = dict(enumerate(map(family.label, range(len(family.knobs)))))
        belongs = all(labels.get(m.setting) == m.label for m in certificate.settings)
    if not belongs:
        raise InputError(
            f"{folder / CERTIFICATE} was not made for the {WEIGHTS} and {FAMILY} beside it, so it "
            "says nothing about them. Copy the whole policy folder again."
        )


def read_policy(folder: Path, features: Callable[[Any], ArrayLike] | None = None) -> Policy:
    """The policy as stored. Simulators apply the feature function themselves, so need none."""
    family = load_family(folder)
    certificate = read_record(folder / CERTIFICATE, Certificate)
    _check_belongs(certificate, family, folder)
    has_autoencoder = (folder / autoencoder.DESCRIPTION).exists()
    model = autoencoder.load_autoencoder(folder) if has_autoencoder else None
    return Policy(family, certificate, features, model)


def policy_folder(path: str | os.PathLike[str]) -> Path:
    """The path, once it is known to hold a policy."""
    folder = Path(path).expanduser()
    if not (folder / FAMILY).is_file():
        raise InputError(
            f"{folder} is not a policy folder: it has no {FAMILY}. "
            "The `policy` column of frontier.csv names the folders, relative to that file."
        )
    return folder


def load_policy(
    path: str | os.PathLike[str],
    features: Callable[[Any], ArrayLike] | None = None,
    *,
    rule: Any = None,
) -> Policy:
    """Open a policy folder, such as one named in the `policy` column of frontier.csv.

    A results folder will do if it holds just one policy.

    A policy that learned through `env.features` needs the same function as `features`, and one
    that plays a rule needs the same `rule`.
    """
    inside = list(Path(path).expanduser().glob(f"policies/*/*/{CERTIFICATE}"))
    is_results = len(inside) == 1 and not (Path(path).expanduser() / FAMILY).exists()
    policy = read_policy(policy_folder(inside[0].parent if is_results else path), features)
    needed = policy.family.task.feature_function
    if needed and features is None:
        raise InputError(
            f"This policy sees observations through the function {needed}, and loading a policy "
            "runs no code. Import it, and call rl.load_policy(path, features=that_function)."
        )
    if features and not needed:
        raise InputError("This policy learned without env.features, so leave `features` out.")
    return policy.with_rule(rule)
