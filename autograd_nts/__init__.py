"""Automatic differentiation of NumPy code, to any order."""

import os as _os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import extern, fft, fluid, kernels, linalg, niutrans, random
from .core.hooks import hooks as _hooks
from .core.mode import no_grad
from .core.tensor import Tensor
from .interop import operands as _operands
from .interop.dlpack import from_dlpack
from .names.layouts import Layout
from .names.opcodes import OpCode, op_name
from .ops import *
from .ops import __all__ as _array_functions
from .runtime.threads import get_num_threads
from .transforms import tensor_hooks as _tensor_hooks
from .transforms.branches import cond, switch
from .transforms.callback import pure_callback
from .transforms.checkpoint import checkpoint
from .transforms.custom_vjp import custom_vjp
from .transforms.forward import jvp
from .transforms.gradcheck import gradcheck
from .transforms.jacobians import hessian, hvp, jacobian
from .transforms.loops import fori_loop, scan, while_loop
from .transforms.reverse import grad, gradients, value_and_grad, vjp
from .transforms.vectorize import vectorize
from .transforms.vmap import vmap

if TYPE_CHECKING:
    from . import data, distributed, distributions, nn, onnx, optim, scipy
    from .compiler.jit import jit, set_num_threads
    from .debugging import detect_nan, profile
    from .graph import Graph, make_graph
    from .interop.checkpoints import load, save

# These are imported on first use, and with them networkx, safetensors and MPI.
_LAZY = {
    **dict.fromkeys(("jit", "set_num_threads"), "compiler.jit"),
    **dict.fromkeys(("Graph", "make_graph"), "graph"),
    **dict.fromkeys(("detect_nan", "profile"), "debugging"),
    **dict.fromkeys(("load", "save"), "interop.checkpoints"),
    **{
        name: name
        for name in ("data", "distributed", "nn", "onnx", "optim", "scipy", "distributions")
    },
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_LAZY[name]}")
    return globals().setdefault(name, module if name == _LAZY[name] else getattr(module, name))


def __dir__() -> list[str]:
    return sorted(__all__)


def _declare_all() -> None:
    for name in ("nn", "optim", *(f"scipy.{each}" for each in __getattr__("scipy").__all__)):
        import_module(f"{__name__}.{name}")


_hooks.declare_all = _declare_all
_hooks.graph_module = lambda: import_module(f"{__name__}.graph")

__version__ = "0.1.0"
__all__ = [
    *("Layout", "OpCode", "Tensor", "kernels", "op_name"),
    *("grad", "gradients", "no_grad", "value_and_grad", "vjp", "jvp", "vmap", "vectorize"),
    *("checkpoint", "custom_vjp", "gradcheck", "hessian", "hvp", "jacobian"),
    *("cond", "fori_loop", "scan", "switch", "while_loop", "pure_callback"),
    *("get_num_threads", "jit", "set_num_threads"),
    "fft",
    *("extern", "fluid", "linalg", "niutrans", "random", "data", "distributed", "nn", "optim"),
    "distributions",
    *("Graph", "make_graph", "detect_nan", "profile", "load", "save", "from_dlpack"),
]
__all__ += _array_functions

if {"PMI_RANK", "PMI_ID", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"} & _os.environ.keys():
    import_module(f"{__name__}.distributed")  # under mpiexec, an exception must end every rank
