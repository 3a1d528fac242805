"""All parts together: layers with state, dropout, clipping, a schedule, batches and checkpoints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn, optim

TOKENS = np.random.default_rng(0).integers(0, 5, (12, 3))
LABELS = TOKENS[:, 0] % 2


class Model(nn.Module):
    def __init__(self):
        self.table = nn.Embedding(5, 4)
        self.block = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
        self.recurrent = nn.GRU(4, 4, batch_first=True)
        self.head = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Linear(4, 2))

    def forward(self, tokens):
        return self.head(self.recurrent(self.block(self.table(tokens)))[1][0])


class Training:
    def __init__(self, run, seed=0):
        nts.seed(seed)
        self.model, self.traces = Model().double(), []
        self.optimizer = optim.AdamW(self.model.parameters(), 0.05, eps=1e-4)
        self.schedule = optim.lr_scheduler.CosineAnnealingLR(self.optimizer, 12)
        self.parts = {"model": self.model, "optimizer": self.optimizer, "schedule": self.schedule}
        self.run_step = run(self.step, assume_constant=[self.traces])

    def step(self, tokens, labels):
        self.traces.append(None)
        self.optimizer.zero_grad()
        loss = nts.cross_entropy(self.model(tokens), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimizer.step()
        self.schedule.step()
        return loss

    def epochs(self, count):
        for _ in range(count):
            for batch in nts.data.batches(TOKENS, LABELS, batch_size=6):
                self.run_step(*batch)
        return self.state()

    def state(self):
        tensors = [*self.model.state_dict().values(), nts.random.get_state()]
        return [self.optimizer.lr, *(x for each in tensors for x in each.numpy().ravel().tolist())]


@pytest.fixture(scope="module")
def compiled():
    training = Training(nts.jit)
    return training, training.epochs(4)


def test_a_compiled_run_traces_once_and_equals_the_eager_one(compiled):
    training, state = compiled
    assert len(training.traces) == 1
    assert_allclose(state, Training(lambda f, **_: f).epochs(4), atol=1e-9)


def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(compiled, tmp_path):
    broken = Training(nts.jit)
    broken.epochs(2)
    nts.save({**broken.parts, "random": nts.random.get_state()}, tmp_path / "run")
    resumed, saved = Training(nts.jit, seed=1), nts.load(tmp_path / "run")
    nts.random.set_state(saved.pop("random"))
    for name, state in saved.items():
        resumed.parts[name].load_state_dict(state)
    assert resumed.epochs(2) == compiled[1]


def test_a_compiled_step_that_fails_changes_nothing(compiled):
    training, _ = compiled
    before = training.state()
    with pytest.raises(IndexError, match="label 7"):
        training.run_step(TOKENS[:6], np.full(6, 7))
    assert training.state() == before
