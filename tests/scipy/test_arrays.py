"""The modules that work on samples."""

from itertools import product

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.scipy import interpolate, ndimage, signal
from autograd_nts.scipy.spatial import distance

from ..sweeps import sampled
from .helpers import assert_same, case, check_transforms, check_value, normal, random

KNOTS = np.cumsum(random.uniform(0.5, 1.5, 6))
POINTS, IMAGE = random.uniform(-1, 8, (2, 3)), normal(5, 6)
CUTS = ("full", "same", "valid")
EDGES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap", "grid-constant")


def spline(ends, periodic=False):
    def f(m, x, y, at):
        s = m.CubicSpline(x, np.concatenate([y[:, :-1], y[:, :1]], 1) if periodic else y, 1, ends)
        return s(at), s(at, 2), s.derivative()(at), s.integrate(at[0, 0], 11.0), s.c

    return f


def grid(*options):
    def f(m, x, y, values, at):
        f = m.RegularGridInterpolator((x, y[::-1]), values, *options)
        return f(at), f((at[:, 0], at[:1, 1]))

    return f


def call(name, **options):
    return lambda m, *arrays: getattr(m, name)(*arrays, **options)


def each(name, arrays, **choices):
    """A case for each combination of options."""
    combinations = (dict(zip(choices, x, strict=True)) for x in product(*choices.values()))
    shapes = [np.shape(x) for x in arrays]
    return [case(f"{name} {shapes} {x}", call(name, **x), *arrays) for x in combinations]


METRICS = (
    "euclidean",
    "sqeuclidean",
    "cityblock",
    "chebyshev",
    "cosine",
    "correlation",
    "canberra",
)
CASES = {
    "interpolate": [
        *(
            case(
                f"spline {ends} {n}",
                spline(ends, ends == "periodic"),
                KNOTS[:n],
                normal(2, n),
                POINTS,
            )
            for n in (6, 3, 2)
            for ends in ("not-a-knot", "periodic", "natural", ("clamped", (2, [1.0, -2])))
        ),
        *(
            case(
                f"grid {x}",
                grid(*x),
                KNOTS,
                KNOTS[:4],
                normal(6, 4, 2),
                random.uniform(0, 6, (9, 2)),
            )
            for x in [("linear", False, None), ("linear", False, 3.0), ("nearest", False, 0.0)]
        ),
    ],
    "ndimage": [
        *each(
            "map_coordinates",
            [normal(16, 17), random.uniform(-3, 19, (2, 3, 7))],
            order=[3, 0, 1, 2, 5],
            mode=EDGES,
            cval=[0.5],
        ),
        *each(
            "map_coordinates",
            [normal(12), random.uniform(-40, 40, (1, 30))],
            order=[1, 3],
            mode=EDGES,
            prefilter=[True, False],
        ),
        *each("map_coordinates", [normal(1, 2), random.uniform(-1, 2, (2, 9))], mode=EDGES[3:]),
        *each(
            "gaussian_filter", [IMAGE, 1.3], mode=EDGES, order=[0, (1, 2)], cval=[0.5], radius=[7]
        ),
        *each("gaussian_filter", [IMAGE], sigma=[(0, 0.8), 2], order=[0, 3]),
    ],
    "signal": [
        *each("convolve", [IMAGE, normal(2, 3)], mode=CUTS),
        *each("convolve", [normal(4), normal(7)], mode=CUTS),
        *each("correlate", [normal(4, 2), normal(6, 5)], mode=CUTS),
        *each("convolve", [normal(2, 3), IMAGE], mode=CUTS, method=["fft"]),
        *each("fftconvolve", [IMAGE, normal(1, 4)], mode=CUTS, axes=[None, 1]),
        *each("fftconvolve", [normal(1, 3), normal(4, 4)], mode=CUTS),
        *each(
            "convolve2d",
            [IMAGE, normal(4, 3)],
            mode=CUTS,
            boundary=["fill", "wrap", "symm"],
            fillvalue=[2.0],
        ),
        *each("convolve2d", [normal(2, 3), IMAGE], mode=CUTS, boundary=["fill", "symm"]),
        *(
            case(
                f"lfilter {b} {a}",
                lambda m, b, a, x, z: (m.lfilter(b, a, x), m.lfilter(b, a, x, 0, z)),
                normal(b),
                np.array([2, 0.5, -0.3, 0.1])[:a],
                IMAGE,
                normal(max(a, b) - 1, 6),
            )
            for b, a in [(3, 3), (2, 4), (7, 2), (3, 1)]
        ),
    ],
    "spatial.distance": [
        *each(
            "cdist", [normal(4, 3), normal(2, 3)], metric=[*METRICS, "seuclidean", "mahalanobis"]
        ),
        *each(
            "pdist",
            [normal(4, 3)],
            metric=[*METRICS, "braycurtis", "minkowski"],
            w=[np.array([1, 0, 2.0])],
        ),
        *each("pdist", [normal(4, 3)], metric=["minkowski"], p=[1, 3.5, np.inf]),
        case("from themselves", lambda m, x: m.cdist(x, x), normal(3, 2)),
        case("squareform", lambda m, x: (s := m.squareform(x), m.squareform(s)), normal(6)),
    ],
    "sparse": [
        *(
            case(name, lambda m, *x, f=f: f(m, *x) @ np.eye(3), normal(3), normal(2))
            for name, f in {
                "diags": lambda m, a, b: m.diags([b, a, b[0]], [-1, 0, 2], format="csc"),
                "one diagonal": lambda m, a, b: m.diags_array(b, offsets=1) + m.eye_array(3) * a,
                "bands": lambda m, a, b: m.diags([*a], [-1, 0, 1], (4, 3)) * m.identity(3),
                "coo": lambda m, a, b: m.coo_array((a, ([1, 0, 1], [2, 0, 2]))),
                "csr": lambda m, a, b: m.csr_matrix((a, [2, 0, 1], [0, 2, 3]), (2, 3)),
                "csc": lambda m, a, b: m.csc_array((a, [1, 0, 1], [0, 2, 2, 3])),
                "kron": lambda m, a, b: m.kron(m.diags(a), m.csr_array([[1.0], [0], [2]])),
            }.items()
        ),
    ],
    "integrate": [
        *(
            case(
                f"samples {n}",
                lambda m, y, x: (
                    m.simpson(y, x),
                    m.simpson(y.T, dx=x[0], axis=0),
                    m.cumulative_trapezoid(y, x, initial=0),
                    m.cumulative_trapezoid(y, dx=x[0], axis=0),
                    m.trapezoid(y, x),
                ),
                normal(2, n),
                KNOTS[:n],
            )
            for n in (6, 5, 2)
        ),
    ],
}


