"""The real SDKs, recorded on their way to a stand-in server."""

import asyncio
import gc
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import anthropic
import httpx
import httpx2
import openai
import pytest

import cachereplay
from cachereplay import Recorder

from .stand_in import GPT, GPT_USD, KEY, REPLY, StandIn
from .support import CALL, LOG, QUESTION, billed, claude, logged

pytestmark = pytest.mark.filterwarnings("ignore::cachereplay.Warning")


@pytest.mark.parametrize("text", [True, False])
def test_the_log_of_sync_calls_costs_what_the_server_billed(server: StandIn, text: bool) -> None:
    recorder = Recorder(LOG, text=text)
    messages = claude(server, recorder).messages
    assert REPLY in messages.create(**CALL).to_json()
    assert len(list(messages.create(**CALL, stream=True))) == 6
    with messages.stream(**CALL) as stream:
        assert stream.get_final_text() == REPLY

    http_client = recorder.attach(openai.DefaultHttpxClient())
    gpt = openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, http_client=http_client)
    chat = gpt.chat.completions
    assert chat.create(model=GPT, messages=QUESTION).choices[0].message.content == REPLY
    assert len(list(chat.create(model=GPT, messages=QUESTION, stream=True))) == 2
    assert gpt.responses.create(model=GPT, input=QUESTION).output_text == REPLY
    assert len(list(gpt.responses.create(model=GPT, input=QUESTION, stream=True))) == 2

    assert billed()["requests"] == 7
    assert billed()["usd"] == pytest.approx(server.biller.usd)
    assert ("kind to the customer" in LOG.read_text()) == text
    assert text or "efund" not in LOG.read_text()


def test_async_calls_at_once_keep_their_own_sessions(server: StandIn) -> None:
    recorder = Recorder(LOG)
    http_client = recorder.attach(anthropic.DefaultAsyncHttpxClient())
    client = anthropic.AsyncAnthropic(base_url=server.url, api_key=KEY, http_client=http_client)
    gpt_client = recorder.attach(openai.DefaultAsyncHttpxClient())
    gpt = openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=KEY, http_client=gpt_client)

    async def converse(name: str) -> None:
        call = {**CALL, "metadata": {"user_id": name}}
        with recorder.session(name):
            await client.messages.create(**call)
            async with client.messages.stream(**call) as stream:
                assert await stream.get_final_text() == REPLY
            chat, tag = gpt.chat.completions, {"user_id": name}
            await chat.create(model=GPT, messages=QUESTION, metadata=tag)
            chunks = await chat.create(model=GPT, messages=QUESTION, metadata=tag, stream=True)
            assert len([chunk async for chunk in chunks]) == 2

    async def main() -> None:
        await asyncio.gather(*(converse(f"chat-{number}") for number in range(10)))

    asyncio.run(main())
    assert all(line["session"] == line["request"]["metadata"]["user_id"] for line in logged())
    assert billed()["requests"] == 40
    assert billed()["usd"] == pytest.approx(server.biller.usd)


def test_threads_and_recorders_that_share_a_file_tear_no_line(server: StandIn) -> None:
    clients = [claude(server, Recorder(LOG)) for _ in range(2)]
    long = {**CALL, "system": "Be brief. " * 20_000}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda turn: clients[turn % 2].messages.create(**long), range(24)))
    assert len(logged()) == billed()["requests"] == 24


def test_the_client_of_older_sdks_works_too(server: StandIn) -> None:
    with Recorder(LOG).attach(httpx.Client(base_url=server.url)) as client:
        answer = client.post("/v1/chat/completions", json={"model": GPT, "messages": QUESTION})
    assert answer.elapsed.total_seconds() > 0
    assert billed()["usd"] == pytest.approx(GPT_USD)


def test_a_response_that_a_mock_gives_whole_is_recorded(server: StandIn) -> None:
    whole, _ = server.answer("/v1/messages", CALL)
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=whole))
    client = Recorder(LOG).attach(httpx2.Client(transport=transport))
    client.post(f"{server.url}/v1/messages", json=CALL)
    assert billed()["usd"] == pytest.approx(server.biller.usd)


def test_a_stream_is_handed_on_as_it_arrives_and_timed(server: StandIn) -> None:
    server.may_go_on.clear()
    before = datetime.now().timestamp()
    stream = claude(server, Recorder(LOG)).messages.create(**CALL, stream=True)
    assert next(stream).type == "message_start"
    between = datetime.now().timestamp()
    assert not server.was_kept_waiting
    server.may_go_on.set()
    list(stream)

    [line] = logged()
    start, first, end = (seconds(line[key]) for key in ("timestamp", "first_token", "end"))
    # The log's times are whole milliseconds.
    assert before - 0.001 <= start <= first <= between + 0.001
    assert between - 0.001 <= end


