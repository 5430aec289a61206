"""What a run skipped or assumed, given through Python's `warnings`."""

import warnings


class Warning(UserWarning):
    """Something was skipped or assumed, and the run went on."""

    __module__ = "cachereplay"

    code: str
    """A stable name for the kind of warning, as in the command's JSON."""


def warn(notes: list[tuple[str, str]], depth: int = 1) -> None:
    """Blames the line that is `depth` calls above the caller."""
    for code, message in notes:
        warning = Warning(message)
        warning.code = code
        warnings.warn(warning, stacklevel=depth + 2)
