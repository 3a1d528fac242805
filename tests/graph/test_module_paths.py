import copy
import pickle

import pytest

import autograd_nts as nts
from autograd_nts import nn

from .examples import X


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Module()
        self.body.blocks = nn.ModuleList()
        self.body.blocks.extend(nn.Sequential(nn.Linear(3, 3), nn.Tanh()) for _ in range(2))
        self.heads = nn.ModuleDict({"mean": nn.Linear(3, 1), "scale": nn.Linear(3, 1)})

    def encode(self, x):
        for block in self.body.blocks:
            x = block(x)
        return x

    def forward(self, x):
        return [head(self.encode(x)) for head in self.heads.values()]


def products(graph):
    """The modules of the matrix products, each once."""
    return [*dict.fromkeys(x["module"] for x in graph.nodes.values() if x["kernel"] == "matmul")]


def linear_paths(model):
    return [path for path, x in model.named_modules() if isinstance(x, nn.Linear)]


@pytest.mark.parametrize(
    "twin", [lambda x: x, copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_paths_are_those_of_named_modules(twin):
    model = twin(Model())
    g = nts.make_graph(model, X)
    assert products(g) == linear_paths(model)
    assert {name for name, _ in model.named_parameters()} <= {x for _, x in g.nodes(data="label")}
    assert products(nts.make_graph(model.encode, X)) == linear_paths(model)[:2]


def test_paths_follow_changes_to_the_model():
    model = Model()
    nts.make_graph(model, X)
    model.body.blocks.insert(0, nn.Linear(3, 3))
    del model.body.blocks[1]
    model.heads["same"] = model.heads["mean"]
    model.heads["scale"].owner = model
    nn.Sequential(*model.body.blocks)  # another model takes the same layers
    assert products(nts.make_graph(model, X)) == linear_paths(model)


def test_a_slice_and_a_loss_leave_paths_alone():
    model, loss = nn.Sequential(nn.Tanh(), nn.Linear(3, 3)), nn.MSELoss()
    assert products(nts.make_graph(lambda x: loss(model[1:](x), x), X)) == ["1"]


def test_two_models_stay_apart(tmp_path):
    online = nn.Sequential(nn.Linear(3, 3))
    target = copy.deepcopy(online)

    def loss(x):
        return (online(x) - target(x)).sum()

    assert products(nts.make_graph(nts.grad(loss), X)) == ["online.0", "target.0"]
    assert products(nts.jit(loss).graph(X)) == ["online.0", "target.0"]
    assert products(loss(X).graph()) == ["Sequential.0", "Sequential_2.0"]
    nts.make_graph(nts.checkpoint(loss), X).save(tmp_path / "both.nts")
    assert nts.Graph.load(tmp_path / "both.nts")(X).item() == 0


def test_parameters_lie_in_their_layer():
    model = Model()
    optimizer = nts.optim.Adam(model.parameters())

    def step(x):
        sum(model(x)).sum().backward()
        optimizer.step()

    def pure(params):
        return nn.functional_call(model, params, X)

    expected = {name: name.rpartition(".")[0] for name, _ in model.named_parameters()}
    graphs = nts.make_graph(step, X), nts.make_graph(pure, model.state_dict())
    for g in (*graphs, sum(model(X)).graph()):
        found = {str(x["label"]).removeprefix("params."): x["module"] for x in g.nodes.values()}
        assert {name: found[name] for name in expected} == expected
