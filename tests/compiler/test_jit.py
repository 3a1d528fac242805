"""Which calls share a trace, and what tracing refuses."""

import collections
import copy
import dataclasses
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import autograd_nts as nts
from autograd_nts.core.trees import flatten

pytestmark = pytest.mark.usefixtures("both_ways")

ONE = np.ones(())


def counted(f, **options):
    """`f` compiled, and a list that grows at each trace."""
    traces = []
    options["assume_constant"] = [traces]
    return nts.jit(lambda *a, **k: traces.append(1) or f(*a, **k), **options), traces


@pytest.mark.parametrize(
    "values",
    [
        (1.5, 2.5),
        (np.float32(1), np.float32(2)),
        (np.int64(1), np.int64(2)),
        (np.ones(2), np.arange(4.0)[::-2]),
        (np.ones(2, ">f8"), np.arange(2, dtype=">f8")),
        (nts.ones(2), nts.zeros(2)),
        (pd.Series([1.0, 2]), pd.Series([3.0, 4])),
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_numbers_and_arrays_are_run_time_values(values):
    f, traces = counted(lambda x: x * 2)
    for value in values:
        assert_array_equal(f(value).numpy(), np.asarray(value) * 2)
    assert len(traces) == 1


@pytest.mark.filterwarnings("ignore:jit has traced")
def test_ints_bools_strings_and_none_select_a_trace():
    f, traces = counted(lambda x, option: (x, repr(option)))
    options = [1, True, "1", None, 0, False, np.str_("a"), 2**70, slice(1), slice(2)]
    for option in options + copy.deepcopy(options):
        assert f(ONE, option)[1] == repr(option)
    assert len(traces) == len(options)


def test_shapes_and_dtypes_select_a_trace():
    f, traces = counted(lambda x: x + 1)
    for x in [np.ones(2), np.ones(3), np.ones(2, "f4"), np.ones((0, 2))] * 2:
        y = f(x)
        assert (y.shape, y.dtype) == (x.shape, x.dtype)
    assert len(traces) == 4


def test_a_call_never_takes_the_trace_of_the_call_before():
    def f(x, **options):
        leaves = flatten(x)[0]
        kinds = [(y.spec, y.requires_grad) if isinstance(y, nts.Tensor) else y for y in leaves]
        return f"{flatten(x)[1]} {kinds} {options}"

    w = nts.ones(2).requires_grad_()
    values = [nts.ones(2), w, w * 2, nts.ones(3), np.ones(2, "f4"), np.ones((2, 1), "f4"), 1.5]
    values += [np.float32(1), 1, True, "1", None, np.sin, np.cos, [1], (1,), [1, 1], Pair(1, 1)]
    values += [{"a": 1, "b": 2}, {"b": 1, "a": 2}, {}, Box(1, "a"), Box(1, "b")]
    expected = [nts.jit(f)(x) for x in values]
    for first in values:
        compiled = nts.jit(f, strict=True)
        with warnings.catch_warnings(action="ignore"):
            found = [(compiled(first), compiled(x))[1] for x in values]
            assert found == expected
            assert (compiled(first), compiled(first, a=1))[1].endswith("{'a': 1}")


def test_a_python_float_does_not_widen():
    assert nts.jit(lambda x, rate: x * rate)(np.ones(2, "f4"), 0.1).dtype == np.float32


def test_static_arguments_may_steer_python_and_need_no_hash():
    f, traces = counted(lambda x, factors: x * max(factors), static_argnums=-1)
    factors = [1.5, 2.5]
    assert f(ONE, factors).item() == f(ONE, [1.5, 2.5]).item() == 2.5
    assert len(traces) == 1
    factors.append(4.0)
    assert f(ONE, factors).item() == f(ONE, np.array([4.0])).item() == 4


@pytest.mark.parametrize("options", [{"static_argnums": 1}, {"static_argnames": "limit"}])
def test_an_argument_is_static_however_it_is_passed(options):
    f = nts.jit(lambda x, limit: x if limit > 1 else -x, **options)
    assert (f(1.0, 2.0).item(), f(1.0, limit=0.5).item()) == (1, -1)


@pytest.mark.filterwarnings("ignore:jit has traced")
def test_equal_leaves_in_other_containers_select_another_trace():
    f = nts.jit(lambda *args, **kwargs: (args, kwargs), strict=True)
    calls = [((1, 2), {}), (((1, 2),), {}), (([1, 2],), {}), (((1,), 2), {}), ((Pair(1, 2),), {})]
    calls += [
        (({"a": 1},), {}),
        (({"b": 1},), {}),
        ((), {"a": 1}),
        ((None, 1), {}),
        ((1, None), {}),
    ]
    for args, kwargs in calls * 2:
        assert repr(f(*args, **kwargs)) == repr((args, kwargs))


def test_it_decorates_with_options_and_keeps_the_name():
    @nts.jit(static_argnums=[1])
    def power(x, n):
        """Documentation."""
        return x**n if n > 1 else x

    assert (power(3.0, 2.0).item(), power.__name__) == (9, "power")
    assert power.__doc__ == "Documentation."
    with pytest.raises(TypeError, match="takes a function"):
        nts.jit(3)


Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Box:
    content: object
    label: str


def test_containers_and_keywords_pass_both_ways():
    @nts.jit
    def f(tree, *, self):
        return {"box": Box(Pair(tree["x"][0] * self, None), tree["box"].label), "n": 3}

    for factor in (2.0, 5.0):
        result = f({"x": [ONE], "box": Box((), "label")}, self=factor)
        box = result["box"]
        assert (box.content.a.item(), box.content.b, box.label) == (factor, None, "label")
        assert result["n"] == 3


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in range(25):
            call(n)
    assert all(each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


def test_tracing_again_and_again_warns_once_and_names_the_argument():
    def f(x, step=0):
        return x

    positional, keyword, shaped = nts.jit(f), nts.jit(f), nts.jit(f)
    (message,) = warnings_of(lambda n: positional(ONE, n))
    assert "argument 1 (step), from 8 to 9" in message
    (message,) = warnings_of(lambda n: keyword([ONE, ONE], step=n))
    assert "argument step, from 8 to 9" in message
    (message,) = warnings_of(lambda n: shaped(np.ones(n)))
    assert "argument 0 (x), from float64[8] to float64[9]" in message


def test_the_warning_names_a_variable():
    settings = {"epoch": 0}
    f = nts.jit(lambda x: (x, settings["epoch"]))
    (message,) = warnings_of(lambda n: settings.update(epoch=n) or f(ONE))
    assert "settings['epoch']" in message
    assert warnings_of(lambda n: f(ONE)) == []


USES = {
    "if": lambda x: 1 if x > 0 else 2,
    "item": lambda x: x.item(),
    "numpy": lambda x: x.numpy(),
    "float": lambda x: float(x),
    "format": lambda x: f"{x:.2f}",
    "asarray": lambda x: np.asarray(x),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("transform", [nts.jit, nts.vmap])
def test_python_cannot_read_a_traced_value(transform, use):
    line = USES[use].__code__.co_firstlineno
    with pytest.raises(RuntimeError, match=rf"(?s){transform.__name__} traces.*test_jit.py:{line}"):
        transform(USES[use])(np.ones(1))


def test_a_tensor_that_escapes_raises_when_used():
    kept = []
    nts.vmap(lambda x: kept.append(x * 2) or x)(np.ones(1))
    (escaped,) = kept
    uses = [
        *(escaped.numpy, lambda: escaped + 1, nts.jit(lambda: escaped + 1)),
        *(lambda: nts.jit(np.sin)(escaped), lambda: nts.grad(np.sum)(escaped)),
    ]
    for use in uses:
        with pytest.raises(RuntimeError, match="do not keep it"):
            use()


def test_a_trace_that_fails_changes_nothing_and_is_not_kept():
    state = nts.zeros(2)

    @nts.jit
    def f(x):
        state[...] += 1
        return state @ x

    with pytest.raises(ValueError, match=r"(?s)\(3,\).*state @ x"):
        f(np.ones(3))
    assert f(np.ones(2)).item() == 2


@pytest.mark.parametrize("then", [lambda y: y, np.cumsum], ids=["result", "intermediate"])
def test_a_result_larger_than_memory_names_its_shape(run, then):
    f = run(lambda x: then(x[:, None, None] * x[:, None] * x))
    with pytest.raises(MemoryError, match=r"\(100000, 100000(, 10*)?\)|\(10+,\)"):
        f(np.ones(100_000, "f4"))
    assert f(np.ones(1, "f4")).item() == 1


def test_it_follows_an_overridden_kernel():
    f = nts.jit(lambda x: np.sin(x))
    assert f(0.0).item() == 0
    with nts.kernels.override("sin", lambda original, x: original(x) + 5):
        assert f(0.0).item() == 5
    assert f(0.0).item() == 0


def test_one_trace_serves_every_depth_of_grad():
    f, traces = counted(lambda x: x**4)
    assert nts.grad(f)(2.0).item() == 32
    assert nts.grad(nts.grad(f))(2.0).item() == 48
    assert nts.grad(nts.grad(nts.grad(f)))(2.0).item() == 48
    assert len(traces) == 1
