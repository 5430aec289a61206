"""The analyses that add up across shards, and so run on one machine and on a cluster alike."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._options import Names, Paths, texts
from ._result import Report, Result


def _no_choices() -> dict[str, list[str]]:
    return {"strategy": [], "provider": [], "model": [], "ttl": []}


@dataclass(frozen=True)
class Question:
    command: str
    options: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, list[str]] = field(default_factory=_no_choices)
    """What `compare` combines."""


class Analyses(ABC):
    @abstractmethod
    def _logs_for(self, question: Question) -> _native.Logs:
        """Logs that can answer this question."""

    def _answer(self, command: str, **options: object) -> _native.Answer:
        return self._logs_for(Question(command, options)).analyse(command, options)

    def report(self, *, anonymize: bool = False) -> Result:
        """What was spent, how much of it can be saved, and how?"""
        return Report(self._answer("report", anonymize=anonymize))

    def cost(self, *, by: Names = "model") -> Result:
        """What was billed, and what did caching save?"""
        groups = texts(by)
        return Result(self._logs_for(Question("cost", {"by": groups})).cost(groups))

    def ttl(
        self, *, by: Names = "agent", provider: str | None = None, model: str | None = None
    ) -> Result:
        """5m, 1h, a mix, or keep-alive pings?"""
        return Result(self._answer("ttl", by=texts(by), provider=provider, model=model))

    def context(self) -> Result:
        """What fills the prompt, what does carrying it cost, and where should it be compacted?"""
        return Result(self._answer("context"))

    def explain(
        self, *, session: str | None = None, show_text: bool = False, all: bool = False
    ) -> Result:
        """What broke the cache, and what is the fix worth?"""
        return Result(self._answer("explain", session=session, show_text=show_text, all=all))

    def compare(
        self,
        *,
        strategy: Paths = (),
        provider: Names = (),
        model: Names = (),
        ttl: Names = (),
        against: "Analyses | None" = None,
    ) -> Result:
        """Which strategy, provider, model or TTL is cheapest? By default it tries every preset."""
        lists = {"strategy": strategy, "provider": provider, "model": model, "ttl": ttl}
        choices = {name: texts(given) for name, given in lists.items()}
        if against is not None and not choices["strategy"]:
            # A shard knows of no second recording, and would try every preset.
            choices["strategy"] = ["recorded"]
        question = Question("compare", choices=choices)
        second = None if against is None else against._logs_for(question)
        return Result(self._logs_for(question).compare(choices, second))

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
        return Result(
            self._answer("optimize", **allowed, plannable=plannable, provider=provider, model=model)
        )
