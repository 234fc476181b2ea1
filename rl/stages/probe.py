"""Project the recorded hidden states, and measure how well their label can be read."""

import pandas as pd

from rl.data.files import read_arrays
from rl.data.summaries import LABELS, PROBE, PROJECTIONS, STATES
from rl.data.tables import read_table, write_table
from rl.evaluation.probes import projections, readability
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.stages.entry import main


def run(job: Job, threads: int) -> None:
    if not (job.input("evaluate") / STATES).exists():
        return  # the evaluation's warnings say why
    rows = read_table(job.input("evaluate") / LABELS)
    seed = derive(job.settings["seed"], "probe")
    shown = rows.sample(min(len(rows), job.settings["points"]), random_state=seed % 2**32)
    scores, points = [], []
    for network, states in read_arrays(job.input("evaluate") / STATES).items():
        found = readability(states, rows.step.to_numpy(), rows.label.to_numpy())
        scores += [{"network": network} | score for score in found]
        for method, plane in projections(states[shown.index], seed).items():
            points.append(
                shown.assign(network=network, method=method, x=plane[:, 0], y=plane[:, 1])
            )
    if scores:
        write_table(job.folder / PROBE, pd.DataFrame(scores))
    if points:
        write_table(job.folder / PROJECTIONS, pd.concat(points).drop(columns="episode"))


if __name__ == "__main__":
    main("probe", run)
