#!/usr/bin/env python3
"""Times `report` on Spark with two executors of 2 GiB, beside the command on the same files.

It uses the installed package, which should be a release build with the extra `spark`. It needs
Linux, Java 17, GNU time, and about 250 bytes under target/ for each call.
"""

import argparse
import json
import os
import sys
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import corpus
import fleet
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pyspark
from pyspark.sql import SparkSession
from speed import WORK, Job

import cachereplay.spark

CALLS_IN_PART = 1_000_000
EXECUTOR_MIB = 2_048
# The rest of an executor's memory is for the JVM itself and for its Python worker.
HEAP_MIB = 768
MIB = 1 << 20


def write_parts(calls: int, folder: Path) -> None:
    """Each part is a month of its own, with its own sessions."""
    folder.mkdir(exist_ok=True)
    for number, first in enumerate(range(0, calls, CALLS_IN_PART)):
        table = fleet.table(min(CALLS_IN_PART, calls - first), seed=number + 1)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        later = pa.scalar(number * fleet.MONTH_MILLIS, pa.duration("ms"))
        columns["timestamp"] = pc.add(columns["timestamp"], later)
        for name in ("session_id", "request_id"):
            columns[name] = pc.binary_join_element_wise(columns[name], str(number), "-")
        pyarrow.parquet.write_table(pa.table(columns), folder / f"part-{number:04}.parquet")


def start(home: Path) -> SparkSession:
    # Executors work in a folder under Spark's home, which is therefore not the installed one.
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    (home / "RELEASE").touch()
    (home / "events").mkdir()
    os.environ.update(
        HOME=str(home),
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(home),
        SPARK_LOCAL_DIRS=str(home / "local"),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
    )
    settings = {
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC",
        "spark.driver.memory": "512m",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(home / "events"),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.rolling.enabled": "false",
        "spark.executor.extraJavaOptions": "-XX:+UseSerialGC",
        "spark.executor.memory": f"{HEAP_MIB}m",
        "spark.log.level": "error",
        "spark.sql.shuffle.partitions": "32",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master(f"local-cluster[2,1,{EXECUTOR_MIB}]")
    return builder.config(map=dict(settings)).getOrCreate()


class Memory(threading.Thread):
    """The peak of the resident memory of each executor's processes together, and of the driver's."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peaks: dict[str, int] = defaultdict(int)

    def run(self) -> None:
        while True:
            now: dict[str, int] = defaultdict(int)
            for owner, resident in self.tree(str(os.getpid()), "the driver's Python"):
                now[owner] += resident
            for owner, resident in now.items():
                self.peaks[owner] = max(self.peaks[owner], resident)
            time.sleep(0.2)

    def tree(self, pid: str, owner: str) -> Iterator[tuple[str, int]]:
        process = Path("/proc", pid)
        # A process or a thread may end while it is being read.
        with suppress(OSError):
            words = (process / "cmdline").read_text().split("\0")
            if "--executor-id" in words:
                owner = f"executor {words[words.index('--executor-id') + 1]}"
            elif "org.apache.spark.deploy.SparkSubmit" in words:
                owner = "the driver's JVM"
            yield owner, int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            for thread in (process / "task").iterdir():
                with suppress(OSError):
                    for child in (thread / "children").read_text().split():
                        yield from self.tree(child, owner)


def print_stages(events: Path) -> None:
    """Those that took a second or more."""
    steps = ["Scan parquet", "Window", "HashAggregate", "MapInArrow", "FlatMapGroupsInArrow"]
    print("\n| Stage | Steps | Tasks | Wall | In tasks | Shuffled |\n|---|---|---|---|---|---|")
    for line in events.read_text().splitlines():
        event = json.loads(line)
        if event["Event"] != "SparkListenerStageCompleted":
            continue
        stage = event["Stage Info"]
        metrics = {it["Name"]: it["Value"] for it in stage["Accumulables"]}
        busy = int(metrics.get("internal.metrics.executorRunTime", 0)) / 1e3
        shuffled = int(metrics.get("internal.metrics.shuffle.write.bytesWritten", 0)) / MIB
        wall = (stage["Completion Time"] - stage["Submission Time"]) / 1e3
        scopes = " ".join(it.get("Scope", "") for it in stage["RDD Info"])
        names = ", ".join(step for step in steps if step in scopes)
        if wall >= 1:
            figures = f"{wall:.0f} s | {busy:.0f} s | {shuffled:.0f} MiB"
            print(f"| {stage['Stage ID']} | {names} | {stage['Number of Tasks']} | {figures} |")


def differences(ours: Any, theirs: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in sorted((ours.keys() | theirs.keys()) - {"warnings"}):
            yield from differences(ours.get(name), theirs.get(name), f"{key}.{name}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(pair[0], pair[1], f"{key}[{place}]")
    elif ours != theirs:
        yield key, ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20_000_000)
    calls = parser.parse_args().calls
    parts = WORK / f"fleet-parts-{calls}"
    if not parts.exists():
        # In another process, so that this one's memory is the driver's alone.
        maker = Process(target=corpus.made, args=(parts, partial(write_parts, calls)))
        maker.start()
        maker.join()
    warnings.simplefilter("ignore", cachereplay.Warning)

    memory = Memory()
    memory.start()
    with TemporaryDirectory(dir=WORK) as home:
        spark = start(Path(home))
        began = time.perf_counter()
        logs = cachereplay.spark.read(spark.read.parquet(str(parts)), timezone="UTC")
        cut = time.perf_counter()
        report = logs.report()
        ended = time.perf_counter()
        kept = sum(it.stat().st_size for it in Path(home).glob("local/**/rdd_*")) / MIB
        spark.stop()
        peaks = dict(memory.peaks)
        print(f"{logs}: read {cut - began:.0f} s, report {ended - cut:.0f} s")
        print(f"The shards take {kept:.0f} MiB on the executors' disks")
        for owner, resident in sorted(peaks.items()):
            print(f"Peak memory of {owner}: {resident / MIB:.0f} MiB")
        print_stages(next(Path(home, "events").glob("app-*")))

    words = ["report", "--json", "--timezone", "UTC"]
    same_package = {"PYTHONPATH": str(Path(cachereplay.__file__).parents[1])}
    peer = Job([sys.executable, "-m", "cachereplay", *words, parts], same_package)
    peer.run()
    print(f"\nThe command on the same files: {peer.walls[0]:.0f} s, {peer.mib:.0f} MiB")
    expected = json.loads(peer.output)
    different = list(differences(dict(report), expected))
    print(f"{len(different)} figures differ from the command's")
    for key, ours, theirs in different[:20]:
        print(f"  {key}: {ours!r} on Spark, {theirs!r} by the command")
    if report["cost"]["totals"] != expected["cost"]["totals"]:
        sys.exit("the billed totals differ")
    if any(size > EXECUTOR_MIB * MIB for owner, size in peaks.items() if "executor" in owner):
        sys.exit(f"an executor took more than {EXECUTOR_MIB} MiB")


if __name__ == "__main__":
    main()
