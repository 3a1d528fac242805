import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import autograd_nts as nts
from autograd_nts.data import batches


@given(st.integers(0, 30), st.integers(1, 12), st.booleans())
def test_an_epoch_has_each_row_once_and_keeps_rows_together(count, size, drop_last):
    loader = batches(np.arange(count), -np.arange(count), batch_size=size, drop_last=drop_last)
    found = list(loader)
    assert len(found) == len(loader)
    assert all((x == -y).all() for x, y in found) and all(len(x) == size for x, _ in found[:-1])
    rows = [row for x, _ in found for row in x]
    assert len(rows) == len(set(rows)) == count - drop_last * (count % size)


def test_each_epoch_has_its_own_order_which_the_seed_decides():
    loader = batches(range(20), batch_size=20)
    first, second = (next(iter(loader)).tolist() for _ in range(2))
    nts.seed(0)
    assert next(iter(loader)).tolist() == first != second


def test_rows_go_by_position_in_any_kind_of_table():
    tables = pd.Series([5, 6, 7], index=[2, 1, 0]), nts.arange(3.0), sparse.coo_array(np.eye(3))
    _, (column, tensor, matrix) = batches(*tables, batch_size=2, shuffle=False)
    assert (column.tolist(), tensor.tolist(), matrix.toarray().tolist()) == ([7], [2], [[0, 0, 1]])
    assert isinstance(tensor, nts.Tensor)


@pytest.mark.parametrize(("arrays", "size"), [([[1, 2], [1]], 1), ([], 1), ([3], 1), ([[1]], 0)])
def test_misuse_raises_at_the_call(arrays, size):
    with pytest.raises(ValueError, match=r"one length|1 or more"):
        batches(*arrays, batch_size=size)
