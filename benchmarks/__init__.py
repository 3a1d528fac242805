"""Speed beside JAX and PyTorch. `python -m benchmarks --help` lists the options."""
