"""Every operator and its gradient beside NumPy, SciPy or PyTorch: python -m benchmarks.cliffs

The cases are the test records with larger operands, and those of `cliff_cases.py`. Each runs at
100,000 elements and at ten times that, once both sides have given the same numbers. A gradient's
time includes its function's. Its peer is the same NumPy code on PyTorch's tensors.

All run on one thread, and the time is the CPU's: in one process, pools of threads stall each other.
"""

import argparse
import re
import time
import warnings
from contextlib import suppress
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import threadpoolctl
import torch
import torch._numpy as torch_numpy

import autograd_nts as nts
from tests.records import all_records

from .cliff_cases import CASES, REPLACED, InTorch

SIZES = (100_000, 1_000_000)  # elements of the largest operand or result
MOST_RATIO = 2
MOST_GROWTH = 3  # times that of the size or of the peer; leaving the caches can cost nearly this
AXES = (slice(None), slice(1), slice(-1, None))  # the first choice of axes that a case lets grow


def _in_torch(function, *args, **options):
    """NumPy's or SciPy's function, on PyTorch's imitation of an array."""
    name, module = function.__name__, getattr(function, "__module__", None) or ""
    if own := getattr(torch_numpy.linalg if "linalg" in module else torch_numpy, name, None):
        return own(*args, **options)
    own = getattr(torch.special, name, None) or getattr(torch, name)
    return torch_numpy.ndarray(own(*(torch_numpy.asarray(x).tensor for x in args), **options))


def _ufunc_in_torch(_, ufunc, method, *args, **options):
    return _in_torch(ufunc, *args, **options) if method == "__call__" else NotImplemented


torch_numpy.ndarray.__array_function__ = lambda _, f, __, args, named: _in_torch(f, *args, **named)
torch_numpy.ndarray.__array_ufunc__ = _ufunc_in_torch
torch_numpy.ndarray.__array__ = None  # fails at once, where NumPy would read number by number


class Stretched:
    """A random generator whose arrays are `factor` times as long, on the `axes` that are not 1."""

    def __init__(self, factor, axes):
        self.random, self.factor, self.axes = np.random.default_rng(0), factor, axes

    def __getattr__(self, name):
        def draw(*args, size=()):
            shape = np.array(size, int, ndmin=1)
            shape[self.axes] *= np.where(shape[self.axes] > 1, self.factor, 1)
            return getattr(self.random, name)(*args, size=tuple(shape))

        return draw


def listed(result):
    return [*result] if isinstance(result, (tuple, list)) else [result]


def samples(case, dtype, factor, axes):
    random = Stretched(factor, axes)
    arrays = [np.asarray(make(random)) for make in case.makers]
    return [x.astype(dtype) if x.dtype.kind in "fc" and x.dtype.char == "d" else x for x in arrays]


def operands(case, dtype):
    """For each of the `SIZES`. Two small trials show which axes can grow, and to what effect."""
    for axes in AXES:
        with suppress(Exception):
            sizes = []
            for factor in (2, 4):
                arrays = samples(case, dtype, factor, axes)
                agree(values(case, arrays, lambda f: f))
                sizes.append([np.asarray(x).size for x in arrays + listed(case.expected(*arrays))])
            grown = [(b, round(np.log2(b / a))) for a, b in zip(*sizes, strict=True) if b > 1.5 * a]
            factors = [min(4 * (n / size) ** (1 / power) for size, power in grown) for n in SIZES]
            return [samples(case, dtype, max(1, round(factor)), axes) for factor in factors]
    return None


def values(case, arrays, prepare):
    """Our call and the peer's. A peer's view is copied, since it would put its work off."""
    tensors, function = [*map(nts.asarray, arrays)], prepare(case.function)

    def theirs():
        results = map(np.asarray, listed(case.expected(*arrays)))
        if isinstance(case.reference, InTorch):
            return [*results]
        return [x if x.flags.owndata else np.ascontiguousarray(x).reshape(x.shape) for x in results]

    return lambda: listed(function(*tensors)), theirs


def gradients(case, arrays, prepare):
    """As `values`. There is no peer if PyTorch lacks the function or its gradient."""
    places = [n for n, x in enumerate(arrays) if x.dtype.kind == "f"]
    tensors, random = [*map(nts.asarray, arrays)], np.random.default_rng(1)
    results = listed(case.function(*tensors))
    floats = [n for n, y in enumerate(results) if y.dtype.kind == "f"]
    weights = [np.array(random.normal(size=results[n].shape), results[n].dtype) for n in floats]

    @prepare
    def ours(tensors, weights):
        def function(*varied):
            given = dict(zip(places, varied, strict=True))
            results = listed(case.function(*(given.get(n, x) for n, x in enumerate(tensors))))
            return [results[n] for n in floats]

        value, pullback = nts.vjp(function, *(tensors[n] for n in places))
        return value, pullback(weights)

    leaves = [torch.from_numpy(x).requires_grad_(n in places) for n, x in enumerate(arrays)]

    def theirs():
        if isinstance(case.reference, InTorch):
            results = listed(case.reference.function(*leaves))
        else:
            results = [y.tensor for y in listed(case.expected(*map(torch_numpy.ndarray, leaves)))]
        found = torch.autograd.grad(
            [results[n] for n in floats],
            [leaves[n] for n in places],
            [*map(torch.from_numpy, weights)],
        )
        return [x.contiguous() for x in found]

    call = partial(ours, tensors, [*map(nts.asarray, weights)])
    try:
        theirs()
    except Exception:
        return lambda: call()[1], None
    return lambda: call()[1], theirs


