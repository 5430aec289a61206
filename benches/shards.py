#!/usr/bin/env python3
"""Sets answers from shards beside those of one replay, and prints the table of docs/scale.md.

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


def answers(program: Path, logs: Path, shard_calls: int) -> tuple[Any, dict[str, float]]:
    """The report, and the cost of each strategy, provider and TTL option."""

    def answer(command: str) -> Any:
        job = speed.ours(f"{command} --json --shard-calls {shard_calls}", logs, program)
        job.run()
        return json.loads(job.output)

    report = answer("report")
    costs = {row["strategy"]: row["usd"] for row in report["strategies"]["rows"]}
    costs |= {row["provider"]: row["usd"] for row in report["providers"]["rows"]}
    for client in answer("ttl")["clients"]:
        for option in client["options"]:
            costs[f"{option['name']} in {client['client']} {client['ttls']}"] = option["usd"]
    return report, costs


def worst(errors: dict[str, float], among: set[str]) -> str:
    key = max(sorted(among), key=lambda it: abs(errors[it]))
    return f"{errors[key]:+.2%} (`{key.split()[0]}`)"


def print_rows(program: Path, name: str, logs: Path, *sizes: int) -> None:
    whole, true_costs = answers(program, logs, sys.maxsize)
    for shard_calls in sizes:
        sharded, costs = answers(program, logs, shard_calls)
        errors = {key: costs[key] / usd - 1 for key, usd in true_costs.items() if usd}
        elsewhere = {row["provider"] for row in whole["providers"]["rows"]}
        lost = sharded["waste"]["lost_usd"] - whole["waste"]["lost_usd"]
        cells = [
            name,
            f"{whole['requests']:,}",
            f"{shard_calls:,}",
            "equal" if sharded["cost"] == whole["cost"] else "DIFFERENT",
            worst(errors, errors.keys() - elsewhere),
            worst(errors, errors.keys() & elsewhere),
            f"{lost / whole['waste']['lost_usd']:+.2%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, help="use this program, and build none")
    program = speed.program_to_time(parser.parse_args().program)
    real = corpus.real(speed.SHARED, speed.WORK)
    table = corpus.made(speed.WORK / f"fleet-{ROWS}.csv", partial(fleet.write_csv, ROWS))
    write_returning = partial(fleet.write_csv, ROWS, returns=0.2)
    returning = corpus.made(speed.WORK / f"fleet-returning-{ROWS}.csv", write_returning)
    print("| Traffic | Requests | Shard | Billed | Worst option | Worst provider | Lost to misses |")
    print("|---|--:|--:|---|---|---|--:|")
    print_rows(program, "Real logs of Claude Code", real / "claude-code", 1_000)
    print_rows(program, "Real logs of five agents", real, 1_000)
    print_rows(program, "A synthetic table of 200 tenants", table, 100_000, 10_000)
    print_rows(program, "The same, where a fifth of the pauses last days", returning, 100_000, 10_000)


if __name__ == "__main__":
    main()
