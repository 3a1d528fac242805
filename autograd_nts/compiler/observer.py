"""Listens while a function is traced: which Python functions really run, and what C they call."""

from __future__ import annotations

import gc
import io
import os
import random
import sys
from collections.abc import Iterable
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import Source, user_call
from ..core.mode import current
from .bytecode import names_in
from .libraries import Trust, is_pure, is_written_in_c, trust_in
from .listening import Listener
from .reachable import SEEDING, Reachable
from .watches import Attributes, Draws, Path, Variable, Watch

_CURES = {
    "outside": "Do that outside the function, and pass the result in",
    "state": (
        "Keep the state in a tensor, or change it outside the function. If it has no bearing on "
        "the result, list the object in assume_constant"
    ),
    "random": "Draw with nts.random, or draw outside and pass the numbers in",
    "hidden": (
        "Pass in what the function takes from it. If it never changes, list it in assume_constant"
    ),
}


class Obstacle(NamedTuple):
    """Why a trace cannot stand for the next call."""

    what: str  # follows "the function"
    cure: str
    source: Source | None
    first_use: bool = False  # whether it looks as if the next call will not do it

    @classmethod
    def outside(cls, what: str, source: Source | None) -> Obstacle:
        return cls(what, _CURES["outside"], source)


def _arguments(frame: FrameType) -> list[Any]:
    """Of a function that begins. Those in `*args` count singly."""
    values = [*frame.f_locals.values()]
    return values + [x for each in values if type(each) is tuple for x in each[:8]]


