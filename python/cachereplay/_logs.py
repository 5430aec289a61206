"""Reading logs on one machine, and the analyses that need all of them there."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal

from . import _native
from ._analyses import Analyses, Question
from ._options import Names, Paths, checked_shard_calls, input_options, text, texts
from ._result import Result, StrPath
from ._warning import warn


class Logs(Analyses):
    """Logs that `read` has read. Each method is the command of its name, with the same options.

    A `strategy` is a preset or a TOML file, and a `ttl` is such as "5m" or "1h". A `provider` is a
    name: a built-in one, or that of a file which `read` was given.
    """

    __module__ = "cachereplay"

    def __init__(self, logs: _native.Logs) -> None:
        self._logs = logs

    def __repr__(self) -> str:
        return f"<cachereplay.Logs with {self._logs.requests} requests>"

    def _logs_for(self, question: Question) -> _native.Logs:
        return self._logs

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
            "forbid": texts(forbid),
            "baseline": baseline,
            "tolerance": tolerance,
            "cost_only": cost_only,
            "save_baseline": save_baseline,
            "strategy": text(strategy),
        }
        return Result(self._logs.check(limits))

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
    shard_calls: int = _native.SHARD_CALLS,
) -> Logs:
    """Reads files and folders of logs, in any mix of formats, or else your agents' own logs.

    The options are the flags that all commands share: `demo` names a synthetic sample, such as
    "coding-agent", and `columns` maps fields to a usage table's headers. `providers` adds
    providers' TOML files, and `billed_by` names the provider that served every request. More
    requests than `shard_calls` are replayed in shards of about that size.
    """
    options = input_options(
        since, until, timezone, project, prices, providers, billed_by, layers, profile, columns
    )
    logs = _native.Logs(
        None if paths is None else texts(paths),
        demo,
        checked_shard_calls(shard_calls),
        {**options, "scope": scope, "strict": strict},
    )
    warn(logs.notes)
    return Logs(logs)


def _changes(
    strategy: StrPath | None, provider: str | None, model: str | None, ttl: str | None
) -> dict[str, str | None]:
    return {"strategy": text(strategy), "provider": provider, "model": model, "ttl": ttl}
