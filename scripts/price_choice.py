"""Chooses one price history for each model from all that the sellers offer."""

import re
from datetime import date
from itertools import pairwise

from price_sources import Entry, Offer, in_force, rounded

Table = dict[str, list[Entry]]

# The makers, as either source calls them, and how the names of their own models begin.
MAKERS = {
    "anthropic": "claude",
    "openai": r"gpt-(?!oss)|chat|codex|o\d",
    "gemini": "gemini",
    "google": "gemini",
    "vertex_ai": "gemini",
    "vertex_ai-language-models": "gemini",
    "deepseek": "deepseek",
    "moonshot": "kimi",
    "moonshotai": "kimi",
    "dashscope": "qwen",
    "xai": "grok",
    "x-ai": "grok",
    "zai": "glm",
    "minimax": "minimax",
    "mistral": r"[a-z]+[sx]tral",
    "meta": "muse",
    "xiaomi_mimo": "mimo",
    "bedrock_converse": "nova|ergo",
    "cursor": "composer",
    "github_copilot": "mai",
}
# A model that its maker does not list takes its price from the first of these hosts that does.
HOSTS = {
    "openrouter": "OpenRouter",
    "fireworks_ai": "Fireworks",
    "fireworks": "Fireworks",
    "together_ai": "Together",
    "together": "Together",
    "baseten": "Baseten",
    "groq": "Groq",
    "mistral": "Mistral",
    "bedrock_converse": "Bedrock",
    "cursor": "Cursor",
    "opencode_go": "OpenCode",
    "vercel_ai_gateway": "Vercel",
    "deepinfra": "DeepInfra",
    "novita": "Novita",
}
# Tokens alone do not price these models, or the name is a variant that the product works out.
LEFT_OUT = re.compile(
    r"audio|image|tts|realtime|live|embed|ocr|transcribe|search|banana|experimental|beta|:|\.ft-"
    r"|^(claude|gpt|gemini|o\d).*-(fast|batch|low|medium|high)$"
)


def plain_name(spelling: str) -> str:
    """The name without its host or date. It agrees with src/model_name.rs."""
    name = spelling.lower().rsplit("/", 1)[-1]
    if bedrock := re.fullmatch(r"(?:[a-z-]+\.)?[a-z]+\.([a-z].*?)(?:-v\d:\d)?", name):
        name = bedrock[1]
    name = re.sub(r"-20\d{6}$|-20\d\d-\d\d-\d\d$", "", name)
    name = re.sub(r"^(claude.*\d.*)-(0|latest)$|^(grok-[\d.]+)-latest$", r"\1\3", name)
    return re.sub(r"(?<=\d)p(?=\d)", ".", name)


def choose(litellm: list[Offer], genai: list[Offer], today: date) -> Table:
    """Today's price is LiteLLM's, and genai-prices gives its history where the two agree."""
    current = listed_by_makers(litellm)
    dated = listed_by_makers(genai)
    table = dated | current
    for name in sorted(current.keys() & dated.keys()):
        ours = current[name][0]
        theirs = in_force(dated[name], today)
        if all(theirs["usd"].get(kind) == ours["usd"].get(kind) for kind in ("input", "output")):
            table[name] = distinct(
                [theirs | ours if one is theirs else completed(one, ours) for one in dated[name]]
            )
        else:
            other = "genai-prices has ${input:g} in and ${output:g} out".format(**theirs["usd"])
            table[name] = [ours | {"note": other}]
    add_hosted(table, litellm + genai, today)
    add_regions(table, litellm)
    for name, history in table.items():
        for entry in history:
            add_long_write(name, entry)
            if "latest" in name:
                entry["note"] = "an alias, whose model and price change"
    return table


