"""Devices, memory, graphs and errors, as a user meets them."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts
from autograd_nts.backends.cuda import executable, machines
from autograd_nts.backends.cuda.launches import Call, Kernel
from autograd_nts.backends.cuda.memory import SMALLEST_BLOCK, pool_of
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


def test_no_memory_is_kept_for_the_values_that_a_scalar_has_had(counted):
    x = gpu(np.arange(40.0))

    def use(n):
        assert_allclose(host(nts.nn.functional.leaky_relu(-x[n : n + 2], n / 8))[0], -n * n / 8)

    for n in range(1, 4):
        use(n)
    allocations = counted("allocate")
    with_spare_blocks_taken = [gpu([0.0]) for _ in pool_of(machines.chosen).spare[SMALLEST_BLOCK]]
    for n in range(4, 30):
        use(n)
    assert len(allocations) < 5, with_spare_blocks_taken


def test_a_callback_may_run_the_program_that_called_it():
    def inner(x):
        return host(f(gpu(x - 1), np.array([5.0]))) if x[0] > 0 else x

    @nts.jit
    def f(x, y):
        return 2 * nts.pure_callback(inner, np.zeros(1), x) + y

    with warnings.catch_warnings(action="ignore"):
        for _ in range(3):
            assert host(f(gpu([2.0]), np.array([1.0]))) == 2 * (2 * 5 + 5) + 1


def test_many_constants_stay_on_the_device(counted, monkeypatch):
    monkeypatch.setattr(executable, "FEW_CONSTANTS", 0)
    f, x = nts.jit(lambda x: x * 3 - x.sum()), gpu([1.0, 2.0])
    f(x)
    writes = counted("write")
    assert_array_equal([host(f(x)), host(f(x))], [[0, 3]] * 2)
    assert [array.nbytes for _, array in writes] == [64] * 2  # only the addresses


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


def test_lending_after_each_change_keeps_one_block(machine):
    x, seen, addresses = gpu([0.0]), np.empty(1), set()
    for n in range(1, 5):
        x += 1
        addresses.add(address := x.__cuda_array_interface__["data"][0])
        machine.read(address, seen)
        assert seen == n
    assert len(addresses) == 1


def test_from_dlpack_takes_numbas_arrays_though_they_do_not_speak_it():
    pytest.importorskip("numba_cuda", reason="the cuda extra is not installed")
    from numba.cuda.cudadrv.devicearray import DeviceNDArray

    class Filled(DeviceNDArray):
        def __init__(self):
            """The real one needs a GPU."""

        def copy_to_host(self):
            return np.array([1.0, 2.0])

    assert_array_equal(host(nts.from_dlpack(Filled())), [1, 2])


def test_float16_trains_as_on_the_cpu():
    def losses(device):
        nts.seed(0)
        nn, tokens = nts.nn, np.array([[0, 1, 1], [2, 2, 0]])
        layers = nn.Embedding(3, 4), nn.LayerNorm(4), nn.Flatten(), nn.GELU(), nn.Linear(12, 2)
        model = nn.Sequential(*layers).half().to(device)
        optimizer = nts.optim.Adam(model.parameters(), 0.05)

        @nts.jit
        def step():
            optimizer.zero_grad()
            loss = nts.cross_entropy(model(tokens), tokens[:, 1] - 1)
            loss.backward()
            optimizer.step()
            return loss

        return np.array([step().numpy() for _ in range(3)])

    assert_allclose(losses("cuda"), losses("cpu"), 4e-3, strict=True)


def test_float16_sums_of_many_small_terms_do_not_stall(run):
    x, zeros = gpu(np.ones(1, "f2")), np.zeros(2400, int)
    assert host(run(nts.grad(lambda x: (x[zeros] * 0.125).sum()))(x)) == 300
    ones = gpu(np.ones(2400, "f2"))
    totals = run(lambda x: (x.sum(), x.cumsum()[-1], x @ x, x.mean() * 2400))(ones)
    assert_array_equal([*map(host, totals)], np.full(4, 2400, "f2"), strict=True)


def looping(x):
    grown = nts.while_loop(lambda c: c.sum() < 9, lambda c: 2 * c, x)
    start = x.dtype.type(1)
    return nts.scan(lambda c, y: (nts.cond(y > 5, lambda: c * y, lambda: c + y), c), start, grown)[
        0
    ]


def test_loops_and_branches_run_on_the_device(run):
    value, slopes = run(nts.value_and_grad(looping))(nts.tensor([1.0, 2], device="cuda"))
    assert (value.item(), slopes.tolist(), slopes.device) == (40, [32, 20], "cuda")
