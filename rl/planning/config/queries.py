"""A run's query, whose rows are copied to the cache, so that no job or result holds its URL."""

import hashlib
import shutil
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from rl.data.urls import is_url
from rl.planning.locations import QUERIES

PATH, QUERY = "env.path", "env.query"


def with_rows_fetched(env: Any, values: dict[str, Any]) -> dict[str, Any]:
    """The values, with a folder in place of any URL and query in them or in the `env` section."""
    section = env if isinstance(env, dict) else {}
    url = values.get(PATH, section.get("path"))
    if not is_url(url):
        return values
    folder = _copied(url, str(values.get(QUERY, section.get("query")) or ""), Path.cwd())
    return values | {PATH: str(folder), QUERY: None}


@cache
def _copied(url: str, query: str, working_folder: Path) -> Path:
    """The folder is named by its content, so the same rows meet the same cached jobs."""
    from rl.logs.formats.databases import fetched  # SQLAlchemy is slow to import

    spooled, digest = fetched(url, query), hashlib.sha256()
    for path in sorted(spooled.folder.iterdir()):
        digest.update(path.read_bytes())
    entry = QUERIES / digest.hexdigest()[:16]
    if not entry.exists():
        QUERIES.mkdir(parents=True, exist_ok=True)
        partial = Path(mkdtemp(dir=QUERIES))
        shutil.copytree(spooled.folder, partial / "query")
        partial.rename(entry)
    return entry / "query"
