import math
import signal

import numba
import numpy as np
import pytest
import scipy.special as special

import autograd_nts as nts
from autograd_nts import extern

from .processes import run_python

REAL = {
    **{name: getattr(np, name) for name in ("exp", "sqrt", "log", "log2", "log10", "fabs")},
    **{name: getattr(np, name) for name in ("floor", "ceil", "round", "trunc", "cos", "cosh")},
    **{name: getattr(np, name) for name in ("tan", "tanh", "sin", "sinh", "acos", "acosh")},
    **{name: getattr(np, name) for name in ("asin", "asinh", "atan", "atanh")},
    "erf": special.erf,
    "sigmoid": special.expit,
}
TESTS = ["isnan", "isfinite", "isinf"]
BINARY = ["left_shift", "right_shift", "bitwise_or", "bitwise_and", "bitwise_xor"]
PROTOTYPES = {
    **dict.fromkeys(REAL, (("float32",), "float32")),
    **dict.fromkeys(TESTS, (("float32",), "bool")),
    **dict.fromkeys(BINARY, (("int32", "int32"), "int32")),
    "bitwise_not": (("int32",), "int32"),
    "tanh_v": (("buffer",), "buffer"),
}
ORACLES = REAL | {name: getattr(np, name) for name in (*TESTS, *BINARY, "bitwise_not")}
X = np.array([-1.5, 0.25, 2.0])


def test_the_34_prototypes():
    assert len(PROTOTYPES) == 34
    assert set(extern.names()[:34]) == set(PROTOTYPES)
    assert {x: (extern.lookup(x).args, extern.lookup(x).returns) for x in PROTOTYPES} == PROTOTYPES


@pytest.mark.parametrize("name", PROTOTYPES)
def test_values_in_both_widths(name):
    for size in (4, 8):
        if "int32" in (types := PROTOTYPES[name][0]):
            args = [np.array(x, f"i{size}") for x in ([-9, 6, 21], [1, 0, 4])][: len(types)]
        else:
            args = [np.array([-1.7, -0.3, 0.6, 2.2, np.inf, np.nan], f"f{size}")]
        with np.errstate(all="ignore"):
            expected = ORACLES[name.removesuffix("_v")](*args)
        np.testing.assert_allclose(extern.call(name, *args).numpy(), expected, 1e-6, strict=True)


def test_round_takes_ties_away_from_zero_and_a_python_int_is_a_float():
    assert extern.call("round", [-2.5, 0.5]).tolist() == [-3, 1]
    assert extern.call("sqrt", 4).item() == 2


def test_an_extern_is_the_kernel_that_numpy_code_runs():
    with nts.kernels.override("cos", lambda original, x: original(x) + 1):
        assert extern.call("cos", 0.0).item() == np.cos(nts.tensor(0.0)).item() == 2
    assert nts.grad(lambda x: extern.call("atan", x))(2.0).item() == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("name", "args", "prototype"),
    [
        ("exp", [[1, 2]], r"exp\(float32\) -> float32"),
        ("isnan", [X, X], r"isnan\(float32\) -> bool"),
        ("left_shift", [X, 1], r"left_shift\(int32, int32\) -> int32"),
        ("bitwise_not", [1, 2], r"bitwise_not\(int32\) -> int32"),
        ("bitwise_not", [True], r"bitwise_not\(int32\) -> int32"),
        ("tanh_v", [1.0], r"tanh_v\(buffer\) -> buffer"),
    ],
)
def test_wrong_arguments_are_refused_with_the_prototype(name, args, prototype):
    with pytest.raises(TypeError, match=prototype):
        extern.call(name, *args)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(LookupError, match="choose from exp, erf"):
        extern.lookup("nothing")


@pytest.fixture(scope="module")
def growth():
    @extern.register("growth", derivative=lambda x: 2 * growth(x))
    def growth(x):
        return math.exp(2 * x)

    return growth


def test_a_derivative_that_calls_the_function_gives_every_order(growth, run):
    function = growth
    for order in range(5):
        assert run(function)(0.5).item() == pytest.approx(2**order * math.e)
        function = nts.grad(function)
    assert nts.gradcheck(growth, X)
    np.testing.assert_allclose(nts.vmap(nts.grad(growth))(X).numpy(), 2 * np.exp(2 * X))


@pytest.mark.parametrize(("given", "due"), [("f2", "f2"), ("f4", "f4"), ("i8", "f8")])
def test_dtypes(growth, given, due):
    found = growth(np.arange(3, dtype=given)).numpy()
    np.testing.assert_allclose(found, np.exp([0, 2, 4]).astype(due), 1e-6, strict=True)


def test_it_is_one_custom_node(growth):
    (node,) = [x for _, x in nts.make_graph(growth, X).nodes(data=True) if x["code"]]
    assert (node["op"], node["code"], node["attrs"]) == ("growth", nts.OpCode.FUNC_CUSTOM, {})
    assert "growth" in extern.names()


def test_it_fuses_with_its_neighbours(growth):
    fused = nts.jit(lambda x: 3 * growth(x + 1))
    assert ", 1 kernel\n" in str(fused.graph(X))
    np.testing.assert_allclose(fused(X).numpy(), 3 * np.exp(2 * X + 2))


def test_the_function_sees_only_real_elements():
    """On the zeros that fill a vector's spare lanes, this one would never return."""
    script = """
import autograd_nts as nts
@nts.extern.register("doubled_past_one")
def doubled_past_one(x):
    while x < 1:
        x *= 2
    return x
print(doubled_past_one([0.375, 3.0, 0.25]).tolist())
"""
    assert run_python("-c", script).strip() == "[1.5, 3.0, 1.0]"


