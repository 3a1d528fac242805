import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import niutrans as nt

from .records.niutrans import RECORDS

NIUTENSOR = {
    code for code in nts.OpCode if code & 0xF00 == 0 and nts.op_name(code) != "NULL"
}  # fmt: skip
M = np.arange(6.0).reshape(2, 3)


def code_of(function_name):
    """The code is the function's name in capitals, after its family."""
    name = function_name.replace("select_range", "select").replace("_", "").upper()
    (code,) = [c for c in NIUTENSOR if nts.op_name(c)[2:].replace("_", "") == name]
    return code


def function_of(record):
    return record.name.removeprefix("niutrans.").split()[0]


def test_every_operator_has_a_function_and_a_record():
    assert len(NIUTENSOR) == 72
    assert {code_of(name) for name in nt.__all__} == NIUTENSOR
    assert {function_of(record) for record in RECORDS} == set(nt.__all__)


@pytest.mark.parametrize("record", RECORDS, ids=function_of)
def test_the_result_is_one_node_with_the_operators_code(record):
    graph = nts.make_graph(record.function, *record.samples())
    nodes = [x for _, x in graph.nodes(data=True) if x["code"] not in (0, nts.OpCode.FUNC_RANDOM)]
    code = code_of(function_of(record))
    assert [(x["code"], x["name"]) for x in nodes] == [(code, nts.op_name(code))]


def test_a_gradient_node_keeps_the_code():
    graph = nts.make_graph(nts.grad(lambda b: nt.reduce_sum_all(nt.sum_dim(M, b, 1))), np.ones(3))
    found = {x["op"]: (x["name"], x["order"]) for _, x in graph.nodes(data=True)}
    assert found["niutrans_sum_dim_grad"] == ("M_SUMDIM", 1)


def test_round_takes_ties_away_from_zero():
    x = [-2.5, -0.5, 0.49999999999999994, 0.5, 1.5, 2.5, 2.0**52 + 1]
    assert nt.round(x).tolist() == [-3, -1, 0, 1, 2, 3, 2.0**52 + 1]
    assert nt.round([2**60 + 1]).tolist() == [2**60 + 1]


def test_mod_truncates_and_keeps_the_dividends_sign():
    assert nt.mod([-7.9, 7.9], 3.9).tolist() == [-1, 1]
    assert nt.mod([-(2**60) - 1, 7], -4).tolist() == [-1, 3]
    assert nt.mod(np.int8([-7, 100]), 300).numpy().tobytes() == np.int8([-7, 100]).tobytes()


def test_ieee_decides_where_niutensor_takes_shortcuts():
    assert nt.power([0.0], -2).tolist() == [np.inf]
    assert nt.log_softmax([0.0, -100.0], 0).tolist() == pytest.approx(
        [-np.exp(-100), -100], abs=0, rel=1e-14
    )
    assert np.isnan(nt.sign([np.nan]).item())


def test_sorting_keeps_ties_in_order_and_ranks_nan_highest():
    assert nt.sort([1.0, 3.0, np.nan, 3.0], 0)[1].tolist() == [2, 1, 3, 0]
    assert nt.top_k(np.uint8([0, 255, 7]), 0, 2)[0].tolist() == [255, 7]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_merge_undoes_split(axis):
    x = np.arange(24.0).reshape(2, 2, 6)
    parts = nt.split(x, axis, 2)
    np.testing.assert_array_equal(parts.numpy(), np.split(x, 2, axis))
    assert nt.merge(parts, axis % 3 + 1).tolist() == x.tolist()
    assert nt.merge_list(nt.split_list(x, axis, 2), axis).tolist() == x.tolist()


def test_one_part_is_still_a_list():
    assert [part.tolist() for part in nt.split_list(M, 0, 1)] == [M.tolist()]


def test_a_result_shares_no_memory_with_its_operand():
    x = nts.tensor(M)
    nt.reshape(x, [6])[0] = nt.transpose(x, 0, 1)[0, 0] = 9
    assert x.tolist() == M.tolist()


def test_cross_entropy_ignores_impossible_classes_and_padding(run):
    def loss(output):
        return nt.reduce_sum_all(nt.cross_entropy(output, [[1, 0], [0, 1]], padding=[1, 0]))

    value, gradient = run(nts.value_and_grad(loss))(np.array([[0.5, 0.0], [np.nan, 0.0]]))
    assert value.item() == pytest.approx(np.log(2))
    assert gradient.tolist() == [[-2, 0], [0, 0]]


