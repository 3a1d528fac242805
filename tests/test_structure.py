import ast
from importlib.util import resolve_name

import networkx as nx
import numpy as np

import autograd_nts as nts
from autograd_nts.core.hooks import FUNCTIONS, Hooks, hooks

from .processes import ROOT, run_python

# Each imports only from those before it.
LAYERS = [
    *("names", "kernels", "ir", "lowering", "runtime", "backends", "core", "ops", "transforms"),
    *("compiler", "linalg", "fft", "random", "extern", "fluid", "niutrans", "interop", "graph"),
    *("debugging", "scipy", "distributions", "nn", "optim", "data", "distributed", "onnx"),
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "autograd_nts").rglob("*.py")
}


def imported_by(path):
    """Also inside functions, and for type checking."""
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{module}.{each.name}" for each in node.names)
            yield from (name if name in MODULES else module for name in names)


IMPORTS = nx.DiGraph({name: [*imported_by(path)] for name, path in MODULES.items()})


def test_imports_point_one_way():
    def layer(module):
        return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)

    assert [(a, b) for a, b in IMPORTS.edges if layer(a) < layer(b)] == []


def test_no_files_import_each_other_in_a_circle():
    assert [each for each in nx.strongly_connected_components(IMPORTS) if len(each) > 1] == []


def test_the_table_of_functions_holds_only_public_names():
    def is_public(name):
        first, *rest = name.split(".")
        return first in nts.__all__ and all(hasattr(getattr(nts, first), each) for each in rest)

    assert [name for name in FUNCTIONS if not is_public(name) and not hasattr(np, name)] == []


def test_every_hook_is_set():
    assert vars(hooks).keys() == Hooks.__annotations__.keys()


def test_import_leaves_heavy_libraries_for_later():
    heavy = "{'numba', 'llvmlite', 'networkx', 'scipy', 'safetensors', 'mpi4py', 'onnx'}"
    script = f"import sys, autograd_nts; print(sorted({heavy} & set(sys.modules)))"
    assert run_python("-c", script).strip() == "[]"


def test_every_public_name_exists_once():
    assert len(set(nts.__all__)) == len(nts.__all__)
    assert [name for name in nts.__all__ if not hasattr(nts, name)] == []
