"""Reading and changing the tensors that modules and optimisers hold, without any kernel."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import located
from ..core.mode import entering, no_grad
from ..core.staging import only_this_call
from ..core.tensor import Tensor, as_value, overwrite, wrap
from ..core.trace import Mode
from ..core.value import Symbol, value_of
from ..ir.spec import supported
from ..ops import astype, zeros_like
from ..ops import random_state as generator


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class StateMismatch(RuntimeError, ValueError):
    """A state that does not fit the module."""


def snapshot(data: Any) -> Tensor:
    """The present value, without history. Values never change, so this copies nothing."""
    return wrap(as_value(data).without(-1))


def converted(data: Any, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """A snapshot in another dtype, or on another device."""
    x = snapshot(data)
    dtype, device = x.dtype if dtype is None else supported(dtype), device or x.device
    if x.dtype != dtype or x.spec.weak:
        traced = type(x._value.data) is Symbol
        x = astype(x, dtype) if traced else Tensor(value_of(x._value.array(), dtype))
    return x if x.device == device else x.to(device)


def new_state(data: Any, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """A new tensor of state, which outlives any trace that is running."""
    with entering(Mode()):
        return converted(data, dtype, device)


def converted_like(data: Any, like: Tensor) -> Tensor:
    """`data` as the next value of `like`."""
    if np.iscomplexobj(data) and not like.spec.complex:
        raise ValueError(f"complex numbers were given for {like.dtype}")
    x = converted(data, like.dtype, like.device)
    if x.shape != like.shape:
        raise ValueError(f"shape {x.shape} was given for shape {like.shape}")
    return x


def replace(tensor: Tensor, new: Tensor) -> None:
    """Change a tensor in place, whether or not it requires a gradient."""
    with no_grad():
        overwrite(tensor, as_value(new).without(-1))


def load_into(
    own: Mapping[str, Tensor], state_dict: Mapping[str, Any], strict: bool, owner: str
) -> IncompatibleKeys:
    """Give the tensors the values of their paths: all of them, or after an error none."""
    if not isinstance(state_dict, Mapping):
        raise located(TypeError(f"a state is a dict, not {type(state_dict)}: use nts.load"))
    # A tensor that several layers share needs only one of its keys.
    given = {id(tensor) for path, tensor in own.items() if path in state_dict}
    keys = IncompatibleKeys(
        [path for path, tensor in own.items() if id(tensor) not in given],
        [path for path in state_dict if path not in own],
    )
    faults = [
        f"{name.replace('_', ' ')}: {', '.join(map(repr, paths))}"
        for name, paths in keys._asdict().items()
        if strict and paths
    ]
    loaded = []
    for path in filter(state_dict.__contains__, own):
        try:
            loaded.append((own[path], converted_like(state_dict[path], own[path])))
        except (TypeError, ValueError) as error:
            faults.append(f"{path}: {str(error).splitlines()[0]}")
    if faults:
        message = "\n  ".join([f"the state does not fit {owner}", *faults])
        raise located(StateMismatch(message))
    for tensor, new in loaded:
        replace(tensor, new)
    return keys


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for each in parameters:
        each.grad = None if set_to_none or each.grad is None else zeros_like(each)


def host_generator() -> np.random.Generator:
    """A NumPy generator that counts as one draw from the one that `nts.seed` seeds."""
    only_this_call("draws initial weights, or the order of batches")
    seed, draws = generator.get_state().tolist()
    generator.set_state([seed, (draws + 1) % 2**64])
    return np.random.default_rng([seed, draws])