def test_dropout_varies_only_along_the_given_axes_and_draws_afresh(run):
    x, drop = np.ones((40, 3, 50)), run(lambda x, p: nt.dropout(x, p, 0, -1))
    first, second = drop(x, 0.75).numpy(), drop(x, 0.75).numpy()
    assert set(np.unique(first)) == {0, 4}
    assert (first == first[:, :1]).all()
    assert first.mean() == pytest.approx(1, abs=0.2)
    assert (first != second).any()
    assert not drop(x, 1.0).numpy().any()


def test_the_gradient_of_dropout_has_the_same_mask():
    y, pullback = nts.vjp(lambda x: nt.dropout(x, 0.5), np.ones((4, 8)))
    assert pullback(np.ones((4, 8)))[0].tolist() == y.tolist()
    assert len(np.unique(y.numpy(), axis=0)) > 1


def test_numbers_are_run_time_values_and_keep_float32():
    scaled = nts.jit(lambda x, s: nt.reduce_sum(nt.scale_and_shift(x, s, s), 1, power=s))
    for s in (2.0, 3.0):
        expected = ((M * s + s) ** s).sum(1).astype("f4")
        np.testing.assert_allclose(scaled(M.astype("f4"), s).numpy(), expected, 1e-6, strict=True)


def test_a_squared_kink_is_smooth():
    def square(x):
        size = nt.absolute(x)
        return nt.multiply(size, size) + nt.square(size) + nt.power(size, 2)

    assert nts.grad(nts.grad(square))(0.0).item() == 6


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nt.sum(M, M[0]), ValueError, r"M_SUM: .*\(2, 3\) and \(3,\) must be equal"),
        (lambda: nt.multiply(M, 2.0), ValueError, "M_MULTIPLY: .* must be equal"),
        (lambda: nt.sum_dim(M, M[0], 0), ValueError, r"M_SUMDIM: .*vector of shape \(2,\)"),
        (lambda: nt.sum_dim(M, M[0], 2), IndexError, "axis 2 is out of range"),
        (lambda: nt.sum_dim(M, M[0]), TypeError, "M_SUMDIM: missing .*'n'"),
        (lambda: nt.sum(M, None), TypeError, "M_SUM: b cannot be None"),
        (lambda: nt.sum_broadcast(M, M[0]), ValueError, "as many axes"),
        (lambda: nt.multiply_broadcast(M[:1], M), ValueError, "does not broadcast"),
        (lambda: nt.scale(M, M[0]), ValueError, "M_SCALE: s must be one number"),
        (lambda: nt.power(M, M), ValueError, "M_POWER: p must be one number"),
        (lambda: nt.matrix_mul(M, M), ValueError, "M_MATRIXMUL: .*3 != 2"),
        (lambda: nt.matrix_mul_batched([M], [M.T, M.T]), ValueError, "batches"),
        (lambda: nt.reduce_variance(M, 1, M[0]), ValueError, r"mean needs the shape \(2,\)"),
        (lambda: nt.select(M, [3], 1), IndexError, "index 3 is out of range"),
        (lambda: nt.gather(M, [True, False]), IndexError, "must be integer"),
        (lambda: nt.select_range(M, 1, 1, 4), IndexError, "range 1 to 4"),
        (lambda: nt.copy_indexed(M, 1, [2], [0], 2), IndexError, "source index 2"),
        (lambda: nt.copy_indexed(M, 1, [0], [1], 2), IndexError, "target index 1"),
        (lambda: nt.split_list(M, 1, 2), ValueError, "S_SPLIT_LIST: cannot split"),
        (lambda: nt.merge(M, 0), ValueError, "into itself"),
        (lambda: nt.merge_list([M, M[:1]], 0), ValueError, "must be equal"),
        (lambda: nt.top_k(M, 0, 3), ValueError, "S_TOPK: cannot take 3"),
        (lambda: nt.dropout(M, 1.5), ValueError, "between 0 and 1"),
        (lambda: nt.cross_entropy(M, [0, 1]), ValueError, "L_CROSSENTROPY: .*must be equal"),
    ],
)
def test_errors_name_the_cause_and_the_line(call, error, message):
    with pytest.raises(error, match=rf"{message}.*\n  at test_niutrans.py"):
        call()
