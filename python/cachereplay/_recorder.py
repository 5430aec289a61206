"""Recording an application's calls through the hooks of its HTTP client.

The SDKs' clients come from httpx2, and older ones from httpx. Both have the same interface, and
neither is imported here.
"""

import hashlib
import inspect
import logging
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary, finalize

from . import _native
from ._result import StrPath
from ._session import session_name

# `warnings` would not do, since a filter can turn a warning into an exception.
_logger = logging.getLogger("cachereplay")

# The paths whose loss is worth a warning, unlike that of a count of tokens or of an embedding.
_MODEL_CALL = re.compile(
    r"(messages|completions|responses|interactions|generatecontent|rawpredict"
    r"|converse(-stream)?|invoke(-with-response-stream)?)/?$",
    re.IGNORECASE,
)
# A stream that has one of these openings is whole only with one of these endings.
_OPENING = re.compile(rb'"(message_start|response\.created|chat\.completion\.chunk)"')
_ENDING = re.compile(
    rb'"type": ?"(message_delta|response\.(completed|incomplete|failed))"'
    rb'|"(completion_tokens|finishReason)":|\ndata: ?\[DONE\]'
)
_UNANSWERED = "a call got no response, so it is not in the log, though it may have been billed"
_CUT_OFF = "a response was cut off before its last usage, so the log's bill for the call is too low"


class _HttpClient(Protocol):
    @property
    def event_hooks(self) -> dict[str, list[Any]]: ...
    def send(self, request: Any) -> Any: ...


_Client = TypeVar("_Client", bound=_HttpClient)


class Recorder:
    """Appends a line to a request log for each model call of the clients that it is attached to.

    It records the share `sample` of the sessions, each one whole. With `text=False` it keeps hashes
    and sizes in place of the prompts. It keeps no header, and never breaks a call: what goes wrong
    is a warning of the logger "cachereplay".
    """

    __module__ = "cachereplay"

    def __init__(self, path: StrPath, *, sample: float = 1.0, text: bool = True) -> None:
        if not 0 <= sample <= 1:
            raise _native.Error("sample is a share from 0 to 1, such as 0.1")
        self._sample = sample
        self._session: ContextVar[str | None] = ContextVar("session", default=None)
        self._sent: WeakKeyDictionary[Any, _Sent] = WeakKeyDictionary()
        self._has_warned = False
        self._log: _native.RequestLog | None = None
        with _harmless("nothing will be recorded"):
            self._log = _native.RequestLog(path, text)

    def attach(self, client: _Client) -> _Client:
        """Hooks into an HTTP client, sync or async, and returns it for an SDK's `http_client`."""
        if not hasattr(client, "event_hooks"):
            raise TypeError("give it an HTTP client, such as anthropic.DefaultHttpxClient()")
        is_async = inspect.iscoroutinefunction(client.send)
        on_request = self._on_async_request if is_async else self._on_request
        on_response = self._on_async_response if is_async else self._on_response
        hooks = client.event_hooks
        if on_request not in hooks["request"]:
            # These run nearest to the wire, so that they see what was sent and what came.
            hooks["request"].append(on_request)
            hooks["response"].insert(0, on_response)
        return client

    @contextmanager
    def session(self, name: object) -> Iterator[None]:
        """Names the conversation of the calls that this thread or task starts inside the block."""
        token = self._session.set(session_name(name))
        try:
            yield
        finally:
            self._session.reset(token)

    def _is_sampled(self, session: str | None) -> bool:
        if self._sample == 1:
            return True
        if session is None:
            if not self._has_warned:
                self._has_warned = True
                _logger.warning("cachereplay: a sample leaves out calls that are in no session()")
            return False
        # Every process makes the same choice, since a session may move between them.
        digest = hashlib.sha256(session.encode()).digest()
        return int.from_bytes(digest[:8], "big") < self._sample * 2**64

    def _on_request(self, request: Any) -> None:
        with _harmless():
            is_upload = request.headers.get("content-type", "").startswith("multipart/")
            if request.method != "POST" or is_upload:
                return
            # A redirected request has its body only as a stream, which can be read again.
            body = (
                request.read() if type(request.stream).__name__ == "ByteStream" else request.content
            )
            headers = request.headers.multi_items()
            exchange = _native.Exchange(
                str(request.url), time.time(), headers, body, self._session.get()
            )
            if self._is_sampled(exchange.session):
                self._sent[request] = _Sent(request, exchange)

    def _on_response(self, response: Any) -> None:
        with _harmless():
            sent = self._sent.pop(response.request, None)
            if sent is None:
                return
            sent.unanswered.detach()
            if self._log is None or response.has_redirect_location:
                return
            if response.is_closed:
                # A mock or a cache gave the whole response at once, and it is unpacked already.
                call = _Call(self._log, sent, response.status_code, [])
                call.add(response.content)
                call.is_read_to_end = True
                call.finish()
            else:
                call = _Call(self._log, sent, response.status_code, response.headers.multi_items())
                response.stream = _tapped(response.stream, call)

    async def _on_async_request(self, request: Any) -> None:
        self._on_request(request)

    async def _on_async_response(self, response: Any) -> None:
        self._on_response(response)


