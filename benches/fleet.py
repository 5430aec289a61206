"""A synthetic fleet's usage table: a month of calls by many tenants, with a 5-minute cache."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

Whole = NDArray[np.int64]

MODELS = ["claude-sonnet-4-6", "claude-haiku-4-5", "claude-opus-4-6"]
TENANTS = 200
MEAN_TURNS = 8
# 2026-06-01T00:00:00Z.
START_MILLIS = 1_780_272_000_000
DAY_MILLIS = 86_400_000
MONTH_MILLIS = 30 * DAY_MILLIS
TTL_MILLIS = 300_000
# An entry can be read once the reply that wrote it begins.
LATENCY_MILLIS = 1_000
# Haiku 4.5 and Opus 4.6 cache nothing shorter than 4,096 tokens.
SHORTEST_SYSTEM_PROMPT = 4_200
TOKENS_AFTER_MARKER = 3


def session_lengths(rows: int, random: np.random.Generator) -> Whole:
    """They add up to `rows`."""
    ends = np.cumsum(random.geometric(1 / MEAN_TURNS, rows))
    return np.diff(ends[ends < rows], prepend=0, append=rows)


def running_sums(values: Whole, first: Whole) -> Whole:
    """Each row's sum since `first`, the first row of its session."""
    sums: Whole = np.cumsum(values)
    return sums - sums[first] + values[first]


def finds_system_prompt(tenant: Whole, millis: Whole) -> NDArray[np.bool_]:
    """Whether calls of its tenant have kept the system prompt cached until each call."""
    order = np.lexsort((millis, tenant))
    times = millis[order]
    is_cold = (np.diff(tenant[order], prepend=-1) != 0) | (np.diff(times, prepend=0) >= TTL_MILLIS)
    writer = np.maximum.accumulate(np.where(is_cold, np.arange(len(order)), 0))
    found = np.empty(len(order), np.bool_)
    found[order] = times - times[writer] >= LATENCY_MILLIS
    return found


def names(prefix: str, numbers: Whole) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def table(rows: int, seed: int = 1, returns: float = 0) -> pa.Table:
    """In time order. Each call marks its tenant's system prompt and the end of its history.

    The share `returns` of the pauses lasts two days on average.
    """
    random = np.random.default_rng(seed)
    turns = session_lengths(rows, random)
    session = np.repeat(np.arange(len(turns)), turns)
    first = np.repeat(np.cumsum(turns) - turns, turns)
    continues = np.arange(rows) > first
    tenant = np.repeat((random.zipf(1.5, len(turns)) - 1) % TENANTS, turns)

    # Half of the pauses are under 40 s, and one in fifteen outlasts the cache.
    pause = (1_000 * (2 + random.lognormal(3.6, 1.4, rows))).astype(np.int64) * continues
    opened = np.repeat(random.integers(0, MONTH_MILLIS, len(turns)), turns)
    if returns:
        is_away = continues & (random.random(rows) < returns)
        pause += random.exponential(2 * DAY_MILLIS, rows).astype(np.int64) * is_away
    millis = START_MILLIS + opened + running_sums(pause, first)

    output = random.integers(20, 400, rows)
    added = random.integers(50, 1_200, rows) + np.roll(output, 1) * continues
    system = SHORTEST_SYSTEM_PROMPT + 37 * tenant
    cached = system + running_sums(added, first)
    read = np.where(
        continues & (pause < TTL_MILLIS),
        cached - added,
        system * finds_system_prompt(tenant, millis),
    )
    columns = {
        "timestamp": pa.array(millis, pa.timestamp("ms", "UTC")),
        "session_id": names("sess-", session),
        "request_id": names("req_01", np.arange(rows) + 10**11),
        "model": pa.array(MODELS).take(tenant % len(MODELS)),
        "project": names("tenant-", tenant),
        "input_tokens": np.full(rows, TOKENS_AFTER_MARKER),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": cached - read,
        "output_tokens": output,
    }
    return pa.table(columns).take(np.argsort(millis, kind="stable"))


def write_csv(rows: int, path: Path, returns: float = 0) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(table(rows, returns=returns), path, options)


def write_parquet(rows: int, path: Path, returns: float = 0) -> None:
    pyarrow.parquet.write_table(table(rows, returns=returns), path)
