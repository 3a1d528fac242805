"""Under a transform, NumPy code and other libraries' objects keep their meaning, or raise."""

import collections
import contextlib
import copy
import dataclasses
import fractions
import math
import pickle
import statistics
import types
import warnings
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import autograd_nts as nts

X = np.array([1.0, 2.0])


def leaf(data):
    return nts.tensor(data, float, requires_grad=True)


STARTS = {
    "element": lambda p: p[0],
    "sum": lambda p: p[:1].sum(),
    "product": lambda p: p @ [1, 0],
    "arithmetic": lambda p: p[0] * 1,
    "copy": lambda p: p[0].copy(),
    "iteration": lambda p: next(iter(p)),
    "jit": nts.jit(lambda p: p[0]),
    "grad": lambda p: nts.grad(lambda a: a * p[0])(1.0),
}


@pytest.mark.parametrize("start", STARTS)
def test_a_scalar_is_rebound_by_an_assignment_in_place(start, run):
    def euler(p):
        y, ys = STARTS[start](p), []
        for _ in range(3):
            ys.append(y)
            y -= p[1] * y
        return sum(ys)

    value, gradient = run(nts.value_and_grad(euler))(np.array([2, 0.1]))
    assert_allclose([value.item(), *gradient.tolist()], [5.42, 2.71, -5.6])


@pytest.mark.parametrize(
    "make",
    [
        lambda: nts.zeros(()),
        lambda: nts.tensor(0.0),
        lambda: nts.array(nts.zeros(2)[0]),
        lambda: nts.zeros(()).copy().astype("f4").detach(),
        lambda: nts.zeros(2)[0, ...],
        lambda: nts.zeros(2).sum().requires_grad_(),
    ],
)
def test_an_array_with_no_axes_still_changes_in_place(make):
    alias = total = make()
    with nts.no_grad():
        total += 1
    assert alias.item() == 1


def test_gradcheck_compares_the_value_with_that_on_plain_arrays():
    with pytest.raises(AssertionError, match="plain arrays"):
        nts.gradcheck(lambda x: x * (2 if isinstance(x, np.ndarray) else 3), X)
    assert nts.gradcheck(lambda x: x.detach().shape[0] * x, X)


A = pd.Series([1.0, 2, 4], index=list("abc"))
FRAME = pd.DataFrame({"u": A, "v": A**2})
AS_IN_PANDAS = {
    "same order": lambda t, a, frame: (t * a - a**2).sum(),
    "std": lambda t, a, frame: (t * a).std() + (a * t).var(ddof=0) + np.std(t * a),
    "through a ufunc": lambda t, a, frame: np.exp(-t * a).var(),
    "by column": lambda t, a, frame: ((t * frame).mean() * [1, 10]).std(),
    "transposed": lambda t, a, frame: (t * frame).transpose().sum().std(),
    "by row": lambda t, a, frame: ((t * frame).sum(axis=1) - a).sum(),
    "product": lambda t, a, frame: ((t * np.ones(3)) @ frame).std(),
}
REFUSED = {
    "other order": lambda t, a, frame: (t * a - A[::-1]).sum(),
    "dot": lambda t, a, frame: (t * a).dot(A[::-1]),
    "take": lambda t, a, frame: (t * frame).take([0]).sum(),
    "shifted": lambda t, a, frame: ((t * a)[1:] - (t * a)[:-1]).sum(),
    "nan": lambda t, a, frame: (t * A.where(A > 1)).sum(),
    "label": lambda t, a, frame: (t * pd.Series([1.0, 2], index=[1, 0]))[0],
    "columns": lambda t, a, frame: (t * frame * A[:2]).sum().sum(),
}


@pytest.mark.parametrize("name", AS_IN_PANDAS)
def test_pandas_operands_keep_their_meaning(name, run):
    f = AS_IN_PANDAS[name]
    assert_allclose(run(f)(nts.tensor(2.0), A, FRAME).item(), f(2.0, A, FRAME))


@pytest.mark.parametrize("name", REFUSED)
def test_pandas_operands_raise_where_their_meaning_differs(name, run):
    with pytest.raises(TypeError, match=r"\.to_numpy\(\)"):
        run(REFUSED[name])(nts.tensor(2.0), A, FRAME)


def test_two_arguments_in_different_orders_are_refused():
    for f in (nts.jit(lambda a, b: (a - b).sum()), nts.value_and_grad(lambda a, b: (a - b).sum())):
        f(A, A * 2)
        with pytest.raises(TypeError, match="labels"):
            f(A, A[::-1])


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_a_frame_with_mixed_columns_converts(dtype):
    frame = pd.DataFrame({"x": [0.5, 1], "n": [1, 2], "flag": [True, False]})
    for each in (frame, frame.convert_dtypes()):
        assert nts.tensor(each, dtype).tolist() == [[0.5, 1, 1], [1, 2, 0]]
        assert (nts.ones(3) * each).sum(axis=1).tolist() == [2.5, 3]


