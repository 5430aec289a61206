"""A Spark cluster of two executor processes on this machine, and synthetic traffic for it."""

import json
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

from .biller import Biller, Json

MODEL = "claude-sonnet-4-6"
# 2026-06-01T00:00:00Z.
START = 1_780_272_000


@contextmanager
def two_executors(folder: Path) -> Iterator[SparkSession]:
    # Executors work in a folder under Spark's home, which is therefore not the installed one.
    for part in ("bin", "jars", "python"):
        (folder / part).symlink_to(Path(pyspark.__file__).with_name(part))
    (folder / "RELEASE").touch()
    environment = {
        "HOME": folder,
        "SPARK_HOME": folder,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": folder / "local",
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
    }
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.executor.memory": "640m",
        "spark.log.level": "off",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "700",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, str(value))
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        spark = builder.config(map=dict(settings)).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


def support_chats(sessions: int) -> list[Json]:
    """Lines of a request log, in time order. Every fourth chat has a clock in its system prompt."""
    draw = random.Random(1)
    calls = []
    for chat in range(sessions):
        now = START + draw.uniform(0, 3 * 86_400)
        messages: list[Json] = []
        for turn in range(draw.randint(1, 7)):
            # Single letters make the fewest bytes for the 1,024 tokens that a cache asks for.
            policy = ("a b c d e f g h i j " * 5 + "\n") * 22
            clock = f"Current time: {_iso(now)}\n" if chat % 4 == 0 else ""
            marker = {"type": "ephemeral"}
            system = [{"type": "text", "text": clock + policy, "cache_control": marker}]
            question = f"Question {turn} of chat {chat}. " + "why " * draw.randint(5, 40)
            messages = [*messages, {"role": "user", "content": question}]
            body = {"model": MODEL, "system": system, "messages": messages, "cache_control": marker}
            calls.append((now, chat, body))
            messages = [*messages, {"role": "assistant", "content": "so " * 20}]
            now += draw.choice([20, 45, 90, 400]) + draw.random()
    biller = Biller()
    return [
        {
            "timestamp": _iso(now),
            "session": f"chat-{chat}",
            "project": f"shop-{chat % 3}",
            "request": body,
            "response": {"id": f"msg_{number:020}", "usage": biller.bill(body, now, output=20)},
        }
        for number, (now, chat, body) in enumerate(sorted(calls, key=lambda call: call[0]))
    ]


def write_lines(path: Path, lines: list[Json]) -> Path:
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")
