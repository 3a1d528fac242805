"""A tensor where pandas would have given a Series or a DataFrame.

pandas matches elements by label, skips NaN, and has defaults of its own. This gives pandas' value,
or raises where the two would differ.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import located
from .tensor import Tensor, as_value
from .value import Value

# One for each axis: a pandas index, `None` for 0, 1, 2 ..., or an object that equals only itself.
Labels = tuple[Any, ...]


def is_pandas(x: Any) -> bool:
    return hasattr(type(x), "__pandas_priority__") and hasattr(type(x), "axes")


def differs(what: str) -> TypeError:
    return located(TypeError(f"{what}: to go by position, convert it first with .to_numpy()"))


def _is_default(index: Any) -> bool:
    return index.dtype.kind == "i" and bool((index.to_numpy() == range(len(index))).all())


def labels_of(x: Any) -> Labels | None:
    """The labels of a pandas object or a `Labelled` tensor."""
    if not is_pandas(x):
        return x._labels if type(x) is Labelled else None
    if x.isna().to_numpy().any():
        raise differs(f"this {type(x).__name__} has NaN, which pandas would skip")
    return tuple([None if _is_default(index) else index for index in x.axes])


def same_labels(a: Any, b: Any) -> bool:
    return a is b or (hasattr(a, "equals") and hasattr(b, "equals") and a.equals(b))


class Labelled(Tensor):
    __slots__ = ("_labels",)
    _ordinary = False

    def __init__(self, labels: Labels, value: Value) -> None:
        super().__init__(value)
        self._labels = labels

    def __getitem__(self, key: Any) -> Tensor:
        by_label = self._labels[0] is not None and not isinstance(key, (slice, tuple))
        if self.ndim > 1 or (by_label and getattr(key, "dtype", None) != "bool"):
            raise differs("pandas would look this key up among its labels")
        part = super().__getitem__(key)
        return Labelled((object(),), as_value(part)) if part.ndim == 1 else part

    def __iter__(self) -> Any:
        if self.ndim > 1:
            raise differs("pandas would go through the names of the columns")
        return iter(Tensor(as_value(self)))

    @property
    def T(self) -> Tensor:
        return Labelled(self._labels[::-1], as_value(super().T))

    def transpose(self, *axes: Any) -> Tensor:
        return super().transpose(*axes) if axes else self.T

    def dot(self, other: Any) -> Tensor:
        return self @ other

    def _by_position(self, *_: Any, **__: Any) -> Tensor:
        raise differs("pandas would give the result other labels")

    squeeze = take = repeat = _by_position


def _as_in_pandas(name: str, **defaults: Any) -> Callable[..., Tensor]:
    def method(self: Labelled, *args: Any, **options: Any) -> Tensor:
        if name in _BY_COLUMN and not args:
            options = {"axis": 0, **options}
        result = getattr(Tensor, name)(self, *args, **defaults | options)
        if not result.ndim:
            return result
        reduced = () if result.ndim == self.ndim else (args or [options["axis"]])[0] % self.ndim
        labels = [x for axis, x in enumerate(self._labels) if axis != reduced]
        return Labelled(tuple(labels), as_value(result))

    return method


_BY_COLUMN = ("sum", "mean", "prod", "max", "min", "any", "all", "std", "var", "cumsum", "cumprod")
_ELEMENTWISE = ("__neg__", "__pos__", "__abs__", "__invert__", "astype", "copy", "clip", "round")
for _name in (*_BY_COLUMN, *_ELEMENTWISE, "detach"):
    setattr(Labelled, _name, _as_in_pandas(_name, **{"ddof": 1} if _name in ("std", "var") else {}))
