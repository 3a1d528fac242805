"""The networkx graph: build, run, print, draw and store."""
