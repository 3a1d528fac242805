"""The benchmarks' train steps. PyTorch 2.13 gave these losses, so any machine can check itself."""

import pytest

from benchmarks.engines import Nts
from benchmarks.workloads import WORKLOADS, Maker

LOSSES = {
    "toy": [0.6754351, 0.6684096, 0.6621546],
    "mlp": [2.393869, 1.549751, 0.9896768],
    "pinn": [0.007490498, 0.007584591, 0.004636829],
    "rnn": [2.438857, 2.369773, 2.30169],
    "cnn": [3.49428, 2.428537, 2.044001],
    "unet": [1.718491, 1.619995, 1.547908],
    "vae": [623.0497, 573.2244, 558.3704],
    "gpt": [5.190258, 4.360153, 3.827641],
}


@pytest.mark.parametrize("name", LOSSES)
def test_three_steps_on_a_quarter_of_the_batch(name):
    step = Nts().train_step(WORKLOADS[name](Maker(batch=lambda size: size // 4)))
    assert [step() for _ in range(3)] == pytest.approx(LOSSES[name], rel=1e-4)