def test_a_star_that_means_a_product_is_one(run):
    m = scipy.sparse.csr_matrix([[1.0, 2], [0, 3]])
    assert run(lambda x: x * m)(nts.tensor(X)).tolist() == (X * m).tolist() == [1, 8]
    assert nts.jit(lambda a, x: (2 * a).T * x)(m, X).tolist() == ((2 * m).T * X).tolist()
    with pytest.warns(PendingDeprecationWarning):
        matrix = np.matrix(m.toarray())
    for use in (lambda x: x * matrix, lambda x: matrix * x, lambda x: nts.grad(np.sum)(matrix)):
        with pytest.raises(TypeError, match=r"np\.asarray"):
            run(use)(nts.tensor(X))


def test_other_types_get_their_turn():
    class Other:
        __radd__ = __rmul__ = __gt__ = lambda *_: "mine"

    class WithUnits(Other):
        def __array__(self, *_, **__):
            return X

        def __array_ufunc__(self, *_, **__):
            return "mine"

    x = y = nts.tensor(X)
    y += Other()
    assert [x + Other(), x < Other(), y, x * WithUnits(), np.add(x, WithUnits())] == ["mine"] * 5
    assert (x == "text") is False
    with pytest.raises(TypeError, match="unsupported operand"):
        x * fractions.Fraction(1, 2)


@dataclasses.dataclass
class Point:
    x: object
    scale = 1

    def __post_init__(self):
        self.scale, self.order, self.itself = 3, nts.tensor([1, 0]), self


def test_an_attribute_beside_the_fields_is_kept():
    def f(point):
        return np.sum(point.x[point.order][0] * point.scale * point.later)

    point = Point(X)
    compiled = nts.jit(f, strict=True)
    for point.later in (1.0, 2.0):
        assert compiled(point).item() == 6 * point.later
        assert nts.grad(f)(point).x.tolist() == [0, 3 * point.later]
        assert nts.vmap(lambda p: p.x * p.scale)(point).tolist() == [3, 6]
    assert nts.jit(lambda counts: counts["new"])(collections.defaultdict(lambda: 4)) == 4


@pytest.mark.parametrize("how", [copy.copy, copy.deepcopy, lambda x: copy.deepcopy([x])[0]])
def test_a_gradient_flows_through_a_copy(how, run):
    def f(x):
        y = how(x)
        y[0] = y[0] * 2
        return np.sum(y * x)

    assert run(nts.grad(f))(X).tolist() == [4, 4]
    assert nts.jvp(f, (X,), (X,))[1].item() == 12
    w = leaf(X)
    how(w * w).sum().backward()
    how(w).sum().backward()  # a new leaf
    assert w.grad.tolist() == [2, 4]


def test_pickling_never_drops_a_gradient():
    with pytest.raises(TypeError, match="pickling would drop"):
        nts.grad(lambda x: pickle.loads(pickle.dumps(x)).sum())(X)


@pytest.mark.parametrize("passed", [False, True])
def test_a_list_that_is_filled_inside_checkpoint_counts(run, passed):
    def f(x):
        extra = []
        options = {"extra": extra, "shift": X}

        def block(x, given):
            (given["extra"] if passed else extra).append((x * x).sum())
            given["last"] = x * 3
            return np.sin(x + given["shift"])

        return nts.checkpoint(block)(x, options).sum() + extra[0] + options["last"].sum()

    assert_allclose(run(nts.grad(f))(X).numpy(), np.cos(2 * X) + 2 * X + 3)


def bessel(forward, backward):
    k0 = nts.custom_vjp(lambda x: nts.tensor(scipy.special.k0(x.numpy())))
    k0.defvjp(lambda x: (k0(x), forward(x)), lambda saved, dy: (backward(saved) * dy,))
    return k0


def slope(x):
    return -scipy.special.k1(x.numpy())


@pytest.mark.parametrize("k0", [bessel(lambda x: x, slope), bessel(slope, lambda saved: saved)])
def test_a_rule_that_leaves_the_engine_has_no_second_derivative(k0):
    assert_allclose(nts.grad(k0)(leaf(1)).item(), -scipy.special.k1(1))
    for second in (nts.hessian(k0), nts.grad(nts.grad(k0)), lambda x: nts.hvp(k0, x, 1.0)):
        with pytest.raises(TypeError, match=r"(?s)differentiated again.*x\.numpy\(\)"):
            second(1.0)


def test_a_rule_behind_jit_is_followed():
    settings, seen = {"k": 2.0}, []
    scaled, spied = nts.custom_vjp(lambda x: x), nts.custom_vjp(lambda x: x)
    scaled.defvjp(lambda x: (x, None), lambda _, dy: (dy * settings["k"],))
    spied.defvjp(lambda x: (x, None), lambda _, dy: (seen.append(dy.item()) or dy,))
    one, both = nts.grad(nts.jit(scaled)), nts.grad(nts.jit(lambda x: scaled(spied(x))))
    for settings["k"] in (2.0, 3.0):
        assert one(1.0).item() == both(1.0).item() == settings["k"]
    assert seen == [2, 3]


