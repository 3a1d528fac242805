"""Hooks, and tensors that a module computes from others."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn
from autograd_nts.nn.utils import parametrizations, parametrize

X = np.array([[1.0, -2.0], [0.5, 3.0]])


class Scale(nn.Module):
    def forward(self, x, by=2.0):
        return x * by


def test_forward_hooks_run_in_order_and_may_see_keywords():
    layer, seen = Scale(), []
    layer.register_forward_hook(lambda m, args, y: y + 1)
    layer.register_forward_hook(lambda m, args, kw, y: y * kw["by"], prepend=True, with_kwargs=True)
    layer.register_forward_pre_hook(lambda m, args, kw: (args, {"by": 3}), with_kwargs=True)
    with layer.register_forward_hook(lambda m, args, y: seen.append(y), always_call=True):
        assert layer(1) == 10
        with pytest.raises(TypeError):
            layer(None)
    assert layer(2) == 19 and seen == [10, None]


def test_backward_hooks_see_and_change_gradients(run):
    layer, seen = Scale(), nts.zeros((2, 2))

    def hook(module, inputs, outputs):
        seen[...] = outputs[0]
        assert inputs[1] is None
        return inputs[0] + outputs[0], None

    layer.register_full_backward_pre_hook(lambda module, outputs: (10 * outputs[0],))
    handle = layer.register_full_backward_hook(hook)
    slope = run(nts.grad(lambda x: (layer(x, 3.0) * X).sum()))
    assert_allclose(slope(X), 40 * X)
    assert_allclose(seen, 10 * X)
    handle.remove()
    assert_allclose(slope(X), 30 * X)


def test_a_backward_hook_runs_for_a_constant_input_and_leaves_second_derivatives():
    model, seen = nn.Sequential(nn.Linear(2, 2, dtype=float), nn.Tanh()), []
    expected = nts.hessian(lambda x: model(x).sum())(X[0]).numpy()
    for layer in model:
        layer.register_full_backward_hook(lambda module, *gradients: seen.append(gradients))
    model(X).sum().backward()
    (into_tanh, _), (into_linear, from_linear) = seen
    assert into_linear == (None,)
    assert_allclose(from_linear[0], into_tanh[0])
    assert_allclose(nts.hessian(lambda x: model(x).sum())(X[0]).numpy(), expected)


def test_hooks_of_the_state_rename_and_forgive_keys():
    def rename(state, old, new):
        state[new] = state.pop(old)

    layer = nn.Linear(1, 1)
    model = nn.Sequential(layer)
    layer.register_state_dict_post_hook(lambda m, s, p, _: rename(s, p + "weight", p + "w"))
    layer.register_load_state_dict_pre_hook(lambda m, s, p, *_: rename(s, p + "w", p + "weight"))
    layer.register_load_state_dict_post_hook(lambda m, keys: keys.missing_keys.clear())
    assert list(model.state_dict()) == ["0.bias", "0.w"]
    model.load_state_dict({"0.w": [[5]]})
    with pytest.raises(RuntimeError, match="other"):
        model.load_state_dict({"0.w": [[6]], "other": 1})
    assert layer.weight.item() == 5


class Symmetric(nn.Module):
    def forward(self, x):
        return x + x.T

    def right_inverse(self, x):
        return x / 2


def test_a_parametrisation_trains_its_original_and_can_be_removed(run):
    layer = nn.Linear(2, 2, bias=False, dtype=float)
    original, optimizer = layer.weight, nts.optim.SGD(layer.parameters(), 0.5)
    parametrize.register_parametrization(layer, "weight", Symmetric())
    layer.weight = np.eye(2)

    @run
    def step():
        optimizer.zero_grad()
        layer(X)[0, 0].backward()
        optimizer.step()

    step(), step()
    expected = np.eye(2) - [[4, -4], [-4, 0]]
    assert list(layer.state_dict()) == ["parametrizations.weight.original"]
    assert_allclose(pickle.loads(pickle.dumps(layer)).weight.numpy(), expected)
    twin = copy.deepcopy(layer)
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is original
    assert parametrize.is_parametrized(twin) and not parametrize.is_parametrized(layer)
    assert_allclose([layer.weight.numpy(), twin.weight.numpy()], [expected] * 2)


@pytest.mark.parametrize("utils", [nn.utils, parametrizations])
def test_spectral_norm_converges_in_a_compiled_step(utils):
    layer = utils.spectral_norm(nn.Linear(2, 2, bias=False, dtype=float))
    call = nts.jit(lambda: layer(np.eye(2)))
    for _ in range(200):
        weight = call().numpy().T
    assert np.linalg.norm(weight, 2) == pytest.approx(1)


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_norm_is_removed_without_changing_the_layer(name):
    layer = copy.deepcopy(getattr(nn.utils, name)(nn.Linear(2, 2, dtype=float)).eval())
    before = layer(X).numpy()
    getattr(nn.utils, f"remove_{name}")(layer)
    assert {*layer.state_dict()} == {"weight", "bias"}
    assert_allclose(layer.train()(X).numpy(), before)


def test_the_newer_weight_norm_loads_the_older_ones_keys():
    old, new = (x.weight_norm(nn.Linear(2, 2, dtype=float)) for x in (nn.utils, parametrizations))
    new.load_state_dict(old.state_dict())
    assert_allclose(new(X).numpy(), old(X).numpy())
