"""What the recorder cannot log in full is a warning, and nothing else is."""

import asyncio
import gc
from typing import Any

import anthropic
import httpx2
import openai
import pytest
from pytest import LogCaptureFixture

from cachereplay import Recorder

from .stand_in import GPT, KEY, StandIn
from .support import CALL, LOG, QUESTION, billed, claude, logged


@pytest.fixture(autouse=True)
def no_leftovers(caplog: LogCaptureFixture) -> None:
    """Earlier tests' dropped calls must not warn in these."""
    gc.collect()


def test_whole_calls_give_no_warning(server: StandIn, caplog: LogCaptureFixture) -> None:
    messages = claude(server, Recorder(LOG)).messages
    messages.create(**CALL)
    with messages.create(**CALL, stream=True) as stream:
        assert any(event.type == "message_stop" for event in stream)
    http_client = Recorder(LOG).attach(openai.DefaultAsyncHttpxClient())
    gpt = openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=KEY, http_client=http_client)

    async def main() -> None:
        await gpt.responses.create(model=GPT, input=QUESTION)
        assert [it async for it in await gpt.responses.create(model=GPT, input="Hi", stream=True)]
        chunks = await gpt.chat.completions.create(model=GPT, messages=QUESTION, stream=True)
        assert [chunk async for chunk in chunks]

    asyncio.run(main())
    gc.collect()
    assert len(logged()) == 5 and not caplog.records


def test_a_stream_that_either_side_cuts_is_a_warning(
    server: StandIn, caplog: LogCaptureFixture
) -> None:
    server.cuts_streams = True
    messages = claude(server, Recorder(LOG)).messages
    with messages.create(**CALL, stream=True) as stream:
        next(stream)
    with pytest.raises((anthropic.APIConnectionError, httpx2.RemoteProtocolError)):
        list(messages.create(**CALL, stream=True))
    assert caplog.text.count("too low") == 2


def test_a_stream_that_ends_cleanly_but_early_is_a_warning(
    server: StandIn, caplog: LogCaptureFixture
) -> None:
    start = b'data: {"type": "message_start"}\n\n'
    response = httpx2.Response(
        200, headers={"content-type": "text/event-stream"}, content=iter([start])
    )
    client = Recorder(LOG).attach(httpx2.Client(transport=httpx2.MockTransport(lambda _: response)))
    client.post(f"{server.url}/v1/messages", json=CALL)
    assert "too low" in caplog.text


def test_a_cancelled_task_is_a_warning(server: StandIn, caplog: LogCaptureFixture) -> None:
    server.may_go_on.clear()
    client = Recorder(LOG).attach(httpx2.AsyncClient(base_url=server.url))

    async def main() -> None:
        async with client.stream("POST", "/v1/messages", json={**CALL, "stream": True}) as response:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(response.aread(), 0.1)

    asyncio.run(main())
    assert caplog.text.count("too low") == 1


def test_each_try_that_times_out_is_a_warning(server: StandIn, caplog: LogCaptureFixture) -> None:
    recorder = Recorder(LOG)
    options: Any = {"base_url": f"{server.url}/silent", "timeout": 0.1, "max_retries": 1}
    messages = claude(server, recorder).with_options(**options).messages
    with recorder.session("chat-1"), pytest.raises(anthropic.APITimeoutError):
        messages.create(**CALL)
    with pytest.raises(anthropic.APITimeoutError):
        messages.count_tokens(model=CALL["model"], messages=QUESTION)
    gc.collect()
    assert caplog.text.count("got no response") == caplog.text.count("chat-1") == 2


def test_a_redirected_call_is_logged_once(server: StandIn, caplog: LogCaptureFixture) -> None:
    client = claude(server, Recorder(LOG)).with_options(base_url=f"{server.url}/moved")
    client.messages.create(**CALL)
    gc.collect()
    assert len(logged()) == 1 and not caplog.records
    assert billed()["usd"] == pytest.approx(server.biller.usd)
