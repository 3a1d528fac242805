"""The networkx graph of a computation: build, run, print, draw, store."""

from .building import compiled_graph, graph_of, make_graph
from .graph import Graph

__all__ = ["Graph", "compiled_graph", "graph_of", "make_graph"]
