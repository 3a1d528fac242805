"""Values, which never change, and the tape's records of how they were computed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, Protocol, final

import numpy as np

from ..backends import backend
from ..ir.spec import Spec
from .errors import Site, Source, line_of, located
from .levels import REQUIRES_GRAD, Level
from .locks import await_writers, claims
from .opdef import OpDef
from .program import Attrs

_NOTHING = np.empty(0)


class Tracer(Protocol):
    """What a traced value needs of its trace."""

    identity: object
    open: bool
    labels: dict[int, str]
    tensors: list[Any]
    captures: list[tuple[int, str, Any, Value]]

    def elements(self, symbol: Symbol, spec: Spec) -> np.ndarray: ...

    def unknown(self, spec: Spec) -> Exception: ...


@final
class Symbol:
    """Stands for the elements of a traced value. A constant's are known, and kept in `constant`."""

    __slots__ = ("constant", "frozen", "number", "trace")

    def __init__(self, trace: Tracer, number: int, frozen: bool = False) -> None:
        self.trace, self.number = trace, number
        self.frozen = frozen  # computed under `no_grad`
        self.constant: Value | None = None


@final
class Value:
    """An array, or a `Symbol` for one, and its place in the derivatives being taken.

    `data` is contiguous. Its own shape means nothing: `spec` has the shape.
    """

    __slots__ = (
        "__weakref__", "data", "index", "label", "mask", "record", "root_of", "spec", "squares",
        "tangents",
    )  # fmt: skip
    label: str | None  # set only if a tensor that is not on the tape was given a name

    def __init__(
        self, data: Any, spec: Spec, mask: int = 0, record: Record | None = None, index: int = 0
    ) -> None:
        self.data, self.spec, self.mask = data, spec, mask
        self.record, self.index = record, index  # which result of which record this is
        self.tangents: dict[Level, Value] | None = None
        self.root_of: Any = None  # a `Root`, if this value is a square root
        # If it is a sum of squares: the weights that they have, which must be positive.
        self.squares: tuple[Value, ...] | None = None

    def without(self, levels: int) -> Value:
        """The same value, as one that these levels do not see."""
        mask = self.mask & Level.live & ~levels
        value = Value(self.data, self.spec, mask, self.record if mask else None, self.index)
        if self.tangents:
            value.tangents = {key: each for key, each in self.tangents.items() if key.bit & mask}
        return value

    def array(self) -> np.ndarray:
        """The elements on the host. They may be the value's own memory: do not write to them."""
        data, spec = self.data, self.spec
        if type(data) is Symbol:
            return data.trace.elements(data, spec)
        if claims:
            await_writers([data])
        if spec.hollow:
            return np.zeros(spec.shape, spec.dtype)
        array = (data if spec.device == "cpu" else backend(spec.device).download(data)).reshape(
            spec.storage
        )
        if spec.storage is not spec.shape:
            images, blocks, *pixels, lanes = spec.storage
            array = np.moveaxis(array, -1, 2).reshape(images, blocks * lanes, *pixels)
            return array[:, : spec.shape[1]]
        return array


def hollowed(values: Iterable[Value | None]) -> tuple[Value | None, ...]:
    """The same, with intermediate values' places on the tape but not their memory."""
    found = []
    for x in values:
        made = x and x.data is not _NOTHING and x.record
        if x and made and made.operator and type(x.data) is not Symbol:
            x = Value(_NOTHING, x.spec.hollowed(), x.mask, made, x.index)
        found.append(x)
    return tuple(found)


_serials = count()


class Hook(NamedTuple):
    """What is to happen to the cotangent of a record's result number `result`."""

    result: int
    function: Callable[[Any], Any] | None  # gives it anew, as a tensor
    keeper: Callable[[], Any] | None = None  # gives the tensor whose `.grad` it is added to


