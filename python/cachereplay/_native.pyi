import os
from collections.abc import Mapping
from typing import Any, TypeAlias, final

_Headers: TypeAlias = list[tuple[str, str]]
_Notes: TypeAlias = list[tuple[str, str]]
_Options: TypeAlias = Mapping[str, object]
_Path: TypeAlias = str | os.PathLike[str]

__all__ = [
    "VERSION",
    "Answer",
    "Error",
    "Exchange",
    "Ledger",
    "Logs",
    "Planner",
    "RequestLog",
    "run",
]

VERSION: str

class Error(Exception): ...

@final
class Answer:
    @property
    def notes(self) -> _Notes: ...
    def render(self, extension: str) -> str: ...
    def save(self, path: _Path) -> None: ...

@final
class Ledger:
    def __len__(self) -> int: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...

@final
class Logs:
    def __new__(cls, input: _Options) -> Logs: ...
    @property
    def requests(self) -> int: ...
    @property
    def notes(self) -> _Notes: ...
    def analyse(self, command: str, options: _Options) -> Answer: ...
    def cost(self, by: list[str]) -> Answer: ...
    def compare(self, choices: _Options, against: Logs | None) -> Answer: ...
    def check(self, limits: _Options) -> Answer: ...
    def export_trace(self, path: _Path, label: str | None) -> Answer: ...
    def ledger(self, options: _Options) -> tuple[Ledger, _Notes]: ...

@final
class Planner:
    def __new__(
        cls, strategy: str, provider: str, layers: _Path | None, ttl: str | None, subagent: bool
    ) -> Planner: ...
    def apply(self, body: dict[str, Any], session: str | None) -> tuple[dict[str, Any], _Notes]: ...

@final
class Exchange:
    def __new__(
        cls, url: str, start: float, headers: _Headers, body: bytes, session: str | None
    ) -> Exchange: ...
    @property
    def session(self) -> str | None: ...

@final
class RequestLog:
    def __new__(cls, path: _Path, text: bool) -> RequestLog: ...
    def write(
        self,
        sent: Exchange,
        status: int,
        headers: _Headers,
        body: bytes,
        times: tuple[float, float] | None,
    ) -> None: ...

def run(arguments: list[str]) -> int: ...
