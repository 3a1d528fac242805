import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import autograd_nts as nts
from autograd_nts import Layout
from autograd_nts.ops.sparse.kernels import sparse_matmul

A = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 5]])
B = np.array([[0.0, 6, 7, 0], [8, 0, 0, 0], [0, 0, 0, 9]])
X = np.random.default_rng(0).normal(size=(4, 2))


def csr(array=A, **options):
    return nts.tensor(sparse.csr_array(array), **options)


def elements(x):
    return (x.to_dense() if isinstance(x, nts.SparseTensor) else x).numpy()


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok"])
def test_from_and_to_scipy(form):
    s = nts.tensor(sparse.coo_matrix(A).asformat(form), "float32")
    assert (s.shape, s.nnz, s.dtype) == ((3, 4), 5, np.float32)
    assert s.layout == Layout.parse(f"sparse_{s.to_scipy().format}")
    assert s.to_scipy().format == ("csr" if form in ("csr", "csc") else "coo")
    assert_array_equal(s.to_scipy().toarray(), A)


def test_nothing_is_shared_with_the_source_or_a_copy():
    source, places = sparse.coo_array(A), np.array([[0, 1], [0, 1]])
    s, t = nts.tensor(source), nts.sparse_coo(places, [1, 2], (2, 2))
    for array in (source.data, source.row, s.to_scipy().col, s.indices, places):
        array[...] = 0
    assert_array_equal(elements(s), A)
    assert_array_equal(elements(t), [[1, 0], [0, 2]])


def test_layouts_convert_and_stay_differentiable():
    x = nts.tensor(A, requires_grad=True)
    s = x.to_layout("sparse_coo").to_layout(Layout.SPARSE_CSR)
    assert (s.layout, s.values.tolist()) == (Layout.SPARSE_CSR, [1, 2, 3, 4, 5])
    (s.to_layout(Layout.ANY) ** 2).sum().backward()
    assert_array_equal(x.grad.numpy(), 2 * A)
    assert nts.tensor(A, layout="SPARSE_CSR").nnz == 5


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(-9, 9)), max_size=4))
def test_entries_in_any_order_are_summed_as_scipy_does(entries):
    *indices, values = np.array(entries, int).reshape(-1, 3).T
    s, expected = (
        nts.sparse_coo(indices, values, (3, 3)),
        sparse.coo_array((values, indices), (3, 3)),
    )
    expected.sum_duplicates()
    assert_array_equal(s.indices.numpy(), expected.coords)
    assert_array_equal(s.values.numpy(), expected.data)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: a @ X[:, 0],
        lambda a, b: nts.matmul(a, np.stack([X, -X])),
        lambda a, b: np.stack([B.T, A.T]) @ a,
        lambda a, b: a.T @ nts.tensor(B),
        lambda a, b: -a / 2 + 3 * b,
        lambda a, b: a - b - a,
        lambda a, b: nts.multiply(a, b) + a * a,
        lambda a, b: np.float64(2) * a * X[:, 0] / (B + 1),
        lambda a, b: B - a,
        lambda a, b: np.sum(a),
        lambda a, b: nts.sum(a.astype("i1") * 25, -1, keepdims=True),
        lambda a, b: a.mean(0),
        lambda a, b: np.transpose(a).copy(),
        lambda a, b: np.swapaxes(a, 0, 1),
        lambda a, b: a.dot(X),
        lambda a, b: a @ b.T,
        lambda a, b: a.T.dot(b) @ a.T,
        lambda a, b: a.diagonal(1),
        lambda a, b: a.diagonal(-2),
    ],
)
@pytest.mark.parametrize("first", [A, 0 * A], ids=["some", "none"])
def test_operators_agree_with_dense_ones(f, first):
    found, expected = elements(f(csr(first), nts.tensor(sparse.coo_array(B)))), f(first, B)
    assert_allclose(found, np.asarray(expected), strict=True)


def test_sums_and_products_of_two_patterns_are_differentiable():
    assert nts.gradcheck(lambda a, b: (a * b - b + a) @ X, csr(), csr(B))


def test_scipy_matrices_serve_as_operands_and_arguments(run):
    matrix, x = sparse.csr_array(A), nts.tensor(X)
    assert_allclose(run(lambda x: nts.matmul(matrix, x))(x).numpy(), A @ X)
    assert_allclose(run(lambda s: x.T @ s.T)(matrix).numpy(), X.T @ A.T)
    assert_array_equal(elements(run(nts.grad(np.sum))(matrix)), A != 0)


