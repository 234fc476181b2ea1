"""Gather every trial and seed into results/<name>/, and write the report from what is there."""

from rl.data.files import claim, write_text
from rl.data.summaries import AUTOENCODER, POLICY, REFERENCE, TRAINING
from rl.reporting import results
from rl.reporting.boards import write_tensorboard
from rl.reporting.report import write_report
from rl.reporting.storing import store
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.gathering import Stages, cached, each_of, gathered


def run(call: Call) -> None:
    found = gathered(call.settings)
    publish(found, list(map(cached, call.settings["runs"])), call.settings["tensorboard"])
    if "winner" in call.settings:
        write_text(found.folder / results.WINNER, call.settings["winner"])


def publish(found: results.Results, runs: list[Stages], tensorboard: bool) -> None:
    """Write a results folder, with the policies and pictures of each run's stages."""
    store(found)
    for stages, record in zip(runs, found.experiment.runs, strict=True):
        policy = claim(found.folder / results.POLICIES / record.place)
        stages["calibrate"].copy(POLICY, policy)
        for each in stages["calibrate"], *each_of(stages, "fit_autoencoder"):
            each.copy(AUTOENCODER, policy)
            each.copy(REFERENCE, policy / REFERENCE)
        for i, fit in enumerate(each_of(stages, "fit")):
            fit.copy(TRAINING, policy / TRAINING / str(i))
        if rendered := record.rendered:
            media = claim(found.folder / results.MEDIA / record.place)
            for name in filter(
                None, (each.file for each in rendered.behaviour + rendered.learning)
            ):
                stages["render"].copy(name, media / name)
    write_report(stored := results.load(found.folder))
    if tensorboard:
        write_tensorboard(stored)


if __name__ == "__main__":
    main("analyze")
