import pytest

from autograd_nts.compiler import jit
from autograd_nts.compiler.generated import missing


@pytest.fixture(params=["looked up", "shortcut"])
def both_ways(request, monkeypatch):
    """A repeated call finds its trace by its signature, or tries that of the call before first."""
    if request.param == "looked up":
        generate = jit.generate
        monkeypatch.setattr(jit, "generate", lambda *x: generate(*x)._replace(shortcut=missing))
