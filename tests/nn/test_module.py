import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts
from autograd_nts import nn

X = np.random.default_rng(0).normal(size=(5, 2)).astype("f4")


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
        self.second.weight = self.first.weight
        self.register_buffer("shift", np.ones(2, "f4"))
        self.register_buffer("scratch", np.zeros(1), persistent=False)

    def forward(self, x):
        return self.second(self.first(x)) + self.shift


def arrays(model):
    return {name: each.tolist() for name, each in model.state_dict().items()}


def test_print_shows_the_structure():
    inner = nn.ModuleList([nn.LSTM(2, 3, batch_first=True), nn.MultiheadAttention(4, 2)])
    model = nn.Sequential(nn.Linear(2, 3, bias=False), nn.ReLU(), nn.Conv2d(1, 2, 3), inner)
    assert str(model).splitlines() == [
        "Sequential(",
        "  (0): Linear(in_features=2, out_features=3, bias=False)",
        "  (1): ReLU()",
        "  (2): Conv2d(in_channels=1, out_channels=2, kernel_size=(3, 3))",
        "  (3): ModuleList(",
        "    (0): LSTM(input_size=2, hidden_size=3, batch_first=True)",
        "    (1): MultiheadAttention(",
        "      embed_dim=4, num_heads=2, kdim=4, vdim=4",
        "      (out_proj): Linear(in_features=4, out_features=4)",
        "    )",
        "  )",
        ")",
    ]


