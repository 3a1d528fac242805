"""The tensor: a name for a value. Changing it gives it a new value, and leaves the old whole."""

from __future__ import annotations

import copy
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..ir.spec import Spec
from ..names.layouts import Layout
from .errors import located
from .exits import GradientLost, gradient_lost, note_reading
from .hearing import are_plain, ears, unheard
from .hooks import FUNCTIONS, hooks
from .levels import REQUIRES_GRAD, Level
from .mode import current, entering
from .opdef import DECLARED
from .torch_hints import PyTorchHints, warn_of_idle_transpose
from .trace import is_leaf
from .value import Symbol, Value, reaches_leaf, value_of, watched


def _method(name: str) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return FUNCTIONS[name](self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"`nts.{name}` of this tensor."
    return method


def _part(name: str) -> Any:
    def write(self: Tensor, values: Any) -> None:
        if name == "imag" and not self.spec.complex:
            raise located(TypeError(f"a tensor of {self.dtype} has no imaginary parts to set"))
        FUNCTIONS[name](self)[...] = values

    return property(_method(name), write)


def _operators(name: str, fluid_name: str = "") -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    """The methods for `a + b`, `b + a` and `a += b`. The first may go straight to an operator."""

    def plain(self: Tensor, other: Any) -> Tensor:
        if not (self._ordinary and type(other) in _ORDINARY):
            return hooks.operate(name, self, other)
        if fluid_name and type(other) in _COMMON and self._value.root_of is None:
            return hooks.call(DECLARED[fluid_name], self, other)
        return FUNCTIONS[name](self, other)

    def reflected(self: Tensor, other: Any) -> Tensor:
        if not (self._ordinary and type(other) in _ORDINARY):
            return hooks.operate(name, other, self)
        return FUNCTIONS[name](other, self)

    def in_place(self: Tensor, other: Any) -> Tensor:
        result, value = plain(self, other), self._value
        is_number = type(self) is Number or value.spec.weak
        if result is NotImplemented or (is_number and not (value.record and value.record.owner)):
            return result
        return hooks.store(self, result)

    return plain, reflected, in_place


class Tensor(PyTorchHints):
    """An array that records what is done to it. Make one with `nts.tensor`."""

    __slots__ = ("__weakref__", "_grad", "_hooks", "_name", "_value")
    _ordinary = True  # whether Python's operators mean just the array functions
    __array_priority__ = __pandas_priority__ = 10_000

    def __init__(self, value: Value) -> None:
        self._value = value
        self._grad: Tensor | None = None
        self._name: str | None = None
        self._hooks: tuple[Callable[..., Any], ...] = ()  # on the gradient of a leaf
        if type(value.data) is Symbol:
            value.data.trace.tensors.append(weakref.ref(self))

    def holding(self, value: Value) -> Tensor:
        """A new tensor. For the modules below this one, which cannot name the class."""
        return Tensor(value)

    @property
    def spec(self) -> Spec:
        return self._value.spec

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.spec.shape

    @property
    def ndim(self) -> int:
        return len(self._value.spec.shape)

    @property
    def size(self) -> int:
        return self._value.spec.size

    @property
    def dtype(self) -> np.dtype:
        return self._value.spec.dtype

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        return self._value.spec.device

    @property
    def layout(self) -> Layout:
        return self._value.spec.layout

    @property
    def name(self) -> str | None:
        """The label that graphs show."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name, value = None if name is None else str(name), self._value
        if value.record:
            value.record.label = self._name
        elif not value.spec.weak:  # equal Python numbers share one value
            value.label = self._name
        if type(value.data) is Symbol and self._name is not None:
            value.data.trace.labels[value.data.number] = self._name

    @property
    def requires_grad(self) -> bool:
        return bool(as_value(self).mask & Level.reverse)

    @requires_grad.setter
    def requires_grad(self, flag: bool) -> None:
        self.requires_grad_(flag)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Start, or stop, collecting this tensor's gradient in `.grad`."""
        value = as_value(self)
        if not requires_grad:
            rebind(self, value.without(REQUIRES_GRAD))
        elif not value.mask & REQUIRES_GRAD:
            rebind(self, leaf := watched(value, REQUIRES_GRAD, weakref.ref(self)))
            leaf.record.label = self._name  # type: ignore[union-attr]
        return self

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has added up for this tensor."""
        trace = current().trace
        return self._grad if trace is None else trace.read_gradient(self)

    @grad.setter
    def grad(self, gradient: Any) -> None:
        if gradient is not None:
            if not isinstance(gradient, Tensor) or gradient.dtype != self.dtype:
                gradient = FUNCTIONS["asarray"](gradient, self.dtype)
            if gradient.shape != self.shape:
                message = f"a gradient of shape {gradient.shape} does not fit shape {self.shape}"
                raise located(ValueError(message))
        if (trace := current().trace) is None:
            self._grad = gradient
        else:
            trace.write_gradient(self, gradient)

    def register_hook(self, hook: Callable[[Tensor], Any]) -> Any:
        """Call `hook(gradient)` in each backward pass. What it returns replaces the gradient.

        Gives a handle, whose `remove()` ends that.
        """
        return hooks.register_hook(self, hook)

    def retain_grad(self) -> None:
        """Have `backward` fill `.grad` of this tensor, though it was computed from others."""
        hooks.retain_grad(self)

    def _elements(self) -> np.ndarray:
        value = self._value if current().trace is None else as_value(self)
        if value.mask > REQUIRES_GRAD or (value.mask and current().in_rule):
            note_reading(value.mask)
        return value.array()

    def numpy(self) -> np.ndarray:
        """A copy of the elements."""
        return self._elements().copy()

    def item(self, *index: Any) -> Any:
        """The one element, as a Python number."""
        return self._one(self._elements(), *index)

    def _one(self, array: np.ndarray, *index: Any) -> Any:
        if array.size != 1 and not index:
            raise located(ValueError(f"a tensor of shape {self.shape} is not a single number"))
        return array.item(*index)

    def tolist(self) -> Any:
        return self._elements().tolist()

    def _detached(self, conversion: str) -> np.ndarray:
        """The elements, unless handing them out would silently drop a gradient."""
        value = as_value(self)
        array = value.array()
        levels = value.mask & Level.live & ~current().paused
        if levels and (levels != REQUIRES_GRAD or reaches_leaf(value)):
            raise gradient_lost(conversion)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a tensor's memory is never shared: allow a copy")
        return np.array(self._detached("converting to a NumPy array"), dtype)

    def __float__(self) -> float:
        return float(self._one(self._detached("float()")))

    def __complex__(self) -> complex:
        return complex(self._one(self._detached("complex()")))

    def __int__(self) -> int:
        return int(self._one(as_value(self).array()))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.ndim:
            raise TypeError(f"a {self.spec} tensor is not an integer")
        return self.item()

    def __bool__(self) -> bool:
        return bool(self._one(as_value(self).array()))

    def __round__(self, digits: int | None = None) -> float:
        return round(self._one(self._detached("round()")), digits)

    def __format__(self, spec: str) -> str:
        return format(self._one(as_value(self).array()), spec) if spec else str(self)

    def __repr__(self) -> str:
        value, trace = self._value, current().trace
        if trace or type(value.data) is Symbol:
            return f"tensor(<traced {value.spec}>)"
        notes = {
            "dtype": self.dtype not in (float, int, bool, complex) and self.dtype.name,
            "device": self.device != "cpu" and repr(self.device),
            "layout": self.layout and repr(str(self.layout)),
            "requires_grad": self.requires_grad,
            "name": self._name is not None and repr(self._name),
        }
        elements = np.array2string(value.array(), separator=", ", prefix="tensor(")
        return f"tensor({elements}{''.join(f', {k}={v}' for k, v in notes.items() if v)})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, number: Any) -> bool:
        return bool((self == number).any())

    def __copy__(self) -> Tensor:
        """A copy of a leaf is a new leaf. Every other derivative flows through a copy."""
        value = as_value(self)
        twin = blank(_class_of_copy(self), value.without(REQUIRES_GRAD if is_leaf(value) else 0))
        twin._name = self._name
        if not twin._value.spec.weak and twin._value.mask:  # it needs its own place on the tape
            twin._value = as_value(DECLARED["copy"](twin))
        twin.grad = self.grad
        return twin.requires_grad_() if is_leaf(value) else twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        twin = self.__copy__()
        twin.grad = copy.deepcopy(twin.grad, memo)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        if as_value(self).mask & Level.live & ~current().paused & ~REQUIRES_GRAD:
            message = "pickling would drop this tensor's gradient: copy it with copy.deepcopy"
            raise located(GradientLost(message))
        state = (self.numpy(), self.device, self.layout, self.requires_grad, self._name, self.grad)
        return _restore, (_class_of_copy(self), *state)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if ears.open and not kwargs and are_plain(args):
            return unheard(hooks.through_ufunc, name, args, kwargs)
        return hooks.through_ufunc(name, args, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return hooks.through_numpy(name, args, kwargs)

    @property
    def T(self) -> Tensor:
        return FUNCTIONS["transpose"](self)

    @property
    def mT(self) -> Tensor:
        return FUNCTIONS["swapaxes"](self, -1, -2)

    @property
    def flat(self) -> Tensor:
        """All elements along one axis. It is always a view: a write to a copy would be lost."""
        return self.reshape(-1, copy=False)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return hooks.cuda_array_interface(self)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError("a tensor's memory is never shared: allow a copy")
        return self._detached("DLPack").copy().__dlpack__(copy=copy, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU, where the copy is made

    def __getitem__(self, key: Any) -> Tensor:
        if ears.open and are_plain((self, key)):
            return unheard(hooks.getitem, self, key)
        return hooks.getitem(self, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        if ears.open and are_plain((self, key, values)):
            return unheard(hooks.setitem, self, key, values)
        return hooks.setitem(self, key, values)

    def fill(self, value: Any) -> None:
        """Write `value` to every element."""
        self[...] = value

    def sort(self, axis: int = -1, *args: Any, **options: Any) -> None:
        """Sort in place along `axis`."""
        self[...] = FUNCTIONS["sort"](self, operator.index(axis), *args, **options)

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        """`nts.reshape` of this tensor."""
        return FUNCTIONS["reshape"](self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Tensor:
        """`nts.transpose` of this tensor."""
        if axes == (0, 1) and self.ndim == 2:
            warn_of_idle_transpose()
        return FUNCTIONS["transpose"](self, axes[0] if len(axes) == 1 else axes or None)

    def detach(self) -> Tensor:
        """The same elements, as a constant."""
        return DECLARED["stop_gradient"](self)

    def to(self, device: object) -> Tensor:
        """This tensor on `device`, "cpu" or "cuda". Its gradient comes back to where it is now."""
        return hooks.to_device(self, device)

    def to_layout(self, layout: Layout | str) -> Any:
        """`nts.to_layout` of this tensor."""
        return hooks.to_layout(self, layout)

    def backward(
        self, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add this tensor's gradient into the `.grad` of each tensor that `requires_grad`."""
        hooks.backward(self, gradient, retain_graph, create_graph)

    def graph(self) -> Any:
        """The `nts.Graph` of the operators that computed this tensor."""
        return hooks.graph_module().graph_of(self)

    __hash__ = object.__hash__
    __add__, __radd__, __iadd__ = _operators("add", "elementwise_add")
    __sub__, __rsub__, __isub__ = _operators("subtract", "elementwise_sub")
    __mul__, __rmul__, __imul__ = _operators("multiply", "elementwise_mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide", "elementwise_div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul", "matmul_v2")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __le__ = _operators("less")[0], _operators("less_equal")[0]
    __gt__, __ge__ = _operators("greater")[0], _operators("greater_equal")[0]
    __eq__: Any = _operators("equal")[0]
    __ne__: Any = _operators("not_equal")[0]
    __neg__, __pos__ = _method("negative"), _method("positive")
    __abs__, __invert__ = _method("absolute"), _method("invert")

    astype, copy, flatten, ravel = map(_method, ("astype", "copy", "flatten", "ravel"))
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    sum, mean, max, min = map(_method, ("sum", "mean", "max", "min"))
    any, all, argmax, argmin = map(_method, ("any", "all", "argmax", "argmin"))
    prod, std, var, dot, trace = map(_method, ("prod", "std", "var", "dot", "trace"))
    cumsum, cumprod, argsort, nonzero = map(_method, ("cumsum", "cumprod", "argsort", "nonzero"))
    clip, round, repeat, take = map(_method, ("clip", "round", "repeat", "take"))
    diagonal, searchsorted = _method("diagonal"), _method("searchsorted")
    argpartition, to_device = _method("argpartition"), to
    __divmod__, __rdivmod__ = _operators("divmod")[:2]
    real, imag = _part("real"), _part("imag")
    conj = conjugate = _method("conjugate")


class Number(Tensor):
    """What NumPy or Python would give as a scalar. Those are immutable, so `+=` rebinds."""

    __slots__ = ()


class View(Tensor):
    """A part or another shape of a tensor. As in NumPy, a change to either shows in the other."""

    __slots__ = ("_base", "_current", "_mode", "_seen", "_take")

    def __init__(self, value: Value, base: Tensor, take: Callable[[Tensor], Tensor]) -> None:
        super().__init__(value)
        self._base, self._take, self._mode = base, take, current()
        self._seen = weakref.ref(as_value(base))  # held, it would stop writes in place

    @property
    def _value(self) -> Value:
        follows = self._base is not None and self._mode.trace is current().trace
        if follows and (whole := as_value(self._base)) is not self._seen():
            with entering(self._mode):
                self._current = as_value(self._take(Tensor(whole)))
            self._seen = weakref.ref(whole)
        return self._current

    @_value.setter
    def _value(self, value: Value) -> None:
        """Only `rebind` does this. The tensor goes its own way from then on."""
        self._current, self._base = value, None  # type: ignore[assignment]


_COMMON = frozenset({Tensor, Number, View, float})
_ORDINARY = _COMMON | {int, bool, complex, np.ndarray, np.float32, np.float64, np.int64}


def _class_of_copy(tensor: Tensor) -> type[Tensor]:
    return type(tensor) if tensor._ordinary and type(tensor) is not View else Tensor


def blank(kind: type[Tensor], value: Value) -> Tensor:
    """A tensor of a class, whatever that one's constructor takes."""
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, value)
    return tensor