def test_a_gradient_has_the_layout_and_pattern_of_its_input(run):
    def loss(s):
        return np.sum((s @ X) ** 2)

    s, expected = csr(requires_grad=True), 2 * A @ X @ X.T * (A != 0)
    run(lambda: loss(s).backward())()
    for gradient in (s.grad, run(nts.grad(loss))(s), nts.gradients(loss(s), [s])[0]):
        assert (gradient.layout, gradient.nnz) == (Layout.SPARSE_CSR, 5)
        assert_allclose(elements(gradient), expected)


def test_a_compiled_step_trains_the_stored_values():
    s = csr(requires_grad=True)

    @nts.jit
    def step(s):
        s.grad = None
        (s * s).sum().backward()
        with nts.no_grad():
            s -= 0.25 * s.grad

    step(s), step(s)
    assert_allclose(elements(s), A / 4)


def test_jit_traces_once_for_each_pattern():
    traces = []
    product = nts.jit(lambda s: traces.append(1) or s @ X, assume_constant=[traces])
    for matrix in (A, 2 * A, A[::-1]):
        assert_allclose(product(csr(matrix)).numpy(), matrix @ X)
    assert len(traces) == 2


def test_pickling_keeps_everything():
    s = pickle.loads(pickle.dumps(csr(requires_grad=True, name="links")))
    assert (s.layout, s.requires_grad, s.name) == (Layout.SPARSE_CSR, True, "links")
    assert_array_equal(elements(s), A)


def test_a_graph_shows_the_layout_and_runs_after_loading(tmp_path):
    s = csr()
    graph = nts.make_graph(lambda x: s @ x, X)
    assert Layout.SPARSE_CSR in [layout for _, layout in graph.nodes(data="layout")]
    graph.save(tmp_path / "graph")
    assert_allclose(nts.Graph.load(tmp_path / "graph")(X).numpy(), A @ X)


@pytest.mark.parametrize(
    "f",
    [
        *(np.exp, np.asarray, np.linalg.det, nts.softmax, abs, bool),
        *(lambda s: s + 1, lambda s: 1 / s, lambda s: s**2, lambda s: s[None]),
        *(lambda s: s.max(), lambda s: s.reshape(-1), lambda s: s == s, lambda s: np.stack([s])),
        nts.vmap(lambda row: row.sum()),
    ],
)
def test_other_operators_name_to_dense(f):
    with pytest.raises((IndexError, TypeError, ValueError), match="to_dense"):
        f(csr())


@pytest.mark.parametrize(
    ("indices", "shape", "words"),
    [
        ([[0], [3]], (3, 3), "index 3 is out of range for axis 1"),
        ([[-1], [0]], (3, 3), "index -1 is out of range"),
        ([[0.5], [0]], (3, 3), "must be integers"),
        ([[0, 0]], (3, 3), r"expected shapes \(2, n\)"),
        ([[0], [0]], (3, 3, 3), "is a matrix"),
    ],
)
def test_bad_entries_are_refused(indices, shape, words):
    with pytest.raises((IndexError, TypeError, ValueError), match=words):
        nts.sparse_coo(indices, [1.0], shape)


def test_a_traced_pattern_is_refused():
    with pytest.raises(RuntimeError, match="with_values"):
        nts.jit(lambda i: nts.sparse_coo(i, [1.0], (2, 2)))(np.zeros((2, 1), int))


def test_a_shape_beyond_any_index_costs_nothing():
    s = nts.sparse_coo([[10**12, 5], [7, 10**12]], [1.0, 2], (10**13, 10**13))
    assert (s + s.T * 2).sum().item() == 9


