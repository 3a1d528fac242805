"""Checkpoints: safetensors files, with all that is not an array as JSON in the header.

docs/checkpoints.md defines the format. Files of every version must load for ever.
"""

from __future__ import annotations

import io
import json
import os
import stat
from collections.abc import Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from ..core.errors import located
from ..core.locks import between_changes
from ..core.staging import using_file
from ..core.tensor import Tensor, as_value, wrap
from ..core.trees import map_leaves
from ..core.value import Value
from ..ir.spec import supported
from ..names.layouts import Layout
from ..ops import tensor
from ..runtime.files import FilePath, beside, write_whole
from .file_kinds import START, other_kind
from .json_codec import Keys, Tagged, decode, encode
from .tensor_files import (
    CHECKSUM_KEY,
    checksum,
    from_pairs,
    is_safetensors,
    storable,
    unpacked,
    with_plain_bools,
)

KEY, VERSION = "autograd_nts.checkpoint", 2
MOST_DEPTH = 100
MOST_INDEX_BYTES = 100_000_000
File = FilePath | IO[bytes]
_PLAIN = (type(None), bool, int, float, str)
_NUMBERS: dict[str, Any] = {"float": float, "complex": lambda parts: complex(*parts)}
_MISMATCH = (
    "its contents do not match their checksum. Either it is damaged, or another program, such as "
    "PyTorch, changed it and kept the old metadata: then use nts.load(path, verify=False)"
)


def _is_path(file: Any, method: str) -> bool:
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"the file is open for text: open it with the mode '{method[0]}b'")
    if not isinstance(file, (str, os.PathLike)) and not hasattr(file, method):
        order = ": the state comes first, and the path second" * (method == "write")
        raise TypeError(f"a {type(file).__name__} is neither a path nor a binary file{order}")
    return isinstance(file, (str, os.PathLike))


class _Contents:
    """Gathers a state's arrays while the codec describes the rest."""

    def __init__(self) -> None:
        self.held: dict[str, Value | np.ndarray] = {}
        self._names: dict[int, tuple[str, Tensor]] = {}  # by `id`, so the tensor is kept alive

    def simplified(self, value: Any, path: Keys) -> Any:
        """A part of the state, as the codec takes it."""
        if len(path) > MOST_DEPTH:
            raise ValueError(f"the state contains itself, or has more than {MOST_DEPTH} levels")
        if isinstance(value, np.generic) and value.dtype.kind in "biufcU":
            value = value.item()
        if isinstance(value, complex):
            return Tagged("complex", [value.real, value.imag])
        if isinstance(value, _PLAIN):
            return Tagged("float", str(value)) if value in (inf, -inf) or value != value else value
        if hasattr(value, "named_parameters"):  # its own tensors show which weights are tied
            value = value.state_dict(keep_vars=True)
        elif hasattr(value, "state_dict"):
            value = value.state_dict()
        if isinstance(value, Mapping):
            for key in value:
                if not isinstance(key.item() if isinstance(key, np.generic) else key, _PLAIN):
                    raise TypeError(f"a dict's keys must be strings or numbers, not {key!r}")
            return dict(value)
        if isinstance(value, (list, tuple)):
            return list(value) if isinstance(value, list) else tuple(value)
        name = self._hold(".".join(map(str, path)).encode(errors="replace").decode(), value)
        layout = value.layout if isinstance(value, Tensor) else Layout.ANY
        tag = "pairs" if value.dtype.name == "complex128" else "tensor"
        return Tagged(tag, [name, str(layout)] if layout else [name])

    def _hold(self, name: str, value: Any) -> str:
        """The name that an array is stored under. A tensor that comes twice is stored once."""
        if not isinstance(value, (Tensor, np.ndarray)) or isinstance(value, np.ma.MaskedArray):
            kinds = "dense tensors, arrays, numbers, strings and None, in dicts, lists and tuples"
            what = f"{name or 'the state'} is a {type(value).__name__}"
            raise TypeError(f"{what}: a file holds {kinds}")
        if id(value) in self._names:
            return self._names[id(value)][0]
        while name in self.held or name in ("", "__metadata__"):
            name += f"~{len(self.held)}"
        if isinstance(value, Tensor):
            self._names[id(value)], value = (name, value), as_value(value)
        self.held[name] = value
        return name

    def arrays(self) -> dict[str, np.ndarray]:
        found = {name: x.array() if isinstance(x, Value) else x for name, x in self.held.items()}
        return {k: storable(np.asarray(x, supported(x.dtype), order="C")) for k, x in found.items()}


def save(state: Any, path: File) -> None:
    """Write a `state_dict`, or nested dicts, lists and tuples of tensors, numbers and strings.

    `path` may also be a binary file. A model, an optimiser or a scheduler is saved as its
    `state_dict()`. If the save fails or is killed, an older file at the path stays whole.
    """
    using_file("writes")
    contents = _Contents()
    file: Any = path
    try:
        is_path = _is_path(file, "write")
        # Values never change, so once all are taken, training in another thread does no harm.
        encoded = between_changes(encode, list, contents.simplified, state)
        header, arrays = json.dumps({"version": VERSION, "state": encoded}), contents.arrays()
        # Hugging Face's loaders refuse metadata that does not name the tensors' conventions.
        metadata = {"format": "pt", KEY: header, CHECKSUM_KEY: checksum(header, arrays)}
        content = safetensors.numpy.save(arrays, metadata)
    except safetensors.SafetensorError as error:
        raise located(ValueError(f"{error}: keep long lists as arrays"), "save") from None
    except (TypeError, ValueError) as error:
        raise located(error, "save") from None
    (write_whole if is_path else _write_all)(file, content)


