"""The sources that a fit may transfer from, and the record of its choices among them."""

import numpy as np

from rl.data.summaries import SELECTION
from rl.data.tables import write_table
from rl.kinds import Array
from rl.learners.selection import Library
from rl.nets.autoencoder import load_autoencoder
from rl.ops.seeds import stream
from rl.planning.job import Job
from rl.policy.storage import load_values


def library_of(job: Job) -> Library | None:
    if not (transfer := job.settings.get("transfer")):
        return None
    labels = transfer["sources"]
    families = tuple(load_values(job.input(f"source {label}")) for label in labels)
    judged = labels if transfer["method"] == "autoencoder" else []
    autoencoders = tuple(load_autoencoder(job.input(f"autoencoder {label}")) for label in judged)
    drawn = int(stream(job.settings["seed"], "source", transfer["target"]).integers(len(labels)))
    return Library(transfer["method"], families, autoencoders, drawn)


def write_selection(job: Job, library: Library, selections: list[tuple[int, Array]]) -> None:
    labels = job.settings["transfer"]["sources"]
    steps, errors = zip(*selections, strict=True)
    columns = {
        "steps": np.repeat(steps, len(labels)),
        "source": np.tile(labels, len(steps)),
        "error": np.concatenate(errors),
        "chosen": np.concatenate([np.arange(len(labels)) == library.choice(e) for e in errors]),
    }
    write_table(job.folder / SELECTION, columns)
