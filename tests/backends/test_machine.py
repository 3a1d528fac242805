"""Other vector widths, other processors, threads and the cache of machine code."""

import os
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.backends.cpu import loader

from ..processes import run_python


@pytest.mark.parametrize("bits", ["128", "256", "512"])
def test_kernels_are_right_at_every_vector_width(bits):
    if int(bits) == 8 * loader.host().vector_bytes:
        pytest.skip("the rest of the suite runs at this width")
    chosen = "3 and (cut or heads or shared or adjoints or gather or test_products)"
    arguments = ["-p", "no:cacheprovider", "tests/backends/test_kernels.py", "-k", chosen]
    assert " passed" in run_python("-m", "pytest", *arguments, "-v", NTS_VECTOR_BITS=bits)


RECORD_SOURCES = """
import numpy as np, pathlib, sys
import autograd_nts as nts
from autograd_nts.backends.cpu import loader
def recording(key, source, load=loader._load):
    (pathlib.Path(sys.argv[1]) / loader.digest(key)).write_text(source())
    return load(key, source)
loader._load = recording
x = np.ones((40, 70), "float32")
nts.jit(nts.grad(lambda x: nts.cross_entropy(np.tanh(x @ x.T) @ np.sin(x), np.arange(40))))(x)
"""


@pytest.mark.parametrize(
    ("bits", "triple", "processor", "multiply_add"),
    [
        ("128", "aarch64-unknown-linux-gnu", "neoverse-n1", "fmla"),
        ("512", "x86_64-unknown-linux-gnu", "skylake-avx512", "%zmm"),
    ],
)
def test_kernels_compile_for_other_processors(bits, triple, processor, multiply_add, tmp_path):
    run_python("-c", RECORD_SOURCES, tmp_path, NTS_VECTOR_BITS=bits)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(triple).create_target_machine(cpu=processor)
    except RuntimeError:
        pytest.skip(f"this build of LLVM cannot compile for {triple}")
    sources = [path.read_text() for path in tmp_path.iterdir()]
    portable = [each for each in sources if "llvm.x86" not in each]
    assert any(multiply_add in target.emit_assembly(llvm.parse_assembly(x)) for x in portable)


STEP = """
import os, sys, numpy as np, autograd_nts as nts
gradient = nts.jit(nts.grad(lambda w, x, y: nts.cross_entropy(np.tanh(x @ w[0]) @ w[1], y)))
w = [np.ones((20, 40), "float32"), np.ones((40, 10), "float32")]
for batch in map(int, sys.argv[1:]):
    gradient(w, np.ones((batch, 20), "float32"), np.zeros(batch, int))
print(len(os.listdir(os.environ["NTS_CACHE_DIR"])), "numba" in sys.modules)
"""


def test_a_model_needs_no_numba_and_its_kernels_serve_other_batch_sizes(tmp_path):
    first = run_python("-c", STEP, 64, NTS_CACHE_DIR=tmp_path).split()
    assert int(first[0]) > 0 and first[1] == "False"
    assert run_python("-c", STEP, 64, 37, 100, NTS_CACHE_DIR=tmp_path).split() == first


@pytest.mark.parametrize("level", ["0", "3"])
def test_kernels_from_python_source_are_loaded_again_without_numba(level, tmp_path):
    script = """
import sys, autograd_nts as nts
print(nts.tensor([3.0, -1, 5, -9]).cumsum().argsort().tolist(), "numba" in sys.modules)
"""
    for compiles in (True, False):
        printed = run_python("-c", script, NTS_CACHE_DIR=tmp_path, NUMBA_OPT=level)
        assert printed.strip() == f"[3, 1, 0, 2] {compiles}"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets the affinity")
def test_threads_follow_the_affinity_and_sleep_when_idle():
    script = """
import os, time
os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
import numpy as np, autograd_nts as nts
print(nts.get_num_threads())
nts.set_num_threads(3)
before = set(os.listdir("/proc/self/task"))
nts.tanh(np.ones(10**6))
workers = set(os.listdir("/proc/self/task")) - before
state = lambda worker: open(f"/proc/self/task/{worker}/stat").read().split(") ")[1][0]
for _ in range(600):
    if set(map(state, workers)) != {"S"}:
        time.sleep(0.05)
print(*map(state, workers))
"""
    environment = {"NTS_NUM_THREADS": ""} if "NTS_NUM_THREADS" in os.environ else {}
    assert run_python("-c", script, **environment).split() == ["1", "S", "S"]


@pytest.mark.parametrize("count", [0, -1, 10_000])
def test_an_impossible_number_of_threads_is_refused(count):
    with pytest.raises(ValueError, match="from 1 to 256"):
        nts.set_num_threads(count)
    assert nts.sum(np.ones(3)).item() == 3
