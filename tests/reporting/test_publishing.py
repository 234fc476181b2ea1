"""Only files that we wrote are replaced, and all at once."""

from pathlib import Path

import pytest

from rl.errors import InputError
from rl.reporting.publishing import MANIFEST, publishing


def publish(folder, **files):
    with publishing(folder) as staged:
        for name, text in files.items():
            (staged / name).write_text(text)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.name != MANIFEST}


def test_our_files_are_replaced_and_the_user_s_stay(tmp_path):
    publish(tmp_path, report="1", stale="1", edited="1")
    for name in "notes", "edited":
        (tmp_path / name).write_text("mine")
    publish(tmp_path, report="2")
    assert contents(tmp_path) == (expected := {"report": "2", "notes": "mine", "edited": "mine"})
    with pytest.raises(InputError, match="notes"):
        publish(tmp_path, report="3", notes="3")
    assert contents(tmp_path) == expected


@pytest.mark.parametrize("failing", range(4))
def test_a_save_that_fails_at_any_move_leaves_the_earlier_one(tmp_path, monkeypatch, failing):
    publish(tmp_path, policy="1", report="1")
    rename, moves = Path.rename, iter(range(100))

    def unreliable(source, target):
        if next(moves) == failing:
            raise OSError("the disk is full")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", unreliable)
    with pytest.raises(OSError, match="full"):
        publish(tmp_path, policy="2", report="2")
    assert contents(tmp_path) == {"policy": "1", "report": "1"}
    publish(tmp_path, policy="3")
    assert contents(tmp_path) == {"policy": "3"}
