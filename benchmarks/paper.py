"""The paper's two comparisons, as scores."""

import argparse

from benchmarks.running import run
from benchmarks.scores import cases, summary
from benchmarks.size import FITTED, few

TINY = FITTED | {"seed": 0, "collect.exploration": "risk_neutral"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    overrides = parser.parse_args().overrides
    for task in few(["corridors", "slot_filling"]):
        rows = run(f"paper_{task}", [f"experiment=paper_{task}", *overrides], TINY)
        (case,) = cases(task, first_instance=0)
        print(summary(case, rows.assign(learner=rows.trial)).round(4).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
