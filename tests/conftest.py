import gc
import os

# Tests run two at a time, and the stages keep to one thread as well.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Tests start hundreds of processes, which should not each compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(100_000)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402
from PIL import Image  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, as a user would start in."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def blank_pictures(request, monkeypatch):
    """Figures are still composed. Turning one into pixels takes most of a small run's time."""
    if not request.node.get_closest_marker("pictures"):
        blank = Image.new("RGB", (8, 8))
        monkeypatch.setattr(
            "matplotlib.figure.Figure.savefig", lambda _, out, **more: blank.save(out, "png")
        )
