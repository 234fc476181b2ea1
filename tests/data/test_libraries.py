"""A library is a library wherever it is installed."""

import pytest

from rl.data.libraries import is_library
from rl.planning.fingerprints import Fingerprints


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("place", "metadata", "record"),
    [
        ("modules/lib/python3.11/site-packages", "unrelated", ""),
        ("target", "physics-1.0.dist-info/RECORD", "physics/__init__.py,sha256=0,12\n"),
        ("target", "Physics-1.0.dist-info/METADATA", ""),
    ],
)
def test_a_library_s_imports_are_not_hashed(tmp_path, place, metadata, record):
    write(tmp_path / place / metadata, record)
    root = write(tmp_path / place / "physics" / "__init__.py", "from . import forces")
    forces = write(root.with_name("forces.py"))
    before = Fingerprints().of([root])
    forces.write_text("GRAVITY = 9.8")
    assert Fingerprints().of([root]) == before


def test_the_user_s_code_is_no_library_beside_one_or_when_installed_as_editable(tmp_path):
    write(tmp_path / "physics-1.0.dist-info" / "RECORD", "physics/__init__.py,,\n")
    write(tmp_path / "world.egg-info" / "top_level.txt", "world\n")
    assert is_library(write(tmp_path / "physics" / "__init__.py"))
    assert not is_library(write(tmp_path / "world" / "__init__.py"))


def test_an_egg_or_a_legacy_install_is_a_library(tmp_path):
    write(tmp_path / "physics-1.0.egg" / "EGG-INFO" / "PKG-INFO")
    write(tmp_path / "optics-1.0.egg-info" / "installed-files.txt", "../optics/__init__.py\n")
    assert is_library(write(tmp_path / "physics-1.0.egg" / "physics" / "__init__.py"))
    assert is_library(write(tmp_path / "optics" / "__init__.py"))
    assert not is_library(write(tmp_path / "world.py"))
