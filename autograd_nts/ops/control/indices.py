"""How an index that is a setting becomes an operand, so that it can change from pass to pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...core.opdef import DECLARED
from ..shape import indexing as indexing
from ..shape import views as views

Lifted = tuple[dict[str, Any], tuple[int, ...]] | None


def _of_key(settings: Mapping[str, Any]) -> Lifted:
    key = settings["key"]
    numbers = tuple([entry for entry in key if type(entry) is int])
    if not numbers or any(type(entry) is str for entry in key):
        return None
    return {**settings, "key": tuple(["int" if type(x) is int else x for x in key])}, numbers


def _of_offset(settings: Mapping[str, Any]) -> Lifted:
    rest = {name: x for name, x in settings.items() if name != "offset"}
    return (rest, (settings["offset"],)) if "offset" in settings else None


for _name in ("index", "assign"):
    DECLARED[_name].lifts_indices = _of_key
for _name in ("strided", "assign_strided"):
    DECLARED[_name].lifts_indices = _of_offset
