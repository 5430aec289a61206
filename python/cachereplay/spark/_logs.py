"""Reading a DataFrame into shards, and merging their tallies for each question."""

from collections.abc import Iterator, Mapping
from datetime import date
from math import ceil
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from .. import _native
from .._analyses import Analyses, Question
from .._native import Error
from .._options import Paths, checked_shard_calls, input_options
from .._result import StrPath
from .._warning import warn
from ._job import GUEST, HEAD_USE, OWN, Job
from ._shuffle import SAMPLE, Shards, shuffled
from ._table import ROWS_TO_RECOGNISE, prepared

NEED_THE_SAMPLE = ("report", "context", "optimize")
TALLY = pa.schema({"shard": pa.int64(), "tally": pa.binary(), "failure": pa.string()})
# The driver fetches about so many tallies at a time.
TALLIES_AT_ONCE = 16
LAYOUTS_TOO_DEAR = (
    "many calls lie among those of other shards, because sessions are long or traffic is dense. So "
    "a fix or strategy that makes sessions' prompts equal may save much more than is shown. A "
    "larger shard_calls helps"
)


class Logs(Analyses):
    """A DataFrame that `read` has cut into shards. Each method is that of `cachereplay.Logs`."""

    __module__ = "cachereplay.spark"

    def __init__(self, shards: Shards, job: Job) -> None:
        self._shards = shards
        self._job = job
        self._reader = job.reader()

    def __repr__(self) -> str:
        shards = self._shards
        return f"<cachereplay.spark.Logs with {shards.calls} calls in {shards.cut.shards} shards>"

    def unpersist(self) -> None:
        """Frees the executors' disks of the shards, which a later question would make again."""
        self._shards.rows.unpersist()

    def _logs_for(self, question: Question) -> _native.Logs:
        options = question.options
        if options.get("session") is not None:
            return self._around(options["session"])
        if options.get("show_text") or options.get("all"):
            raise Error("single misses are not gathered from a cluster. Give a session as well")
        sample = None
        if question.command in NEED_THE_SAMPLE:
            sample = self._job.shard(self._shard(SAMPLE).toArrow())
        tallies = self._tallies(question).persist(StorageLevel.DISK_ONLY)
        try:
            cuts = self._shards.cut, self._shards.counted
            return self._reader.merged(self._in_order(tallies), *cuts, sample)
        finally:
            tallies.unpersist()

    def _shard(self, number: int) -> DataFrame:
        return self._shards.rows.where(F.col("shard") == number)

    def _tallies(self, question: Question) -> DataFrame:
        rows = self._shards.rows.where(F.col("shard") != SAMPLE)
        # Only a prompt's name needs the calls around it.
        if question.command == "cost" and "prompt" not in question.options["by"]:
            rows = rows.where(F.col("seat") == OWN)
        strategies = question.choices["strategy"]
        job = self._job.with_files(it for it in strategies if any(sign in it for sign in "./\\"))

        def tally(shard: pa.Table) -> pa.Table:
            return _tally(job, question, shard)

        schema = "shard long, tally binary, failure string"
        return rows.groupBy("shard").applyInArrow(tally, schema)

    def _in_order(self, tallies: DataFrame) -> Iterator[bytes]:
        fetches = ceil(self._shards.cut.shards / TALLIES_AT_ONCE)
        ordered = tallies.repartitionByRange(fetches, "shard").sortWithinPartitions("shard")
        for row in ordered.toLocalIterator():
            if row.failure is not None:
                raise Error(row.failure)
            yield bytes(row.tally)

    def _around(self, session: str) -> _native.Logs:
        """One session, among the others of its shard as guests."""
        is_it, seat = F.col("id") == _native.session_hash(session), F.col("seat")
        own = self._shards.rows.where(is_it & (seat == OWN) & (F.col("shard") != SAMPLE))
        [(number,)] = own.agg(F.min("shard")).collect()
        if number is None:
            raise Error(f"no session is called `{session}`. On a cluster, give its whole id")
        alone = F.when(is_it | (seat == HEAD_USE), seat).otherwise(GUEST)
        rows = self._shard(number).withColumn("seat", alone).toArrow()
        logs = self._reader.logs(self._job.shard(rows, number))
        warn(logs.notes, depth=4)
        return logs


def _tally(job: Job, question: Question, shard: pa.Table) -> pa.Table:
    """A refusal is a result, since Spark would only try a failed task again."""
    number = shard["shard"][0].as_py()
    row: dict[str, Any] = {"shard": number}
    try:
        with job.unpacked() as (reader, here):
            strategies = [here.get(it, it) for it in question.choices["strategy"]]
            choices = {**question.choices, "strategy": strategies}
            rows = job.shard(shard, number)
            row["tally"] = reader.tally(rows, question.command, question.options, choices)
    except Error as error:
        row["failure"] = str(error)
    return pa.Table.from_pylist([row], TALLY)


def read(
    frame: DataFrame,
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    timezone: str | None = None,
    project: str | None = None,
    prices: Paths = (),
    providers: Paths = (),
    billed_by: str | None = None,
    layers: StrPath | None = None,
    profile: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    scope: Literal["workspace", "session"] = "workspace",
    strict: bool = False,
    shard_calls: int | None = None,
) -> Logs:
    """Shuffles a usage table, or one string column of a request log's lines, into shards.

    The options are those of `cachereplay.read`, and files are the driver's. The `timezone` is by
    default that of the Spark session. `shard_calls` is by default the command's, or fewer where so
    many lines would pass 64 MiB.
    """
    timezone = timezone or frame.sparkSession.conf.get("spark.sql.session.timeZone")
    options = input_options(
        since, until, timezone, project, prices, providers, billed_by, layers, profile, columns
    )
    # The prices in the driver's folder apply, and never those in an executor's.
    user_files = _user_price_files()
    options |= {"user_prices": False, "prices": user_files + options["prices"]}
    paths = [*options["prices"], *options["providers"], options["layers"], options["profile"]]
    job = Job({**options, "scope": scope, "strict": strict}, None).with_files(filter(None, paths))
    shard_calls = None if shard_calls is None else checked_shard_calls(shard_calls)

    frame, job = prepared(frame, job)
    shards = shuffled(frame, job, shard_calls)
    if shards.calls == 0:
        some_rows = job.shard(shards.rows.limit(ROWS_TO_RECOGNISE).toArrow())
        shards.rows.unpersist()
        why = "".join(f"\nOf the first rows: {it}" for _, it in job.reader().logs(some_rows).notes)
        raise Error(f"no request found in the DataFrame{why}")
    warn([("own_prices", f"the prices in your file {path} apply") for path in user_files])
    if (job.headers is None or profile) and not shards.cut.suits_new_layouts:
        warn([("sharded", LAYOUTS_TOO_DEAR)])
    return Logs(shards, job)


def _user_price_files() -> list[str]:
    folder = _native.user_folder()
    paths = [Path(folder, name) for name in ("prices.json", "prices.toml")] if folder else []
    return [str(path) for path in paths if path.exists()]
