"""Python values as JSON, for checkpoints and graph files. Decoding builds data, and runs no code.

A value that JSON lacks is an object with one key, its tag. A dict is one, since its keys need not
be strings. So is a list or a tuple, whichever is not the format's `array` type.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Keys = tuple[Any, ...]  # the keys and indices that lead to a value
_SCALARS = {type(None), bool, int, str}
_CONTAINERS = {"list": list, "tuple": tuple, "dict": dict}


class Tagged(NamedTuple):
    tag: str
    content: Any


def encode(array: type, simplify: Callable[[Any, Keys], Any], value: Any, keys: Keys = ()) -> Any:
    """`simplify` turns all but `_SCALARS` into a number, a list, a tuple, a dict or a `Tagged`."""
    if type(value) in _SCALARS:
        return value
    kind = type(value := simplify(value, keys))
    if kind is Tagged:
        return {value.tag: encode(array, simplify, value.content, keys)}
    if kind is dict:
        pairs = value.items()
        return {"dict": [[encode(array, simplify, x, (*keys, p[0])) for x in p] for p in pairs]}
    if kind in (list, tuple):
        items = [encode(array, simplify, x, (*keys, n)) for n, x in enumerate(value)]
        return items if kind is array else {kind.__name__: items}
    return value


def decode(array: type, readers: Mapping[str, Callable[[Any], Any]], data: Any) -> Any:
    """`readers` has a function for each tag, which makes the value from its decoded content."""
    if type(data) is list:
        return array([decode(array, readers, each) for each in data])
    if type(data) is not dict:
        return data
    match [*data.items()]:
        case [(tag, list(items))] if tag in _CONTAINERS:
            return _CONTAINERS[tag](decode(array, readers, items))
        case [(tag, content)] if tag in readers:
            return readers[tag](decode(array, readers, content))
    raise ValueError(f"unknown kind of value, with the keys {list(data)[:3]}")
