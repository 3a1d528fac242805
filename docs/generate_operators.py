"""Prints `operators.md` from the registry: python docs/generate_operators.py > docs/operators.md"""

import inspect
import sys
import textwrap

import numpy as np
import scipy.special

import autograd_nts as nts
from autograd_nts.core.hooks import hooks
from autograd_nts.core.operator import declared

HEAD = """\
# Functions and operators

`python docs/generate_operators.py > docs/operators.md` writes this page from the registry.

## Functions

Calling a function of the same name in `numpy`, `numpy.linalg`, `numpy.fft` or `scipy.special` on a
tensor calls ours. Those marked † are exceptions, since NumPy or SciPy does not pass the call on:
write `nts.<name>`. The same goes for all of `nts.random`.
"""
TABLE = """\
## Operators

An operator is a node of a graph. Each is listed under every code that it can have, by its fluid
name, and with its [kernel](kernels.md) after an arrow where the names differ. Those marked * have
no gradient.

| Code | Value | Name | Operators |
|---|---|---|---|"""


def is_function(member):
    return callable(member) and not isinstance(member, type)


def bypasses_ours(name):
    """Whether NumPy's or SciPy's function of this name does not dispatch on its arguments."""
    found = (getattr(library, name) for library in (np, scipy.special) if hasattr(library, name))
    return any(not isinstance(each, (np.ufunc, type(np.sum))) for each in found)


def functions(module):
    listed = {*nts.ops.__all__, "from_dlpack"} if module is nts else module.__all__
    names = [name for name in sorted(listed) if is_function(getattr(module, name))]
    marked = (f"`{name}`" + "†" * (module is nts and bypasses_ours(name)) for name in names)
    return textwrap.fill(" ".join(marked), 100)


def codes_of(operator):
    """Its code; or if a function of the operands chooses one, all that this function mentions."""
    if isinstance(choose := operator.code, nts.OpCode):
        return [choose]
    named = map(nts.OpCode.__members__.get, choose.__code__.co_names)
    return [*named, *inspect.getclosurevars(choose).nonlocals.values()]


def entry(operator):
    kernel = nts.kernels.resolve(operator.name)
    arrow = "" if kernel == operator.name else f" → `{kernel}`"
    return f"`{operator.name}`{arrow}{'' if operator.differentiable else '*'}"


def lines():
    for name in nts.__all__:  # the modules that load on first use declare operators too
        getattr(nts, name)
    hooks.declare_all()
    yield HEAD
    for module in (nts, nts.linalg, nts.fft, nts.random):
        yield f"### `{module.__name__.removeprefix('autograd_')}`\n\n{functions(module)}\n"
    yield TABLE
    operators = [(each, codes_of(each)) for each in sorted(declared(), key=lambda x: x.name)]
    for code in sorted(nts.OpCode):
        if (name := nts.op_name(code)) != "NULL":
            users = ", ".join(entry(each) for each, codes in operators if code in codes)
            yield f"| `{code.name}` | {code:#x} | `{name}` | {users} |"


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines()).encode())