def _restore(
    kind: type[Tensor], array: np.ndarray, device: str, layout: Layout, *rest: Any
) -> Tensor:
    plain = DECLARED["relabel"](array, layout=layout) if layout else array
    tensor = blank(kind, as_value(hooks.to_device(plain, device)))
    requires_grad, tensor._name, tensor._grad = rest
    return tensor.requires_grad_(requires_grad)


def as_value(data: Any) -> Value:
    """The value that a tensor has here, or a new one for anything else that users may pass."""
    if type(data) is float:
        return value_of(data)
    if isinstance(data, Tensor):
        trace = current().trace
        if trace is None:
            return data._value
        if type(data) is View and data._base is not None and data._mode.trace is not trace:
            return as_value(data._take(Tensor(as_value(data._base))))
        return trace.read(data)
    if isinstance(data, (list, tuple)):
        return as_value(FUNCTIONS["asarray"](data))
    return value_of(data)


def wrap(value: Value) -> Tensor:
    """A new tensor for a value. Under a trace it is the trace's own, not outer state."""
    trace = current().trace
    return Tensor(value if trace is None else trace.lift(value))


def as_tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else wrap(as_value(data))


def rebind(tensor: Tensor, value: Value) -> None:
    """Give the tensor another value, with no questions asked."""
    if (trace := current().trace) is None:
        tensor._value = value
    else:
        trace.write(tensor, value)


def refuse_leaf(old: Value) -> None:
    if old.mask & REQUIRES_GRAD & ~current().paused and old.record and old.record.owner:
        message = "a tensor that requires_grad cannot change in place: do it under nts.no_grad()"
        raise located(RuntimeError(message))


def overwrite(tensor: Tensor, value: Value) -> None:
    """Change the tensor in place. Under `no_grad` it stays where it is on the tape."""
    old = as_value(tensor)
    refuse_leaf(old)
    if old.mask & Level.live & current().paused and not value.mask & ~current().paused:
        value = Value(value.data, value.spec, old.mask, old.record, old.index)
        value.tangents = old.tangents
    rebind(tensor, value)
