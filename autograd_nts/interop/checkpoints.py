"""Checkpoints: safetensors files, with all that is not an array as JSON in the header.

docs/checkpoints.md defines the format. Files of version 1 must load for ever.
"""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..core.errors import located
from ..core.tensor import Tensor, as_value
from ..core.trees import map_leaves
from ..ir.spec import supported
from ..names.layouts import Layout
from ..ops import tensor
from ..runtime.files import FilePath, write_whole
from .json_codec import Keys, Tagged, decode, encode

KEY, CHECKSUM_KEY, VERSION = "autograd_nts.checkpoint", "autograd_nts.crc32", 1
MOST_DEPTH = 100
_DTYPES = {
    "BOOL": "?",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}
_PLAIN = (type(None), bool, int, float, str)
_PICKLED = (
    "it is a pickle or a zip, such as torch.save writes, and loading that could run code: write it "
    "with safetensors.torch.save_file(model.state_dict(), path)"
)


def save(state: Any, path: FilePath) -> None:
    """Write a `state_dict`, or nested dicts, lists and tuples of tensors, numbers and strings.

    A model, an optimiser or a scheduler is saved as its `state_dict()`. If the save fails or is
    killed, an older file stays whole.
    """
    if not isinstance(path, (str, os.PathLike)):
        raise located(
            TypeError(f"the path comes second, and is not a {type(path).__name__}"), "save"
        )
    arrays: dict[str, np.ndarray] = {}
    try:
        encoded = encode(list, partial(_simplified, arrays), state)
        header = json.dumps({"version": VERSION, "state": encoded})
        # Hugging Face's loaders refuse metadata that does not name the tensors' conventions.
        metadata = {"format": "pt", KEY: header, CHECKSUM_KEY: _checksum(header, arrays)}
        content = safetensors.numpy.save(arrays, metadata)
    except safetensors.SafetensorError as error:
        raise located(ValueError(f"{error}: keep long lists as arrays"), "save") from None
    except (TypeError, ValueError) as error:
        raise located(error, "save") from None
    write_whole(path, content)


def _checksum(description: str, buffers: Mapping[str, Any]) -> str:
    """safetensors checks sizes, but would not notice a changed byte."""
    total = zlib.crc32(description.encode())
    for name in sorted(buffers):
        total = zlib.crc32(buffers[name], total)
    return str(total)


def _simplified(arrays: dict[str, np.ndarray], value: Any, path: Keys) -> Any:
    """A part of the state, as the codec takes it. An array is added to `arrays`."""
    if len(path) > MOST_DEPTH:
        raise ValueError(f"the state contains itself, or has more than {MOST_DEPTH} levels")
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, _PLAIN):
        return Tagged("float", str(value)) if value in (inf, -inf) or value != value else value
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key.item() if isinstance(key, np.generic) else key, _PLAIN):
                raise TypeError(f"a dict's keys must be strings or numbers, not {key!r}")
        return dict(value)
    if isinstance(value, (list, tuple)):
        return list(value) if isinstance(value, list) else tuple(value)
    name = ".".join(map(str, path)).encode(errors="replace").decode()
    if not isinstance(value, (Tensor, np.ndarray)) or isinstance(value, np.ma.MaskedArray):
        kinds = "dense tensors, arrays, numbers, strings and None, in dicts, lists and tuples"
        raise TypeError(f"{name or 'the state'} is a {type(value).__name__}: a file holds {kinds}")
    while name in arrays or name in ("", "__metadata__"):
        name += f"~{len(arrays)}"
    array = as_value(value).array() if isinstance(value, Tensor) else value
    arrays[name] = np.asarray(array, supported(array.dtype), order="C")
    layout = value.layout if isinstance(value, Tensor) else Layout.ANY
    return Tagged("tensor", [name, str(layout)] if layout else [name])


def load(path: FilePath, device: str = "cpu") -> Any:
    """What `save` wrote, or the dict of tensors in any other safetensors file. It runs no code.

    Arrays come back as tensors, and bfloat16 as float32.
    """
    file = Path(path).expanduser()
    try:
        state = _read(file)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise located(ValueError(f"cannot load {os.fspath(path)}: {reason}")) from None
    if device == "cpu":
        return state
    return map_leaves(lambda x: x.to(device) if isinstance(x, Tensor) else x, state)


def _read(file: Path) -> Any:
    if not stat.S_ISREG(file.stat().st_mode):
        raise ValueError("it is not a file")
    with file.open("rb") as stream:  # one descriptor, so that a save meanwhile does no harm
        start = stream.read(9)
        if start[8:] != b"{":
            pickled = start.startswith((b"PK\3\4", b"\x80"))
            raise ValueError(_PICKLED if pickled else "it is not a safetensors file")
        stream.seek(0)
        content = stream.read()
    try:
        stored = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    del content
    description = _description(header.get("__metadata__") or {}, stored)
    tensors = {}
    while stored:  # each array's bytes are freed as it is made
        name, entry = stored.popitem()
        tensors[name] = tensor(_array(name, **entry))
    if not description:
        return dict(sorted(tensors.items()))
    return decode(list, {"float": float, "tensor": partial(_taken, tensors)}, description["state"])


def _description(metadata: dict[str, str], stored: dict[str, Any]) -> dict[str, Any] | None:
    """Our part of the header, checked. Other libraries' files have none."""
    if KEY not in metadata and CHECKSUM_KEY not in metadata:
        return None
    text, buffers = metadata.get(KEY, "{}"), {name: x["data"] for name, x in stored.items()}
    match description := json.loads(text):
        case {"version": int(version)} if version > VERSION:
            raise ValueError(f"its format's version {version} needs a newer autograd_nts")
        case {"version": 1, "state": _} if metadata.get(CHECKSUM_KEY) == _checksum(text, buffers):
            return description
    raise ValueError("it is damaged: its contents do not match their checksum")


def _array(name: str, dtype: str, shape: list[int], data: bytes) -> np.ndarray:
    if dtype == "BF16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype not in _DTYPES:
        raise ValueError(f"{name!r} has the dtype {dtype}, which is not supported")
    array = np.frombuffer(data, _DTYPES[dtype]).reshape(shape)
    return array.view(np.uint8) != 0 if dtype == "BOOL" else array  # kernels assume 0 or 1


def _taken(tensors: dict[str, Tensor], reference: Any) -> Tensor:
    match reference:
        case [str(name), *layout] if name in tensors:
            return tensor(tensors.pop(name), layout=layout[0]) if layout else tensors.pop(name)
    raise ValueError(f"its description of the state is damaged at {str(reference)[:80]}")
