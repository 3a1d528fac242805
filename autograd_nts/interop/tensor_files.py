"""The safetensors container, in which checkpoints and graphs are both stored."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from functools import cache

import numpy as np
import safetensors

CHECKSUM_KEY = "autograd_nts.crc32"
_DTYPES = {
    "BOOL": "?",
    "C64": "<c8",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}
# For each 8-bit float: the bits of its mantissa, its bias, and the codes of NaN and of infinity.
_SMALL_FLOATS: dict[str, tuple[int, int, list[int], list[int]]] = {
    "F8_E4M3": (3, 7, [0x7F, 0xFF], []),
    "F8_E5M2": (2, 15, [0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF], [0x7C, 0xFC]),
    "F8_E4M3FNUZ": (3, 8, [0x80], []),
    "F8_E5M2FNUZ": (2, 16, [0x80], []),
}


def is_safetensors(start: bytes) -> bool:
    """Such a file starts with its header's length in eight bytes, and the header is JSON."""
    return start[6:9] == b"\0\0{"


def checksum(text: str, arrays: Mapping[str, np.ndarray], typed: bool = True) -> str:
    """safetensors checks sizes, but would not notice a changed byte, dtype or shape."""
    total = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        if typed:
            total = zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return str(total)


def unpacked(content: bytes) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """A file's metadata and arrays. bfloat16 and 8-bit floats become float32."""
    try:
        stored = safetensors.deserialize(content)
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    del content
    arrays = {}
    while stored:  # each narrow array's bytes are freed as it is widened
        name, entry = stored.pop()
        arrays[name] = _elements(name, entry["dtype"], entry["data"]).reshape(entry["shape"])
    return header.get("__metadata__") or {}, arrays


def _elements(name: str, dtype: str, data: bytes) -> np.ndarray:
    if dtype == "BF16":  # the upper half of a float32
        return np.left_shift(np.frombuffer(data, "<u2"), 16, dtype=np.uint32).view(np.float32)
    if dtype in (*_SMALL_FLOATS, "F8_E8M0"):
        return _small_floats(dtype)[np.frombuffer(data, np.uint8)]
    if dtype not in _DTYPES:
        raise ValueError(f"{name!r} has the dtype {dtype}, which is not supported")
    return np.frombuffer(data, _DTYPES[dtype])


@cache
def _small_floats(dtype: str) -> np.ndarray:
    """The number that each byte stands for."""
    codes = np.arange(256)
    if dtype == "F8_E8M0":  # nothing but an exponent
        return np.where(codes == 255, np.nan, 2.0 ** (codes - 127)).astype(np.float32)
    bits, bias, nans, infinities = _SMALL_FLOATS[dtype]
    exponent, fraction = np.divmod(codes & 0x7F, 2**bits)
    sizes = ((exponent > 0) + fraction / 2**bits) * 2.0 ** (np.maximum(exponent, 1) - bias)
    sizes[nans], sizes[infinities] = np.nan, np.inf
    return np.where(codes & 0x80, -sizes, sizes).astype(np.float32)


def storable(array: np.ndarray) -> np.ndarray:
    """safetensors has no complex128, so that is stored as float64 with a last axis of length 2."""
    return array[..., None].view(np.float64) if array.dtype == np.complex128 else array


def from_pairs(array: np.ndarray) -> np.ndarray:
    """The complex128 array that `storable` was given."""
    if array.dtype != np.float64 or array.shape[-1:] != (2,):
        raise ValueError(f"{array.dtype} of shape {array.shape} is not pairs of float64")
    return array.view(np.complex128)[..., 0]


def with_plain_bools(array: np.ndarray) -> np.ndarray:
    """Kernels assume that a bool is 0 or 1, but a file may hold any byte."""
    return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array
