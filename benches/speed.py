#!/usr/bin/env python3
"""Times cachereplay beside ccusage, and prints the figures of docs/performance.md.

It needs npm, GNU time, the real logs in ../shared, and 3 GB under target/ (14 GB with --large).
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import corpus

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
WORK = ROOT / "target/bench"
RELEASE = ROOT / "target/release/cachereplay"
PEER = "ccusage@20.0.24"


@dataclass
class Job:
    command: list[str | Path]
    env: dict[str, str] = field(default_factory=dict)
    walls: list[float] = field(default_factory=list)
    cpu: float = 0
    mib: float = 0
    output: bytes = b""

    def run(self) -> None:
        report = WORK / "time"
        env = {"PATH": os.environ["PATH"], "HOME": str(WORK / "home"), **self.env}
        timed: list[str | Path] = ["time", "-o", report, "-f", "%U %S %M", *self.command]
        start = time.perf_counter()
        self.output = subprocess.run(timed, env=env, capture_output=True, check=True).stdout
        self.walls.append(time.perf_counter() - start)
        user, system, kib = map(float, report.read_text().split())
        self.cpu, self.mib = user + system, max(self.mib, kib / 1024)

    @property
    def seconds(self) -> float:
        """The median, without the run that warmed the page cache."""
        return statistics.median(self.walls[1:])

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib:.0f} MiB"


def program_to_time(given: Path | None) -> Path:
    """Without one, it builds the release."""
    if given is None:
        subprocess.run(["cargo", "build", "--release"], cwd=ROOT, check=True)
    return (given or RELEASE).resolve()


def ours(words: str, logs: Path, program: Path = RELEASE, **env: str) -> Job:
    return Job([program, *words.split(), logs], env)


def peer(agent: str, **env: str) -> Job:
    def install(to: Path) -> None:
        subprocess.run(["npm", "install", "--prefix", to, PEER], check=True, capture_output=True)

    binary = next(corpus.made(WORK / "peer", install).glob("node_modules/@ccusage/*/bin/ccusage"))
    binary.chmod(0o755)
    return Job([binary, agent, "daily", "--offline", "--json"], env)


def race(runs: int, *jobs: Job) -> None:
    """In turns, so that all meet the same machine."""
    for _ in range(runs + 1):
        for job in jobs:
            job.run()


def against_peer(runs: int, name: str, other: Job, jobs: dict[str, Job]) -> None:
    race(runs, other, *jobs.values())
    for work, job in jobs.items():
        print(
            f"| {work}, {name} | {job} | ccusage: {other} | {other.seconds / job.seconds:.2f}x as fast |"
        )
    tokens = sum(json.loads(jobs["cost"].output)["totals"]["tokens"].values())
    theirs = json.loads(other.output)["totals"]["totalTokens"]
    print(f"| tokens, {name} | {tokens:,} | ccusage: {theirs:,} | {tokens - theirs:+,} |")


def against_base(runs: int, program: Path, name: str, words: str, logs: Path, base: Path) -> None:
    job, other = ours(words, logs, program), ours(words, base, program)
    race(runs, job, other)
    ratios = f"{job.seconds / other.seconds:.1f}x the time, {job.mib / other.mib:.1f}x the memory"
    print(f"| {words.split()[0]}, {name} | {job} | {other} | {ratios} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--large", action="store_true", help="also ten times the corpus")
    parser.add_argument(
        "--program", type=Path, help="time this program: build nothing, and skip `cargo bench`"
    )
    args = parser.parse_args()
    runs: int = args.runs
    program = program_to_time(args.program)
    beside = partial(against_base, runs, program)
    claude = corpus.replicated(SHARED, WORK, "claude-code/projects", 12)
    codex = corpus.replicated(SHARED, WORK, "codex/sessions", 12)
    cost, report = "cost --json", f"report -o {WORK.relative_to(ROOT)}/report.html"
    os.chdir(ROOT)

    print("| Work | cachereplay | Beside | Result |\n|---|---|---|---|")
    jobs = {"cost": ours(cost, claude, program), "report": ours(report, claude, program)}
    against_peer(runs, "Claude Code", peer("claude", CLAUDE_CONFIG_DIR=str(claude.parent)), jobs)
    jobs = {"cost": ours(cost, codex, program)}
    against_peer(runs, "Codex", peer("codex", CODEX_HOME=str(codex.parent)), jobs)

    one_file = corpus.made(WORK / "one.jsonl", partial(corpus.join, claude))
    short, long = (
        corpus.made(WORK / f"session-{n}.jsonl", partial(corpus.write, corpus.long_session(n)))
        for n in (10_000, 100_000)
    )
    for words in (cost, report):
        beside("one file against many", words, one_file, claude)
        beside("a session of 100,000 requests against 10,000", words, long, short)
        if args.large:
            large = corpus.replicated(SHARED, WORK, "claude-code/projects", 120)
            beside("ten times the corpus", words, large, claude)

    calls = corpus.made(WORK / "calls.jsonl", partial(corpus.write, corpus.request_log(20, 120)))
    one_core = ours("replay --json", calls, program, RAYON_NUM_THREADS="1")
    grid = ours("compare --provider anthropic,openai --ttl 5m,1h", claude, program)
    race(runs, one_core)
    race(1, grid)
    rate = calls.stat().st_size / 1e6 / one_core.seconds
    print(f"| replay, a request log on one core | {one_core} | | {rate:.0f} MB/s |")
    print(
        f"| compare, a grid | {grid} | | {grid.cpu / grid.seconds:.1f} cores busy |\n", flush=True
    )
    if not args.program:
        # With other features, this would replace the release program by one that lacks them.
        subprocess.run(["cargo", "bench", "-q", "--bench", "replay", "--", claude], check=True)


if __name__ == "__main__":
    main()
