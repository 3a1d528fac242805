"""The class that users hold. Its methods are written in the modules beside it."""

from typing import Self

from ..runtime.files import FilePath
from . import checking, drawing, running, storing
from .base import BaseGraph
from .listing import headline, listing, printed, summary


class Graph(BaseGraph):
    """A computation as a networkx graph, which can be printed, edited, run, drawn and saved.

    A node's `op` and `attrs`, or a constant's `value`, decide what it computes. An edge's key is
    the operand's position, and its `output` says which of the source's results it carries.
    """

    __call__ = running.run
    check = checking.check
    save = storing.save
    listing = listing
    summary = summary
    __str__ = printed
    to_dot = drawing.to_dot
    to_mermaid = drawing.to_mermaid
    draw = drawing.draw
    _repr_mimebundle_ = drawing.for_notebook

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """The graph in a file that `save` wrote. It is checked, and none of it is run."""
        storing.load(graph := cls(), path)
        return graph

    def __repr__(self) -> str:
        return f"<{headline(self)}>"
