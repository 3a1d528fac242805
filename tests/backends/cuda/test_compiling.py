"""What the simulator cannot see: types, registers and the driver's calls. No GPU is needed."""

import ctypes
import math
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.backends import rows
from autograd_nts.backends.cuda import contract, executable, routines
from autograd_nts.backends.cuda.binaries import binary
from autograd_nts.backends.cuda.launches import Call, Geometry
from autograd_nts.backends.cuda.simulator import Simulator
from benchmarks.engines import Nts
from benchmarks.workloads import WORKLOADS, build

from ...ops.test_records import gradient_of, on_tensors
from ...records import all_records
from ...sweeps import sampled
from .helpers import DTYPES, EVERYTHING, extremes, gpu, host, named, using
from .test_kernels import BY_KIND, MATHS, applying, scaled_root
from .test_running import looping

pytest.importorskip("numba_cuda", reason="the cuda extra is not installed")
compiler = pytest.importorskip("autograd_nts.backends.cuda.compiler")
if compiler.cuda.compile_ptx is None:
    pytest.skip("NUMBA_ENABLE_CUDASIM switches the compiler off", allow_module_level=True)

THREADS = 256
CHOSEN = DTYPES if EVERYTHING else [np.dtype(x) for x in ("i1", "f2", "f4")]
_passed = set()


class Collector(Simulator):
    """Has an H100's shape, and keeps the kernels that it is given in place of running them."""

    def __init__(self):
        super().__init__(Geometry(THREADS, 8 * 132))
        self.kernels = {}

    def load(self, kernel):
        self.kernels[kernel] = None

    def launch(self, calls):
        pass


def assert_compiles_cleanly(kernel):
    if kernel in _passed:
        return
    ptx = compiler.to_ptx(kernel, 80)
    (parameters,) = re.findall(r"\.entry [\w$]+\(([^)]*)", ptx)
    assert re.findall(r"\.param (\S+)", parameters) == [".u64"] * 2  # all that a launch passes
    if "float64" not in kernel.source and not kernel.functions:
        assert not re.findall(r".*\.f64.*", ptx), kernel.source
    for architecture in (80, 90):
        code, report = compiler.assemble(ptx, architecture)
        assert code.startswith(b"\x7fELF")
        assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, kernel.source
    _passed.add(kernel)


@pytest.fixture
def compile_kernels():
    """Gives a function that compiles all that the test has asked the device to run."""

    def check():
        assert collector.kernels
        for kernel in collector.kernels:
            assert_compiles_cleanly(kernel)
        return list(collector.kernels)

    with using(Collector()) as collector:
        yield check


@pytest.mark.parametrize("name", sampled(WORKLOADS, 3))
def test_the_workloads(name, compile_kernels):
    Nts(device="cuda").train_step(build(name))()
    # Only scalars, such as the learning rate, are float64.
    assert not [
        x for x in compile_kernels() if re.search(r"float64.*stride|shared.*float64", x.source)
    ]


@pytest.mark.parametrize("dtype", CHOSEN, ids=str)
def test_every_instruction_cast_and_reduction(dtype, compile_kernels):
    def fused(x, y):
        names = BY_KIND[dtype.kind] + f" {MATHS}" * (dtype == "f4")  # float16 calls the same
        results = applying(names)(x, y) + [x.astype(each) for each in DTYPES if each != "f8"]
        return np.max(sum(each.astype(dtype) for each in results).astype(dtype))

    nts.jit(fused)(gpu(extremes(dtype)), gpu(extremes(dtype)))
    compile_kernels()


