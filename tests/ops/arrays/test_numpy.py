"""Lines of plain NumPy, which must give the same values, shapes and dtypes on tensors."""
# ruff: noqa: E501

import warnings

import numpy as np
import pytest

import autograd_nts as nts

random = np.random.default_rng(0)
ARRAYS = {
    "s": np.array(0.75),
    "v": random.normal(size=5),
    "w": random.normal(size=4),
    "m": random.normal(size=(3, 4)),
    "q": random.normal(size=(3, 3)),
    "c": random.normal(size=(2, 3, 4)),
    "e": np.zeros((0, 4)),
    "i": random.integers(0, 4, (3, 4)),
    "gaps": np.array([[1, np.nan, 3, 3], [np.nan] * 4, [-np.inf, np.nan, 0, np.inf]]),
}

LINES = """
np.linspace(w, s, 3, endpoint=False, retstep=True); np.linspace(s, 2, 1); np.linspace(s, 2, 0)
np.linspace(-s, 4, 5, dtype=int); np.logspace(s, w, 3, base=2, axis=1)
np.meshgrid(v, w, s); np.meshgrid(v, w, sparse=True, indexing="ij"); np.meshgrid(v)
np.take(m, [[0, -1]]); np.take(m, i, 1); m.take([7, -9], 1, mode="wrap"); np.take(m, [], 0)
np.take(v, [7, -2], mode="clip"); np.take(m, 1, -1); np.take_along_axis(m, i[:1], 1)
np.take_along_axis(m, i[0], None); np.take_along_axis(m[:1], i, -1)
np.nonzero(i); np.where(i); np.flatnonzero(i); np.argwhere(i); np.compress([0, 1, 1], m, 0)
np.select([m > 1, m > 0], [m, w], -1); np.count_nonzero(i, 0); np.count_nonzero(gaps)
np.diag(m, 1); np.diag(m, -5); np.diag(e[:, 0]); np.diagflat(i[:1], 1); c.trace(1, 1, 2)
np.triu(v); np.triu(i > 1, -1); np.tril(e)
np.sort(gaps); np.sort(c, None); np.sort(e, 0); np.argsort(gaps, stable=True)
np.partition(v, 2)[2]; np.argpartition(v, (0, -1))[::4]
np.searchsorted(np.sort(gaps[0]), gaps); np.searchsorted(np.sort(gaps[0]), gaps, "right")
np.searchsorted(v, 0.0, sorter=np.argsort(v)); np.searchsorted(e[:, 0], w)
np.isin(i, [1, 3]); np.isin(gaps, gaps[0], invert=True); np.isin(m, [])
np.unique(i, True, True, True); np.unique(i % 2, axis=1); np.unique(gaps); np.unique_all(gaps)
np.unique_counts(i); np.unique_inverse(i); np.sort(np.unique_values(i)); np.unique(e)
np.array_split(v, 3); np.array_split(v, 7); np.split(m, 2, -1); np.split(v, [3, 1, 9])
np.hsplit(m, 2); np.hsplit(w, 2); np.vsplit(m, [1]); np.dsplit(c, 2); np.unstack(m, axis=1)
np.atleast_1d(s, m); np.atleast_2d(s, v); np.atleast_3d(s, v, m, c)
np.hstack([v, s, 1.0]); np.hstack([m, i]); np.vstack([m, w, e]); np.dstack([w, w])
np.column_stack([m[:, 0], m]); np.concat([m, v], axis=None); np.stack([w, w], dtype="f4")
np.append(m, 2.0); np.append(m, [w], 0); np.delete(m, [0, -1], 1); np.delete(v, np.s_[::2])
np.broadcast_arrays(m, w, s); np.permute_dims(c, (1, 0, 2)); np.matrix_transpose(c)
np.rollaxis(c, 2); np.rollaxis(c, 0, 3); np.rollaxis(c, 0, -1); m.flatten("F"); m.ravel("f")
np.flip(s); np.flip(c); np.flipud(m); np.fliplr(m); [np.rot90(c, k, (2, 1)) for k in range(-1, 3)]
np.roll(m, 5); np.roll(m, (1, 1), 1); np.roll(e, 1, 0); np.roll(m, i[0, :2], (0, 1)); np.roll(s, 1)
np.tile(s, 2); np.tile(m, 2); np.tile(v, (0, 2)); np.tile(s, ()); np.repeat(s, 2); m.repeat(0, 1)
np.repeat(m, [2, 0, 1], 0); np.repeat(m, i[0], 1); np.repeat(m, 2)
np.lib.stride_tricks.sliding_window_view(m, (2, 3)); np.lib.stride_tricks.sliding_window_view(m, 2, 0)
np.pad(m, 1); np.pad(e, 1); np.pad(s, 1); np.pad(i, [(1, 0), (0, 2)], constant_values=[(1, 2), (3, 4)])
[np.pad(m, (5, 2), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
[np.pad(m, (1, 2), mode, stat_length=(2, 3)) for mode in ("maximum", "minimum", "mean", "median")]
np.pad(i, 1, "mean"); np.pad(m, (2, 3), "linear_ramp", end_values=(1, -1))
np.prod(c, (0, 2), keepdims=True); i.prod(); np.prod(e, 0); np.prod(s); np.prod(i, dtype="f4")
np.cumprod(m, 0); i.cumprod(); np.cumprod(s); np.cumprod(e, 0); np.cumsum(s); np.cumsum(i > 1, 1)
np.cumulative_sum(m, axis=0, include_initial=True); np.cumulative_prod(v, include_initial=True)
np.max(m, 0, initial=0); np.min(e, 0, initial=2); np.max(gaps, 1); np.argmax(gaps, 1)
[f(m, 1, where=i > 0) for f in (np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all)]
np.sum(i, initial=2, where=w > 0); np.prod(e, 0, initial=2); m.var(0, ddof=1, where=i > 1); np.mean(i, where=False)
np.max(m, 0, initial=-1, where=i > 1); np.min(i, 1, initial=9, where=m > 0); np.max(i > 0, initial=False, where=m > 0)
np.logaddexp.reduce(m, where=i > 1); np.minimum.reduce(m, where=i > 1, initial=0.5)
np.sum(s, 0); np.sum(e, 0); np.mean(e, 0); np.sum(m, ()); np.argmax(s); np.argmin(m, keepdims=True)
np.var(i); c.std((0, 1), keepdims=True); np.var(m, correction=1); np.var(s); np.var(e, 0); np.std(gaps, 0)
np.var(v, ddof=5); np.ptp(m, 1); np.average(m); np.average(m, 1, w, True); np.average(i, weights=i)
np.average(c, (2, 1), m.T, keepdims=True); np.average(m, 0, returned=True)
np.median(m); np.median(i, 0); np.median(c, (0, 2), keepdims=True); np.median(gaps, 0); np.median(s)
np.median(e, 0); np.percentile(m, [[0, 40], [50, 100]], 1, keepdims=True); np.quantile(i, 0.3)
[np.quantile(i, [0.1, 0.5], 1, method=way) for way in ("lower", "higher", "nearest", "midpoint")]
np.cov(m); np.cov(w, m[0], bias=True); np.cov(m, rowvar=False, ddof=2); np.cov(v); np.corrcoef(m, w)
np.bincount(i[0], minlength=6); np.bincount(i[0], w)
[f(gaps, 1) for f in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmedian)]
[f(gaps, 0) for f in (np.nanmax, np.nanmin, np.nancumsum, np.nancumprod)]; np.nanmax(i); np.nanmean(i)
np.nanargmax(gaps[::2], 1); np.nanargmin(gaps); np.nanvar(gaps[:2], 1, ddof=3); np.nanpercentile(gaps[:2], 30, 1)
np.einsum("ii", q); np.einsum("ii->i", q); np.einsum("ba", m); np.einsum("...j->...", c); np.einsum("", s)
np.einsum("ij,ij->ij", m[:1], m); np.einsum("ij,jk", m[:, :1], q); np.einsum("i...,...", c, w)
np.einsum("...i,...i->...", c[:, :1], m); np.einsum("ij,kj,kl,l,->i", m, m, m, w, s); np.einsum("ij,kj", e, m)
np.einsum("aB, aC", m, i); np.einsum("ij,kj", i > 1, i > 2); np.einsum("ij,ik,il->jkl", m, q, q)
np.einsum(m, [0, 1], w, [1]); np.einsum(c, [..., 30, 2], q, [30, 30], [2, ...]); np.einsum("ij,ij", e[:, :1], m[:1])
np.dot(s, m); v.dot(v); np.dot(c, w); np.dot(i, i.T); np.dot(e.T, e); np.vdot(m, m); np.inner(c, m); np.inner(s, v)
np.tensordot(c, m); np.tensordot(v, w, 0); np.tensordot(m, c, (0, 1)); np.vecdot(c, w); np.vecdot(m, i, axis=0)
np.matvec(c, w); np.vecmat(q[0], c); np.kron(s, m); np.kron(m, c); np.kron(e, m); np.outer(s, v)
np.cross(m, i, axis=0); np.cross(m, q[0], 0, 0, 0)
np.diff(m, axis=0); np.diff(i > 1); np.diff(v, 0); np.diff(v, 9); np.diff(m, prepend=0, append=i[:, :2])
np.gradient(m); np.gradient(i, 2, axis=1); np.gradient(m, s, np.cumsum(w**2), edge_order=2); np.gradient(v[:2])
np.trapezoid(m); np.trapezoid(m, v[:3], axis=0); np.trapezoid(m, i); np.trapezoid(v, dx=s)
np.interp(gaps, [0, 1, 3], q[0], -7, 7); np.interp(s, np.sort(v), v); np.interp(i, [1], [5.0], 0)
np.interp(i, [0, 1, 1, 3, 3], v); np.interp(m * 3, v, v * v, period=2); np.interp(i / 2, [0, 1, 2], gaps[2, [0, 0, 2]])
[f(a, b, mode) for f in (np.convolve, np.correlate) for a, b in ((v, w), (w, v)) for mode in ("full", "same", "valid")]
np.convolve(i[0], i[1]); np.convolve(v, gaps[2, 2:]); np.convolve(s, v); np.polyval(v, m); np.polyval([1, 2], i)
np.add.reduce(m); np.maximum.reduce(m, axis=1); np.multiply.accumulate(m); np.subtract.outer(m, v)
np.block([[m, q], [w, v[:3]]]); np.block([s, 1]); np.block(s); np.block([[c], [c]]); np.vander(v, 3); np.vander(i[0], increasing=True)
np.insert(m, 1, s); np.insert(m, [0, 3], w, 0); np.insert(i, -1, q[0], 1); np.digitize(m, [-1, 0, 1]); np.digitize(i, [3, 1, 1], True)
np.sum(a=m, axis=0); np.searchsorted(np.sort(v), v=w); np.tile(A=v, reps=2); np.i0(m); np.isrealobj(m); np.iscomplexobj(m)
np.diag_indices_from(q); np.triu_indices_from(m, 1); np.tril_indices_from(m, k=-1); m.T[np.ix_(i[0], i[1] % 3)]
np.unravel_index(m.argmax(), m.shape); np.ravel_multi_index((i[0], i[1]), (4, 4)); m.flat[::5]; v.to_device("cpu")
np.apply_along_axis(np.std, 1, c, ddof=1); np.apply_along_axis(lambda x: np.outer(x, x), -2, c); np.apply_along_axis(np.sum, 0, v)
np.shape(c); np.ndim(c); np.size(c, 1); np.array_equal(m, m); np.array_equal(m, w); np.array_equiv(w, [w, w])
np.array_equal(gaps, gaps); np.array_equal(gaps, gaps, True); np.isreal(m); np.iscomplex(m); np.empty_like(m).shape
"""

