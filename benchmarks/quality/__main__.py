"""Fit tasks that span the product with default settings, and exit with 1 if they have got worse."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import as_completed
from pathlib import Path

import pandas as pd

from benchmarks.quality.judging import METRICS, errors_in, expected_from, judged
from benchmarks.quality.measuring import Row, measured
from benchmarks.quality.tasks import SEEDS_IN_A_SET, TASKS
from benchmarks.quality.wording import described
from benchmarks.running import executor
from benchmarks.size import is_tiny, sized

EXPECTED = Path(__file__).with_name("expected.csv")
RUNS = Path(__file__).with_name("runs.csv")  # the rows that it was made from
HARMS = ("few_updates", "double_margin", "overspend")  # functions in harms.py


def fitted_row(task: str, seed: int, harm: str | None) -> Row:
    if harm is None:
        return measured(task, seed)
    # Harms alone depend on the product's internals, so a plain run does not import them.
    from benchmarks.quality import harms

    with getattr(harms, harm)():
        return measured(task, seed) | {"harm": harm}


def fitted_rows(options: argparse.Namespace) -> Iterator[Row]:
    """The row of each fit, as it ends."""
    fits = [
        (name, SEEDS_IN_A_SET * seed_set + index, options.harm)
        for name, task in TASKS.items()
        if name in options.only
        for seed_set in options.seeds
        for index in range(sized(task.fits, 1))
    ]
    if options.jobs == 1 or is_tiny():
        yield from (fitted_row(*fit) for fit in fits)
        return
    with executor(options.jobs) as pool:
        futures = [pool.submit(fitted_row, *fit) for fit in fits]
        yield from (future.result() for future in as_completed(futures))


def run(options: argparse.Namespace) -> pd.DataFrame:
    """Fit the tasks, with a line of progress and a saved row as each ends."""
    rows = []
    for row in fitted_rows(options):
        rows.append(row)
        outcome = row.get("error") or f"score {row['score']:.3f}, {row['cpu_seconds']:.0f} CPU s"
        print(f"{row['task']}, seed {row['seed']}: {outcome}", flush=True)
        if options.save:
            write(pd.DataFrame(rows), options.save)
    return pd.DataFrame(rows)


def write(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, float_format="%.6g")


def saved_rows(path: Path) -> pd.DataFrame:
    try:
        rows = pd.read_csv(path)
    except ValueError as error:
        sys.exit(f"{path} is no table ({error}). Give a file that --save wrote.")
    if "task" not in rows or not ("error" in rows or all(m.name in rows for m in METRICS)):
        sys.exit(f"{path} lacks some of the gate's columns. Give a file that --save wrote.")
    return rows


def record(rows: pd.DataFrame) -> None:
    """Make these rows the expected ones of their tasks. Other tasks keep theirs."""
    if errors := errors_in(rows):
        sys.exit(f"Nothing was recorded, since these fits raised: {errors}")
    if "harm" in rows:
        sys.exit("Nothing was recorded, since these fits were harmed on purpose.")
    if RUNS.exists():
        earlier = pd.read_csv(RUNS)
        rows = pd.concat([earlier[~earlier.task.isin(rows.task)], rows])
    write(rows.sort_values(["task", "seed"]), RUNS)
    write(expected_from(pd.read_csv(RUNS)).reset_index(), EXPECTED)
    print(f"Recorded {EXPECTED} and {RUNS}.")


def parsed_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("--seeds", nargs="+", type=int, default=[3], metavar="SET", help="develop from 20 up")
    add("--only", nargs="+", choices=TASKS, default=list(TASKS), metavar="TASK", help="%(choices)s")
    add("--jobs", type=int, default=2, help="processes, with one thread each")
    add("--save", type=Path, metavar="FILE", help="write each fit's row here as it ends")
    add("--judge", nargs="+", type=Path, metavar="FILE", help="take saved rows, and fit nothing")
    add("--record", action="store_true", help="make these rows the expected ones")
    add("--harm", choices=HARMS, help="harm the product on purpose, to see the gate fail")
    options = parser.parse_args()
    if options.harm and options.judge:
        parser.error("--harm applies to new fits, and not to saved rows")
    if options.record and is_tiny():
        parser.error("tiny fits cannot be recorded")
    if options.jobs < 1 or min(options.seeds) < 0:
        parser.error("--jobs starts at 1, and --seeds at 0")
    if options.save and options.save.is_dir():
        parser.error(f"{options.save} is a folder, and --save takes a file")
    for path in options.judge or ():
        if not path.is_file():
            parser.error(f"there is no file {path}; --save writes one")
    return options


def main() -> None:
    options = parsed_options()
    if options.judge:
        rows = pd.concat(map(saved_rows, options.judge), ignore_index=True)
        rows = rows[rows.task.isin(options.only)]
        if rows.empty:
            sys.exit(f"These files have no rows for {', '.join(options.only)}.")
    else:
        rows = run(options)
    if options.record:
        record(rows)
        return
    judgement = judged(rows, pd.read_csv(EXPECTED, index_col="task"))
    if is_tiny():
        print("Tiny fits are not compared with the table. They fail only if they raise.")
        if errors := errors_in(rows):
            sys.exit(f"These fits raised: {errors}")
        return
    print(described(judgement))
    if not judgement.passed:
        sys.exit(1)


if __name__ == "__main__":
    main()
