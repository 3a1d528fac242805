"""CINN's prototypes of extern functions: what kernels may call on single elements."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Prototype(NamedTuple):
    """A type is the name of a dtype, which stands for all widths of its kind, or "buffer"."""

    name: str
    args: tuple[str, ...]
    returns: str

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.args)}) -> {self.returns}"


_NAMES = {
    (("float32",), "float32"): "exp erf sigmoid sqrt log log2 log10 floor ceil round trunc "
    "cos cosh tan tanh sin sinh acos acosh asin asinh atan atanh fabs",
    (("float32",), "bool"): "isnan isfinite isinf",
    (("int32", "int32"), "int32"): "left_shift right_shift bitwise_or bitwise_and bitwise_xor",
    (("int32",), "int32"): "bitwise_not",
    (("buffer",), "buffer"): "tanh_v",
}

PROTOTYPES: Mapping[str, Prototype] = MappingProxyType(
    {name: Prototype(name, *types) for types, names in _NAMES.items() for name in names.split()}
)
