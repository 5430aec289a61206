"""Writes three synthetic requests to each of three Parquet files, in the types that real tables have.

pip install pyarrow
python tests/data/make_parquet.py
"""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

TIMES = [datetime(2026, 6, 13, 10, minute, tzinfo=UTC) for minute in (1, 2, 12)]
MODEL = "claude-sonnet-4-6"
READS = (0, 5000, 0)
WRITES = (5000, 1200, 6400)
SESSION = UUID("0a1b2c3d-0000-4000-8000-00000000000f")


def flat() -> dict[str, object]:
    return {
        "tags": pa.array([{"team": "shop"}] * 3),
        "output_tokens": pa.array([100, 100, 100], pa.int16()),
        "timestamp": pa.array(TIMES, pa.timestamp("us", "Europe/Paris")),
        "session_id": pa.array([7, 7, 7]),
        "model": pa.array([MODEL] * 3).dictionary_encode(),
        "input_tokens": pa.array([10, 10, 10], pa.uint32()),
        "cache_read_tokens": pa.array([None, 5000.0, 0.0]),
        "cache_write_tokens": pa.array(map(Decimal, WRITES), pa.decimal128(38, 9)),
    }


def nested() -> dict[str, object]:
    cached = [
        [("cache_read_tokens", read)] * (read > 0) + [("cache_write_tokens", write)]
        for read, write in zip(READS, WRITES, strict=True)
    ]
    call = {"model": MODEL, "usage": {"uncached_tokens": 10, "output_tokens": 100}}
    return {
        "timestamp": pa.array(TIMES, pa.timestamp("ms")),
        "session": pa.array([SESSION.bytes] * 3, pa.uuid()),
        "call": pa.array([call] * 3),
        "details": pa.array(cached, pa.map_(pa.string(), pa.uint64())),
    }


def spend_logs() -> dict[str, object]:
    usages = [
        [("cache_read_input_tokens", read), ("cache_creation_input_tokens", write)]
        for read, write in zip(READS, WRITES, strict=True)
    ]
    metadata = pa.struct([("usage_object", pa.map_(pa.string(), pa.int64()))])
    return {
        "request_id": pa.array([f"msg_{call}" for call in range(3)]),
        "call_type": pa.array(["anthropic_messages"] * 3),
        "startTime": pa.array(TIMES, pa.timestamp("ns")),
        "model": pa.array([MODEL] * 3),
        "session_id": pa.array([SESSION.bytes] * 3, pa.uuid()),
        "prompt_tokens": pa.array([10 + r + w for r, w in zip(READS, WRITES, strict=True)]),
        "completion_tokens": pa.array([100] * 3, pa.int32()),
        "request_tags": pa.array([["shop", None], [], None]),
        "metadata": pa.array([{"usage_object": usage} for usage in usages], metadata),
    }


def main() -> None:
    folder = Path(__file__).parent
    pq.write_table(pa.table(flat()), folder / "usage.parquet")
    pq.write_table(pa.table(nested()), folder / "nested.parquet", row_group_size=2)
    pq.write_table(pa.table(spend_logs()), folder / "spend-logs.parquet", row_group_size=2)


if __name__ == "__main__":
    main()
