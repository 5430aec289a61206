"""Keyword arguments, in the form in which the compiled part takes them."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from ._native import Error
from ._result import StrPath

Paths = StrPath | Iterable[StrPath]
Names = str | Iterable[str]

FEWEST_SHARD_CALLS = 100


def text(given: StrPath | None) -> str | None:
    return None if given is None else os.fspath(given)


def texts(given: Paths) -> list[str]:
    """One name or path, or several, as a list."""
    if isinstance(given, (str, os.PathLike)):
        return [os.fspath(given)]
    return [os.fspath(each) for each in given]


def checked_shard_calls(calls: int) -> int:
    if calls < FEWEST_SHARD_CALLS:
        raise Error(f"shard_calls is a number from {FEWEST_SHARD_CALLS} up")
    return calls


def input_options(
    since: str | date | None,
    until: str | date | None,
    timezone: str | None,
    project: str | None,
    prices: Paths,
    providers: Paths,
    billed_by: str | None,
    layers: StrPath | None,
    profile: StrPath | None,
    columns: Mapping[str, str] | None,
) -> dict[str, Any]:
    return {
        "since": since.isoformat() if isinstance(since, date) else since,
        "until": until.isoformat() if isinstance(until, date) else until,
        "timezone": timezone,
        "project": project,
        "user_prices": True,
        "prices": texts(prices),
        "providers": texts(providers),
        "billed_by": billed_by,
        "layers": text(layers),
        "profile": text(profile),
        "columns": ",".join(map("=".join, columns.items())) if columns else None,
    }
