"""The cases that the `onnx` package ships for its operators."""

import pkgutil
import warnings
from importlib import import_module

import numpy as np
import onnx
from onnx.backend.test.case import node as suite

import autograd_nts as nts
import autograd_nts.onnx

from ..sweeps import EVERYTHING

OURS = {
    "BOOL",
    "FLOAT16",
    "FLOAT",
    "DOUBLE",
    *(f"{u}INT{n}" for u in ("", "U") for n in (8, 16, 32, 64)),
}
# Importing a module makes its cases, which for a few takes seconds.
SLOW = ("averagepool", "maxpool", "lppool", "attention", "linear", "cast", "softmax_cross")


def cases():
    names = sorted(x.name for x in pkgutil.iter_modules(suite.__path__) if not x.ispkg)
    with warnings.catch_warnings(action="ignore"):
        for name in names if EVERYTHING else [x for x in names if not x.startswith(SLOW)][::3]:
            import_module(f"{suite.__name__}.{name}")
    return suite._NodeTestCases[:: 1 if EVERYTHING else 5]


def is_for_us(case):
    graph = case.model.graph
    kinds = (x.type.tensor_type.elem_type for x in (*graph.input, *graph.output))
    is_plain = all(x.domain in ("", "ai.onnx") for x in graph.node)
    return is_plain and all(onnx.TensorProto.DataType.Name(x) in OURS for x in kinds)


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def check(case):
    model = nts.onnx.load(case.model)
    for inputs, outputs in case.data_sets:
        found = model(*map(as_array, inputs))
        for x, expected in zip(found if len(outputs) > 1 else [found], outputs, strict=True):
            expected = as_array(expected)
            if expected.dtype.kind != "f":
                np.testing.assert_array_equal(x.numpy(), expected, strict=True)
            else:
                np.testing.assert_allclose(x.numpy(), expected, case.rtol, case.atol, strict=True)


def test_none_gives_wrong_numbers_and_few_are_refused():
    passed, refused, wrong = [], [], {}
    for case in cases():
        try:
            check(case)
            passed.append(case.name)
        except NotImplementedError as error:
            refused += [f"{case.name}: {error}".splitlines()[0]] * is_for_us(case)
        except Exception as error:
            wrong[case.name] = " ".join(repr(error).replace("\\n", " ").split())[:330]
    print(f"{len(passed)} passed, {len(refused)} refused", *refused, *wrong.items(), sep="\n")
    assert not [*wrong]
    assert len(passed) >= (0.9 if EVERYTHING else 0.8) * (len(passed) + len(refused))
