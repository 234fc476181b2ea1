"""Plain tables as versioned Parquet."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rl.data.files import check_version, reading, replacing
from rl.data.migrations import FORMAT_VERSION

if TYPE_CHECKING:
    import pandas as pd


def write_table(path: Path, columns: "Mapping[str, Any] | pd.DataFrame") -> None:
    table = pa.table({name: columns[name] for name in columns})
    versioned = table.replace_schema_metadata({"format_version": str(FORMAT_VERSION)})
    with replacing(path) as partial:
        pq.write_table(versioned, partial, compression="zstd")


def read_table(path: Path) -> "pd.DataFrame":
    with reading(path), pq.ParquetFile(path) as file:
        table = file.read()
        check_version(int(table.schema.metadata[b"format_version"]), path)
        return table.to_pandas()
