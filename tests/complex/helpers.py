import numpy as np

import autograd_nts as nts


def normal(*shape, seed=0):
    random = np.random.default_rng([seed, *shape])
    return np.asarray(random.normal(size=shape) + 1j * random.normal(size=shape))


def listed(result):
    if isinstance(result, (tuple, list)):
        return [leaf for part in result for leaf in listed(part)]
    return [result.numpy() if isinstance(result, nts.Tensor) else np.asarray(result)]


def assert_same(found, expected, tolerance=1e-11):
    for a, b in zip(listed(found), listed(expected), strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)


def slopes(f, z, eps=1e-6):
    """∂f/∂x + i ∂f/∂y of a real function of arrays, by finite differences."""
    found = np.zeros_like(z)
    for index in np.ndindex(z.shape):
        for unit in (1, 1j)[: 1 + np.iscomplexobj(z)]:
            step = np.zeros_like(z)
            step[index] = eps * unit
            found[index] += unit * (f(z + step) - f(z - step)) / (2 * eps)
    return found
