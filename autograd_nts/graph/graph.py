"""The class that users hold. Its methods are written in the modules beside it."""

from __future__ import annotations

from typing import Any

import networkx as nx

from ..runtime.files import FilePath
from . import checking, drawing, listing, nodes, running, storing


class Graph(nx.MultiDiGraph):
    """A computation as a networkx graph, which can be printed, edited, run, drawn and saved.

    A node's `op` and `attrs`, or a constant's `value`, decide what it computes. An edge's key is
    the operand's position, and its `output` says which of the source's results it carries.
    """

    _settled = False  # whether it is sure that no node has been given another id

    def _follow_renaming(self) -> None:
        """networkx renames nodes by making a new graph, or by adding and removing them."""
        if not self._settled:
            self._settled = True
            nodes.follow_renaming(self._node, self.graph)

    def remove_node(self, n: Any) -> None:
        self._settled = False
        super().remove_node(n)

    @property
    def inputs(self) -> list[Any]:
        """The input nodes, in the order of the arguments."""
        self._follow_renaming()
        return self.graph.setdefault("inputs", [])

    @inputs.setter
    def inputs(self, listed: list[Any]) -> None:
        self._follow_renaming()
        self.graph["inputs"] = list(listed)

    @property
    def outputs(self) -> list[Any]:
        """The nodes that a call returns. Write `(node, i)` for result `i` of one with several."""
        self._follow_renaming()
        return self.graph.setdefault("outputs", [])

    @outputs.setter
    def outputs(self, listed: list[Any]) -> None:
        self._follow_renaming()
        self.graph["outputs"] = list(listed)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the graph as it is now, on arguments like those that it was made with."""
        return running.run(self, args, kwargs)

    def copy(self, as_view: bool = False) -> Graph:
        """A graph that can be edited apart from this one. Constants' arrays are shared."""
        self._follow_renaming()
        twin = super().copy(as_view)
        if not as_view:
            twin.inputs, twin.outputs = self.inputs, self.outputs
            for data in twin.nodes.values():
                data["attrs"] = dict(data.get("attrs") or {})
        return twin

    def check(self) -> None:
        """Raise if a node cannot run; else bring `shape`, `kernel` and the like up to date."""
        for node, data in checking.derived(self, checking.check_all(self)).items():
            self.nodes[node].update(data)

    def save(self, path: FilePath) -> None:
        """Write the graph and its constants to one file. A failed save leaves the old file."""
        storing.save(self, path)

    @classmethod
    def load(cls, path: FilePath) -> Graph:
        """The graph in a file that `save` wrote. It is checked, and none of it is run."""
        storing.load(graph := cls(), path)
        return graph

    def listing(self) -> str:
        """One line for each node, in running order, however many there are."""
        return listing.listing(self)

    def summary(self) -> str:
        """The number of nodes by operator and by module."""
        return listing.summary(self)

    def to_dot(self, **options: Any) -> str:
        """The drawing in Graphviz's language. The options are those of `draw`."""
        return drawing.to_dot(self, **options)

    def to_mermaid(self, **options: Any) -> str:
        """The drawing as a Mermaid flowchart. The options are those of `draw`."""
        return drawing.to_mermaid(self, **options)

    def draw(
        self, path: FilePath, *, fold: int | None = None, profile: Any = None, across: bool = False
    ) -> None:
        """Write a picture: `.svg`, `.png` or `.pdf` through Graphviz, `.html`, `.dot` or `.mmd`.

        With `fold`, only that many levels of modules stay open. With a `profile`, nodes are
        coloured by their time. `across` makes the forward pass run from left to right.
        """
        drawing.draw(self, path, fold=fold, profile=profile, across=across)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return drawing.for_notebook(self)

    def __str__(self) -> str:
        return self.listing() if len(self) <= listing.MOST_LISTED else self.summary()

    def __repr__(self) -> str:
        return f"<{listing.headline(self)}>"
