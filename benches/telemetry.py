#!/usr/bin/env python3
"""Times reading OTLP's JSON on one core, and prints the figures of docs/telemetry.md.

It needs GNU time, and 3 GB under target/.
"""

import argparse
import json
import os
import random
import subprocess
from collections.abc import Iterator
from functools import partial

import corpus
from speed import ROOT, WORK, ours, race

TURNS = 20
NANOS = 10**9


def attributes(values: dict[str, str | int]) -> list[object]:
    def typed(value: str | int) -> dict[str, str]:
        return {"stringValue": value} if isinstance(value, str) else {"intValue": str(value)}

    return [{"key": key, "value": typed(value)} for key, value in values.items()]


def spans(sessions: int, words: int) -> Iterator[object]:
    """A batch for each session. Each turn has a span, and in it a call with its whole prompt.

    A message has about so many `words`. With none, the calls have no prompts.
    """
    chance = random.Random(1)

    def text(count: int) -> list[dict[str, str]]:
        return [{"type": "text", "content": " ".join(chance.choices(corpus.WORDS, k=count))}]

    system = json.dumps(text(10 * words))
    for session in range(sessions):
        messages: list[object] = []
        turns: list[object] = []
        calls: list[object] = []
        for turn in range(TURNS):
            start = (int(corpus.START.timestamp()) + 60 * session + 20 * turn) * NANOS
            own, parent = (f"{chance.getrandbits(64):016x}" for _ in range(2))
            common = {
                "traceId": f"{chance.getrandbits(128):032x}",
                "startTimeUnixNano": str(start),
                "endTimeUnixNano": str(start + 3 * NANOS),
            }
            values: dict[str, str | int] = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "anthropic",
                "gen_ai.request.model": corpus.MODEL,
                "gen_ai.request.max_tokens": 1024,
                "gen_ai.response.model": corpus.MODEL,
                "gen_ai.response.id": f"msg_{chance.getrandbits(96):024x}",
                "server.address": "api.anthropic.com",
                "gen_ai.usage.input_tokens": 2_203 + 200 * turn,
                "gen_ai.usage.cache_read.input_tokens": 2_000 + 200 * turn,
                "gen_ai.usage.cache_write.input_tokens": 200,
                "gen_ai.usage.output_tokens": 20,
            }
            if words:
                messages.append({"role": "user", "parts": text(words)})
                values["gen_ai.system_instructions"] = system
                values["gen_ai.input.messages"] = json.dumps(messages)
                messages.append({"role": "assistant", "parts": text(words)})
                values["gen_ai.output.messages"] = json.dumps(messages[-1:])
            ids = {"spanId": own, "parentSpanId": parent}
            calls.append({**common, **ids, "name": "chat", "attributes": attributes(values)})
            named = attributes({"gen_ai.conversation.id": f"s{session}"})
            turns.append({**common, "spanId": parent, "name": "turn", "attributes": named})
        scopes = [
            {"scope": {"name": "opentelemetry.instrumentation.genai.anthropic"}, "spans": calls},
            {"scope": {"name": "application"}, "spans": turns},
        ]
        yield {"resourceSpans": [{"scopeSpans": scopes}]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs: int = parser.parse_args().runs
    subprocess.run(["cargo", "build", "--release"], cwd=ROOT, check=True)
    os.chdir(ROOT)
    print("| Spans | Calls | Size | `cost` | Rate |\n|---|--:|--:|--:|--:|")
    for title, sessions, words in [
        ("With prompts", 2_000, 100),
        ("The same calls with a tenth of the text", 2_000, 10),
        ("Without prompts", 40_000, 0),
    ]:
        write = partial(corpus.write, spans(sessions, words))
        path = corpus.made(WORK / f"otlp-{sessions}-{words}.jsonl", write)
        job = ours("cost --json", path, RAYON_NUM_THREADS="1")
        race(runs, job)
        calls = json.loads(job.output)["totals"]["requests"]
        size = path.stat().st_size / 1e6
        print(f"| {title} | {calls:,} | {size:,.0f} MB | {job} | {size / job.seconds:.0f} MB/s |")


if __name__ == "__main__":
    main()
