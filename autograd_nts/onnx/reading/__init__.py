"""Import: a file becomes plain data, and a module runs that with the engine's operators."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import IO, Any

import onnx
from google.protobuf.message import DecodeError
from onnx import inliner, version_converter

from ...core.errors import located
from ...core.staging import using_file
from ...interop.file_kinds import other_kind
from ...interop.tensor_files import is_safetensors
from ...nn import Module
from ...runtime.files import FilePath
from .module import Input, OnnxModel
from .parsing import DEFAULT_DOMAIN, Parser

OLDEST = 13  # the opset that older models are converted to


def _decoded(content: bytes) -> onnx.ModelProto:
    if complaint := other_kind(content):
        raise ValueError(complaint)
    if is_safetensors(content):
        raise ValueError("it is a safetensors file: use nts.load, or nts.Graph.load")
    try:
        return onnx.ModelProto.FromString(content)
    except DecodeError:
        raise ValueError("it is damaged or cut short, or is not an ONNX model") from None


def _input(parser: Parser, value: onnx.ValueInfoProto) -> Input:
    kind = value.type.tensor_type
    if not value.type.HasField("tensor_type"):
        parser.lacking[f"the input {value.name!r}, which is not a tensor"] = None
    lengths = (x.dim_value if x.dim_value > 0 else x.dim_param or "?" for x in kind.shape.dim)
    shape = tuple(lengths) if kind.HasField("shape") else None
    return Input(value.name, parser.dtype(kind.elem_type or onnx.TensorProto.FLOAT), shape)


def _module(model: onnx.ModelProto, path: Path | None) -> Module:
    if not (model.graph.output and model.opset_import):
        raise ValueError("it is empty or cut short, or is not an ONNX model")
    if model.functions:
        model = inliner.inline_local_functions(model)
    opset = next((x.version for x in model.opset_import if x.domain in DEFAULT_DOMAIN), OLDEST)
    if opset > onnx.defs.onnx_opset_version():
        raise NotImplementedError(f"its opset {opset} needs a newer onnx package")
    if opset < 9 and any(x.op_type == "Scan" for x in model.graph.node):  # it had a batch axis
        raise NotImplementedError(f"not supported: Scan in opset {opset}")
    if opset < OLDEST:
        try:
            model = version_converter.convert_version(model, OLDEST)
        except Exception as error:
            kinds = ", ".join(sorted({x.op_type for x in model.graph.node}))
            message = f"not supported: {kinds} in opset {opset}, as that could not be converted"
            raise NotImplementedError(f"{message} to {OLDEST} ({str(error).strip()})") from None
    parser = Parser(max(opset, OLDEST), path)
    # PyTorch stores weights that happen to be equal only once, such as a new norm's ones.
    body = parser.graph(model.graph, unties=model.producer_name == "pytorch")
    inputs = [_input(parser, x) for x in model.graph.input if x.name in body.inputs]
    parser.refuse_lacking()
    if body.outer:
        raise ValueError(f"it is damaged: {min(body.outer)!r} is used before any node gives it")
    return OnnxModel(body, inputs, parser.weights)


def load(path_or_model: FilePath | IO[bytes] | onnx.ModelProto) -> Module:
    """An ONNX model as a module, whose float weights are parameters. Loading runs no code.

    The module takes the model's inputs in order or by name, and gives its output, or a tuple.
    """
    source: Any = path_or_model
    path = Path(source).expanduser() if isinstance(source, (str, os.PathLike)) else None
    if not (path or isinstance(source, (onnx.ModelProto, bytes)) or hasattr(source, "read")):
        message = f"takes a path, a binary file or a ModelProto, not {type(source).__name__}"
        raise located(TypeError(message), "onnx.load")
    if not isinstance(source, (onnx.ModelProto, bytes)):
        using_file("reads")
    try:
        if path and not stat.S_ISREG(path.stat().st_mode):
            raise ValueError("it is not a file")
        source = path.read_bytes() if path else source.read() if hasattr(source, "read") else source
        return _module(_decoded(source) if isinstance(source, bytes) else source, path)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # whatever a damaged file provokes, callers catch one kind
        kind = NotImplementedError if isinstance(error, NotImplementedError) else ValueError
        cause = error if type(error) is kind else f"it is damaged ({error!r})"
        raise located(kind(f"cannot load {path or 'the model'}: {cause}")) from None
