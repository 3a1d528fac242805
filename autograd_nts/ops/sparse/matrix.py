"""The sparse tensor, and the ways to make one."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ...core.errors import located
from ...core.hooks import FUNCTIONS, hooks
from ...core.tensor import Tensor, as_tensor
from ...core.trace import TracingError
from ...names.layouts import Layout
from ..arguments import ArrayLike, integers
from ..creation import asarray
from ..primitives import Shape, broadcast
from ..publishing import public
from .kernels import sample, segment_sum, sparse_to_dense
from .pattern import SPARSE, Pattern
from .selection import selected


def _of_values(name: str) -> Any:
    return property(
        lambda self: getattr(self.values, name), lambda self, x: setattr(self.values, name, x)
    )


def _in_place(name: str) -> Any:
    def method(self: SparseTensor, other: Any) -> Any:
        result = FUNCTIONS[name](self, other)
        if not (isinstance(result, SparseTensor) and result._pattern == self._pattern):
            return result
        FUNCTIONS["copyto"](self.values, result.values)
        return self

    return method


@dataclass(eq=False, repr=False, init=False)
class SparseTensor:
    """A COO or CSR matrix. Make one with `nts.sparse_coo`, or `nts.tensor` of a SciPy matrix."""

    # To transforms a dict's keys are structure: they see the values, and keep the pattern.
    _stored: dict[Pattern, Tensor]

    ndim = 2
    _ordinary = False
    __array_priority__ = __pandas_priority__ = 20_000
    dtype, device = _of_values("dtype"), _of_values("device")
    name, requires_grad = _of_values("name"), _of_values("requires_grad")

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self._stored = {pattern: values}

    @property
    def _pattern(self) -> Pattern:
        return next(iter(self._stored))

    @property
    def values(self) -> Tensor:
        """The stored values, row by row. This is the tensor itself, and not a copy."""
        ((pattern, values),) = self._stored.items()
        if values.shape != (pattern.count,):
            message = (
                f"values of shape {values.shape} do not fit {pattern}. A sparse tensor has no "
                "batch axis: map over values with with_values(), or use to_dense()"
            )
            raise located(ValueError(message))
        return values

    @property
    def indices(self) -> Tensor:
        """The row and the column of each stored value, in shape `(2, nnz)`."""
        return as_tensor(self._pattern.coordinates)

    @property
    def shape(self) -> Shape:
        return self._pattern.shape

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nnz(self) -> int:
        """The number of stored values. Some of them may be 0."""
        return self._pattern.count

    @property
    def layout(self) -> Layout:
        return self._pattern.layout

    @property
    def T(self) -> SparseTensor:
        return FUNCTIONS["transpose"](self)

    mT = T

    @property
    def grad(self) -> SparseTensor | None:
        """The gradient of the stored values, in the same layout and pattern."""
        gradient = self.values.grad
        return None if gradient is None else self.with_values(gradient)

    @grad.setter
    def grad(self, gradient: SparseTensor | None) -> None:
        if gradient is not None and not self._pattern.same_places(as_sparse(gradient)._pattern):
            raise located(ValueError("a sparse tensor's gradient must have the same pattern"))
        self.values.grad = None if gradient is None else as_sparse(gradient).values

    def requires_grad_(self, requires_grad: bool = True) -> SparseTensor:
        self.values.requires_grad_(requires_grad)
        return self

    def with_values(self, values: ArrayLike) -> SparseTensor:
        """The matrix with this pattern and other values, in which it is differentiable."""
        if (values := asarray(values)).shape != (self.nnz,):
            raise located(ValueError(f"values of shape {values.shape} do not fit {self._pattern}"))
        return SparseTensor(self._pattern, values)

    def __getitem__(self, key: Any) -> Any:
        """NumPy's indexing. A choice of rows and of columns stays sparse, and all else is dense."""
        try:
            shape, coordinates, places = selected(self._pattern, key)
        except (IndexError, TypeError, ValueError) as error:
            raise located(error, f"indexing a sparse {self.shape}") from None
        if coordinates.ndim == 2:
            return assembled(coordinates, self.values[places], shape, self.layout)
        return segment_sum(coordinates, self.values[places], length=prod(shape)).reshape(shape)[()]

    def diagonal(self, offset: int = 0) -> Tensor:
        rows = np.arange(max(0, -offset), min(self.shape[0], self.shape[1] - offset))
        return self[rows, rows + offset]

    def to_dense(self) -> Tensor:
        return sparse_to_dense(self._pattern.indices, self.values, shape=self.shape)

    def to_layout(self, layout: Layout | str) -> Any:
        """The same matrix as COO, as CSR, or dense for `Layout.ANY`."""
        if (layout := Layout.parse(layout)) not in SPARSE:
            return self.to_dense().to_layout(layout)
        if layout == self.layout:
            return self
        pattern = Pattern(self._pattern.coordinates, self.shape, layout)
        return SparseTensor(pattern, self.values.copy())

    def tocsr(self) -> Any:
        """As in SciPy, and so are `toarray` and `tocsc`. There is no layout by columns."""
        return self.to_layout(Layout.SPARSE_CSR)

    toarray, tocsc = to_dense, tocsr

    def to(self, device: str) -> SparseTensor:
        return self.with_values(self.values.to(device))

    to_device = to

    def graph(self) -> Any:
        return self.values.graph()

    def tocoo(self) -> Any:
        """A SciPy `coo_array`. By this method the engine knows a sparse matrix of either kind."""
        from scipy.sparse import coo_array

        values = self.values.numpy()
        values = values.astype("f4") if values.dtype == np.float16 else values  # SciPy has none
        return coo_array((values, tuple(self._pattern.coordinates)), self.shape, copy=True)

    def to_scipy(self) -> Any:
        """A copy, as a `coo_array` or a `csr_array`."""
        return self.tocoo().tocsr() if self.layout == Layout.SPARSE_CSR else self.tocoo()

    def numpy(self, *_: Any, **__: Any) -> np.ndarray:
        raise located(TypeError("a sparse tensor is no array: use to_dense() or to_scipy()"))

    __array__ = __bool__ = __float__ = item = tolist = numpy
    __iadd__, __isub__ = _in_place("add"), _in_place("subtract")
    __imul__, __itruediv__ = _in_place("multiply"), _in_place("divide")

    def __repr__(self) -> str:
        return "".join(f"sparse({pattern}: {values!r})" for pattern, values in self._stored.items())


