"""Say in half a minute what a fit would meet, and exit with 1 if it could not be certified."""

import argparse

from rl.commands.options import add_config_dir, add_source

EXAMPLES = """
  brl check machine.py:Machine env.horizon=10
  brl check house.py:House env.horizon=96 rule.function=rules.py:thermostat
  brl check decisions.csv env.cost_key=leak
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.api.checking import check
    from rl.planning.config.overrides import single_values

    settings = single_values(arguments.overrides)
    checkup = check(arguments.source, settings, conf=arguments.config_dir)
    print(checkup)
    return 0 if checkup.is_certifiable else 1
