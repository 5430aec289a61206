"""Tests of the refresh on synthetic sources: `python3 -m unittest discover -s scripts`."""

import tomllib
import unittest
from datetime import date

from price_sources import Json
from refresh_prices import by_model, refresh, render

JUNE = date(2026, 6, 1)
JULY = date(2026, 7, 1)


def litellm(usd: float, seller: str = "openai", **more: float) -> Json:
    """A model whose output costs five times its input, and a read a tenth."""
    per_token = usd / 1e6
    return {
        "litellm_provider": seller,
        "mode": "chat",
        "input_cost_per_token": per_token,
        "output_cost_per_token": per_token * 5,
        "cache_read_input_token_cost": per_token / 10,
        **more,
    }


def genai(seller: str, name: str, *history: tuple[str | None, float]) -> list[Json]:
    prices = [
        {"prices": {"input_mtok": usd, "output_mtok": usd * 5, "cache_read_mtok": usd / 10}}
        | ({"constraint": {"start_date": start}} if start else {})
        for start, usd in history
    ]
    return [{"id": seller, "models": [{"id": name, "prices": prices}]}]


class Refresh(unittest.TestCase):
    def setUp(self) -> None:
        self.file: Json = {"price": []}

    def run_on(
        self, day: date, ours: Json, theirs: list[Json] | None = None, corrections: str = ""
    ) -> list[str]:
        """Refreshes the table through its text, and returns the report."""
        table, report = refresh(self.file, ours, theirs or [], tomllib.loads(corrections), day)
        self.file = tomllib.loads(render(table, f"sources of {day}", day))
        return report

    def entries(self, name: str) -> list[Json]:
        return by_model(self.file["price"]).get(name, [])

    def history(self, name: str) -> list[tuple[date | None, float]]:
        return [(entry.get("from"), entry["usd"]["input"]) for entry in self.entries(name)]

    def test_a_new_price_follows_the_old_one_and_is_reported_once(self) -> None:
        self.run_on(JUNE, {"gpt-9": litellm(2)})
        report = self.run_on(JULY, {"gpt-9": litellm(3)})
        self.assertEqual(self.history("gpt-9"), [(None, 2), (JULY, 3)])
        added = "+ gpt-9 { from = 2026-07-01, usd = { input = 3, output = 15, read = 0.3 } }"
        self.assertEqual(report, [added])
        self.assertEqual(self.run_on(date(2026, 8, 1), {"gpt-9": litellm(3)}), [])

    def test_a_source_dates_a_change_and_announces_the_next(self) -> None:
        self.run_on(JUNE, {"gpt-9": litellm(2)})
        dated = genai("openai", "gpt-9", (None, 2), ("2026-06-15", 3), ("2027-01-01", 4))
        self.run_on(JULY, {"gpt-9": litellm(3)}, dated)
        expected = [(None, 2), (date(2026, 6, 15), 3), (date(2027, 1, 1), 4)]
        self.assertEqual(self.history("gpt-9"), expected)

    def test_a_dropped_model_keeps_its_price_source_and_date(self) -> None:
        self.run_on(JUNE, {"gpt-9": litellm(2)})
        self.run_on(JULY, {})
        self.run_on(date(2026, 8, 1), {})
        [entry] = self.entries("gpt-9")
        self.assertEqual((entry["source"], entry["checked"]), ("sources of 2026-06-01", JUNE))

    def test_a_correction_wins_and_the_disagreement_is_reported(self) -> None:
        corrections = """
            price = [{ models = ["gpt-9"], usd = { input = 7, output = 8 } }]
            set = [{ models = ["gpt-*"], tokenizer = 1.3 }]
        """
        report = self.run_on(JUNE, {"gpt-9": litellm(2)}, corrections=corrections)
        expected = {"usd": {"input": 7, "output": 8}, "tokenizer": 1.3}
        self.assertEqual(self.entries("gpt-9"), [expected])
        self.assertTrue(report[-1].startswith("? gpt-9: our correction"))

    def test_a_hosts_price_and_a_disputed_one_carry_a_note(self) -> None:
        sources = {
            "groq/gpt-9": litellm(9, "groq"),
            "gpt-9": litellm(2),
            "groq/open-1": litellm(1, "groq"),
            "gpt-free": litellm(0),
        }
        self.run_on(JUNE, sources, genai("openai", "gpt-9", (None, 4)))
        self.assertEqual(self.history("gpt-9"), [(None, 2)])
        self.assertEqual(self.entries("gpt-9")[0]["note"], "genai-prices has $4 in and $20 out")
        self.assertEqual(self.entries("open-1")[0]["note"], "the price at Groq")
        self.assertEqual(self.entries("gpt-free"), [])

    def test_an_alias_follows_the_newest_of_its_family(self) -> None:
        sources = {"gpt-9-sol": litellm(2), "gpt-9.1-sol": litellm(3), "gpt-9.2-luna": litellm(1)}
        self.run_on(JUNE, sources, genai("openrouter", "~openai/gpt-sol-latest", (None, 2)))
        self.assertEqual(self.history("gpt-sol-latest"), [(None, 3)])

    def test_tiers_and_regions_become_factors(self) -> None:
        tiers = {
            "input_cost_per_token_flex": 1e-6,
            "cache_read_input_token_cost_flex": 2e-7,
            "input_cost_per_token_ultrafast": 6e-6,
        }
        sources = {
            "gpt-9": litellm(2, "openai", **tiers),
            "global.openai.gpt-9": litellm(2, "bedrock_converse"),
            "us.openai.gpt-9": litellm(2.2, "bedrock_converse"),
        }
        self.run_on(JUNE, sources)
        [entry] = self.entries("gpt-9")
        del entry["usd"]
        self.assertEqual(entry, {"batch": 0.5, "batch_read": 1, "ultrafast": 3, "regional": 1.1})
