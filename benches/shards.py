#!/usr/bin/env python3
"""Sets reports from shards beside those of one replay, and prints the table of docs/scale.md.

It needs numpy, pyarrow, and the real logs in ../shared.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import corpus
import fleet
import speed

ROWS = 1_000_000


def report(program: Path, logs: Path, shard_calls: int) -> Any:
    job = speed.ours(f"report --json --shard-calls {shard_calls}", logs, program)
    job.run()
    return json.loads(job.output)


def simulated(report: Any) -> dict[str, float]:
    """The cost of each TTL option, strategy and provider."""
    costs = {row["strategy"]: row["usd"] for row in report["strategies"]["rows"]}
    costs |= {row["provider"]: row["usd"] for row in report["providers"]["rows"]}
    for client in report["ttl"]["clients"]:
        for option in client["options"]:
            costs[f"{option['name']} in {client['client']}, {client['ttls']}"] = option["usd"]
    return costs


def row(program: Path, name: str, logs: Path, shard_calls: int) -> str:
    whole, sharded = (report(program, logs, calls) for calls in (sys.maxsize, shard_calls))
    ours, theirs = simulated(sharded), simulated(whole)
    errors = {key: ours[key] / usd - 1 for key, usd in theirs.items() if usd}
    worst = max(errors, key=lambda key: abs(errors[key]))
    lost = sharded["waste"]["lost_usd"] / whole["waste"]["lost_usd"] - 1
    cells = [
        name,
        f"{whole['requests']:,}",
        f"{shard_calls:,}",
        "equal" if sharded["cost"] == whole["cost"] else "DIFFERENT",
        f"{errors[worst]:+.2%} (`{worst}`), of {len(errors)}",
        f"{lost:+.2%}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, help="use this program, and build none")
    program = speed.program_to_time(parser.parse_args().program)
    real = corpus.real(speed.SHARED, speed.WORK)
    table = corpus.made(speed.WORK / f"fleet-{ROWS}.csv", partial(fleet.write_csv, ROWS))
    write_returning = partial(fleet.write_csv, ROWS, returns=0.2)
    returning = corpus.made(speed.WORK / f"fleet-returning-{ROWS}.csv", write_returning)
    print("| Traffic | Requests | Shard | Billed | Worst simulated cost | Lost to misses |")
    print("|---|--:|--:|---|---|--:|")
    print(row(program, "Real logs of Claude Code", real / "claude-code", 1_000))
    print(row(program, "Real logs of five agents", real, 1_000))
    print(row(program, "A synthetic fleet's table", table, 100_000))
    print(row(program, "The same, with a fifth of the pauses lasting days", returning, 100_000))


if __name__ == "__main__":
    main()
