"""Probe the hidden states that `evaluate` recorded, and store the tables."""

from rl.data.files import read_arrays
from rl.data.summaries import LABELS, PROBE, PROJECTIONS, STATES
from rl.data.tables import read_table, write_table
from rl.evaluation.diagnostics.hidden_states import Recording
from rl.planning.job import Job
from rl.stages.entry import main
from rl.steps.probe import probe


def run(job: Job, threads: int) -> None:
    if not (job.input("evaluate") / STATES).exists():
        return  # the evaluation's warnings say why
    rows, states = (
        read_table(job.input("evaluate") / LABELS),
        read_arrays(job.input("evaluate") / STATES),
    )
    recording = Recording(
        rows.episode.to_numpy(), rows.step.to_numpy(), rows.label.to_numpy(), states
    )
    tables = probe(recording, job.settings["points"], job.context(threads))
    for name, table in zip((PROBE, PROJECTIONS), tables, strict=True):
        if len(table):
            write_table(job.folder / name, table)


if __name__ == "__main__":
    main("probe")
