"""`Module`: a tree of layers, with its parameters and buffers."""

from __future__ import annotations

import reprlib
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..core.errors import located, scope
from ..core.locks import between_changes
from ..core.mode import current
from ..core.scopes import Scope
from ..core.tensor import Tensor, as_value, rebind
from ..ops import astype
from .hooks import Hook, call_with_hooks
from .loading import load
from .state import IncompatibleKeys, clear_gradients, converted, snapshot
from .training_flag import TrainingFlag

# The ids of the modules whose `train` or `apply` is running: a layer may refer to its model.
_visiting: ContextVar[frozenset[int]] = ContextVar("visiting", default=frozenset())


class Parameter(Tensor):
    """A tensor that a module trains. It holds a copy of `data`."""

    __slots__ = ()

    def __init__(self, data: Any = (), requires_grad: bool = True) -> None:
        super().__init__(as_value(data).without(-1))
        if self.spec.weak:
            self._value = as_value(astype(self, self.dtype))
        self.requires_grad_(requires_grad)


class Buffer(Tensor):
    """A tensor that becomes a buffer when it is assigned to a module."""

    __slots__ = ("persistent",)

    def __init__(self, data: Any = (), *, persistent: bool = True) -> None:
        super().__init__(as_value(data).without(-1))
        self.persistent = persistent


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix and name else prefix or name


