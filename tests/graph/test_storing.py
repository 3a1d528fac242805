import json
import os
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_nts as nts

from ..processes import run_python
from ..records import all_records
from ..sweeps import EVERYTHING
from .examples import W, X, labelled_graph, layer, training_graph

# Each `version-N.nts` holds the graph of `value_and_grad(lambda x: layer(x, W))` for `X`.
FIXTURE = Path(__file__).with_name("version-1.nts")
KEPT = ("op", "attrs", "code", "name", "kernel", "order", "shape", "dtype", "layout", "label")
KEPT += ("module", "gradient_of", "updates", "fused")


def contents(g):
    """Constants as bytes, so that −0.0 and each NaN count."""
    nodes = {
        n: (
            [os.path.basename(x["source"]), *(x.get(key) for key in KEPT)],
            type(v := x.get("value")),
            v is None or np.array(v).tobytes(),
        )
        for n, x in g.nodes(data=True)
    }
    return nodes, sorted(g.edges(keys=True, data="output")), g.inputs, g.outputs, g.name


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.nts"


def reloaded(g, path):
    g.save(path)
    twin = nts.Graph.load(str(path))
    assert contents(twin) == contents(g)
    return twin


def test_every_operator_is_stored_exactly(path):
    for record in all_records():
        if record.traceable:
            arrays = record.samples()
            reloaded(nts.make_graph(record.function, *arrays), path)


def test_gradients_labels_and_kernels_are_stored(path):
    for g in (training_graph(), labelled_graph(), nts.jit(nts.grad(layer)).graph(X, W)):
        assert str(reloaded(g, path)) == str(g)


def test_constants_are_stored_bit_for_bit(path):
    odd_nan = np.frombuffer(struct.pack("<Q", 0xFFF8000000000123))[0]
    constants = [
        *(np.array([-0.0, odd_nan, np.inf, 5e-324]), X.T.astype("float16"), np.zeros((0, 3))),
        *(np.array([2**64 - 1], "uint64"), np.array([True, False]), np.float32(0.1), -0.0),
    ]
    twin = reloaded(nts.make_graph(lambda: [*map(nts.asarray, constants)]), path)
    for found, expected in zip(twin(), map(np.asarray, constants), strict=True):
        assert (found.dtype, found.numpy().tobytes()) == (expected.dtype, expected.tobytes())


