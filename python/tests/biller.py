"""Anthropic's cache and Sonnet 4.6's prices, written from the documentation.

It shares no code with the product, and counts tokens in a way of its own.
"""

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

MINIMUM_TOKENS = 1_024
MOST_MARKERS = 4
# A marker finds an entry that ends in its own block or in one of the 19 before it.
LOOKBACK = 20
SECONDS = {"5m": 300, "1h": 3_600}
USD_PER_MILLION = {"input": 3.0, "read": 0.30, "5m": 3.75, "1h": 6.0, "output": 15.0}


def tokens(text: str) -> int:
    """A token for each started four bytes of each word."""
    return sum((len(word) + 3) // 4 for word in text.split())


def blocks(body: Json) -> Iterator[tuple[str, Json]]:
    """Each block of a prompt, with its role."""
    contents = [("tool", body.get("tools", [])), ("system", body.get("system", []))]
    contents += [(message["role"], message["content"]) for message in body["messages"]]
    for role, content in contents:
        listed = [{"type": "text", "text": content}] if isinstance(content, str) else content
        yield from ((role, block) for block in listed)


class Biller:
    def __init__(self) -> None:
        self.usd = 0.0
        # The last use and the TTL of each prefix.
        self._entries: dict[int, tuple[float, int]] = {}

    def bill(self, body: Json, now: float, output: int) -> Json:
        """Charges for a call, and gives its usage as the Messages API reports it."""
        keys, sizes, markers = [0], [0], {}
        for role, block in blocks(body):
            bare = {key: value for key, value in block.items() if key != "cache_control"}
            text = bare.get("text", json.dumps(bare))
            keys.append(hash((keys[-1], role, text)))
            sizes.append(sizes[-1] + tokens(text))
            if "cache_control" in block:
                markers[len(keys) - 1] = block["cache_control"].get("ttl", "5m")
        if "cache_control" in body:
            markers[len(keys) - 1] = body["cache_control"].get("ttl", "5m")
        assert len(markers) <= MOST_MARKERS
        assert list(markers.values()) == sorted(markers.values()), "1h must come before 5m"
        markers = {end: ttl for end, ttl in markers.items() if sizes[end] >= MINIMUM_TOKENS}

        alive = [end for end, key in enumerate(keys) if now < sum(self._entries.get(key, ()))]
        found = [end for end in alive if any(0 <= at - end < LOOKBACK for at in markers)]
        hit = max(found, default=0)
        # A read renews every entry that it covers, and each later marker writes one.
        for end in alive:
            if end <= hit:
                self._entries[keys[end]] = now, self._entries[keys[end]][1]
        counts = {"read": sizes[hit], "5m": 0, "1h": 0, "output": output}
        cached = hit
        for end, ttl in markers.items():
            if end not in alive:
                self._entries[keys[end]] = now, SECONDS[ttl]
            if end > cached:
                counts[ttl] += sizes[end] - sizes[cached]
                cached = end
        counts["input"] = sizes[-1] - sizes[cached]

        self.usd += sum(count * USD_PER_MILLION[kind] for kind, count in counts.items()) / 1e6
        return {
            "input_tokens": counts["input"],
            "cache_read_input_tokens": counts["read"],
            "cache_creation_input_tokens": counts["5m"] + counts["1h"],
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": counts[ttl] for ttl in SECONDS},
            "output_tokens": output,
        }
