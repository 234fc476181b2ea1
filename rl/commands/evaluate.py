"""Measure a saved policy at each budget, or a rule, on new logs or in a simulator."""

import argparse
from pathlib import Path

from rl.commands.options import add_config_dir, add_force, add_source, check_replaceable

EXAMPLES = """
  brl evaluate results/pumps/policies/auto/seed0 march.csv env.cost_key=leak
  brl evaluate results/default/policies/mftq/seed0 corridors env.noise=0.5 --out noisy.csv
  brl evaluate rules.py:thermostat house.py:House env.horizon=96
  brl evaluate results/house/policies/auto/seed0 house.py:House rule.function=rules.py:thermostat
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "policy", metavar="POLICY", help="a policy folder, or a rule as file.py:name"
    )
    add_source(parser)
    parser.add_argument("-o", "--out", type=Path, help="write the frontier to this CSV file too")
    add_force(parser)
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.api.evaluating import evaluate
    from rl.planning.config.overrides import single_values
    from rl.reporting.tables.frontier import across_seeds
    from rl.reporting.tables.sheets import write_sheet
    from rl.reporting.tables.wording import readable

    if out := arguments.out:
        check_replaceable(out, arguments.force)
    settings = single_values(arguments.overrides)
    frontier = evaluate(arguments.policy, arguments.source, settings, conf=arguments.config_dir)
    if verdict := frontier.attrs.get("verdict"):
        print(verdict)
    print(readable(across_seeds(frontier)).to_string(index=False))
    if out:
        write_sheet(out, frontier)
        print(f"Wrote {out}.")
    return 0
