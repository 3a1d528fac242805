"""With PyTorch's weights loaded, outputs, gradients and buffers are PyTorch's."""

import inspect
import re
from functools import partial
from operator import attrgetter

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import nn
from autograd_nts.core.trees import flatten, map_leaves

from ..sweeps import sampled

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
RANDOM = np.random.default_rng(0)


def x(*shape):
    return RANDOM.normal(size=shape)


def case(build, *args, **kwargs):
    """`build` takes either library's `nn`."""
    return pytest.param(build, args, kwargs, id=type(build(nn)).__name__)


LATER = np.triu(np.ones((4, 4), bool), 1)
PADDING = np.array([[False, False, False, True], [False, False, True, True]])
LABELS, CHANCES = np.array([[2, 0], [-100, 1]]), RANDOM.uniform(0.1, 0.9, (2, 3))
BLOCK = {"d_model": 6, "nhead": 2, "dim_feedforward": 5, "dropout": 0.0}
SEQUENCE = x(4, 2, 6)


def weights(nn):
    return (torch.tensor if nn is torch.nn else np.array)([0.5, 1.0, 2.0])


def layer(name, *settings, **named):
    """`layer("Linear", 3, 4)(x)` is the case of that layer on that input."""
    return partial(case, lambda nn: getattr(nn, name)(*settings, **named))


def function(call):
    """Likewise for `call(functional, *inputs)`."""

    def build(nn):
        return type("Function", (nn.Module,), {"forward": lambda _, *x: call(nn.functional, *x)})()

    return partial(case, build)


def packed(kind, lengths, **packing):
    def build(nn):
        class Packed(nn.Module):
            def __init__(self):
                super().__init__()
                self.rnn = getattr(nn, kind)(3, 2, 2, bidirectional=True)

            def forward(self, x, *hx):
                rnn = nn.utils.rnn
                y, state = self.rnn(rnn.pack_padded_sequence(x, lengths, **packing), *hx)
                return *y, state, *rnn.pad_packed_sequence(y, True, -1.0)

        return Packed()

    return partial(case, build)


def ctc(f, logits, *rest, **settings):
    """PyTorch's gradient is that of the logits, so it is right only after `log_softmax`."""
    return f.ctc_loss(f.log_softmax(logits, -1), *rest, **settings)


