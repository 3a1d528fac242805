"""With PyTorch's weights loaded, outputs, gradients and buffers are PyTorch's."""

import inspect

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import nn
from autograd_nts.core.trees import flatten, map_leaves

torch = pytest.importorskip("torch")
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


ACTIVATIONS = [
    "ELU", "GELU", "Hardtanh", "LeakyReLU", "LogSigmoid", "Mish", "PReLU", "ReLU", "ReLU6", "SiLU",
    "Sigmoid", "Softplus", "Tanh",
]  # fmt: skip
CASES = [
    *(case(lambda nn, name=name: getattr(nn, name)(), 4 * x(2, 5)) for name in ACTIVATIONS),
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
]


def outcome(library, layer, args, kwargs, run=lambda f: f):
    """The results, the gradients of inputs and parameters, and the state afterwards."""
    made = {}

    def tensor(array):
        if id(array) not in made:
            made[id(array)] = library.tensor(array, requires_grad=array.dtype.kind == "f")
        return made[id(array)]

    args, kwargs = map_leaves(
        lambda a: tensor(a) if isinstance(a, np.ndarray) else a, (args, kwargs)
    )

    @run
    def both_passes():
        results = flatten(layer(*args, **kwargs))[0]
        sum(library.sin(each + 1).sum() for each in results).backward()
        return results

    results = both_passes()
    gradients = [each.grad for each in (*made.values(), *layer.parameters())]
    everything = (*results, *gradients, *layer.state_dict().values())
    return [None if each is None else each.detach().numpy() for each in everything]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("build", "args", "kwargs"), CASES)
def test_a_layer_matches(build, args, kwargs, run):
    torch.manual_seed(0)
    theirs, ours = build(torch.nn).double(), build(nn).double()
    with torch.no_grad():
        for each in theirs.parameters():
            each += 0.1 * torch.randn_like(each)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({name: each.numpy() for name, each in theirs.state_dict().items()})
    found, expected = outcome(nts, ours, args, kwargs, run), outcome(torch, theirs, args, kwargs)
    for a, b in zip(found, expected, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-10, strict=True)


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


@pytest.mark.parametrize("path", ["nn", "nn.functional", "nn.init", "optim", "optim.lr_scheduler"])
def test_arguments_have_the_same_order_and_defaults(path):
    ours, theirs, differing = nts, torch, []
    for name in path.split("."):
        ours, theirs = getattr(ours, name), getattr(theirs, name)
    for name in ours.__all__:
        pair = getattr(ours, name), getattr(theirs, name, None)
        if inspect.isfunction(pair[1]) or inspect.isclass(pair[1]):
            for (a, default), (b, other) in zip(*map(positional, pair), strict=False):
                if b == "size_average":  # deprecated there, and absent here
                    break
                renamed = a != b and b != "input"  # `nts.gelu` and its kin have their own word
                if renamed or not (default == other or other is None or callable(other)):
                    differing.append((name, a, b))
    assert differing == []
