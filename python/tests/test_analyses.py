"""Each analysis gives what the command gives, in Python's ways."""

import copy
import json
import multiprocessing
import os
import pickle
import threading
import warnings
from datetime import date
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import pytest

import cachereplay

from .support import command, sample

AGENT, BOT = sample("coding-agent"), sample("support-bot")

ignoring_notes = pytest.mark.filterwarnings("ignore::cachereplay.Warning")


@ignoring_notes
@pytest.mark.parametrize(
    ("log", "words", "options"),
    [
        (AGENT, "report --anonymize", {"anonymize": True}),
        (AGENT, "cost", {}),
        (AGENT, "cost --by day,agent", {"by": ["day", "agent"]}),
        (AGENT, "ttl --by project", {"by": "project"}),
        (AGENT, "ttl --provider openai", {"provider": "openai"}),
        (AGENT, "context", {}),
        (AGENT, "validate", {}),
        (AGENT, "replay --ttl 1h --all", {"ttl": "1h", "all": True}),
        (AGENT, "replay --model claude-haiku-4-5", {"model": "claude-haiku-4-5"}),
        (AGENT, "compare --ttl 5m,1h", {"ttl": ["5m", "1h"]}),
        (BOT, "compare --strategy hermes,none", {"strategy": ["hermes", "none"]}),
        (BOT, "replay --strategy hermes", {"strategy": "hermes"}),
        (BOT, "replay --capacity 4000,90000", {"capacity": [4_000, 90_000]}),
        (BOT, "explain --all", {"all": True}),
        (BOT, "explain --session chat-01 --show-text", {"session": "chat-01", "show_text": True}),
        (BOT, "layers --show-text", {"show_text": True}),
        (BOT, "optimize --allow-freeze", {"allow_freeze": True}),
        (AGENT, "optimize --plannable", {"plannable": True}),
        (BOT, "check", {}),
        (BOT, "check --min-hit-rate 0.9 --max-usd 0.1", {"min_hit_rate": 0.9, "max_usd": 0.1}),
        (BOT, "check --forbid expired", {"forbid": "expired"}),
    ],
)
def test_a_result_is_the_commands(log: Path, words: str, options: dict[str, Any]) -> None:
    name, *flags = words.split()
    result = getattr(cachereplay.read(log), name)(**options)
    assert result == json.loads(command(name, log, *flags, "--json").stdout)
    assert f"{result}\n" == command(name, log, *flags).stdout


@ignoring_notes
def test_reading_takes_the_commands_filters() -> None:
    days = [group["key"] for group in cachereplay.read(AGENT).cost(by="day")["groups"]]
    day = date.fromisoformat(days[1])
    logs = cachereplay.read([AGENT], since=day, until=day, timezone="Asia/Tokyo", scope="session")
    flags = f"--since {day} --until {day} --timezone Asia/Tokyo --scope session --json".split()
    assert logs.replay() == json.loads(command("replay", AGENT, *flags).stdout)


@ignoring_notes
def test_a_provider_file_is_read_once_and_then_asked_for_by_name() -> None:
    Path("own.toml").write_text('version = 1\nname = "own"\nlike = ["anthropic"]\n')
    logs = cachereplay.read(BOT, providers="own.toml", billed_by="own")
    flags = ["--provider", "own.toml", "--json"]
    assert logs.validate() == json.loads(command("validate", BOT, *flags).stdout)
    assert logs.compare(provider="own")["rows"][0]["provider"] == "own"
    with pytest.raises(cachereplay.Error, match="to read"):
        logs.ttl(provider="own.toml")


@ignoring_notes
def test_two_recordings_are_compared() -> None:
    fixed = sample("support-bot-fixed")
    result = cachereplay.read(BOT).compare(against=cachereplay.read(fixed))
    assert result == json.loads(command("compare", BOT, "--against", fixed, "--json").stdout)


@ignoring_notes
def test_only_a_failed_check_is_false() -> None:
    logs = cachereplay.read(BOT)
    failed = logs.check(forbid="timestamp")
    assert not failed
    for twin in (pickle.loads(pickle.dumps(failed)), copy.deepcopy(failed), failed.copy().copy()):
        assert twin == failed and not twin and not copy.copy(twin)
    assert logs.check(max_usd=1_000, save_baseline="baseline.json")
    assert logs.check(baseline="baseline.json", cost_only=True)
    assert logs.cost()


