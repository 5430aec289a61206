"""What a DataFrame holds, and what all rows of a usage table together decide about it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, MapType, NullType, StringType, StructType

from .._native import Error
from ._job import Job, data_names

ROWS_TO_RECOGNISE = 100
# The command reads no more members of a map either.
MOST_KEYS = 1_000

VOTE = "settled string, note string, are_sums boolean, failure string"
SUMS = (
    "the rows of the DataFrame seem to be sums of many calls, which show no prompts or gaps. "
    "cachereplay.read gives the cost of such a table. If each row is one request, give "
    'columns={"rows": "requests"}'
)


def prepared(frame: DataFrame, job: Job) -> tuple[DataFrame, Job]:
    """Only the columns that are read, and a job that reads any of their rows as it would all."""
    headers = frame.columns
    frame = frame.toDF(*data_names(len(headers)))
    types = [field.dataType for field in frame.schema]
    if len(types) == 1 and isinstance(types[0], StringType):
        _refuse_other_format(frame, job)
        return frame, job
    _refuse_other_format(frame, replace(job, headers=headers))

    cells = [
        cell
        for header, name, kind in zip(headers, frame.columns, types, strict=True)
        for cell in _flattened(frame, header, F.col(name), kind)
    ]
    needed, counts_requests = job.reader().needed_columns([header for header, _ in cells])
    if not needed:
        raise Error(
            "the DataFrame is neither a usage table nor one column of a request log's lines. "
            "For a table with other headers, give columns="
        )
    job = replace(job, headers=[cells[place][0] for place in needed])
    frame = frame.select(*(cells[place][1] for place in needed)).toDF(*job.data)
    return frame, _settled(frame, job, counts_requests)


def _refuse_other_format(frame: DataFrame, job: Job) -> None:
    head = frame.limit(ROWS_TO_RECOGNISE).toArrow()
    if head.num_rows == 0:
        raise Error("no request found: the DataFrame has no rows")
    if other := job.reader().other_format(job.encode(head)):
        raise Error(
            f"the DataFrame is in the format `{other}`. Spark takes the columns of a usage table, "
            "or the lines of a request log; cachereplay.read takes all formats"
        )


def _flattened(
    frame: DataFrame, header: str, column: Column, kind: DataType
) -> Iterator[tuple[str, Column]]:
    """Each member of a struct or a map is a column, also in a batch that has nothing in it."""
    if isinstance(kind, StructType):
        for member in kind:
            name = f"{header}.{member.name}"
            yield from _flattened(frame, name, column[member.name], member.dataType)
    elif isinstance(kind, MapType):
        keys = frame.select(F.explode(F.map_keys(column)).alias("key")).distinct()
        for (key,) in keys.orderBy("key").limit(MOST_KEYS).collect():
            member_column = F.try_element_at(column, F.lit(key))
            yield from _flattened(frame, f"{header}.{key}", member_column, kind.valueType)
    elif not isinstance(kind, NullType):
        yield header, column


def _settled(frame: DataFrame, job: Job, counts_requests: bool) -> Job:
    """Each batch says what it proves. One that could not be read tries again with all of that."""
    known: set[str] = set()
    while True:
        votes = frame.mapInArrow(partial(_votes, job), VOTE).groupBy("settled", "note", "are_sums")
        found = votes.agg(F.min("failure").alias("failure")).collect()
        failures = sorted(vote.failure for vote in found if vote.failure)
        proved = {pair for vote in found for pair in _proved(vote.settled, vote.note)} - known
        known |= proved
        _refuse_contradictions(known)
        notes = filter(None, [job.input_note, *(vote.note for vote in found)])
        job = replace(job.with_columns(sorted(proved)), input_note=min(notes, default=None))
        if not failures:
            break
        if not proved:
            raise Error(failures[0])
    # A few rows may all lie on the hour by chance, but none counts several requests by chance.
    are_sums = {vote.are_sums for vote in found if vote.settled}
    if are_sums == {True} or (True in are_sums and counts_requests):
        raise Error(SUMS)
    return job.with_columns(["rows=requests"])


def _votes(job: Job, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema(
        {
            "settled": pa.string(),
            "note": pa.string(),
            "are_sums": pa.bool_(),
            "failure": pa.string(),
        }
    )
    as_requests = job.with_columns(["rows=requests"])
    with job.unpacked() as (reader, _), as_requests.unpacked() as (reader_of_requests, _):
        for batch in batches:
            rows = job.encode(batch)
            vote: dict[str, object]
            try:
                settled, note, are_sums = reader.survey(rows)
                if are_sums:
                    settled, note, _ = reader_of_requests.survey(rows)
                vote = {"settled": settled, "note": note, "are_sums": are_sums}
            except Error as error:
                vote = {"failure": str(error)}
            yield pa.RecordBatch.from_pylist([vote], schema)


def _proved(settled: str | None, note: str | None) -> list[str]:
    """Without a note on the input count, a batch had no cached tokens to show what it includes."""
    keys = ["dates", "decimals", "empty", *(["prompt", "uncached"] if note else [])]
    return [pair for pair in (settled or "").split(",") if pair.partition("=")[0] in keys]


def _refuse_contradictions(pairs: set[str]) -> None:
    if {"dates=dmy", "dates=mdy"} <= pairs:
        raise Error(
            "some dates of the DataFrame have the day first, and some the month. Give "
            'columns={"dates": "dmy"} or "mdy"'
        )
    for key, _, header in (pair.partition("=") for pair in pairs):
        if key == "prompt" and f"uncached={header}" in pairs:
            raise Error(
                f"`{header}` includes the cached tokens in some rows of the DataFrame, and not in "
                f'others. Give columns={{"prompt": "{header}"}} if it should, or '
                f'columns={{"uncached": "{header}"}} if not, or read the two kinds of rows apart'
            )
