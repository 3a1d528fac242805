"""A model as a pure function of its parameters."""

from __future__ import annotations

import inspect
import threading
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.errors import located
from ..core.tensor import as_tensor
from .module import Module
from .state import StateMismatch

_swapping = threading.RLock()  # two threads could otherwise put back each other's tensors


def functional_call(
    model: Module,
    params: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`model(*args, **kwargs)`, with `params` in place of the tensors of those paths.

    As in PyTorch, `params` may be several dicts, and the arguments may come as one tuple.
    """
    dicts: Any = params if isinstance(params, (list, tuple)) else [params]
    if not all(isinstance(each, Mapping) for each in dicts):
        raise located(TypeError("params is a dict, such as dict(model.named_parameters())"))
    if len(args) == 1 and type(args[0]) is tuple and _accepts(model, args[0], kwargs):
        args = args[0]
    with _swapping:
        others = _replacements(model, ChainMap(*dicts))
        places = [
            (vars(module), name, own)
            for module in model.modules()
            for name, own in module._members("parameter", "buffer", "transient")
            if id(own) in others
        ]
        try:
            for members, name, own in places:
                members[name] = others[id(own)]
            return model(*args, **kwargs)
        finally:
            for members, name, own in places:
                members[name] = own


def _accepts(model: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(model.forward).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _replacements(model: Module, params: Mapping[str, Any]) -> dict[int, Any]:
    """The new tensors by the `id` of the old, so that layers that share one go on sharing."""
    own, chosen = dict(model._tensors("", "parameter", "buffer", "transient")), {}
    for path, given in params.items():
        if path not in own:
            message = f"{type(model).__name__} has no parameter or buffer {path!r}"
            raise located(StateMismatch(message))
        if (tensor := as_tensor(given)).shape != own[path].shape:
            raise located(StateMismatch(f"{path} has shape {own[path].shape}, not {tensor.shape}"))
        chosen[id(own[path])] = tensor
    return chosen
