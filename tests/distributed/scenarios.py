"""What each rank runs: `python -m tests.distributed.scenarios FOLDER` saves all results there."""

import pickle
import sys
from pathlib import Path

import numpy as np

import autograd_nts as nts
from autograd_nts import distributed

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(14, 3)), RANDOM.normal(size=(14, 2))
BATCHES = [slice(0, 8), slice(8, 13), slice(13, 14)]  # shards of 4 and 4, 3 and 2, 1 and 0 rows


def parameters(seed):
    random = np.random.default_rng(seed)
    arrays = random.normal(size=(3, 2)), random.normal(size=2).astype("f4"), random.normal(size=1)
    return [nts.tensor(x, requires_grad=True) for x in arrays]


def loss_of(p, x, y):
    """The third parameter is unused, so that weight decay must leave it alone."""
    return np.mean((np.tanh(x @ p[0] + p[1]) - y) ** 2)


def adam(run=lambda f: f, wrap=distributed.DataParallel):
    p = parameters(distributed.rank())
    optimizer = wrap(nts.optim.Adam(p, lr=0.1, weight_decay=0.1))
    schedule = nts.optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.5)
    parallel = isinstance(optimizer, distributed.DataParallel)

    @run
    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(p, x, y)
        loss.backward()
        optimizer.step(**{"samples": len(x)} if parallel else {})
        return distributed.average(loss, len(x)) if parallel else loss

    losses = []
    for rows in BATCHES * 2:
        losses.append(step(*distributed.shard(X[rows], Y[rows])).item())
        schedule.step()
    return [losses, *(x.numpy() for x in p), p[0].grad.numpy()]


def lbfgs(wrap=distributed.DataParallel):
    p = parameters(distributed.rank())[:1]
    optimizer = wrap(nts.optim.LBFGS(p, max_iter=4, line_search_fn="strong_wolfe"))

    def closure():
        optimizer.zero_grad()
        loss = loss_of([*p, 0], *distributed.shard(X, Y))
        loss.backward()
        return loss

    optimizer.step(closure)
    return p[0].numpy()


def own_parameter_only(run):
    p = [nts.tensor(1.0, requires_grad=True) for _ in range(2)]
    optimizer = distributed.DataParallel(nts.optim.SGD(p, lr=1.0))

    def step():
        (4 * p[distributed.rank()]).backward()
        optimizer.step()

    try:
        run(step)()
    except RuntimeError as error:
        return str(error), [x.item() for x in p]
    return "", [x.item() for x in p]


def broadcast():
    tensors = [nts.full((2, 1), distributed.rank(), dtype) for dtype in ("f2", "i8", bool)]
    distributed.broadcast(tensors, root=1)
    return [x.tolist() for x in tensors]


def image_gradient():
    image = nts.tensor(np.zeros((1, 2, 1, 3)), layout="NHWC", requires_grad=True)
    optimizer = distributed.DataParallel(nts.optim.SGD([image], lr=1.0))
    (image * (1.0 + distributed.rank())).sum().backward()
    optimizer.average_gradients()
    return str(image.grad.layout), image.grad.tolist()


if __name__ == "__main__":
    results = {
        "size": distributed.size(),
        "threads": nts.get_num_threads(),
        "shard": distributed.shard(list(range(5))),
        "eager": adam(),
        "jit": adam(nts.jit),
        "lbfgs": lbfgs(),
        "unused in jit": own_parameter_only(nts.jit),
        "unused": own_parameter_only(lambda f: f),
        "broadcast": broadcast(),
        "image": image_gradient(),
    }
    Path(sys.argv[1], str(distributed.rank())).write_bytes(pickle.dumps(results))