def test_a_result_that_was_cut_off_from_the_argument_warns():
    def f(x):
        return nts.tensor(x.numpy()).sum()

    for derivative in (nts.grad(f), lambda x: nts.jvp(f, (x,), (x,))):
        with pytest.warns(RuntimeWarning, match=r"x\.numpy\(\)") as caught:
            derivative(X)
        assert caught[0].lineno == f.__code__.co_firstlineno + 1
    with warnings.catch_warnings(action="error"):
        nts.grad(lambda x: x.sum() * x[0].item())(X)
        nts.grad(lambda x: 1.0 if x[0] > 0 else 2.0)(X)


def test_an_override_that_comes_after_the_forward_pass_reads_the_operand():
    w = leaf(np.arange(200.0))
    y = (w * 2)[::-1].reshape(2, 100)[1].sum()
    with nts.kernels.override("sum_grad", lambda _, x, dy, **__: x * dy):
        y.backward()
    assert w.grad.tolist() == [*range(0, 400, 4), *[0] * 100]


SCALE, TABLE = 2.0, np.ones(1)


@numba.njit
def helper(x):
    return x * SCALE


def test_an_extern_function_keeps_the_globals_that_it_was_registered_with(monkeypatch):
    settings = types.ModuleType("settings")
    settings.k, factor = 1.0, 1.0

    @nts.extern.register("scaled_by_globals")
    def scaled(x):
        return helper(x) * SCALE * TABLE[0] * settings.k * factor * math.cos(0.0)

    assert scaled(nts.ones(1)).item() == 4
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    settings.k = TABLE[0] = factor = 5.0
    assert scaled(nts.ones(1, "f4")).item() == 4


SPELLINGS = {
    r"X @ t": lambda t: np.eye(2).dot(t),
    r"df\.to_numpy\(\) @ t": lambda t: pd.DataFrame(np.eye(2)) @ t,
    r"nts\.full": lambda t: np.full(3, t[0]),
    r"nts\.array": lambda t: np.array([t[0], t[1]]),
    r"nts\.scipy\.special": lambda t: scipy.special.logsumexp(t),
    r"nts\.scipy\.stats": lambda t: scipy.stats.norm.logpdf(t),
    r"nts\.scipy\.linalg": lambda t: scipy.linalg.solve(np.eye(2), t),
    r"nts\.tensor\(A\) @ t": lambda t: scipy.sparse.eye_array(2) @ t,
    r"statistics": lambda t: statistics.fmean(t),
    r"custom_vjp": lambda t: np.unwrap(t) + np.i0(t) + np.packbits(t),
}


@pytest.mark.parametrize("cure", SPELLINGS)
def test_an_error_inside_a_library_names_the_users_line_and_what_works(cure, run):
    line = SPELLINGS[cure].__code__.co_firstlineno
    with pytest.raises(TypeError, match=rf"(?s){cure}.*at test_same_as_plain.py:{line}") as caught:
        run(nts.grad(SPELLINGS[cure]))(X)
    assert ".numpy()" not in str(caught.value)


def test_control_flow_on_a_traced_value_names_what_compiles():
    with pytest.raises(RuntimeError, match=r"nts\.cond.*nts\.while_loop"):
        nts.jit(lambda x: x if x > 0 else -x)(1.0)


def test_a_sum_of_squares_stays_one_when_jit_returns_it():
    squares = nts.jit(lambda x: (x * x).sum())
    assert nts.grad(lambda x: np.sqrt(squares(x)))(np.zeros(2)).tolist() == [0, 0]


def test_no_grad_may_be_entered_in_every_way():
    w, block = leaf(1), nts.no_grad()
    with block, block, contextlib.ExitStack() as stack:
        stack.enter_context(nts.no_grad())
        assert not (w * 2).requires_grad
    block.__enter__()
    assert not (w * 2).requires_grad
    block.__exit__(None, None, None)
    assert (w * 2).requires_grad


def test_what_a_custom_vjp_leaves_in_a_list_has_its_gradient_or_raises(run):
    def total(x, use):
        log = SimpleNamespace(seen=[])

        @nts.custom_vjp
        def sine(x):
            log.seen.append({"argument": x, "result": (y := np.sin(x)), "other": x * x})
            return y

        sine.defvjp(lambda x: (sine(x), x), lambda x, dy: (dy * np.cos(x),))
        return sine(x) + use(log.seen[0])

    def slope(use):
        return run(nts.grad(lambda x: total(x, use)))(0.0).item()

    assert slope(lambda seen: 2 * seen["argument"] + 4 * seen["result"]) == 7
    assert slope(lambda seen: seen["other"].detach()) == 1
    with pytest.raises(TypeError, match="left a tensor in a list"):
        slope(lambda seen: seen["other"])
