"""From rows to shards: one shuffle brings each session together, and one each shard."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import StorageLevel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from .. import _native
from .._options import FEWEST_SHARD_CALLS
from ._job import Job

# The columns of `Reader.keys`, and of a session as `Cut` takes it.
KEY = ["workspace", "id", "time", "calls", "counts", "size", "is_guess"]
SESSION = ["workspace", "id", "start", "calls", "counts"]
# The sample's place among the shards.
SAMPLE = -1

# More lines than this that open with one message are taken for many conversations.
LONGEST_CONVERSATION = 1_000
# Lines hold whole prompts, and a task has several copies of its shard in memory.
SHARD_BYTES = 64 << 20


@dataclass(frozen=True)
class Shards:
    rows: DataFrame
    """On the executors' disks, by `shard`. A row is there once as an own, and else as a guest."""
    cut: _native.Cut
    calls: int


def shuffled(frame: DataFrame, job: Job, shard_calls: int | None) -> Shards:
    keyed = frame.mapInArrow(partial(_with_keys, job), _schema(frame, job.data, KEY))
    rows = _with_sessions(keyed, job).persist(StorageLevel.DISK_ONLY)
    try:
        if shard_calls is None:
            shard_calls = _usual_shard_calls(rows, job)
        calls, cut, counted = _cuts(rows, shard_calls)
        carried = [*job.data, "id", "time", "size"]
        seat = partial(_with_seats, carried, cut.to_bytes(), counted.to_bytes())
        schema = _schema(rows, carried, ["shard"]).add("is_guest", "boolean")
        # Kept like this, the rows need no further shuffle or sort for any question.
        seated = rows.mapInArrow(seat, schema).repartition(cut.shards, "shard")
        seated = seated.sortWithinPartitions("shard").persist(StorageLevel.DISK_ONLY)
        seated.write.format("noop").mode("overwrite").save()
        return Shards(seated, cut, calls)
    finally:
        rows.unpersist()


def _schema(frame: DataFrame, kept: list[str], numbers: list[str]) -> StructType:
    schema = StructType([frame.schema[name] for name in kept])
    for name in numbers:
        schema.add(name, "long")
    return schema


def _to_matrix(rows: pa.Table | pa.RecordBatch) -> bytes:
    return np.column_stack([rows[name].to_numpy() for name in SESSION]).tobytes()


def _columns(matrix: bytes, count: int) -> NDArray[np.int64]:
    return np.frombuffer(matrix, np.int64).reshape(-1, count).T.copy()


def _with_keys(job: Job, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    with job.unpacked() as (reader, _):
        for batch in batches:
            keys = _columns(reader.keys(job.encode(batch), len(batch)), len(KEY))
            yield pa.record_batch([*batch.columns, *keys], [*job.data, *KEY])


def _with_sessions(keyed: DataFrame, job: Job) -> DataFrame:
    """Gives each row the facts of its whole session. A row without one stands alone."""
    alone = F.xxhash64(*job.data)
    keyed = keyed.withColumn("id", F.when(F.col("id") != 0, F.col("id")).otherwise(alone))
    session = Window.partitionBy("id")
    if job.headers is None:
        alike = F.count("*").over(Window.partitionBy("opening"))
        is_many = (F.col("is_guess") != 0) & (alike > LONGEST_CONVERSATION)
        keyed = keyed.withColumnRenamed("id", "opening")
        keyed = keyed.withColumn("id", F.when(is_many, alone).otherwise(F.col("opening")))
        session = Window.partitionBy("opening", "id")
    return keyed.select(
        *job.data,
        "id",
        "time",
        "size",
        F.min("workspace").over(session).alias("workspace"),
        F.min("time").over(session).alias("start"),
        F.sum("calls").over(session).alias("calls"),
        F.max("counts").over(session).alias("counts"),
    )


def _usual_shard_calls(rows: DataFrame, job: Job) -> int:
    if job.headers is not None:
        return _native.SHARD_CALLS
    [(line_bytes,)] = rows.agg(F.avg(F.octet_length(job.data[0]))).collect()
    fitting = int(SHARD_BYTES / (line_bytes or 1))
    return min(max(fitting, FEWEST_SHARD_CALLS), _native.SHARD_CALLS)


def _cuts(rows: DataFrame, shard_calls: int) -> tuple[int, _native.Cut, _native.Cut]:
    """The number of calls, their cut, and that of the sessions with a call that counts."""
    sessions = rows.select(SESSION).distinct().persist(StorageLevel.DISK_ONLY)
    try:
        totals = sessions.agg(F.sum("calls"), F.sum(F.col("calls") * F.col("counts")))
        [(calls, counted_calls)] = totals.collect()
        posts = sessions.mapInArrow(partial(_posts, shard_calls), sessions.schema).toArrow()
    finally:
        sessions.unpersist()
    counted = posts.filter(posts["counts"].to_numpy() != 0)
    return (
        calls,
        _native.Cut.at(calls, shard_calls, _to_matrix(posts)),
        _native.Cut.at(counted_calls, shard_calls, _to_matrix(counted)),
    )


def _posts(shard_calls: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        posts = _native.posts(_to_matrix(batch), shard_calls)
        yield pa.record_batch(list(_columns(posts, len(SESSION))), SESSION)


def _with_seats(
    carried: list[str], cut: bytes, counted: bytes, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    all_shards, of_counted = _native.Cut(cut), _native.Cut(counted)
    for batch in batches:
        row, shard, is_guest = _columns(all_shards.seats(of_counted, _to_matrix(batch)), 3)
        columns = [*batch.select(carried).take(row).columns, shard, is_guest != 0]
        yield pa.record_batch(columns, [*carried, "shard", "is_guest"])
