"""Whole layers against their formulas in NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import autograd_nts as nts
from autograd_nts import nn

from ..records.network import attend, lstm, standard

X = np.random.default_rng(0).normal(size=(2, 3, 4))


def weights_of(layer):
    return {name: each.numpy() for name, each in layer.state_dict().items()}


def test_a_deep_bidirectional_lstm():
    layer = nn.LSTM(4, 2, 2, bias=False, batch_first=True, bidirectional=True, dtype=float)
    w, x, ends = weights_of(layer), X, []
    for depth in "01":
        outputs = np.zeros((2, 3, 2, 2))
        for side, (name, times) in enumerate([(depth, [0, 1, 2]), (depth + "_reverse", [2, 1, 0])]):
            h = c = np.zeros((2, 2))
            for t in times:
                h, c = lstm(x[:, t], h, c, w[f"weight_ih_l{name}"], w[f"weight_hh_l{name}"])
                outputs[:, t, side] = h
            ends.append((h, c))
        x = outputs.reshape(2, 3, 4)
    y, state = layer(X)
    assert_allclose(y.numpy(), x)
    assert_allclose([each.numpy() for each in state], np.swapaxes(ends, 0, 1))


def test_a_sequence_in_two_parts_is_the_whole():
    layer = nn.RNN(4, 2, dtype=float)
    assert_allclose(layer(X[0, 1:], layer(X[0, :1])[1])[0].numpy(), layer(X[0])[0].numpy()[1:])


def test_an_encoder_layer_with_masks_that_hide_a_whole_row():
    layer = nn.TransformerEncoderLayer(4, 2, 3, batch_first=True, dtype=float).eval()
    w, padding = weights_of(layer), np.array([[0, 0, 1], [1, 0, 0]], bool)

    def dense(x, name):
        return x @ w[name + "weight"].T + w[name + "bias"]

    q, k, v = dense(X, "self_attn.in_proj_").reshape(2, 3, 3, 2, 2).transpose(2, 0, 3, 1, 4)
    mixed = attend(q, k, v, np.tri(3) * ~padding[:, None, None]).swapaxes(1, 2).reshape(X.shape)
    x = standard(X + dense(mixed, "self_attn.out_proj."), -1)
    x = standard(x + dense(dense(x, "linear1.").clip(0), "linear2."), -1)
    y = layer(X, src_key_padding_mask=padding, is_causal=True)
    assert_allclose(y.numpy(), x)
    (y * X).sum().backward()
    assert all(np.isfinite(each.grad.numpy()).all() for each in layer.parameters())


def test_the_weights_of_attention():
    layer = nn.MultiheadAttention(4, 1, dtype=float)
    q, k, _ = np.split(X[0] @ layer.in_proj_weight.numpy().T, 3, 1)
    assert_allclose(layer(X[0], X[0], X[1])[1].numpy(), special.softmax(q @ k.T / 2, 1))


def test_batch_norm_keeps_statistics_and_uses_them_after_eval(run):
    layer, x = nn.BatchNorm1d(4, momentum=0.5, dtype=float), X[0]
    call = run(lambda x: layer(x))
    call(x)
    assert_allclose(call(x).numpy(), standard(x, 0))
    mean, variance = 0.75 * x.mean(0), 0.25 + 0.75 * x.var(0, ddof=1)
    layer.eval()
    assert_allclose(call(x).numpy(), (x - mean) / np.sqrt(variance + 1e-5))
    assert layer.num_batches_tracked.item() == 2


def test_partial_windows_and_other_paddings():
    row = np.arange(1.0, 6.0)[None]
    assert nn.MaxPool1d(2, ceil_mode=True)(-row).tolist() == [[-1, -3, -5]]
    assert nn.MaxPool1d(2, 1, 1, dilation=2)(-row).tolist() == [[-2, -1, -2, -3, -4]]
    assert nn.AvgPool1d(2, ceil_mode=True)(row).tolist() == [[1.5, 3.5, 5]]
    assert nn.AvgPool1d(2, padding=1, count_include_pad=False)(row).tolist() == [[1, 2.5, 4.5]]
    layer = nn.Conv1d(1, 1, 3, padding="same", padding_mode="circular", bias=False)
    layer.load_state_dict({"weight": [[[1, 0, 0]]]})
    assert layer(row).tolist() == [[5, 1, 2, 3, 4]]


@pytest.mark.parametrize("layout", ["nhwc", "mkldnn"])
def test_image_layers_follow_the_layout(layout):
    model = nn.Sequential(
        nn.Conv2d(2, 3, 3, padding=1, padding_mode="replicate"),
        nn.BatchNorm2d(3),
        nn.PReLU(3),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.MaxPool2d(2, 1, 1, dilation=2),
    )
    images = nts.tensor(X[None])
    found = model(images.to_layout(layout))
    assert found.layout is nts.Layout.parse(layout)
    assert_allclose(found.to_layout("any").numpy(), model(images).numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.LSTM(3, 2)(X), r"the last of length 3, not shape \(2, 3, 4\)"),
        (lambda: nn.LSTM(4, 2)(X, np.zeros((1, 3, 2))), r"a pair \(h, c\)"),
        (lambda: nn.GRU(4, 2)(X, np.zeros((1, 1, 2))), r"must be \(1, 3, 2\)"),
        (lambda: nn.RNN(4, 2)(X[:0]), "empty"),
        (lambda: nn.MultiheadAttention(4, 3), "3 equal heads"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X[:, :1], X[:, :1]), "one batch"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X, X, np.ones((2, 3), bool)), r"shape \(3, 2\)"),
        (lambda: nn.BatchNorm1d(4)(X[0, :1]), "larger batch"),
        (lambda: nn.BatchNorm1d(1)(X), "3 channels, not 1"),
        (lambda: nn.LayerNorm(3)(X), r"does not end in \(3,\)"),
        (lambda: nn.Conv2d(1, 1, 1)(X[0]), r"\(N, C, H, W\)"),
        (lambda: nn.Dropout(1.5), "between 0 and 1"),
    ],
)
def test_misuse_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (nn.Sigmoid(), special.expit),
        (nn.Tanh(), np.tanh),
        (nn.ReLU(inplace=True), lambda x: x.clip(0)),
        (nn.Hardtanh(0, max_val=0.5), lambda x: x.clip(0, 0.5)),
        (nn.Softmax(1), lambda x: special.softmax(x, 1)),
        (nn.MaxPool1d(2), lambda x: np.maximum(x[..., ::2], x[..., 1::2])),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_layer_without_parameters_passes_its_settings_on(layer, formula):
    assert_allclose(pickle.loads(pickle.dumps(layer))(input=X).numpy(), formula(X))


def test_a_loss_keeps_its_weights_as_state_and_takes_its_reduction_by_name():
    loss = nn.BCEWithLogitsLoss(pos_weight=[2.0], reduction="sum")
    assert list(loss.state_dict()) == ["pos_weight"]
    assert_allclose(loss([0.0], [1.0]).item(), 2 * np.log(2))
    with pytest.raises(TypeError, match="MSELoss: too many positional"):
        nn.MSELoss(False)  # PyTorch's `size_average`


def test_jit_sees_a_setting_that_is_changed_in_place():
    class Pool(nn.AvgPool1d):
        def __init__(self):
            super().__init__([2], 2)

    pool = Pool()
    compiled = nts.jit(lambda x: pool(x))
    assert compiled(np.arange(4.0)[None]).tolist() == [[0.5, 2.5]]
    pool.kernel_size[0] = 1
    assert compiled(np.arange(4.0)[None]).tolist() == [[0, 2]]
