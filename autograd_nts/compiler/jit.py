"""`jit`: picks the trace that fits a call, or makes one, or runs the function plainly."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from itertools import count
from operator import attrgetter
from time import perf_counter
from types import MethodType
from typing import Any

from ..core.errors import located
from ..core.hearing import aloud
from ..core.hooks import hooks
from ..core.locks import exclusively
from ..core.mode import current
from ..core.tensor import Tensor
from ..core.trees import Static
from ..core.value import value_of
from ..ir.weak import WeakTable
from ..kernels import registry
from ..ops.arguments import integers
from ..runtime import threads
from .advice import Advice, refusal
from .budget import Budget, seldom_collecting
from .entry import Entry, run_once
from .generated import MISS, Code, Shortcut, generate, missing
from .observer import Obstacle
from .plain_call import call_plainly
from .proxy import CompiledObject
from .recording import Recording, Unfaithful
from .rules import instructions_in
from .signature import Call

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Entries = dict[Hashable, list[tuple[Entry, Code]]]  # replaced whole, so threads need no lock
MOST_TRACES = 256
MOST_ALIKE = 8  # with one signature: a call tests them in turn
MOST_FIRST_USES = 4  # calls in a row that may each set up something else
_clock = count()
_compiled: WeakTable[Compiled] = WeakTable()


def _forget_all() -> None:
    for each in _compiled.alive():
        each._forget()


registry.on_change.append(_forget_all)


def set_num_threads(count: int) -> None:
    """Run the CPU's kernels on `count` threads. Results repeat bit for bit at a fixed count."""
    threads.choose(count)
    registry.changed()


def _static_arguments(
    f: Callable[..., Any], numbers: Sequence[int], names: Sequence[str]
) -> tuple[set[int], set[str]]:
    """Positions and names: an argument is static whichever way it is passed."""
    positional: list[str] = []
    if numbers or names:
        with suppress(ValueError):  # a built-in function may have no signature
            parameters = inspect.signature(f).parameters.values()
            positional = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    both = [(n, name) for n, name in enumerate(positional) if n in numbers or name in names]
    return {*numbers, *(n for n, _ in both)}, {*names, *(name for _, name in both)}