FAULTS = """
np.linspace(s, 1, -1); np.take(v, 5); np.take(v, w); np.take(e, [0], 0); np.take(v, 0, mode="near")
np.take_along_axis(m, i + 1, 1); np.take_along_axis(m, i[0], 1); np.take_along_axis(m, i[:2], 1)
np.take_along_axis(m, m, 1); np.diag(c); np.diagonal(v); np.sort(s); np.sort(m, 2); np.partition(v, 5)
np.searchsorted(m, 1); np.searchsorted(v, 1, "middle"); np.split(v, 2); np.array_split(v, 0); np.vsplit(w, 2)
np.hstack([m, w]); np.tile(v, -1); np.repeat(v, -1); np.repeat(v, [1, 2]); np.rot90(v); np.roll(v, 1, 1)
np.pad(v, -1); np.pad(v, 1.5); np.pad(v, 1, "mirror"); np.pad(v, 1, "edge", constant_values=1); np.pad(e, 1, "edge")
np.max(m, where=i > 0); np.sum(w, where=i > 0); np.maximum.reduce(m, where=i > 0)
np.cumulative_sum(m); np.max(e, 0); np.argmax(e, 0); np.nanmax(e, 0); np.nanargmax(gaps, 1); np.sum(m, (0, 0))
np.average(m, 0, w); np.average(w, weights=w * 0); np.quantile(v, 1.5); np.quantile(v, 0.5, method="best")
np.einsum("ij", v); np.einsum("i", m); np.einsum("ii", m); np.einsum("i,i", v, w); np.einsum("i->j", v)
np.einsum("i->ii", v); np.einsum("i,j", v); np.einsum("i1", m); np.einsum("...i->i", m); np.einsum(v, [52])
np.dot(m, m); np.dot(m[:, :1], q); np.tensordot(m, m, 1); np.vecdot(m[:, :1], w); np.cross(w, w)
np.diff(s); np.diff(v, -1); np.gradient(v[:1]); np.gradient(m, 1, 2, 3); np.gradient(v, w); np.interp(s, v, w)
np.block([m, [m]]); np.block([[m], []]); np.insert(v, 6, s); np.digitize(v, [0, 2, 1]); np.vander(m)
np.convolve(m, v); np.convolve(v, e[:, 0]); np.convolve(v, w, "half"); np.bincount(-i[0] - 1); np.bincount(i[0], v)
"""


