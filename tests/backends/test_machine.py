"""Other vector widths, other processors, threads and the cache of machine code."""

import json
import os
import re
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.backends.cpu import loader
from autograd_nts.backends.cpu.code import Function

from ..processes import run_python


@pytest.mark.parametrize("bits", ["128", "256", "512"])
def test_kernels_are_right_at_every_vector_width(bits):
    if int(bits) == 8 * loader.host().vector_bytes:
        pytest.skip("the rest of the suite runs at this width")
    chosen = "3 and (cut or heads or shared or adjoints or gather or test_products)"
    arguments = ["-p", "no:cacheprovider", "tests/backends/test_kernels.py", "-k", chosen]
    assert " passed" in run_python("-m", "pytest", *arguments, "-v", NTS_VECTOR_BITS=bits)


EMIT = """
import json, sys, numpy as np, llvmlite.binding as llvm
import autograd_nts as nts
from autograd_nts.backends.cpu import driver, loader, machine

sources = []
def recording(key, source, load=loader._load):
    sources.append(source())
    return load(key, source)
loader._load = recording
def f(x):
    wide = (np.hypot(x, x % 3).astype("f8").round().astype("f2") * 3).astype("i8").astype("f2")
    return nts.cross_entropy(np.tanh(x @ x.T) @ np.sin(x), np.arange(40)), wide
nts.jit(nts.grad(f, has_aux=True))(np.ones((40, 70), "float32"))

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
kernels, found = [x for x in sources if "@Py" not in x], {}
for triple, name in zip(sys.argv[1::2], sys.argv[2::2]):
    other = machine.host()._replace(triple=triple, name=name, features="")
    loader.host = driver.host = lambda: other
    loader._target.cache_clear()
    own = [driver._launch_source(), driver._worker_source(), driver._poll_source()]
    formats = {loader._compile(x, "kernel")[:4].hex() for x in own}
    text = "".join(loader._target().emit_assembly(llvm.parse_assembly(x)) for x in own + kernels)
    found[triple] = [*formats], text
print(json.dumps(found))
"""
ELF, MACH_O = "7f454c46", "cffaedfe"
# By vector width: the processor, its kind of object file, and what its code must hold.
TARGETS = {
    "128": {
        "aarch64-unknown-linux-gnu": ("neoverse-n1", ELF, ["fmla", "isb"]),
        "arm64-apple-darwin23": ("apple-m1", MACH_O, ["fmla", "isb", "_PyErr_Occurred"]),
    },
    "256": {
        "x86_64-apple-darwin23": ("haswell", MACH_O, ["%ymm", "_PyErr_Occurred"]),
        "x86_64-pc-windows-msvc-elf": ("haswell", ELF, ["%ymm", "__chkstk"]),  # a stack probe
    },
    "512": {"x86_64-unknown-linux-gnu": ("skylake-avx512", ELF, ["%zmm"])},
}


@pytest.mark.parametrize("bits", TARGETS)
def test_kernels_and_the_driver_compile_for_other_machines(bits):
    llvm.initialize_all_targets()
    try:
        [*map(llvm.Target.from_triple, TARGETS[bits])]
    except RuntimeError:
        pytest.skip("this build of LLVM cannot compile for them")
    names = [x for triple, (name, *_) in TARGETS[bits].items() for x in (triple, name)]
    found = json.loads(run_python("-c", EMIT, *names, NTS_VECTOR_BITS=bits))
    for triple, (_, kind, wanted) in TARGETS[bits].items():
        formats, text = found[triple]
        assert formats == [kind] and all(each in text for each in wanted)
        # A compiler's own library, as for float16, is not in every process.
        assert not re.findall(r"__(?:trunc|extend|gnu_|fix|float|aarch64_)\w*", text)


def test_a_c_function_that_is_missing_raises_before_llvm_looks_for_it():
    function = Function()
    function.call(None, "no_such_function")
    with pytest.raises(AttributeError, match="no_such_function"):
        loader.load(function.source())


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
import numpy as np, autograd_nts, autograd_nts as nts
print(nts.get_num_threads())
nts.set_num_threads(3)
before = set(os.listdir("/proc/self/task"))
alone = nts.tanh(np.arange(10**6) / 10**6).sum()
print(len(set(os.listdir("/proc/self/task")) - before))  # one core needs no workers
os.sched_getaffinity = lambda _: range(8)
autograd_nts.runtime.cores._quotas = lambda _: []
nts.set_num_threads(3)
assert nts.tanh(np.arange(10**6) / 10**6).sum() == alone
workers = set(os.listdir("/proc/self/task")) - before
state = lambda worker: open(f"/proc/self/task/{worker}/stat").read().split(") ")[1][0]
for _ in range(600):
    if set(map(state, workers)) != {"S"}:
        time.sleep(0.05)
print(*map(state, workers))
"""
    environment = {"NTS_NUM_THREADS": ""} if "NTS_NUM_THREADS" in os.environ else {}
    assert run_python("-c", script, **environment).split() == ["1", "0", "S", "S"]


@pytest.mark.parametrize("count", [0, -1, 10_000])
def test_an_impossible_number_of_threads_is_refused(count):
    with pytest.raises(ValueError, match="from 1 to 256"):
        nts.set_num_threads(count)
    assert nts.sum(np.ones(3)).item() == 3
