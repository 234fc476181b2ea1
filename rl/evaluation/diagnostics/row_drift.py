"""Whether the rows of a one-step table are like those that a policy learned from.

No earlier action shapes such rows, so each column's distribution can be compared directly.
"""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from rl.data.observations import Part
from rl.data.transitions import Transitions
from rl.evaluation.diagnostics.drift import (
    SIGNAL_TOLERANCE,
    Finding,
    check_enough,
    compared,
    jointly,
)
from rl.policy.families.base import Family
from rl.types import Array

MAX_ROWS = 100_000
LEAST_EXPECTED = 10  # rarer names are tested as one

Test = tuple[float, float, float]  # the new value, the usual one, and the chance of such a gap


def findings(
    reference: Transitions, rows: Array, logs: tuple[Family, Transitions] | None = None
) -> list[Finding]:
    """With `logs`, the outcomes are tested too, by how far they lie from the family's model."""
    check_enough(len(rows), reference)
    layout, sample = (
        reference.task.layout,
        np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS],
    )
    new, usual = layout.split(rows[sample]), layout.split(reference.observation)
    tests = {what: test for part in new for what, test in _tests(part, new[part], usual[part])}
    if logs:
        both = logs[1].take(sample), reference
        errors = [_errors(logs[0], batch) for batch in both]
        for i, name in enumerate(("reward", *reference.task.cost_names)):
            tolerance = SIGNAL_TOLERANCE * errors[1][:, i].std() + 1e-6
            tests[f"{name} above the model's"] = compared(
                [each[:, i] for each in errors], [np.arange(len(b)) for b in both], tolerance
            )
    return jointly(tests)


def _errors(family: Family, batch: Transitions) -> Array:
    outcomes = family.outcomes(batch.observation)
    predicted = outcomes.predicted[np.arange(len(batch)), batch.action] if outcomes else np.nan
    return batch.signals - predicted


def _tests(part: Part, new: Array, usual: Array) -> Iterator[tuple[str, Test]]:
    name = "_".join(map(str, part.path))
    if part.labels:
        yield _of_names(name, part, new, usual)
        return
    gaps = [np.isnan(each) for each in (new, usual)]
    if part.has_gaps:
        table = [[each.sum(), (~each).sum()] for each in gaps]
        yield (
            f"{name}, share missing",
            (gaps[0].mean(), gaps[1].mean(), stats.fisher_exact(table)[1]),
        )
    new, usual = new[~gaps[0]], usual[~gaps[1]]
    # New rows have later dates, and that alone is no drift.
    if len(new) and len(usual) and not part.dates:
        chance = stats.ks_2samp(new, usual, method="asymp").pvalue
        yield f"{name}, mean", (new.mean(), usual.mean(), chance)


def _of_names(name: str, part: Part, new: Array, usual: Array) -> tuple[str, Test]:
    """It is named after the value whose share changed most."""
    counts = np.array([np.bincount(each, minlength=len(part.labels)) for each in (new, usual)])
    sizes = counts.sum(axis=1)
    common = counts.sum(axis=0) * sizes.min() / sizes.sum() >= LEAST_EXPECTED
    if part.other is not None:  # new names are to be expected where there were rare ones
        common[part.other] = False
    table = np.column_stack([counts[:, common], counts[:, ~common].sum(axis=1)])
    table = table[:, table.any(axis=0)]
    if table.shape[1] == 2:
        chance = stats.fisher_exact(table).pvalue
    else:
        chance = stats.chi2_contingency(table).pvalue
    shares = counts / sizes[:, None]
    most = int(np.abs(shares[0] - shares[1]).argmax())
    return f"{name}, share of {part.labels[most] or 'gaps'}", (*shares[:, most], chance)
