"""Project recorded hidden states onto a plane, and measure how well their label can be read."""

import pandas as pd

from rl.evaluation.diagnostics.hidden_states import Recording
from rl.evaluation.diagnostics.probes import projections, readability
from rl.ops.seeds import derive
from rl.steps.context import Context


def probe(recording: Recording, points: int, context: Context) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A linear probe's accuracy at each step, and the projections of so many `points`."""
    rows, seed = (
        pd.DataFrame({"step": recording.step, "label": recording.label}),
        derive(context.seed, "probe"),
    )
    shown = rows.sample(min(len(rows), points), random_state=seed % 2**32)
    scores, planes = [], []
    for network, states in sorted(recording.states.items()):
        scores += [
            {"network": network} | each
            for each in readability(states, recording.step, recording.label)
        ]
        for method, plane in projections(states[shown.index], seed).items():
            planes.append(
                shown.assign(network=network, method=method, x=plane[:, 0], y=plane[:, 1])
            )
    return pd.DataFrame(scores), pd.concat(planes) if planes else pd.DataFrame()
