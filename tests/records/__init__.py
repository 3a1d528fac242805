"""One record per operator. `tests/ops/test_records.py` derives every generic check from them.

Each module here lists its family's records in `RECORDS`.
"""

import pkgutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np


def normal(*shape):
    return lambda random: random.normal(size=shape)


def uniform(low, high, *shape):
    return lambda random: random.uniform(low, high, size=shape)


def positive(*shape):
    return uniform(0.3, 2.5, *shape)


def integers(low, high, *shape):
    return lambda random: random.integers(low, high, size=shape)


@dataclass
class Record:
    """`function` takes tensors, and `reference` is an independent oracle for it on arrays.

    Without a reference, `function` is plain NumPy and serves as its own.
    """

    name: str
    function: Callable
    makers: tuple[Callable, ...]
    reference: Callable | None = None
    differentiable: bool = True
    traceable: bool = True  # false where the result's shape depends on the data
    dtypes: tuple[str, ...] = ("float64", "float32")

    def samples(self, dtype="float64", draw=0):
        random = np.random.default_rng([zlib.crc32(self.name.encode()), draw])
        arrays = [np.asarray(make(random)) for make in self.makers]
        return [x.astype(dtype) if x.dtype.kind == "f" else x for x in arrays]

    def expected(self, *arrays):
        return (self.reference or self.function)(*arrays)


def record(name, function, *makers, **options):
    return Record(name, function, makers, **options)


def all_records():
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return [each for module in modules for each in module.RECORDS]
