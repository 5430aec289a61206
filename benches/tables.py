#!/usr/bin/env python3
"""Times cachereplay beside DuckDB on a synthetic fleet's usage table, as CSV and as Parquet.

It needs duckdb, numpy, pyarrow, GNU time, and 150 MB under target/ (1.6 GB with --large).
"""

import argparse
import json
import os
import statistics
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import corpus
import fleet
from speed import ROOT, WORK, Job, ours, program_to_time, race

WRITERS = {"CSV": fleet.write_csv, "Parquet": fleet.write_parquet}
REPORT = f"report -o {WORK.relative_to(ROOT)}/report.html"

QUERY = """
import json, sys, time
import duckdb
database = duckdb.connect()
database.execute("set enable_progress_bar = false")
start = time.perf_counter()
sums = database.execute(f'''
    select model, count(*), sum(input_tokens), sum(cache_read_input_tokens),
        sum(cache_creation_input_tokens), sum(output_tokens)
    from '{sys.argv[1]}' group by model
''').fetchall()
print(json.dumps({"seconds": time.perf_counter() - start, "sums": sorted(sums)}))
"""


@dataclass
class DuckDb(Job):
    """It also times its query alone, without starting Python and loading DuckDB."""

    queries: list[float] = field(default_factory=list)

    def run(self) -> None:
        super().run()
        self.queries.append(json.loads(self.output)["seconds"])

    @property
    def query_seconds(self) -> float:
        return statistics.median(self.queries[1:])

    def __str__(self) -> str:
        return f"DuckDB: {self.query_seconds:.2f} s for the query; its process {super().__str__()}"


def usage_table(kind: str, rows: int) -> Path:
    return corpus.made(WORK / f"fleet-{rows}.{kind.lower()}", partial(WRITERS[kind], rows))


def sums_by_model(cost: Job) -> list[list[str | int]]:
    kinds = ["uncached", "read", "write_short", "output"]
    return sorted(
        [group["key"], group["requests"], *(group["tokens"][kind] for kind in kinds)]
        for group in json.loads(cost.output)["groups"]
    )


def against_duckdb(runs: int, program: Path, kind: str, rows: int) -> None:
    table = usage_table(kind, rows)
    peer = DuckDb([sys.executable, "-c", QUERY, table])
    jobs = {
        "cost": ours("cost --json --by model", table, program),
        "report": ours(REPORT, table, program),
    }
    race(runs, peer, *jobs.values())
    if sums_by_model(jobs["cost"]) != json.loads(peer.output)["sums"]:
        sys.exit(f"{table}: cachereplay's sums are not DuckDB's")
    for work, job in jobs.items():
        ratio = f"{job.seconds / peer.query_seconds:.1f}x the query's time"
        print(f"| {work}, {rows:,} rows of {kind} | {job} | {peer} | {ratio} |", flush=True)


def tenfold(runs: int, program: Path, kind: str, rows: int) -> None:
    job, base = (ours(REPORT, usage_table(kind, count), program) for count in (10 * rows, rows))
    race(runs, job, base)
    work = f"report, {10 * rows:,} rows of {kind} against {rows:,}"
    print(f"| {work} | {job} | {base} | {job.seconds / base.seconds:.1f}x the time |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--large", action="store_true", help="also ten times the rows")
    parser.add_argument("--program", type=Path, help="time this one, and build none")
    args = parser.parse_args()
    program = program_to_time(args.program)
    os.chdir(ROOT)

    print("| Work | cachereplay | Beside | Result |\n|---|---|---|---|")
    for kind in WRITERS:
        against_duckdb(args.runs, program, kind, args.rows)
    if args.large:
        for kind in WRITERS:
            tenfold(min(args.runs, 2), program, kind, args.rows)


if __name__ == "__main__":
    main()
