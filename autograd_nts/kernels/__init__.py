"""The kernel registry: a pten name and a key (backend, layout, dtype) give a kernel."""

from ..names.aliases import ALIASES, resolve
from .registry import override, register, select, table

__all__ = ["ALIASES", "override", "register", "resolve", "select", "table"]
