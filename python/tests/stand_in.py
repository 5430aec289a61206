"""A server on loopback that answers as Anthropic and OpenAI do, and keeps count of its bills."""

import gzip
import json
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .biller import Biller, Json, tokens

CLAUDE = "claude-sonnet-4-6"
GPT = "gpt-4o"
KEY = "sk-dummy-key"
REPLY = "Refunds take five days."
OUTPUT = tokens(REPLY)
# Every OpenAI call reads 1,024 of 3,000 tokens. GPT-4o costs $2.50, $1.25 cached and $10 of output.
GPT_USD = (1_976 * 2.50 + 1_024 * 1.25 + OUTPUT * 10) / 1e6


class StandIn(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.clock: Callable[[], float] = time.time
        self.biller = Biller()
        self.bodies: list[Json] = []
        self.lock = threading.Lock()
        # How many calls to turn down first, and whether to die before a stream's last event.
        self.refusals = 0
        self.cuts_streams = False
        # A stream waits for this after its first event.
        self.may_go_on = threading.Event()
        self.may_go_on.set()
        self.was_kept_waiting = False

    def answer(self, path: str, body: Json) -> tuple[Json, list[Json]]:
        """Bills a call, and gives its response: whole, and as a stream's events."""
        with self.lock:
            self.bodies.append(body)
            head = {"id": f"call_{len(self.bodies)}", "model": body["model"]}
            if path == "/v1/messages":
                return message(head, self.biller.bill(body, self.clock(), OUTPUT))
            self.biller.usd += GPT_USD
            return completion(head) if path == "/v1/chat/completions" else response(head)


class Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        self.send_json(200, {"data": [], "has_more": False})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        if path.startswith("/moved/"):
            self.send_response(307)
            self.send_header("location", path.removeprefix("/moved"))
            self.end_headers()
            return
        if path.startswith("/silent/"):
            # This waits until the client has hung up.
            self.rfile.read()
            return
        # A gateway has a path of its own before the provider's.
        path = path[path.index("/v1/") :]
        if path.endswith("/count_tokens"):
            self.send_json(200, {"input_tokens": 1})
        elif self.server.refusals:
            self.server.refusals -= 1
            self.send_json(529, {"type": "error", "error": {"type": "overloaded_error"}})
        elif body.get("stream"):
            self.send_events(self.server.answer(path, body)[1])
        else:
            self.send_json(200, self.server.answer(path, body)[0])

    def send_json(self, status: int, body: Json) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-encoding", "gzip")
        self.send_header("retry-after-ms", "1")
        self.send_header("set-cookie", "dummy-cookie=1")
        self.end_headers()
        self.wfile.write(gzip.compress(json.dumps(body).encode()))

    def send_events(self, events: list[Json]) -> None:
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        parts = [f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events)]
        parts += [] if names[0] else ["data: [DONE]\n\n"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len("".join(parts))))
        self.end_headers()
        self.wfile.write(parts[0].encode())
        if not self.server.may_go_on.wait(20):
            self.server.was_kept_waiting = True
        if not self.server.cuts_streams:
            self.wfile.write("".join(parts[1:]).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the tests' output clear."""


def message(head: Json, usage: Json) -> tuple[Json, list[Json]]:
    empty = {**head, "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "end_turn"}
    text = {"type": "text", "text": REPLY}
    return {**empty, **stop, "content": [text], "usage": usage}, [
        {"type": "message_start", "message": {**empty, "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {**text, "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {**text, "type": "text_delta"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}},
        {"type": "message_stop"},
    ]


def completion(head: Json) -> tuple[Json, list[Json]]:
    said = {"role": "assistant", "content": REPLY}
    cached = {"prompt_tokens_details": {"cached_tokens": 1_024}}
    usage = {"prompt_tokens": 3_000, "completion_tokens": OUTPUT, **cached}
    choice = {"index": 0, "finish_reason": "stop"}
    whole = {**head, "object": "chat.completion", "choices": [{**choice, "message": said}]}
    chunk = {**head, "object": "chat.completion.chunk"}
    return {**whole, "usage": usage}, [
        {**chunk, "choices": [{**choice, "delta": said}]},
        {**chunk, "choices": [], "usage": usage},
    ]


def response(head: Json) -> tuple[Json, list[Json]]:
    text = {"type": "output_text", "text": REPLY, "annotations": []}
    output = [{"type": "message", "id": "item", "role": "assistant", "content": [text]}]
    cached = {"input_tokens_details": {"cached_tokens": 1_024}}
    usage = {"input_tokens": 3_000, "output_tokens": OUTPUT, **cached}
    empty = {**head, "object": "response", "output": []}
    whole = {**empty, "status": "completed", "output": output, "usage": usage}
    return whole, [
        {"type": "response.created", "response": empty},
        {"type": "response.completed", "response": whole},
    ]
