"""The shared records and the benchmarks' train steps, on the device."""

import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts.backends.cuda.simulator import Simulator
from benchmarks.engines import Nts
from benchmarks.workloads import WORKLOADS, Maker, build

from ...ops.test_records import TOLERANCES, assert_same, gradient_of, on_tensors
from ...records import all_records, basics
from .helpers import EVERYTHING, gpu, named

pytestmark = pytest.mark.filterwarnings("ignore:some operators")
SAMPLE = 8  # one in so many, beside the basic records
RECORDS = [
    each
    for each in all_records()
    if EVERYTHING or each in basics.RECORDS or zlib.crc32(each.name.encode()) % SAMPLE == 0
]


def devices(result):
    results = result if isinstance(result, (tuple, list)) else [result]
    return {x.device for x in results if isinstance(x, nts.Tensor)}


@pytest.mark.parametrize("record", RECORDS, ids=named)
def test_value_and_gradient(record):
    dtype = "float32" if "float32" in record.dtypes else record.dtypes[0]
    arrays = record.samples(dtype)
    found = on_tensors(record)(*map(gpu, arrays))
    assert_same(found, record.expected(*arrays), TOLERANCES[dtype])
    assert devices(found) <= {"cuda"} or not arrays
    if record.differentiable:
        arrays = record.samples()
        gradient = gradient_of(record, arrays)
        found = (nts.jit(gradient) if record.traceable else gradient)(*map(gpu, arrays))
        assert_same(found, gradient(*arrays), 1e-8)
        assert devices(found) == {"cuda"}


def test_third_derivatives_in_both_modes():
    x = np.array([0.3, -1.2])

    def second(x):
        return nts.hessian(lambda x: np.sum(np.sin(x) * np.array([2.0, 3.0])))(x).sum()

    found = nts.grad(second)(gpu(x))
    assert found.device == "cuda"
    assert_allclose(found.numpy(), -np.cos(x) * [2, 3])


class Small(Maker):
    """The workloads at a size that the simulator can bear."""

    def __init__(self):
        super().__init__(batch=lambda size: 3)

    def width(self, size):
        return size // 8


@pytest.mark.parametrize(("name", "compiled"), [("toy", False), ("toy", True), ("pinn", True)])
def test_train_steps_match_the_cpus(name, compiled):
    steps = (Nts(compiled, x).train_step(WORKLOADS[name](Small())) for x in ("cuda", "cpu"))
    found, expected = ([step() for _ in range(4)] for step in steps)
    assert_allclose(found, expected, 1e-4)
    assert found[-1] < found[0]


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_workloads_at_full_size(name, machine):
    if isinstance(machine, Simulator):
        pytest.skip("needs a GPU")
    steps = (Nts(device=x).train_step(build(name)) for x in ("cuda", "cpu"))
    assert_allclose(*([step() for _ in range(4)] for step in steps), 1e-3)


def test_a_model_moves_and_trains_on_numpy_batches():
    random = np.random.default_rng(0)
    images, labels = random.normal(size=(2, 1, 5, 5)).astype("f4"), np.array([0, 2])

    def losses(device):
        nts.seed(0)
        nn = nts.nn
        layers = nn.Conv2d(1, 2, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(8)
        model = nn.Sequential(*layers, nn.Dropout(0.2), nn.Linear(8, 3)).to(device)
        optimizer = nts.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

        @nts.jit
        def step(x, y):
            optimizer.zero_grad()
            loss = nts.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        found = [step(images, labels).item() for _ in range(4)]
        assert {x.device for p in model.parameters() for x in (p, p.grad)} == {device}
        return found

    assert_allclose(losses("cuda"), losses("cpu"), 1e-4)
