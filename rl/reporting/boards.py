"""Training curves as TensorBoard event files."""

from rl.reporting.results import TENSORBOARD, Results, claim


def write_tensorboard(results: Results) -> None:
    from tensorboard.summary import Writer

    for index, run in enumerate(results.experiment.runs):
        writer = Writer(str(claim(results.folder / TENSORBOARD / run.place)))
        for row in results.training[results.training.run == index].to_dict("records"):
            for name in "loss", "start_reward", "start_cost":
                writer.add_scalar(f"{row['network']}/{name}", row[name], int(row["updates"]))
        for row in results.autoencoder[results.autoencoder.run == index].to_dict("records"):
            writer.add_scalar("autoencoder/loss", row["loss"], int(row["updates"]))
        writer.close()
