import os
from contextlib import contextmanager

import numpy as np

import autograd_nts as nts
from autograd_nts.backends.cuda import machines
from autograd_nts.kernels import registry

EVERYTHING = os.environ.get("NTS_TEST_CUDA") in ("all", "gpu")
DTYPES = [np.dtype(name) for name in registry.REALS]


@contextmanager
def using(machine):
    """Plans belong to the machine that they were made on, so they are forgotten on both sides."""

    def choose(chosen):
        machines.chosen = chosen
        for forget in registry.on_change:
            forget()

    before = machines.chosen
    choose(machine)
    try:
        yield machine
    finally:
        choose(before)


def named(record):
    return record.name


def gpu(data, **options):
    return nts.tensor(data, device="cuda", **options)


def host(tensor):
    assert tensor.device == "cuda"
    return tensor.numpy()


def extremes(dtype):
    """The values at which arithmetic goes wrong."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return np.array([0.0, -0.0, 1, -2.5, 0.3, 7, np.inf, -np.inf, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array(
        sorted({low, max(low, -7), max(low, -1), 0, 1, 3, 8 * dtype.itemsize, high}), dtype
    )