class Observer(Listener):
    """Finds the state that code depends on, and what it does that a program could not repeat."""

    def __init__(self, constant: Iterable[Any]) -> None:
        super().__init__()
        self.reach = Reachable(constant)
        self.read: set[str] = set()  # the names that some code does more with than assign
        self.reads_any = self.compares_identity = False
        self._calls: list[Obstacle] = []
        self._entropy: list[tuple[Obstacle, Any]] = []  # with the generator that it went into
        self._assigning: dict[str, Source] = {}  # the first line for each name
        self._reading: dict[str, Source] = {}
        self._frames: dict[FrameType, Trust] = {}  # that are running, and observed
        self._inner: set[int] = set()  # code whose closures are made by observed code
        codes = (getattr(x, "__code__", None) for x in self.reach.constant.values() if callable(x))
        self._constant_code = {*map(id, codes)}

    def hear(self, frame: FrameType, event: str, arg: Any) -> None:
        if event == "call":
            trust = trust_in(frame.f_globals.get("__name__"))
            if trust is not Trust.ENGINE or frame.f_code.co_name == "forward":
                self._begin(frame, trust)
        elif frame in self._frames:
            if event == "c_call":
                self._call_in_c(frame, arg)
            elif event == "return":
                del self._frames[frame]
                self._returned(frame, arg)

    def _begin(self, frame: FrameType, trust: Trust) -> None:
        reach, code = self.reach, frame.f_code
        mode = current()
        in_kernel = mode.trace and mode.trace.kernel and not mode.in_rule  # traced once for all
        if trust is Trust.SILENT or in_kernel or id(code) in self._constant_code:
            self.ignore_until(frame, "return")
            return
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if first is not None and (first is sys.stdout or first is sys.stderr):
            self.ignore_until(frame, "return")
        elif first is os.environ and code.co_name in ("__getitem__", "__iter__", "__len__"):
            reach.use_environment(frame.f_locals.get("key"))
            self.ignore_until(frame, "return")
        elif trust is Trust.ENGINE:  # a layer's settings may be lists or arrays
            names = {*names_in(code).attributes, *getattr(first, "_forward_settings", ())}
            self.read |= names
            reach.use_on(first, names)
        elif trust is Trust.USER:
            self._frames[frame] = trust
            self._begin_users(frame)
        elif frame.f_back in self._frames or id(first) in reach.owners or id(code) in reach.waiting:
            self._frames[frame] = trust
            self._begin_librarys(frame)

    def _begin_users(self, frame: FrameType) -> None:
        reach, code, names = self.reach, frame.f_code, names_in(frame.f_code)
        if id(code) not in reach.begun:
            if code.co_freevars and id(code) not in reach.waiting and id(code) not in self._inner:
                for each in gc.get_referrers(code):  # it came by a way that the walk does not know
                    if type(each) is FunctionType:
                        reach.add(Path(code.co_name), each)
            self._inner.update(id(x) for x in code.co_consts if type(x) is CodeType)
            for name, line in names.assigning_lines.items():
                self._assigning.setdefault(name, (code.co_filename, line, ()))
            for name, line in names.first_lines.items():
                self._reading.setdefault(name, (code.co_filename, line, ()))
            self.read |= names.read
            self.reads_any |= names.computes_names
            self.compares_identity |= names.compares_identity
            reach.use_globals(names, frame.f_globals)
            reach.begin(code)
            reach.use_attributes(names, Trust.USER)
        if names.computes_names:
            outer = (frame.f_globals.get(name) for name in names.globals)
            reach.use_any_attribute([*frame.f_locals.values(), *outer], names.attributes)

    def _begin_librarys(self, frame: FrameType) -> None:
        reach, code, names = self.reach, frame.f_code, names_in(frame.f_code)
        reach.use_attributes(names, Trust.LIBRARY)
        for value in _arguments(frame):
            if id(value) in reach.owners:
                self.read |= names.read
                self.reads_any |= names.computes_names
                reach.use_on(
                    value, None if names.computes_names else names.attributes | names.methods
                )
            elif type(value) is np.random.SeedSequence:
                self._find_seeded(value)
        if code is random.Random.seed.__code__ and frame.f_locals["a"] is None:
            self._calls.append(self._fresh_numbers())

    def _find_seeded(self, seed: np.random.SeedSequence) -> None:
        """Note which generator has got the latest seed from the system."""
        if self._entropy and not self._entropy[-1][1]:
            holders = (x for x in gc.get_referrers(seed) if isinstance(x, np.random.BitGenerator))
            self._entropy[-1] = self._entropy[-1][0], next(holders, True)

    def _returned(self, frame: FrameType, value: Any) -> None:
        caller: Any = frame.f_back
        if type(value) is type(sys):  # as from `import_module`
            self.reach.add(Path(value.__name__), value)
        if self._frames.get(caller) is Trust.USER and names_in(caller.f_code).computes_names:
            self.reach.use_any_attribute([value], names_in(caller.f_code).attributes)

    def _fresh_numbers(self) -> Obstacle:
        return Obstacle("makes a random generator with no seed", _CURES["random"], user_call()[0])

    def _call_in_c(self, frame: FrameType, function: Any) -> None:
        owner, name = getattr(function, "__self__", None), function.__name__
        by_library = self._frames[frame] is Trust.LIBRARY
        if function is print or any(owner is x for x in (sys.stdout, sys.stderr)):
            self.ignore_until(frame, "c_return", "c_exception")
        elif function is id:
            self.compares_identity |= not by_library
        elif id(owner) in self.reach.owners and name.startswith(("__reduce", "__getstate")):
            self.reach.use_on(owner, None)
        elif not (
            is_pure(function, by_library) or {id(function), id(owner)} & {*self.reach.constant}
        ):
            if name == "urandom":
                self._entropy.append((self._fresh_numbers(), None))
            else:
                module = getattr(function, "__module__", None)
                full = f"{module}.{name}" if module else function.__qualname__
                source, called = user_call()  # the user knows `np.load`, and not what that calls
                self._calls.append(Obstacle.outside(f"calls {called or full}", source))

    # Afterwards

    def line_of(self, path: Path) -> Source | None:
        assigning = self._assigning.get(f"[{path.key}]") or self._assigning.get(path.word)
        return assigning or self._reading.get(path.word)

    def watches(self) -> list[Watch]:
        """Each as it was before the code ran, outermost first."""
        found: dict[Any, Watch] = {}
        for watch in self.reach.watches.values():
            for part in watch.parts():
                key = (id(part.owner), part.key) if isinstance(part, Variable) else id(part)
                if self._matters(watch, part):
                    found.setdefault(key, part)
        return [*found.values()]

    def _matters(self, whole: Watch, part: Watch) -> bool:
        """The engine's objects, and functions, get attributes that nobody asks for."""
        if type(whole) is not Attributes:
            return True
        owner = self.reach.owners[id(whole.owner)]
        if isinstance(part, Variable):
            named = part.key in self.reach.named[Trust.USER] or self.reads_any
            return named or owner.trust is not Trust.ENGINE
        kind: Any = type(owner.value)
        is_function = callable(owner.value) and is_written_in_c(kind) and kind is not type
        if owner.trust is Trust.ENGINE or is_function:
            return bool({"getattr", "hasattr", "AttributeError"} & self.read)
        return True

    def guards(self, watches: Iterable[Watch]) -> list[Watch]:
        """A generator that was not drawn from does not matter, unless it was seeded or copied."""
        used = self.reach.called & SEEDING
        used |= self.read & {"bit_generator", "deepcopy"}
        return [
            x for x in watches if type(x) is not Draws or (used and id(x.owner) in self.reach.seen)
        ]

    def obstacle(self, change: Watch) -> Obstacle:
        source = self.line_of(change.path)
        if type(change) is Draws:
            return Obstacle(f"draws from {change.path.text}", _CURES["random"], source)
        return Obstacle(
            f"changes {change.path.text}", _CURES["state"], source, change.is_first_use()
        )

    def effects(self) -> list[Obstacle]:
        """What the code did, or may have done, that no watch shows and nothing can undo."""
        found = [*self._calls]
        if self.was_displaced:
            found.append(Obstacle.outside("starts or stops a profiler", None))
        for path, value in self.reach.hidden:
            kind = "iterator" if hasattr(value, "__next__") else type(value).__name__
            kind = "file" if isinstance(value, io.IOBase) else kind
            what = f"calls {path.text}" if callable(value) else f"uses the {kind} {path.text}"
            found.append(Obstacle(what, _CURES["hidden"], self.line_of(path)))
        # `RandomState(seed)` first takes a seed from the system, and then drops it.
        return found + [x for x, into in self._entropy if getattr(into, "seed_seq", True)]
