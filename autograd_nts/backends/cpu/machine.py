"""The processor that kernels are written for."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from ...runtime.interrupts import uninterrupted


class Machine(NamedTuple):
    triple: str
    name: str
    features: str
    vector_bytes: int
    registers: int  # vector registers

    @property
    def has_masks(self) -> bool:
        """Whether loading or storing some lanes costs no more than all of them."""
        return self.vector_bytes == 64

    @property
    def stalls_on_subnormals(self) -> bool:
        """Intel's processors multiply and divide such numbers in microcode, 40 times slower."""
        return self.triple.startswith("x86") and not self.name.startswith("znver")


@cache
@uninterrupted()
def host() -> Machine:
    """This processor. `NTS_VECTOR_BITS` forces the kernels of another vector width onto it."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    bits = "512" if features.get("avx512f") else "256" if features.get("avx") else "128"
    bits = os.environ.get("NTS_VECTOR_BITS", "").strip() or bits
    if bits not in ("128", "256", "512"):
        raise ValueError(f"NTS_VECTOR_BITS must be 128, 256 or 512, not {bits!r}")
    lacks_avx = triple.startswith("x86") and not features.get("avx")  # as under Rosetta
    registers = 16 if bits == "256" or lacks_avx else 32
    return Machine(triple, llvm.get_host_cpu_name(), features.flatten(), int(bits) // 8, registers)