def test_float64_maths_and_a_users_function(compile_kernels):
    @nts.extern.register("cuda_bump", derivative=lambda x: -2 * x * np.exp(-x * x))
    def bump(x):
        return math.exp(-x * x)

    x = gpu(np.ones(3))
    nts.jit(lambda x, y: bump(sum(applying(MATHS)(x, y))).astype("f2").astype("u8") // 3)(x, x)
    assert any(kernel.functions for kernel in compile_kernels())


def test_a_users_function_with_a_helper_that_may_raise(compile_kernels):
    root = nts.extern.register("cuda_root")(lambda x: scaled_root(x, scale=3.0))
    nts.jit(root).graph(gpu(np.ones(3, "f2")))
    assert sum(len(kernel.functions) for kernel in compile_kernels()) >= 2


def test_a_users_function_that_the_gpu_cannot_have_runs_on_the_host():
    class Compiling(Simulator):
        def load(self, kernel):
            if kernel.functions:
                binary(kernel, 80)
            return super().load(kernel)

    allocating = nts.extern.register("cuda_tripled")(lambda x: np.full(3, x).sum())
    executable._warn_once.cache_clear()
    with using(Compiling()), pytest.warns(RuntimeWarning, match="on the CPU"):
        assert host(allocating(gpu([1.0, 2.0]))).tolist() == [3, 6]


def test_loops_and_branches(compile_kernels):
    nts.jit(nts.grad(looping) if EVERYTHING else looping).graph(gpu([1.0, 2.0], dtype="f4"))
    compile_kernels()


@pytest.mark.parametrize("dtype", CHOSEN, ids=str)
def test_the_routines(dtype):
    add = routines._add_atomically if dtype.itemsize >= 4 else routines._add_in_order
    bits = np.dtype(f"u{dtype.itemsize}")
    recipes = [(routines._gather, bits), (routines._write_last, bits), (add, dtype)]
    wide = dtype if dtype.char not in "?e" else np.dtype("f4")  # those two are converted first
    recipes += [(routines._pass, rows.merge, 3, wide, routines.INDEX, routines.INDEX)]
    recipes += [(routines._pass, rows.scan, 5, *[wide] * 4), (routines._check, dtype.itemsize)]
    for write, *settings in recipes:
        assert_compiles_cleanly(routines._kernel(write, THREADS, *settings))


@pytest.mark.parametrize(("dtype", "each"), [("f4", 2), ("f4", 4), ("f4", 8), ("f8", 2), ("f8", 4)])
def test_the_products(dtype, each):
    assert_compiles_cleanly(contract._kernel(np.dtype(dtype), each, THREADS))


@pytest.mark.parametrize("record", all_records() if EVERYTHING else [], ids=named)
def test_the_records(record, machine):
    if not isinstance(machine, Simulator):
        pytest.skip("running the records on the GPU compiles them")
    arrays = record.samples("float32" if "float32" in record.dtypes else record.dtypes[0])
    function = gradient_of(record, arrays) if record.differentiable else on_tensors(record)
    with using(Collector()) as collector:
        if record.traceable:
            nts.jit(function).graph(*map(gpu, arrays))
    for kernel in collector.kernels:
        assert_compiles_cleanly(kernel)


def test_a_damaged_cubin_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NTS_CACHE_DIR", str(tmp_path))
    kernel = routines._kernel(routines._check, THREADS, 8)
    first = binary(kernel, 90)
    (path,) = tmp_path.iterdir()
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "to_ptx")
        assert binary(kernel, 90) == first
    path.write_bytes(path.read_bytes()[:-9])
    name, code = binary(kernel, 90)
    assert code.startswith(b"\x7fELF") and code.endswith(first[1][-9:]) and name.encode() in code


