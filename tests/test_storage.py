import io
import json
import os
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import ml_dtypes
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
DTYPES = st.sampled_from(["f2", "f4", "f8", ">f4", "i1", "i8", "u2", "u8", "?", "c8", ">c16"])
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


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_loads(version):
    state = nts.load(Path(__file__).with_name(f"checkpoint-{version}.safetensors"))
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


@pytest.mark.parametrize("kind", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"])
def test_every_8_bit_float_becomes_float32(path, kind):
    code = "F8_" + {"e4m3fn": "e4m3", "e8m0fnu": "e8m0"}.get(kind, kind).upper()
    path.write_bytes(one_tensor(code, [256], bytes(range(256))))
    expected = np.frombuffer(bytes(range(256)), getattr(ml_dtypes, f"float8_{kind}"))
    np.testing.assert_array_equal(nts.load(path)["w"].numpy(), expected.astype("f4"), strict=True)


def test_binary_files_stand_for_paths(path):
    class Trickle(io.RawIOBase):
        """Moves a few bytes at a time, and cannot seek, like a socket."""

        def write(self, data):
            return memory.write(data[:5])

        def readinto(self, buffer):
            return memory.readinto(memoryview(buffer)[:5])

    state, memory = {"w": np.arange(200.0), "epoch": 3}, io.BytesIO()
    nts.save(state, Trickle())
    with pytest.raises(ValueError, match=r"seek\(0\)"):
        nts.load(memory)
    memory.seek(0)
    assert described(nts.load(Trickle())) == described(state)
    with path.open("wb") as file:
        nts.save(state, file)
    with path.open("rb") as file:
        assert described(nts.load(file)) == described(state)
    with path.open() as file, pytest.raises(TypeError, match="mode 'rb'"):
        nts.load(file)
    with pytest.raises(TypeError, match="the path second"):
        nts.save(path, state)


def test_a_tensor_that_comes_twice_is_stored_once(path):
    tied = nts.tensor([1.0, 2.0])
    nts.save({"embed": tied, "head": tied, "equal": tied.detach()}, path)
    assert safetensors.numpy.load_file(path).keys() == {"embed", "equal"}
    state = nts.load(path)
    state["embed"][0] = 5
    assert [x.tolist() for x in state.values()] == [[5, 2], [1, 2], [1, 2]]


def test_tied_weights_pass_to_and_from_pytorch(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_model, save_model

    def tied(nn):
        model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3))
        model[1].weight = model[0].weight
        return model

    save_model(theirs := tied(torch.nn), path)
    (ours := tied(nts.nn)).load_state_dict(nts.load(path))
    assert ours[1].weight.tolist() == theirs[0].weight.tolist()
    nts.save(ours := tied(nts.nn), path)
    load_model(theirs, path)
    assert ours[1].weight.tolist() == theirs[0].weight.tolist()


