"""`Planner`, on bodies as applications hold them, and the whole loop through it."""

import copy
import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import anthropic
import httpx2
import openai
import pydantic
import pytest

import cachereplay
from cachereplay import Planner, Recorder

from .biller import Biller, Json
from .stand_in import CLAUDE, GPT, KEY, REPLY, StandIn
from .support import CALL, LOG, POLICY, QUESTION, claude, command

MARKS = 'version = 1\n[[mark]]\nat = "system"\n[[mark]]\nat = "message"\n'
LAYERS = 'version = 1\n[[layer]]\nname = "docs"\nheading = "Docs"\n'
MARKER = {"type": "ephemeral"}


def planner(rule: str = "") -> Planner:
    """Marks the system prompt and the last message, and places the layer `docs` by a rule."""
    Path("s.toml").write_text(MARKS + (rule and f'[[place]]\nlayers = ["docs"]\n{rule}\n'))
    Path("layers.toml").write_text(LAYERS)
    return Planner(Path("s.toml"), layers="layers.toml")


def with_docs(docs: str) -> Json:
    return {**CALL, "system": f"# Policy\n{POLICY}\n# Docs\n{docs}"}


def test_a_body_is_planned_as_the_command_plans_it_and_left_unchanged() -> None:
    body = with_docs("Refunds are free.")
    before = copy.deepcopy(body)
    planned = planner('at = "tail"').apply(body)
    assert body == before
    assert "Docs" not in json.dumps(planned["system"])
    assert "Refunds are free." in json.dumps(planned["messages"])
    Path("body.json").write_text(json.dumps(body))
    printed = command("plan", "--strategy", "s.toml", "--layers", "layers.toml", "body.json")
    assert planned == json.loads(printed.stdout)


def test_a_frozen_layer_is_kept_for_each_session_whatever_thread_asks() -> None:
    freezer = planner('refresh = "session"')

    def converse(session: str) -> str:
        freezer.apply(with_docs(f"First of {session}."), session=session)
        later = [*QUESTION, {"role": "assistant", "content": REPLY}, *QUESTION]
        body = {**with_docs("Second."), "messages": later}
        return json.dumps(freezer.apply(body, session=session))

    sessions = [f"chat-{number}" for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for session, sent in zip(sessions, pool.map(converse, sessions)):
            assert f"First of {session}." in sent and "Second." not in sent


def test_what_was_not_done_is_a_warning() -> None:
    with pytest.warns(cachereplay.Warning, match="docs") as caught:
        assert planner('at = "tail"').apply(CALL) == CALL
    assert caught[0].filename == __file__


def test_the_sdk_sends_the_same_with_and_without_its_own_objects(server: StandIn) -> None:
    messages = claude(server, Recorder(LOG)).messages
    reply = messages.create(**CALL)
    image = {"type": "base64", "media_type": "image/png", "data": Path("a.png")}
    Path("a.png").write_bytes(b"png")
    history = (
        {"role": "user", "content": [{"type": "image", "source": image}]},
        {"role": "assistant", "content": reply.content},
        *QUESTION,
    )
    arguments = {
        **CALL,
        "messages": history,
        "tools": anthropic.NOT_GIVEN,
        "thinking": anthropic.omit,
        "timeout": httpx2.Timeout(30),
        "extra_headers": {"x-a": anthropic.omit},
    }
    planned = planner().apply(arguments)
    assert planned["timeout"] is arguments["timeout"]
    assert planned["extra_headers"] is arguments["extra_headers"]
    messages.create(**arguments)
    messages.create(**planned)
    unplanned, sent = server.bodies[1:]
    assert sent == planner().apply(unplanned)
    assert sent["messages"][-1]["content"][-1]["cache_control"] == MARKER


def test_a_marker_in_extra_body_counts_and_a_class_is_left_to_the_sdk() -> None:
    class Answer(pydantic.BaseModel):
        days: int

    extra = {"cache_control": MARKER, "route": "eu"}
    arguments = {"model": CLAUDE, "messages": QUESTION, "extra_body": extra}
    planned = planner().apply({**arguments, "response_format": Answer})
    assert planned["extra_body"] == {"route": "eu"}
    assert planned["response_format"] is Answer


def test_a_key_that_the_planner_adds_goes_to_extra_body_if_there_is_one() -> None:
    Path("long.toml").write_text('version = 1\n[[mark]]\nat = "message"\nttl = "1h"\n')
    long = Planner("long.toml", provider="openai")
    body = {"model": "gpt-6.3-astra", "input": QUESTION}
    # OpenAI's long TTL is 12 hours, and is asked for beside the markers.
    added = {"prompt_cache_options": {"ttl": "12h"}}
    assert long.apply(body).items() >= added.items()
    assert long.apply({**body, "extra_body": {}})["extra_body"] == added


def test_a_reply_of_openais_sdk_can_stay_in_the_history(server: StandIn) -> None:
    chat = openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY).chat.completions
    reply = chat.create(model=GPT, messages=QUESTION).choices[0].message
    messages = [*QUESTION, reply, *QUESTION]
    body = {"model": "gpt-5.6-sol", "messages": messages, "tools": openai.omit}
    chat.create(**Planner("none", provider="openai").apply(body))
    assert server.bodies[1]["messages"][1] == {"role": "assistant", "content": REPLY}


