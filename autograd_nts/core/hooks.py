"""The two ways in which a tensor's methods reach the layers above it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..names.layouts import Layout

# The public array functions by name (`sum`, `linalg.norm`). Methods, Python's operators and calls
# through NumPy all end here.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Hooks:
    """What is needed beside those. Each is set by the module that its comment names."""

    call: Callable[..., Any]  # core.dispatch
    getitem: Callable[[Any, Any], Any]  # ops.shape.indexing
    setitem: Callable[[Any, Any, Any], None]  # ops.shape.indexing
    store: Callable[[Any, Any], Any]  # ops.shape.indexing: the end of `a += b`
    to_device: Callable[[Any, object], Any]  # ops.devices
    cuda_array_interface: Callable[[Any], dict[str, Any]]  # ops.devices
    to_layout: Callable[[Any, Layout | str], Any]  # ops.conversion
    as_sparse: Callable[[Any], Any]  # ops.sparse.matrix
    on_sparse: Callable[[Any, Sequence[Any], dict[str, Any]], Any]  # ops.sparse.arithmetic
    through_numpy: Callable[[str, Sequence[Any], dict[str, Any]], Any]  # interop.numpy_protocols
    through_ufunc: Callable[[str, Sequence[Any], dict[str, Any]], Any]  # interop.operands
    operate: Callable[[str, Any, Any], Any]  # interop.operands: `a + b`, for unusual types
    register_hook: Callable[[Any, Callable[..., Any]], Any]  # transforms.tensor_hooks
    retain_grad: Callable[[Any], None]  # transforms.tensor_hooks
    backward: Callable[[Any, Any, bool | None, bool], None]  # transforms.reverse
    graph_module: Callable[[], Any]  # the package's `__init__`: `graph` is imported on first use
    declare_all: Callable[[], None]  # the same: so are some modules that declare operators


hooks = Hooks()
