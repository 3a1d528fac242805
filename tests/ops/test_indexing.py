import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import autograd_nts as nts
from autograd_nts.backends import backend
from autograd_nts.core.eager import prepared


@st.composite
def shapes_and_keys(draw):
    """Keys with every kind of item, in every order."""
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3))
    key, axis = [], 0
    for kind in draw(st.lists(st.sampled_from("iissaam.nb"), max_size=5)):
        length = shape[axis] if axis < len(shape) else None
        if kind in "nb":
            key.append(None if kind == "n" else draw(st.booleans()))
        elif kind == "." and not any(item is ... for item in key):
            key.append(...)
            axis = draw(st.integers(axis, len(shape)))
        elif kind == "m" and length is not None:
            part = shape[axis : axis + draw(st.integers(1, 2))]
            key.append(draw(arrays.arrays(bool, part)))
            axis += len(part)
        elif length is not None:
            index = (
                st.integers(-length, length - 1) if length and kind in "ia" else st.slices(length)
            )
            if length and kind == "a":
                sizes = st.sampled_from([(), (1,), (2,), (2, 1), (0,)])
                index = arrays.arrays(st.sampled_from(["i1", "i8"]), sizes, elements=index)
            key.append(draw(index))
            axis += 1
    return shape, tuple(key)


def counting(*shape):
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape)


def same(found, expected):
    assert_array_equal(found.numpy(), expected, strict=True)


@settings(max_examples=80)
@given(shapes_and_keys(), st.booleans())
def test_reads_writes_and_their_gradients_agree_with_numpy(case, compiled):
    (shape, key), run = case, nts.jit if compiled else lambda f: f
    x = counting(*shape)
    try:
        values = -counting(*np.shape(x[key]))
    except IndexError:
        with pytest.raises(IndexError):
            run(lambda t: t[key])(nts.tensor(x))
        return

    def read_and_write(t, v):
        changed = t.copy()
        changed[key] = v
        return t[key], changed

    def with_gradients(t, v):
        results, pullback = nts.vjp(read_and_write, t, v)
        return *results, *pullback((values, x))

    read, changed, dx, dv = run(with_gradients)(nts.tensor(x), nts.tensor(values))
    same(read, x[key])
    same(changed, expected := read_and_write(x, values)[1])
    # All elements differ, so each in the result shows where it came from.
    expected_dx = np.where(expected > 0, x, 0)
    np.add.at(expected_dx.reshape(-1), np.ravel(x[key]).astype(int) - 1, values.ravel())
    same(dx, expected_dx)
    same(dv, np.reshape([x[expected == v].sum() for v in values.flat], values.shape))


STEPS = [
    lambda x: x.T,
    lambda x: x[1:],
    lambda x: x[..., ::-2],
    lambda x: x[None],
    lambda x: x[0, ...],
    lambda x: x[[0]],
    lambda x: x.reshape(-1),
    lambda x: x.reshape(2, -1),
    lambda x: x.reshape(-1, 2, order="F"),
    lambda x: x.ravel(),
    lambda x: x.flatten(),
    lambda x: x.squeeze(),
    lambda x: np.flip(x, -1),
    lambda x: np.moveaxis(x, 0, -1),
    lambda x: np.split(x, 2, -1)[1],
    lambda x: np.diagonal(x),
    lambda x: np.broadcast_to(x, (2, *x.shape)),
    lambda x: np.einsum("i...->...i", x),
]
CHANGES = [
    lambda x: x.__imul__(3),
    lambda x: x.__setitem__((..., 0), -1),
    lambda x: x.__setitem__([-1], -2),
    lambda x: x.__setitem__(x > 9, -3),
    lambda x: x.__setitem__(np.s_[1:], x[:-1] + 0),
    lambda x: x.fill(-4),
]


@settings(max_examples=80)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.sampled_from(CHANGES)), max_size=4), st.booleans()
)
def test_a_change_shows_in_the_same_views_as_in_numpy(steps, compiled):
    def program(x):
        chain, refused = [x * 1], []
        for step, _ in steps:
            try:
                chain.append(step(chain[-1]))
            except (ValueError, IndexError):
                chain.append(chain[-1])
        for n, (_, change) in enumerate(steps):
            try:
                change(chain[-1 - n * 2 % len(chain)])
            except (ValueError, IndexError):
                refused.append(n)
        return chain, refused

    x = counting(2, 3, 4)
    (found, refused), expected = (
        (nts.jit(program) if compiled else program)(nts.tensor(x)),
        program(x),
    )
    assert refused == expected[1]
    for a, b in zip(found, expected[0], strict=True):
        same(a, b)


def test_views_of_views_have_no_limit_of_depth():
    whole = last = nts.arange(6.0)
    for _ in range(1501):
        last = last[::-1]
    last[0] = -1
    whole[0] = 7
    assert whole.tolist() == last.tolist()[::-1] == [7, 1, 2, 3, 4, -1]


def test_a_view_taken_under_no_grad_stays_without_a_gradient():
    y = nts.tensor([[1.0, 2.0]], requires_grad=True) * 2
    with nts.no_grad():
        row = y[0]
    part = row[:1]
    y += 1
    assert part.tolist() == [3] and not part.requires_grad