def rewritten(path, change):
    """As a script does that edits some weights and passes the metadata on."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file(change(safetensors.numpy.load_file(path)), path, metadata)


@pytest.mark.parametrize("edit", [np.negative, np.ravel, lambda x: x.view("i4")])
def test_a_changed_file_is_refused_with_the_way_to_load_it(path, edit):
    weight = np.ones((2, 3), "f4")
    nts.save({"model": {"w": weight}, "epoch": 3}, path)
    rewritten(path, lambda x: {"model.w": edit(x["model.w"])})
    with pytest.raises(ValueError, match=r"damaged, or .*PyTorch.*verify=False"):
        nts.load(path)
    expected = {"model": {"w": edit(weight)}, "epoch": 3}
    assert described(nts.load(path, verify=False)) == described(expected)
    rewritten(path, lambda x: {**x, "added": weight})
    assert [*nts.load(path, verify=False)] == ["added", "model.w"]


def sharded(folder, **places):
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file({"a": np.ones(2)}, folder / "1.safetensors")
    nts.save({"b": np.zeros(1)}, folder / "2.safetensors")
    index = folder / "model.safetensors.index.json"
    places = {"a": "1.safetensors", "b": "2.safetensors", **places}
    index.write_text(json.dumps({"metadata": {}, "weight_map": places}), "utf-8-sig")
    return index


def test_a_sharded_checkpoint_loads_from_its_index_also_in_a_cache_of_links(tmp_path):
    index, links = sharded(tmp_path / "store"), tmp_path / "links"
    links.mkdir()
    for file in index.parent.iterdir():
        (links / file.name).symlink_to(file)
    for each in (index, links / index.name):
        assert described(nts.load(each)) == described({"a": np.ones(2), "b": np.zeros(1)})
    with pytest.raises(ValueError, match=f"load .*{index.name}"):
        nts.load(links)


def test_an_index_never_leads_outside_its_folder(tmp_path):
    folder, outside = sharded(tmp_path / "model").parent, tmp_path / "other"
    nts.save({"b": np.ones(1)}, outside)
    (folder / "link").symlink_to(outside)
    for name, message in [
        *((name, "outside its folder") for name in ("../other", str(outside), "link")),
        ("3.safetensors", "no such file"),
        ("1.safetensors", "lacks 'b'"),
        ("model.safetensors.index.json", "its shard .* is the index"),
    ]:
        with pytest.raises(ValueError, match=message):
            nts.load(sharded(folder, b=name))


def written(write, *args, **kwargs):
    write(file := io.BytesIO(), *args, **kwargs)
    return file.getvalue()


BAD_FILES = [
    (b"", "not a safetensors file"),
    (pickle.dumps({"weight": [1, 2]}), "could run code"),
    (one_tensor("F32", [1], bytes(4))[:-1], "cut short"),
    (one_tensor("F32", [2**40, 2**40], bytes(4)), "damaged"),
    (one_tensor("F4", [2], bytes(1)), "dtype F4"),
    (ours('{"version": 3}'), "version 3 needs a newer"),
    (written(np.savez, w=[1.0]), r"\.npz: convert it"),
    (written(np.savez_compressed, w=[1.0]), r"\.npz: convert it"),
    (written(np.save, [1.0]), r"\.npy: read it"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
    (b"<!DOCTYPE html><html>", "web page"),
    (b'{"weight_map": {"a": "b",}}', "damaged index .*line 1"),
    (b'{"model_type": "gpt2"}', "not a safetensors file"),
    (Path(__file__).with_name("graph").joinpath("version-2.nts").read_bytes(), "Graph.load"),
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
        (np.ones(1, "m8[s]"), "timedelta"),
        (endless, "contains itself"),
        ([2], "No space left on device: .*state"),
    ]:
        with pytest.raises((TypeError, ValueError, OSError), match=message):
            nts.save(state, path)
        assert nts.load(path) == [1] and os.listdir(tmp_path) == ["state"]


@pytest.mark.parametrize("named", [False, True])
def test_a_killed_save_leaves_the_old_file_whole_and_no_litter(tmp_path, named):
    nts.save([1], tmp_path / "state")
    kill = "os.fsync = lambda _: print('dying', flush=True) or os.kill(os.getpid(), 9)"
    kill += "; vars(os).pop('O_TMPFILE', 0)" * named
    with pytest.raises(AssertionError, match="dying"):
        run_python(
            "-c", f"import os, autograd_nts\n{kill}\nautograd_nts.save(2, 'state')", cwd=tmp_path
        )
    assert nts.load(tmp_path / "state") == [1]
    if named or not hasattr(os, "O_TMPFILE"):  # there the next save takes the draft over
        nts.save(3, tmp_path / "state")
    assert os.listdir(tmp_path) == ["state"]


@pytest.mark.parametrize("lacking", [(), ("O_TMPFILE",), ("O_TMPFILE", "flock")])
def test_saves_to_one_path_at_once_leave_one_whole_file(tmp_path, monkeypatch, lacking):
    def refuse(*_):
        raise OSError(38, "Function not implemented")

    if lacking:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    if "flock" in lacking:
        monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)

    def save_and_load(n):
        nts.save(np.full(1000 * n, n), tmp_path / "state")
        return nts.load(tmp_path / "state").numpy()

    with ThreadPoolExecutor(4) as pool:
        assert all(len(x) == 1000 * x[0] for x in pool.map(save_and_load, range(1, 30)))
    assert os.listdir(tmp_path) == ["state"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither modes nor such pipes")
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
