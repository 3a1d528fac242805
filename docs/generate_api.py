"""Prints docs/api.md from the package's signatures and docstrings."""

import enum
import inspect
import re
from importlib import import_module

import numpy as np
import scipy.special

import autograd_nts as nts

INTRODUCTION = """\
# API reference

`python docs/generate_api.py > docs/api.md` writes this page from the code, and `help()` says more.
[Functions and operators](operators.md) lists the functions that are NumPy's or SciPy's, and
[NiuTensor's and Paddle's operators](niutrans-and-fluid.md) those of `nts.niutrans` and `nts.fluid`.
Names that none of the pages list are internal.

| In the environment | Sets |
|---|---|
| `NTS_NUM_THREADS` | The number of threads; by default, the cores that the process may use |
| `NTS_CACHE_DIR` | The folder of compiled code; by default `~/.cache/autograd_nts` |
| `NTS_VECTOR_BITS` | For testing: 128, 256 or 512, in place of the processor's vector width |"""

MODULES = {
    "nts": nts,
    **{f"nts.{name}": getattr(nts, name) for name in ("kernels", "extern", "data", "distributed")},
    "nts.nn": nts.nn,
    **{f"nts.nn.{name}": getattr(nts.nn, name) for name in ("functional", "init", "utils")},
    **{
        f"nts.nn.utils.{name}": getattr(nts.nn.utils, name)
        for name in ("rnn", "parametrize", "parametrizations")
    },
    "nts.optim": nts.optim,
    "nts.optim.lr_scheduler": nts.optim.lr_scheduler,
    "nts.optim.swa_utils": nts.optim.swa_utils,
    "nts.onnx": nts.onnx,
    "nts.distributions": nts.distributions,
    **{
        f"nts.scipy.{name}": import_module(f"autograd_nts.scipy.{name}")
        for name in (
            *("special", "stats", "linalg", "integrate", "optimize", "sparse", "sparse.linalg"),
            *("interpolate", "ndimage", "signal", "spatial.distance"),
        )
    },
}


def arguments(member):
    """The signature without annotations. An operator's is that of its body."""
    if isinstance(member, enum.EnumType) or member in (nts.Tensor, nts.SparseTensor, nts.Graph):
        return ""
    parameters = inspect.signature(getattr(member, "body", None) or member).parameters.values()
    plain = (each.replace(annotation=each.empty) for each in parameters if each.name != "self")
    text = str(inspect.Signature([*plain])).replace("<Layout.UNDEFINED: 0>", "Layout.ANY")
    return re.sub(r"<(?:class '|function )([\w.]+)[^>]*>", r"\1", text)


def table(title, members):
    print(f"\n## `{title}`\n\n| Name | Description |\n|---|---|")
    for name, member in members:
        summary = " ".join((member.__doc__ or "").split("\n\n")[0].split())
        print(f"| `{name}{arguments(member)}` | " + summary.replace("|", r"\|") + " |")


def own_names(module):
    borrowed = {*dir(np), *dir(scipy.special), "sliding_window_view"}
    borrowed -= {"load", "save", "softmax", "log_softmax", "logsumexp", "softplus"}
    if module is not nts:  # SciPy's ufuncs are listed with NumPy's
        borrowed = {name for name in module.__all__ if hasattr(getattr(module, name), "nin")}
    names = (name for name in module.__all__ if name not in borrowed)
    return [name for name in sorted(names, key=str.lower) if callable(getattr(module, name))]


if __name__ == "__main__":
    print(INTRODUCTION)
    for title, module in MODULES.items():
        table(title, [(name, getattr(module, name)) for name in own_names(module)])
