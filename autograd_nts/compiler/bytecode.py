"""The names that a function's bytecode reads, by kind. A name that it only assigns is not one."""

from __future__ import annotations

import dis
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from types import CodeType
from typing import NamedTuple

_KINDS = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "globals"),
    **dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "cells"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_SUPER_ATTR", "IMPORT_FROM"), "attributes"),
    "LOAD_METHOD": "methods",
}
_STORES = {"STORE_GLOBAL": "", "STORE_DEREF": "", "STORE_ATTR": "."}
_LOADS = {"LOAD_GLOBAL": "", "LOAD_DEREF": "", "LOAD_ATTR": "."}
_BY_STRING = {"getattr", "hasattr", "attrgetter", "methodcaller", "__getattribute__"}
_WHOLLY = {"vars", "__dict__", "asdict", "astuple"}


class Reads(NamedTuple):
    globals: frozenset[str] = frozenset()
    cells: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    methods: frozenset[str] = frozenset()  # attributes that are read only to be called
    imports: frozenset[str] = frozenset()
    strings: frozenset[str] = frozenset()
    # These two hold a variable as `n`, an attribute as `.n`, and a key as `['n']`.
    updated: frozenset[str] = frozenset()  # read by a statement that assigns it, as in `n += 1`
    used: frozenset[str] = frozenset()  # read by any other

    @classmethod
    def joined(cls, several: Iterable[Reads]) -> Reads:
        return cls(*(frozenset().union(*kind) for kind in zip(*several, strict=True)))

    @property
    def by_string(self) -> bool:
        """Whether any string may be the name of an attribute that is read."""
        return not _BY_STRING.isdisjoint(self.globals | self.attributes | self.methods)

    @property
    def wholly(self) -> bool:
        """Whether attributes may be read without being named."""
        return not _WHOLLY.isdisjoint(self.globals | self.attributes | self.methods)


def _constants(values: Iterable[object]) -> Iterable[object]:
    for value in values:
        yield from _constants(value) if isinstance(value, (tuple, frozenset)) else [value]


def _statements(instructions: list[dis.Instruction]) -> Iterable[list[dis.Instruction]]:
    """Near enough: one ends with its line, or with its assignments."""
    for _, line in groupby(instructions, lambda each: each.positions and each.positions.lineno):
        statement: list[dis.Instruction] = []
        for stores, part in groupby(line, lambda each: each.opname.startswith("STORE_")):
            statement += part
            if stores:
                yield statement
                statement = []
        yield statement


def _loads(instructions: Iterable[dis.Instruction]) -> set[str]:
    found = set()
    for each in instructions:
        if each.opname in _LOADS:
            found.add(_LOADS[each.opname] + each.argval)
        elif each.opname == "LOAD_CONST" and type(each.argval) is str:
            found.add(f"[{each.argval!r}]")
    return found


def _stores(statement: list[dis.Instruction]) -> set[str]:
    found = {_STORES[x.opname] + x.argval for x in statement if x.opname in _STORES}
    kinds = [each.opname for each in statement]
    if "STORE_SUBSCR" in kinds or "STORE_SLICE" in kinds:
        # `a[i] += 1` copies its target on the stack. `a["k"] = 1` loads its key last.
        found |= _loads(statement[: kinds.index("COPY")] if "COPY" in kinds else statement[-2:-1])
    return found


@lru_cache(1024)
def reads_of(code: CodeType) -> Reads:
    """What the code reads, with the functions and comprehensions inside it."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    instructions = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    for n, each in enumerate(instructions):
        if each.opname == "LOAD_ATTR" and "NULL" in each.argrepr:  # LOAD_METHOD, from Python 3.12
            found["methods"].add(each.argval)
        elif each.opname in _KINDS:
            found[_KINDS[each.opname]].add(each.argval)
        elif each.opname == "IMPORT_NAME":
            found["imports"].add("." * instructions[n - 2].argval + each.argval)
        elif each.opname == "MATCH_CLASS":
            found["attributes"].update(instructions[n - 1].argval)
    found["strings"] = {x for x in _constants(code.co_consts) if isinstance(x, str)}
    for statement in _statements(instructions):
        loads, stores = _loads(statement), _stores(statement)
        found["updated"] |= loads & stores
        found["used"] |= loads - stores
    if "globals" in found["globals"]:
        found["globals"] |= found["strings"]
    own = Reads(**{kind: frozenset(names) for kind, names in found.items()})
    return Reads.joined([own, *(reads_of(x) for x in code.co_consts if isinstance(x, CodeType))])
