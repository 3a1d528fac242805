"""Optimisers and schedules take PyTorch's steps, and their states pass both ways."""

import copy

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
    ("Adam", {"maximize": True, "foreach": False}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adadelta", {"weight_decay": 0.1, "maximize": True}),
    ("Adamax", {"lr": 0.03, "weight_decay": 0.1}),
    ("NAdam", {"lr": 0.03, "weight_decay": 0.1, "momentum_decay": 0.5}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {"lr": 0.03, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("ASGD", {"lr": 0.1, "lambd": 0.1, "t0": 4, "weight_decay": 0.1}),
    ("Rprop", {"lr": 0.1, "step_sizes": (0.02, 0.2)}),
    ("Adafactor", {"lr": 0.4, "weight_decay": 0.1, "d": 1.1}),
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

    def steps(self, count, run=lambda f: f):
        step = run(lambda: self.optimizer.step(self.closure))
        for _ in range(count):
            step()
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
        run = nts.jit if count > 2 and name != "LBFGS" else lambda f: f
        assert_allclose(ours.steps(count, run), theirs.steps(count), 1e-6, 1e-7)
        if name not in ("LBFGS", "SGD"):
            found, expected = (x.optimizer.state_dict()["state"].get(0, {}) for x in (ours, theirs))
            for key in expected:
                assert_allclose(found[key], expected[key], 1e-5, 1e-7)


def test_sparse_adam_leaves_unused_rows_alone(run):
    ours, theirs = (x.nn.Embedding(5, 2, sparse=True).double() for x in (nts, torch))
    ours.load_state_dict(theirs.state_dict())
    for library, table, wrap in ((nts, ours, run), (torch, theirs, lambda f: f)):
        optimizer = library.optim.SparseAdam(table.parameters(), 0.1)

        def step(rows, table=table, optimizer=optimizer):
            optimizer.zero_grad()
            (table(rows) ** 2).sum().backward()
            optimizer.step()

        for rows, call in zip([[0, 1], [1, 1], [3, 0]], [wrap(step)] * 3, strict=True):
            call(library.tensor(rows))
    assert_allclose(ours.weight.numpy(), theirs.weight.detach())


@pytest.mark.parametrize("settings", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon_matches_as_far_as_bfloat16_allows(settings):
    def moved(library, run):
        weights = [library.nn.Parameter(library.tensor(x.astype("f4"))) for x in (X, Y.T)]
        optimizer = library.optim.Muon(weights, 0.1, momentum=0.5, **settings)

        @run
        def step():
            optimizer.zero_grad()
            library.sin(weights[0] @ weights[1]).sum().backward()
            optimizer.step()

        step(), step()
        return [each.tolist() for each in (weights[0], weights[1].T)] - np.array([X, Y])

    assert_allclose(moved(nts, nts.jit), moved(torch, lambda f: f), atol=0.01)


@pytest.mark.parametrize("kind", ["", "avg_fn", "multi_avg_fn"])
def test_an_averaged_model_matches(kind, run):
    def averaged(library, start, run):
        nn, swa = library.nn, library.optim.swa_utils
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).double()
        model.load_state_dict(start or model.state_dict())
        first = copy.deepcopy(model.state_dict())
        rule = {kind: getattr(swa, f"get_ema_{kind}")(0.7)} if kind else {}
        average = swa.AveragedModel(model, **rule)
        optimizer = library.optim.SGD(model.parameters(), 0.1)

        @run
        def step(x):
            optimizer.zero_grad()
            library.sin(model(x)).sum().backward()
            optimizer.step()
            average.update_parameters(model)

        for x in (X, Y, X):
            step(library.tensor(x))
        before = copy.deepcopy(average.state_dict())
        swa.update_bn([(library.tensor(x), None) for x in (X, Y)], average.eval())
        assert not average.training
        return first, [before, average.state_dict()]

    start, expected = averaged(torch, None, lambda f: f)
    for found, wanted in zip(averaged(nts, start, run)[1], expected, strict=True):
        assert list(found) == list(wanted)
        for key in wanted:
            assert_allclose(found[key], wanted[key], atol=1e-7)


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
@pytest.mark.parametrize(
    "schedule",
    [
        lambda s, o: s.lr_scheduler.OneCycleLR(o, 0.5, 17),
        lambda s, o: s.lr_scheduler.OneCycleLR(
            o, 0.5, 17, three_phase=True, anneal_strategy="linear"
        ),
        lambda s, o: s.lr_scheduler.CyclicLR(o, 0.1, 0.5, 3, 2, "triangular2"),
        lambda s, o: s.lr_scheduler.CyclicLR(o, 0.1, 0.5, 3, mode="exp_range", gamma=0.9),
        lambda s, o: s.lr_scheduler.CyclicLR(o, 0.1, 0.5, 2, scale_fn=lambda n: 1 / n),
        lambda s, o: s.swa_utils.SWALR(o, 0.05, 6),
        lambda s, o: s.swa_utils.SWALR(o, 0.05, 4, "linear"),
        lambda s, o: s.swa_utils.SWALR(o, 0.05, 0),
    ],
)
def test_rate_and_momentum_go_on_from_pytorchs(schedule):
    ours, theirs = (schedule(x.optim, x.optim.Adam([x.zeros(1)])) for x in (nts, torch))
    assert_allclose(rates(ours, 1), rates(theirs, 1))
    rates(theirs, 1)
    ours.load_state_dict(theirs.state_dict())
    for _ in range(15):
        assert_allclose(*(x.optimizer.param_groups[0]["betas"] for x in (ours, theirs)))
        assert_allclose(rates(ours, 1), rates(theirs, 1))
