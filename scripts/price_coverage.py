#!/usr/bin/env python3
"""Measures how many models of pi-ai's catalogue cachereplay prices, and how often the two agree.

Each model with a list price and a cache is billed, under the catalogue's own spelling, for one
synthetic request. docs/prices.md has the command and the result.
"""

import argparse
import json
import subprocess
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from math import isclose
from pathlib import Path
from typing import Any

TOKENS = 10_000
# A Wednesday, at an hour that is not off peak anywhere.
TIME = "2026-12-23T02:00:00Z"
USAGE = {"input_tokens": TOKENS, "output_tokens": TOKENS, "cache_read_input_tokens": TOKENS}
# pi-ai's names for the kinds of token, and ours.
KINDS = {"input": "uncached", "output": "output", "cacheRead": "read"}


def catalogue(package: Path) -> Iterator[dict[str, Any]]:
    with tarfile.open(package) as archive:
        for member in archive:
            is_provider = Path(member.name).match("dist/providers/data/[!.]*.json")
            if is_provider and (file := archive.extractfile(member)):
                for models in json.load(file).values():
                    yield from filter(has_price_and_cache, models.values())


def has_price_and_cache(model: dict[str, Any]) -> bool:
    cost = model["cost"]
    return bool(model.get("type", "chat") == "chat" and cost["input"] > 0 and cost["cacheRead"] > 0)


def our_rates(command: Path, spellings: set[str]) -> dict[str, dict[str, float]]:
    """Dollars per million tokens of each kind, for the spellings that have a price."""
    calls = [
        {
            "timestamp": TIME,
            "session": spelling,
            "request": {"model": spelling, "messages": [{"role": "user", "content": "Hi"}]},
            "response": {"usage": USAGE},
        }
        for spelling in spellings
    ]
    # An empty home keeps the user's own price file out of the measurement.
    with tempfile.TemporaryDirectory() as home:
        log = Path(home, "calls.jsonl")
        log.write_text("".join(f"{json.dumps(call)}\n" for call in calls))
        words = [str(command.resolve()), "cost", str(log), "--by", "session", "--json"]
        run = subprocess.run(words, env={"HOME": home}, capture_output=True, check=True)
    return {
        group["key"]: {
            kind: round(group["usd_by_kind"][ours] * 1e6 / TOKENS, 6)
            for kind, ours in KINDS.items()
        }
        for group in json.loads(run.stdout)["groups"]
        if not group["unpriced"]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the built cachereplay")
    parser.add_argument("package", type=Path, help="pi-ai's .tgz, from `npm pack`")
    args = parser.parse_args()

    models = list(catalogue(args.package))
    rates = our_rates(args.command, {model["id"] for model in models})
    counts: dict[str, Counter[str]] = {}
    for model in models:
        ours = rates.get(model["id"], {})
        theirs = {kind: model["cost"][kind] for kind in KINDS}
        agrees = all(isclose(ours.get(kind, -1), theirs[kind], rel_tol=0.01) for kind in theirs)
        if not agrees:
            print(f"{model['provider']} {model['id']}: ours {ours or None}, pi-ai's {theirs}")
        for group in (model["provider"], "all"):
            count = counts.setdefault(group, Counter())
            count.update(models=1, priced=int(bool(ours)), agree=int(agrees))
    for group, count in sorted(counts.items(), key=lambda item: item[1]["models"]):
        print(f"{group:24}", *(f"{number:5} {what}" for what, number in count.items()))


if __name__ == "__main__":
    main()
