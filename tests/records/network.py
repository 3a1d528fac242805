"""The network functions. `basics` has relu, sigmoid, softmax and the plain cross-entropy."""

import numpy as np
from scipy import special

import autograd_nts as nts
from autograd_nts.nn import functional as F

from . import integers, normal, positive, record, uniform

M, ROW, CHANCES = normal(3, 4), normal(4), uniform(0.1, 0.9, 3, 4)
LABELS, CLASSES = integers(0, 4, 3), positive(4)
CUBIC = 0.044715, (2 / np.pi) ** 0.5
SEEN = np.array([[1, 0, 1], [0, 0, 0]], bool)


def standard(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def softplus(x):
    return np.logaddexp(x, 0)


def gelu_by_tanh(x):
    return x / 2 * (1 + np.tanh(CUBIC[1] * (x + CUBIC[0] * x**3)))


def yes_or_no(p, target):
    return -target * np.log(p) - (1 - target) * np.log(1 - p)


def huber(error, delta):
    return np.where(abs(error) < delta, error**2 / 2, delta * (abs(error) - delta / 2)).mean()


def smoothed(x, labels, weight):
    target = 0.8 * np.eye(4, dtype=x.dtype)[labels] + 0.05
    return -(target * weight * special.log_softmax(x, 1)).sum() / weight[labels].sum()


def attend(q, k, v, seen):
    weights = np.exp(q @ k.mT / q.shape[-1] ** 0.5) * seen
    total = weights.sum(-1, keepdims=True)
    return weights / np.where(total == 0, 1, total) @ v


def gru(x, h, w_ih, w_hh):
    (xr, xz, xn), (hr, hz, hn) = np.split(x @ w_ih.T, 3, -1), np.split(h @ w_hh.T, 3, -1)
    z = special.expit(xz + hz)
    return (1 - z) * np.tanh(xn + special.expit(xr + hr) * hn) + z * h


def lstm(x, h, c, w_ih, w_hh):
    i, f, g, o = np.split(x @ w_ih.T + h @ w_hh.T, 4, -1)
    c = special.expit(f) * c + special.expit(i) * np.tanh(g)
    return special.expit(o) * np.tanh(c), c


def cell(kind):
    layer = kind(3, 2, bias=False)

    def function(x, *rest):
        *state, w_ih, w_hh = rest
        weights = {"weight_ih": w_ih, "weight_hh": w_hh}
        return nts.nn.functional_call(layer, weights, x, state if len(state) > 1 else state[0])

    return function


RECORDS = [
    record(
        "smooth activations",
        lambda x: (nts.softplus(x), nts.silu(x), nts.gelu(x), nts.gelu(x, "tanh")),
        ROW,
        reference=lambda x: (
            softplus(x),
            x * special.expit(x),
            x * special.ndtr(x),
            gelu_by_tanh(x),
        ),
    ),
    record(
        "glu and scaled softplus",
        lambda x: (F.glu(x), F.softplus(x, 2, 1)),
        M,
        reference=lambda x: (
            np.split(x, 2, 1)[0] * special.expit(np.split(x, 2, 1)[1]),
            np.where(x > 0.5, x, softplus(2 * x) / 2),
        ),
    ),
    record(
        "kinked activations",
        lambda x: (F.leaky_relu(x, 0.2), F.elu(x, 0.5), F.hardtanh(x, -0.4, 0.6)),
        M,
        reference=lambda x: (
            np.maximum(x, 0.2 * x),
            np.where(x > 0, x, 0.5 * np.expm1(x)),
            x.clip(-0.4, 0.6),
        ),
    ),
    record(
        "hard activations and directions",
        lambda x: (
            F.hardsigmoid(3 * x),
            F.hardswish(3 * x),
            F.normalize(x),
            F.cosine_similarity(x, x[0]),
        ),
        M,
        reference=lambda x: (
            gate := (x / 2 + 0.5).clip(0, 1),
            3 * x * gate,
            unit := x / np.linalg.norm(x, axis=1, keepdims=True),
            unit @ unit[0],
        ),
    ),
    record(
        "layer_norm", nts.layer_norm, M, ROW, ROW, reference=lambda x, w, b: standard(x, -1) * w + b
    ),
    record(
        "rms_norm",
        lambda x, w: nts.rms_norm(x, w, 0.1),
        *(M, ROW),
        reference=lambda x, w: w * x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.1),
    ),
    record(
        "batch_norm",
        lambda x, w: F.batch_norm(x, None, None, w, training=True),
        *(M, ROW),
        reference=lambda x, w: standard(x, 0) * w,
    ),
    record(
        "group_norm",
        lambda x: F.group_norm(x, 2),
        normal(2, 6),
        reference=lambda x: standard(x.reshape(2, 2, 3), 2).reshape(2, 6),
    ),
    record(
        "embedding and one_hot",
        lambda w, i: (nts.embedding(i, w), nts.one_hot(i, 4)),
        *(normal(4, 2), integers(0, 4, 2, 3)),
        reference=lambda w, i: (w[i], np.eye(4, dtype=int)[i]),
    ),
    record(
        "causal attention",
        lambda q, k, v: nts.scaled_dot_product_attention(q, k, v, is_causal=True),
        *[normal(2, 3, 2)] * 3,
        reference=lambda q, k, v: attend(q, k, v, np.tri(3, dtype=bool)),
    ),
    record(
        "attention with a hidden row",
        lambda q, k, v: nts.scaled_dot_product_attention(q, k, v, SEEN),
        *(normal(2, 2), normal(3, 2), normal(3, 2)),
        reference=lambda q, k, v: attend(q, k, v, SEEN),
    ),
    record(
        "distances",
        lambda x, y: (
            nts.mse_loss(x, y),
            nts.l1_loss(x, y, "sum"),
            nts.huber_loss(x, y, delta=0.8),
        ),
        *(ROW, ROW),
        reference=lambda x, y: (((x - y) ** 2).mean(), abs(x - y).sum(), huber(x - y, 0.8)),
    ),
    record(
        "binary_cross_entropy",
        lambda p, y: nts.binary_cross_entropy(p, y, reduction="none"),
        *(CHANCES, CHANCES),
        reference=yes_or_no,
    ),
    record(
        "binary_cross_entropy_with_logits",
        nts.binary_cross_entropy_with_logits,
        *(M, CHANCES),
        reference=lambda x, y: yes_or_no(special.expit(x), y).mean(),
    ),
    record(
        "kl_div",
        lambda x, p: F.kl_div(x, p, reduction="batchmean"),
        *(M, CHANCES),
        reference=lambda x, p: (p * (np.log(p) - x)).sum() / 3,
    ),
    record("nll_loss", F.nll_loss, M, LABELS, reference=lambda x, i: -x[range(3), i].mean()),
    record(
        "weighted and smoothed cross_entropy",
        lambda x, labels, weight: F.cross_entropy(x, labels, weight, label_smoothing=0.2),
        *(M, LABELS, CLASSES),
        reference=smoothed,
    ),
    record(
        "gru", cell(nts.nn.GRUCell), normal(3), normal(2), normal(6, 3), normal(6, 2), reference=gru
    ),
    record(
        "lstm",
        cell(nts.nn.LSTMCell),
        *(normal(3), normal(2), normal(2), normal(8, 3), normal(8, 2)),
        reference=lstm,
    ),
]