ACTIVATIONS = [
    "CELU", "ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU",
    "LogSigmoid", "Mish", "PReLU", "ReLU", "ReLU6", "SELU", "SiLU", "Sigmoid", "Softplus",
    "Softshrink", "Softsign", "Tanh", "Tanhshrink",
]  # fmt: skip
SIGNS, WORDS, STARTS = np.array([1, -1, -1]), np.array([1, 0, 3, 3, 2, 1]), np.array([0, 2, 2, 5])
SPOKEN = np.array([[1, 1, 2], [3, 2, 0], [2, 2, 2]])
CASES = [
    *(case(lambda nn, name=name: getattr(nn, name)(), 4 * x(2, 6)) for name in ACTIVATIONS),
    case(lambda nn: nn.Sequential(nn.Softmax(0), nn.LogSoftmax(1), nn.PReLU(3)), x(2, 3, 2)),
    case(
        lambda nn: nn.Sequential(nn.Flatten(), nn.Linear(6, 4), nn.Unflatten(1, (2, 2))), x(2, 3, 2)
    ),
    case(lambda nn: nn.Embedding(4, 3, padding_idx=-1), np.array([[0, 3], [0, 1]])),
    case(lambda nn: nn.Conv1d(4, 2, 3, 2, 1, 2, groups=2), x(2, 4, 9)),
    case(lambda nn: nn.Conv1d(2, 3, 3, padding="same", padding_mode="circular"), x(2, 5)),
    case(lambda nn: nn.Conv2d(2, 3, (3, 2), (1, 2), 1, bias=False), x(2, 2, 5, 4)),
    case(lambda nn: nn.Conv2d(2, 3, 3, padding=(1, 2), padding_mode="reflect"), x(2, 4, 4)),
    case(lambda nn: nn.Sequential(nn.MaxPool1d(3, 2, 1), nn.AvgPool1d(2)), x(2, 2, 9)),
    case(lambda nn: nn.Sequential(nn.MaxPool2d(2), nn.AvgPool2d(2, 1, 1)), x(2, 2, 5, 4)),
    case(lambda nn: nn.MaxPool2d(3, 2, 1, ceil_mode=True), x(1, 2, 6, 5)),
    case(lambda nn: nn.MaxPool2d((3, 2), (2, 1), 1, (2, 3), ceil_mode=True), x(1, 2, 8, 5)),
    case(lambda nn: nn.MaxPool1d(2, 3, 1, 2, ceil_mode=True), x(2, 8)),
    case(lambda nn: nn.MaxPool1d(2, 2, 1, ceil_mode=True), x(2, 5)),
    case(lambda nn: nn.AvgPool2d(3, 2, 1, ceil_mode=True), x(1, 2, 6, 5)),
    case(lambda nn: nn.AvgPool1d(3, 2, 1, count_include_pad=False), x(2, 6)),
    case(lambda nn: nn.AdaptiveAvgPool2d((3, None)), x(2, 2, 5, 4)),
    case(lambda nn: nn.AdaptiveAvgPool1d(2), x(2, 2, 6)),
    case(lambda nn: nn.LayerNorm((3, 4)), x(2, 3, 4)),
    case(lambda nn: nn.RMSNorm(4), x(2, 3, 4)),
    case(lambda nn: nn.GroupNorm(2, 4), x(2, 4, 3)),
    case(lambda nn: nn.BatchNorm1d(3, momentum=None), x(5, 3)),
    case(lambda nn: nn.BatchNorm1d(3, affine=False, track_running_stats=False), x(2, 3, 4)),
    case(lambda nn: nn.BatchNorm2d(3), x(2, 3, 2, 2)),
    case(lambda nn: nn.BatchNorm2d(3).eval(), x(2, 3, 2, 2)),
    case(lambda nn: nn.RNN(3, 4, 2, "relu", bidirectional=True), x(3, 2, 3), x(4, 2, 4)),
    case(lambda nn: nn.GRU(3, 4, 2, batch_first=True), x(2, 3, 3)),
    case(lambda nn: nn.GRU(3, 4, bias=False), x(3, 3), x(1, 4)),
    case(lambda nn: nn.LSTM(3, 4, 2, bidirectional=True), x(3, 2, 3), (x(4, 2, 4), x(4, 2, 4))),
    case(lambda nn: nn.LSTM(3, 4, 2, proj_size=2), x(3, 2, 3)),
    case(lambda nn: nn.RNNCell(3, 4), x(3)),
    case(lambda nn: nn.GRUCell(3, 4), x(2, 3), x(2, 4)),
    case(lambda nn: nn.LSTMCell(3, 4), x(2, 3), (x(2, 4), x(2, 4))),
    case(lambda nn: nn.MultiheadAttention(6, 2), *[SEQUENCE] * 3, PADDING, attn_mask=LATER),
    case(lambda nn: nn.MultiheadAttention(6, 3, bias=False), x(3, 6), x(4, 6), x(4, 6), PADDING[0]),
    case(
        lambda nn: nn.MultiheadAttention(6, 2, 0, True, True, True, 3, 5, batch_first=True),
        *(x(2, 3, 6), x(2, 4, 3), x(2, 4, 5)),
        attn_mask=x(4, 3, 4),
        average_attn_weights=False,
    ),
    case(lambda nn: nn.TransformerEncoderLayer(**BLOCK), SEQUENCE, LATER, PADDING),
    case(
        lambda nn: nn.TransformerDecoderLayer(
            **BLOCK, activation="gelu", norm_first=True, batch_first=True, bias=False
        ),
        *(x(2, 4, 6), x(2, 4, 6), LATER),
        memory_key_padding_mask=PADDING,
        tgt_is_causal=True,
    ),
    case(
        lambda nn: nn.Transformer(num_encoder_layers=2, num_decoder_layers=1, **BLOCK),
        *(SEQUENCE, x(4, 2, 6)),
        tgt_mask=LATER,
    ),
    case(lambda nn: nn.CrossEntropyLoss(weights(nn), label_smoothing=0.1), x(2, 3, 2), LABELS),
    case(lambda nn: nn.CrossEntropyLoss(weights(nn), label_smoothing=0.1), x(2, 3), CHANCES),
    case(lambda nn: nn.CrossEntropyLoss(reduction="none"), x(3), np.array(1)),
    case(lambda nn: nn.NLLLoss(weights(nn)), x(2, 3, 2), LABELS),
    case(lambda nn: nn.MSELoss(reduction="sum"), x(2, 3), x(2, 3)),
    case(lambda nn: nn.L1Loss(), x(2, 3), x(2, 3)),
    case(lambda nn: nn.HuberLoss(delta=0.7), x(2, 3), x(2, 3)),
    case(lambda nn: nn.SmoothL1Loss(beta=0.7), x(2, 3), x(2, 3)),
    case(lambda nn: nn.KLDivLoss(reduction="batchmean"), x(2, 3), CHANCES),
    case(lambda nn: nn.BCELoss(weights(nn)), CHANCES[::-1].copy(), CHANCES),
    case(lambda nn: nn.BCEWithLogitsLoss(pos_weight=weights(nn)), x(2, 3), CHANCES),
    layer("CELU", -0.5)(x(5)),
    layer("Threshold", 0.1, 5.0)(x(5)),
    layer("Softmin", 0)(x(3, 2)),
    layer("Softmax2d")(x(2, 3, 2, 2)),
    case(lambda nn: nn.Sequential(nn.RReLU(), nn.AlphaDropout(), nn.Dropout1d()).eval(), x(2, 5)),
    layer("Bilinear", 3, 2, 4)(x(2, 2, 3), x(2, 2, 2)),
    layer("EmbeddingBag", 4, 3)(WORDS, STARTS),
    layer("EmbeddingBag", 4, 3, mode="max", padding_idx=2)(WORDS, STARTS),
    layer("EmbeddingBag", 4, 3, mode="sum", include_last_offset=True)(WORDS[:5], STARTS, x(5)),
    layer("Conv3d", 2, 4, (2, 3, 2), (1, 2, 1), 1, groups=2)(x(2, 2, 3, 4, 3)),
    layer("Conv3d", 1, 2, 2, padding="same", padding_mode="replicate")(x(1, 3, 3, 3)),
    layer("ConvTranspose1d", 2, 3, 3, 2, 1, 1)(x(2, 4)),
    layer("ConvTranspose2d", 2, 16, 4, 2, 1)(x(2, 2, 3, 4)),
    layer("ConvTranspose2d", 4, 2, (3, 2), 3, groups=2)(x(1, 4, 2, 2), output_size=[7, 7]),
    layer("ConvTranspose3d", 2, 3, 2, 2, bias=False, dilation=2)(x(1, 2, 2, 3, 2)),
    layer("MaxPool3d", 2, 1, 1, 1, True)(x(2, 3, 3, 3)),
    layer("AvgPool3d", 3, 2, 1, True, False)(x(1, 2, 4, 5, 4)),
    layer("AvgPool2d", 3, 2, 1, True, divisor_override=2)(x(1, 2, 4, 5)),
    layer("LPPool1d", 2, 3, 2, True)(x(2, 2, 6)),
    layer("LPPool3d", 1.5, 2)(abs(x(1, 2, 2, 4, 2))),
    layer("AdaptiveAvgPool3d", (2, 3, 1))(x(1, 2, 5, 2, 3)),
    layer("AdaptiveMaxPool1d", 3, True)(x(2, 6)),
    layer("AdaptiveMaxPool2d", (3, 4), True)(x(2, 2, 5, 3)),
    layer("AdaptiveMaxPool3d", (2, None, 1))(x(1, 2, 3, 2, 3)),
    function(lambda f, a, u: f.fractional_max_pool2d(a, (2, 3), (3, 4), None, True, u.detach()))(
        x(2, 2, 7, 9), RANDOM.random((2, 2, 2))
    ),
    function(lambda f, a, u: f.fractional_max_pool3d(a, 2, None, 0.6, True, u.detach()))(
        x(1, 2, 7, 6, 9), RANDOM.random((1, 2, 3))
    ),
    function(lambda f, a: f.max_unpool1d(*f.max_pool1d_with_indices(a, 2), 2))(x(2, 6)),
    function(lambda f, a: f.max_unpool2d(*f.max_pool2d_with_indices(a, 2), 2, None, 0, a.shape))(
        x(2, 2, 5, 4)
    ),
    layer("BatchNorm3d", 2, bias=False)(x(2, 2, 2, 1, 3)),
    layer("InstanceNorm1d", 3)(x(3, 4)),
    layer("InstanceNorm2d", 3, affine=True, track_running_stats=True)(x(2, 3, 2, 2)),
    case(lambda nn: nn.InstanceNorm3d(2, track_running_stats=True).eval(), x(2, 2, 2, 1, 2)),
    layer("LocalResponseNorm", 4, 0.5)(x(2, 5, 2)),
    layer("ZeroPad1d", (1, -1))(x(2, 3)),
    layer("ConstantPad3d", 1, 2.5)(x(1, 2, 2, 1)),
    layer("ReflectionPad2d", (2, 0, 1, 1))(x(1, 2, 3, 3)),
    layer("ReplicationPad3d", 1)(x(1, 1, 2, 2, 2)),
    layer("CircularPad2d", (2, -1, 0, 1))(x(1, 2, 3, 5)),
    layer("Upsample", scale_factor=2)(x(1, 2, 2, 3)),
    layer("Upsample", (3, 5, 2), mode="trilinear")(x(1, 2, 2, 3, 4)),
    layer("UpsamplingBilinear2d", scale_factor=2)(x(1, 2, 3, 4)),
    layer("UpsamplingNearest2d", 5)(x(1, 2, 3, 4)),
    layer("PixelShuffle", 2)(x(2, 8, 2, 3)),
    layer("PixelUnshuffle", 2)(x(3, 4, 2)),
    layer("ChannelShuffle", 2)(x(2, 6, 2)),
    layer("Unfold", (2, 3), 2, 1, (1, 2))(x(2, 2, 4, 5)),
    layer("Fold", (4, 5), 2, 1, 1, 2)(x(8, 9)),
    function(lambda f, a, t: f.grid_sample(a, f.affine_grid(t, (2, 2, 3, 4))))(
        x(2, 2, 3, 3), x(2, 2, 3)
    ),
    function(lambda f, t: f.affine_grid(t, (2, 1, 2, 1, 3), True))(x(2, 3, 4)),
    function(lambda f, *a: f.conv_tbc(*a, 1))(x(4, 2, 3), x(2, 3, 2), x(2)),
    layer("CosineSimilarity", -1)(x(2, 3), x(1, 3)),
    layer("PairwiseDistance", 1.5, keepdim=True)(x(2, 3), x(3)),
    function(lambda f, a: f.pdist(a))(x(4, 3)),
    function(lambda f, a, b, w: (f.mse_loss(a, b, weight=w), f.huber_loss(a, b, weight=w)))(
        x(2, 3), x(2, 3), CHANCES
    ),
    layer("PoissonNLLLoss", False, True)(CHANCES, 4 * CHANCES[::-1]),
    layer("PoissonNLLLoss", reduction="none")(x(2, 3), CHANCES),
    layer("GaussianNLLLoss", full=True, eps=0.5)(x(2, 3), x(2, 3), np.array([0.2, 1.5])),
    layer("SoftMarginLoss")(x(3), SIGNS),
    layer("MultiLabelSoftMarginLoss", reduction="sum")(x(2, 3), CHANCES),
    layer("HingeEmbeddingLoss", 0.5)(x(2, 3), SIGNS),
    layer("MarginRankingLoss", 0.5)(x(3), x(3), SIGNS),
    layer("CosineEmbeddingLoss", -0.5)(x(3, 4), x(3, 4), SIGNS),
    layer("TripletMarginLoss", 2.0, 3, swap=True)(x(4, 3), x(4, 3), x(4, 3)),
    layer("TripletMarginWithDistanceLoss", distance_function=lambda a, b: (a * b).sum(-1))(
        x(4, 3), x(4, 3), x(4, 3)
    ),
    case(lambda nn: nn.MultiMarginLoss(2, 0.7, weights(nn)), x(2, 3), np.array([2, 0])),
    layer("MultiLabelMarginLoss")(x(2, 4), np.array([[3, 0, -1, 1], [1, 1, 2, -1]])),
    layer("LinearCrossEntropyLoss", 4, 3, out_features=(2,), bias=True)(x(2, 4), LABELS),
    layer("AdaptiveLogSoftmaxWithLoss", 8, 7, [2, 3], 2.0)(x(6, 8), 2 * WORDS),
    function(lambda f, *a: ctc(f, *a, zero_infinity=True))(
        x(5, 3, 4), SPOKEN, np.array([5, 3, 4]), np.array([3, 2, 3])
    ),
    function(lambda f, *a: ctc(f, *a, (4, 2, 4), (2, 0, 1), 3, "none"))(x(4, 3, 4), SPOKEN[0]),
    layer("RNN", 3, 2)(x(10, 3)),
    packed("LSTM", [10, 9, 2])(x(11, 3, 3)),
    packed("LSTM", [4, 2, 1])(x(5, 3, 3)),
    packed("GRU", [2, 4, 3], batch_first=True, enforce_sorted=False)(x(3, 4, 3), x(4, 3, 2)),
    function(
        lambda f, q, w, out, k: f.multi_head_attention_forward(
            q, q, q, 6, 2, w, None, None, None, False, 0.0, out, None, static_k=k, static_v=2 * k
        )
    )(SEQUENCE, x(18, 6), x(6, 6), x(4, 3, 3)),
    case(lambda nn: nn.utils.weight_norm(nn.GRU(3, 2), "weight_hh_l0", None), x(2, 3)),
    case(lambda nn: nn.utils.spectral_norm(nn.ConvTranspose2d(2, 3, 2)), x(2, 2, 2)),
    case(lambda nn: nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4), "weight", 2), x(3)),
]
# These give no true derivative, on purpose, so a second one means nothing.
FIRST_ORDER = [
    layer("Embedding", 4, 3, 0, 1.0, 1.5, True)(WORDS),
    layer("EmbeddingBag", 4, 3, 1.0, padding_idx=1)(WORDS.reshape(2, 3)),
]
# PyTorch's second derivatives of these fail its own gradgradcheck.
WEIGHT_NORMS = [
    case(lambda nn: nn.utils.weight_norm(nn.Conv1d(2, 3, 2)), x(2, 4)),
    case(lambda nn: nn.utils.parametrizations.weight_norm(nn.Linear(3, 2), dim=1), x(2, 3)),
]
EVERY_CASE = CASES + FIRST_ORDER + WEIGHT_NORMS


