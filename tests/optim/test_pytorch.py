"""Optimisers and schedules take PyTorch's steps, and their states pass both ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts.core.trees import map_leaves

from .test_first_order import KINDS
from .test_lr_scheduler import SCHEDULES, rates, sgd

torch = pytest.importorskip("torch")
X, Y = np.random.default_rng(0).normal(size=(2, 8, 3))
SETTINGS = [(kind.__name__, {"lr": 0.03, **settings}) for kind, _, settings in KINDS]
SETTINGS += [
    ("Adam", {"maximize": True}),
    ("LBFGS", {"lr": 0.5, "max_iter": 2, "max_eval": 3, "history_size": 4}),
    ("LBFGS", {"max_iter": 2, "max_eval": 25, "line_search_fn": "strong_wolfe"}),
    ("LBFGS", {"lr": 30, "max_iter": 2, "max_eval": 25, "line_search_fn": "strong_wolfe"}),
    ("LBFGS", {"lr": 0.01, "max_iter": 2, "max_eval": 25, "line_search_fn": "strong_wolfe"}),
    ("LBFGS", {"max_iter": 3, "line_search_fn": "strong_wolfe"}),
]


class Run:
    def __init__(self, library, name, settings):
        self.library, nn = library, library.nn
        self.model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3)).double()
        self.optimizer = getattr(library.optim, name)(self.model.parameters(), **settings)

    def closure(self):
        self.optimizer.zero_grad()
        loss = ((self.model(self.library.tensor(X)) - self.library.tensor(Y)) ** 2).mean()
        loss.backward()
        return loss

    def steps(self, count):
        for _ in range(count):
            self.optimizer.step(self.closure)
        return self.library.nn.utils.parameters_to_vector(self.model.parameters()).tolist()

    def take_over(self, other):
        def own(x):
            return self.library.tensor(x.numpy().copy()) if hasattr(x, "numpy") else x

        self.model.load_state_dict(map_leaves(own, other.model.state_dict()))
        self.optimizer.load_state_dict(map_leaves(own, other.optimizer.state_dict()))


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_steps_match(name, settings):
    torch.manual_seed(0)
    ours, theirs = Run(nts, name, settings), Run(torch, name, settings)
    for (taker, giver), count in [((ours, theirs), 10), ((ours, theirs), 2), ((theirs, ours), 2)]:
        taker.take_over(giver)
        assert_allclose(ours.steps(count), theirs.steps(count), 1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", [make for make, _ in SCHEDULES])
def test_a_schedule_goes_on_from_pytorchs(make):
    theirs = make(torch.optim.lr_scheduler, torch.optim.SGD([torch.zeros(1)], 2.0))
    ours = make(nts.optim.lr_scheduler, sgd())
    assert_allclose(rates(ours, 2), rates(theirs, 2))
    rates(theirs, 3)
    ours.load_state_dict(theirs.state_dict())
    assert_allclose(rates(ours, 20), rates(theirs, 20), atol=1e-12)
    theirs.load_state_dict(ours.state_dict())
    assert_allclose(rates(ours, 5), rates(theirs, 5), atol=1e-12)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("settings", [{}, {"three_phase": True, "anneal_strategy": "linear"}])
def test_one_cycle_goes_on_from_pytorchs(settings):
    def make(library):
        optimizer = library.optim.Adam([library.zeros(1)])
        return library.optim.lr_scheduler.OneCycleLR(optimizer, 0.5, 17, **settings)

    ours, theirs = make(nts), make(torch)
    rates(theirs, 2)
    ours.load_state_dict(theirs.state_dict())
    for _ in range(15):
        assert_allclose(*(x.optimizer.param_groups[0]["betas"] for x in (ours, theirs)))
        assert_allclose(rates(ours, 1), rates(theirs, 1))
