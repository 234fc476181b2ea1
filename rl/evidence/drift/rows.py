"""Whether the rows of a one-step table are like those that a policy learned from.

No earlier action shapes such rows, so each column's distribution can be compared directly.
"""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from rl.data.observations import Part
from rl.data.transitions import Transitions
from rl.evidence.drift.findings import (
    SIGNAL_TOLERANCE,
    Finding,
    check_enough,
    compared,
    jointly,
)
from rl.types import Array

MAX_ROWS = 100_000
LEAST_EXPECTED = 10  # rarer names are tested as one

Test = tuple[float, float, float]  # the new value, the usual one, and the p-value of such a gap


def findings(reference: Transitions, rows: Array, errors: list[Array]) -> list[Finding]:
    """A test of each column, and of any `errors` of a model on new rows and on the usual ones."""
    check_enough(len(rows), reference)
    layout, sample = (
        reference.task.layout,
        np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS],
    )
    new, usual = layout.split(rows[sample]), layout.split(reference.observation)
    tests = {what: test for part in new for what, test in _tests(part, new[part], usual[part])}
    for i, name in enumerate(("reward", *reference.task.cost_names) if errors else ()):
        tolerance = SIGNAL_TOLERANCE * errors[1][:, i].std() + 1e-6
        tests[f"{name} above the model's"] = compared(
            [each[:, i] for each in errors], [np.arange(len(each)) for each in errors], tolerance
        )
    return jointly(tests)


def _tests(part: Part, new: Array, usual: Array) -> Iterator[tuple[str, Test]]:
    name = "_".join(map(str, part.path))
    if part.labels:
        yield _of_names(name, part, new, usual)
        return
    if part.kind == "words":
        name, new, usual = f"{name}'s known words", (new > 0).sum(axis=1), (usual > 0).sum(axis=1)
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
        p_value = stats.ks_2samp(new, usual, method="asymp").pvalue
        yield f"{name}, mean", (new.mean(), usual.mean(), p_value)


def _of_names(name: str, part: Part, new: Array, usual: Array) -> tuple[str, Test]:
    """The test of a category, named after the value whose share changed most."""
    counts = np.array([np.bincount(each, minlength=len(part.labels)) for each in (new, usual)])
    sizes = counts.sum(axis=1)
    common = counts.sum(axis=0) * sizes.min() / sizes.sum() >= LEAST_EXPECTED
    if part.other is not None:  # new names are to be expected where there were rare ones
        common[part.other] = False
    table = np.column_stack([counts[:, common], counts[:, ~common].sum(axis=1)])
    table = table[:, table.any(axis=0)]
    if table.shape[1] == 2:
        p_value = stats.fisher_exact(table).pvalue
    else:
        p_value = stats.chi2_contingency(table).pvalue
    shares = counts / sizes[:, None]
    most = int(np.abs(shares[0] - shares[1]).argmax())
    return f"{name}, share of {part.labels[most] or 'gaps'}", (*shares[:, most], p_value)
