"""Fit the autoencoder to the collected transitions, and store it with a sample of them."""

from rl.data.summaries import AUTOENCODER, CURVES, REFERENCE, TRANSITIONS
from rl.data.tables import write_table
from rl.data.transitions import read_transitions, reference_from, write_transitions
from rl.lab.autoencoder import FitAutoencoder
from rl.models.autoencoder import save_autoencoder
from rl.stages.call import Call
from rl.stages.entry import main


def run(call: Call) -> None:
    batch = call.input("data").get(TRANSITIONS, read_transitions)
    model, curve = call.section("autoencoder", FitAutoencoder).fit(batch, call.context)
    held_out = batch.whole_episodes(batch.held_out()) if batch.held_out().any() else batch
    call.out.put(AUTOENCODER, model, save_autoencoder)
    call.out.put(REFERENCE, reference_from(held_out), write_transitions)
    call.out.put(CURVES, curve, write_table)


if __name__ == "__main__":
    main("fit_autoencoder")
