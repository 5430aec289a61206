"""An SDK call's arguments as the JSON that the SDK would send, and back.

Nothing here imports an SDK, so their types are known by name.
"""

import copy
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from io import IOBase
from types import GenericAlias, UnionType
from typing import Any

from ._native import Error

# The SDKs take these beside the body, and send none of them in it.
_SDK_OPTIONS = ("extra_headers", "extra_query", "timeout")


class Arguments:
    """Gives `body` as plain JSON to be planned, and then puts the caller's own objects back."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        # What has no JSON, by the name that stands for it; what has, by its JSON; tools, by name.
        self._opaque: dict[str, object] = {}
        self._objects: dict[str, object] = {}
        self._tools: dict[str, object] = {}
        self._used_iterators = 0

        self._beside = {key: value for key, value in given.items() if _is_beside(key, value)}
        self._own = {key: value for key, value in given.items() if key not in self._beside}
        extra = self._own.pop("extra_body", None)
        self._extra = None if extra is None or _is_absent(extra) else dict(extra)
        # The SDKs lay `extra_body` over the body, so a marker in it counts too.
        merged = self._own | (self._extra or {})
        self.body = {
            key: self._plain(value, key == "tools")
            for key, value in merged.items()
            if not _is_absent(value)
        }

    def with_body(self, body: dict[str, Any]) -> dict[str, Any]:
        """The same arguments around another body. New keys go to `extra_body`, if there was one."""
        if self._opaque or self._objects:
            body = {key: self._restored(value, key == "tools") for key, value in body.items()}
        if self._extra is None:
            return body | self._beside
        extra = {key: value for key, value in self._extra.items() if _is_absent(value)}
        extra |= {key: body[key] for key in body if key in self._extra or key not in self._own}
        # An SDK may require an argument even though `extra_body` overrides it.
        overridden = {key: value for key, value in self._own.items() if key in extra}
        own = {key: value for key, value in body.items() if key not in extra}
        return own | overridden | {"extra_body": extra} | self._beside

    def _plain(self, value: Any, is_in_tools: bool) -> Any:
        if value is None or isinstance(value, (str, int, float)):
            return value
        if isinstance(value, (bytes, os.PathLike, IOBase)) or _is_type(value):
            # Equal values get equal names, so that a history reads the same at every call.
            name = f"cachereplay-object-{hash(value):x}"
            self._opaque[name] = value
            return name
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, Mapping) or hasattr(value, "model_dump") or hasattr(value, "to_dict"):
            return self._plain_object(value, is_in_tools)
        if isinstance(value, Iterable):
            self._used_iterators += isinstance(value, Iterator)
            return [self._plain(each, is_in_tools) for each in value]
        raise Error(f"the body holds a value of type `{type(value).__name__}`, which is no JSON")

    def _plain_object(self, value: Any, is_in_tools: bool) -> Any:
        used_before = self._used_iterators
        if hasattr(value, "model_dump"):
            unsent = getattr(value, "__api_exclude__", None)
            plain = value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=unsent)
        else:
            entries = value if isinstance(value, Mapping) else value.to_dict()
            plain = {
                _key(key): self._plain(each, is_in_tools)
                for key, each in entries.items()
                if not _is_absent(each)
            }
            if type(value) is dict and all(isinstance(key, str) for key in value):
                return plain
            is_copyable = isinstance(value, dict) or not isinstance(value, Mapping)
            if is_in_tools and is_copyable and isinstance(plain.get("name"), str):
                self._tools[plain["name"]] = value
        # An object whose iterator has been read would now be sent empty.
        if self._used_iterators == used_before:
            self._objects[json.dumps(plain)] = value
        return plain

    def _restored(self, value: Any, is_in_tools: bool) -> Any:
        """Objects are found by their JSON, since the planner may have moved them."""
        if isinstance(value, list):
            return [self._restored(each, is_in_tools) for each in value]
        if not isinstance(value, dict):
            return self._opaque.get(value, value)
        if (unchanged := self._objects.get(json.dumps(value))) is not None:
            return unchanged
        entries = {key: self._restored(each, is_in_tools) for key, each in value.items()}
        name = value.get("name")
        if is_in_tools and isinstance(name, str) and name in self._tools:
            return _redefined(self._tools[name], entries)
        return entries


def _redefined(tool: Any, definition: dict[str, Any]) -> object:
    """A copy of a tool that is sent as `definition`, and that the SDK can still run or parse."""
    tool = copy.copy(tool)
    if isinstance(tool, dict):
        tool.clear()
        tool.update(definition)
    else:
        vars(tool)["to_dict"] = definition.copy
    return tool


def _key(key: object) -> str:
    if isinstance(key, str):
        return key
    if key is None or isinstance(key, (int, float)):
        return json.dumps(key)
    raise Error(f"the body holds a key of type `{type(key).__name__}`, which is no JSON")


def _is_absent(value: object) -> bool:
    """`NOT_GIVEN` and `omit` stand for a key that is left out."""
    return type(value).__name__ in ("NotGiven", "Omit")


def _is_type(value: object) -> bool:
    """A type, as in `response_format=list[Answer]`, is the SDK's to turn into a schema."""
    is_from_typing = type(value).__module__ in ("typing", "typing_extensions")
    return is_from_typing or isinstance(value, (type, GenericAlias, UnionType))


def _is_beside(key: str, value: object) -> bool:
    return key in _SDK_OPTIONS or _is_type(value)
