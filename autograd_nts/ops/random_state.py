"""The source of random numbers. They are a hash of a key and a position, so every device agrees.

The generator's state is an ordinary tensor, a seed and a count of draws. `jit` therefore reads and
advances it like any other state, and `checkpoint` repeats a draw by keeping its key.
"""

from __future__ import annotations

import operator
import os
from math import prod

import numpy as np

from ..core.errors import located
from ..core.tensor import Tensor, as_tensor, as_value, rebind
from ..core.value import value_of
from ..names.opcodes import OpCode
from .arguments import ArrayLike
from .creation import astype
from .declaration import declare
from .primitives import Shape, iota, regroup
from .shape.reshape import stack

__all__ = ["seed"]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
STATE = Tensor(value_of([int.from_bytes(os.urandom(8)), 0], np.uint64))
STATE.name = "random state"


def seed(number: int) -> None:
    """Start the random numbers of `nts.random`, dropout and the layers' weights from `number`."""
    set_state(np.array([operator.index(number) % 2**64, 0], np.uint64))


def get_state() -> Tensor:
    """The generator's seed and count of draws, as two uint64s that can go into a checkpoint."""
    return Tensor(as_value(STATE))


def set_state(state: ArrayLike) -> None:
    """Go on from where `get_state` was called."""
    if isinstance(state, (list, tuple)) and all(type(n) is int and n >= 0 for n in state):
        state = np.array(state, np.uint64)
    state = as_tensor(state)
    if state.shape != (2,) or state.dtype != np.uint64:
        message = f"expected the two uint64s that get_state gives, not {state.spec}"
        raise located(ValueError(message), "random.set_state")
    rebind(STATE, as_value(state))


def _mixed(x: Tensor) -> Tensor:
    """SplitMix64's finaliser, a bijection in which each bit affects all others."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


@declare("random_key", OpCode.FUNC_RANDOM, results=2, differentiable=False)
def _advance(state: Tensor) -> tuple[Tensor, Tensor]:
    key = _mixed(_mixed(state[0] + GOLDEN) + state[1] * GOLDEN)
    return key, state + astype(iota(length=2), np.uint64)


def fresh_key() -> Tensor:
    """The key for one draw. It advances the generator."""
    key, state = _advance(STATE)
    rebind(STATE, as_value(state))
    return key


@declare("random_bits", OpCode.FUNC_RANDOM, differentiable=False)
def random_bits(key: Tensor, shape: Shape) -> Tensor:
    """Independent uint64s."""
    positions = astype(regroup(iota(length=prod(shape)), shape=shape), np.uint64)
    return _mixed(_mixed(positions * GOLDEN + key) ^ key)


@declare("uniform_random", OpCode.FUNC_RANDOM, differentiable=False)
def uniform_random(key: Tensor, shape: Shape, dtype: str) -> Tensor:
    """Floats in [0, 1), each multiple of the dtype's precision as likely as any other."""
    digits = np.finfo(dtype).nmant + 1
    whole = astype(random_bits(key, shape=shape) >> (64 - digits), "i8" if digits > 31 else "i4")
    return astype(whole, dtype) * 2.0**-digits


def independent_states(count: int) -> Tensor:
    """States for `count` generators of their own, one for each element of a batch."""
    seeds = random_bits(fresh_key(), shape=(count,))
    return stack([seeds, seeds & 0], axis=1)