def _write_all(file: IO[bytes], content: bytes) -> None:
    done = file.write(content) or len(content)
    while done < len(content):  # an unbuffered file may take a part
        done += file.write(memoryview(content)[done:])


def load(path: File, device: str = "cpu", *, verify: bool = True) -> Any:
    """What `save` wrote, or the dict of tensors in any other safetensors file. It runs no code.

    `path` may also be a binary file, or the JSON index of a sharded checkpoint. Arrays come back
    as tensors, and bfloat16 and 8-bit floats as float32. `verify=False` skips the checksum.
    """
    file: Any = path
    try:
        is_path = _is_path(file, "read")
    except TypeError as error:
        raise located(error, "load") from None
    using_file("reads")
    name = os.fspath(file) if is_path else getattr(file, "name", None)
    place = Path(name).expanduser() if isinstance(name, str) else None
    try:
        state = _read_path(place, verify) if is_path and place else _read(file, verify, place)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise located(
            ValueError(f"cannot load {name if place else 'the file'}: {reason}")
        ) from None
    if device == "cpu":
        return state
    return map_leaves(lambda x: x.to(device) if isinstance(x, Tensor) else x, state)


def _read_path(path: Path, verify: bool, shard: bool = False) -> Any:
    if not stat.S_ISREG(path.stat().st_mode):
        inside = sorted(path.glob("*.safetensors.index.json")) or sorted(path.glob("*.safetensors"))
        raise ValueError("it is not a file" + "".join(f": load {x}" for x in inside[:1]))
    with path.open("rb") as stream:  # one descriptor, so that a save meanwhile does no harm
        return _read(stream, verify, None if shard else path)


def _read(stream: IO[bytes], verify: bool, path: Path | None) -> Any:
    """`path` is where an index would look for its shards."""
    if is_safetensors(start := _first(stream, START)):
        return _state(*unpacked(start + stream.read()), verify)
    if not start:
        raise ValueError("it is not a safetensors file: it is empty, or needs a seek(0)")
    if complaint := other_kind(start):
        raise ValueError(complaint)
    if b'"weight_map"' not in (text := start + _first(stream, MOST_INDEX_BYTES)).replace(
        b"\0", b""
    ):
        raise ValueError("it is not a safetensors file, nor the index of a sharded checkpoint")
    try:
        places = dict(sorted(json.loads(text)["weight_map"].items()))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"it is a damaged index of shards ({error})") from None
    if path is None:
        raise ValueError("it is the index of a sharded checkpoint: give nts.load its path")
    return _gathered(places, path, verify)


def _first(stream: IO[bytes], count: int) -> bytes:
    """A pipe or a socket may give fewer bytes than were asked for."""
    parts = []
    while count and (part := stream.read(count)):
        parts.append(part)
        count -= len(part)
    return b"".join(parts)


def _gathered(places: dict[str, str], index: Path, verify: bool) -> dict[str, Tensor]:
    """The tensors that an index lists, each from the shard that it names."""
    paths = {name: beside(index, name) for name in dict.fromkeys(places.values())}
    shards = {}
    for name, path in paths.items():
        try:
            shards[name] = _read_path(path, verify, shard=True)
        except ValueError as error:
            raise ValueError(f"its shard {name}: {error}") from None
    for key, name in places.items():
        if not isinstance(shards[name], dict) or key not in shards[name]:
            raise ValueError(f"its shard {name} lacks {key!r}: are they of the same checkpoint?")
    return {key: shards[name][key] for key, name in places.items()}


def _state(metadata: dict[str, str], arrays: dict[str, np.ndarray], verify: bool) -> Any:
    description, tensors = _description(metadata, arrays, verify), {}
    for name in sorted(arrays):  # each array is freed as its tensor is made
        tensors[name] = tensor(with_plain_bools(arrays.pop(name)))
    if description is None:
        return tensors
    if not verify:  # if tensors were added or removed, the description no longer holds
        named: set[str] = set()
        noting = dict.fromkeys(("tensor", "pairs"), lambda x: named.update(x[:1]))
        decode(list, _NUMBERS | noting, description["state"])
        if named != tensors.keys():
            return tensors
    readers = {"tensor": partial(_taken, tensors), "pairs": partial(_taken, tensors, pairs=True)}
    return decode(list, _NUMBERS | readers, description["state"])


def _description(
    metadata: dict[str, str], arrays: dict[str, np.ndarray], verify: bool
) -> dict[str, Any] | None:
    """Our part of the header, checked. Other libraries' files have none."""
    if KEY not in metadata and (CHECKSUM_KEY not in metadata or not verify):
        return None
    if KEY not in metadata and "graph" in metadata:
        raise ValueError("it holds a graph: use nts.Graph.load")
    match description := json.loads(text := metadata.get(KEY, "{}")):
        case {"version": int(version)} if version > VERSION:
            raise ValueError(f"its format's version {version} needs a newer autograd_nts")
        case {"version": int(version), "state": _} if version > 0:
            if not verify or metadata.get(CHECKSUM_KEY) == checksum(text, arrays, version > 1):
                return description
    raise ValueError(_MISMATCH)


def _taken(tensors: dict[str, Tensor], reference: Any, pairs: bool = False) -> Tensor:
    match reference:
        case [str(name), *layout] if name in tensors:
            if pairs and not tensors[name].spec.complex:
                tensors[name] = tensor(from_pairs(tensors[name].numpy()))
            found = tensors[name]
            return tensor(found, layout=layout[0]) if layout else wrap(as_value(found).without(0))
    raise ValueError(f"its description of the state is damaged at {str(reference)[:80]}")
