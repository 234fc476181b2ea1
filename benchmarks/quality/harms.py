"""Deliberate harms, which show that the gate can fail. Each patches the product for one fit.

A harm that no longer fits the product's code raises, so that it is never taken for one detected.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from rl.data.costs import as_costs
from rl.data.task import Task
from rl.deploy.dial import Measurement
from rl.evidence.calibration import certificate
from rl.learners.continuous.msac import Msac
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.mppo.settings import MppoSettings
from rl.types import Array

# Half of `mftq`'s updates lowers no score, so that would be no loss to detect.
UPDATES_LEFT = 0.1


class HarmError(Exception):
    """A harm did not reach the code that it is meant for."""


def _reduced_default(learner: type, key: str) -> AbstractContextManager[Any]:
    default = getattr(learner, key)
    initialise = vars(learner)["__init__"]

    def reducing(self: Any, *arguments: Any, **settings: Any) -> None:
        initialise(self, *arguments, **settings)
        if getattr(self, key) == default:
            object.__setattr__(self, key, type(default)(default * UPDATES_LEFT))

    return patch.object(learner, "__init__", reducing)


@contextmanager
def few_updates() -> Iterator[None]:
    """`mftq` and `msac` take a tenth of their gradient steps, and `mppo` of its steps."""

    def with_fewer_updates(learner: Msac, task: Task, goal: Goal) -> Msac:
        return replace(learner, updates_per_step=UPDATES_LEFT * learner.updates_per_step)

    tuning = MppoSettings.tuning
    steps = int(UPDATES_LEFT * tuning.steps_per_root_of_horizon)
    least, most = tuning.default_steps_range
    shorter = replace(
        tuning,
        steps_per_root_of_horizon=steps,
        default_steps_range=(int(UPDATES_LEFT * least), most),
    )
    with (
        _reduced_default(Mftq, "updates"),
        patch.object(Msac, "sized", with_fewer_updates),
        patch.object(MppoSettings, "tuning", shorter),
    ):
        yield


@contextmanager
def _with_bounds(changed: Callable[[Array, Array], Array]) -> Iterator[None]:
    """Every certificate gets the bounds `changed(mean cost, bound)`."""
    measurements = certificate._measurements

    def harmed(*arguments: Any, **more: Any) -> tuple[Measurement, ...]:
        return tuple(
            replace(m, cost_bound=as_costs(changed(np.array(m.cost), np.array(m.cost_bound))))
            for m in measurements(*arguments, **more)
        )

    with patch.object(certificate, "_measurements", side_effect=harmed) as spy:
        yield
    if not spy.called:
        raise HarmError("No certificate was made from `_measurements`, so no bound was changed.")


def double_margin() -> AbstractContextManager[None]:
    """Each bound lies twice as far above its measured cost."""
    return _with_bounds(lambda cost, bound: cost + 2 * (bound - cost))


def overspend() -> AbstractContextManager[None]:
    """Each bound is a tenth too low, so the dial spends more than its budget."""
    return _with_bounds(lambda cost, bound: 0.9 * bound)