def some(share):
    chosen = ((module, x) for module, cases in CASES.items() for x in sampled(cases, share))
    cases = [pytest.param(module, *x.values, id=x.id) for module, x in chosen]
    return pytest.mark.parametrize(
        ("module", "f", "arrays"), cases if share < 50 else sampled(cases, 5, 3)
    )


@some(12)
def test_values(module, f, arrays):
    check_value(module, f, arrays)


@some(100)
def test_transforms(module, f, arrays):
    check_transforms(module, f, arrays)


def test_long_convolutions_of_floats_and_of_integers():
    x, y = random.integers(2**26, size=(2, 3000))
    assert signal.convolve(x // 4, y // 4).tolist() == np.convolve(x // 4, y // 4).tolist()
    assert "fft" in str(nts.make_graph(signal.convolve, x / 2**26, y / 2**26))
    assert_same(
        signal.convolve(x / 2**26, y / 2**26, "same"), np.convolve(x / 2**26, y / 2**26, "same")
    )


def test_where_points_meet_a_distance_has_slope_0_and_a_smooth_square():
    hessian = nts.hessian(lambda x: np.sum(distance.cdist(x[None], [[0, 0]]) ** 2))
    assert hessian(np.zeros(2)).tolist() == [[2, 0], [0, 2]]
    x = np.array([[0.0, 0], [3, 4]])
    assert_same(nts.grad(lambda scale: distance.cdist(scale * x, scale * x).sum())(2.0), 10.0)


def test_a_spline_is_an_argument_of_compiled_code():
    cubic = interpolate.CubicSpline(KNOTS, KNOTS**3)
    assert_same(nts.jit(nts.grad(lambda x, s: s(x)))(2.0, cubic), 12.0)


def test_the_slope_at_an_image_s_last_sample_is_that_of_its_last_cell():
    slope = nts.grad(lambda x: ndimage.map_coordinates([0.0, 1, 4], x, order=1).sum())
    assert slope(np.array([[0.0, 2]])).tolist() == [[1, 3]]


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda: interpolate.CubicSpline([0, 2, 1], [1, 2, 3]), ValueError, "increasing"),
        (
            lambda: interpolate.RegularGridInterpolator([[0, 1]], [1, 2], "cubic"),
            NotImplementedError,
            "cubic",
        ),
        (lambda: nts.jit(ndimage.gaussian_filter)(IMAGE, 1.0), TypeError, "radius="),
        (lambda: signal.lfilter([1], [0, 1], [1.0]), ValueError, r"a\[0\]"),
        (lambda: distance.cdist(IMAGE, IMAGE, "hamming"), NotImplementedError, "hamming"),
        (lambda: distance.squareform(np.ones((2, 2))), ValueError, "symmetric"),
    ],
)
def test_faults_are_named(f, error, message):
    with pytest.raises(error, match=message):
        f()
