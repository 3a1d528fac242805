"""Complex parameters in the optimisers against PyTorch, and complex tensors in files."""

import numpy as np
import pytest
import safetensors.numpy

import autograd_nts as nts

from ..sweeps import sampled
from .helpers import assert_same, normal

START, TARGET = normal(4), normal(4, seed=1)
OPTIMISERS = {
    "Adam": {"amsgrad": True, "weight_decay": 0.1},
    "SGD": {"momentum": 0.9},
    "RMSprop": {"centered": True},
    "NAdam": {},
    "AdamW": {},
    "Adadelta": {},
    "Adagrad": {"initial_accumulator_value": 0.5},
    "Adamax": {},
    "RAdam": {},
    "LBFGS": {"max_iter": 3},
    "ASGD": {},
    "Rprop": {},
}


def trained(library, name, steps=3):
    z, target = library.tensor(START, requires_grad=True), library.tensor(TARGET)
    optimizer = getattr(library.optim, name)([z], lr=0.1, **OPTIMISERS[name])

    def closure():
        optimizer.zero_grad()
        (loss := (abs(z * z - target) ** 2).sum()).backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return z.detach().numpy(), optimizer


@pytest.mark.parametrize("name", sampled([*OPTIMISERS], 3))
def test_steps_are_pytorchs(name):
    import torch

    (found, ours), (expected, theirs) = trained(nts, name), trained(torch, name)
    assert_same(found, expected, 1e-6)
    ours.load_state_dict(theirs.state_dict())


def test_a_module_with_real_and_complex_parameters_trains_compiled(tmp_path):
    class Filter(nts.nn.Module):
        def __init__(self):
            super().__init__()
            self.gains = nts.nn.Parameter(np.ones(3, "c16"))
            self.shift = nts.nn.Parameter(np.zeros(()))

        def forward(self, x):
            return np.fft.irfft(np.fft.rfft(x) * self.gains) + self.shift

    model, x = Filter().to("float32"), normal(8, 4).real.astype("f4")
    assert (model.gains.dtype, model.shift.dtype) == (np.complex64, np.float32)
    optimizer = nts.optim.SGD(model.parameters(), lr=0.4)

    @nts.jit
    def step():
        optimizer.zero_grad()
        ((model(x) - np.roll(x, 1, 1)) ** 2).mean().backward()
        nts.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    for _ in range(200):
        step()
    nts.save(model, tmp_path / "model")
    (twin := Filter()).load_state_dict(nts.load(tmp_path / "model"))
    assert_same(twin.gains.detach(), np.array([1, -1j, -1]), 1e-3)


def test_files_hold_complex64_as_it_is_and_complex128_as_pairs(tmp_path):
    z = nts.tensor(normal(2, 3))
    state = {"z": z, "again": z, "narrow": z.astype("c8"), "one": z[0, 0], "number": 1j}
    nts.save(state, path := tmp_path / "state")
    assert_same([*nts.load(path).values()], [*state.values()], 0)
    assert nts.load(path, verify=False)["number"] == 1j
    stored = safetensors.numpy.load_file(path)
    assert_same(stored["z"], np.stack([z.numpy().real, z.numpy().imag], -1), 0)
    assert_same(stored["narrow"], state["narrow"], 0)