def test_the_bindings_accept_every_call_to_the_driver(monkeypatch, machine):
    """The bindings convert the arguments first, and only then miss the driver's library."""
    if not isinstance(machine, Simulator):
        pytest.skip("the other tests use the real driver")
    from cuda.pathfinder import DynamicLibNotFoundError

    from autograd_nts.backends.cuda import driver as layer

    real, seen = layer.driver, Counter()
    attributes, stage = iter([9, 0, 132]), np.empty(layer.STAGE, np.uint8)
    answers = {
        "cuDriverGetVersion": lambda: 13000,
        "cuDeviceGet": real.CUdevice,
        "cuDevicePrimaryCtxRetain": real.CUcontext,
        "cuDeviceGetAttribute": lambda: next(attributes),
        "cuMemAlloc": lambda: real.CUdeviceptr(4096),
        "cuMemAllocHost": lambda: stage.ctypes.data,
        "cuEventCreate": real.CUevent,
        "cuModuleLoadData": real.CUmodule,
        "cuModuleGetFunction": real.CUfunction,
        "cuStreamCreate": real.CUstream,
        "cuStreamEndCapture": real.CUgraph,
        "cuGraphInstantiate": real.CUgraphExec,
    }

    def stand_in(name):
        def call(*args):
            with pytest.raises(DynamicLibNotFoundError):
                getattr(real, name)(*args)
            seen[name] += 1
            return real.CUresult.CUDA_SUCCESS, *([answers[name]()] if name in answers else [])

        return call if name.startswith("cu") else getattr(real, name)

    monkeypatch.setattr(layer, "driver", SimpleNamespace(**{x: stand_in(x) for x in dir(real)}))
    device = layer.Gpu()
    address = device.allocate(64)
    device.write(address, np.zeros(layer.STAGE + 1, np.uint8))
    device.read(address, np.zeros(2))
    device.copy(address, address, 8)
    calls = [Call(device.load(routines._kernel(routines._check, THREADS, 8)), 1, address, address)]
    device.launch(calls)
    device.record(calls)()
    device.free(address)
    assert (address, device.architecture) == (4096, 90)
    with open(layer.__file__, encoding="utf-8") as file:
        assert set(seen) == set(re.findall(r"driver\.(cu\w+)", file.read()))
    with pytest.raises(MemoryError):
        layer._checked((real.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None))
    with pytest.raises(RuntimeError, match="CUDA_ERROR_NO_DEVICE"):
        layer._checked((real.CUresult.CUDA_ERROR_NO_DEVICE,))


class LateDriver:
    """Copies as late as the driver's documentation allows for pinned memory. Addresses are real."""

    def __init__(self, real):
        self.real, self.queue, self.done, self.events, self.kept = real, [], 0, {}, []

    def __getattr__(self, name):
        def call(*args):
            answer = vars(LateDriver).get(f"on_{name}", lambda *_: 13000)(self, *args)
            return self.real.CUresult.CUDA_SUCCESS, answer

        return call if name.startswith("cu") else getattr(self.real, name)

    def on_cuMemAllocHost(self, size):
        self.kept.append(np.zeros(size, np.uint8))
        return self.kept[-1].ctypes.data

    def on_cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.queue.append((target, source, size))

    def on_cuEventCreate(self, flags):
        return object()

    def on_cuEventRecord(self, event, stream):
        self.events[event] = len(self.queue)

    def on_cuEventSynchronize(self, event):
        while self.done < self.events.get(event, 0):
            ctypes.memmove(*self.queue[self.done])
            self.done += 1

    def on_cuStreamSynchronize(self, stream):
        self.on_cuEventRecord(None, stream)
        self.on_cuEventSynchronize(None)


def test_a_batch_may_be_refilled_while_its_copy_is_still_queued(monkeypatch):
    from autograd_nts.backends.cuda import driver as layer

    monkeypatch.setattr(layer, "driver", late := LateDriver(layer.driver))
    monkeypatch.setattr(layer, "STAGE", 256)
    device, batch = layer.Gpu(), np.empty(99)
    targets = [np.zeros(size) for size in (1, 8, 3, 32, 99, 5, 5, 40, 1, 1, 1, 1, 1)]
    for n, target in enumerate(targets):
        batch[:] = n + np.arange(99)
        device.write(target.ctypes.data, batch[: len(target)])
        assert n > 2 or not late.done  # small copies wait for nothing
    device.wait()
    for n, target in enumerate(targets):
        assert target.tolist() == [*range(n, n + len(target))]