# Tensor's other methods only call array functions, which take a sparse operand or refuse it.
_OPERATORS = "add sub mul truediv floordiv mod pow matmul"
for _name in (
    *(f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r")),
    *(f"__{name}__" for name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne")),
    *("__setitem__", "__array_ufunc__", "__array_function__"),
    *(name for name, member in vars(Tensor).items() if callable(member) and name[0] != "_"),
):
    if _name not in vars(SparseTensor):
        setattr(SparseTensor, _name, getattr(Tensor, _name))


class SparseMatrix(SparseTensor):
    """Stands for one of SciPy's `csr_matrix` family, for which `*` is the matrix product."""

    @classmethod
    def of(cls, result: Any) -> Any:
        """`result`, as one of these if it is sparse."""
        return cls(result._pattern, result.values) if isinstance(result, SparseTensor) else result

    def __getitem__(self, key: Any) -> Any:
        """As in SciPy, a single row or column stays a matrix."""
        items = key if isinstance(key, tuple) else (key, slice(None))
        if any(type(x) is slice for x in items):
            key = tuple([x] if isinstance(x, (int, np.integer)) else x for x in items)
        return self.of(super().__getitem__(key))


def _staying_a_matrix(method: Any) -> Any:
    return lambda *args, **kwargs: SparseMatrix.of(method(*args, **kwargs))


for _name in ("__neg__", "__pos__", "astype", "copy", "transpose", "dot"):
    setattr(SparseMatrix, _name, _staying_a_matrix(getattr(SparseTensor, _name)))
SparseMatrix.T = property(lambda self: self.transpose())  # type: ignore[assignment, method-assign]


def is_matrix(x: Any) -> bool:
    """Whether `*` is the matrix product for it."""
    return type(x) is SparseMatrix or any(kind.__name__ == "spmatrix" for kind in type(x).__mro__)


def _known(x: ArrayLike) -> np.ndarray:
    try:
        return x.numpy() if isinstance(x, Tensor) else np.asarray(x)
    except TracingError:
        message = (
            "a sparse pattern that depends on the data cannot be traced: make the matrix outside, "
            "and pass it in or call its with_values()"
        )
        raise located(TracingError(message)) from None


def assembled(indices: np.ndarray, values: Tensor, shape: Shape, layout: Layout) -> SparseTensor:
    """The matrix with these entries, in any order. Those in one place are summed."""
    if len(shape) != 2 or not all(0 <= length < 2**63 for length in shape):
        raise ValueError(f"a sparse tensor is a matrix, and cannot have the shape {shape}")
    if values.ndim != 1 or indices.shape != (2, values.size):
        raise ValueError(f"expected shapes (2, n) and (n,), not {indices.shape} and {values.shape}")
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    for axis, (index, length) in enumerate(zip(indices, shape, strict=True)):
        if (outside := index[(index < 0) | (index >= length)]).size:
            raise IndexError(f"index {outside[0]} is out of range for axis {axis} of {shape}")
    pattern, places = Pattern.of(indices.astype(np.int64), shape, layout)
    if places is None:
        return SparseTensor(pattern, values.copy())
    return SparseTensor(pattern, segment_sum(places, values, length=pattern.count))


@public
def sparse_coo(indices: ArrayLike, values: ArrayLike, shape: Shape) -> SparseTensor:
    """The COO matrix with `values` at the rows `indices[0]` and the columns `indices[1]`.

    Values in one place are summed. The result is differentiable in `values`.
    """
    return assembled(_known(indices), asarray(values), integers(shape), Layout.SPARSE_COO)


def as_sparse(matrix: Any) -> SparseTensor:
    """A SciPy matrix as a sparse tensor: CSR if it is compressed, and otherwise COO."""
    if isinstance(matrix, SparseTensor):
        return matrix
    if not hasattr(matrix, "tocoo"):
        raise located(TypeError(f"expected a sparse matrix, not {type(matrix).__name__}"))
    layout, entries = SPARSE[matrix.format in ("csr", "csc", "bsr")], matrix.tocoo()
    return assembled(np.array(entries.coords), asarray(entries.data), entries.shape, layout)


def to_sparse(x: ArrayLike, layout: Layout) -> SparseTensor:
    """The elements of a dense matrix that are not 0. Only they get a gradient."""
    if (x := as_tensor(x)).ndim != 2:
        raise located(ValueError(f"a sparse tensor is a matrix, and not of shape {x.shape}"))
    pattern = Pattern(np.array(_known(x).nonzero(), np.int64), x.shape, layout)
    return SparseTensor(pattern, sampled(pattern, x))


def sampled(pattern: Pattern, x: Tensor) -> Tensor:
    """The elements of `x`, broadcast to the pattern's shape, at its coordinates."""
    padded = x.reshape((1,) * (2 - x.ndim) + x.shape)
    return broadcast(sample(pattern.indices, padded), (pattern.count,))


hooks.as_sparse = lambda x: SparseMatrix.of(as_sparse(x)) if is_matrix(x) else as_sparse(x)
