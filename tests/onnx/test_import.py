import io
import pickle
import warnings
from contextlib import suppress

import numpy as np
import onnx
import pytest

import autograd_nts as nts
from autograd_nts import nn

from ..graph.examples import X
from ..sweeps import EVERYTHING
from .helpers import assert_same, exported, in_runtime, written
from .test_export import Network

AFFINE = """affine (float[batch, 2] x, float[batch] shift) => (float[batch] y, int64[1] rows)
    <float[2] weight = {1, -1}, int64[1] last = {-1}> {
    product = MatMul(x, weight)
    rows = Shape<end = 1>(x)
    total = Add(product, shift)
    y = Reshape(total, rows)
}"""


def test_a_model_takes_inputs_by_name_at_any_batch_size_and_prints(run):
    model = nts.onnx.load(written(AFFINE))
    assert [name for name, _ in model.named_parameters()] == ["weight"]
    assert "product = MatMul(x, weight)" in str(model) and "x: float32[batch,2]" in str(model)
    for rows in (1, 3):
        x, shift = np.arange(2.0 * rows).reshape(rows, 2), np.arange(rows, dtype="f4")
        assert_same(run(model)(x, shift=shift), (shift - 1, np.array([rows])))
    with pytest.raises(ValueError, match=r"takes x: float32\[batch,2\], not float64\[2,3\]"):
        model(X, shift)
    with pytest.raises(TypeError, match="takes x, shift, and got 1 by position, offset"):
        model(X, offset=shift)


def test_a_model_trains(run):
    model = pickle.loads(pickle.dumps(nts.onnx.load(written(AFFINE))))
    optimizer, x = nts.optim.SGD(model.parameters(), lr=0.25), np.eye(2, dtype="f4")

    @run
    def step():
        optimizer.zero_grad()
        np.sum(model(x, -np.float32([3, 5]))[0] ** 2).backward()
        optimizer.step()

    for _ in range(3):  # each step halves the error
        step()
    assert model.weight.tolist() == [3 - 2 / 8, 5 - 6 / 8]


def test_our_own_file_comes_back_with_its_names_and_its_layers():
    network, images = Network().eval(), nts.random.normal(size=(2, 1, 6, 6)).astype("float32")
    twin = nts.onnx.load(exported(network, images))
    assert_same(twin(images), network(images))
    assert dict(twin.named_parameters()).keys() == dict(network.named_parameters()).keys()
    assert "features.0" in {x for _, x in nts.make_graph(twin, images).nodes(data="module")}
    assert_same(in_runtime(exported(twin, images), images), network(images))


def torch_models(torch):
    class Recurrent(torch.nn.Module):
        def __init__(self, kind):
            super().__init__()
            self.layers = kind(4, 3, 2, batch_first=True, bidirectional=True)

        def forward(self, x):
            return self.layers(x)[0]

    t = torch.nn
    convolutions = t.Conv2d(2, 4, 3, 2, 1), t.BatchNorm2d(4), t.ReLU(), t.MaxPool2d(2)
    return {
        "mlp": (t.Sequential(t.Linear(4, 5), t.GELU(), t.Linear(5, 2), t.LogSoftmax(1)), (4,)),
        "cnn": (t.Sequential(*convolutions, t.Flatten(), t.Linear(16, 2)), (2, 8, 8)),
        "lstm": (Recurrent(t.LSTM), (5, 4)),
        "transformer": (t.Sequential(t.TransformerEncoderLayer(4, 2, 8, batch_first=True)), (5, 4)),
        "gru": (Recurrent(t.GRU), (5, 4)),
    }


@pytest.mark.parametrize("name", ["mlp", "cnn", "lstm", "transformer", *["gru"] * EVERYTHING])
def test_pytorchs_models_give_its_outputs_and_gradients(name):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    theirs, shape = torch_models(torch)[name]
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0]}, "do_constant_folding": False}
    with warnings.catch_warnings(action="ignore"):
        example, file = torch.randn(2, *shape), io.BytesIO()
        torch.onnx.export(theirs.eval(), (example,), file, dynamo=False, **options)
    model, x = nts.onnx.load(file.getvalue()), torch.randn(3, *shape, requires_grad=True)
    (y := theirs(x)).sin().sum().backward()

    @nts.jit
    def ours(params, x):
        y, pull = nts.vjp(lambda params, x: nn.functional_call(model, params, x), params, x)
        return y, *pull(np.cos(y))

    params, expected = dict(model.named_parameters()), dict(theirs.named_parameters())
    found, slopes, slope = ours(params, x.detach().numpy())
    assert params.keys() == expected.keys()
    assert_same([found, slope], [y.detach(), x.grad])
    assert_same(slopes, {key: expected[key].grad for key in params})


def test_all_that_is_not_supported_is_named_at_once():
    model = written("""g (float[2] x, string[1] s) => (float[2] y) {
        a = other.Magic(x)
        b = Multinomial(a)
        c = Cast<to = 16>(b)
        y = RandomNormalLike<seed = 1.0>(c)
    }""")
    with pytest.raises(NotImplementedError) as error:
        nts.onnx.load(model)
    for name in ("other.Magic", "Multinomial", "BFLOAT16", "STRING", "RandomNormalLike with seed"):
        assert name in str(error.value)


def test_an_older_opset_keeps_its_meaning():
    model = written("g (float[2,2,2] x) => (float[2,2,2] y) { y = Softmax<axis = 1>(x) }", 11)
    assert_same(nts.onnx.load(model)(np.zeros((2, 2, 2))), np.full((2, 2, 2), 0.25, "f4"))


def test_a_failing_node_is_named():
    model = nts.onnx.load(
        written("g (float[2] x, int64 i) => (float y) { [pick] y = Gather(x, i) }")
    )
    with pytest.raises(IndexError, match=r"Gather 'pick': .*index 5"):
        model([1.0, 2.0], 5)


def test_a_damaged_file_is_refused_or_is_a_sound_model(tmp_path):
    whole, path = written(AFFINE).SerializeToString(), tmp_path / "model.onnx"
    for length in range(0, len(whole) - 20, 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"model\.onnx: .*cut short"):
            nts.onnx.load(path)
    for place in range(len(whole)):
        with suppress(ValueError, NotImplementedError):
            str(nts.onnx.load(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]))
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="git lfs pull"):
        nts.onnx.load(path)
    with pytest.raises(ValueError, match="'z' is used before"):
        nts.onnx.load(written("g (float x) => (float y) { y = Add(x, z) z = Neg(y) }"))


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    layer, path = nn.Linear(3, 2), folder / "model.onnx"
    x = X.astype("float32")
    options = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(model := exported(layer, x), path, **options)
    assert_same(nts.onnx.load(path)(x), layer(x))
    with pytest.raises(ValueError, match="give the model's path"):
        nts.onnx.load(model)
    (tmp_path / "data").write_bytes((folder / "data").read_bytes())
    (folder / "link").symlink_to(tmp_path / "data")
    (folder / "short").write_bytes(b"1234")
    outside = dict.fromkeys(("../data", str(tmp_path / "data"), "link"), "outside its folder")
    for location, message in {**outside, "short": "cut short", "none": "no such file"}.items():
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match=message):
            nts.onnx.load(path)
