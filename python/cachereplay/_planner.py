"""Applying a strategy in an application's own code."""

import os
from collections.abc import Mapping
from typing import Any

from . import _native
from ._arguments import Arguments
from ._result import StrPath
from ._session import session_name
from ._warning import warn


class Planner:
    """Turns request bodies into what a strategy would send. Threads may share one.

    `strategy` is a preset or a TOML file. `layers` is a layer file that says where its layers are,
    which a strategy from `optimize` does not need. `provider` says whose limits and markers apply.
    """

    __module__ = "cachereplay"

    def __init__(
        self,
        strategy: StrPath,
        *,
        layers: StrPath | None = None,
        provider: StrPath = "anthropic",
        ttl: str | None = None,
        subagent: bool = False,
    ) -> None:
        names = os.fspath(strategy), os.fspath(provider)
        self._planner = _native.Planner(*names, layers, ttl, subagent)

    def apply(self, body: Mapping[str, Any], *, session: object = None) -> dict[str, Any]:
        """Gives a new body, with the layers placed and the markers set.

        `body` may be the keyword arguments of an SDK's call, and is not changed. Layers are frozen,
        or sent with the turn, for each `session`, so two people must never share one. What could
        not be done is a `Warning`.
        """
        arguments = Arguments(body)
        planned, notes = self._planner.apply(arguments.body, session_name(session))
        warn(notes)
        return arguments.with_body(planned)
