"""Search for good settings, and run the winner again on fresh seeds."""

import argparse

from rl.commands.options import add_running
from rl.planning.launching import Launcher

EXAMPLES = """
  brl search env=slot_filling learner=mftq search=tpe search.trials=30 name=tuned
  brl search env=cartpole learner=ppo objective=strength seed=0,1 \\
      'learner.learning_rate=tag(log,interval(1e-4,1e-2))' 'learner.n_epochs=range(2,20)'
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_running(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.api.search.searching import Searcher
    from rl.commands.summary import summary_text

    launcher = Launcher(arguments.cores, arguments.profile)
    print(summary_text(Searcher(arguments.overrides, arguments.config_dir, launcher).run()))
    return 0