class Compiled:
    """A function that `jit` has wrapped."""

    def __init__(
        self,
        f: Callable[..., Any],
        numbers: Sequence[int],
        names: Sequence[str],
        strict: bool = False,
        assumed: Sequence[Any] = (),
    ) -> None:
        update_wrapper(self, f, updated=())
        self._f, self._strict, self._assumed = f, strict, assumed
        self._numbers, self._names = _static_arguments(f, numbers, names)
        self._has_statics, self._advice = bool(numbers or names), Advice(f)
        self._token = Tensor(value_of(0))  # claimed while tracing, and by calls that change state
        self._forget()
        _compiled.keep(id(self), self)

    def _forget(self) -> None:
        self._entries: Entries = {}
        self._shortcut: Shortcut = missing  # of the trace that ran last
        self._budget = Budget()
        self._obstacles: dict[Hashable, list[set[str]]] = {}  # of each signature's latest traces
        self._plain: set[Hashable] = set()  # the signatures that no trace can stand for
        self._as_given: set[int | str] = set()  # the arguments whose contents it changes
        self._plainly = partial(call_plainly, self._f, self._as_given)
        self._apart: set[int] = set()  # see `Recording`
        self._always_traced = self._strict

    def __get__(self, instance: Any, _: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        with suppress(AttributeError):
            if attrgetter(name)(sys.modules.get(self.__module__)) is self:  # it decorates
                return name
        return type(self), (self._f, [*self._numbers], [*self._names], self._strict, self._assumed)

    def _marked(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        static = {n % len(args) for n in self._numbers if -len(args) <= n < len(args)}
        return (
            tuple([Static(x) if n in static else x for n, x in enumerate(args)]),
            {name: Static(x) if name in self._names else x for name, x in kwargs.items()},
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._has_statics:
            args, kwargs = self._marked(args, kwargs)
        if (result := self._shortcut(args, kwargs)) is not MISS:
            return result
        return self._dispatch(args, kwargs)

    def _dispatch(self, args: Arguments, kwargs: Keywords) -> Any:
        if current().trace is not None:  # the enclosing trace takes the function in
            return self._plainly(args, kwargs)
        call, entries = Call(args, kwargs), self._entries
        for entry, code in entries.get(call.key, ()):
            if (result := code.run(args, kwargs, *call.leaves)) is not MISS:
                entry.used, self._shortcut = next(_clock), code.shortcut
                self._obstacles.pop(call.key, None)
                return result
        if call.key in self._plain:
            return self._plainly(args, kwargs)
        return self._on_miss(call, entries)

    def _on_miss(self, call: Call, tried: Entries) -> Any:
        budget = self._budget
        waiting = None if self._always_traced else budget.wait(call.key, next(_clock), self._oldest)
        if not (waiting and waiting.calls):
            self._advice.count_miss(call, [entry for entry, _ in tried.get(call.key, ())])
        if waiting:
            start, result = perf_counter(), self._plainly(call.args, call.kwargs)
            budget.pay(waiting, start)
            return result
        with seldom_collecting():
            # The call itself comes after the claim has ended, and makes its own.
            result = exclusively([self._token], aloud, self._trace, call, tried)()
        return self._plainly(call.args, call.kwargs) if result is MISS else result

    def _oldest(self) -> int:
        """When the trace that a new one would push out was last used."""
        used = [entry.used for each in self._entries.values() for entry, _ in each]
        return min(used) if len(used) >= MOST_TRACES else -1

    def _trace(self, call: Call, tried: Entries) -> Callable[[], Any]:
        """Gives what then makes the call. That misses if another thread has changed the state."""
        if tried is not self._entries:  # another thread has made a trace
            return partial(self._dispatch, call.args, call.kwargs)
        recording = Recording(self._f, call, self._assumed, self._apart)
        self._shortcut, start = missing, perf_counter()
        try:
            recording.run()
            then = self._use(recording)
        except Unfaithful as unfaithful:
            recording.undo()
            if recording.effects:
                raise refusal(self._f, unfaithful.obstacle, also=recording.effects[0]) from None
            self._budget.charge((), start)
            self._judge(recording, [unfaithful.obstacle])
            return partial(self._plainly, call.args, call.kwargs)
        except BaseException:
            recording.undo()
            raise
        self._budget.charge(recording.staged.program.instructions, start)
        return then

    def _use(self, recording: Recording) -> Callable[[], Any]:
        call = recording.call
        self._advice.look_for_long_loop(recording.staged)
        operators = (x.operator for _, x in instructions_in(recording.staged.program))
        self._always_traced |= any(x and x.collective for x in operators)  # all ranks must agree
        if recording.obstacles:
            self._judge(recording, recording.obstacles)
            result = run_once(recording)
            return lambda: result
        growth = recording.growth()
        recording.undo()
        if growth:
            self._judge(recording, growth)
        else:
            self._obstacles.pop(call.key, None)
        entry = Entry(recording, is_first=call.key not in self._entries)
        self._apart |= entry.only_read
        self._keep(call.key, entry, code := generate(entry, call, self._token))
        return partial(code.run, call.args, call.kwargs, *call.leaves)

    def _judge(self, recording: Recording, obstacles: list[Obstacle]) -> None:
        """A first call may fill caches and make state. What a second does again, all will do."""
        key = None if recording.changed_arguments else recording.call.key  # which then changes too
        earlier = self._obstacles.setdefault(key, [])
        lasting = [x for x in obstacles if earlier and x.what in earlier[-1]]
        sets_up = any(x.first_use for x in obstacles)
        if len(earlier) >= MOST_FIRST_USES or (self._strict and not sets_up):
            lasting = lasting or obstacles
        earlier.append({x.what for x in obstacles})
        if not lasting:
            return
        del self._obstacles[key]
        if self._strict:
            raise refusal(self._f, lasting[0])
        self._advice.warn_of_plain_run(lasting[0], self._always_traced)
        if not self._always_traced:
            self._plain.add(key)
            self._as_given |= recording.changed_arguments
            if key is None or not any(self._entries.keys() - {key}):
                self._shortcut = self._plainly

    def _keep(self, key: Hashable, entry: Entry, code: Code) -> None:
        entry.used = next(_clock)
        kept = [(key, pair) for key, pairs in self._entries.items() for pair in pairs]
        kept.sort(key=lambda each: -each[1][0].used)
        entries = {key: [(entry, code)]}
        for key, pair in kept[: MOST_TRACES - 1]:
            if len(alike := entries.setdefault(key, [])) < MOST_ALIKE:
                alike.append(pair)
        self._entries = entries

    def graph(self, /, *args: Any, **kwargs: Any) -> Any:
        """The graph that a call with these arguments runs, after optimisation."""
        call = Call(*self._marked(args, kwargs))
        recording = Recording(self._f, call, self._assumed, range(len(call.leaves)))

        def trace() -> Entry:
            try:
                recording.run(ignoring_obstacles=True)
            except Unfaithful as unfaithful:
                raise refusal(self._f, unfaithful.obstacle) from None
            finally:
                recording.undo()
            return Entry(recording)

        entry = exclusively([self._token], aloud, trace)
        return hooks.graph_module().compiled_graph(entry, call.leaves, self._f, call.structure)


def jit(
    f: Callable[..., Any] | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    *,
    strict: bool = False,
    assume_constant: Sequence[Any] = (),
) -> Any:
    """`f`, traced once per signature and then run as native code. It may be a whole train step.

    Arrays, NumPy scalars and Python floats are run-time values. Ints, bools, strings, `None`, other
    objects and the static arguments select a trace.

    A call gives what `f` gives, and leaves the same state. Where no trace can do that, `f` runs
    plainly, with one warning; with `strict` it raises. The objects that `assume_constant` lists are
    not watched for changes.
    """
    if not isinstance(assume_constant, (list, tuple, set, frozenset)):
        raise located(TypeError("assume_constant is a list of objects: write [x] in place of x"))
    if f is None:
        options: Keywords = {"strict": strict, "assume_constant": assume_constant}
        return partial(
            jit, static_argnums=static_argnums, static_argnames=static_argnames, **options
        )
    if not callable(f):
        raise located(TypeError(f"jit takes a function, not {type(f).__name__}"))
    names = [static_argnames] if isinstance(static_argnames, str) else [*static_argnames]
    compiled = Compiled(f, integers(static_argnums), names, strict, tuple(assume_constant))
    return CompiledObject(compiled) if hasattr(f, "state_dict") else compiled
