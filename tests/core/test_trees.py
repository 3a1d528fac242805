import collections
import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd_nts.core.trees import flatten, leaves_like, map_leaves

Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True, slots=True)
class Box:
    content: object


def containers(items):
    named = st.dictionaries(st.sampled_from("abc"), items)
    lists = st.lists(items, max_size=3)
    return st.one_of(
        *(lists, lists.map(tuple), named, named.map(collections.OrderedDict)),
        *(st.builds(Pair, items, items), st.builds(Box, items)),
    )


@given(st.recursive(st.none() | st.integers(1, 9), containers, max_leaves=8))
def test_a_tree_is_rebuilt_around_its_leaves_in_order(value):
    leaves, tree = flatten(value)
    assert leaves == [int(letter) for letter in repr(value) if letter.isdecimal()]
    assert repr(tree.build(leaves)) == repr(value)
    assert leaves_like(tree, map_leaves(str, value)) == [*map(str, leaves)]


def test_a_dataclass_is_not_initialised_twice():
    @dataclasses.dataclass
    class Doubled:
        x: int

        def __post_init__(self):
            self.x *= 2

    assert map_leaves(abs, Doubled(1)).x == 2


def test_dicts_match_by_key_and_a_leaf_may_stand_for_many():
    _, tree = flatten({"a": 0, "b": (0, 0)})
    assert leaves_like(tree, {"b": [2, 3], "a": 1}) == [1, 2, 3]
    assert leaves_like(tree, {"b": None, "a": 1}, spread=True) == [1, None, None]
    with pytest.raises(ValueError, match=r"expected .* \{'a': \*, 'b': \(\*, \*\)\}, but got Box"):
        leaves_like(tree, Box(1))
