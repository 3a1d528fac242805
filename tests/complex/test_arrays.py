"""The array functions on complex operands: NumPy's values, or a refusal that names the operator."""

import operator
import re
import warnings

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.core.operator import declared

from ..ops.arrays.test_more_numpy import CASES
from ..ops.arrays.test_numpy import ARRAYS, LINES, evaluate
from ..ops.test_records import on_tensors
from ..records import all_records
from ..sweeps import EVERYTHING, sampled
from .helpers import assert_same, listed, normal

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")
COMPLEX = {
    name: np.asarray(x + 1j * normal(*x.shape).imag) if x.dtype.kind == "f" else x
    for name, x in ARRAYS.items()
}
# NumPy orders NaNs among themselves, and where an infinity leaves a NaN depends on its loops.
UNDEFINED = ('gaps, "right")', "convolve(v, gaps")
REFUSAL = r"\w+ is not defined for complex|must be real|holds no complex|not supported for the"


def numpys(line):
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            return eval(line, {"np": np, **COMPLEX})
    except (TypeError, ValueError, np.exceptions.ComplexWarning):
        return None


@pytest.mark.parametrize("line", sampled(LINES.strip().replace("\n", "; ").split("; "), 16))
def test_lines_of_numpy_agree(line):
    if (expected := numpys(line)) is not None and not any(map(line.__contains__, UNDEFINED)):
        assert_same(evaluate(line, {k: nts.tensor(x) for k, x in COMPLEX.items()}), expected)


@pytest.mark.parametrize("name", sampled([*CASES], 12))
def test_functions_over_other_operators_agree(name):
    x, y = normal(2, 6)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            expected = CASES[name](x, y)
    except (TypeError, np.exceptions.ComplexWarning):
        return
    assert_same(CASES[name](nts.tensor(x), nts.tensor(y)), expected, 1e-9)


RECORDS = [x for x in all_records() if EVERYTHING or x.name in ("log", "sort", "matmul", "erfc")]


def complex_samples(record):
    arrays = record.samples()
    return [x + 0.3j * normal(*x.shape).imag if x.dtype.kind == "f" else x for x in arrays]


def takes_them(record):
    """Tracing alone tells, and compiles nothing."""
    arrays = complex_samples(record)
    if not record.traceable or not any(map(np.iscomplexobj, arrays)):
        return False
    try:
        nts.make_graph(on_tensors(record), *arrays)
    except np.exceptions.ComplexWarning:
        return False
    except TypeError as error:
        assert re.search(REFUSAL, str(error)), error
        return False
    return True


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_each_record_is_right_or_refused(record):
    if not takes_them(record):
        return
    arrays, f = complex_samples(record), on_tensors(record)
    if record.reference is None:
        assert_same(f(*arrays), record.expected(*arrays), 1e-9)
    batches = [np.stack([x, x]) for x in arrays]
    assert_same([y[1] for y in listed(nts.jit(nts.vmap(f))(*batches))], f(*arrays))
    assert not record.differentiable or nts.gradcheck(f, *arrays, order=1 + EVERYTHING)


def test_a_new_operator_refuses_by_name():
    z = nts.tensor(normal(2, 3))
    for name, call in {
        "relu": lambda: nts.relu(z),
        "softmax": lambda: nts.softmax(z, -1),
        "erf": lambda: nts.erf(z),
        "floor": lambda: np.floor(z),
        "mse_loss": lambda: nts.mse_loss(z, z),
        "softshrink": lambda: nts.nn.Softshrink()(z),
        "layer of float32": lambda: nts.nn.Linear(3, 1)(z),
        "logaddexp": lambda: nts.jit(nts.vmap(np.logaddexp))(z, z.real),
    }.items():
        with pytest.raises(TypeError, match=f"(?s){name} is not defined for complex.*test_arrays"):
            call()
    taking = {each.name for each in declared() if each.complex}
    assert taking.isdisjoint({"conv2d", "attention", "layer_norm", "gammaln", "adafactor", "muon"})


def test_dtypes_are_numpys():
    arrays = [np.ones(2, each) for each in ("?", "i1", "i8", "f2", "f4", "f8", "c8", "c16")]
    for x in arrays:
        for y in (1j, np.complex64(1j), arrays[-2]):
            graph = nts.make_graph(lambda x, y: (x * y, abs(x + y), x**y, x == y), x, y)
            found = [graph.nodes[node]["dtype"] for node in graph.outputs]
            assert found == [each.dtype for each in (x * y, abs(x + y), x**y, x == y)]
    step = nts.jit(lambda z, dt: z * (-1j * dt) / (1 + 1j * dt))
    assert_same(step(arrays[-2], 0.5), arrays[-2] * -0.5j / (1 + 0.5j), 1e-6)


def test_the_order_is_by_real_parts_and_then_by_imaginary_ones():
    z = np.array([1 + 2j, 1 - 1j, 5j, 1 + 2j, -3, complex(0, np.nan)])
    tests = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, np.fmax

    def f(z):
        orders = np.sort(z), np.argsort(z), z[:5].max(), z[:5].argmin(), np.sort_complex(z[:5])
        return orders, np.isnan(z.max()), [test(z[:, None], z) for test in tests]

    with np.errstate(invalid="ignore"):
        assert_same(nts.jit(f)(z), f(z))
    assert_same(nts.grad(lambda z: z.max().imag)(z[:5]), np.array([0.5j, 0, 0, 0.5j, 0]))


def test_products_conjugate_where_numpys_do():
    def f(a, v):
        products = np.vdot(a, a[::-1]), np.vecdot(a, v), a @ a.real.T, np.correlate(v, a[0], "full")
        return products, np.cov(a), np.corrcoef(a), a.var(0), a.std(), a.prod(1)

    assert_same(nts.jit(f)(normal(2, 3), normal(3)), f(normal(2, 3), normal(3)))


def test_writes_in_place():
    def f(z, x):
        z = z.copy()
        z[0] = x[0]
        z[1:, ::2] *= 1j
        z[[2, 2], [0, 1]] += z[0, 0]
        np.add.at(z, [1, 1], z[0])
        z.imag[1] = x[1]
        z[2].real *= 2
        z.real[:, 0] -= z.imag[:, 1]
        seen = z.T.imag
        z += 1j
        return z, seen

    z, x = normal(3, 3), normal(3).real
    assert_same(f(nts.tensor(z), nts.tensor(x)), f(z, x))
    assert_same(nts.jit(f)(z, x), f(z, x))
    assert nts.gradcheck(f, z, x, order=1)


def test_imaginary_parts_are_never_dropped_in_silence():
    z, x = nts.tensor(normal(3)), nts.zeros(3)
    for drop in (
        lambda: z.astype(float),
        lambda: nts.asarray(z, "f4"),
        lambda: x.__setitem__(0, z[0]),
        lambda: nts.full(3, 1j, float),
    ):
        with pytest.raises(np.exceptions.ComplexWarning):
            drop()
    with pytest.raises(TypeError, match="cannot write complex128"):
        x += z
    with pytest.raises(TypeError, match="complex"):
        float(z[0])
    assert complex(z[0]) == z[0].item() == normal(3)[0]
    assert np.iscomplexobj(z) and np.real_if_close(z * z.conj()).dtype == float