class Module:
    """The base of layers and models. Assign parameters and modules to it, and define `forward`.

    Members are ordinary attributes. `_kinds` says, in order, which are part of the state.
    """

    training = TrainingFlag()
    _kinds: dict[str, str]  # "parameter", "buffer", "transient" (an unsaved buffer) or "module"
    _scope: Scope | None  # its place in a model; `None` if it is neither in one nor is one
    _version: object  # replaced on each change, which makes compiled functions trace again
    _hooks: tuple[Hook, ...] = ()
    _pre_hooks: tuple[Hook, ...] = ()
    _backward_hooks: tuple[Hook, ...] = ()
    _backward_pre_hooks: tuple[Hook, ...] = ()
    _state_hooks: tuple[Hook, ...] = ()
    _state_pre_hooks: tuple[Hook, ...] = ()
    _load_hooks: tuple[Hook, ...] = ()
    _load_pre_hooks: tuple[Hook, ...] = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        vars(self).update(training=True, _kinds={}, _scope=None, _version=object())
        return self

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise located(NotImplementedError(f"{type(self).__name__} does not define forward()"))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._guard()
        if self._hooks or self._pre_hooks or self._backward_hooks or self._backward_pre_hooks:
            return call_with_hooks(self, args, kwargs)
        return self._scoped_forward(args, kwargs)

    def _scoped_forward(self, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
        if not self._scope:
            return self.forward(*args, **kwargs)
        with scope(self._scope):
            return self.forward(*args, **kwargs)

    def _guard(self) -> None:
        if (trace := current().trace) is not None:
            name, read = getattr(self._scope, "name", "") or type(self).__name__, vars(self).get
            trace.guard((f"an attribute of {name}", id(self)), partial(read, "_version"))
            trace.guard((f"{name}.training", id(self)), partial(read, "training"))

    # Members

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._kinds.get(name)
        if isinstance(value, (Parameter, Module)):
            self._register(name, value, "module" if isinstance(value, Module) else "parameter")
        elif isinstance(value, Buffer):
            self.register_buffer(name, value, value.persistent)
        elif kind is None:
            self._set(name, value)
        elif value is None:
            self._register(name, None, kind)
        elif kind in ("buffer", "transient"):
            self._set_buffer(name, value, kind)
        else:
            message = f"{name} is a {kind}: assign an nn.{kind.title()} or None, not {type(value)}"
            raise located(TypeError(message))

    def _set(self, name: str, value: Any) -> None:
        # An assignment in a traced `forward` is a side effect: it must not invalidate other traces.
        # Nor must new state, such as a hidden vector, which `jit` looks up at each call.
        old = getattr(self, name, value)
        is_state = all(x is None or isinstance(x, Tensor) for x in (old, value))
        changed = old is not value and name != "training" and not is_state
        object.__setattr__(self, name, value)
        if changed and current().trace is None:
            vars(self)["_version"] = object()

    def _set_buffer(self, name: str, value: Any, kind: str) -> None:
        """A buffer keeps its tensor where it can, so that `self.n = self.n + 1` compiles."""
        old, new = vars(self)[name], as_value(value)
        if old is not None and current().trace is not None:
            rebind(old, new)
        else:
            self._register(name, value if isinstance(value, Tensor) else Tensor(new), kind)

    def _register(self, name: str, value: Any, kind: str) -> None:
        if not isinstance(name, str) or not name or "." in name:
            raise located(ValueError(f"a member's name is a string without dots, not {name!r}"))
        if hasattr(type(self), name) and callable(getattr(type(self), name)):
            raise located(ValueError(f"{name!r} is a method of {type(self).__name__}: rename it"))
        vars(self).update({name: value, "_version": object()})
        self._kinds[name] = kind
        self._place(name, value)

    def _own_scope(self) -> Scope:
        if not isinstance(own := self._scope, Scope):
            own = vars(self)["_scope"] = Scope(type(self).__name__)
        return own

    def _place(self, name: str, value: Any) -> None:
        """Give a new member, and the tensors in it, the paths that graphs show."""
        if self._scope or isinstance(value, (Module, Parameter)):
            self._own_scope().hold(name, value._own_scope() if isinstance(value, Module) else None)
        path = _joined(self._scope.path if self._scope else "", name)
        if isinstance(value, Module):
            for inner, tensor in _distinct(
                value._tensors(path, "parameter", "buffer", "transient")
            ):
                tensor._name = inner
        elif value is not None:
            value._name = path

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        if self._kinds.pop(name, None):
            self._place(name, None)
        vars(self)["_version"] = object()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _kinds=dict(self._kinds), _scope=None)
        if self._scope:
            twin._own_scope().members.update(self._scope.members)
        return twin

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        if param is not None and not isinstance(param, Parameter):
            raise located(TypeError(f"{name} must be an nn.Parameter, not {type(param)}"))
        self._register(name, param, "parameter")

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Add state that is not trained. If `persistent`, it is part of `state_dict`."""
        held = tensor if tensor is None or type(tensor) is Tensor else snapshot(tensor)
        self._register(name, held, "buffer" if persistent else "transient")

    def add_module(self, name: str, module: Module | None) -> None:
        if module is not None and not isinstance(module, Module):
            hint = f": write {module.__name__}()" if isinstance(module, type) else ""
            hint = ": unpack it with *" if isinstance(module, (list, tuple)) else hint
            raise located(TypeError(f"{module!r} is not an nn.Module{hint}"))
        self._register(name, module, "module")

    register_module = add_module

    # Hooks

    def _hooked(self, kind: str, function: Any, prepend: bool = False, *flags: bool) -> Hook:
        hook, others = Hook(function, self, kind, *map(bool, flags)), getattr(self, kind)
        setattr(self, kind, (hook, *others) if prepend else (*others, hook))
        return hook

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> Hook:
        """Call `hook(module, args, result)` after `forward`. It may return another result."""
        return self._hooked("_hooks", hook, prepend, with_kwargs, always_call)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(module, args)` before `forward`. It may return other arguments."""
        return self._hooked("_pre_hooks", hook, prepend, with_kwargs)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Hook:
        """Call `hook(module, grad_input, grad_output)`. It may return another `grad_input`."""
        return self._hooked("_backward_hooks", hook, prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> Hook:
        """Call `hook(module, grad_output)`. It may return another `grad_output`."""
        return self._hooked("_backward_pre_hooks", hook, prepend)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, prefix, keep_vars)` before `state_dict`."""
        return self._hooked("_state_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, state, prefix, metadata)` after `state_dict`, to change `state`."""
        return self._hooked("_state_hooks", hook)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, state, prefix, ...)` before loading. It may change `state`, a copy."""
        return self._hooked("_load_pre_hooks", hook)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, incompatible_keys)` before a load ends. It may remove keys."""
        return self._hooked("_load_hooks", hook)

    def _all_hooks(self, kind: str, prefix: str = "") -> Iterator[tuple[Hook, str]]:
        """Those of all modules, each with the prefix of its module's keys."""
        for path, module in self.named_modules(remove_duplicate=False):
            for hook in getattr(module, kind):
                yield hook, prefix + (path and f"{path}.")

    # Walking the tree

    def _members(self, *kinds: str) -> list[tuple[str, Any]]:
        self._guard()
        own = vars(self)
        return [
            (x, own[x]) for x, kind in self._kinds.items() if kind in kinds and own[x] is not None
        ]

    def _tensors(self, prefix: str, *kinds: str, recurse: bool = True) -> list[tuple[str, Any]]:
        """Every path to a tensor, so a shared one comes several times."""
        modules = self.named_modules(prefix=prefix, remove_duplicate=False)
        return [
            (_joined(path, name), tensor)
            for path, module in (modules if recurse else [(prefix, self)])
            for kind in kinds
            for name, tensor in module._members(kind)
        ]

    def named_modules(
        self, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each before its children."""
        pending: list[tuple[str, Module, frozenset[int]]] = [(prefix, self, frozenset())]
        found = []
        while pending:
            path, module, above = pending.pop()
            if id(module) not in above:  # a layer may keep a reference to its model
                found.append((path, module))
                children, above = module._members("module")[::-1], above | {id(module)}
                pending += [(_joined(path, name), child, above) for name, child in children]
        return _distinct(found, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _distinct(self._members("module"))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return _distinct(self._tensors(prefix, "parameter", recurse=recurse), remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        found = self._tensors(prefix, "buffer", "transient", recurse=recurse)
        return _distinct(found, remove_duplicate)

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (tensor for _, tensor in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (tensor for _, tensor in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path."""
        return dict(self.named_modules(remove_duplicate=False))[target]

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return dict(self.named_parameters(remove_duplicate=False))[target]

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return dict(self.named_buffers(remove_duplicate=False))[target]

    def set_submodule(self, target: str, module: Module) -> None:
        """Put a module at a dotted path."""
        parent, _, name = target.rpartition(".")
        self.get_submodule(parent).add_module(name, module)

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on each module, children first."""
        self._visit_children(lambda child: child.apply(fn))
        fn(self)
        return self

    def _visit_children(self, visit: Callable[[Module], Any]) -> None:
        token = _visiting.set(above := _visiting.get() | {id(self)})
        try:
            for child in self.children():
                if id(child) not in above:
                    visit(child)
        finally:
            _visiting.reset(token)

    # Changing all of it

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch statistics on, or off."""
        self.training = mode
        self._visit_children(lambda child: child.train(mode))
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def to(self, *targets: Any, device: str | None = None, dtype: DTypeLike | None = None) -> Self:
        """Move the state to a device, or its floats to a dtype, in place. Complex stays so."""
        for target in targets:
            if isinstance(target, str) and target.lower().startswith(("cpu", "cuda", "gpu")):
                device = target
            else:
                dtype = target
        if dtype is not None and np.dtype(dtype).kind not in "fc":
            raise located(TypeError(f"a module holds floats, not {np.dtype(dtype)}"))
        tensors = [*self.parameters(), *self.buffers()]
        wide = None if dtype is None else np.promote_types(dtype, np.complex64)
        dtypes = (wide if x.spec.complex else dtype if x.spec.floating else None for x in tensors)
        moved = [converted(x, own, device) for x, own in zip(tensors, dtypes, strict=True)]
        for tensor, new in zip(tensors, moved, strict=True):
            if new.spec is not tensor.spec:
                trained, gradient = tensor.requires_grad, tensor.grad
                rebind(tensor, as_value(new))
                tensor.requires_grad_(trained)
                tensor.grad = None if gradient is None else converted(gradient, new.dtype, device)
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self) -> Self:
        return self.to("cuda")

    def half(self) -> Self:
        return self.to(np.float16)

    def float(self) -> Self:
        return self.to(np.float32)

    def double(self) -> Self:
        return self.to(np.float64)

    # State

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and buffers by path, as they are now: training does not change them.

        With `keep_vars` they are the module's own tensors.
        """
        for hook, start in self._all_hooks("_state_pre_hooks", prefix):
            hook.function(hook.module, start, keep_vars)
        own = self._tensors("", "parameter", "buffer")
        pairs = ((prefix + path, x if keep_vars else snapshot(x)) for path, x in own)
        state: dict[str, Tensor] = between_changes(dict, pairs)
        for hook, start in [*self._all_hooks("_state_hooks", prefix)][::-1]:
            hook.function(hook.module, state, start, {})
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy values in, in each tensor's own dtype. After an error, nothing has changed."""
        hooks = ([*self._all_hooks(kind)] for kind in ("_load_pre_hooks", "_load_hooks"))
        own = dict(self._tensors("", "parameter", "buffer"))
        return load(own, state_dict, strict, type(self).__name__, *hooks)

    def extra_repr(self) -> str:
        """The settings that `print` shows."""
        return ""

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._members("module")]
        inside = self.extra_repr()
        if lines:
            inside = f"\n{textwrap.indent(chr(10).join(filter(None, [inside, *lines])), '  ')}\n"
        return f"{type(self).__name__}({inside})"


def _distinct(pairs: Iterable[tuple[str, Any]], remove: bool = True) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, member in pairs:
        if not remove or id(member) not in seen:
            seen.add(id(member))
            yield name, member