def outcome(library, layer, args, kwargs, run=lambda f: f, second=False):
    """The results, the gradients of inputs and parameters, and the state afterwards.

    With `second`, the gradients are those of a function of the first ones.
    """
    made = {}

    def tensor(array):
        if id(array) not in made:
            made[id(array)] = library.tensor(array, requires_grad=array.dtype.kind == "f")
        return made[id(array)]

    args, kwargs = map_leaves(
        lambda a: tensor(a) if isinstance(a, np.ndarray) else a, (args, kwargs)
    )

    def total(tensors):
        return sum(library.sin(x + 1).sum() for x in tensors if "float" in str(x.dtype))

    @run
    def both_passes():
        results = flatten(layer(*args, **kwargs))[0]
        total(results).backward(create_graph=second)
        if second:
            leaves = [*made.values(), *layer.parameters()]
            slopes = [each.grad for each in leaves if each.grad is not None]
            for each in leaves:
                each.grad = None
            total(slopes).backward()
        return results

    results = both_passes()
    gradients = [each.grad for each in (*made.values(), *layer.parameters())]
    everything = (*results, *gradients, *layer.state_dict().values())
    return [None if each is None else each.detach().numpy() for each in everything]


def twins(build):
    torch.manual_seed(0)
    theirs, ours = build(torch.nn).double(), build(nn).double()
    with torch.no_grad():
        for each in theirs.parameters():
            each += 0.1 * torch.randn_like(each)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def assert_same(found, expected, tolerance=1e-8):
    for a, b in zip(found, expected, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance / 100, strict=True)


