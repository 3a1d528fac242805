"""Extreme values, random layers, traced lengths, and misuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn
from autograd_nts.nn import functional as F
from autograd_nts.nn.utils import rnn

X = np.random.default_rng(0).normal(size=(2, 3, 4, 4))


def test_a_cosine_is_at_most_one():
    a = np.random.default_rng(0).normal(size=(2000, 7)).astype("f4")
    assert F.cosine_similarity(a, a).max() == 1 and F.cosine_similarity(a, -a).min() == -1


@pytest.mark.parametrize(("dtype", "unit"), [("f2", 1.6e4), ("f4", 8e37), ("f8", 4e307)])
def test_vectors_whose_lengths_overflow_have_directions(dtype, unit):
    a = (np.array([[3, 4], [0, 0]]) * unit).astype(dtype)
    assert_allclose(F.normalize(a), np.array([[0.6, 0.8], [0, 0]], dtype), 1e-3, strict=True)
    assert_allclose(F.cosine_similarity(a, a[:, ::-1]), [0.96, 0], 1e-3)


def test_squares_that_overflow_spoil_no_layer():
    a = np.array([[[3e25, 4e25]]], "f4")
    assert_allclose(F.lp_pool1d(a, 2, 2), [[[5e25]]], 1e-6)
    assert_allclose(F.local_response_norm(a, 1, 1.0, 0.5), [[[1, 1]]], 1e-6)
    assert_allclose(F.pairwise_distance(a, 0 * a), [[5e25]], 1e-6)
    slope = nts.grad(lambda a: F.normalize(a, dim=-1)[0, 0, 0])(a)
    assert_allclose(slope, [[[16 / 125e25, -12 / 125e25]]], 1e-5)


def test_a_circle_is_what_is_left_after_the_cut():
    assert F.pad([[[0, 1, 2, 3, 4]]], (2, -1), "circular").tolist() == [[[2, 3, 0, 1, 2, 3]]]


@pytest.mark.parametrize("size", [16, 11])
@pytest.mark.parametrize("mode", ["linear", "area"])
def test_a_nan_spreads_only_to_its_neighbours(mode, size):
    x = np.where(np.arange(8 + 29 * (size == 11)) == 0, np.nan, 1.0)[None, None]
    assert_allclose(F.interpolate(x, size, mode=mode)[..., 3:], 1)


def test_images_keep_their_layout():
    model = nn.Sequential(
        *(nn.ConvTranspose2d(3, 8, 3, 2), nn.InstanceNorm2d(8), nn.PixelShuffle(2)),
        *(
            nn.ReflectionPad2d((1, 0, 2, 1)),
            nn.Upsample(7, mode="bilinear"),
            nn.AdaptiveMaxPool2d(3),
        ),
    )
    found = model(nts.tensor(X).to_layout("nhwc"))
    assert found.layout is nts.Layout.NHWC
    assert_allclose(found.to_layout("any").numpy(), model(X).numpy(), atol=1e-5)


def test_random_layers_have_their_distributions(run):
    x = np.random.default_rng(0).normal(size=(100, 200, 2))
    alpha, channels, slopes, picks = run(
        lambda x: (
            nn.AlphaDropout(0.3)(x),
            nn.Dropout1d(0.25)(x) != 0,
            nn.RReLU(0.2, 0.4)(-abs(x)) / -abs(x),
            F.gumbel_softmax(0 * x + np.log([1, 3]), hard=True),
        )
    )(x)
    assert (channels[..., 0] == channels[..., 1]).all() and {*picks.numpy().flat} == {0, 1}
    found = (
        alpha.mean(),
        alpha.std(),
        channels.mean(),
        slopes.min(),
        slopes.max(),
        picks[..., 1].mean(),
    )
    assert_allclose([each.item() for each in found], [0, 1, 0.75, 0.2, 0.4, 0.75], atol=0.02)


def test_an_activation_in_place_changes_its_input():
    x = nts.tensor([-1.0, 2.0], requires_grad=True)
    y = x * 3
    assert F.relu_(y) is y and y.tolist() == [0, 6]
    y.sum().backward()
    assert x.grad.tolist() == [0, 3]


def test_packed_sequences_of_any_lengths_share_one_trace():
    layer, x = nn.GRU(4, 2, bidirectional=True, batch_first=True, dtype=float), X[0]

    @nts.jit
    def call(x, lengths):
        y, h = layer(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return rnn.pad_packed_sequence(y, True, total_length=4)[0], h

    for lengths in ([2, 4, 1], [3, 1, 3]):
        y, h = call(
            np.where(np.arange(4)[:, None] < np.c_[lengths][..., None], x, np.nan),
            np.array(lengths),
        )
        alone = [layer(row[:n]) for row, n in zip(x, lengths, strict=True)]
        assert_allclose(
            y[:, : max(lengths)].numpy(), rnn.pad_sequence([a for a, _ in alone], True).numpy()
        )
        assert_allclose(h.numpy(), np.stack([b.numpy() for _, b in alone], 1))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_compiled_recurrent_layer_does_not_grow_with_the_length(kind):
    layer = kind(4, 2, bidirectional=True, dtype=float)

    def loss(params, x):
        packed = rnn.pack_padded_sequence(x, [len(x), 3])
        return rnn.pad_packed_sequence(nn.functional_call(layer, params, packed)[0])[0].sum()

    params, x = layer.state_dict(), np.resize(X, (300, 2, 4))
    assert len(nts.make_graph(loss, params, x)) == len(nts.make_graph(loss, params, x[:12]))
    found, expected = (f(params, x[:12]) for f in (nts.jit(nts.grad(loss)), nts.grad(loss)))
    for name in params:
        assert_allclose(found[name], expected[name])


def test_a_packed_sequence_is_rebuilt_from_its_parts():
    packed = rnn.pack_sequence([[1], [2, 3, 4], [5, 6]], enforce_sorted=False)
    assert [x.tolist() for x in packed] == [[2, 5, 1, 3, 6, 4], [3, 2, 1], [1, 2, 0], [2, 0, 1]]
    doubled = rnn.PackedSequence(2 * packed.data, *packed[1:])
    assert [x.tolist() for x in rnn.unpack_sequence(doubled)] == [[2], [4, 6, 8], [10, 12]]
    assert rnn.pad_sequence([[1], [2, 3]], True, 9, "left").tolist() == [[9, 1], [2, 3]]


def test_ctc_counts_alignments_and_has_the_true_gradient():
    logs = np.log(np.full((3, 2), 0.5))
    # Of 8 paths, 6 spell one label, 1 spells it twice, and none three times.
    losses = [F.ctc_loss(logs, [1, 1, 1], 3, n, reduction="sum").item() for n in (1, 2, 3)]
    assert_allclose(losses, [np.log(8 / 6), np.log(8), np.inf])
    assert nts.grad(F.ctc_loss)(logs, np.array([1, 1]), 3, 2).tolist() == [
        [0, -0.5],
        [-0.5, 0],
        [0, -0.5],
    ]


def test_groups_of_products():
    a, b = X[0, 0], X[1, :2]
    assert_allclose(F.grouped_mm(a, b, offs=[1, 3]), np.r_[a[:1] @ b[0], a[1:3] @ b[1], 0 * a[:1]])
    assert_allclose(F.grouped_mm(b, a, offs=[1, 4]), np.c_[b[0] @ a[:, :1], b[1] @ a[:, 1:]])
    assert_allclose(F.grouped_mm(a, a, offs=[1, 4]).sum(0), a @ a)


def test_dirac_weights_pass_images_on_and_normalisation_folds_into_them():
    conv, norm = (
        nn.Conv2d(3, 3, 3, padding=1, bias=False, dtype=float),
        nn.BatchNorm2d(3, dtype=float),
    )
    nn.init.dirac_(conv.weight)
    assert_allclose(conv(X).numpy(), X)
    norm(2 * X + 1)
    fused = nn.utils.fuse_conv_bn_eval(conv.eval(), norm.eval())
    assert_allclose(fused(X).numpy(), norm(X).numpy())
    assert (nn.init.sparse_(nts.zeros((10, 3)), 0.25) == 0).sum(0).tolist() == [3, 3, 3]


def test_a_buffer_registers_itself():
    model = nn.Module()
    model.kept, model.scratch = nn.Buffer([1.0]), nn.Buffer([2.0], persistent=False)
    assert list(model.state_dict()) == ["kept"] and model.get_buffer("scratch").item() == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.ConvTranspose2d(2, 2, 3)(X), r"3 channels do not fit"),
        (lambda: nn.ConvTranspose2d(3, 2, 3, output_padding=1)(X), "smaller than the stride"),
        (lambda: nn.ConvTranspose2d(3, 2, 3, 2)(X, (11, 9)), "output_size"),
        (lambda: nn.Conv3d(1, 1, (2, 2)), "kernel_size must be one number or 3"),
        (lambda: F.interpolate(X, 3, mode="linear"), r"takes \(N, C\) and 1 more"),
        (lambda: F.interpolate(X, 3, 2), "either size or scale_factor"),
        (lambda: F.interpolate(X, scale_factor=0.1), "cannot resize"),
        (lambda: F.grid_sample(X, X), r"a grid of \(N, \.\.\., 2\)"),
        (lambda: F.pixel_shuffle(X, 2), "squares of 2"),
        (lambda: F.fold(X[0], 4, 2), "9 windows"),
        (lambda: F.pad(X, (-3, -2)), "cuts more"),
        (lambda: F.max_unpool1d(X[0], np.full((3, 4, 4), 8), 2), "index 8 is out of range"),
        (lambda: F.embedding_bag([0, 1], X[0, 0], [1]), "must start at 0"),
        (lambda: F.embedding([9], X[0, 0], max_norm=1), "label 9"),
        (lambda: F.soft_margin_loss(np.ones((3, 1)), np.ones(3)), "reshape it"),
        (lambda: F.gaussian_nll_loss([0.0], [0.0], [-1.0]), "negative"),
        (lambda: F.ctc_loss(X[0, 0], [1], 5, 1), "input_lengths must be from 0 to 4, not 5"),
        (lambda: F.ctc_loss(X[0, 0], [4], 4, 1), "label 4"),
        (lambda: rnn.pack_padded_sequence(X[0], [1, 2, 1, 1]), "enforce_sorted=False"),
        (lambda: rnn.pack_padded_sequence(X[0], [4, 2, 1, 1]), "from 1 to 3, not 4"),
        (lambda: nn.utils.weight_norm(nn.ReLU()), "no such tensor"),
    ],
)
def test_misuse_names_the_cause_and_the_line(call, message):
    with pytest.raises((ValueError, IndexError), match=f"(?s){message}.*test_edges.py"):
        call()
