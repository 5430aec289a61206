"""What several tests need."""

import json
import subprocess
import warnings
from pathlib import Path
from typing import Any

import anthropic

import cachereplay

from .biller import Json
from .stand_in import CLAUDE, KEY, StandIn

ROOT = Path(__file__).parents[2]
BINARY = ROOT / "target/debug/cachereplay"
LOG = Path("calls.jsonl")
POLICY = "Always be kind to the customer. " * 200
QUESTION: Any = [{"role": "user", "content": "Where is my refund?"}]
CALL: Json = {
    "model": CLAUDE,
    "max_tokens": 100,
    "system": POLICY,
    "messages": QUESTION,
    "cache_control": {"type": "ephemeral"},
}


def command(*arguments: str | Path, program: Path = BINARY) -> subprocess.CompletedProcess[str]:
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def sample(name: str) -> Path:
    return ROOT / "datasets" / f"{name}.jsonl"


def claude(server: StandIn, recorder: cachereplay.Recorder) -> anthropic.Anthropic:
    http_client = recorder.attach(anthropic.DefaultHttpxClient())
    return anthropic.Anthropic(base_url=server.url, api_key=KEY, http_client=http_client)


def logged() -> list[Json]:
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


def billed() -> Json:
    """The totals of the log, of which every line must be good."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cachereplay.Warning)
        totals: Json = cachereplay.read(LOG, strict=True).cost()["totals"]
    return totals
