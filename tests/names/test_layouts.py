import pytest

from autograd_nts import Layout

PRINTED = ["Undefined(AnyLayout)", "NHWC", "NCHW", "MKLDNN", "SPARSE_COO", "SPARSE_CSR"]
SPELLINGS = {
    0: ["UNDEFINED", "ANY", "ALL_LAYOUT", "kAnyLayout"],
    1: ["NHWC", "kNHWC"],
    2: ["NCHW", "kNCHW"],
    3: ["MKLDNN", "kMKLDNN"],
    4: ["SPARSE_COO"],
    5: ["SPARSE_CSR"],
}


def test_members_values_and_printed_forms():
    assert {name: int(each) for name, each in Layout.__members__.items()} == {
        name: value for value, names in SPELLINGS.items() for name in names
    }
    assert [str(each) for each in Layout] == [f"{each}" for each in Layout] == PRINTED


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_every_spelling_parses_in_any_case(case):
    paddles = {0: ["ANYLAYOUT"], 3: ["MKLDNNLAYOUT"]}
    for value, names in SPELLINGS.items():
        for text in (*names, PRINTED[value], *paddles.get(value, ())):
            assert Layout.parse(case(text)) is Layout(value)


@pytest.mark.parametrize("text", ["", "NCWH", "sparse", None])
def test_anything_else_lists_the_choices(text):
    with pytest.raises(ValueError, match=r"unknown layout .* NHWC, NCHW, MKLDNN, SPARSE_COO"):
        Layout.parse(text)
