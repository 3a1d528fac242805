import ast
from importlib.util import resolve_name

import autograd_nts as nts

from .processes import ROOT, run_python

# Each imports only from those before it.
LAYERS = [
    *("names", "kernels", "backends", "lowering", "core", "ops", "autodiff", "compiler"),
    *("linalg", "random", "extern", "fluid", "niutrans", "storage", "graph", "debugging"),
    *("nn", "optim", "data", "distributed"),
]


def imported_layers(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), package).split(".")
            yield from module[1:2] or [name.name for name in node.names]


def test_imports_point_one_way():
    upwards = []
    for path in (ROOT / "autograd_nts").rglob("*.py"):
        layer = path.relative_to(ROOT).parts[1].removesuffix(".py")
        if layer != "__init__":
            allowed = LAYERS[: LAYERS.index(layer) + 1]
            upwards += [(str(path), x) for x in imported_layers(path) if x not in allowed]
    assert upwards == []


def test_import_leaves_heavy_libraries_for_later():
    heavy = "{'numba', 'llvmlite', 'networkx', 'scipy', 'safetensors', 'mpi4py'}"
    script = f"import sys, autograd_nts; print(sorted({heavy} & set(sys.modules)))"
    assert run_python("-c", script).strip() == "[]"


def test_every_public_name_exists_once():
    assert len(set(nts.__all__)) == len(nts.__all__)
    assert [name for name in nts.__all__ if not hasattr(nts, name)] == []
