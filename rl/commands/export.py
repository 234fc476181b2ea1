"""Write a policy as ONNX, or data as CSV, TSV, Parquet or Minari."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from rl.commands.inspect import logs_at
from rl.commands.options import add_force, check_replaceable
from rl.data.costs import shown_names
from rl.data.files import read_record, replacing
from rl.data.summaries import LOGGED_SETS
from rl.data.transitions import Transitions, concatenate, holds_transitions, read_transitions
from rl.data.words import listed
from rl.errors import InputError, require_extra
from rl.planning.locations import CACHE

EXAMPLES = """
  brl export results/default/policies/mftq/seed0 policy.onnx
  brl export results/default steps.csv        the data that was collected
  brl export decisions.csv decisions-v0       a name without a suffix is a Minari folder
"""
SETTINGS = "settings.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a policy folder, a results folder, or logs")
    parser.add_argument("out", type=Path, nargs="?", help="default: policy.onnx")
    parser.add_argument("-o", "--output", type=Path, help="another way to name it")
    add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.logs.formats.writing import TABLES

    source, out = arguments.source, arguments.output or arguments.out or Path("policy.onnx")
    if arguments.output and arguments.out:
        arguments.overrides.append(str(arguments.out))
    suffix = out.suffix.lower()
    if suffix not in ("", ".onnx", *TABLES):
        raise InputError(
            f"Cannot write a {suffix} file. Name a .onnx, {', '.join(TABLES)} file, or a folder "
            "without a suffix for Minari."
        )
    if out.exists():
        _check_replaceable(source, out, arguments.force)
    if suffix == ".onnx":
        _write_onnx(source, out)
        print(f"Wrote {out}.")
        return 0
    batch = _collected(source) or logs_at(str(source), arguments.overrides).read().batch
    hint = _write_table(out, batch) if suffix else _write_minari(out, batch)
    print(f"Wrote {batch.episodes:,} episodes to {out}.{hint}")
    return 0


def _check_replaceable(source: Path, out: Path, force: bool) -> None:
    if source.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{out} is or holds the source. Name something else.")
    if out.is_dir() and [path.name for path in out.iterdir()] not in ([], ["data"]):
        raise InputError(f"{out} is a folder with other things in it. Name a new one.")
    if (out / "data").exists() and not (out / "data" / "metadata.json").exists():
        raise InputError(f"{out} is not a Minari data set. Name a new folder.")
    check_replaceable(out, force)


def _write_onnx(source: Path, out: Path) -> None:
    require_extra("onnx", "ndonnx", "Writing ONNX")
    from rl.deploy.onnx.graph import to_onnx
    from rl.deploy.storage import policy_folder, read_policy

    policy = read_policy(policy_folder(source))
    with replacing(out) as partial:
        partial.write_bytes(to_onnx(policy))
    if function := policy.family.task.feature_function:
        print(f"The graph's observation is what {function} returns, so call that first.")


def _collected(source: Path) -> Transitions | None:
    """The data in a job's own file, behind a results folder, or behind one of its policies."""
    if source.is_file() and holds_transitions(source):
        return read_transitions(source)
    source = source.resolve()
    folder = next((f for f in (source, *source.parents[2:3]) if (f / SETTINGS).is_file()), None)
    if folder is None or not source.is_dir():
        return None
    from rl.reporting.results import POLICIES, Experiment, data_stage

    runs = read_record(folder / SETTINGS, Experiment).runs
    if not any(any(run.jobs.values()) for run in runs):
        raise InputError(f"{folder} was saved by rl.fit, which keeps no data. Run brl fit instead.")
    places = {
        Path(stage := data_stage(run.jobs), run.jobs[stage]): f"{POLICIES}/{run.place}"
        for run in runs
        if source in (folder, folder / POLICIES / run.place)
    }
    if len(places) != 1:
        raise InputError(
            f"{folder} holds several data sets. Name the policy that learned from the one you "
            f"want: {listed(places.values() or (f'{POLICIES}/{run.place}' for run in runs))}."
        )
    cached = folder.parent / CACHE.name / next(iter(places))
    names = *LOGGED_SETS, "evaluation.parquet"  # an older cache holds logs in three sets
    files = [cached / name for name in names if (cached / name).exists()]
    if not files:
        raise InputError(f"The data is no longer in {cached}. Run the experiment again there.")
    return concatenate([read_transitions(file) for file in files])


def _write_table(out: Path, batch: Transitions) -> str:
    from rl.logs.formats.writing import numbered_categories, write_steps

    write_steps(out, batch)
    task, settings = batch.task, []
    if numbered := numbered_categories(task.layout):
        settings.append(f"env.categories=[{','.join(numbered)}]")
    if task.horizon and task.horizon != batch.longest:
        settings.append(f"env.horizon={task.horizon}")
    settings += ["env.continuing=true"] * task.continuing
    settings += [f"env.costs=[{','.join(task.costs)}]"] * bool(shown_names(task.costs))
    return f" Read it back with {' '.join(settings)}" if settings else ""


def _write_minari(out: Path, batch: Transitions) -> str:
    from rl.logs.formats.minari_sets import write_minari

    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
        write_minari(Path(scratch).resolve() / "set", batch, out)
        if out.is_dir():
            shutil.rmtree(out)
        out.unlink(missing_ok=True)
        (Path(scratch) / "set").rename(out)
    return " Read it back with env.continuing=true" * batch.task.continuing