def compare(build, args, kwargs, run=lambda f: f):
    ours, theirs = twins(build)
    tolerance = 1e-7 if isinstance(ours, nn.Hardsigmoid) else 1e-8  # PyTorch's 1/6 is a float32
    found, expected = outcome(nts, ours, args, kwargs, run), outcome(torch, theirs, args, kwargs)
    assert_same(found, expected, tolerance)


@pytest.mark.parametrize(("build", "args", "kwargs"), sampled(EVERY_CASE, 3))
def test_a_layer_matches(build, args, kwargs):
    compare(build, args, kwargs)


@pytest.mark.parametrize(("build", "args", "kwargs"), sampled(EVERY_CASE, 3, 1))
def test_a_compiled_layer_matches(build, args, kwargs):
    compare(build, args, kwargs, nts.jit)


@pytest.mark.parametrize(("build", "args", "kwargs"), sampled(WEIGHT_NORMS, 2, 1))
def test_second_derivatives_match_finite_differences(build, args, kwargs):
    names = list(state := (ours := twins(build)[0]).state_dict())

    def call(*tensors):
        weights = dict(zip(names, tensors[len(args) :], strict=True))
        return nn.functional_call(ours, weights, *tensors[: len(args)], **kwargs)

    assert nts.gradcheck(call, *args, *state.values())


