"""The transforms: reverse mode, forward mode, batching, and what is built from them."""
