"""The names in one function's bytecode: all that it can read or write by itself."""

from __future__ import annotations

import dis
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from types import CodeType

_BY_STRING = {"getattr", "hasattr", "setattr", "delattr"}
_WITHOUT_NAMES = {
    *("vars", "dir", "__dict__", "attrgetter", "methodcaller"),
    *("__getattribute__", "__setattr__", "__delattr__"),
}
_FIELD = re.compile(r"\{\w*((?:\.\w+)+)")  # as in "{0.name}".format(owner)


@dataclass
class Names:
    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    methods: set[str] = field(default_factory=set)  # attributes that are read only to be called
    imports: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)  # of any kind; the others are only assigned
    first_lines: dict[str, int] = field(default_factory=dict)
    assigning_lines: dict[str, int] = field(default_factory=dict)  # an item's name is "[key]"
    computes_names: bool = False  # it may use an attribute that it does not spell out
    compares_identity: bool = False


def _spelled_out(arguments: Sequence[dis.Instruction]) -> str | None:
    """The name in a call such as `getattr(a.b, "name", c)`, from the instructions that follow."""
    loads = [*takewhile(lambda each: each.opname.startswith("LOAD_"), arguments)]
    starts = [n for n, each in enumerate(loads) if each.opname not in ("LOAD_ATTR", "LOAD_METHOD")]
    call = arguments[len(loads)]
    if call.opname not in ("PRECALL", "CALL") or call.arg != len(starts) or len(starts) < 2:
        return None
    name = loads[starts[1]]
    return name.argval if name.opname == "LOAD_CONST" and type(name.argval) is str else None


def _is_method(each: dis.Instruction) -> bool:
    flagged = sys.version_info >= (3, 12) and each.opname == "LOAD_ATTR" and (each.arg or 0) & 1
    return bool(flagged) or each.opname == "LOAD_METHOD"


def _line(each: dis.Instruction, code: CodeType) -> int:
    return (each.positions and each.positions.lineno) or code.co_firstlineno


@lru_cache(4096)
def names_in(code: CodeType) -> Names:
    """Functions and comprehensions inside the code count when they run."""
    found, texts = Names(), defaultdict[int, list[str]](list)  # the strings on each line
    idle = ("EXTENDED_ARG", "PUSH_NULL", "NOP")
    instructions = [x for x in dis.get_instructions(code) if x.opname not in idle]
    for n, each in enumerate(instructions):
        kind, name, before = each.opname, each.argval, instructions[n - 1]
        line = _line(each, code)
        if kind == "IMPORT_NAME":
            found.imports.add("." * instructions[n - 2].argval + name)
        elif kind == "MATCH_CLASS":
            found.attributes.update(before.argval)
            found.computes_names |= bool(each.arg)
        elif kind == "LOAD_CONST" and type(name) is str:
            texts[line].append(name)
        elif kind == "STORE_SUBSCR":
            for key in texts[line]:
                found.assigning_lines.setdefault(f"[{key}]", line)
        elif kind == "IS_OP":
            found.compares_identity |= before.opname != "LOAD_CONST"
        elif each.opcode in dis.hasname or kind.endswith("DEREF"):
            if _is_method(each):
                found.methods.add(name)
            elif kind.endswith(("_ATTR", "_FROM")):
                found.attributes.add(name)
            elif each.opcode in dis.hasname:
                found.globals.add(name)
            if kind.startswith(("STORE_", "DELETE_")):
                found.assigning_lines.setdefault(name, line)
            else:
                found.read.add(name)
                found.first_lines.setdefault(name, line)
            if name in _BY_STRING and (spelled := _spelled_out(instructions[n + 1 :])):
                found.attributes.add(spelled)
                found.read.add(spelled)
            elif name in _BY_STRING or name in _WITHOUT_NAMES:
                found.computes_names = True
    for text in (x for x in code.co_consts if type(x) is str and "format" in code.co_names):
        found.attributes.update("".join(_FIELD.findall(text)).split(".")[1:])
    return found