@pytest.mark.parametrize(("build", "args", "kwargs"), sampled(CASES, 20, 7))
def test_second_derivatives_match(build, args, kwargs):
    ours, theirs = twins(build)
    try:
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            expected = outcome(torch, theirs, args, kwargs, second=True)
    except RuntimeError:  # PyTorch has none for this layer
        test_second_derivatives_match_finite_differences(build, args, kwargs)
    else:
        assert_same(outcome(nts, ours, args, kwargs, nts.jit, second=True), expected, 1e-7)


@pytest.mark.parametrize(
    "call",
    [
        lambda f, a: f.pad(a, (1, -1, 2, 0), value=3.0),
        lambda f, a: f.pad(a, (2, 1), "reflect"),
        lambda f, a: f.pad(a, (0, 2, 1, 1), "replicate"),
        lambda f, a: f.normalize(a, 1.5),
        lambda f, a: f.cosine_similarity(a, a[:1] + 1, -1),
    ],
)
def test_a_function_matches(call):
    a = x(2, 3, 4)
    expected = call(torch.nn.functional, torch.tensor(a)).numpy()
    np.testing.assert_allclose(call(nn.functional, a).numpy(), expected, strict=True)


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]


MODULES = [
    *("nn", "nn.functional", "nn.init", "nn.utils", "nn.utils.rnn", "nn.utils.parametrize"),
    *("nn.utils.parametrizations", "optim", "optim.lr_scheduler", "optim.swa_utils"),
]
LEFT_OUT = re.compile(
    "Lazy.*|Uninitialized.*|skip_init"  # lazy
    "|Container|NLLLoss2d|upsample.*|clip_grad_norm"  # deprecated
    "|DataParallel|SyncBatchNorm"  # for several devices
    "|scaled_(grouped_)?mm|convert_.*_memory_format|LinearCrossEntropyOptions"  # PyTorch's kernels
    "|.*torch_function.*|boolean_dispatch|assert_int_or_pair|swap_in.*|transfer_param.*|orthogonal"
    "|factory_kwargs|ScalingType|SwizzleType|Tensor"
)