def each(text):
    return pytest.mark.parametrize("line", text.strip().replace("\n", "; ").split("; "))


def evaluate(line, arrays):
    with warnings.catch_warnings(action="ignore"):
        return eval(line, {"np": np, **arrays})


def leaves(result):
    if isinstance(result, (tuple, list)):
        return [leaf for part in result for leaf in leaves(part)]
    return [np.asarray(result)]


@each(LINES)
def test_agrees_with_numpy(line):
    found = evaluate(line, {name: nts.tensor(x) for name, x in ARRAYS.items()})
    for a, b in zip(leaves(found), leaves(evaluate(line, ARRAYS)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-12, atol=1e-12, strict=True)


@each(FAULTS)
def test_refuses_what_numpy_refuses_and_names_the_line(line):
    with pytest.raises((ValueError, TypeError, IndexError, ZeroDivisionError)):
        evaluate(line, ARRAYS)
    with pytest.raises((ValueError, TypeError, IndexError), match="at <string>:1"):
        evaluate(line, {name: nts.tensor(x) for name, x in ARRAYS.items()})


def test_a_plane_vector_crosses_as_if_its_third_element_were_zero():
    """NumPy refuses these from version 2.5 on."""
    assert nts.cross([1.0, 2.0], [3.0, 5.0]).item() == 1 * 5 - 2 * 3
    assert nts.cross([1.0, 2.0], [3.0, 5.0, 7.0]).tolist() == [14, -7, -1]