def listed_by_makers(offers: list[Offer]) -> Table:
    table: Table = {}
    sellers = list(MAKERS)
    by_makers = [offer for offer in offers if offer.seller in MAKERS]
    # The shortest spelling is the undated, global one.
    for offer in sorted(by_makers, key=lambda one: (sellers.index(one.seller), len(one.spelling))):
        name = plain_name(offer.spelling)
        # A missing read price is a gap in the source, except at OpenAI, where it means no cache.
        is_whole = has_cache(offer) or offer.seller == "openai"
        if is_whole and re.match(MAKERS[offer.seller], name) and not LEFT_OUT.search(name):
            undated = table.setdefault(name, offer.history)
            snapshot = re.search(rf"{re.escape(name)}-20[\d-]+$", offer.spelling)
            if snapshot and undated[-1]["usd"]["input"] != offer.history[-1]["usd"]["input"]:
                table.setdefault(snapshot[0], offer.history)
    return table


def has_cache(offer: Offer) -> bool:
    return "read" in offer.history[-1]["usd"]


def distinct(history: list[Entry]) -> list[Entry]:
    """Drops the dates on which only a price that we leave out changed, such as that of a search."""
    changed = (new for old, new in pairwise(history) if old | {"from": 0} != new | {"from": 0})
    return [history[0], *changed]


def completed(entry: Entry, current: Entry) -> Entry:
    """A past or announced price, with what only today's price says in today's proportions."""
    scale = entry["usd"]["input"] / current["usd"]["input"]
    usd = {kind: rounded(rate * scale) for kind, rate in current["usd"].items()} | entry["usd"]
    factors = {key: value for key, value in current.items() if key != "long_context"}
    return entry | factors | {"usd": usd}


def add_hosted(table: Table, offers: list[Offer], today: date) -> None:
    by_makers = dict(table)
    hosts = list(HOSTS)
    hosted = [offer for offer in offers if offer.seller in HOSTS and has_cache(offer)]
    for offer in sorted(hosted, key=lambda one: (hosts.index(one.seller), len(one.spelling))):
        name = plain_name(offer.spelling)
        is_alias = name.endswith("-latest")
        # The product reads the hosts' many spellings of a Claude model as Anthropic's name.
        if name in table or LEFT_OUT.search(name) or ("claude" in name and not is_alias):
            continue
        if is_alias and (target := newest(by_makers, name)):
            # The sources are slow to move an alias on, so it follows the newest of its family.
            entry = dict(in_force(by_makers[target], today))
        else:
            entry = in_force(offer.history, today) | {"note": f"the price at {HOSTS[offer.seller]}"}
        entry.pop("from", None)
        table[name] = [entry]


def newest(table: Table, alias: str) -> str | None:
    """`claude-opus-5-5` for `claude-opus-latest`."""
    versions = {}
    for name in table:
        parts = re.fullmatch(r"([a-z-]+?)-[kmv]?(\d(?:[.-]\d\d?)?)((?:-[a-z]+)*)", name)
        if parts and f"{parts[1]}{parts[3]}-latest" == alias:
            versions[float(parts[2].replace("-", "."))] = name
    return versions[max(versions)] if versions else None


def add_regions(table: Table, litellm: list[Offer]) -> None:
    """LiteLLM states Vertex's regional factor, and lists Bedrock's regions as models apart."""
    by_spelling = {offer.spelling: offer.history[0] for offer in litellm}
    for spelling, offer in by_spelling.items():
        factor = offer.get("regional") if spelling.startswith("vertex_ai/gemini") else None
        if spelling.startswith("us.") and (everywhere := by_spelling.get(f"global{spelling[2:]}")):
            factor = round(offer["usd"]["input"] / everywhere["usd"]["input"], 3)
        if factor and factor != 1:
            for entry in table.get(plain_name(spelling), []):
                entry.setdefault("regional", factor)


def add_long_write(name: str, entry: Entry) -> None:
    """Where a source lacks it, OpenAI's 12h write is 2.5x input and Anthropic's 1h write 2x."""
    usd = entry["usd"]
    if "write_long" not in usd and usd.get("write_short", 0) > usd["input"]:
        for family, multiple in (("gpt", 2.5), ("claude", 2)):
            if name.startswith(family):
                entry["usd"] = usd | {"write_long": rounded(usd["input"] * multiple)}
