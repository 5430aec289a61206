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
# OpenRouter comes late, because it lists the cheapest of its many routes.
HOSTS = {
    "fireworks_ai": "Fireworks",
    "fireworks": "Fireworks",
    "together_ai": "Together",
    "together": "Together",
    "baseten": "Baseten",
    "groq": "Groq",
    "mistral": "Mistral",
    "bedrock_converse": "Bedrock",
    "cursor": "Cursor",
    "openrouter": "OpenRouter",
    "opencode_go": "OpenCode",
    "vercel_ai_gateway": "Vercel",
    "deepinfra": "DeepInfra",
    "novita": "Novita",
}
# Tokens alone do not price these models, or they are trials, or the product works out the variant.
LEFT_OUT = re.compile(
    r"audio|image|tts|realtime|live|embed|ocr|transcribe|search|banana"
    r"|experimental|beta|:(?!batch$)|\.ft-"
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


def choose(litellm: list[Offer], genai: list[Offer], aliases: list[str], today: date) -> Table:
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
    named = {plain_name(offer.spelling) for offer in in_order(litellm + genai, list(HOSTS))}
    add_aliases(table, [*named, *aliases], today)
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
    for offer in in_order(offers, list(MAKERS)):
        name = plain_name(offer.spelling)
        # A missing read price is a gap in the source, except at OpenAI, where it means no cache.
        is_whole = has_cache(offer) or offer.seller == "openai"
        if is_whole and re.match(MAKERS[offer.seller], name) and not LEFT_OUT.search(name):
            plain = table.setdefault(name, offer.history)
            snapshot = re.search(rf"{re.escape(name)}-20[\d-]+$", offer.spelling)
            if snapshot and plain[-1]["usd"]["input"] != offer.history[-1]["usd"]["input"]:
                table.setdefault(snapshot[0], offer.history)
    return table


def in_order(offers: list[Offer], sellers: list[str]) -> list[Offer]:
    """The sellers' offers outside Bedrock's regions, with short and so undated spellings first."""
    chosen = [
        offer
        for offer in offers
        if offer.seller in sellers and not re.match(r"(us|eu|apac)\.", offer.spelling)
    ]
    return sorted(chosen, key=lambda offer: (sellers.index(offer.seller), len(offer.spelling)))


def has_cache(offer: Offer) -> bool:
    return "read" in offer.history[-1]["usd"]


def distinct(history: list[Entry]) -> list[Entry]:
    """Drops the dates on which only a price that we leave out changed, such as that of a search."""
    changed = (new for old, new in pairwise(history) if undated(old) != undated(new))
    return [history[0], *changed]


def completed(entry: Entry, current: Entry) -> Entry:
    """A past or announced price, with what only today's price says in today's proportions."""
    scale = entry["usd"]["input"] / current["usd"]["input"]
    usd = {kind: rounded(rate * scale) for kind, rate in current["usd"].items()} | entry["usd"]
    factors = {key: value for key, value in current.items() if key != "long_context"}
    return entry | factors | {"usd": usd}


def add_hosted(table: Table, offers: list[Offer], today: date) -> None:
    for offer in filter(has_cache, in_order(offers, list(HOSTS))):
        name = plain_name(offer.spelling)
        # The product reads the hosts' many spellings of a Claude model as Anthropic's name.
        is_claude = "claude" in name and not name.endswith("-latest")
        has_batch_factor = "batch" in table.get(name.removesuffix(":batch"), [{}])[-1]
        if not (name in table or is_claude or has_batch_factor or LEFT_OUT.search(name)):
            note = f"the price at {HOSTS[offer.seller]}"
            table[name] = [undated(in_force(offer.history, today)) | {"note": note}]


def add_aliases(table: Table, aliases: list[str], today: date) -> None:
    """The sources are slow to move an alias on, so it follows the newest model of its family."""
    for alias in aliases:
        if alias not in table and (name := newest(table, alias)):
            table[alias] = [undated(in_force(table[name], today))]


def undated(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if key != "from"}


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
