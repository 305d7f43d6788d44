"""Joins the fragments in which a stream sends an object's text."""

from typing import Any

from opsgym.types import Json


class _Text(list[str]):
    """The fragments of one string. They are joined once, since adding each to a long string would copy it."""


def append(target: Json, name: str, text: str) -> None:
    if not isinstance(target.get(name), _Text):
        target[name] = _Text([target[name]] if isinstance(target.get(name), str) else [])
    target[name].append(text)


def joined(value: Any) -> Any:
    """A copy of `value` in which each string is whole."""
    if isinstance(value, _Text):
        return "".join(map(str, value))
    if isinstance(value, list):
        return [joined(each) for each in value]
    return {name: joined(each) for name, each in value.items()} if isinstance(value, dict) else value
