"""Every run's curves, for TensorBoard."""

from contextlib import closing

from rl.data.boards import Board
from rl.reporting.results import Results


def write_tensorboard(results: Results) -> None:
    """Write a board for each run into the results folder."""
    names = "λ = " + results.progress.multiplier.map("{:g}".format).astype(str)
    tables = (
        (results.training, ["updates", "loss", "start_reward", "start_cost"]),
        (results.autoencoder.assign(network="autoencoder"), ["updates", "loss"]),
        (results.progress.assign(network=names), ["steps", "reward", "cost"]),
    )
    for index, run in enumerate(results.experiment.runs):
        with closing(Board(results.folder, run.place)) as board:
            for table, columns in tables:
                for network, rows in table[table.run == index].groupby("network"):
                    for row in rows[columns].to_dict("records"):
                        board.add(row, columns[0], f"{network}/")
