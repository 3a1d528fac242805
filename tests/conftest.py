import gc
import signal

import pytest
from hypothesis import HealthCheck, settings

import autograd_nts as nts

# Compiling makes the first example of each test slow, so there are no deadlines.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores Ctrl-C


@pytest.fixture(autouse=True, scope="module")
def with_little_to_collect():
    """What earlier tests left in the engine's caches would make each collection take seconds."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def seeded():
    nts.seed(0)


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Leaves a function as it is, or compiles it."""
    return nts.jit if request.param == "jit" else lambda f: f