def test_numbers_and_bytes_come_back_exactly() -> None:
    numbers = [random.Random(seed).random() for seed in range(200)] + [2**63, -1, 1.0, True]
    content = [
        {"toolUse": {"toolUseId": "a", "name": "sum", "input": {"of": numbers}}},
        {"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}},
    ]
    body = {"modelId": CLAUDE, "messages": [{"role": "user", "content": content}]}
    assert repr(Planner("none").apply(body)) == repr(body)


def test_a_bad_strategy_or_body_is_an_error() -> None:
    with pytest.raises(cachereplay.Error, match="hermes"):
        Planner("hermez")
    with pytest.raises(cachereplay.Error, match=r"gone\.toml"):
        Planner("hermes", layers="gone.toml")
    with pytest.raises(cachereplay.Error, match="holds a value of type `object`"):
        planner().apply({**CALL, "messages": [object()]})


def support_desk() -> list[tuple[float, str, Json]]:
    """A synthetic application's calls in time order, with a clock and documents in the prompt."""
    dice = random.Random(1)

    def lines(count: int) -> str:
        def word() -> str:
            return "".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=dice.randint(2, 9)))

        return "\n".join(" ".join(word() for _ in range(10)) + "." for _ in range(count))

    policy = lines(200)
    calls = []
    for number in range(16):
        customer, now = lines(8), 1_780_272_000 + dice.uniform(0, 7_200)
        messages: list[Json] = []
        for _ in range(dice.randint(4, 8)):
            clock = f"It is 2026-06-01 {now // 3_600 % 24:02.0f}:{now // 60 % 60:02.0f}."
            parts = {"Time": clock, "Policy": policy, "Customer": customer, "Documents": lines(15)}
            system = "\n\n".join(f"# {title}\n{text}" for title, text in parts.items())
            messages = [*messages, {"role": "user", "content": lines(dice.randint(5, 40))}]
            calls.append((now, f"chat-{number}", {**CALL, "system": system, "messages": messages}))
            messages = [*messages, {"role": "assistant", "content": REPLY}]
            now += dice.uniform(30, 500)
    return sorted(calls, key=lambda call: call[0])


def test_the_saving_that_optimize_promises_is_what_the_biller_charges(
    server: StandIn, monkeypatch: pytest.MonkeyPatch
) -> None:
    def run(log: str, apply: Any) -> float:
        recorder = Recorder(log)
        messages = claude(server, recorder).messages
        server.biller = Biller()
        for now, session, body in support_desk():
            # Two hours pass in a moment, for the recorder and the biller alike.
            server.clock = now.__float__
            monkeypatch.setattr("cachereplay._recorder.time", SimpleNamespace(time=server.clock))
            with recorder.session(session):
                messages.create(**apply(body, session=session))
        return server.biller.usd

    before = run("before.jsonl", lambda body, session: body)
    optimum = cachereplay.read("before.jsonl").optimize(plannable=True)
    optimum.save("best.toml")
    promise = optimum["best"]["usd"]
    after = run("after.jsonl", Planner("best.toml").apply)

    print(f"billed ${before:.4f}, promised ${promise:.4f}, then billed ${after:.4f}")
    assert optimum["effect"] != "none" and promise < before / 2
    assert after == pytest.approx(promise, rel=0.03)
    assert cachereplay.read("after.jsonl").cost()["totals"]["usd"] == pytest.approx(after)
    assert cachereplay.read("after.jsonl").check(strategy="best.toml")
    assert not cachereplay.read("before.jsonl").check(strategy="best.toml")
