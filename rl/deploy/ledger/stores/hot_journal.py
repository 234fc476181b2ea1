"""The journal that a killed writer leaves, when a backup has since taken its file's place.

SQLite would roll that journal back into the backup, and corrupt it. The offsets are those of
SQLite's file format.
"""

import struct
from pathlib import Path

MAGIC = bytes.fromhex("d9d505f920a163d7")  # a finished transaction overwrites it with zeros
HEADER = struct.Struct(">8sI8xII")  # the magic, the count of pages, the sector and the page size
CHANGE_COUNTER = slice(24, 28)  # in a database's first page; each commit adds 1


def set_aside_foreign_journal(database: Path) -> None:
    """Rename a journal that was written for another state of the file. Call it under the lock."""
    journal = Path(f"{database}-journal")
    if (before := _counter_before(journal)) is None:
        return
    with database.open("rb") as file:
        now = int.from_bytes(file.read(CHANGE_COUNTER.stop)[CHANGE_COUNTER])
    if now - before not in (0, 1):
        journal.replace(f"{journal}.before-restore")


def _counter_before(journal: Path) -> int | None:
    """The change counter before an unfinished commit, if the journal is of one."""
    try:
        file = journal.open("rb")
    except FileNotFoundError:
        return None
    with file:
        header = file.read(HEADER.size).ljust(HEADER.size)
        magic, pages, sector_size, page_size = HEADER.unpack(header)
        if magic != MAGIC:
            return None
        file.seek(sector_size)
        for _ in range(pages):
            record = file.read(4 + page_size + 4)  # a page's number, the page, and a checksum
            if len(record) < page_size:
                break
            if int.from_bytes(record[:4]) == 1:
                return int.from_bytes(record[4:][CHANGE_COUNTER])
    return None