@pytest.mark.parametrize("path", MODULES)
def test_no_name_is_missing(path):
    ours, theirs = map(attrgetter(path), (nts, torch))

    def is_own(name):
        member = getattr(theirs, name)
        is_old = hasattr(theirs, f"{name}_") and path == "nn.init"
        return callable(member) and member.__module__.startswith("torch") and not is_old

    names = [x for x in getattr(theirs, "__all__", dir(theirs)) if x[0] != "_" and is_own(x)]
    assert [x for x in names if x not in ours.__all__ and not LEFT_OUT.fullmatch(x)] == []


@pytest.mark.parametrize("path", MODULES)
def test_arguments_have_the_same_order_and_defaults(path):
    (ours, theirs), differing = map(attrgetter(path), (nts, torch)), []
    for name in {*ours.__all__} - {"RNNBase", "RNNCellBase"}:
        pair = getattr(ours, name), getattr(theirs, name, None)
        if inspect.isfunction(pair[1]) or inspect.isclass(pair[1]):
            for (a, default), (b, other) in zip(*map(positional, pair), strict=False):
                if b == "size_average":  # deprecated there, and absent here
                    break
                renamed = a != b and b != "input"  # `nts.gelu` and its kin have their own word
                if renamed or not (default == other or other is None or callable(other)):
                    differing.append((name, a, b))
    assert differing == []
