"""Devices, memory, graphs and errors, as a user meets them."""

import copy
import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts
from autograd_nts.backends.cuda import executable
from autograd_nts.backends.cuda.launches import Call, Kernel
from autograd_nts.backends.cuda.simulator import Simulator

from .helpers import gpu, host, using


@pytest.fixture
def counted(machine, monkeypatch):
    """Gives a list of the calls that a method of the machine gets from then on."""

    def count(name):
        calls, method = [], getattr(machine, name)
        monkeypatch.setattr(machine, name, lambda *args: (calls.append(args), method(*args))[1])
        return calls

    return count


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (50,)])
def test_tensors_go_there_and_back(shape, run):
    x = np.random.default_rng(0).normal(size=shape)
    there = run(lambda x: x.to("CUDA:0"))(nts.tensor(x))
    back = run(lambda x: x.to("cpu"))(there)
    assert (there.device, back.device) == ("cuda", "cpu")
    assert_array_equal((back + back).numpy(), 2 * x)
    for twin in (copy.deepcopy(there), pickle.loads(pickle.dumps(there))):
        assert_array_equal(host(twin), x)


def test_a_gradient_comes_back_to_its_inputs_device(run):
    x = np.array([1.0, 2.0])
    for here, there in (("cpu", "cuda"), ("cuda", "cpu")):
        slope = run(nts.grad(lambda x, there=there: (x.to(there) ** 3).sum()))
        found = slope(nts.tensor(x, device=here))
        assert found.device == here
        assert_allclose((found + found).numpy(), 6 * x**2)
    curvature = nts.hessian(lambda x: (x.to("cuda") ** 3).sum())(x)
    assert_allclose(curvature.numpy(), np.diag(6 * x))


def test_backward_adds_into_grad_on_the_device():
    x = gpu([1.0, 2.0], requires_grad=True)
    for _ in range(2):
        (x * x).sum().backward()
    assert_array_equal(host(x.grad), [4, 8])


def test_what_has_no_device_of_its_own_follows(run):
    def f(x):
        return (x * np.array([2.0, 3.0]) + nts.ones(2) + nts.tensor(0.5))[nts.tensor([1, 0])]

    assert_array_equal(host(run(f)(gpu([1.0, 2.0]))), [7.5, 3.5])


def test_mixing_devices_raises_every_time(run):
    x = gpu([1.0, 2.0])
    assert_array_equal(host(x + np.ones(2)), [2, 3])
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"(?s)on cuda.*on cpu.*\.to\(.*test_running.py"):
            run(lambda a, b: a + b)(x, nts.tensor([1.0, 2.0]))
    with pytest.raises(RuntimeError, match="cannot mix devices"):
        run(nts.nn.Linear(2, 2))(x)


@pytest.mark.parametrize(("name", "cure"), [("cuda:1", "CUDA_VISIBLE"), (np.float32, "astype")])
def test_unknown_devices(name, cure):
    with pytest.raises(ValueError, match=cure):
        nts.ones(2).to(name)


def run_python(code, **environment):
    command = [sys.executable, "-c", f"import autograd_nts as nts\n{code}"]
    return subprocess.check_output(command, env={**os.environ, **environment}, text=True)


def test_without_a_gpu_the_error_says_so_and_the_process_goes_on():
    code = (
        "try: nts.ones(2).to('cuda')\nexcept RuntimeError as e: print(e, nts.ones(2).sum().item())"
    )
    output = run_python(code, CUDA_VISIBLE_DEVICES="", NUMBA_ENABLE_CUDASIM="0")
    assert output.startswith("CUDA is not available") and output.endswith("2.0\n")


def test_the_environment_chooses_the_simulator():
    code = "print(repr(nts.tensor([1.0, 2.0], device='cuda').sum()))"
    assert run_python(code, NUMBA_ENABLE_CUDASIM="1") == "tensor(3., device='cuda')\n"


def test_running_out_of_memory_names_the_shape_and_the_process_goes_on(run):
    x = gpu(np.ones(2**20))
    with pytest.raises(MemoryError, match=r"on cuda.*\(1048576, 1048576\)"):
        run(lambda x: x[:, None] + x)(x)
    assert host(x[:3].sum()) == 3


def test_spare_memory_is_given_back_before_giving_up():
    with using(Simulator(capacity=2**20)):
        for size in (90_000, 100_000, 120_000):
            assert host(gpu(np.ones(size))).sum() == size


def test_eager_operators_reuse_memory(counted):
    x = gpu(np.ones(100))
    allocations = counted("allocate")
    for _ in range(3):
        x = np.tanh(x) + x.sum()
    allocations.clear()
    for _ in range(3):
        x = np.tanh(x) + x.sum()
    assert not allocations


