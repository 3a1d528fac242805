import json
import os
import pickle
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import autograd_nts as nts
from autograd_nts.core.trees import map_leaves

from .processes import run_python

KEY = "autograd_nts.checkpoint"
NAMES = st.sampled_from(["a", "a.0", "0", 0, "", "__metadata__", "tensor", 'é"<\n', None])
DTYPES = st.sampled_from(["f2", "f4", "f8", ">f4", "i1", "i8", "u2", "u8", "?"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
LEAVES |= arrays(DTYPES, array_shapes(min_dims=0, min_side=0, max_side=3)).map(np.transpose)
STATES = st.recursive(LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(NAMES, x))


def described(state):
    """Equal only for the same containers, types, shapes and bits."""

    def leaf(x):
        if not isinstance(x, (np.ndarray, nts.Tensor)):
            return x
        array = np.asarray(x, x.dtype.name)
        return f"{array.dtype} {array.shape} {array.tobytes()}"

    return repr(map_leaves(leaf, state))


def raw(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def one_tensor(dtype, shape, data):
    return raw({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}, data)


def ours(description):
    checksum = str(zlib.crc32(description.encode()))
    return raw({"__metadata__": {KEY: description, "autograd_nts.crc32": checksum}})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "state.safetensors"


@given(state=STATES)
def test_any_state_comes_back_exactly(path, state):
    nts.save(state, path)
    assert described(nts.load(str(path))) == described(state)


def test_a_file_of_version_1_loads():
    state = nts.load(Path(__file__).with_name("checkpoint-1.safetensors"))
    expected = {
        "model": {"weight": np.array([[1, 2]], "f4")},
        "state": {0: {"step": np.array(3.0)}},
        "settings": [(0.9, -np.inf), None, True, "text"],
        "image": np.ones((1, 1, 1, 2), "f2"),
    }
    assert described(state) == described(expected)
    assert state["image"].layout is nts.Layout.NHWC


def test_other_libraries_read_a_models_file_and_write_one(path):
    model = nts.nn.Sequential(nts.nn.Linear(2, 3), nts.nn.BatchNorm1d(3))
    nts.save(model.state_dict(), path)
    plain = safetensors.numpy.load_file(path)
    assert plain.keys() == model.state_dict().keys()
    safetensors.numpy.save_file({**plain, "0.bias": np.arange(3, dtype="f2")}, path)
    model.load_state_dict(nts.load(path))
    assert model[0].bias.tolist() == [0, 1, 2]


def test_bfloat16_becomes_float32(path):
    path.write_bytes(one_tensor("BF16", [3], bytes.fromhex("803f49c0807f")))
    assert described(nts.load(path)) == described({"w": np.array([1, -3.140625, np.inf], "f4")})


def test_files_pass_to_and_from_pytorch(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    theirs, model = torch.nn.LSTM(2, 2), nts.nn.LSTM(2, 2)
    for dtype in (torch.float16, torch.bfloat16):
        save_file(theirs.to(dtype).state_dict(), path)
        model.load_state_dict(nts.load(path))
        assert model.weight_hh_l0.tolist() == theirs.weight_hh_l0.tolist()
    model.reset_parameters()
    nts.save(model, path)
    theirs.float().load_state_dict(load_file(path))
    assert model.bias_ih_l0.tolist() == theirs.bias_ih_l0.tolist()


BAD_FILES = [
    (b"", "not a safetensors file"),
    (pickle.dumps({"weight": [1, 2]}), "could run code"),
    (one_tensor("F32", [1], bytes(4))[:-1], "cut short"),
    (one_tensor("F32", [2**40, 2**40], bytes(4)), "damaged"),
    (one_tensor("F8_E4M3", [1], bytes(1)), "dtype F8_E4M3"),
    (ours('{"version": 2}'), "version 2 needs a newer"),
    (ours('{"version": 1, "state": {"tensor": ["w"]}}'), "damaged at"),
    (ours('{"version": 1, "state": {"dict": [[[], 1]]}}'), "cannot load"),
    (ours("[" * 100_000), "cannot load"),
]


@pytest.mark.parametrize(("content", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_a_clear_error(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message) as error:
        nts.load(path)
    assert path.name in str(error.value)


def test_no_changed_bit_goes_unnoticed(path):
    state = {"w": np.ones((1, 2), "f4"), "lr": 0.25}
    nts.save(state, path)
    whole, outcomes = path.read_bytes(), set()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with suppress(ValueError):
            outcomes.add(described(nts.load(path)))
    assert outcomes <= {described(state)}


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path, endless = tmp_path / "state", []
    endless.append(endless)
    nts.save([1], path)
    monkeypatch.setattr(os, "fsync", full_disk)
    for state, message in [
        ({"a": [print]}, r"a\.0 is a builtin_function"),
        (np.ones(1, complex), "complex"),
        (endless, "contains itself"),
        ([2], "No space left on device: .*state"),
    ]:
        with pytest.raises((TypeError, ValueError, OSError), match=message):
            nts.save(state, path)
        assert nts.load(path) == [1] and os.listdir(tmp_path) == ["state"]


def test_a_killed_save_leaves_the_old_file_whole(tmp_path):
    nts.save([1], tmp_path / "state")
    kill = "os.fsync = lambda _: print('dying', flush=True) or os.kill(os.getpid(), 9)"
    with pytest.raises(AssertionError, match="dying"):
        run_python(
            "-c", f"import os, autograd_nts\n{kill}\nautograd_nts.save(2, 'state')", cwd=tmp_path
        )
    assert nts.load(tmp_path / "state") == [1]


def test_a_save_keeps_permissions_and_links_and_spares_pipes(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    nts.save(1, link)
    assert nts.load(real) == 1 and real.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    for call in (lambda: nts.save(1, pipe), lambda: nts.load(pipe)):
        with pytest.raises((OSError, ValueError), match=r"pipe"):
            call()
    assert pipe.is_fifo()
