import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.scipy import linalg

from .helpers import assert_same, case, check_transforms, check_value, normal, some

# Positive definite from either triangle, but not symmetric.
A, B = (normal(4, 4) / 2 + np.diag([3, 5, 7, 9]) for _ in range(2))
PIVOTING, VECTOR, COLUMNS = normal(4, 4), normal(4), normal(4, 2)
STRUCTURES = ("gen", "sym", "pos", "diagonal", "tridiagonal", "upper triangular")


def unsigned(values, vectors):
    return values, vectors * np.sign(vectors[:1])


CASES = [
    case("lu_solve", lambda m, a, b: m.lu_solve(m.lu_factor(a), b, 1), PIVOTING, COLUMNS),
    *(
        case(f"solve {x} {y}", lambda m, a, b, x=x, y=y: m.solve(a, b, y, assume_a=x), A, VECTOR)
        for x in STRUCTURES
        for y in (False, True)
    ),
    case("solve transposed", lambda m, a, b: m.solve(a, b, transposed=True), A, COLUMNS),
    *(
        case(f"triangular {x}", lambda m, a, b, x=x: m.solve_triangular(a, b, *x), A, VECTOR)
        for x in [(0, False, False), ("T", True, False), (1, False, True)]
    ),
    *(
        case(f"banded {x}", lambda m, a, b, x=x: m.solve_banded(x, a, b), normal(sum(x) + 1, 4), b)
        for x, b in [((1, 1), VECTOR), ((2, 0), COLUMNS), ((0, 0), VECTOR), ((1, 5), COLUMNS)]
    ),
    case("cholesky", lambda m, a: (m.cholesky(a), m.cholesky(a, True)), A),
    case("cho_solve", lambda m, a, b: m.cho_solve(m.cho_factor(a), b), A, VECTOR),
    case("cho_solve lower", lambda m, a, b: m.cho_solve(m.cho_factor(a, True), b), A, COLUMNS),
    case("lu_factor", lambda m, a: m.lu_factor(a), PIVOTING),
    case("lu_solve plain", lambda m, a, b: m.lu_solve(m.lu_factor(a), b), PIVOTING, VECTOR),
    case("inv and det", lambda m, a: (m.inv(a), m.det(a)), A),
    case("eigh", lambda m, a: unsigned(*m.eigh(a, lower=False, subset_by_index=(1, 2))), A),
    case("eigh of two", lambda m, a, b: unsigned(*m.eigh(a, b)), PIVOTING, B),
    case("eigvalsh of two", lambda m, a, b: m.eigvalsh(a, b, lower=False), PIVOTING, B),
    case("svd", lambda m, a: (m.svd(a, False), m.svdvals(a)), COLUMNS),
    case("qr", lambda m, a: (m.qr(a, mode="economic"), m.qr(a, mode="r")), COLUMNS),
    case("lstsq", lambda m, a, b: m.lstsq(a, b), COLUMNS, VECTOR),
    case("expm", lambda m, a: m.expm(a), normal(2, 3, 3) * [[[0.1]], [[3]]]),
    case("expm of zero", lambda m, a: m.expm(a), np.zeros((2, 2))),
    case("sqrtm", lambda m, a: m.sqrtm(a), A),
    case("sqrtm of a turn", lambda m, a: m.sqrtm(a), [[0, -2], [2, 0]]),
    case("sqrtm with ties", lambda m, a: m.sqrtm(a), np.eye(3)),
    case("sylvester", lambda m, *x: m.solve_sylvester(*x), A, B[:2, :2], COLUMNS),
    case("lyapunov", lambda m, a, q: m.solve_continuous_lyapunov(a, q), A, B),
    case("discrete lyapunov", lambda m, a, q: m.solve_discrete_lyapunov(a, q), A / 12, B),
    case("norm and pinv", lambda m, a: (m.norm(a, 1), m.pinv(a)), COLUMNS),
    case("block_diag", lambda m, a, b: m.block_diag(a, 3, b), COLUMNS, VECTOR),
    case("toeplitz", lambda m, c, r: (m.toeplitz(c), m.toeplitz(c, r)), VECTOR, normal(2)),
]


@some(CASES, 4)
def test_values(f, arrays):
    check_value("linalg", f, arrays)


@some(CASES[::-1], 100)
def test_transforms(f, arrays):
    check_transforms("linalg", f, arrays)


def test_a_long_banded_system_has_the_gradient_of_its_equation():
    n = 20_000
    bands, x = np.repeat([[1.0], [4], [1]], n, 1), np.cos(np.arange(n))
    b = np.convolve(x, [1, 4, 1], "same")
    found = nts.jit(nts.grad(lambda bands: linalg.solve_banded((1, 1), bands, b) @ b))(bands)
    assert_same(found[1], -x * x)


def test_faults_are_named():
    with pytest.raises(linalg.LinAlgError, match="Singular"):
        linalg.solve_banded((0, 0), [[1.0, 0]], [1.0, 1])
    with pytest.raises(linalg.LinAlgError, match="complex"):
        linalg.sqrtm(-np.eye(2))
    with pytest.raises(ValueError, match="pivot"):
        linalg.lu_solve((A, [0, 1, 2, 2**32 + 1]), VECTOR)
    with pytest.raises(NotImplementedError, match="pivoting"):
        linalg.qr(A, pivoting=True)


def test_the_root_of_a_singular_matrix_has_no_finite_slope():
    a = np.diag([0.0, 4])
    assert_same(linalg.sqrtm(a), np.diag([0.0, 2]))
    assert not np.isfinite(nts.grad(lambda a: linalg.sqrtm(a).sum())(a)[0, 0])
