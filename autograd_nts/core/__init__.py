"""Tensors, operators, traces and the tape."""