def test_adding_at_a_repeated_index_counts_once_as_in_numpy(run):
    def f(x):
        y = np.zeros_like(x)
        y[[0, 0, 1]] += x
        y[1] += x[0] ** 2
        y[1:] *= x[1:]
        return y

    x = np.array([2.0, 3.0, 5.0])
    same(run(f)(nts.tensor(x)), f(x))
    for mode in ("forward", "reverse"):
        assert run(nts.jacobian(f, mode=mode))(x).tolist() == [[0, 1, 0], [12, 9, 3], [0, 0, 0]]


def test_a_traced_mask_can_be_written_through_but_not_read():
    def clipped(x):
        y = x.copy()
        y[y.sum(1) > 5] = [0, -1]
        y[y < 0] = 9
        return y

    same(nts.jit(clipped)(counting(3, 2)), clipped(counting(3, 2)))
    with pytest.raises(RuntimeError, match=r"depends on the data.*where"):
        nts.jit(lambda x: x[x > 0])(np.ones(2))


@pytest.mark.parametrize("kind", [np.array, nts.tensor])
def test_a_reused_buffer_keeps_its_old_elements_for_the_gradient(kind):
    x, buffer, index = nts.tensor([1.0, 2.0], requires_grad=True), kind([3.0, 4.0]), kind([1, 1])
    y = (x * buffer)[index]
    buffer[:], index[:] = 0, 0
    y.sum().backward()
    assert x.grad.tolist() == [0, 8]


def test_overwriting_a_saved_value_leaves_its_gradient_whole(run):
    def f(x):
        y = x * 2
        squares = y * y
        y[0] = 0
        y.T[1:] = x[0]
        return squares.sum() + y.sum()

    assert run(nts.grad(f))(np.array([1.0, 2.0])).tolist() == [9, 16]


@pytest.mark.parametrize(
    "key", [3, -4, (0, 0, 0), [0, 3], np.array([2**63], "u8"), 0.5, [0.5], "a", (..., ...), [True]]
)
def test_a_bad_index_raises_and_changes_nothing(key, run):
    x = nts.tensor(counting(3, 2))
    with pytest.raises(IndexError, match=r"test_indexing\.py"):
        run(lambda: x[key])()
    with pytest.raises(IndexError, match=r"test_indexing\.py"):
        run(lambda: x.__setitem__(key, 0))()
    same(x, counting(3, 2))


def test_a_write_that_would_lose_something_raises():
    leaf, whole = nts.tensor([1.0, 2.0], requires_grad=True), nts.zeros(2, "i1")
    for key in (0, np.array([True, False])):
        with pytest.raises(TypeError, match="drop the gradient"):
            whole[key] = leaf[0]
        with pytest.raises(OverflowError):
            whole[key] = 300
        with pytest.raises(RuntimeError, match="no_grad"):
            leaf[:][key] = 0
    with pytest.raises(TypeError, match="in place"):
        whole += 0.5
    with pytest.raises(ValueError, match="cannot broadcast"):
        whole[:] = [1, 2, 3]


def by_element(x, n):
    y = np.zeros_like(x)
    for i in range(n):
        y[i] = x[i] * 2
    return y


def by_recurrence(x, n):
    y = x.copy()
    for i in range(1, n):
        y[i] += np.sin(y[i - 1])
    return y


def by_row(x, n):
    y = nts.zeros((len(x) // 2, 2))
    for i in range(1, n):
        y[i][0] = x[i]
        y[i] += y[i - 1]
    return y


def by_view(x, n):
    y = np.zeros_like(x).reshape(2, -1).T
    for i in range(1, n):
        y[i, 1] = y[i - 1, 1] + x[i]
    return y


def by_arrays(x, n):
    y = np.zeros_like(x)
    for i in range(n):
        y[[i, -i - 1]] = x[[i, 0]]
    return y


@pytest.mark.parametrize("fill", [by_element, by_recurrence, by_row, by_view, by_arrays])
def test_filling_one_by_one_copies_the_whole_only_a_few_times(fill, monkeypatch):
    x, cpu, sizes = np.ones(1000), backend("cpu"), []
    allocator = cpu.allocator

    def counted(shape, dtype):
        return lambda: sizes.append(np.prod(shape)) or allocator(shape, dtype)()

    def copies(n):
        sizes.clear()
        nts.grad(lambda x: fill(x, n).sum())(x)
        return sum(size >= x.size / 2 for size in sizes)

    monkeypatch.setattr(cpu, "allocator", counted)
    prepared.clear()  # each holds on to the allocators that it was made with
    assert 0 < copies(40) <= copies(10)
    same(fill(nts.tensor(x), 10), np.asarray(fill(x, 10)))


@pytest.mark.parametrize("key", [..., np.s_[:], np.s_[::-1], np.s_[0:3]], ids=str)
def test_writing_over_every_element_keeps_the_gradient_of_what_is_written(key, run):
    def f(x):
        y = x * 2
        y[key] = np.cos(y)
        return y.sum()

    x = np.array([0.1, 0.5, 0.9])
    np.testing.assert_allclose(run(nts.grad(f))(x).numpy(), -2 * np.sin(2 * x), 1e-12)
