import pytest

from autograd_nts.compiler import jit


@pytest.fixture(params=[0, 1], ids=["long way", "fast_path"])
def both_ways(request, monkeypatch):
    """A repeated call never takes a fast path, or tries one from the second on."""
    monkeypatch.setattr(jit, "CALLS_BEFORE_FAST_PATH", request.param)