def test_several_arguments_broadcast(run):
    @extern.register("scaled_gap", derivative=lambda x, y, scale: (scale, -scale, x - y))
    def scaled_gap(x, y, scale=2.0):
        return scale * (x - y)

    y = np.array([[1.0], [3.0]])
    assert extern.lookup("scaled_gap").args == ("float32",) * 3
    assert run(scaled_gap)(X, y).tolist() == (2 * (X - y)).tolist()
    assert scaled_gap(X.astype("f4"), scale=3, y=1.0).dtype == np.float32
    assert nts.gradcheck(run(scaled_gap), X, y, 1.5)
    with pytest.raises(TypeError, match="missing a required argument: 'y'"):
        scaled_gap(X)


@pytest.mark.parametrize(
    "function", [math.atan2, np.arctan2, numba.njit(lambda y, x: math.atan2(y, x))]
)
def test_builtins_ufuncs_and_numba_functions_register(function):
    partials = [lambda y, x: x / (x * x + y * y), lambda y, x: -y / (x * x + y * y)]
    angle = extern.register("bearing", derivative=partials)(function)
    value, slopes = nts.value_and_grad(angle, (0, 1))(1.0, 1.0)
    assert [x.item() for x in (value, *slopes)] == pytest.approx([math.pi / 4, 0.5, -0.5])


def test_registering_again_replaces_the_function_but_not_past_results():
    first = extern.register("revised", derivative=lambda x: 2)(lambda x: 2 * x)
    by_name = nts.jit(lambda x: extern.call("revised", x))
    assert by_name(1.0).item() == 2
    x = nts.tensor(1.0, requires_grad=True)
    earlier = first(x)
    second = extern.register("revised", derivative=lambda x: 3)(lambda x: 3 * x)
    assert (by_name(1.0).item(), first(1.0).item(), nts.grad(second)(1.0).item()) == (3, 2, 3)
    earlier.backward()
    assert x.grad.item() == 2


@pytest.mark.parametrize("name", ["multiply", "sum", "relu", "mine_grad"])
def test_a_name_of_the_engines_leaves_the_engine_alone(name):
    assert extern.register(name, lambda x: 7)(lambda x: 7 * x)(2.0).item() == 14
    assert nts.grad(lambda x: nts.sum(nts.relu(x) * x))(2.0).item() == 4


def test_a_function_that_cannot_be_compiled_is_refused_and_changes_nothing(growth):
    for faulty in (lambda x: growth(x), lambda x: "text", lambda x: (x, x)):
        with pytest.raises(TypeError, match=r"(?s)numba cannot compile.*at test_extern.py"):
            extern.register("growth")(faulty)
    assert extern.call("growth", 0.0).item() == 1


def test_an_exception_in_the_function_is_raised(run, capfd):
    @extern.register("picky")
    def picky(x):
        if x <= 0:
            raise ValueError("not positive")
        return x + 1

    assert run(picky)(X[1:]).tolist() == [1.25, 3]
    with pytest.raises(ValueError, match=r"picky raised an exception .* is -1\.5"):
        run(picky)(X)
    assert not capfd.readouterr().err


def test_a_branch_that_returns_nothing_is_an_error():
    # Python's version decides whether numba sees it while compiling or only when it runs.
    with pytest.raises((TypeError, ValueError), match="half_done"):
        extern.register("half_done")(lambda x: x if x > 0 else None)(X)


@pytest.mark.parametrize(
    ("derivative", "error", "message"),
    [
        (None, RuntimeError, "no derivative: register it with"),
        (lambda x, y: y, TypeError, "must give 2 partial derivatives"),
        (lambda x, y: (np.ones(5), x), ValueError, "element by element"),
    ],
)
def test_a_missing_or_misshapen_derivative_is_an_error(derivative, error, message):
    product = extern.register("faulty", derivative)(lambda x, y: x * y)
    with pytest.raises(error, match=message):
        nts.grad(product)(1.0, 2.0)


def test_misuse_of_register():
    with pytest.raises(ValueError, match="built in"):
        extern.register("exp")
    with pytest.raises(ValueError, match=r"write @extern.register\(name\)"):
        extern.register(lambda x: x)
    with pytest.raises(TypeError, match="fixed number"):
        extern.register("many")(lambda *xs: 1.0)


def test_a_helper_keeps_its_declared_types():
    whole = numba.njit("int64(float64)")(lambda x: x)
    assert extern.register("truncated")(lambda x: whole(x))(X).tolist() == [-1, 0, 2]


def test_a_helper_that_cannot_raise_leaves_the_loop_fused():
    square = numba.njit(lambda x: x * x)
    helped = extern.register("helped")(lambda x: square(x))
    assert ", 1 kernel\n" in str(nts.jit(lambda x: 3 * helped(x)).graph(X))


def test_ctrl_c_waits_until_numba_has_compiled(monkeypatch):
    def interrupted(*args, cfunc=numba.cfunc, **options):
        signal.raise_signal(signal.SIGINT)
        went_on.append(True)
        return cfunc(*args, **options)

    went_on = []
    monkeypatch.setattr(numba, "cfunc", interrupted)
    with pytest.raises(KeyboardInterrupt):
        extern.register("stopped")(lambda x: x)
    assert went_on and "stopped" not in extern.names()
