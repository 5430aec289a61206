#!/usr/bin/env python3
"""Refreshes src/price/table.toml from the installed LiteLLM and genai-prices packages.

It prints what changed. docs/prices.md says how to run it.
"""

import argparse
import importlib
import importlib.metadata
import json
import tomllib
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from price_choice import Table, choose, undated
from price_sources import Entry, Json, begun_by, genai_offers, in_force, litellm_offers

SCRIPTS = Path(__file__).resolve().parent
TABLE = SCRIPTS.parent / "src/price/table.toml"
CORRECTIONS = SCRIPTS / "price_corrections.toml"
HEADER = """\
# US dollars per million tokens. docs/prices.md describes the format.
# scripts/refresh_prices.py writes this file; make changes in scripts/price_corrections.toml.
# The product finds a model by its line, so each entry keeps to one line, in order of name.
# The figures come from LiteLLM and genai-prices, under the MIT licence: see docs/prices.md.
version = 1
"""
KEYS = (
    "models from usd input output read read_marked write_short write_long long_context off_peak "
    "batch batch_read fast ultrafast regional window tokenizer note source checked"
)
ORDER = {key: place for place, key in enumerate(KEYS.split())}


def refresh(
    old: Json, litellm: Json, genai: list[Json], corrections: Json, today: date
) -> tuple[Table, list[str]]:
    """The new table, and the lines that say what changed and what needs a look."""
    before = by_model(old["price"])
    aliases = corrections.get("aliases", [])
    offered = choose(list(litellm_offers(litellm)), list(genai_offers(genai)), aliases, today)
    table = {
        name: extended(before.get(name, []), history, today) for name, history in offered.items()
    }
    # Old logs still name the models that the sources have dropped.
    for name in before.keys() - table.keys():
        last_seen = {"source": old["source"], "checked": old["checked"]}
        table[name] = [last_seen | entry for entry in before[name]]
    doubts = list(correct(table, offered, corrections, today))
    report = [*changes(before, table), *(f"? {doubt}" for doubt in doubts)]
    return table, report


def by_model(entries: list[Entry]) -> Table:
    table: Table = {}
    for entry in entries:
        for name in entry["models"]:
            table.setdefault(name, []).append({k: v for k, v in entry.items() if k != "models"})
    return table


def correct(table: Table, offered: Table, corrections: Json, today: date) -> Iterator[str]:
    """Applies our corrections, and says where the sources disagree with one."""
    for name, history in by_model(corrections.get("price", [])).items():
        if name in offered:
            ours = in_force(history, today)["usd"]
            theirs = in_force(offered[name], today)["usd"]
            if any(ours.get(kind) != rate for kind, rate in theirs.items()):
                yield f"{name}: our correction has {ours}, the sources {theirs}"
        table[name] = history
    for name, listed in corrections.get("same", {}).items():
        if name not in offered:
            table[name] = table[listed]
    for pattern, changes in by_model(corrections.get("set", [])).items():
        names = [name for name in table if fnmatchcase(name, pattern)]
        if not names:
            yield f"{pattern}: our correction matches no model"
        for name in names:
            for change in changes:
                table[name] = [entry | change for entry in table[name]]


def extended(known: list[Entry], offered: list[Entry], today: date) -> list[Entry]:
    """Our history with the offered price after it, so that a new price erases no older one."""
    past = begun_by(known, today)
    offered_past = begun_by(offered, today)
    if not past:
        return offered
    *earlier, last = past
    if len(offered_past) > len(past) and any(is_same(last, entry) for entry in offered_past):
        return offered
    current = undated(offered_past[-1])
    if is_same(last, current) or last.get("from") == today:
        # A source forgets the tiers of an old model, but old logs still have them.
        current = only(last, "from", "batch", "fast", "ultrafast", "regional") | current
    else:
        earlier.append(last)
        # A change that no source dates is dated on the day that it was seen.
        stated = offered_past[-1].get("from", date.min)
        current["from"] = stated if stated > last.get("from", date.min) else today
    # A source gives only today's factors, so earlier prices gain those that they lack.
    factors = only(current, "batch_read", "ultrafast", "regional")
    return [*(factors | entry for entry in earlier), current, *offered[len(offered_past) :]]


def only(entry: Entry, *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key in keys}


def is_same(entry: Entry, other: Entry) -> bool:
    """Whether two entries have one price. A rate that only one of them states is no change."""
    shared = entry["usd"].keys() & other["usd"].keys()
    is_same_rate = all(entry["usd"][kind] == other["usd"][kind] for kind in shared)
    return is_same_rate and entry.get("long_context") == other.get("long_context")


def changes(before: Table, after: Table) -> Iterator[str]:
    for name, history in sorted(after.items()):
        old = before.get(name, [])
        yield from (f"- {name} {inline(entry)}" for entry in old if entry not in history)
        yield from (f"+ {name} {inline(entry)}" for entry in history if entry not in old)


def inline(value: Any) -> str:
    """A value as TOML on one line."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: ORDER.get(key, -1))
        return "{ " + ", ".join(f"{key} = {inline(value[key])}" for key in keys) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, float):
        return f"{value:f}".rstrip("0").rstrip(".")
    return json.dumps(value) if isinstance(value, str) else str(value)


def render(table: Table, source: str, today: date) -> str:
    lines = [
        f"{inline({'models': [name]} | entry)},\n"
        for name, history in sorted(table.items())
        for entry in history
    ]
    return f"{HEADER}source = {inline(source)}\nchecked = {today}\nprice = [\n{''.join(lines)}]\n"


def as_json(value: Any) -> Any:
    """genai-prices' Python objects in the shape of its JSON, which its package does not hold."""
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "__dict__"):
        fields = vars(value).items()
        return {key: as_json(item) for key, item in fields if item is not None and key[0] != "_"}
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="show the changes, write nothing")
    dry_run = parser.parse_args().dry_run

    # Importing LiteLLM would fetch a newer table from the network, so only its file is read.
    package = importlib.metadata.distribution("litellm")
    path = package.locate_file("litellm/model_prices_and_context_window_backup.json")
    litellm = json.loads(Path(str(path)).read_bytes())
    genai = as_json(importlib.import_module("genai_prices.data").providers)
    genai_version = importlib.metadata.version("genai-prices")
    source = f"LiteLLM {package.version} and genai-prices {genai_version}"

    today = datetime.now(UTC).date()
    old = tomllib.loads(TABLE.read_text(encoding="utf-8"))
    corrections = tomllib.loads(CORRECTIONS.read_text(encoding="utf-8"))
    table, report = refresh(old, litellm, genai, corrections, today)
    print(*report, f"{len(table)} models, from {source}", sep="\n")
    if not dry_run:
        TABLE.write_text(render(table, source, today), encoding="utf-8")


if __name__ == "__main__":
    main()