class _Sent:
    """A call that waits for its response."""

    def __init__(self, request: Any, exchange: _native.Exchange) -> None:
        self.exchange = exchange
        self._is_to_model = bool(_MODEL_CALL.search(request.url.path))
        # No hook runs for a timeout or a cancellation. The request is dropped with no response.
        self.unanswered = finalize(request, self.warn, _UNANSWERED)

    def warn(self, loss: str) -> None:
        if self._is_to_model:
            session = self.exchange.session
            _logger.warning("cachereplay: %s%s", loss, f" (session {session!r})" if session else "")


@dataclass(repr=False)
class _Call:
    """A call whose response is arriving."""

    log: _native.RequestLog
    sent: _Sent
    status: int
    headers: list[tuple[str, str]]
    chunks: list[bytes] = field(default_factory=list)
    first_and_last_byte: tuple[float, float] | None = None
    is_read_to_end: bool = False
    is_finished: bool = False

    def add(self, chunk: bytes) -> None:
        now = time.time()
        first = self.first_and_last_byte[0] if self.first_and_last_byte else now
        self.first_and_last_byte = first, now
        self.chunks.append(chunk)

    def finish(self) -> None:
        if self.is_finished:
            return
        self.is_finished = True
        with _harmless():
            body, self.chunks = b"".join(self.chunks), []
            times = self.first_and_last_byte
            self.log.write(self.sent.exchange, self.status, self.headers, body, times)
            if self.status < 300 and not self._is_whole(body):
                self.sent.warn(_CUT_OFF)

    def _is_whole(self, body: bytes) -> bool:
        """A client may leave at a stream's last event, and a server may end a stream before it."""
        if "event-stream" not in dict(self.headers).get("content-type", ""):
            return self.is_read_to_end
        return bool(_ENDING.search(body)) or (self.is_read_to_end and not _OPENING.search(body))


class _Tap:
    """A response's stream, which hands each chunk on at once and keeps a copy."""

    def __init__(self, stream: Any, call: _Call) -> None:
        self._stream = stream
        self._call = call

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._call.add(chunk)
            yield chunk
        self._call.is_read_to_end = True

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._chunks: AsyncIterator[bytes] = aiter(self._stream)
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await anext(self._chunks)
        except StopAsyncIteration:
            self._call.is_read_to_end = True
            raise
        self._call.add(chunk)
        return chunk

    def close(self) -> None:
        self._call.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._call.finish()
        await self._stream.aclose()

    def __del__(self) -> None:
        # A stream that was dropped unread was billed all the same.
        self._call.finish()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


_tap_classes: dict[tuple[type, ...], type] = {}


def _tapped(stream: object, call: _Call) -> object:
    """A response accepts only a stream that derives from its own library's base class."""
    names = ("SyncByteStream", "AsyncByteStream")
    bases = tuple(base for base in type(stream).__mro__ if base.__name__ in names)
    if bases not in _tap_classes:
        _tap_classes[bases] = type("Tap", (_Tap, *bases), {})
    return _tap_classes[bases](stream, call)


@contextmanager
def _harmless(consequence: str = "a call was not recorded") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001
        _logger.warning("cachereplay: %s: %s", consequence, error)
