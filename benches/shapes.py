#!/usr/bin/env python3
"""Times every command on synthetic traffic of awkward shapes, at one size and at ten times that.

It needs GNU time and 1 GB under target/. A command whose work follows its input takes about ten
times as long on the larger one.
"""

import argparse
import csv
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import corpus
from speed import WORK, Job, program_to_time, race

Row = dict[str, object]

MARKER = {"cache_control": {"type": "ephemeral"}}
GPT = "gpt-4.1"
# Made-up words, so many that two tenants' prompts have no line in common.
WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in "aeiou" for c in ("n", "ra", "st", "lo")]
COMMANDS: dict[str, list[str | Path]] = {
    "cost": [],
    "ttl": [],
    "context": [],
    "explain": [],
    "compare": [],
    "optimize": [],
    "report": ["-o", WORK / "shape.html"],
    "replay": [],
    "validate": [],
    "layers": [],
    "export": ["-o", WORK / "shape.csv"],
    "check": ["--forbid", "instructions_last"],
}


def at(seconds: float) -> str:
    return (corpus.START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")


def text(seed: str, lines: int) -> str:
    """About 20 tokens a line."""
    chance = random.Random(seed)
    return "\n".join(" ".join(chance.choices(WORDS, k=16)) for _ in range(lines))


def automatic_usage(read: int, new: int) -> Row:
    details = {"cached_tokens": read // 128 * 128}
    return {"input_tokens": read + new, "input_tokens_details": details, "output_tokens": 20}


def chain(calls: int) -> Iterator[Row]:
    """One conversation of short turns that the server keeps, so that a line has only what is new."""
    for n in range(calls):
        body: Row = {"model": GPT, "instructions": "Be brief.", "input": text(f"turn {n}", 1)}
        if n:
            body["previous_response_id"] = f"resp_{n - 1}"
        response = {"id": f"resp_{n}", "usage": automatic_usage(40 * n, 40)}
        yield {"timestamp": at(20 * n), "request": body, "response": response}


def chat(n: int, seconds: float, system: str, turn: int, read: int, written: int) -> Row:
    """A turn of chat number `n`, marked after its system prompt and at its end."""
    roles = ["user", "assistant"] * turn + ["user"]
    messages = [{"role": it, "content": text(f"{n} {k}", 1)} for k, it in enumerate(roles)]
    blocks = [{"type": "text", "text": system, **MARKER}]
    return {
        "timestamp": at(seconds),
        "session": f"s{n}",
        "request": {"model": corpus.MODEL, "system": blocks, "messages": messages, **MARKER},
        "response": {"id": f"msg_{n}_{turn}", "usage": corpus.usage(read, written)},
    }


def tenants(calls: int, preamble: int = 0, clock: bool = False) -> Iterator[Row]:
    """Each tenant has a system prompt of its own, after `preamble` shared lines, and one chat."""
    for n in range(calls // 2):
        own = f"{text('preamble', preamble)}\n{text(f'tenant {n}', 60 - preamble)}".lstrip()
        for turn in range(2):
            seconds = n / 10 + 30 * turn
            system = f"The time is {at(seconds)}.\n{own}" if clock else own
            read = 1_220 if turn and not clock else 0
            line = chat(n, seconds, system, turn, read, 1_220 + 40 * turn - read)
            yield {**line, "project": f"tenant-{n}", "user": f"user-{n}"}


def tool_sets(calls: int) -> Iterator[Row]:
    """One system prompt, after tools of which each chat has one of its own."""
    system = text("system", 60)
    for n in range(calls // 2):
        tools = [{"name": name, "description": text(name, 2)} for name in ("search", f"tool_{n}")]
        for turn in range(2):
            line = chat(n, n / 10 + 30 * turn, system, turn, 1_300 * turn, 40 if turn else 1_300)
            assert isinstance(line["request"], dict)
            yield {**line, "request": {**line["request"], "tools": tools}}


def burst(calls: int, model: str) -> Iterator[Row]:
    """Calls with one system prompt, which all start before the first has answered."""
    system = text("system", 60)
    for n in range(calls):
        line = chat(n, n / calls, system, 0, 0, 1_220)
        if model == GPT:
            line["request"] = {"model": GPT, "instructions": system, "input": text(f"{n}", 1)}
            line["response"] = {"id": f"resp_{n}", "usage": automatic_usage(0, 1_220)}
        yield line


def row(n: int, seconds: float, model: str, read: int, new: int) -> Row:
    usage = corpus.usage(read, new)
    if model == GPT:
        usage = {"prompt_tokens": read + new, "cached_tokens": read, "completion_tokens": 20}
    return {"timestamp": at(seconds), "request_id": f"req_{n}", "model": model, **usage}


def burst_table(calls: int, model: str) -> Iterator[Row]:
    """The same as a table. A tenth of the calls found the system prompt cached."""
    for n in range(calls):
        read = 2_048 if n % 10 == 9 else 0
        yield {"session_id": f"s{n}", **row(n, n / calls, model, read, 2_200 + n % 500 - read)}


def sessions(calls: int, turns: int, heads: int, named: bool = True) -> Iterator[Row]:
    """Conversations that begin a second apart, each with one of so many system prompts."""
    chance = random.Random(1)
    for n in range(calls // turns):
        head = 2_000 + n % heads
        read, size = head if n >= heads else 0, head
        names = {"session_id": f"s{n}", "project": f"tenant-{n % heads}"} if named else {}
        for turn in range(turns):
            size += chance.randrange(100, 1_500)
            yield {**names, **row(n * turns + turn, n + 40 * turn, corpus.MODEL, read, size - read)}
            read = size


def long_table(calls: int) -> Iterator[Row]:
    """One session of short turns, whose cache expires every 50 calls."""
    for n in range(calls):
        read = 2_000 + 40 * (n - 1) if n % 50 else 0
        seconds = 20 * n + 600 * (n // 50)
        yield {"session_id": "s", **row(n, seconds, corpus.MODEL, read, 2_000 + 40 * n - read)}


def write_table(rows: Iterable[Row], to: Path) -> None:
    with to.open("w", newline="") as out:
        writer = csv.writer(out)
        for number, cells in enumerate(rows):
            if number == 0:
                writer.writerow(cells)
            writer.writerow(cells.values())


@dataclass
class Shape:
    lines: Callable[[int], Iterable[Row]]
    suffix: str
    # In the smaller input.
    calls: int

    def made(self, name: str, calls: int) -> Path:
        write = write_table if self.suffix == "csv" else corpus.write
        path = WORK / f"shapes/{name}-{calls}.{self.suffix}"
        return corpus.made(path, partial(write, self.lines(calls)))


SHAPES = {
    "chain": Shape(chain, "jsonl", 1_000),
    "chain-table": Shape(long_table, "csv", 2_000),
    "tenants": Shape(tenants, "jsonl", 1_000),
    "tenants-preamble": Shape(partial(tenants, preamble=40), "jsonl", 1_000),
    "tenants-clock": Shape(partial(tenants, clock=True), "jsonl", 1_000),
    "tenants-table": Shape(lambda calls: sessions(calls, 4, calls // 8), "csv", 10_000),
    "tool-sets": Shape(tool_sets, "jsonl", 1_000),
    "burst": Shape(partial(burst, model=corpus.MODEL), "jsonl", 2_000),
    "burst-automatic": Shape(partial(burst, model=GPT), "jsonl", 2_000),
    "burst-table": Shape(partial(burst_table, model=corpus.MODEL), "csv", 10_000),
    "burst-table-automatic": Shape(partial(burst_table, model=GPT), "csv", 10_000),
    "no-sessions": Shape(partial(sessions, turns=8, heads=3, named=False), "csv", 10_000),
    "short-sessions": Shape(partial(sessions, turns=2, heads=3), "csv", 10_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, help="time this, and build nothing")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--runs", type=int, default=1)
    args = parser.parse_args()
    program = program_to_time(args.program)

    print("| Shape | Calls |", " | ".join(args.commands), "|")
    print("|---" * (len(args.commands) + 2) + "|")
    results: dict[tuple[str, str], tuple[float, Job]] = {}
    for name in args.shapes:
        shape = SHAPES[name]
        calls = round(shape.calls * args.scale)
        logs = [shape.made(name, size) for size in (calls, 10 * calls)]
        cells = []
        for command in args.commands:
            if command == "layers" and shape.suffix == "csv":
                # A table holds no prompts.
                cells.append("")
                continue
            small, large = (Job([program, command, *COMMANDS[command], log]) for log in logs)
            race(args.runs, small, large)
            ratio = large.seconds / small.seconds
            results[name, command] = ratio, large
            cells.append(f"{ratio:.1f}")
        print(f"| {name} | {calls:,} to {10 * calls:,} |", " | ".join(cells), "|", flush=True)

    (name, command), (ratio, job) = max(results.items(), key=lambda it: it[1][0])
    print(f"\nThe worst is `{command}` on {name}: {ratio:.1f} times as long ({job}).")
    for (name, command), (_, job) in results.items():
        if name.startswith("chain") and command == "report":
            print(f"`report` on the larger {name}: {job}.")


if __name__ == "__main__":
    main()