def test_a_shared_parameter_is_trained_once_and_saved_under_each_path():
    model = Tied()
    assert [name for name, _ in model.named_parameters()] == ["first.weight"]
    assert list(model.state_dict()) == ["shift", "first.weight", "second.weight"]
    model.load_state_dict({"second.weight": np.eye(2), "shift": [1, 2]})
    assert model.first.weight.tolist() == [[1, 0], [0, 1]]
    assert model.first.weight.dtype == np.float32 and model.first.weight.requires_grad


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bias": np.ones(3)}, r"bias: shape \(3,\) was given for shape \(2,\)"),
        ({"bias": "text"}, "bias: "),
        ({"bias": np.ones(2), "extra": 1}, "unexpected keys: 'extra'"),
        ({}, "missing keys: 'bias'"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model = nn.Linear(2, 2)
    before = arrays(model)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict({"weight": np.ones((2, 2)), **change})
    assert arrays(model) == before


def test_a_lenient_load_reports_the_keys():
    assert nn.Linear(1, 1).load_state_dict({"bias": [1], "x": 0}, False) == (["weight"], ["x"])


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_independent_and_keeps_its_ties(twin_of):
    model = Tied()
    twin = twin_of(model)
    assert arrays(twin) == arrays(model)
    assert twin.first.weight is twin.second.weight
    twin(X).sum().backward()
    assert twin.first.weight.grad is not None and model.first.weight.grad is None


def test_layers_hold_float32_and_cast_their_input():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    assert model(X.astype(float).tolist()).dtype == np.float32
    assert model.double()(X).dtype == model[1].running_var.dtype == np.float64
    assert model[1].num_batches_tracked.dtype == np.int64


def test_containers_keep_their_order():
    a, b, c = nn.Tanh(), nn.ReLU(), nn.Linear(1, 1)
    layers = nn.Sequential(a, b).insert(0, c)
    assert [*layers] == [c, a, b] and [*layers[1:]] == [a, b]
    assert layers.pop(1) is a and [name for name, _ in layers.named_children()] == ["0", "1"]
    assert list(nn.ModuleDict({"z": c, "a": nn.ParameterList([X])}).state_dict())[1:] == [
        "z.bias",
        "a.0",
    ]
    with pytest.raises(TypeError, match=r"write ReLU\(\)"):
        nn.Sequential(nn.ReLU)


def test_a_hook_can_change_the_result_until_it_is_removed(run):
    model = nn.Identity()
    call = run(lambda x: model(x * 1))
    hook = model.register_forward_hook(lambda module, args, y: y + args[0])
    assert_array_equal(call(X), 2 * X)
    hook.remove()
    assert_array_equal(call(X), X)


def test_per_sample_gradients_of_a_model_as_a_function(run):
    model = nn.Linear(2, 1)
    params, before = {"weight": np.array([[1, 2]], "f4"), "bias": np.ones(1, "f4")}, arrays(model)
    slope = nts.grad(lambda p, x: nn.functional_call(model, p, x)[0] ** 2)
    found, twice = run(nts.vmap(slope, (None, 0)))(params, X), 2 * (X @ [1, 2] + 1)
    assert_allclose(found["weight"][:, 0], twice[:, None] * X, 1e-5)
    assert_allclose(found["bias"][:, 0], twice, 1e-5)
    assert arrays(model) == before and model.weight.grad is None


def test_other_parameters_keep_their_ties_and_take_pytorchs_forms():
    model, params = Tied(), ({"first.weight": 3 * np.eye(2, dtype="f4")}, {"shift": np.zeros(2)})
    assert_allclose(nn.functional_call(model, params, (X,)), 9 * X, 1e-6)


def test_a_failed_functional_call_leaves_the_model_whole():
    model = nn.Linear(2, 2)
    own = model.weight
    for params, message in [
        ({"weight": np.ones((2, 2))}, "cannot multiply"),
        ({"wieght": 0}, "no parameter or buffer 'wieght'"),
        ({"bias": 0.0}, r"bias has shape \(2,\), not \(\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.functional_call(model, params, np.ones(3))
        assert model.weight is own


@pytest.mark.parametrize(
    ("fill", "deviation"),
    [
        (nn.init.xavier_uniform_, (2 / 600) ** 0.5),
        (nn.init.xavier_normal_, (2 / 600) ** 0.5),
        (nn.init.kaiming_uniform_, (2 / 200) ** 0.5),
        (lambda w: nn.init.kaiming_normal_(w, mode="fan_out"), (2 / 400) ** 0.5),
        (lambda w: nn.init.trunc_normal_(w, a=-1, b=1), 0.53956),
        (nn.init.orthogonal_, 200**-0.5),
        (lambda w: w, (3 * 200) ** -0.5),
    ],
)
def test_an_initialiser_has_its_spread(fill, deviation):
    weight = nn.Conv1d(50, 100, 4).weight
    assert fill(weight) is weight and weight.requires_grad
    assert_allclose(weight.numpy().std(), deviation, 0.02)


def test_the_seed_decides_the_weights():
    def weights(seed):
        nts.seed(seed)
        return arrays(nn.Linear(2, 2)), arrays(nn.Linear(2, 2))

    first, second = weights(1)
    assert (first, second) == weights(1) != weights(2) and first != second


def test_members_are_found_by_path_and_by_name():
    first, second = nn.Sequential(nn.ReLU()), nn.Sequential(nn.ModuleDict({"tied": Tied()}))
    both = first + second
    assert [*both] == [first[0], second[0]] and len(first) == 1
    assert both.get_submodule("1.tied") is both[1].get("tied") and both[1].get("other") is None
    assert both.get_parameter("1.tied.second.weight") is both[1]["tied"].first.weight


def test_a_layer_may_refer_to_its_model():
    model, seen = nn.Sequential(nn.Dropout()), []
    model[0].owner = model
    model.eval().apply(seen.append)
    assert seen == [model[0], model] and not model[0].training
    assert "(owner): ..." in str(model)


class Moody(nn.Module):
    def forward(self, x):
        return x * (2 if self.training else 3)


@pytest.mark.parametrize("inner", [lambda f: f, nts.checkpoint])
def test_each_compiled_call_repeats_a_change_of_mode(inner):
    model, traces = Moody(), []

    @nts.jit(assume_constant=[traces])
    def f(x, last):
        traces.append(None)
        first = model(x)
        second = inner(lambda x: model.eval()(x))(x)
        return first, second, inner(model)(x), model.train(last)(x)

    for start, last in [(True, True), (True, False), (False, True), (False, False)] * 2:
        model.train(start)
        assert [x.item() for x in f(1.0, last)] == [3 - start, 3, 3, 3 - last]
        assert model.training is last
    assert len(traces) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Sequential([nn.ReLU()]), "unpack"),
        (lambda: nn.Tanh(X), "positional argument"),
        (lambda: nn.Sequential(nn.GRU(2, 2), nn.Linear(2, 2))(X[:1]), "recurrent"),
        (lambda: nn.init.xavier_normal_(Tied()), "layer.weight"),
        (lambda: nn.utils.clip_grad_norm_(Tied(), 1), r"model.parameters\(\)"),
        (nts.jit(lambda: nn.Linear(2, 2)(X)), "make layers"),
    ],
)
def test_slips_name_the_cause(call, message):
    with pytest.raises((TypeError, RuntimeError), match=message):
        call()