def seconds(time: str) -> float:
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()


def test_no_header_and_no_key_is_kept(server: StandIn) -> None:
    client = claude(server, Recorder(LOG))
    client.messages.create(**CALL, extra_headers={"x-a": "dummy-a"}, extra_query={"key": "dummy-b"})
    assert logged()[0]["request"] == CALL
    assert "dummy" not in LOG.read_text()
    assert LOG.stat().st_mode & 0o777 == 0o600


def test_only_calls_that_a_model_answered_count(
    server: StandIn, caplog: pytest.LogCaptureFixture
) -> None:
    client = claude(server, Recorder(LOG))
    client.models.list()
    client.messages.count_tokens(model=CALL["model"], messages=QUESTION)
    assert not logged() and not caplog.records
    server.refusals = 2
    client.messages.create(**CALL)
    assert billed()["requests"] == 1
    assert cachereplay.read(LOG).replay()["totals"]["requests"] == 1


def test_a_stream_that_ends_early_keeps_the_bill_of_its_prompt(server: StandIn) -> None:
    messages = claude(server, Recorder(LOG)).messages
    server.may_go_on.clear()
    with messages.create(**CALL, stream=True) as stream:
        next(stream)
    server.may_go_on.set()
    server.cuts_streams = True
    with pytest.raises((anthropic.APIConnectionError, httpx2.RemoteProtocolError)):
        list(messages.create(**CALL, stream=True))
    # The policy has 200 times 9 tokens and the question 6; one call writes them and one reads them.
    assert billed()["tokens"]["write_short"] == billed()["tokens"]["read"] == 1_806


def test_a_stream_that_is_dropped_unread_is_still_logged(server: StandIn) -> None:
    claude(server, Recorder(LOG)).messages.create(**CALL, stream=True)
    gc.collect()
    assert len(logged()) == 1


@pytest.mark.parametrize(
    ("path", "cause"), [("/dev/full", "No space left"), ("no/such/folder.jsonl", "No such file")]
)
def test_a_log_that_cannot_be_written_breaks_no_call(
    server: StandIn, caplog: pytest.LogCaptureFixture, path: str, cause: str
) -> None:
    assert REPLY in claude(server, Recorder(path)).messages.create(**CALL).to_json()
    assert cause in caplog.text and path in caplog.text


def test_a_body_that_cannot_be_read_breaks_no_call(
    server: StandIn, caplog: pytest.LogCaptureFixture
) -> None:
    client = Recorder(LOG).attach(httpx2.Client(base_url=server.url))
    body = json.dumps(CALL).encode()
    headers = {"content-length": str(len(body))}
    answer = client.post("/v1/messages", content=iter([body]), headers=headers)
    assert answer.json()["content"][0]["text"] == REPLY
    assert "a call was not recorded" in caplog.text


def test_attaching_twice_records_once(server: StandIn) -> None:
    recorder = Recorder(LOG)
    client = recorder.attach(Recorder("other.jsonl").attach(recorder.attach(httpx2.Client())))
    client.post(f"{server.url}/v1/messages", json=CALL)
    assert len(logged()) == Path("other.jsonl").read_text().count("\n") == 1


def test_a_sample_holds_whole_sessions_and_the_same_ones_everywhere(
    server: StandIn, caplog: pytest.LogCaptureFixture
) -> None:
    for recorder in (Recorder(LOG, sample=0.25), Recorder(LOG, sample=0.25)):
        client = recorder.attach(httpx2.Client(base_url=server.url))
        for number in range(100):
            with recorder.session(f"chat-{number}"):
                client.post("/v1/messages", json=CALL)
    sessions = [line["session"] for line in logged()]
    assert sessions[: len(sessions) // 2] * 2 == sessions
    # Of 100 sessions, 25 are expected, and three standard deviations are 13.
    assert 12 <= len(set(sessions)) <= 38

    for _ in range(2):
        client.post("/v1/messages", json=CALL)
    assert len(logged()) == len(sessions)
    assert caplog.text.count("in no session") == 1


def test_a_mistake_in_setting_up_is_named_at_once() -> None:
    with pytest.raises(cachereplay.Error, match="from 0 to 1"):
        Recorder(LOG, sample=10)
    with pytest.raises(TypeError, match="DefaultHttpxClient"):
        Recorder(LOG).attach(anthropic.Anthropic(api_key=KEY))  # type: ignore[type-var]
