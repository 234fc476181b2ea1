"""Replacing a results folder whole or not at all, and touching only files that we wrote.

A manifest in the folder holds the hash of each file that was written there.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rl.data.boards import TENSORBOARD
from rl.data.files import PARTIAL, STAMP, read_record, write_record
from rl.data.summaries import REFERENCE, TRAINING
from rl.data.words import listed
from rl.deploy.storage import CERTIFICATE, FAMILY, WEIGHTS
from rl.errors import InputError
from rl.learners.saved import ABOUT, PARAMETERS
from rl.models import autoencoder
from rl.reporting import results

MANIFEST = ".manifest.json"
IN_A_POLICY = (
    FAMILY,
    WEIGHTS,
    CERTIFICATE,
    REFERENCE,
    autoencoder.DESCRIPTION,
    autoencoder.WEIGHTS,
)


@contextmanager
def publishing(folder: Path, whole: bool = True) -> Iterator[Path]:
    """Yield an empty folder, whose files then take the place of ours in `folder`.

    With `whole`, any others of ours there are removed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL, dir=folder) as scratch:
        (staged := Path(scratch, "new")).mkdir()
        yield staged
        ours, new = our_files(folder), _hashes(staged, list(staged.rglob("*")))
        if theirs := sorted(filter(None, (_in_the_way(folder, name, ours) for name in new))):
            raise InputError(
                f"{folder} holds files that budgeted-rl did not write, or that have been changed "
                f"since: {listed(dict.fromkeys(theirs))}. Nothing was replaced. Move them, or "
                "choose another folder or name."
            )
        if whole:
            outdate(folder)
        leaving = [name for name in ours if whole or name in new]
        kept = {name: each for name, each in ours.items() if name not in leaving}
        moves = [(folder / name, Path(scratch, "old", name)) for name in leaving]
        # If this process is killed among the moves, the files of both runs are still known.
        write_record(folder / MANIFEST, {"files": [*ours.items(), *new.items()]})
        _move_all(moves + [(staged / name, folder / name) for name in new])
    write_record(folder / MANIFEST, {"files": list((kept | new).items())})
    for parent in sorted({p for name in leaving for p in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it is not empty
            (folder / parent).rmdir()


def outdate(folder: Path) -> None:
    """Make the next `brl run` of this name write the folder again."""
    for marker in folder.glob(".done-" + "[0-9a-f]" * 16):
        marker.unlink()


def our_files(folder: Path) -> dict[str, str]:
    """By relative path, the hash of each file that is as we wrote it."""
    # Curves for TensorBoard are written while a run goes on, so only a stamp marks them.
    stamps = list((folder / TENSORBOARD).glob(f"*/seed*/{STAMP}"))
    events = [path for stamp in stamps for path in stamp.parent.glob("events.out.tfevents.*")]
    if not (folder / MANIFEST).exists():
        return _hashes(folder, [*stamps, *events, *_of_an_earlier_release(folder)])
    written = set(map(tuple, read_record(folder / MANIFEST, dict)["files"]))
    # A folder that came by mail must not name files outside itself.
    named, root = [folder / name for name, _ in written], folder.resolve()
    inside = [path for path in named if path.resolve().is_relative_to(root)]
    return dict(_hashes(folder, inside).items() & written) | _hashes(folder, stamps + events)


def _of_an_earlier_release(folder: Path) -> list[Path]:
    """The files that a folder with no manifest must have been given, if it holds results."""
    try:
        experiment = read_record(folder / results.SETTINGS, results.Experiment)
    except InputError:
        return []
    paths = [folder / name for name in (*results.ALWAYS, *results.OCCASIONAL, STAMP)]
    paths += [folder / results.WINNER] * bool(experiment.search)
    for run in experiment.runs:
        policy, media = (folder / each / run.place for each in (results.POLICIES, results.MEDIA))
        paths += [policy / name for name in (*IN_A_POLICY, STAMP)] + [media / STAMP]
        paths += [p for name in (ABOUT, PARAMETERS) for p in policy.glob(f"{TRAINING}/*/{name}")]
        shown = run.rendered.behaviour + run.rendered.learning if run.rendered else ()
        paths += [media / each.file for each in shown if each.file]
    return paths


def _hashes(folder: Path, paths: list[Path]) -> dict[str, str]:
    found = {}
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        found[path.relative_to(folder).as_posix()] = digest
    return found


def _in_the_way(folder: Path, name: str, ours: dict[str, str]) -> str | None:
    """The user's file that this one would replace, or that stands where it needs a folder."""
    if name not in ours and ((folder / name).exists() or (folder / name).is_symlink()):
        return name
    return next((str(each) for each in Path(name).parents if (folder / each).is_file()), None)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make all the moves or, if one fails or is interrupted, undo those before it."""
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.rename(source)
        raise
