"""Sparse Jacobians and Hessians. The dense ones, and formulas, are the oracles."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import autograd_nts as nts
from autograd_nts.transforms.sparsity import dependence, passes
from autograd_nts.transforms.sparsity.colouring import coloured

from ..sweeps import EVERYTHING, sampled

N = 12
X = np.random.default_rng(0).normal(size=(3, N))
BAND = sparse.diags_array([1.0, -2, 3], offsets=[-1, 0, 2], shape=(N, N)).toarray()
PICKS = np.array([3, 3, 0, -1, 7, 5, 5, 2, 9, 1, 3, 10])


@nts.custom_vjp
def mirrored(x):
    """Its rule has nothing to do with its value, and the Jacobian follows the rule."""
    return np.floor(x)


mirrored.defvjp(lambda x: (np.floor(x), x), lambda x, dy: (dy[::-1] * x,))


def written(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def added(x):
    np.add.at(y := np.zeros_like(x), PICKS, x**2)
    return y


def filled(x):
    return nts.fori_loop(1, len(x) - 1, lambda i, y: written(y, i, x[i - 1] * x[i + 1]), 2 * x)


def swept(x):
    def body(y, i):
        return nts.cond(i % 3 > 0, lambda: written(y, i, y[i - 1] * y[i]), lambda: y), None

    return nts.scan(body, x, np.arange(len(x)), reverse=True)[0]


def repeated(x):
    return nts.while_loop(
        lambda s: s[0] < 2 + x[0], lambda s: (s[0] + 1, np.sin(s[1][::-1])), (0.0, x)
    )[1]


# Each has exactly the entries that some input makes nonzero.
EXACT = {
    "resize": lambda x: nts.nn.functional.interpolate(x[None, None], 17, mode="linear")[0, 0],
    "stencil": lambda x: np.diff(np.pad(x, 1), 2) * x,
    "where": lambda x: np.where(x > 0, np.roll(x, 1), x**2),
    "constant mask": lambda x: np.where(PICKS > 3, np.roll(x, 1), x**2) * (PICKS != 5),
    "indices": lambda x: x[PICKS] * x,
    "writes": lambda x: written(x, [1, 4, 1], x[-3:] ** 2),
    "adding at": added,
    "sums": lambda x: np.repeat(np.sin(x).reshape(4, 3).sum(1), 3),
    "arrow": lambda x: written(x * x[0], 0, np.var(x)),
    "running sums": lambda x: np.cumsum(x.reshape(3, 4) ** 2, 0).ravel(),
    "dense matrix": lambda x: BAND @ np.sin(x),
    "two matrices": lambda x: (BAND[:3, :3] @ np.sin(x).reshape(3, 4) @ BAND[:4, :4]).ravel(),
    "varying matrix": lambda x: (BAND * x) @ x,
    "sparse matrix": lambda x: np.sin(x) @ nts.tensor(sparse.csr_array(BAND)),
    "solve": lambda x: np.linalg.solve(
        x.reshape(3, 2, 2) + 9 * np.eye(2), x.reshape(3, 2, 2)[::-1, :, :1]
    ).repeat(2),
    "constants": lambda x: np.sign(x[::-1]) * x * nts.stop_gradient(x[0]),
    "rule": mirrored,
    "compiled": nts.jit(nts.checkpoint(lambda x: x[PICKS] ** 2)),
    "branch": lambda x: nts.cond(x[0] > 0, lambda: x**2, lambda: x[::-1]),
    "steps": lambda x: nts.fori_loop(0, 2, lambda i, y: BAND @ np.sin(y), x),
    "scan": lambda x: nts.scan(lambda c, a: ((c[1], a), c[0] * a), (x[0], x[5]), x)[1],
    "filling": filled,
    "sweep": swept,
    "while": repeated,
}
STEPS = {
    **EXACT,
    "maxima": lambda x: np.repeat(x.reshape(4, 3).max(1), 3) * x,
    "sorting": lambda x: np.concatenate([np.sort(x[:5]), x[5:]]),
    "a write that moves": lambda x: written(x, np.argmax(x[:4]), x[-1] ** 2),
    "products": lambda x: np.cumprod(x.reshape(4, 3), 1).ravel(),
    "convolution": lambda x: np.convolve(x, x[:3], "same"),
    "factors": lambda x: written(x, 2, np.linalg.det(x[:4].reshape(2, 2))),
}


def stored(matrix):
    return matrix.with_values(np.ones(matrix.nnz)).to_dense().numpy() > 0


def assert_agree(transform, f, xs=X, **options):
    """Gives the pattern, and the entries that were nonzero for some input."""
    found = [transform(f, sparse=True, **options)(x) for x in xs]
    dense = [transform(f)(x).numpy() for x in xs]
    for matrix, expected in zip(found, dense, strict=True):
        assert matrix.layout == nts.Layout.SPARSE_CSR
        assert_array_equal(stored(matrix), stored(found[0]))
        assert_allclose(matrix.to_dense().numpy(), expected, 1e-9, 1e-11)
    return stored(found[0]), np.any(dense, 0)


@pytest.mark.parametrize("name", sampled(EXACT, 2))
def test_the_pattern_has_just_the_entries_that_can_be_nonzero(name):
    assert_array_equal(*assert_agree(nts.jacobian, EXACT[name], [X[0], -X[0]]))


@settings(max_examples=100 if EVERYTHING else 3)
@given(st.lists(st.sampled_from([*STEPS]), min_size=1, max_size=3), st.booleans())
def test_any_chain_of_steps_agrees_with_the_dense_one(names, second):
    def f(x):
        for name in names:
            x = np.tanh(STEPS[name](x))
        return np.sum(x[::5] ** 2) if second else x

    assert_agree(nts.hessian if second else nts.jacobian, f, X[:2])


@pytest.mark.parametrize("name", sampled(["scan", "stencil", "while", "arrow", "filling"], 3))
def test_hessians(name):
    pattern, nonzero = assert_agree(nts.hessian, lambda x: np.sum(EXACT[name](x) ** 3), X[:2])
    assert pattern.sum() <= nonzero.sum() + N * (name == "while")


@pytest.mark.parametrize("f", [filled, swept])
def test_a_large_carry_is_followed_element_by_element(f):
    assert_array_equal(*assert_agree(nts.jacobian, f, [1 + np.arange(100) / 99]))


def test_the_hessian_of_a_loop_over_indices():
    def f(x):
        return nts.fori_loop(1, 100, lambda i, total: total + (x[i] - x[i - 1]) ** 2 / 2, 0.0)

    differences, found = np.diff(np.eye(100), axis=0), nts.hessian(f, sparse=True)(np.ones(100))
    assert found.nnz == 298
    assert_allclose(found.to_dense().numpy(), differences.T @ differences)


def test_a_loop_too_long_to_follow_may_make_any_number_of_passes(monkeypatch):
    monkeypatch.setattr(passes, "MOST_EDGES", 0)

    def f(x):
        return nts.scan(lambda y, a: (np.sin(y + np.roll(y, 2)) * a, y[0]), x[:8], x[8:])[1]

    pattern, nonzero = assert_agree(nts.jacobian, f, X[:1])
    assert pattern.sum() > nonzero.sum() and not pattern[:, 1:8:2].any()


@given(st.integers(0, 10**6), st.sampled_from(["auto", "forward", "reverse"]))
def test_each_entry_can_be_read_from_the_colours(seed, mode):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 90, 2)
    chances = np.maximum(*(random.random(n) ** 9 for n in ((height, 1), width)))
    matrix = (random.random((height, width)) < chances) * random.integers(1, 99, (height, width))
    columns, rows, places = coloured(sparse.csr_array(matrix != 0), mode)
    tangents, cotangents = (np.arange(x.max() + 1)[:, None] == x for x in (columns, rows))
    products = np.append(tangents @ matrix.T, cotangents @ matrix)
    assert_array_equal(products[places], matrix[matrix != 0])


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_one_mode_alone(mode):
    assert_agree(nts.jacobian, EXACT["arrow"], X[:1], mode=mode)


def tridiagonal(x):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


@nts.custom_vjp
def square(x):
    return x * x


square.defvjp(lambda x: (x * x, x), lambda x, dy: (2 * x * dy,))


def test_large_problems_take_linear_memory():
    n, x = 30_000, np.linspace(1, 2, 30_000)
    band = sparse.diags_array([-1, 3 - 4 * x, -2], offsets=[-1, 0, 1], shape=(n, n))
    arrow = sparse.block_array(
        [
            [2 * (x - x.mean())[None, :1], 2 * (x - x.mean())[None, 1:]],
            [x[1:, None] ** 2, sparse.diags_array(2 * x[1:])],
        ]
    )
    carried = sparse.block_array(
        [[3 * np.ones((1, 1)), None], [2 * x[1:, None], sparse.eye_array(n - 1)]]
    )
    for f, expected in [
        (tridiagonal, band),
        (lambda x: written(square(x) * x[0], 0, n * np.var(x)), arrow),
        (lambda x: nts.scan(lambda c, a: ((c + x[0]) / 2, a * c * c), x[0], x)[1], carried),
    ]:
        compiled = nts.jit(nts.jacobian(f, sparse=True))
        tracemalloc.start()
        found = compiled(x).to_scipy()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert abs(found - expected).max() < 1e-9 and found.nnz == expected.nnz
        assert peak < 3000 * n


def test_a_pattern_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(dependence, "MOST_ENTRIES", 100)
    with pytest.raises(ValueError, match="over 100 entries"):
        nts.jacobian(nts.softmax, sparse=True)(X[0])


def test_it_is_differentiable_again(run):
    def total(x, k):
        return np.sum(nts.jacobian(lambda x: k * x**3, sparse=True)(x).values)

    by_x, by_k = run(nts.grad(total, (0, 1)))(X[0], 1.0 * (X[1] > 0))
    assert_allclose(by_x.numpy(), 6 * X[0] * (X[1] > 0))
    assert_allclose(by_k.numpy(), 3 * X[0] ** 2)


def test_both_modes_together_under_other_transforms():
    hessian = nts.hessian(lambda x: np.sum(np.sin(x[0] * x)), sparse=True)
    assert nts.gradcheck(lambda x: hessian(x).values, X[0], order=1)
    with nts.no_grad():
        looped = [hessian(x).values.numpy() for x in X]
    assert np.shape(looped) == (3, 3 * N - 2)
    assert_allclose(nts.vmap(lambda x: hessian(x).values)(X).numpy(), looped)


def test_a_rule_that_is_not_linear_is_never_transposed():
    clipped = nts.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, dy: (np.clip(dy, -1, 1),))
    found = nts.jacobian(lambda x: 5 * np.tile(clipped(x), 9), sparse=True)(X[0])
    assert found.values.tolist() == [1] * 9 * N


def test_an_infinite_slope_spoils_no_other_entry(run):
    found = run(nts.jacobian(lambda x: np.diff(np.sqrt(x)), sparse=True))(np.array([1.0, 0, 4, 1]))
    assert found.values.tolist() == [-0.5, np.inf, -np.inf, 0.25, -0.25, 0.5]


def test_zeros_in_arguments_and_tensors_do_not_count(run):
    weights = nts.zeros(N)
    jacobian = run(nts.jacobian(lambda x, a, b: a * x + (b + weights) * x[::-1], sparse=True))
    assert jacobian(X[0], 0.0, b=np.zeros(N)).nnz == 2 * N
    weights += 3
    assert jacobian(X[0], 2.0, b=np.zeros(N)).sum().item() == 5 * N


def test_a_tensor_of_indices_may_change(run):
    picks = nts.tensor(PICKS)
    jacobian = run(nts.jacobian(lambda x: x[picks], sparse=True))
    for _ in range(3):
        assert_array_equal(jacobian(X[0]).to_dense().numpy(), np.eye(N)[picks.numpy()])
        picks[...] = np.roll(picks, 1)


def test_indices_that_a_loop_changes_are_noticed():
    picks = nts.tensor(PICKS)

    def body(total, _):
        total = total + nts.jacobian(lambda x: x[picks], sparse=True)(X[0]).to_dense()
        picks[...] = np.roll(picks, 1)
        return total, None

    with pytest.raises(ValueError, match="has changed since"):
        nts.scan(body, np.zeros((N, N)), length=2)


def test_containers_give_blocks_and_state_changes_once(run):
    calls = nts.tensor(0.0)

    def f(p, k):
        calls[...] += 1
        return (p["a"] * k, p["b"].sum()), p["a"] + 1

    p = {"a": np.ones((2, 2), "f4"), "b": np.ones(3)}
    ((ap, ak), (bp, bk)), aux = run(nts.jacobian(f, (0, 1), has_aux=True, sparse=True))(p, 3.0)
    assert_array_equal(ap["a"].to_dense().numpy(), 3 * np.eye(4, dtype="f4"), strict=True)
    assert (ak.shape, ap["b"].nnz, bk.nnz, bp["b"].values.tolist()) == ((4, 1), 0, 0, [1, 1, 1])
    assert (calls.item(), aux.tolist()) == (1, [[2, 2], [2, 2]])


def test_random_draws_are_the_same_in_all_entries(run):
    def f(x):
        y = nts.dropout(x, 0.5)
        return y, y

    jacobian = run(nts.jacobian(f, has_aux=True, sparse=True))
    for _ in range(2):
        found, y = jacobian(X[0])
        assert found.nnz == N
        assert_allclose((found @ X[0]).numpy(), y.numpy())


@pytest.mark.parametrize(
    ("f", "n", "shape"), [(np.sign, 3, (3, 3)), (lambda x: x[:0], 3, (0, 3)), (np.sum, 0, (1, 0))]
)
def test_empty_patterns(f, n, shape):
    found = nts.jacobian(f, sparse=True)(np.ones(n))
    assert (found.shape, found.nnz) == (shape, 0)


def test_python_may_not_branch_on_the_argument():
    with pytest.raises(RuntimeError, match=r"jacobian\(sparse=True\) traces.*nts.cond"):
        nts.jacobian(lambda x: x if x[0] > 0 else -x, sparse=True)(X[0])


def test_a_long_run_of_equal_rows_is_differentiable_too():
    x, jacobian = np.linspace(1, 2, 4000), nts.jacobian(tridiagonal, sparse=True)
    assert_allclose(nts.grad(lambda x: (jacobian(x) @ x).sum())(x)[1:-1].numpy(), -8 * x[1:-1])