def test_a_step_is_one_graph_whatever_its_arrays(counted):
    step = nts.jit(lambda x, scale: x * scale - x.sum())
    graphs, inputs = counted("record"), [gpu(np.arange(3.0) + n) for n in range(5)]
    reads = counted("read")
    results = [step(x, float(n)) for n, x in enumerate(inputs)]
    assert len(graphs) == 1 and not reads
    for n, result in enumerate(results):
        assert_array_equal(host(result), (np.arange(3.0) + n) * n - 3 - 3 * n)


def test_a_bad_index_changes_no_state_and_is_read_once(counted):
    table, total = gpu([1.0, 2.0, 3.0]), gpu([0.0, 0.0])

    @nts.jit
    def step(first, second):
        total[...] += table[first] + table[second]

    good, bad = gpu([0, 1]), gpu([0, -7])
    step(good, good)
    reads = counted("read")
    step(good, good)
    assert len(reads) == 1
    for args in ((good, bad), (bad, good)):
        with pytest.raises(IndexError, match="-7"):
            step(*args)
    step(good, good)
    assert_array_equal(host(total), [6, 12])
    with pytest.raises(IndexError, match="-7"):
        table[bad]


def test_state_that_is_still_referred_to_is_not_overwritten():
    total = gpu([1.0, 2.0])
    before = total.detach()
    nts.jit(lambda: total.__iadd__(1))()
    assert_array_equal([host(before), host(total)], [[1, 2], [2, 3]])


def test_lapack_goes_through_the_host_with_one_warning(run):
    executable._warn_once.cache_clear()
    a = np.array([[4.0, 1.0], [1.0, 3.0]])
    f = run(lambda a: np.linalg.cholesky(a * 2) + 1)
    with pytest.warns(RuntimeWarning, match="on the CPU") as seen:
        results = [f(gpu(a)) for _ in range(3)]
    assert len(seen) == 1
    assert_allclose(host(results[-1]), np.linalg.cholesky(a * 2) + 1)
    with pytest.raises(np.linalg.LinAlgError):
        f(gpu(-a))


@pytest.mark.filterwarnings("ignore:.*on the CPU")
def test_a_loop_with_a_special_function_goes_through_the_host(run):
    def f(x):
        y = x.copy()
        y[1:] += scipy.special.jv(1.5, x[:-1] * 0.3) * np.arange(4)
        return y, scipy.special.erfcx(y).sum(), np.linalg.solve(np.diag(y), y[:, None] * x)

    x = np.linspace(1, 2, 5)
    for found, expected in zip(run(f)(gpu(x)), f(x), strict=True):
        assert_allclose(host(found), expected)


def test_the_simulator_refuses_a_barrier_that_only_some_threads_reach():
    device = Simulator()
    source = "def kernel(table, frame):\n    if cuda.threadIdx.x:\n        cuda.syncthreads()\n"
    kernel, address = device.load(Kernel(source, device.geometry.threads)), device.allocate(8)
    with pytest.raises(RuntimeError, match="only some threads"):
        device.launch([Call(kernel, 1, address, address)])


def test_a_sparse_product_and_its_gradient():
    matrix = nts.sparse_coo([[0, 2, 2], [1, 0, 1]], [1.0, 2.0, 3.0], (3, 2))
    dense, moved, x = matrix.to_dense().numpy(), matrix.to("cuda"), np.arange(4.0).reshape(2, 2)
    assert_allclose(host(moved @ gpu(x)), dense @ x)
    assert_allclose(host(nts.grad(lambda x: (moved @ x).sum())(gpu(x))), dense.T @ np.ones((3, 2)))


def test_threads_share_a_compiled_function():
    f = nts.jit(lambda x: x - x.sum())
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda n: host(f(gpu([n, 1.0]))), range(9)))
    assert_array_equal(found, [[-1, -n] for n in range(9)])


def test_the_array_interface_lends_memory_that_lasts(machine):
    x = gpu(np.arange(6, dtype="f4").reshape(2, 3))
    interface = x.__cuda_array_interface__
    x += 1
    gc.collect()
    others = [gpu(np.zeros(6, "f4")) for _ in range(20)]
    seen = np.empty(interface["shape"], interface["typestr"])
    machine.read(interface["data"][0], seen)
    assert others and seen.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert not hasattr(nts.ones(2), "__cuda_array_interface__")
    with pytest.raises(TypeError, match="detach"):
        _ = gpu([1.0], requires_grad=True).__cuda_array_interface__


def test_loops_and_branches_run_on_the_device(run):
    def f(x):
        grown = nts.while_loop(lambda c: c.sum() < 9, lambda c: 2 * c, x)
        return nts.scan(
            lambda c, y: (nts.cond(y > 5, lambda: c * y, lambda: c + y), c), 1.0, grown
        )[0]

    value, slopes = run(nts.value_and_grad(f))(nts.tensor([1.0, 2], device="cuda"))
    assert (value.item(), slopes.tolist(), slopes.device) == (40, [32, 20], "cuda")
