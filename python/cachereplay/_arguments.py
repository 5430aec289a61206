"""An SDK call's arguments as the JSON that the SDK would send, and back.

Nothing here imports an SDK, so their types are known by name.
"""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from io import IOBase
from typing import Any

from ._native import Error

# The SDKs take these beside the body, and send none of them in it.
_SDK_OPTIONS = ("extra_headers", "extra_query", "timeout")
# The classes of `NOT_GIVEN` and `omit`, which stand for a key that is left out.
_ABSENT = ("NotGiven", "Omit")


class Arguments:
    """Holds back what is no JSON while `body` is planned, and then puts it back."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._files: dict[str, object] = {}
        self._beside = {key: value for key, value in given.items() if _is_beside(key, value)}
        own = {key: value for key, value in given.items() if key not in self._beside}
        self.body: dict[str, Any] = self._plain(own)
        # The SDKs merge `extra_body` into the body, so a marker in it counts too.
        extra = self.body.pop("extra_body", None)
        self._own_keys = None if extra is None else self.body.keys() - extra.keys()
        self.body.update(extra or {})

    def with_body(self, body: dict[str, Any]) -> dict[str, Any]:
        """The same arguments around another body. New keys go to `extra_body`, if there was one."""
        if self._files:
            body = self._with_files(body)
        if self._own_keys is not None:
            extra = {key: body.pop(key) for key in list(body) if key not in self._own_keys}
            body["extra_body"] = extra
        return body | self._beside

    def _plain(self, value: Any) -> Any:
        if value is None or isinstance(value, (str, int, float)):
            return value
        if isinstance(value, Mapping):
            kept = (item for item in value.items() if type(item[1]).__name__ not in _ABSENT)
            return {key: self._plain(each) for key, each in kept}
        if hasattr(value, "model_dump"):
            return value.model_dump(
                mode="json",
                by_alias=True,
                exclude_unset=True,
                exclude=getattr(value, "__api_exclude__", None),
            )
        if isinstance(value, (bytes, os.PathLike, IOBase)):
            # Equal files get equal names, so that a history reads the same at every call.
            name = f"cachereplay-file-{hash(value):x}"
            self._files[name] = value
            return name
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, Iterable):
            return [self._plain(each) for each in value]
        raise Error(f"the body holds a value of type `{type(value).__name__}`, which is no JSON")

    def _with_files(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._with_files(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._with_files(each) for each in value]
        return self._files.get(value, value)


def _is_beside(key: str, value: object) -> bool:
    # A class, as in `response_format=Answer`, is the SDK's to turn into a schema.
    return key in _SDK_OPTIONS or isinstance(value, type)
