"""Project recorded hidden states onto a plane, and measure how well their label can be read."""

import pandas as pd

from rl.data.files import read_arrays
from rl.data.summaries import LABELS, PROBE, PROJECTIONS, STATES
from rl.data.tables import read_table, write_table
from rl.lab.probing.probes import projections, readability
from rl.ops.seeds import derive
from rl.stages.call import Call
from rl.stages.entry import main


def run(call: Call) -> None:
    if STATES not in (recorded := call.input("evaluate")):
        return  # the evaluation's warnings say why
    rows = pd.DataFrame(recorded.get(LABELS, read_table))[["step", "label"]]
    seed, points = derive(call.context.seed, "probe"), call.settings["probe"]["points"]
    shown, scores, planes = rows.sample(min(len(rows), points), random_state=seed % 2**32), [], []
    for network, states in sorted(recorded.get(STATES, read_arrays).items()):
        found = readability(states, rows.step.to_numpy(), rows.label.to_numpy())
        scores += [{"network": network} | each for each in found]
        for method, plane in projections(states[shown.index], seed).items():
            planes.append(
                shown.assign(network=network, method=method, x=plane[:, 0], y=plane[:, 1])
            )
    if scores:
        call.out.put(PROBE, pd.DataFrame(scores), write_table)
    if planes:
        call.out.put(PROJECTIONS, pd.concat(planes), write_table)


if __name__ == "__main__":
    main("probe")
