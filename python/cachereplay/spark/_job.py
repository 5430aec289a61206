"""What every task must know, and how Arrow's rows become the library's input."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .. import _native
from .._native import Error

# What a row's `seat` says. A session that was drawn into the sample has a number above OWN.
OWN = 0
GUEST = -1
# Such a row is no call, but the `time` at which another shard sent the head `id`.
HEAD_USE = -2


def to_matrix(rows: pa.Table | pa.RecordBatch, names: list[str]) -> bytes:
    return np.column_stack([rows[name].to_numpy() for name in names]).tobytes()


def data_names(count: int) -> list[str]:
    """The input's columns go by these in Spark, where a header may clash or hold a dot."""
    return [f"c{place}" for place in range(count)]


@dataclass(frozen=True)
class Job:
    """It travels with each task, so it holds the text of the driver's files."""

    options: Mapping[str, Any]
    headers: list[str] | None
    """Those of a usage table. Lines of a request log have none."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    input_note: str | None = None
    version: str = _native.VERSION

    @property
    def data(self) -> list[str]:
        return data_names(1 if self.headers is None else len(self.headers))

    def with_files(self, paths: Iterable[str]) -> "Job":
        try:
            added = {path: Path(path).read_bytes() for path in paths}
        except OSError as cause:
            raise Error(f"{cause.filename}: {cause.strerror}") from None
        return replace(self, files={**self.files, **added})

    def with_columns(self, pairs: Iterable[str]) -> "Job":
        """Adds to what `columns=` says."""
        columns = ",".join(filter(None, [self.options["columns"], *pairs]))
        return replace(self, options={**self.options, "columns": columns})

    def reader(self) -> _native.Reader:
        """For the driver, which has the files."""
        return _native.Reader(self.options, self.headers is None)

    @contextmanager
    def unpacked(self) -> Iterator[tuple[_native.Reader, dict[str, str]]]:
        """For a task: a reader, and where this machine now has each of the driver's files."""
        if self.version != _native.VERSION:
            versions = f"{self.version} on the driver, and {_native.VERSION} on an executor"
            raise Error(f"cachereplay is {versions}. Install one release on all machines")
        with TemporaryDirectory() as folder:
            here = {}
            for number, (path, content) in enumerate(self.files.items()):
                # A strategy may be named after its file.
                copy = Path(folder, str(number), os.path.basename(path))
                copy.parent.mkdir()
                copy.write_bytes(content)
                here[path] = str(copy)
            options = dict(self.options)
            for key in ("prices", "providers"):
                options[key] = [here[path] for path in options[key]]
            for key in ("layers", "profile"):
                options[key] = here.get(options[key])
            try:
                yield _native.Reader(options, self.headers is None), here
            except Error as error:
                message = str(error)
                for path, copied in here.items():
                    message = message.replace(copied, path)
                raise Error(message) from None

    def encode(self, rows: pa.Table | pa.RecordBatch) -> bytes:
        table = pa.table(rows.select(self.data))
        if self.headers is None:
            return _as_lines(table.column(0))
        sink = pa.BufferOutputStream()
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        pq.write_table(table.rename_columns(self.headers), sink, **plain)
        encoded: bytes = sink.getvalue().to_pybytes()
        return encoded

    def shard(self, rows: pa.Table, number: int = 0) -> dict[str, object]:
        """Sorts by content alone, so that it does not matter in which order the rows arrived."""
        is_use = pc.equal(rows["seat"], HEAD_USE)
        head_uses, rows = rows.filter(is_use), rows.filter(pc.invert(is_use))
        flat = [name for name in self.data if not pa.types.is_nested(rows.schema.field(name).type)]
        rows = rows.sort_by([(name, "ascending") for name in ["id", "time", "size", *flat]])
        is_guest = rows["seat"].to_numpy() == GUEST
        return {
            "number": number,
            "rows": self.encode(rows),
            "seats": to_matrix(rows, ["seat"]),
            "head_uses": to_matrix(head_uses, ["id", "time"]),
            "own": self.encode(rows.filter(~is_guest)) if is_guest.any() else None,
            "input_note": self.input_note,
        }


def _as_lines(column: pa.ChunkedArray) -> bytes:
    """A line for each row. In JSON a line break can only stand where a space can."""
    lines = column.cast(pa.large_binary()).fill_null(b"").combine_chunks()
    all_lines = pa.LargeListArray.from_arrays(
        [0, len(lines)], pc.replace_substring(lines, b"\n", b" ")
    )
    joined: bytes = pc.binary_join(all_lines, pa.scalar(b"\n", pa.large_binary()))[0].as_py()
    return joined + b"\n"
