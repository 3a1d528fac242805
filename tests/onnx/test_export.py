"""ONNX Runtime is the oracle: it must get from our files what the engine computes."""

import numpy as np
import onnx
import pytest

import autograd_nts as nts
from autograd_nts import nn

from ..graph.examples import W, X, layer
from ..ops.test_records import gradient_of, on_tensors
from ..records import all_records
from ..sweeps import EVERYTHING, sampled
from .helpers import assert_same, exported, in_runtime, kinds

RECORDS = sampled([x for x in all_records() if x.traceable], 12)
# The routines are LAPACK's, SciPy's special functions and users' own.
INEXPRESSIBLE = (
    r"export \w+: (it calls a routine|ONNX has no (lgamma|nextafter|complex))|random numbers"
)


def always_careful(model):
    """The model, made to take the branch that it would take after a NaN."""
    for node in model.graph.node:
        if node.op_type == "If" and node.attribute[0].g.node[0].op_type == "Identity":
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "always"))
            node.input[0] = "always"
    return model


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_each_record_and_its_gradient_is_exported_or_refused_by_name(record):
    for dtype in record.dtypes:
        arrays, f = record.samples(dtype), on_tensors(record)
        try:
            model = exported(f, *arrays)
            assert_same(in_runtime(model, *arrays), record.expected(*arrays))
            if record.differentiable and (EVERYTHING or dtype == record.dtypes[0]):
                model = exported(slope := gradient_of(record, arrays), *arrays)
                assert_same(in_runtime(model, *arrays), expected := slope(*arrays))
                assert_same(in_runtime(always_careful(model), *arrays), expected)
        except NotImplementedError as error:
            with pytest.raises(NotImplementedError, match=INEXPRESSIBLE):
                raise error


SPECIAL = [
    0.0,
    -0.0,
    1e-20,
    -1e-9,
    0.29,
    0.5,
    -0.7,
    1,
    -1,
    1 + 1e-6,
    2.5,
    -3.5,
    9,
    -26,
    80,
    710,
    1e30,
]
SPECIAL += [np.inf, -np.inf, np.nan]
UNARY = (
    "log1p expm1 exp2 log2 log10 cbrt tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh"
)
UNARY += " trunc rint sign tanh sort argsort max cumprod"
BINARY = "hypot arctan2 copysign fmod maximum minimum logaddexp"
ON_INTEGERS = (
    "add subtract multiply floor_divide remainder fmod maximum left_shift right_shift less"
)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_formulas_keep_their_digits_and_their_limits(dtype):
    from scipy import special

    def f(x):
        unary = [getattr(np, name)(x) for name in UNARY.replace("argsort", "").split()]
        binary = [getattr(np, name)(x, x[:, None]) for name in BINARY.split()]
        return [*unary, *binary, special.erf(x), special.erfc(x), np.argsort(x, kind="stable")]

    x = np.array(SPECIAL, dtype)
    with np.errstate(all="ignore"):
        expected = f(x)
    for n, found in enumerate(in_runtime(exported(f, x), x)):
        limits = {"rtol": 300 * np.finfo(dtype).eps, "atol": np.finfo(dtype).tiny}
        np.testing.assert_allclose(found, expected[n], **limits, err_msg=str(n), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_wrap_and_divide_as_in_numpy(dtype):
    def f(x):
        pairs = [getattr(np, name)(x, x[:, None]) for name in ON_INTEGERS.split()]
        return [*pairs, -x, ~x, x.max(), x.min(), x.sum(), x.cumsum(), np.sort(x), x @ x]

    limits = np.iinfo(dtype)
    x = np.array(
        [0, 1, 3, 7, 70, limits.max, limits.max - 4, limits.min, max(limits.min, -1)], dtype
    )
    with np.errstate(all="ignore"):
        expected = f(x)
    for n, found in enumerate(in_runtime(exported(f, x), x)):
        np.testing.assert_array_equal(found, expected[n], str(n), strict=True)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        convolution = nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
        self.features = nn.Sequential(*convolution, nn.Flatten(), nn.Dropout(), nn.LayerNorm(36))
        self.head = nn.Linear(36, 3)

    def forward(self, images):
        logits = self.head(self.features(images))
        logits.name = "logits"
        return {"classes": logits.argmax(1), "chances": nts.softmax(logits)}


def test_a_viewer_sees_the_layers_under_their_names():
    network, images = Network(), nts.random.normal(size=(2, 1, 6, 6)).astype("float32")
    with pytest.raises(NotImplementedError, match=r"model\.eval\(\)"):
        exported(network, images)
    model = exported(network.eval(), images)
    assert_same(in_runtime(model, images), network(images))
    layers = "Conv BatchNormalization Relu MaxPool Reshape LayerNormalization Gemm Add"
    assert " ".join(x for x in kinds(model) if x != "Constant").startswith(layers)
    assert "Softmax" in kinds(model)
    weights = {x.name for x in model.graph.initializer}
    assert weights == network.state_dict().keys() - {"features.1.num_batches_tracked"}
    assert {"/features/0/Conv", "/head/Gemm", "logits"} <= {x.name for x in model.graph.node}
    assert [x.name for x in (*model.graph.input, *model.graph.output)] == [
        "images",
        "classes",
        "chances",
    ]


def test_an_edited_graph_and_second_derivatives_are_exported(tmp_path):
    g = nts.make_graph(layer, X, W)
    g.nodes[3]["op"] = "sin"
    nts.onnx.export(g, (X, W), tmp_path / "edited.onnx")
    assert_same(in_runtime(onnx.load(tmp_path / "edited.onnx"), X, W), np.sin(X @ W).sum())
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        exported(g, X[:1], W)
    curvature = nts.hessian(lambda x: np.sum(x**3))
    assert_same(in_runtime(exported(curvature, X[0]), X[1]), np.diag(6 * X[1]))


def test_gradients_follow_the_rule_for_zeros():
    def masked(w, x):
        return np.sum(np.where(np.isnan(x[:, :1]), 0, x @ w)) + np.sum(
            np.where(w > 0, np.sqrt(w), 0)
        )

    w, x = np.array([[0.0, 4], [-1, 1]]), np.array([[1, 2], [np.nan, 3]])
    assert_same(in_runtime(exported(nts.grad(masked), w, x), w, x), np.array([[1, 1.25], [2, 2.5]]))
    (slope,) = in_runtime(exported(nts.grad(lambda x: np.cos(np.sqrt(x))), 0.0), 0.0)
    assert np.isnan(slope)  # it is −0.5, so a 0 would be wrong


def test_a_failed_check_is_an_error_in_the_runtime_too():
    model = exported(nts.cross_entropy, X, np.array([0, 2]))
    with pytest.raises(Exception, match="out of range for 3 classes"):
        in_runtime(model, X, np.array([0, -1]))


def test_a_refusal_names_the_operator_and_the_line_and_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(NotImplementedError, match=r"cholesky.*\n.*test_export\.py"):
        nts.onnx.export(np.linalg.cholesky, (np.eye(2),), path)
    assert path.read_bytes() == b"old"