def agree(calls):
    for ours, theirs in zip(calls[0](), calls[1](), strict=True):
        ours, theirs = ours.numpy(), np.asarray(theirs)
        if ours.dtype.kind in "fc":
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            close = np.isclose(ours, theirs, 0, scale * np.finfo(ours.dtype).eps ** 0.4, True)
        else:
            close = ours == theirs
        # In float32, a few of a million numbers tie, or round to the other side of a kink.
        if ours.shape != theirs.shape or close.mean() < (1 if ours.dtype == float else 0.999):
            raise ValueError("the results differ")


def seconds(calls):
    """For each, the best of three turns, or fewer if slow. A turn has the calls that 3 ms hold."""
    best = [np.inf] * len(calls)
    for _ in range(3):
        for n, call in enumerate(calls):
            end = time.process_time() + 0.003
            while (start := time.process_time()) < end:
                call()
                best[n] = min(best[n], time.process_time() - start)
        if min(best) > 0.02:
            break
    return best


class Row(NamedTuple):
    name: str
    ours: tuple[float, ...]  # seconds, for each size
    theirs: tuple[float, ...]

    @property
    def ratio(self):
        return max((a / b for a, b in zip(self.ours, self.theirs, strict=False)), default=0)

    @property
    def grows(self):
        theirs = self.theirs[1] / self.theirs[0] if self.theirs else 0
        return self.ours[1] / self.ours[0] > MOST_GROWTH * max(SIZES[1] / SIZES[0], theirs)

    def __str__(self):
        ratios = [f"{a / b:6.2f}" for a, b in zip(self.ours, self.theirs, strict=False)]
        times = "".join(f"{x * 1e3:9.3f}" for x in self.ours)
        return f"{self.name:52}{times} {' '.join(ratios) or '   no peer'}{'  grows' * self.grows}"


def measured(name, pairs):
    times = []
    for ours, theirs in pairs:
        agree((ours, theirs)) if theirs else ours()
        times.append(seconds([*filter(None, (ours, theirs))]))
    ours, *theirs = zip(*times, strict=False)
    return Row(name, ours, theirs[0] if theirs else ())


def sweep(cases, dtype, jit, left_out):
    for case in cases:
        if not (sized := operands(case, dtype)):
            left_out.append(f"{case.name}: its operands cannot grow")
            continue
        prepare = nts.jit if jit and case.traceable else lambda f: f
        kinds = {case.name: values, f"{case.name}, gradient": gradients}
        for name, calls in [*kinds.items()][: 1 + case.differentiable]:
            try:
                yield measured(name, (calls(case, arrays, prepare) for arrays in sized))
            except Exception as error:
                left_out.append(f"{name}: {error!r:.200}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="?", default="", help="a regular expression")
    parser.add_argument("--dtype", default="float64", choices=("float64", "float32"))
    parser.add_argument("--jit", action="store_true", help="compile ours; by default it is eager")
    parser.add_argument("--part", default="1/1", help="such as 2/5, for the second fifth")
    options = parser.parse_args()
    nts.set_num_threads(1), torch.set_num_threads(1), threadpoolctl.threadpool_limits(1)
    warnings.simplefilter("ignore")
    records = [x for x in all_records() if not re.fullmatch(REPLACED, x.name)]
    part, parts = map(int, options.part.split("/"))
    cases = [x for x in records + CASES if re.search(options.names, x.name)]
    cases = cases[len(cases) * (part - 1) // parts : len(cases) * part // parts]
    rows, left_out = [], []
    print(f"{'':52}{'ms, at each size':>18} {'times the peer':>13}")
    usable = (x for x in cases if options.dtype in x.dtypes)
    for row in sweep(usable, options.dtype, options.jit, left_out):
        print(row, flush=True)
        rows.append(row)
    ratios = [row.ratio for row in rows if row.theirs]
    print(f"\n{len(rows)} cases, {len(ratios)} with a peer.", end=" ")
    print(f"Geometric mean of the worse ratio: {geometric_mean(ratios or [1]):.2f}")
    slow = sorted((x for x in rows if x.ratio > MOST_RATIO or x.grows), key=lambda x: -x.ratio)
    print(f"Over {MOST_RATIO} times the peer, or growing too fast: {len(slow)}", *slow, sep="\n")
    print(f"Not measured: {len(left_out)}", *left_out, sep="\n")


if __name__ == "__main__":
    main()
