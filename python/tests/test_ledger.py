"""The ledger, in each library that takes Arrow."""

import subprocess
import sys

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import cachereplay

from .support import command, sample

AGENT = sample("coding-agent")


def test_it_is_the_table_that_export_writes() -> None:
    since = cachereplay.read(AGENT).cost(by="day")["groups"][1]["key"]
    command("export", AGENT, "--since", since, "--ttl", "1h", "-o", "ledger.parquet")
    exported = pyarrow.parquet.read_table("ledger.parquet")
    table = pyarrow.table(cachereplay.read(AGENT, since=since).ledger(ttl="1h"))
    table.validate(full=True)
    assert table.to_pylist() == exported.to_pylist()


def test_pandas_and_polars_add_it_up_to_the_bill() -> None:
    logs = cachereplay.read(AGENT)
    ledger, totals = logs.ledger(), logs.cost()["totals"]
    for frame in (pandas.DataFrame.from_arrow(ledger), polars.DataFrame(ledger)):
        assert len(frame) == len(ledger) == totals["requests"]
        assert frame["read"].sum() == totals["tokens"]["read"]
        assert frame["usd"].sum() == pytest.approx(totals["usd"])


def test_its_warnings_are_given() -> None:
    with pytest.warns(cachereplay.Warning) as caught:
        cachereplay.read(AGENT).ledger(provider="openai")
    assert "tokenizer" in [getattr(each.message, "code", None) for each in caught]


def test_a_table_of_sums_with_its_own_headers_has_a_cost_but_no_ledger() -> None:
    with open("usage.csv", "w") as table:
        table.write("When,Engine,Fresh,Said\n2026-06-01T10:00Z,claude-sonnet-4-6,1000000,0\n")
    columns = {"time": "When", "model": "Engine", "uncached": "Fresh", "output": "Said"}
    with pytest.warns(cachereplay.Warning):
        logs = cachereplay.read("usage.csv", columns=columns)
    # Sonnet 4.6 costs $3 for a million tokens.
    assert logs.cost()["totals"]["usd"] == 3
    with pytest.raises(cachereplay.Error, match="needs a row for each request"):
        logs.ledger()


def test_the_package_imports_no_other() -> None:
    others = {"anthropic", "openai", "httpx", "httpx2", "pandas", "polars", "pyarrow", "pydantic"}
    script = f"import sys, cachereplay; sys.exit(len({others} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", script], check=True)
