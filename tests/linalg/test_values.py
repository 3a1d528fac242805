"""Values, shapes, dtypes and errors, against NumPy."""

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose

import autograd_nts as nts

RANDOM = np.random.default_rng(0)
SQUARES = RANDOM.uniform(-1, 1, (2, 3, 3)) + np.diag([3, 5, 7])
TALL = RANDOM.normal(size=(5, 3))
ON_SQUARES = [
    "inv", "det", "slogdet", "cholesky", "qr", "eigh", "eigvalsh", "svd", "svdvals", "pinv",
    "matrix_rank",
]  # fmt: skip


def assert_like_numpy(f, *arrays, tolerance=1e-10):
    found, expected = f(*map(nts.tensor, arrays)), f(*arrays)
    assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for ours, theirs in pairs:
        assert ours.shape == np.shape(theirs)
        assert ours.dtype == theirs.dtype or theirs.dtype.kind == ours.dtype.kind == "i"
        assert_allclose(ours.numpy(), theirs, tolerance, tolerance)


@pytest.mark.parametrize("name", ON_SQUARES)
def test_batches_integers_and_empty_matrices(name):
    arrays = [SQUARES, np.array([[2, 1], [0, 3]]), np.zeros((0, 2, 2))]
    for a in arrays + [np.zeros((2, 0, 0))] * (name not in ("pinv", "matrix_rank")):
        assert_like_numpy(getattr(linalg, name), a)


@pytest.mark.parametrize("name", ON_SQUARES[:-1])
def test_gradients_of_empty_and_half_precision_matrices(name):
    def total(a):
        results = getattr(linalg, name)(a)
        return sum(map(np.sum, results if isinstance(results, tuple) else [results]))

    assert nts.grad(total)(np.zeros((0, 0))).shape == (0, 0)
    half = nts.grad(total)(a := SQUARES[0].astype("f2"))
    assert half.dtype == np.float16
    assert_allclose(half.numpy(), nts.grad(total)(a.astype(float)).numpy(), 0.02, 0.02)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.cholesky(a, upper=True),
        lambda a: linalg.eigh(a, "u"),
        lambda a: linalg.svd(a, compute_uv=False, hermitian=True),
        lambda a: linalg.pinv(a, hermitian=True),
        lambda a: linalg.pinv(a, rtol=0.6),
        lambda a: linalg.matrix_rank(a, 4.0),
        lambda a: linalg.solve(a, [1, 2, 3]),
        lambda a: linalg.solve(a[:, None], a),
        lambda a: linalg.solve(a[:1], a[:, None, :, :2]),
        lambda a: linalg.qr(a[..., :2], "complete"),
        lambda a: linalg.qr(a[:, :2], "r"),
        lambda a: linalg.lstsq(TALL, TALL @ a[0] + 1),
        lambda a: linalg.lstsq(a[0, :2], a[1, 0, :2]),
        lambda a: tuple(linalg.matrix_power(a / 7, n) for n in (0, 1, 6, -3)),
        lambda a: tuple(linalg.cond(a, p) for p in (None, -2, 1, "fro")),
        lambda a: linalg.cond(a * 0),
        lambda a: linalg.multi_dot([a[0, 0], a[0], TALL.T, TALL, a[1, 0]]),
        lambda a: linalg.multi_dot([TALL, a[0], a[1]]),
        lambda a: linalg.tensorinv(a[0].reshape(3, 1, 3)),
        lambda a: linalg.tensorsolve(a[:1], TALL[:1], axes=[1]),
        lambda a: (linalg.trace(a, offset=1), linalg.diagonal(a), linalg.matrix_transpose(a)),
        lambda a: (linalg.cross(a, a[::-1]), linalg.vecdot(a, a), linalg.matmul(a, a)),
        lambda a: (linalg.outer(a[0, 0], a[1, 1]), linalg.tensordot(a, a[0])),
    ],
)
def test_options_and_the_functions_made_of_others(f):
    assert_like_numpy(f, SQUARES)


@pytest.mark.parametrize("ord", [None, 0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf])
def test_vector_norms(ord):
    x = np.array([[3.0, -4, 1], [0, 2, -2], [0, 0, 0], [1, np.inf, 2], [np.nan, 1, 1]])
    with np.errstate(all="ignore"):
        assert_like_numpy(lambda x: linalg.norm(x, ord, -1, keepdims=True), x)
    assert_like_numpy(lambda x: linalg.vector_norm(x, ord=ord, axis=(2, 0)), SQUARES)


@pytest.mark.parametrize("ord", [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norms(ord):
    assert_like_numpy(lambda x: linalg.norm(x, ord, (2, 0), keepdims=True), SQUARES)
    assert_like_numpy(lambda x: linalg.matrix_norm(x, ord=ord), TALL)


def test_norms_of_odd_operands():
    for x in (np.array(-2.0), np.zeros((0, 3)), np.array([3, 4], "i1"), np.array([True])):
        assert_like_numpy(linalg.norm, x)
    assert nts.linalg.norm(np.array([300, 400], "f2")).item() == 500


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["eigvals", "eigh", "eigvalsh", "svd", "svdvals", "pinv"])
def test_a_matrix_that_is_not_finite_gives_nan_and_spares_its_batch(name, bad):
    batch, f = SQUARES.copy(), getattr(nts.linalg, name)
    batch[0, 0, 0] = bad
    found, alone = (x if isinstance(x, tuple) else [x] for x in (f(batch), f(batch[1])))
    for both, second in zip(found, alone, strict=True):
        assert np.isnan(both.numpy()[0]).all()
        assert_allclose(both.numpy()[1], second.numpy())


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda a: linalg.solve(a, a), "M_SOLVE: Singular"),
        (linalg.inv, "M_INV: Singular"),
        (lambda a: linalg.cholesky(-a), "not positive definite"),
        (lambda a: linalg.det(a[:1]), r"square matrices, but the shape is \(1, 2\)"),
        (lambda a: linalg.eig(a * [[0, 1], [-1, 0]]), "eigenvalue is complex"),
        (lambda a: linalg.svd(a[0]), "expected matrices"),
    ],
)
def test_errors_are_numpys_and_name_the_line(run, f, words):
    with pytest.raises(linalg.LinAlgError, match=rf"(?s){words}.*test_values\.py"):
        run(lambda a: f(a))(nts.ones((2, 2)))


def test_a_failed_step_changes_no_state():
    w = nts.ones(2)

    @nts.jit
    def step(a):
        w[:] = w * 2
        w[:] = linalg.solve(a, w)

    with pytest.raises(linalg.LinAlgError):
        step(np.zeros((2, 2)))
    assert w.tolist() == [1, 1]
    step(np.eye(2) * 4)
    assert w.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("size", [1, 3])
def test_large_batches_of_small_matrices(size):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(301, size, size)), random.normal(size=(301, size, 2))
    definite = a @ a.mT + np.eye(size)
    for name, *args in [("solve", a, b), ("inv", a), ("det", a), ("cholesky", definite)]:
        found, expected = (getattr(x.linalg, name)(*args) for x in (nts, np))
        np.testing.assert_allclose(found.numpy(), expected, 1e-9, 1e-12)
    slopes = nts.grad(lambda x: np.log(np.linalg.cholesky(x).diagonal(0, 1, 2)).sum())(definite)
    np.testing.assert_allclose((slopes + slopes.mT).numpy(), np.linalg.inv(definite), 1e-9, 1e-12)
    a[300] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        nts.linalg.inv(a)
