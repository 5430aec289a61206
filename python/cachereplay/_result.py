"""The result of an analysis."""

import copy
import html
import json
import os
from typing import Any

from . import _native
from ._warning import warn

StrPath = str | os.PathLike[str]


class Result(dict[str, Any]):
    """A dict with the keys of the command's `--json`, which prints as the command does."""

    __module__ = "cachereplay"

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(json.loads(answer.render("json")))
        self._answer = answer
        warn(answer.notes, depth=2)

    def save(self, path: StrPath) -> None:
        """Writes .html, .md, .txt or .json, whole or not at all, and never over a log.

        `ttl`, `context` and `compare` draw their charts in an .svg. A .toml is the strategy that
        `optimize` found, or the layer file of `layers`.
        """
        self._answer.save(path)

    def __bool__(self) -> bool:
        """Only a failed `check` is false, so that `assert logs.check()` means what it says."""
        return bool(self.get("passed", True))

    def __repr__(self) -> str:
        return self._answer.render("txt").rstrip("\n")

    def __reduce__(self) -> tuple[type[dict[str, Any]], tuple[dict[str, Any]]]:
        """A copy, or what another process gets, is the data alone, and as true or false as this."""
        return dict if self else FailedCheck, (dict(self),)

    def copy(self) -> dict[str, Any]:
        return copy.copy(self)


class FailedCheck(dict[str, Any]):
    """A copy of a `check` that failed, which as a plain dict would be true."""

    def __bool__(self) -> bool:
        return False

    def copy(self) -> dict[str, Any]:
        return FailedCheck(self)


class Report(Result):
    """A notebook shows the whole report, with its charts."""

    def _repr_html_(self) -> str:
        # The frame keeps the styles of the page and of the notebook apart.
        return (
            '<iframe title="cachereplay report" sandbox="" '
            'style="width: 100%; height: 720px; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self._page())}"></iframe>'
        )

    def _page(self) -> str:
        # In such a frame, a bare `#part` would be resolved against the notebook's own address.
        return self._answer.render("html").replace(' href="#', ' href="about:srcdoc#')
