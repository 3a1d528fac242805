"""These tests run on the GPU if there is one, and otherwise on the simulator.

`NTS_TEST_CUDA=all` checks every shared record in place of a sample, and `NTS_TEST_CUDA=gpu` also
fails where there is no GPU.
"""

import os

import pytest

from autograd_nts.backends.cuda import machines
from autograd_nts.backends.cuda.simulator import Simulator

from .helpers import using


@pytest.fixture(scope="session")
def best_machine():
    try:
        found = machines._open()
    except RuntimeError:
        found = Simulator()
    if os.environ.get("NTS_TEST_CUDA") == "gpu" and isinstance(found, Simulator):
        pytest.exit("NTS_TEST_CUDA=gpu, but no GPU can be used", 1)
    return found


@pytest.fixture(autouse=True, scope="module")
def machine(best_machine):
    with using(best_machine):
        yield best_machine