def test_memory_follows_the_stored_values():
    n, count, random = 10**5, 2 * 10**5, np.random.default_rng(0)
    matrix = sparse.csr_array(
        (random.normal(size=count), random.integers(n, size=(2, count))), (n, n)
    )
    s, x = nts.tensor(matrix), random.normal(size=(n, 4))
    gradient = nts.grad(lambda s, x: np.sum((s @ x) ** 2) / 2, (0, 1))
    gradient(s, x)
    tracemalloc.start()
    by_values, by_x = gradient(s, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * count
    y, (rows, columns) = matrix @ x, matrix.tocoo().coords
    assert_allclose(by_x.numpy(), matrix.T @ y, atol=1e-12)
    assert_allclose(by_values.values.numpy(), np.sum(y[rows] * x[columns], 1), atol=1e-12)


ROWS = [
    1,
    -1,
    np.s_[:],
    np.s_[::-2],
    np.s_[1:9],
    np.s_[:0],
    [2, 0, 2],
    np.array([True, False, True]),
]
COLUMNS = [2, np.s_[:], np.s_[3:0:-1], [1, -1, 2], nts.tensor([0, 2, 3])]


def test_indexing_is_numpys():
    pairs = [(i, j) for i in ROWS[:-1] for j in COLUMNS]
    others = [np.ix_([2, 0], [1, 2, 2]), (..., 1), ..., (), np.array([[0, 2], [2, 2]]), []]
    for key in [*ROWS, *pairs, *others, (np.array([[0, 2]]), np.array([[2], [1]]))]:
        assert_array_equal(elements(csr()[key]), A[key], strict=True)


def test_rows_and_columns_stay_sparse():
    for key, stored in [(np.s_[1:], 3), (np.s_[:, [2, 2]], 4), (np.ix_([0, 2], [0, 1]), 2)]:
        assert csr()[key].nnz == stored
    huge = nts.sparse_coo([[10**12, 5], [7, 10**12]], [1.0, 2], (10**13, 10**13))
    assert (huge[6:, :8].nnz, huge[5, 10**12].item(), (huge @ huge.T).nnz) == (1, 2, 2)


def test_a_row_of_one_of_scipys_matrices_is_a_matrix():
    matrix = sparse.csr_matrix(A)
    found = nts.jit(lambda s: s[2] * s.T[:, 0])(matrix)
    assert_array_equal(elements(found), (matrix[2] * matrix.T[:, 0]).toarray(), strict=True)


@pytest.mark.parametrize("key", [3, (0, -5), [0.5], np.array([True]), (0, 0, 0), "a"])
def test_bad_keys_are_refused(key):
    with pytest.raises(IndexError, match="indexing a sparse"):
        csr()[key]


@pytest.fixture(scope="module")
def large():
    """Enough values for the host's loops."""
    return sparse.random_array((300, 200), density=0.15, format="csr", rng=0)


@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_large_products_and_their_gradients(large, shape, run):
    s, x = nts.tensor(large), np.random.default_rng(0).normal(size=shape)
    by_values, by_x = run(nts.grad(lambda s, x: np.sum((s @ x) ** 2) / 2, (0, 1)))(s, x)
    y = large @ x
    assert_allclose(by_x.numpy(), large.T @ y)
    outer = y.reshape(300, -1) @ x.reshape(200, -1).T
    assert_allclose(by_values.values.numpy(), outer[large.tocoo().coords])


def test_large_products_in_a_batch(large):
    s, xs = nts.tensor(large), np.random.default_rng(0).normal(size=(2, 200))
    assert_allclose(nts.vmap(lambda x: s @ x)(xs).numpy(), xs @ large.T)
    scaled = nts.vmap(lambda k: (s * k) @ xs[0])(np.array([1.0, 3]))
    assert_allclose(scaled.numpy(), np.outer([1, 3], large @ xs[0]))


def test_an_unused_row_of_a_large_product_hides_an_infinite_slope(large, run):
    s, row = nts.tensor(large), large.toarray()[0]
    gradient = run(nts.grad(lambda x: (s @ np.sqrt(x))[0]))(1.0 * (row != 0))
    assert_allclose(gradient.numpy(), row / 2)


@pytest.mark.parametrize("bad", [-1, 200])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_large_product_checks_its_indices(bad, transposed):
    indices = np.zeros((2, 10_000), np.int32)
    indices[1, -1] = bad
    with pytest.raises(ValueError, match="not in the matrix"):
        sparse_matmul(indices, np.ones(10_000), np.ones(200), rows=200, transposed=transposed)


def test_complex_values():
    def f(s, z):
        return (s[::-1] @ s.T * z[:3]) @ (s @ z) + s.mean(1) + s[1, 2]

    matrix, z = A + 1j * B, X[:, 0] + 1j * X[:, 1]
    assert_allclose(f(csr(matrix), z).numpy(), f(matrix, z))
    assert nts.gradcheck(f, csr(matrix), z, order=1)


def test_scipys_conversions_keep_the_gradient():
    def f(x):
        return (nts.scipy.sparse.diags(x, 1).tocsc().tocsr().toarray() ** 2).sum()

    assert nts.grad(f)(np.array([1.0, -2.0])).tolist() == [2, -4]
