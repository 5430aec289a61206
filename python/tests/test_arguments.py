"""A call that works without the planner works with it."""

import uuid
from collections import OrderedDict
from pathlib import Path
from typing import Annotated, Any

import anthropic
import openai
import pydantic
import pytest

from cachereplay import Planner, Recorder

from .stand_in import StandIn
from .support import CALL, LOG, claude, logged
from .test_planner import MARKER, planner, with_docs


class Weather(pydantic.BaseModel):
    city: str


def tool_marker() -> Planner:
    Path("tools.toml").write_text('version = 1\n[[mark]]\nat = "tools"\n')
    return Planner("tools.toml")


def test_objects_that_the_planner_left_alone_are_the_callers_own() -> None:
    tool, bias = openai.pydantic_function_tool(Weather), {50256: -100}
    body = {**CALL, "tools": [tool], "logit_bias": bias}
    planned = tool_marker().apply(body)
    assert planned["tools"][0]["function"] is tool["function"]
    assert planned["logit_bias"] is bias


def test_an_object_whose_iterator_was_read_is_not_handed_back() -> None:
    block = {"type": "text", "text": "Hi"}
    message = OrderedDict(role="user", content=iter([block]))
    assert Planner("none").apply({**CALL, "messages": [message]})["messages"][0]["content"] == [
        block
    ]


@pytest.mark.parametrize("kind", [list[Weather], Weather | None, Annotated[Weather, "a"]])
def test_a_type_is_left_to_the_sdk(kind: Any) -> None:
    planned = planner().apply({**CALL, "output_format": kind, "config": {"schema": kind}})
    assert planned["output_format"] is planned["config"]["schema"] is kind


def test_extra_body_overrides_and_omits_as_it_does_unplanned(server: StandIn) -> None:
    extra = {"max_tokens": 99, "model": CALL["model"], "metadata": anthropic.omit}
    body = {**CALL, "model": "other", "metadata": {"user_id": "a"}, "extra_body": extra}
    messages = claude(server, Recorder(LOG)).messages
    messages.create(**body)
    messages.create(**planner().apply(body))
    unplanned, sent = server.bodies
    assert sent == planner().apply(unplanned)
    assert sent["max_tokens"] == 99 and "metadata" not in sent


def test_a_function_that_is_a_tool_gets_its_marker_and_can_still_run(server: StandIn) -> None:
    @anthropic.beta_tool
    def weather(city: str) -> str:
        """Tells the weather."""
        return f"Rain in {city}"

    body = {**CALL, "tools": [weather]}
    assert Planner("none").apply(body)["tools"][0] is weather
    planned = tool_marker().apply(body)
    claude(server, Recorder(LOG)).beta.messages.tool_runner(**planned).until_done()
    assert server.bodies[0]["tools"] == [{**weather.to_dict(), "cache_control": MARKER}]
    assert planned["tools"][0].call({"city": "Oslo"}) == "Rain in Oslo"
    assert "cache_control" not in weather.to_dict()


@pytest.mark.parametrize("session", [0, uuid.UUID(int=7)])
def test_any_id_names_a_session_and_none_does_not(server: StandIn, session: object) -> None:
    recorder, freezer = Recorder(LOG), planner('refresh = "session"')
    for name in (session, None):
        with recorder.session(name):
            claude(server, recorder).messages.create(**CALL)
    assert [line.get("session") for line in logged()] == [str(session), None]
    first = freezer.apply(with_docs("First."), session=session)
    assert freezer.apply(with_docs("Second."), session=str(session)) == first
