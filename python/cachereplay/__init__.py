"""Replays recorded LLM traffic through models of the providers' prompt caches.

`Recorder` writes an application's calls to a log, `read` analyses logs, and `Planner` applies the
strategy that the analysis found.
"""

from . import _native
from ._logs import Logs, read
from ._native import Error, Ledger
from ._planner import Planner
from ._recorder import Recorder
from ._result import Result
from ._warning import Warning

__all__ = ["Error", "Ledger", "Logs", "Planner", "Recorder", "Result", "Warning", "read"]
__version__: str = _native.VERSION
