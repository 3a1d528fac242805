"""Where a tensor's elements leave the engine, and no derivative can follow them."""

from __future__ import annotations

import re
from contextvars import ContextVar

from .blocks import switching
from .errors import Source, located, text_of, user_call

# What the user's line may say, and what to write in its place.
_SPELLINGS = {
    r"\.dot\(": "write X @ t in place of X.dot(t), and for a DataFrame X.to_numpy() @ t",
    r"\bnp\.full(_like)?\(": "write nts.full(shape, t)",
    r"\bnp\.(as)?array\(": "write nts.array([t, u]) in place of np.array([t, u])",
    r"\bvectorize\(": "write nts.vectorize in place of np.vectorize",
    r"\bmath\.\w+\(": "call NumPy's functions in place of math's",
}
Readings = dict[int, Source]  # by the levels of the value that was read
_readings: ContextVar[tuple[Readings, ...]] = ContextVar("readings", default=())


class GradientLost(TypeError, RuntimeError):
    """A conversion that would silently end a derivative."""


def other_spelling() -> str:
    """How the user's line could do without the elements, if that shows in the line."""
    source, called = user_call()
    package, *inner, function = called.split(".") if "." in called else ("", "")
    if package == "scipy" and inner[:1] == ["sparse"] and "linalg" not in inner:
        return "this is inside scipy.sparse, so convert its matrix first, as in nts.tensor(A) @ t"
    if package == "scipy":
        module = ".".join([package, *(name for name in inner[:2] if name in _SCIPY)])
        return f"this is inside {module}, so take what the line calls from nts.{module} instead"
    if package == "pandas":
        return "this is inside pandas, so convert its object first, as in df.to_numpy() @ t"
    found = (cure for pattern, cure in _SPELLINGS.items() if re.search(pattern, text_of(source)))
    if package not in ("", "numpy"):
        return f"this is inside {package}'s {function}, so write that step with NumPy's functions"
    return ", or ".join(found)


_SCIPY = {
    *("special", "stats", "linalg", "integrate", "optimize", "sparse", "interpolate", "ndimage"),
    *("signal", "spatial", "distance"),
}


def gradient_lost(conversion: str) -> GradientLost:
    cure = other_spelling() or (
        "call NumPy's functions in place of math's, join tensors with nts.asarray, and fill "
        "np.zeros_like(t) in place of an array"
    )
    if not user_call()[1]:
        cure = f"to go on differentiating, {cure}. Only to read it, use .item() or .detach()"
    return located(GradientLost(f"{conversion} would drop this tensor's gradient: {cure}"))


def noting(readings: Readings) -> switching:
    """A block that adds to `readings` where differentiable tensors are read as plain numbers."""
    return switching(_readings, (*_readings.get(), readings))


def note_reading(levels: int) -> None:
    for readings in _readings.get():
        if levels not in readings:
            readings[levels] = user_call()[0]