@ignoring_notes
def test_a_result_is_saved_as_its_name_says_but_never_over_a_log() -> None:
    Path("log.json").write_bytes(BOT.read_bytes())
    logs = cachereplay.read("log.json")
    for words, result in [
        ("report -o out.html", logs.report()),
        ("report -o out.md", logs.report()),
        ("ttl --plot out.svg", logs.ttl()),
        ("optimize -o out.toml", logs.optimize()),
        ("layers -o out.toml", logs.layers()),
    ]:
        out = Path(words.split()[-1])
        result.save(f"own{out.suffix}")
        command(*words.split(), "log.json")
        assert Path(f"own{out.suffix}").read_text() == out.read_text()
    for name, refusal in [("log.json", "inputs"), ("a.toml", "only"), ("a.pdf", "must end in")]:
        with pytest.raises(cachereplay.Error, match=refusal):
            logs.cost().save(name)


@ignoring_notes
def test_an_exported_trace_reads_back_with_its_label() -> None:
    logs = cachereplay.read(AGENT)
    logs.export_trace("trace.jsonl", label="laptop")
    cost = cachereplay.read("trace.jsonl").cost(by="user")
    assert [group["key"] for group in cost["groups"]] == ["laptop"]
    assert cost["totals"] == logs.cost()["totals"]


@ignoring_notes
def test_a_notebook_gets_the_report_in_a_frame_of_its_own() -> None:
    tags: list[tuple[str, dict[str, Any]]] = []

    class Notebook(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            tags.append((tag, dict(attrs)))

    report: Any = cachereplay.read(AGENT).report()
    Notebook().feed(report._repr_html_())
    [(tag, attributes)] = tags
    assert (tag, attributes["sandbox"]) == ("iframe", "")
    report.save("report.html")
    assert attributes["srcdoc"].replace("about:srcdoc", "") == Path("report.html").read_text()


def test_each_warning_is_given_once_at_the_callers_line_and_stays_in_the_result() -> None:
    Path("log.jsonl").write_text(AGENT.read_text() + "{broken\n")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = cachereplay.read("log.jsonl").replay(provider="openai")
    given = [each.message for each in caught]
    codes = [warning.code for warning in given if isinstance(warning, cachereplay.Warning)]
    assert codes == list(dict.fromkeys(warning["code"] for warning in result["warnings"]))
    assert codes[0] == "bad_lines" and "tokenizer" in codes
    assert {each.filename for each in caught} == {__file__}


@ignoring_notes
def test_errors_are_exceptions() -> None:
    with pytest.raises(cachereplay.Error, match=r"gone\.jsonl"):
        cachereplay.read("gone.jsonl")
    # An empty glob must not stand for the agents' own logs.
    with pytest.raises(cachereplay.Error, match="empty"):
        cachereplay.read(Path().glob("*.jsonl"))
    with pytest.raises(cachereplay.Error, match="found no logs"):
        cachereplay.read()
    with pytest.raises(cachereplay.Error, match="not a date"):
        cachereplay.read(AGENT, since="June")
    logs = cachereplay.read(demo="coding-agent")
    with pytest.raises(cachereplay.Error, match="`week` is none of day, month"):
        logs.cost(by="week")
    for share in (80, float("nan")):
        with pytest.raises(cachereplay.Error, match="from 0 to 1"):
            logs.check(min_hit_rate=share)


def total(path: Path) -> dict[str, Any]:
    return cachereplay.read(path).cost()


@ignoring_notes
def test_a_forked_worker_can_analyse_and_send_back_a_result() -> None:
    own = total(AGENT)
    assert type(pickle.loads(pickle.dumps(own))) is dict
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(total, [AGENT]).get(timeout=60) == own


def read_what_a_thread_writes() -> dict[str, Any]:
    os.mkfifo("pipe")
    # Each end of the pipe waits for the other, so this ends only if both threads can run.
    threading.Timer(0.2, lambda: Path("pipe").write_bytes(AGENT.read_bytes())).start()
    return total(Path("pipe"))


@ignoring_notes
def test_other_threads_run_while_it_works() -> None:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(read_what_a_thread_writes).get(timeout=60)
    assert result["totals"] == total(AGENT)["totals"]
