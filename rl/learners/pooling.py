"""Several fits as one, so that their settings compete in one calibration."""

from collections.abc import Callable, Mapping

import numpy as np

from rl.errors import InputError
from rl.families.base import Family
from rl.families.pool import PooledFamily
from rl.learners.base import Fit


def pooled(fits: Mapping[str, Fit]) -> Fit:
    """The pool of fits, by their learners' names. A key is unread only if none of them read it."""
    members = {name: fit.family for name, fit in fits.items() if len(fit.family.knobs)}
    for name, family in members.items():
        if family.accepts(family.knobs[:1] + np.pi):  # which is none of its settings
            raise InputError(
                f"{name} changes its knob during an episode, as bftq does, and a pool cannot carry "
                "that. Pool mftq in its place."
            )
    chosen = {
        f"{name}.{key}": value for name, fit in fits.items() for key, value in fit.chosen.items()
    }
    curves = next((fit.curves for fit in fits.values() if fit.curves), {})
    first, *others = fits.values()
    unread = tuple(key for key in first.unread if all(key in fit.unread for fit in others))
    return Fit(PooledFamily.of(members), curves, chosen, unread)


def with_each_member(family: Family, change: Callable[[Family], Family]) -> Family:
    """The changed family or, for a pool, the pool of its changed members."""
    if not isinstance(family, PooledFamily):
        return change(family)
    return PooledFamily.of({name: change(member) for name, member in family.members.items()})
