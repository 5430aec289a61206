"""Reads LiteLLM's and genai-prices' data into entries of the project's price file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

Json = dict[str, Any]
# One `[[price]]` of a price file, without its `models`. docs/prices.md describes the keys.
Entry = dict[str, Any]

LITELLM_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "read": "cache_read_input_token_cost",
    "read_marked": "explicit_cache_read_input_token_cost",
    "write_short": "cache_creation_input_token_cost",
}
GENAI_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "read": "cache_read_mtok",
    "write_short": "cache_write_mtok",
    "write_long": "cache_write_1h_mtok",
}
GENAI_TIERS = {"batch": "batch", "fast": "fast", "priority": "fast", "ultrafast": "ultrafast"}


@dataclass
class Offer:
    """What one seller charges for one model, earliest price first."""

    seller: str
    spelling: str
    history: list[Entry]


def rounded(number: float) -> float:
    """Drops the noise of floating point, and keeps whole picodollars a token."""
    return round(float(number), 6)


def litellm_offers(table: Json) -> Iterator[Offer]:
    for spelling, model in table.items():
        ranges = model.get("tiered_pricing") or [model]
        usd = litellm_rates(model) or litellm_rates(ranges[0])
        if model.get("mode") in ("chat", "responses") and usd:
            entry = {
                "usd": usd,
                "long_context": litellm_long_context(model),
                "off_peak": litellm_off_peak(model),
                "window": int(model.get("max_input_tokens") or 0),
            } | litellm_factors(model)
            entry = {key: value for key, value in entry.items() if value}
            yield Offer(model["litellm_provider"], spelling, [entry])


def litellm_rates(model: Json) -> Json | None:
    # A write cost of 0 means no surcharge, so a rate of 0 is left out like a missing one.
    usd = {ours: model[key] for ours, key in LITELLM_RATES.items() if model.get(key)}
    for ttl in ("1hr", "12hr"):
        if rate := model.get(f"cache_creation_input_token_cost_above_{ttl}"):
            usd["write_long"] = rate
    if "input" not in usd or "output" not in usd:
        return None
    return {kind: rounded(rate * 1e6) for kind, rate in usd.items()}


def litellm_long_context(model: Json) -> list[Json]:
    tiers = [
        (tier["range"][0], tier["input_cost_per_token"], tier["output_cost_per_token"])
        for tier in model.get("tiered_pricing", [])[1:]
    ]
    for key, rate in model.items():
        if size := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            output = model.get(f"output_cost_per_token{size[1]}", model["output_cost_per_token"])
            tiers.append((int(size[2]) * 1000, rate, output))
    return [
        {"over": int(over), "input": rounded(prompt * 1e6), "output": rounded(output * 1e6)}
        for over, prompt, output in sorted(tiers)
    ]


def litellm_off_peak(model: Json) -> Json | None:
    discount = model.get("off_peak_pricing")
    if not discount:
        return None
    when = []
    for window in discount.get("windows") or [discount]:
        hours = window.get("hours_utc", [])
        hours = [hours] if isinstance(hours, str) else hours
        lists = {"days": window.get("weekdays"), "hours": [h for h in hours if h != "00:00-00:00"]}
        when.append({key: value for key, value in lists.items() if value})
    factor = discount["input_cost_per_token"] / model["input_cost_per_token"]
    return {"factor": rounded(factor), "when": when}


def litellm_factors(model: Json) -> Json:
    def factor(key: str, tier: str) -> float | None:
        rate = model.get(f"{key}_{tier}")
        return round(rate / model[key], 3) if rate and model.get(key) else None

    prompt = LITELLM_RATES["input"]
    read = LITELLM_RATES["read"]
    special = model.get("provider_specific_entry", {})
    batch = factor(prompt, "batches") or factor(prompt, "flex")
    batch_read = factor(read, "batches") or factor(read, "flex")
    return {
        "batch": batch,
        "batch_read": batch_read if batch_read != batch else None,
        "fast": special.get("fast") or factor(prompt, "priority"),
        "ultrafast": factor(prompt, "ultrafast"),
        "regional": special.get("us")
        or model.get("regional_processing_uplift_multiplier_us")
        or model.get("regional_endpoint_uplift_multiplier"),
    }


def genai_offers(providers: list[Json]) -> Iterator[Offer]:
    for provider in providers:
        for model in provider["models"]:
            prices = model["prices"]
            dated = prices if isinstance(prices, list) else [{"prices": prices}]
            # genai-prices cannot say on which days an hour is dearer. LiteLLM can, and has those.
            if any("start_time" in price.get("constraint", {}) for price in dated):
                continue
            history = [entry for price in dated if (entry := genai_entry(price))]
            if history and len(history) == len(dated):
                shared = genai_factors(model.get("price_variants", []), history)
                if window := model.get("context_window"):
                    shared["window"] = window
                yield Offer(provider["id"], model["id"], [entry | shared for entry in history])


def genai_rate(price: Any, size: int = 0) -> float:
    """The rate for a prompt that is just over `size`, of a price that may have tiers."""
    if not isinstance(price, dict):
        return rounded(price)
    begun = [tier["price"] for tier in price["tiers"] if tier["start"] <= size]
    return rounded(begun[-1] if begun else price["base"])


def genai_entry(dated: Json) -> Entry | None:
    prices = dated["prices"]
    usd = {ours: genai_rate(prices[key]) for ours, key in GENAI_RATES.items() if prices.get(key)}
    if not usd.get("input") or not usd.get("output"):
        return None
    entry: Entry = {"usd": usd}
    if start := dated.get("constraint", {}).get("start_date"):
        entry["from"] = date.fromisoformat(str(start))
    if isinstance(prices["input_mtok"], dict):
        entry["long_context"] = [
            {
                "over": tier["start"],
                "input": rounded(tier["price"]),
                "output": genai_rate(prices["output_mtok"], tier["start"]),
            }
            for tier in prices["input_mtok"]["tiers"]
        ]
    return entry


def genai_factors(variants: list[Json], history: list[Entry]) -> Json:
    factors = {}
    for variant in variants:
        start = variant.get("constraint", {}).get("start_date", date.min)
        usd = in_force(history, date.fromisoformat(str(start)))["usd"]
        for tier in variant["when"].values():
            if tier in GENAI_TIERS and (price := variant["prices"].get("input_mtok")):
                factors[GENAI_TIERS[tier]] = round(genai_rate(price) / usd["input"], 3)
    return factors


def begun_by(history: list[Entry], day: date) -> list[Entry]:
    return [entry for entry in history if entry.get("from", date.min) <= day] or history[:1]


def in_force(history: list[Entry], day: date) -> Entry:
    return begun_by(history, day)[-1]
