"""Runs a command beside a stand-in for Anthropic's and OpenAI's APIs, and writes down the bills.

    unshare --net --map-root-user python3 stand_in.py BILLS.json COMMAND...

It refuses to run where there is any network but loopback. Its cache is a toy: a request reads what its
JSON has in common with the one before. The bills only have to differ from call to call.
"""

import fcntl
import gzip
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

REPLY = "Hello from the stand-in."
BILLS: list[dict[str, int]] = []
LAST_PROMPTS: dict[str, str] = {}
LOCK = threading.Lock()


def bill(path: str, body: Json) -> tuple[int, dict[str, int]]:
    """The call's number and its bill. Only Anthropic charges for writes."""
    parts = [body.get(key) for key in ("tools", "system", "instructions", "messages", "input")]
    prompt = json.dumps(parts)
    with LOCK:
        read = len(os.path.commonprefix([prompt, LAST_PROMPTS.get(path, "")])) // 4
        LAST_PROMPTS[path] = prompt
        rest = len(prompt) // 4 - read
        written = rest if path.endswith("/messages") else 0
        number = len(BILLS)
        BILLS.append(
            {"uncached": 3 + rest - written, "read": read, "write_short": written, "output": 7 + number}
        )
        return number, BILLS[number]


def messages(number: int, model: str, tokens: dict[str, int]) -> tuple[Json, list[Json]]:
    """A response of the Messages API, and the same as a stream."""
    usage = {
        "input_tokens": tokens["uncached"],
        "cache_read_input_tokens": tokens["read"],
        "cache_creation_input_tokens": tokens["write_short"],
        "output_tokens": tokens["output"],
    }
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    opening = {**head, "content": [], "usage": {**usage, "output_tokens": 1}}
    whole = {**head, "content": [{"type": "text", "text": REPLY}], "stop_reason": "end_turn", "usage": usage}
    return whole, [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": REPLY}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": tokens["output"]},
        },
        {"type": "message_stop"},
    ]


def chat(number: int, model: str, tokens: dict[str, int]) -> tuple[Json, list[Json]]:
    """The same for Chat Completions."""
    usage = {
        "prompt_tokens": tokens["uncached"] + tokens["read"],
        "prompt_tokens_details": {"cached_tokens": tokens["read"]},
        "completion_tokens": tokens["output"],
    }
    head = {"id": f"chatcmpl-{number}", "model": model, "created": 0}
    message = {"role": "assistant", "content": REPLY}
    whole = {**head, "choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}
    return whole, [
        {**head, "choices": [{"index": 0, "delta": message, "finish_reason": "stop"}], "usage": None},
        {**head, "choices": [], "usage": usage},
    ]


def responses(number: int, model: str, tokens: dict[str, int]) -> tuple[Json, list[Json]]:
    """The same for the Responses API."""
    usage = {
        "input_tokens": tokens["uncached"] + tokens["read"],
        "input_tokens_details": {"cached_tokens": tokens["read"]},
        "output_tokens": tokens["output"],
        "total_tokens": tokens["uncached"] + tokens["read"] + tokens["output"],
    }
    head = {"id": f"resp_{number}", "object": "response", "model": model}
    content = [{"type": "output_text", "text": REPLY, "annotations": []}]
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": {**head, "output": [], "usage": None}},
        {"type": "response.output_text.delta", "item_id": item["id"], "delta": REPLY},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": whole},
    ]


APIS = {"/v1/messages": messages, "/v1/chat/completions": chat, "/v1/responses": responses}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.split("?")[0]
        if path == "/v1/messages/count_tokens":
            self.send_whole({"input_tokens": 42})
        elif path not in APIS:
            self.send_error(404)
        else:
            number, tokens = bill(path, body)
            whole, events = APIS[path](number, body["model"], tokens)
            if body.get("stream"):
                self.send_stream(events)
            else:
                self.send_whole(whole)

    def send_whole(self, response: Json) -> None:
        data = json.dumps(response).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        if "gzip" in self.headers.get("accept-encoding", ""):
            data = gzip.compress(data)
            self.send_header("content-encoding", "gzip")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def send_stream(self, events: list[Json]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        if "type" in events[0]:
            chunks = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
        else:
            chunks = [f"data: {json.dumps(event)}\n\n" for event in events] + ["data: [DONE]\n\n"]
        for chunk in [*chunks, ""]:
            self.wfile.write(f"{len(chunk):x}\r\n{chunk}\r\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Standard error is left to the command."""


def bring_loopback_up() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run this in a network namespace of its own")
    set_interface_flags, is_up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_interface_flags, struct.pack("16sH22x", b"lo", is_up))


def main() -> int:
    bring_loopback_up()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy-key",
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "dummy-key",
    }
    code = subprocess.call(sys.argv[2:], env={**os.environ, **variables})
    Path(sys.argv[1]).write_text(json.dumps(BILLS))
    return code


if __name__ == "__main__":
    sys.exit(main())
