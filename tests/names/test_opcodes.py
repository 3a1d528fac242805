from pathlib import Path

import pytest

from autograd_nts import OpCode, op_name

# NiuTensor's 72 operators and 9 markers: member, code and name.
TABLE = [line.split() for line in Path(__file__).with_name("opcodes.txt").read_text().splitlines()]
OUR_RANGES = {
    "MATH": 0x1100,
    "REDUCE": 0x1800,
    "GETANDSET": 0x2100,
    "MOVEMENT": 0x2200,
    "SHAPE": 0x2300,
    "SORT": 0x2400,
    "FUNC": 0x4100,
    "LOSS": 0x8100,
}
THEIRS = {member for member, _, _ in TABLE}


def test_niutensors_codes_and_names():
    assert len(TABLE) == 81
    for member, code, name in TABLE:
        assert (OpCode[member], op_name(int(code, 16))) == (int(code, 16), name)


@pytest.mark.parametrize(("family", "start"), OUR_RANGES.items())
def test_our_codes_count_up_from_their_familys_start(family, start):
    ours = [code for code in OpCode if code.name.startswith(family) and code.name not in THEIRS]
    assert sorted(ours) == list(range(start, start + len(ours)))


def test_no_two_operators_share_a_code_or_a_name():
    assert len(OpCode) == len(OpCode.__members__)
    names = [op_name(code) for code in OpCode if op_name(code) != "NULL"]
    assert len(set(names)) == len(OpCode) - 9
    assert op_name(OpCode.MATH_TANH) == "M_TANH"


@pytest.mark.parametrize("code", [0, -1, 0x102F, 2**70])
def test_an_unknown_code_is_null(code):
    assert op_name(code) == "NULL"
