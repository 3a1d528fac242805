"""Python values as JSON, for checkpoints and graph files. Decoding builds data, and runs no code.

A value that JSON lacks is an object with one key, its tag. A dict is one, since its keys need not
be strings. So is a list or a tuple, whichever the file's format does not write as an array.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Keys = tuple[Any, ...]  # the keys and indices that lead to a value
_CONTAINERS = {"list": list, "tuple": tuple, "dict": dict}


class Tagged(NamedTuple):
    tag: str
    content: Any


def encode(value: Any, array: type, simplify: Callable[[Any, Keys], Any], keys: Keys = ()) -> Any:
    """`simplify` turns each value into a JSON scalar, a list, a tuple, a dict or a `Tagged`."""
    kind = type(value := simplify(value, keys))
    if kind is Tagged:
        return {value.tag: encode(value.content, array, simplify, keys)}
    if kind is dict:
        pairs = value.items()
        return {"dict": [[encode(x, array, simplify, (*keys, p[0])) for x in p] for p in pairs]}
    if kind in (list, tuple):
        items = [encode(x, array, simplify, (*keys, n)) for n, x in enumerate(value)]
        return items if kind is array else {kind.__name__: items}
    return value


def decode(data: Any, array: type, readers: Mapping[str, Callable[[Any], Any]]) -> Any:
    """`readers` has a function for each tag, which makes the value from its decoded content."""
    if type(data) is list:
        return array([decode(each, array, readers) for each in data])
    if type(data) is not dict:
        return data
    match [*data.items()]:
        case [(tag, list(items))] if tag in _CONTAINERS:
            return _CONTAINERS[tag](decode(items, array, readers))
        case [(tag, content)] if tag in readers:
            return readers[tag](decode(content, array, readers))
    raise ValueError(f"unknown kind of value, with the keys {list(data)[:3]}")
