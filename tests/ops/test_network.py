"""The network functions at their edges. Their records cover ordinary inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts

LOGITS = np.log([[1.0, 3.0], [1.0, 1.0], [4.0, 1.0]])


def test_an_ignored_position_counts_for_nothing_even_if_it_is_nan(run):
    logits = LOGITS.copy()
    logits[1] = np.nan
    loss, slope = run(nts.value_and_grad(nts.cross_entropy))(logits, np.array([1, -100, 0]))
    assert_allclose(loss, -np.log(0.75 * 0.8) / 2)
    assert_allclose(slope, [[0.125, -0.125], [0, 0], [-0.1, 0.1]])


@pytest.mark.parametrize("label", [-1, 2, -101])
def test_any_other_label_out_of_range_raises(run, label):
    with pytest.raises(IndexError, match=f"label {label} is out of range for 2 classes"):
        run(nts.cross_entropy)(LOGITS, np.array([0, label, 1]))


def test_extreme_logits_give_exact_losses():
    logits = np.array([[1000, 0, -np.inf]])
    assert nts.cross_entropy(logits, [1]).item() == 1000
    assert nts.cross_entropy(logits, [[0.5, 0.5, 0.0]]).item() == 500
    found = nts.binary_cross_entropy_with_logits([-1000, np.inf], [1, 1], reduction="None")
    assert found.tolist() == [1000, 0]


def test_many_classes_along_a_middle_axis():
    logs, labels = np.arange(160.0).reshape(2, 40, 2), [[0, 39], [7, 1]]
    found = nts.nn.functional.nll_loss(logs, labels, reduction="none")
    assert found.tolist() == [[0, -79], [-94, -83]]


def test_the_layer_takes_classes_along_axis_1():
    found = nts.nn.CrossEntropyLoss()(LOGITS.T[None], [[1, 0, 0]])
    assert_allclose(found, -np.log(0.75 * 0.5 * 0.8) / 3)


@pytest.mark.parametrize(
    "loss", [nts.mse_loss, nts.l1_loss, nts.binary_cross_entropy, nts.nn.SmoothL1Loss()]
)
def test_a_column_is_not_compared_with_a_row(loss):
    with pytest.raises(ValueError, match=r"\(3, 1\) and the target \(3,\)"):
        loss(np.ones((3, 1)), np.ones(3))


def test_logits_are_not_taken_for_probabilities():
    with pytest.raises(ValueError, match="with_logits"):
        nts.binary_cross_entropy([1.5], [1.0])


def test_dropout_keeps_the_mean_draws_afresh_and_has_its_mask_as_gradient(run):
    def dropped(x):
        y, pullback = nts.vjp(lambda x: nts.dropout(x, 0.25), x)
        return y, pullback(x)[0]

    ones, dropped = np.ones(10_000), run(dropped)
    (first, slope), (second, _) = dropped(ones), dropped(ones)
    assert set(first.tolist()) == {0, 4 / 3}
    assert abs(first.numpy().mean() - 1) < 0.03
    assert_array_equal(first, slope)
    assert 0.35 < (first.numpy() != second.numpy()).mean() < 0.4


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_dropout2d_drops_whole_channels(layout):
    images = nts.ones((4, 8, 2, 3)).to_layout(layout)
    kept = nts.nn.Dropout2d()(images).to_layout("any").numpy()
    assert set(kept.sum((2, 3)).ravel()) == {0, 12}
    assert kept.std(0).any() and kept.std(1).any()


def test_an_embedding_adds_repeated_rows_skips_padding_and_checks_its_indices():
    slope = nts.grad(lambda w: nts.embedding([0, 2, 0, 1], w, 1).sum())(np.ones((3, 1)))
    assert slope.tolist() == [[2], [0], [1]]
    with pytest.raises(IndexError, match="-1 is out of range for 3 rows"):
        nts.embedding([-1], np.ones((3, 1)))
