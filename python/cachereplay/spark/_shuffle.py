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
from .._native import Error
from .._options import FEWEST_SHARD_CALLS
from ._job import HEAD_USE, Job, to_matrix

# The columns of `Reader.keys`, of a session as `Cut` takes it, and of `Reader.runs`.
KEY = ["workspace", "id", "time", "calls", "counts", "size", "is_guess"]
SESSION = ["workspace", "id", "start", "end", "calls", "tokens", "counts"]
RUN = ["head", "start", "end"]
# The `time` of a call without one.
NO_START = 2**63 - 1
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
    counted: _native.Cut
    """That of the sessions with a call that counts, from which the sample is drawn."""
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
        schema = _schema(rows, carried, ["shard", "seat"])
        seated = _kept_by_shard(rows.mapInArrow(seat, schema), cut)
    finally:
        rows.unpersist()
    if cut.warmth_latency is None:
        return Shards(seated, cut, counted, calls)
    try:
        uses = _head_uses(seated, job, cut.warmth_latency)
        warmed = _kept_by_shard(seated.unionByName(uses, allowMissingColumns=True), cut)
        return Shards(warmed, cut, counted, calls)
    finally:
        seated.unpersist()


def _kept_by_shard(rows: DataFrame, cut: _native.Cut) -> DataFrame:
    """Kept like this, the rows need no further shuffle or sort for any question."""
    rows = rows.repartition(cut.shards, "shard").sortWithinPartitions("shard")
    rows.persist(StorageLevel.DISK_ONLY).write.format("noop").mode("overwrite").save()
    return rows


def _head_uses(seated: DataFrame, job: Job, latency: int) -> DataFrame:
    """The last use of its head before each run, where that is another shard's."""

    def runs_of(shard: pa.Table) -> pa.Table:
        number = shard["shard"][0].as_py()
        try:
            with job.unpacked() as (reader, _):
                matrix = reader.runs(job.shard(shard, max(number, 0)))
        except Error:
            # Each question reads the shard again, and reports this.
            matrix = b""
        runs = _columns(matrix, len(RUN))
        return pa.table([*runs, np.full_like(runs[0], number)], [*RUN, "shard"])

    runs = seated.groupBy("shard").applyInArrow(runs_of, _schema(seated, [], [*RUN, "shard"]))
    earlier = Window.partitionBy("head").orderBy("start")
    earlier = earlier.rangeBetween(Window.unboundedPreceding, -latency)
    last = F.max(F.when(F.col("shard") != SAMPLE, F.struct("end", "shard"))).over(earlier)
    runs = runs.withColumn("last", last).where(F.col("last.shard") != F.col("shard"))
    return runs.select(
        "shard",
        F.col("head").alias("id"),
        F.least("last.end", F.col("start") - latency).alias("time"),
        F.lit(HEAD_USE).alias("seat"),
    )


def _schema(frame: DataFrame, kept: list[str], numbers: list[str]) -> StructType:
    schema = StructType([frame.schema[name] for name in kept])
    for name in numbers:
        schema.add(name, "long")
    return schema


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
    time = F.when(F.col("time") != NO_START, F.col("time"))
    return keyed.select(
        *job.data,
        "id",
        "time",
        "size",
        F.min("workspace").over(session).alias("workspace"),
        F.min("time").over(session).alias("start"),
        F.coalesce(F.max(time).over(session), F.lit(NO_START)).alias("end"),
        F.sum("calls").over(session).alias("calls"),
        F.sum("size").over(session).alias("tokens"),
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
        volume = [F.col("calls"), F.col("tokens")]
        sums = map(F.sum, [*volume, *(it * F.col("counts") for it in volume)])
        [(calls, tokens, counted_calls, counted_tokens)] = sessions.agg(*sums).collect()
        posts = sessions.mapInArrow(partial(_posts, shard_calls), sessions.schema).toArrow()
    finally:
        sessions.unpersist()
    counted = posts.filter(posts["counts"].to_numpy() != 0)
    return (
        calls,
        _native.Cut.at(calls, tokens, shard_calls, to_matrix(posts, SESSION)),
        _native.Cut.at(counted_calls, counted_tokens, shard_calls, to_matrix(counted, SESSION)),
    )


def _posts(shard_calls: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        posts = _native.posts(to_matrix(batch, SESSION), shard_calls)
        yield pa.record_batch(list(_columns(posts, len(SESSION))), SESSION)


def _with_seats(
    carried: list[str], cut: bytes, counted: bytes, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    all_shards, of_counted = _native.Cut(cut), _native.Cut(counted)
    for batch in batches:
        row, *seats = _columns(all_shards.seats(of_counted, to_matrix(batch, SESSION)), 3)
        columns = [*batch.select(carried).take(row).columns, *seats]
        yield pa.record_batch(columns, [*carried, "shard", "seat"])
