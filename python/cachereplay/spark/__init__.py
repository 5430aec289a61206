"""The analyses of `cachereplay.read`, on a Spark DataFrame of usage rows or request-log lines.

It needs the extra `cachereplay[spark]`, on the driver and on every executor.
"""

from ._logs import Logs, read

__all__ = ["Logs", "read"]
