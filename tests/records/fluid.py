import numpy as np

from autograd_nts import fluid

from . import normal, positive, record

CUBE = normal(2, 3, 4)


def case(name, reference, *makers, **attrs):
    def function(*args):
        return getattr(fluid, name)(*args, **attrs)

    return record(f"fluid.{name}", function, *makers, reference=reference)


RECORDS = [
    case("elementwise_add", lambda x, y: x + y[:, None], CUBE, normal(3), axis=1),
    case("elementwise_sub", lambda x, y: x[..., None] - y, normal(2, 3), CUBE, axis=0),
    case("elementwise_mul", np.multiply, CUBE, normal(4)),
    case("elementwise_div", lambda x, y: x / y[:, None, None], CUBE, positive(2), axis=0),
    case("flatten_contiguous_range", lambda x: x.reshape(2, 12), CUBE, start_axis=1, stop_axis=-1),
    case("matmul_v2", lambda x, y: x.mT @ y.T, CUBE, normal(2, 3), trans_x=True, trans_y=True),
    case("reduce_sum", lambda x: x.sum((0, 2), keepdims=True), CUBE, dim=[0, -1], keep_dim=True),
    case("reduce_mean", np.mean, CUBE, dim=[1], reduce_all=True),
    case("reshape2", lambda x: x.reshape(2, 6, 2), CUBE, shape=[0, -1, 2]),
]
