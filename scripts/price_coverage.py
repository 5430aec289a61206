#!/usr/bin/env python3
"""Measures how many models of pi-ai's catalogue cachereplay prices, and how often the two agree.

Each model with a list price and a cache is billed, under the catalogue's own spelling, for one
synthetic request of each kind of token. docs/prices.md has the command and the result.
"""

import argparse
import json
import subprocess
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from math import isclose
from pathlib import Path
from typing import Any

TOKENS = 10_000
# A Wednesday, at an hour that is not off peak anywhere.
TIME = "2026-12-23T02:00:00Z"
USAGE_KEYS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cacheRead": "cache_read_input_tokens",
}


def catalogue(package: Path) -> Iterator[dict[str, Any]]:
    with tarfile.open(package) as archive:
        for member in archive:
            path = Path(member.name)
            if path.match("dist/providers/data/[!.]*.json") and (file := archive.extractfile(member)):
                for models in json.load(file).values():
                    for model in models.values():
                        is_chat = model.get("type", "chat") == "chat"
                        if is_chat and model["cost"]["input"] > 0 and model["cost"]["cacheRead"] > 0:
                            yield model


def our_rates(command: Path, spelling: str) -> dict[str, float] | None:
    """Dollars per million tokens of each kind, or None if the model has no price."""
    with tempfile.TemporaryDirectory() as home:
        log = Path(home, "calls.jsonl")
        calls = [
            {
                "timestamp": TIME,
                "session": kind,
                "request": {"model": spelling, "messages": [{"role": "user", "content": kind}]},
                "response": {"id": kind, "usage": {"input_tokens": 0, key: TOKENS}},
            }
            for kind, key in USAGE_KEYS.items()
        ]
        log.write_text("".join(f"{json.dumps(call)}\n" for call in calls))
        # An empty home keeps the user's own price file out of the measurement.
        words = [str(command.resolve()), "cost", str(log), "--by", "session", "--json"]
        result = json.loads(subprocess.check_output(words, env={"HOME": home}))
    if result["totals"]["unpriced"]:
        return None
    return {row["key"]: row["usd"] * 1e6 / TOKENS for row in result["rows"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the built cachereplay")
    parser.add_argument("package", type=Path, help="pi-ai's .tgz, from `npm pack`")
    args = parser.parse_args()

    models = list(catalogue(args.package))
    spellings = sorted({model["id"] for model in models})
    with ThreadPoolExecutor(2) as pool:
        rates = dict(zip(spellings, pool.map(lambda one: our_rates(args.command, one), spellings)))
    counts: dict[str, Counter[str]] = {}
    for model in models:
        ours = rates[model["id"]]
        agrees = ours is not None and all(
            isclose(ours[kind], model["cost"][kind], rel_tol=0.01) for kind in USAGE_KEYS
        )
        if not agrees:
            theirs = {kind: model["cost"][kind] for kind in USAGE_KEYS}
            print(f"{model['provider']} {model['id']}: ours {ours}, pi-ai's {theirs}")
        for group in (model["provider"], "all"):
            count = counts.setdefault(group, Counter())
            count.update(models=1, priced=int(ours is not None), agree=int(agrees))
    for group, count in sorted(counts.items(), key=lambda item: item[1]["models"]):
        print(f"{group:24} {count['models']:5} models {count['priced']:5} priced {count['agree']:5} agree")


if __name__ == "__main__":
    main()
