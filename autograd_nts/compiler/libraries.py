"""What is known of other people's code. Whatever is not listed here is watched, or distrusted."""

from __future__ import annotations

import sys
import sysconfig
from enum import Enum, auto
from functools import cache, lru_cache
from types import BuiltinFunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any


class Trust(Enum):
    """How much of a module's Python code needs watching."""

    ENGINE = auto()  # none: it declares its own guards
    SILENT = auto()  # none, nor of what it calls: it runs just while tracing
    LIBRARY = auto()  # what it does to the objects that it is given, and the C that it calls
    USER = auto()  # that, and its variables too. Other installed packages count as the user's


_PACKAGE = __name__.partition(".")[0]
_NUMERIC = {"numpy", "scipy", "pandas", "networkx", "numba", "llvmlite"}
_SILENT = {"logging", "warnings", "_py_warnings", "traceback", "linecache", "re"}
_IMPORTING = ("importlib._bootstrap", "_frozen_importlib")

# Their C code has no effects, and reads nothing but what it is given.
_PURE = {
    *("numpy", "scipy", "pandas", "builtins", "math", "cmath", "operator", "itertools", "types"),
    *("functools", "collections", "heapq", "bisect", "struct", "json", "re", "sre", "string"),
    *("statistics", "datetime", "zoneinfo", "decimal", "random", "hashlib", "sha2", "sha512"),
    *("blake2", "zlib", "binascii", "codecs", "unicodedata", "array", "abc", "typing", "weakref"),
    *("contextvars", "warnings", "copyreg", "uarray"),
}
_IMPURE = {
    *("open", "input", "breakpoint", "globals", "__import__", "fromfile", "tofile"),
    *("now", "utcnow", "today", "getcontext", "setcontext", "locked"),
}
_HARMLESS_CLASSES = {"lock", "RLock", "_local"}
_HARMLESS_METHODS = {*_HARMLESS_CLASSES, "StringIO", "BytesIO"}  # if the function made the object
# In libraries, these have no bearing on results.
_BOOKKEEPING = {"get_ident", "allocate_lock", "cpu_count", "fspath", "globals", "__import__"}


def package_of(module: Any) -> str:
    return str(module).partition(".")[0]


def _is_standard(module: str) -> bool:
    """A user's file may have the name of one of Python's own."""
    file = getattr(sys.modules.get(module), "__file__", None)
    own = not file or file.startswith(
        (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
    )
    return own and package_of(module) in sys.stdlib_module_names


@cache
def trust_in(module: str | None) -> Trust:
    name, package = str(module), package_of(module)
    if package == _PACKAGE:
        return Trust.ENGINE
    if name.startswith(_IMPORTING) or (package in _SILENT and _is_standard(name)):
        return Trust.SILENT
    is_library = package in _NUMERIC or name.startswith("namedtuple_") or _is_standard(name)
    return Trust.LIBRARY if is_library else Trust.USER


def trust_in_class(kind: type) -> Trust:
    """A class that was made by a call, or by `exec`, claims to be of one of Python's modules."""
    module = kind.__module__
    is_adopted = module in ("builtins", "types", "abc") and not is_written_in_c(kind)
    return (
        Trust.USER
        if is_adopted and not hasattr(sys.modules[module], kind.__name__)
        else trust_in(module)
    )


def has_constants(module: str) -> bool:
    """Whether even the data in a module stays as it is, as `np.pi` does and `sys.argv` does not."""
    return package_of(module) in (_PACKAGE, "math", "cmath", *_NUMERIC)


def _is_pure_module(module: Any) -> bool:
    return package_of(module).lstrip("_") in _PURE


def is_pure(function: Any, by_library: bool = False) -> bool:
    """Whether a function that is written in C does the same each time, and does nothing else."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    module = getattr(function, "__module__", None)
    if isinstance(owner, ModuleType):
        module = owner.__name__
    elif owner is not None and module is None:  # a method
        kinds = (owner if isinstance(owner, type) else type(owner)).__mro__
        kind = next((x for x in kinds if name in vars(x) and is_written_in_c(x)), type(owner))
        module = "builtins" if kind.__name__ in _HARMLESS_METHODS else kind.__module__
    if by_library and (
        name in _BOOKKEEPING or name.startswith("_path_") or module in ("sys", "_imp", None)
    ):
        return True
    return name not in _IMPURE and _is_pure_module(module)


@lru_cache(1024)
def is_written_in_c(kind: type) -> bool:
    methods = (WrapperDescriptorType, MethodDescriptorType)
    new, is_heap_type = vars(kind).get("__new__"), kind.__flags__ & 1 << 9
    if not is_heap_type or (type(new) is BuiltinFunctionType and new.__self__ is kind):
        return True
    return any(type(x) in methods and x.__objclass__ is kind for x in vars(kind).values())


def hides_state(kind: type) -> bool:
    """Whether its instances may change, or be changed, where no watch can see."""
    in_c = [base for base in kind.__mro__ if is_written_in_c(base)]
    known = (_is_pure_module(x.__module__) or x.__name__ in _HARMLESS_CLASSES for x in in_c)
    return not all(known) or any("__next__" in vars(x) or "send" in vars(x) for x in in_c)
