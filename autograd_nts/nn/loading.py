"""Loading states as other libraries, and their wrappers of models, give them."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..core.errors import located, user_line
from ..core.tensor import Tensor
from .hooks import Hook
from .state import IncompatibleKeys, StateMismatch, load_into, replace, snapshot

# What a wrapper puts before the keys of the model in it.
_WRAPPERS = {
    "module": "DataParallel, DistributedDataParallel or AveragedModel",
    "_orig_mod": "torch.compile",
}


def _readable(value: Any) -> Any:
    """A tensor of PyTorch's or JAX's as one that NumPy can read. float32 holds narrower floats."""
    narrow = any(name in str(getattr(value, "dtype", "")) for name in ("bfloat16", "float8"))
    if hasattr(value, "is_floating_point"):
        return (value.float() if narrow else value).detach().cpu()
    return value.astype("float32") if narrow else value


def _wrapper_fault(missing: Collection[str], unexpected: Collection[str]) -> str | None:
    """The cause and the cure, if some keys differ only by what a wrapper put in them."""

    def bare(key: str) -> str:
        return ".".join(part for part in str(key).split(".") if part not in _WRAPPERS)

    wanted = {bare(key): key for key in missing}
    for theirs in (key for key in unexpected if bare(key) in wanted):
        ours = wanted[bare(theirs)]
        counts = {x: theirs.split(".").count(x) - ours.split(".").count(x) for x in _WRAPPERS}
        makers = " and ".join(_WRAPPERS[x] for x, n in counts.items() if n)
        if added := [x for x, n in counts.items() if n > 0]:
            stripped = "".join(f'.replace("{x}.", "", {counts[x]})' for x in added)
            return (
                f"the state has {theirs!r} for {ours!r}, since it was saved from a model inside "
                f"{makers}. Load {{key{stripped}: value for key, value in state.items()}}"
            )
        return (
            f"the state has {theirs!r} for {ours!r}, since this model is inside {makers}. "
            "Load it into the inner one: model.module.load_state_dict(state)"
        )
    return None


def load(
    own: Mapping[str, Tensor],
    given: Mapping[str, Any],
    strict: bool,
    owner: str,
    before: Sequence[tuple[Hook, str]],
    after: Sequence[tuple[Hook, str]],
) -> IncompatibleKeys:
    """`load_into`, between the hooks that come `before` and `after`, each with its prefix."""
    if not isinstance(given, Mapping):
        return load_into(own, given, strict, owner)  # it says what to do
    state = {key: _readable(value) for key, value in given.items()}
    for hook, prefix in before:
        hook.function(hook.module, state, prefix, {}, strict, [], [], [])
    if fault := _wrapper_fault(
        [x for x in own if x not in state], [x for x in state if x not in own]
    ):
        if strict:
            raise located(StateMismatch(f"the state does not fit {owner}: {fault}"))
        warnings.warn_explicit(f"not loaded: {fault}", UserWarning, *user_line()[:2])
    if not after:
        return load_into(own, state, strict, owner)
    old = [*map(snapshot, own.values())]
    try:
        keys = load_into(own, state, False, owner)
        for hook, _ in reversed(after):
            hook.function(hook.module, keys)
        if strict and any(keys):
            raise located(StateMismatch(f"the state does not fit {owner}: {keys}"))
    except BaseException:
        for tensor, value in zip(own.values(), old, strict=True):
            replace(tensor, value)
        raise
    return keys
