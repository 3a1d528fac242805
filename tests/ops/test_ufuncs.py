"""The keywords and methods of ufuncs, and how they present themselves."""

import pickle
import pydoc

import numpy as np
import pytest
import scipy.special

import autograd_nts as nts

X = np.array([[1.5, -2, 4], [0, 3, -1]])
both = pytest.mark.parametrize("xp", [np, nts], ids=["numpy", "nts"])


def assert_same(found, expected):
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-6, strict=True)


@both
def test_dtype_converts_the_operands_first(xp):
    small = nts.tensor([100], "i1")
    assert_same(xp.add(small, small, dtype="i4"), np.array([200], "i4"))
    assert_same(xp.exp(nts.tensor(X), dtype=np.float32), np.exp(X, dtype="f4"))
    assert_same(xp.less(nts.tensor(X), 2, dtype=bool), X < 2)
    assert_same(xp.add(nts.tensor(X), 1, dtype=int, casting="unsafe"), X.astype(int) + 1)


@both
def test_out_and_where_are_differentiable(xp, run):
    def f(x):
        out = 5 * x
        assert xp.divide(1, x, out=out, where=x != 0) is out
        return np.sum(out)

    assert run(nts.grad(f))(np.array([0.0, 2.0])).tolist() == [5, -0.25]


@both
def test_out_by_position_and_for_two_results(xp):
    x, whole, rest = nts.tensor(X), nts.zeros((2, 3)), np.zeros((2, 3))
    xp.divmod(x, 2, out=(whole, rest))
    assert_same(whole, X // 2)
    np.testing.assert_array_equal(rest, X % 2)
    assert xp.negative(x, x) is x
    assert_same(x, -X)


def test_where_leaves_the_rest_of_out_unrounded():
    out = nts.tensor([2**60 + 1, 0])
    np.add(nts.tensor([1, 1], "u1"), 1, out=out, where=[False, True])
    assert out.tolist() == [2**60 + 1, 2]


def test_scipys_ufuncs_take_the_keywords():
    found = scipy.special.ndtr(nts.tensor(X), where=X > 0)
    assert_same(found, np.where(X > 0, scipy.special.ndtr(X), 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nts.add(x), "add: takes 2 operands, not 1"),
        (lambda x: nts.add(x, None), "None is not a number"),
        (lambda x: nts.exp(x, axis=0), "exp: axis= is not supported"),
        (lambda x: np.exp(x, order="F"), "exp: order= is not supported"),
        (lambda x: np.add(x, 1, dtype=int), "cannot cast float64 to int64"),
        (lambda x: np.less(x, 1, dtype=float), "cannot give float64"),
        (lambda x: np.add(x, 1, where=x), "mask of bools"),
        (lambda x: np.add(x, 1, out=nts.zeros((2, 3), int)), "cannot write float64"),
        (lambda x: np.add(x, 1, out=np.zeros((2, 3))), "would drop this tensor's gradient"),
        (lambda x: np.add.at(np.zeros((2, 3)), [0, 0], x), "would drop this tensor's gradient"),
        (lambda x: np.add.at(nts.zeros((2, 3), int), [0, 0], x), "cannot add float64"),
        (lambda x: np.subtract.reduce(x), "subtract.reduce is not supported"),
        (lambda x: np.nanmax(x, where=X > 0), "where= is not supported"),
        (lambda x: np.sum(x, where=x), "mask of bools"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(TypeError, match=message):
        call(nts.tensor(X, requires_grad=True))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[("add", "i1"), ("multiply", "f4"), ("minimum", "f8"), ("fmax", "f8"), ("hypot", "f8")],
        *[("logical_or", "f8"), ("logical_xor", "?"), ("bitwise_and", "u1"), ("logaddexp", "f8")],
    ],
)
def test_reduce_and_accumulate(name, dtype):
    x, theirs, ours = np.abs(X).astype(dtype), getattr(np, name), getattr(nts, name)
    for options in ({}, {"axis": None, "keepdims": True, "initial": 3}):
        assert_same(ours.reduce(x, **options), theirs.reduce(x, **options))
    assert_same(theirs.accumulate(nts.tensor(x), -1), theirs.accumulate(x, -1))


@pytest.mark.parametrize("ufunc", [np.maximum, np.fmin])
def test_an_empty_reduction_needs_a_start(ufunc):
    assert ufunc.reduce(nts.zeros((0, 2)), initial=7).tolist() == [7, 7]
    with pytest.raises(ValueError, match="empty axis"):
        ufunc.reduce(nts.zeros((0, 2)))


def test_at_counts_repeats_and_writes_through_views(run):
    def f(x):
        y = x.copy()
        np.subtract.at(y[1], [0, 0, -1], 1)
        return y

    assert_same(run(f)(nts.tensor(X)), f(X))


def test_ufuncs_read_well_and_pickle():
    text = pydoc.render_doc(nts.maximum, renderer=pydoc.plaintext)
    assert "maximum(x, y, /, out=None, *, where=True, dtype=None)" in text
    assert "A tie splits the gradient" in text
    assert pickle.loads(pickle.dumps(nts.abs)) is nts.absolute


@pytest.mark.parametrize(
    "name", ["acos", "atan2", "pow", "bitwise_invert", "bitwise_left_shift", "conj", "mod", "abs"]
)
def test_synonyms_are_numpys(name):
    assert getattr(nts, name) is getattr(nts, getattr(np, name).__name__)


def test_constants_are_numpys():
    for name in ("pi", "e", "inf", "newaxis", "float32", "uint8", "bool"):
        assert getattr(nts, name) == getattr(np, name)
