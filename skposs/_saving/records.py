"""Frozen records of fitted state, and the plain form in which they are saved.

A saved model names a record by its tag, never by its import path, so code can move. Renaming a
tag or a field, or changing a field's meaning, needs a step in `upgrade`.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

_TAG = "__record__"
_RECORDS: dict[str, type] = {}
_TAGS: dict[type, str] = {}

T = TypeVar("T", bound=type)


def saved_as(tag: str) -> Callable[[T], T]:
    """Let a dataclass be part of a saved model, under a name that never changes."""

    def register(record: T) -> T:
        _RECORDS[tag], _TAGS[record] = record, tag
        return record

    return register


def to_plain(value: Any) -> Any:
    """Replace every record inside `value` by a tagged dict."""
    if type(value) in _TAGS:
        content = {field.name: getattr(value, field.name) for field in fields(value)}
        return {_TAG: _TAGS[type(value)], **to_plain(content)}
    return _map_members(to_plain, value)


def from_plain(value: Any) -> Any:
    """Undo `to_plain`."""
    value = _map_members(from_plain, value)
    if type(value) is dict and _TAG in value:
        return _RECORDS[value.pop(_TAG)](**value)
    return value


def _map_members(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: function(member) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(function, value))
    return value