class Record:
    """One application of an operator.

    Without an operator it marks where a level began to watch its one input. For `requires_grad`,
    `owner()` then gives the tensor whose `.grad` collects the gradient.
    """

    __slots__ = (
        "attrs", "cause", "heavy", "hooks", "inputs", "label", "operator", "owner", "position",
        "released", "serial", "site", "specs", "trace",
    )  # fmt: skip

    def __init__(
        self,
        operator: OpDef | None,
        attrs: Attrs | None,
        inputs: tuple[Value | None, ...],
        specs: tuple[Spec | None, ...],
        site: Source | Site | None = None,
        cause: Record | None = None,
        heavy: bool = False,
    ) -> None:
        self.operator, self.attrs, self.inputs, self.specs = operator, attrs, inputs, specs
        self.site = site
        self.heavy = heavy  # whether the inputs take enough memory to be worth dropping
        self.cause = cause  # the record that this one is the gradient of
        self.serial = next(_serials)
        self.released = False
        self.trace: object = None  # if it was traced: the trace's `identity`, and in `position`
        self.position: int | None = None  # the variable of a result
        self.label: str | None = None
        self.owner: Callable[[], Any] | None = None
        self.hooks: tuple[Hook, ...] = ()

    @property
    def source(self) -> Source | None:
        site: Any = self.site
        return line_of(site) if site and type(site[0]) is not str else site


def watched(value: Value, bit: int, owner: Callable[[], Any] | None = None) -> Value:
    """`value` as a starting point of the level `bit`. Enclosing levels still see through it."""
    if not value.spec.floating:
        message = f"cannot differentiate with respect to {value.spec.dtype}: use .astype(float)"
        raise located(TypeError(message))
    result = value.without(0)
    result.record = Record(None, None, hollowed([value] if result.mask else []), (value.spec,))
    result.record.owner, result.index = owner, 0
    if type(symbol := value.data) is Symbol:
        result.record.trace, result.record.position = symbol.trace.identity, symbol.number
    result.mask |= bit
    return result


def reaches_leaf(value: Value) -> bool:
    """Whether a gradient can still flow from `value` to a tensor that `requires_grad`."""
    pending, seen = [value], set()
    while pending:
        record = pending.pop().record
        if record is None or record.released or record in seen:
            continue
        if record.owner:
            return True
        seen.add(record)
        pending += [x for x in record.inputs if x and x.mask & REQUIRES_GRAD]
    return False


_SCALARS = {kind: Spec((), np.dtype(kind), weak=True) for kind in (float, int, bool, complex)}


@lru_cache(256, typed=True)
def _number(number: float) -> Value:
    if type(number) is int and not -(2**63) <= number < 2**63:
        if number >> 64:
            return _number(float(number))
        spec = Spec((), np.dtype(np.uint64), weak=True)
    else:
        spec = _SCALARS[type(number)]
    return Value(np.array(number, spec.dtype), spec)


def value_of(data: Any, dtype: Any = None) -> Value:
    """A value that holds a copy of a number, an array, or anything that NumPy makes one of."""
    if dtype is None and type(data) in _SCALARS:
        is_cached = data and type(data) is not complex  # a cache finds −0.0 == 0.0
        return _number(data) if is_cached else _number.__wrapped__(data)
    if hasattr(data, "filled"):
        raise located(TypeError("a masked array would lose its mask: use .filled() first"))
    if hasattr(data, "tocoo"):
        message = "a sparse matrix is not supported here: convert it with nts.tensor(s).to_dense()"
        raise located(TypeError(message))
    # PyTorch's `__array__` takes no `copy`, and NumPy would warn of that.
    array = np.array(np.asarray(data) if hasattr(data, "__dlpack__") else data, dtype, order="C")
    if array.dtype == object and hasattr(data, "to_numpy"):  # mixed or nullable pandas columns
        array = np.array(data.to_numpy(float, na_value=np.nan), order="C")
    try:
        spec = Spec(array.shape, array.dtype)
    except TypeError as error:
        raise located(error) from None
    return Value(array.astype(spec.dtype, copy=False), spec)
