import numpy as np
import pytest

import autograd_nts as nts

from ..backends.cuda.conftest import best_machine  # noqa: F401
from ..backends.cuda.helpers import using
from .helpers import assert_same, normal, slopes

Z, A = normal(3), normal(3, 3) / 3


def loss(z):
    return (abs(A @ z - 1j) ** 2).sum() + (z * z).imag.sum()


def test_a_step_against_the_gradient_descends():
    z = nts.tensor(Z, requires_grad=True)
    loss(z).backward()
    assert_same(z.grad, slopes(loss, Z), 1e-7)
    assert loss(Z - 0.01 * z.grad.numpy()) < loss(Z)
    assert_same(nts.grad(lambda z: abs(z) ** 2)(3 + 4j), np.complex128(6 + 8j))
    assert_same(nts.grad(lambda x: np.exp(1j * x).imag)(0.5), np.cos(0.5))


def test_a_complex_result_has_no_gradient_but_has_a_tangent():
    z = nts.tensor(Z, requires_grad=True)
    for ask in (lambda: nts.grad(np.sum)(Z), z.sum().backward, lambda: nts.gradients(z.sum(), z)):
        with pytest.raises(TypeError, match=r"\.real.*abs.*jvp"):
            ask()
    assert_same(nts.jvp(lambda z: z**3, (2j,), (1.0,))[1], np.complex128(-12))
    with pytest.raises(TypeError, match="complex vector"):
        nts.jvp(np.square, (2.0,), (1j,))


def test_third_derivatives():
    assert nts.gradcheck(lambda z: z * z * z.conj(), Z, order=3)


def test_a_sparse_jacobian_through_complex_numbers():
    def f(x):
        return abs(np.diff(np.exp(1j * x))) ** 2

    assert_same(nts.jacobian(f, sparse=True)(Z.real).to_dense(), nts.jacobian(f)(Z.real))
    with pytest.raises(TypeError, match="complex"):
        nts.jacobian(lambda z: z.real, sparse=True)(Z)
    with pytest.raises(TypeError, match="complex"):
        nts.jacobian(lambda x: x * 1j, sparse=True)(Z.real)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_jacobians_with_one_real_side(mode):
    assert_same(nts.jacobian(lambda x: A @ x**2, mode=mode)(Z.real), A * 2 * Z.real)
    assert_same(nts.jacobian(lambda z: (A @ z).real, mode=mode)(Z), A.conj())
    with pytest.raises(TypeError, match="jvp"):
        nts.jacobian(lambda z: A @ z, mode=mode)(Z)


def test_loops_and_branches():
    def plain(z):
        for row in A:
            z = z * row + z.conj()[::-1]
        while abs(z[0]) < 20:
            z = z * (1 + 1j)
        return (z * z if z[1].real > 0 else z / 2j).imag.sum()

    def compiled(z):
        z, _ = nts.scan(lambda z, row: (z * row + z.conj()[::-1], None), z, A)
        z = nts.while_loop(lambda z: abs(z[0]) < 20, lambda z: z * (1 + 1j), z)
        return nts.cond(z[1].real > 0, lambda z: z * z, lambda z: z / 2j, z).imag.sum()

    batch = np.stack([Z, -Z])
    values, gradients = nts.jit(nts.vmap(nts.value_and_grad(compiled)))(batch)
    assert_same(values, np.array([*map(plain, batch)]))
    assert_same(gradients, np.stack([slopes(plain, z) for z in batch]), 1e-6)


def test_a_long_python_loop_and_a_checkpoint():
    def f(z):
        for n in range(100):
            z = z * (0.6 + 0.8j) + np.complex128(n * 0.01j)
        return (z * z).real.sum()

    assert_same(nts.jit(nts.grad(f))(Z), slopes(f, Z), 1e-6)
    assert_same(nts.grad(nts.checkpoint(loss))(Z), slopes(loss, Z), 1e-7)


def test_a_rule_of_the_users_around_a_callback():
    @nts.custom_vjp
    def cube(z):
        return nts.pure_callback(lambda z: z**3, z, z)

    cube.defvjp(lambda z: (cube(z), z), lambda z, g: (g * (3 * z * z).conj(),))
    assert nts.gradcheck(nts.jit(cube), Z, order=1)


def test_a_branch_that_is_not_taken_adds_nothing():
    gradient = nts.grad(lambda z: np.where(z == 0, 0, 1 / z).real.sum())
    z = np.array([0, 2j])
    for f in (gradient, nts.jit(gradient)):
        assert_same(f(z), np.array([0, 0.25 + 0j]))


def test_graphs_run_and_are_stored(tmp_path):
    def f(z):
        return nts.grad(loss)(np.fft.fft(z * 2j)) * A.astype("c8")

    nts.make_graph(f, Z).save(tmp_path / "graph")
    graph = nts.Graph.load(tmp_path / "graph")
    assert "complex128[3]" in str(graph)
    assert_same(graph(Z[::-1]), f(nts.tensor(Z[::-1])))


def test_onnx_refuses_by_name(tmp_path):
    with pytest.raises(NotImplementedError, match="elementwise_mul: ONNX has no complex"):
        nts.onnx.export(lambda x: abs(x * 1j), Z.real, tmp_path / "model")


@pytest.mark.filterwarnings("ignore:some operators")
def test_on_the_gpu(best_machine):  # noqa: F811
    def f(z):
        return loss(np.fft.fft(np.exp(z)) / z[::-1])

    with using(best_machine):
        found = nts.jit(nts.grad(f))(nts.tensor(Z, device="cuda"))
        assert found.device == "cuda"
        assert_same(found, slopes(f, Z), 1e-6)
