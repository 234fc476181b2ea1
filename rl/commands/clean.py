"""Show, and with --yes remove, the cache entries that no result uses."""

import argparse
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from rl.data.files import read_record, reading
from rl.errors import InputError
from rl.planning.job import ALL_STAGES, load_job
from rl.planning.locations import CACHE, QUERIES, RESULTS, RUN_LOCK, SEARCHES

EXAMPLES = """
  brl clean
  brl clean --yes
"""
KEY = re.compile("[0-9a-f]{16}")  # anything else in the cache is not ours


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="remove them")


def main(arguments: argparse.Namespace) -> int:
    if arguments.overrides:
        raise InputError("brl clean takes only --yes.")
    if not CACHE.is_dir():
        print(f"There is no {CACHE} here.")
        return 0
    try:
        with FileLock(RUN_LOCK, blocking=False):
            _clean(arguments.yes)
    except Timeout:
        raise InputError("A run is under way in this folder. Clean once it has finished.") from None
    return 0


def _clean(remove: bool) -> None:
    used = _used()
    kinds = *ALL_STAGES, "scratch", QUERIES.name
    unused = [p for kind in kinds for p in (CACHE / kind).glob("*") if p.name not in used]
    unused = [p for p in unused if p.is_dir() and not p.is_symlink() and KEY.fullmatch(p.name)]
    if not unused:
        print("Every cache entry is used by a result.")
        return
    counts, sizes = Counter[str](), Counter[str]()
    for folder in unused:
        kind = folder.parent.name.replace("scratch", "unfinished jobs' checkpoints")
        counts[kind] += 1
        sizes[kind] += sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    for kind, count in counts.items():
        print(f"{count:>6,} {sizes[kind] / 1e6:>10,.1f} MB  {kind}")
    total = f"{len(unused):,} entries, {sizes.total() / 1e6:,.1f} MB"
    if not remove:
        print(f"No result under {RESULTS}/ uses these {total}. To remove them: brl clean --yes")
        return
    for folder in unused:
        (folder / "done").unlink(missing_ok=True)  # first, so that no half entry counts as whole
        shutil.rmtree(folder)
    for file in (CACHE / "jobs").glob("*-*"):
        if _key(file) not in used and KEY.fullmatch(_key(file)):
            file.unlink()
    print(f"Removed {total}.")


def _used() -> set[str]:
    """The jobs behind any result or unfinished search, and those upstream of them."""
    files = {_key(path): path for path in (CACHE / "jobs").glob("*.json")}
    used, waiting = set(), list(_named())
    while waiting:
        if (key := waiting.pop()) not in used:
            used.add(key)
            if key in files:
                with reading(files[key]):
                    waiting += load_job(files[key]).upstream
    return used


def _named() -> Iterator[str]:
    from rl.lab.search.journal import Journal
    from rl.reporting.results import POLICIES, SETTINGS, Experiment

    for folder in (path for path in RESULTS.iterdir() if path != CACHE):
        for path in folder.rglob(SETTINGS):
            if path.with_name(POLICIES).is_dir():
                yield from (k for r in read_record(path, Experiment).runs for k in r.jobs.values())
    for path in SEARCHES.glob("*.json"):
        yield from read_record(path, Journal).jobs


def _key(job_file: Path) -> str:
    return job_file.stem.rpartition("-")[2]
