"""Reading logs, and a method for each analysis."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal

from . import _native
from ._result import Report, Result, StrPath
from ._warning import warn

Paths = StrPath | Iterable[StrPath]
Names = str | Iterable[str]


class Logs:
    """Logs that `read` has read. Each method is the command of its name, with the same options.

    A `strategy` is a preset or a TOML file, and a `ttl` is such as "5m" or "1h". A `provider` is a
    name: a built-in one, or that of a file which `read` was given.
    """

    __module__ = "cachereplay"

    def __init__(self, logs: _native.Logs) -> None:
        self._logs = logs

    def __repr__(self) -> str:
        return f"<cachereplay.Logs with {self._logs.requests} requests>"

    def report(self, *, anonymize: bool = False) -> Result:
        """What was spent, how much of it can be saved, and how?"""
        return Report(self._logs.analyse("report", {"anonymize": anonymize}))

    def cost(self, *, by: Names = "model") -> Result:
        """What was billed, and what did caching save?"""
        return Result(self._logs.cost(_texts(by)))

    def ttl(
        self, *, by: Names = "agent", provider: str | None = None, model: str | None = None
    ) -> Result:
        """5m, 1h, a mix, or keep-alive pings?"""
        options = {"by": _texts(by), "provider": provider, "model": model}
        return Result(self._logs.analyse("ttl", options))

    def context(self) -> Result:
        """What fills the prompt, what does carrying it cost, and where should it be compacted?"""
        return Result(self._logs.analyse("context", {}))

    def explain(
        self, *, session: str | None = None, show_text: bool = False, all: bool = False
    ) -> Result:
        """What broke the cache, and what is the fix worth?"""
        options = {"session": session, "show_text": show_text, "all": all}
        return Result(self._logs.analyse("explain", options))

    def check(
        self,
        *,
        min_hit_rate: float | None = None,
        max_usd: float | None = None,
        forbid: Names = (),
        baseline: StrPath | None = None,
        tolerance: float = 0.1,
        cost_only: bool = False,
        save_baseline: StrPath | None = None,
        strategy: StrPath | None = None,
    ) -> Result:
        """Did this change make caching worse? The result is false if so."""
        limits = {
            "min_hit_rate": min_hit_rate,
            "max_usd": max_usd,
            "forbid": _texts(forbid),
            "baseline": baseline,
            "tolerance": tolerance,
            "cost_only": cost_only,
            "save_baseline": save_baseline,
            "strategy": _text(strategy),
        }
        return Result(self._logs.check(limits))

    def compare(
        self,
        *,
        strategy: Paths = (),
        provider: Names = (),
        model: Names = (),
        ttl: Names = (),
        against: "Logs | None" = None,
    ) -> Result:
        """Which strategy, provider, model or TTL is cheapest? By default it tries every preset."""
        lists = {"strategy": strategy, "provider": provider, "model": model, "ttl": ttl}
        choices = {name: _texts(given) for name, given in lists.items()}
        return Result(self._logs.compare(choices, None if against is None else against._logs))

    def optimize(
        self,
        *,
        allow_freeze: bool = False,
        allow_rewrite: bool = False,
        plannable: bool = False,
        provider: str | None = None,
        model: str | None = None,
    ) -> Result:
        """What is the best strategy for this traffic? `.save("best.toml")` writes it.

        With `plannable`, it tries only what a `Planner` can apply.
        """
        allowed = {"allow_freeze": allow_freeze, "allow_rewrite": allow_rewrite}
        options = {**allowed, "plannable": plannable, "provider": provider, "model": model}
        return Result(self._logs.analyse("optimize", options))

    def layers(self, *, show_text: bool = False) -> Result:
        """Which parts does the system prompt have? `.save("layers.toml")` writes a layer file."""
        return Result(self._logs.analyse("layers", {"show_text": show_text}))

    def validate(self) -> Result:
        """How far can the simulation be trusted on these logs?"""
        return Result(self._logs.analyse("validate", {}))

    def replay(
        self,
        *,
        strategy: StrPath | None = None,
        provider: str | None = None,
        model: str | None = None,
        ttl: str | None = None,
        capacity: int | Iterable[int] = (),
        all: bool = False,
    ) -> Result:
        """What happens, request by request, as recorded or with something changed?

        With sizes in tokens as `capacity`, it gives a self-hosted cache's hit rate at each.
        """
        sizes = [capacity] if isinstance(capacity, (int, str)) else capacity
        options = {"capacity": [str(tokens) for tokens in sizes], "all": all}
        changes = _changes(strategy, provider, model, ttl)
        return Result(self._logs.analyse("replay", {**options, **changes}))

    def ledger(
        self,
        *,
        strategy: StrPath | None = None,
        provider: str | None = None,
        model: str | None = None,
        ttl: str | None = None,
    ) -> _native.Ledger:
        """A row for each request, as Arrow. The options set the simulated columns."""
        ledger, notes = self._logs.ledger(_changes(strategy, provider, model, ttl))
        warn(notes)
        return ledger

    def export_trace(self, path: StrPath, *, label: str | None = None) -> Result:
        """Writes a trace that `read` reads back: counts, times, names and hashes, but no text."""
        return Result(self._logs.export_trace(path, label))


def read(
    paths: Paths | None = None,
    *,
    demo: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    timezone: str | None = None,
    project: str | None = None,
    prices: Paths = (),
    providers: Paths = (),
    billed_by: str | None = None,
    layers: StrPath | None = None,
    profile: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    scope: Literal["workspace", "session"] = "workspace",
    strict: bool = False,
) -> Logs:
    """Reads files and folders of logs, in any mix of formats, or else your agents' own logs.

    The options are the flags that all commands share: `demo` names a synthetic sample, such as
    "coding-agent", and `columns` maps fields to a usage table's headers. `providers` adds
    providers' TOML files, and `billed_by` names the provider that served every request.
    """
    logs = _native.Logs(
        {
            "paths": None if paths is None else _texts(paths),
            "demo": demo,
            "since": since.isoformat() if isinstance(since, date) else since,
            "until": until.isoformat() if isinstance(until, date) else until,
            "timezone": timezone,
            "project": project,
            "prices": _texts(prices),
            "providers": _texts(providers),
            "billed_by": billed_by,
            "layers": layers,
            "profile": profile,
            "columns": ",".join(map("=".join, columns.items())) if columns else None,
            "scope": scope,
            "strict": strict,
        }
    )
    warn(logs.notes)
    return Logs(logs)


def _text(given: StrPath | None) -> str | None:
    return None if given is None else os.fspath(given)


def _texts(given: Paths) -> list[str]:
    """One name or path, or several, as a list."""
    if isinstance(given, (str, os.PathLike)):
        return [os.fspath(given)]
    return [os.fspath(each) for each in given]


def _changes(
    strategy: StrPath | None, provider: str | None, model: str | None, ttl: str | None
) -> dict[str, str | None]:
    return {"strategy": _text(strategy), "provider": provider, "model": model, "ttl": ttl}
