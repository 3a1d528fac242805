import pytest

from autograd_nts.compiler import jit


@pytest.fixture(params=[0, 1], ids=["long way", "shortcut"])
def both_ways(request, monkeypatch):
    """A repeated call never takes a shortcut, or tries one from the second on."""
    monkeypatch.setattr(jit, "CALLS_BEFORE_SHORTCUT", request.param)
