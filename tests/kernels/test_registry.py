import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import Layout, kernels
from autograd_nts.kernels import registry

A = np.array([[1.0, 2.0], [3.0, 4.0]])
IMAGE = np.arange(12, dtype="f4").reshape(1, 3, 2, 2)


@pytest.fixture
def scratch_registry(monkeypatch):
    """Registering is for good, so the test works on a table that is thrown away."""
    with monkeypatch.context() as patch:
        patch.setattr(registry, "_registered", {})
        yield
    registry.changed()


def doubled(original, *args, **attrs):
    result = original(*args, **attrs)
    if isinstance(result, nts.Tensor):
        return 2 * result
    return [None if each is None else 2 * each for each in result]


def cubic(s):
    """54 s³: the elements of A @ A add up to 54."""
    return np.sum(nts.matmul(s * s * A, s * A))


def derivatives(run):
    functions = [cubic]
    for _ in range(3):
        functions.append(nts.grad(functions[-1]))
    compiled = [run(each) for each in functions]
    return lambda: [each(1.0).item() for each in compiled]


def test_selected_kernels_compute():
    x, ones = nts.tensor(A), nts.ones((2, 2))
    assert kernels.select("matmul", dtype=float)(x, x, trans_y=True).tolist() == (A @ A.T).tolist()
    assert kernels.select("add_raw", "CPU")(x, x[0], axis=0).tolist() == [[2, 3], [5, 6]]
    assert kernels.select("sum_raw")(x, reduce_all=True).item() == 10
    dx, dy = kernels.select("matmul_grad")(x, x, ones)
    assert (dx.tolist(), dy.tolist()) == ([[3, 7], [3, 7]], [[4, 4], [6, 6]])


@pytest.mark.parametrize("name", ["nothing", "matmul_v2", "add", "add_raw_grad", "tanh_grad_grad"])
def test_only_pten_names_are_known(name):
    for use in (
        kernels.select,
        kernels.register,
        lambda x: kernels.override(x, doubled).__enter__(),
    ):
        with pytest.raises(LookupError, match=f"no kernel is named '{name}'"):
            use(name)


@pytest.mark.parametrize("key", [{"dtype": "datetime64"}, {"backend": "tpu"}])
def test_a_missing_key_lists_those_that_exist(key):
    with pytest.raises(LookupError, match=r"it has .*\(cpu, Undefined\(AnyLayout\), float32\)"):
        kernels.select("matmul", **key)


def test_the_table_lists_kernels_that_can_be_selected():
    table = kernels.table()
    assert {"matmul", "add_raw", "add_grad", "matmul_triple_grad", "tanh_double_grad"} <= {*table}
    assert ("cpu", Layout.NHWC, "float32") in table["conv2d"]
    assert all(callable(kernels.select(name, *keys[0])) for name, keys in table.items())
    assert callable(kernels.select("matmul_grad7"))


def test_the_exact_key_comes_first_and_a_dtype_is_never_substituted(scratch_registry):
    own = kernels.select("tanh", dtype="float64")
    general = kernels.register("tanh", dtypes="float32")(lambda x: x + 1)
    exact = kernels.register("tanh", layout="nhwc", dtypes=[np.float32])(lambda x: x + 2)
    assert kernels.select("tanh", layout="NHWC") is exact
    assert kernels.select("tanh", layout="NCHW") is general
    assert kernels.select("tanh", layout="NHWC", dtype="float64") is own
    assert kernels.select("tanh", "cuda") not in (exact, general)
    assert ("cpu", Layout.NHWC, "float32") in kernels.table()["tanh"]


def test_the_operands_choose_the_registered_kernel(scratch_registry, run):
    tanh = run(nts.tanh)
    image = nts.tensor(IMAGE, layout="NHWC")
    tanh(image)
    kernels.register("tanh", layout="NHWC", dtypes="float32")(lambda x: x + 2)
    assert tanh(image).tolist() == (IMAGE + 2).tolist()
    for other in (IMAGE, image.astype("float64")):
        np.testing.assert_allclose(tanh(other).numpy(), np.tanh(IMAGE), 1e-6)


def test_an_all_layout_kernel_serves_a_blocked_operand(scratch_registry):
    kernels.register("tanh")(lambda x: nts.tensor(x.numpy() + 1))
    assert nts.tanh(nts.tensor(IMAGE).to_layout("MKLDNN")).tolist() == (IMAGE + 1).tolist()


def test_a_registered_gradient_is_used_and_differentiated(scratch_registry, run):
    kernels.register("tanh_grad")(lambda x, dout: dout * x**3)
    assert run(nts.grad(nts.tanh))(2.0).item() == 8
    assert run(nts.grad(nts.grad(nts.tanh)))(2.0).item() == 12


def test_register_refuses_an_unknown_backend_or_layout():
    with pytest.raises(ValueError, match="choose from cpu, cuda"):
        kernels.register("tanh", backend="tpu")
    with pytest.raises(ValueError, match="unknown layout"):
        kernels.register("tanh", layout="NCWH")


@pytest.mark.parametrize(
    ("name", "order"),
    [("matmul", 0), ("matmul_grad", 1), ("matmul_double_grad", 2), ("matmul_triple_grad", 3)],
)
def test_an_override_changes_the_derivative_of_its_order_until_it_ends(run, name, order):
    exact, measure = [54, 162, 324, 324], derivatives(run)
    assert measure() == exact
    with kernels.override(name, doubled):
        changed = measure()
    assert changed[:order] == exact[:order]
    # For u = s² and v = s, the kernels give uv, u'v + uv', 2u'v' and u''v' + u'v'', times 54.
    share = [54, 162, 216, 108][order]
    assert changed[order] == exact[order] + share
    assert measure() == exact


def test_an_eager_override_sees_elements_and_attributes_on_every_call():
    seen = []

    def spy(original, x, y, **attrs):
        seen.append((x.tolist(), attrs["trans_y"]))
        return original(x, y, **attrs)

    with kernels.override("matmul", spy):
        for scale in (1, 2):
            nts.fluid.matmul_v2(scale * A, A, trans_y=True)
    assert seen == [(A.tolist(), True), ((2 * A).tolist(), True)]


def test_an_override_reaches_into_composites(run):
    with kernels.override("matmul", doubled):
        found = run(nts.niutrans.mul_and_shift)(A, A, A[0])
    assert found.tolist() == (2 * A @ A + A[0]).tolist()


def test_overrides_nest_and_end_with_an_error():
    def plus_one(original, *args, **attrs):
        return original(*args, **attrs) + 1

    with pytest.raises(ZeroDivisionError), kernels.override("exp", plus_one):
        with kernels.override("exp", doubled):
            assert nts.exp(0.0).item() == 4
        assert nts.exp(0.0).item() == 2
        raise ZeroDivisionError
    assert nts.exp(0.0).item() == 1


@pytest.mark.parametrize(("name", "f"), [("floor_grad", np.floor), ("negative_grad", np.negative)])
def test_a_users_gradient_sees_operands_that_ours_does_not_need(run, name, f):
    with kernels.override(name, lambda _, x, dout: dout * x):
        slope = run(nts.grad(lambda x: np.sum(f(2 * x))))(np.full(100, 3.0))
    assert slope.tolist() == [12] * 100


def test_a_step_takes_a_slope_that_is_given_after_the_forward_pass():
    x = nts.tensor(np.full(100, 3.0), requires_grad=True)
    loss = np.sum(np.sign(2 * x))
    with kernels.override("sign_grad", lambda _, x, dout: dout * x):
        loss.backward()
    assert x.grad.tolist() == [12] * 100