def test_transforms_inside_and_edits_survive(path):
    def f(x):
        return nts.jvp(nts.grad(nts.checkpoint(np.sin)), (x,), (1.0,))[1] * np.float32(2)

    g = nts.make_graph(f, 1.0)
    g.nodes[g.outputs[0]].update(op="elementwise_div", colour="red")
    g.save(path)
    twin = nts.Graph.load(path)
    assert twin.nodes[twin.outputs[0]]["colour"] == "red"
    assert_allclose(nts.grad(twin)(0.5).item(), -np.cos(0.5) / 2)


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_runs_in_a_new_process(tmp_path, version):
    script = (
        "import sys, autograd_nts as nts\n"
        f"value, slope = nts.Graph.load(sys.argv[1])(nts.tensor({X.tolist()}))\n"
        "print([value.item(), slope.tolist()])"
    )
    file = FIXTURE.with_name(f"version-{version}.nts")
    value, slope = json.loads(run_python("-c", script, file, cwd=tmp_path))
    assert_allclose(value, layer(X, W))
    assert_allclose(slope, np.cosh(X @ W) ** -2 @ W.T)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    path.write_bytes(b"old")
    custom = nts.custom_vjp(lambda x: x)
    custom.defvjp(lambda x: (x, None), lambda _, dy: (dy,))
    with pytest.raises(ValueError, match=r"node 2 .*custom_vjp is Python code"):
        nts.make_graph(custom, X).save(path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        nts.make_graph(np.sin, X).save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def parts():
    """The fixture, as the safetensors library reads it: metadata, document and arrays."""
    with safetensors.safe_open(FIXTURE, "numpy") as file:
        metadata = file.metadata()
    return metadata, json.loads(metadata["graph"]), safetensors.numpy.load_file(FIXTURE)


def write(path, metadata, document, arrays):
    safetensors.numpy.save_file(arrays, path, {**metadata, "graph": json.dumps(document)})


def test_a_file_cut_anywhere_is_refused(path):
    whole = FIXTURE.read_bytes()
    for length in (*range(12), *range(12, len(whole), 97), len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"graph\.nts.*truncated"):
            nts.Graph.load(path)


def test_no_changed_bit_goes_unnoticed(path):
    g = nts.make_graph(lambda x: x * W[0], W)
    g.save(path)
    whole = path.read_bytes()
    for place in range(len(whole)):
        for bit in range(8) if EVERYTHING else [place % 8]:
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
            with suppress(ValueError):
                assert contents(nts.Graph.load(path)) == contents(g)


def test_a_file_names_no_folder_of_its_author(path):
    nts.make_graph(nts.grad(nts.checkpoint(layer)), X, W).save(path)
    assert b"examples.py" in path.read_bytes()
    assert os.fsencode(Path(__file__).parent) not in path.read_bytes()


def node(number, **fields):
    return lambda _, document, __: document["nodes"][number].update(fields)


# The nodes are 0 x, 1 W, 2 matmul, 3 tanh and 4 sum, and then the backward pass.
DAMAGE = {
    "newer version '3'": lambda metadata, *_: metadata.update(version="3"),
    "do not match their checksum": lambda metadata, *_: metadata.update(version="2"),
    "holds no graph": lambda metadata, *_: metadata.pop("format"),
    "'outputs' is missing": lambda _, document, __: document.pop("outputs"),
    "node 3: the operator 'os.system' is not registered": node(3, op="os.system"),
    "node 3: .*order above 12": node(3, op="tanh" + "_grad" * 500),
    "node 3: node 4 is used before it is defined": node(3, operands=[[4, 0]]),
    "node 2: it is defined twice": node(3, id=2),
    r"node 2 .*\(2, 4\) by \(3, 2\)": node(0, results=[[[2, 4], "float64", "ANY", "cpu"]]),
    r"node 3 .*the shapes \[float64\[2,9\]\]": node(3, results=[[[2, 9], "float64", "ANY", "cpu"]]),
    "node 0: .*is not a shape": node(0, results=[[[-2, 3], "float64", "ANY", "cpu"]]),
    "node 0: .*larger than any memory": node(0, results=[[[2**62], "float64", "ANY", "cpu"]]),
    "node 0: unknown dtype 'object'": node(0, results=[[[2, 3], "object", "ANY", "cpu"]]),
    "node 3 .*does not lie within": node(
        3, op="view", attrs={"shape": [2, 2], "starts": [0, 1], "moves": [[[0, 1]], [[1, 1]]]}
    ),
    "node 4: unknown kind of value": node(4, attrs={"axis": {"import": "os"}}),
    r"node 1: its array is float64 of shape \(1,\)": lambda *x: x[2].update({"1": np.ones(1)}),
    "node 1: .*does not contain": lambda *x: x[2].clear(),
    "kernels": lambda _, document, __: document["notes"].update(kernels={"list": [1]}),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_malformed_file_names_its_fault(path, message):
    DAMAGE[message](*(found := parts()))
    write(path, *found)
    with pytest.raises(ValueError, match=message):
        nts.Graph.load(path)


def places(value):
    """Each (container, key) of a JSON document."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@settings(max_examples=100)
@given(
    st.integers(0, 10**6), st.sampled_from([None, True, -1, 1, 2**70, 0.5, "", "x", [], [[]], {}])
)
def test_any_changed_field_gives_a_value_error_or_a_sound_graph(tmp_path_factory, place, value):
    path, (metadata, document, arrays) = tmp_path_factory.getbasetemp() / "changed", parts()
    found = list(places(document))
    container, key = found[place % len(found)]
    container[key] = value
    write(path, metadata, document, arrays)
    try:
        g = nts.Graph.load(path)
    except ValueError:
        return
    g.check()
    assert "cannot run" not in str(g) + g.to_dot()


def test_other_and_oversized_files_are_refused_unread(path):
    safetensors.numpy.save_file({}, path, {**parts()[0], "graph": "[" * 10**5})
    with pytest.raises(ValueError, match="malformed"):
        nts.Graph.load(path)
    path.write_bytes(struct.pack("<Q", 2**40) + b"{}")
    with pytest.raises(ValueError, match=r"header is too large.*limit of 100,000,000"):
        nts.Graph.load(path)
    path.write_bytes(FIXTURE.read_bytes())
    os.truncate(path, 2**34 + 1)  # a hole, which takes no room
    with pytest.raises(ValueError, match="file is too large"):
        nts.Graph.load(path)
    path.unlink()
    with pytest.raises(FileNotFoundError):
        nts.Graph.load(path)
    with pytest.raises(ValueError, match="not a regular file"):
        nts.Graph.load(path.parent)


def test_a_new_process_loads_operators_that_are_declared_on_first_use(tmp_path):
    def f(x):
        return nts.scipy.stats.norm.logpdf(nts.nn.functional.cosine_similarity(x, x[::-1], dim=0))

    nts.make_graph(f, np.ones(2)).save(path := tmp_path / "graph.json")
    script = f"import autograd_nts as nts; print(nts.Graph.load({str(path)!r})([3., 4.]).item())"
    assert float(run_python("-c", script)) == pytest.approx(-(0.96**2 + np.log(2 * np.pi)) / 2)
