"""States as PyTorch's users have them."""

import pytest
from numpy.testing import assert_array_equal

import autograd_nts as nts
from autograd_nts import nn

torch = pytest.importorskip("torch")


def tied(nn):
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float32"])
def test_narrow_floats_and_live_parameters_load_exactly(dtype):
    theirs, ours = torch.nn.Linear(3, 2).to(getattr(torch, dtype)), nn.Linear(3, 2)
    ours.load_state_dict(theirs.state_dict(keep_vars=True))
    assert_array_equal(ours.weight.numpy(), theirs.weight.detach().float().numpy(), strict=True)


def test_a_file_with_one_of_two_tied_weights_loads(tmp_path):
    from safetensors.torch import save_model

    theirs, ours = tied(torch.nn), tied(nn)
    save_model(theirs, tmp_path / "model.safetensors")
    state = nts.load(tmp_path / "model.safetensors")
    assert ours.load_state_dict(state) == ([], [])
    assert ours[1].weight is ours[0].weight
    assert_array_equal(ours[1].weight.numpy(), theirs[1].weight.detach())


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("module.0.weight", "DataParallel"),
        ("_orig_mod.0.weight", "torch.compile"),
        ("module.0._orig_mod.weight", "DataParallel.* and torch.compile"),
    ],
)
def test_a_wrappers_prefix_is_named_with_a_cure_that_works(key, cause):
    model, state = nn.Sequential(nn.Linear(1, 1, bias=False)), {key: [[7]]}
    with pytest.warns(UserWarning, match=cause):
        model.load_state_dict(state, strict=False)
    with pytest.raises(RuntimeError, match=cause) as caught:
        model.load_state_dict(state)
    model.load_state_dict(eval(str(caught.value).split("Load ")[1].splitlines()[0]))
    assert model[0].weight.item() == 7


def test_a_wrapped_model_says_where_a_plain_state_goes():
    model = nn.Linear(1, 1)
    with pytest.raises(RuntimeError, match=r"model\.module\.load_state_dict"):
        nts.optim.swa_utils.AveragedModel(model).load_state_dict(model.state_dict())
