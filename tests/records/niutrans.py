"""Each record's name starts with `niutrans.` and the function that it calls last."""

import numpy as np
import scipy.special as special

from autograd_nts import niutrans

from . import integers, normal, positive, record, uniform

M, CUBE, WIDE = normal(3, 4), normal(2, 3, 4), uniform(-9, 9, 3, 4)


def case(name, reference, *makers, call=None, **options):
    """`call` gets the function and the samples. Its default passes them on in order."""
    function = getattr(niutrans, name.split()[0])
    bound = (lambda *args: call(function, *args)) if call else function
    return record(f"niutrans.{name}", bound, *makers, reference=reference, **options)


def then(*rest, **named):
    return lambda function, *args: function(*args, *rest, **named)


def in_a_list(dim):
    return lambda function, *args: function(args, dim)


def descending(x, axis, count):
    order = np.argsort(-x, axis).take(range(count), axis)
    return np.take_along_axis(x, order, axis), order


def dropped(x):
    y = x * 1.5
    y.flat[[0, 5, 5, 11]] = 0
    return y


def with_zeros(random):
    return random.integers(-1, 2, size=(3, 4)).astype(float)


RECORDS = [
    case("negate", np.negative, M),
    *(case(name, getattr(np, name), M) for name in ("absolute", "exp", "square", "sin", "cos")),
    *(case(name, getattr(np, name), WIDE) for name in ("ceil", "floor", "sign", "round")),
    *(case(name, getattr(np, name), positive(3, 4)) for name in ("log", "sqrt")),
    case("tan", np.tan, uniform(-1, 1, 3, 4)),
    case("is_zero", lambda a: (a == 0).astype(a.dtype), with_zeros, differentiable=False),
    case("is_non_zero", lambda a: (a != 0).astype(a.dtype), with_zeros, differentiable=False),
    case("clip", lambda a: np.clip(a, -0.5, 0.7), M, call=then(-0.5, 0.7)),
    case("power", np.sqrt, positive(3, 4), call=then(0.5)),
    case("mod", lambda a: np.fmod(np.trunc(a), 3), WIDE, call=then(-3.7)),
    case("sum", lambda a, b: a + 0.5 * b, M, M, call=then(0.5)),
    case("sub", lambda a, b: a - 2 * b, M, M, call=then(beta=2)),
    case("multiply", np.multiply, M, M),
    case("div", np.divide, M, positive(3, 4)),
    case("max", np.maximum, M, M),
    case("min", np.minimum, M, M),
    case("sum_dim", lambda a, b: a + 2 * b[:, None], M, normal(3), call=then(0, 2)),
    case("sub_dim", lambda a, b: a - b, M, normal(4), call=then(-1)),
    case("multiply_dim", lambda a, b: a * b[:, None], M, normal(3), call=then(0)),
    case("div_dim", lambda a, b: a / b[:, None], M, positive(3), call=then(0)),
    case("sum_broadcast", lambda a, b: a + 3 * b, M, normal(3, 1), call=then(3)),
    case("multiply_broadcast", np.multiply, M, normal(1, 4)),
    case("mask", lambda a, m: np.where(m, a, -2), M, integers(0, 2, 3, 4), call=then(-2)),
    case(
        "matrix_mul",
        lambda a, b: 2 * np.einsum("akn,bkm->abnm", a, b),
        *(normal(2, 3, 2), normal(3, 3, 2)),
        call=then(True, alpha=2),
    ),
    case("matrix_mul_batched", lambda a, b: a @ b.mT, CUBE, CUBE, call=then(False, True)),
    case(
        "normalize",
        lambda x, mean, var, a, b: a * (x - mean[:, None]) / np.sqrt(var[:, None] + 0.1) + b,
        *(M, normal(3), positive(3), M, M),
        call=lambda f, x, *rest: f(x, 1, *rest, 0.1),
    ),
    case("scale_and_shift", lambda a: a * 2 - 1, M, call=then(2, -1)),
    case("scale", lambda a: a * 2.5, M, call=then(2.5)),
    case("descale", lambda a: a / 2.5, M, call=then(2.5)),
    case("shift", lambda a: a + 2.5, M, call=then(2.5)),
    case("mul_and_shift", lambda x, w, b: x @ w + b, M, normal(4, 2), normal(2)),
    case("reduce_max", lambda x: x.max(0), M, call=then(0)),
    case("reduce_mean", lambda x: x.mean(1), M, call=then(1)),
    case("reduce_sum_all", np.sum, M),
    case(
        "reduce_sum",
        lambda x, shift: np.exp((x - shift) ** 2).sum(0),
        *(uniform(-0.5, 0.5, 3, 4), uniform(-0.5, 0.5, 4)),
        call=lambda f, x, shift: f(x, 0, shift, 2, True),
    ),
    case("reduce_sum plain", lambda x: x.sum(-1), M, call=then(-1)),
    case(
        "reduce_sum_squared",
        lambda x, shift: ((x - shift[:, None]) ** 2).sum(1),
        *(M, normal(3)),
        call=lambda f, x, shift: f(x, 1, shift),
    ),
    case(
        "reduce_variance",
        lambda x, mean: ((x - mean) ** 2).mean(0),
        *(M, normal(4)),
        call=lambda f, x, mean: f(x, 0, mean),
    ),
    case("convert_data_type", lambda a: a.astype("f8"), M, call=then("float64")),
    case("copy_values", np.copy, M),
    case("identity", np.copy, M),
    case("select", lambda a, i: a[:, i], M, integers(0, 4, 5), call=then(1)),
    case("select_range", lambda a: a[:, 1:3], M, call=then(1, 1, 3)),
    case("copy_indexed", lambda s: s[:, [2, 3, 1, 2]], M, call=then(1, [1, 2], [2, 0], 2)),
    case("gather", lambda s, i: s[i], M, integers(0, 3, 2, 2)),
    case("dropout_with_index", dropped, M, call=then([0, 5, 5, 11], 1.5)),
    case("concatenate", lambda *xs: np.hstack(xs), M, normal(3, 2), call=in_a_list(1)),
    case("stack", lambda *xs: np.stack(xs, 1), M, M, call=in_a_list(1)),
    case("merge_list", lambda *xs: np.vstack(xs), M, M, call=in_a_list(0)),
    case("merge", lambda s: np.concatenate(list(s), 1), CUBE, call=then(2)),
    case("split", lambda s: np.stack(np.split(s, 2, 1)), M, call=then(1, 2)),
    case("split_list", lambda s: np.split(s, 2, 1), M, call=then(1, 2)),
    case("permute", lambda a: a.transpose(0, 2, 1), CUBE, call=then([0, 2, 1])),
    case("transpose", lambda a: a.swapaxes(0, 2), CUBE, call=then(0, 2)),
    case("reshape", lambda a: a.reshape(2, 6), M, call=then([2, 6])),
    case("squeeze", lambda a: a[0], normal(1, 3, 1), call=then(0)),
    case("unsqueeze", lambda a: np.stack([a, a], 1), M, call=then(1, 2)),
    case("sort", lambda a: descending(a, 0, 3), M, call=then(0)),
    case("top_k", lambda a: descending(a, 1, 2), M, call=then(-1, 2)),
    case("dropout", np.copy, M, call=then(0.0, 1)),
    case("hard_tanh", lambda x: np.clip(x, -1, 1), M),
    case("rectify", lambda x: np.maximum(x, 0), M),
    case("sigmoid", special.expit, M),
    case("softmax", lambda x: special.softmax(x, 0), M, call=then(0)),
    case("log_softmax", lambda x: special.log_softmax(x, 1), M, call=then(1)),
    case(
        "cross_entropy",
        lambda p, gold, w, pad: np.where(pad, -(w[:, None] * gold * np.log(p)).sum(0), 0),
        *(positive(3, 4), positive(3, 4), positive(3), lambda _: np.array([1, 0, 1, 1])),
        call=then(0),
    ),
]
