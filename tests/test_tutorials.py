"""Each tutorial runs in its quick form, as a user starts it, and must have learnt something."""

import re
from importlib import import_module

import numpy as np
import pytest

import autograd_nts as nts

from .processes import ROOT, run_python

FOLDER = ROOT / "tutorials"


@pytest.fixture
def tutorial(tmp_path):
    """Gives a function that runs a script, checks its plot, and returns what it printed."""

    def run(name, *options, plot=None):
        output = run_python(FOLDER / name, "--quick", *options, cwd=tmp_path, HF_HUB_OFFLINE="1")
        assert not plot or (tmp_path / "plots" / plot).read_bytes().startswith(b"\x89PNG")
        return output

    return run


def figure(title, output):
    return float(re.search(rf"{title}: ([\d.]+)", output)[1])


def test_every_script_is_listed():
    listed = re.findall(r"\]\((\w+\.py)\)", (FOLDER / "README.md").read_text("utf-8"))
    assert set(listed) == {each.name for each in FOLDER.glob("*.py")}


def test_digits(tutorial):
    output = tutorial("digits.py")
    assert re.search(r"M_MATRIXMUL +matmul .*M_MATRIXMUL +matmul_grad", output, re.S)
    assert figure("accuracy", output) >= 96


def test_derivatives(tutorial):
    output = tutorial("derivatives.py", plot="spirals.png")
    assert "f'(π) = -3.1416, f''(π) = -2.0000" in output
    assert figure("accuracy", output) > 90


def test_mnist(tutorial):
    assert figure("accuracy", tutorial("mnist.py", plot="mnist.png")) > 75


def test_language_models(tutorial):
    output = tutorial("language_models.py", plot="language_models.png")
    for model in ("NGram", "Transformer"):
        assert figure(f"{model} perplexity", output) < figure("Bigram perplexity", output)


def test_burgers(tutorial):
    # The initial wave, never changing, would be 59% off.
    assert figure("error", tutorial("burgers.py", plot="burgers.png")) < 25


def test_karate(tutorial):
    assert figure("accuracy", tutorial("karate.py", plot="karate.png")) > 90


def estimates(output):
    return np.array(re.findall(r"([\d.]+) ± ([\d.]+)", output), float)


def test_nile(tutorial):
    """The flows' differences are normal, with a tridiagonal covariance: that needs no filter."""
    values, errors = estimates(tutorial("nile.py", plot="nile.png")).T
    np.testing.assert_allclose(values, [15099, 1469], atol=1)  # Durbin and Koopman's
    flows = re.search(r"FLOWS = np.array\(\[(.*?)\]", (FOLDER / "nile.py").read_text("utf-8"), re.S)
    steps, one = np.diff(np.array(re.findall(r"\d+", flows[1]), float)), np.eye(99)
    parts = np.array([2 * one - np.eye(99, k=1) - np.eye(99, k=-1), one])
    inverse = np.linalg.inv(np.tensordot(values, parts, 1))
    pulls, turns = parts @ inverse @ steps, inverse @ parts
    hessian = pulls @ inverse @ pulls.T - np.einsum("aij,bji", turns, turns) / 2
    np.testing.assert_allclose(errors, np.diag(np.linalg.inv(hessian)) ** 0.5, 2e-3)


def test_lynx_and_hares(tutorial):
    found = estimates(tutorial("lynx_and_hares.py", plot="lynx_and_hares.png"))
    # SciPy's own solvers find these, with finite differences.
    np.testing.assert_allclose(found[[0, 3]], [[0.5402, 0.0595], [0.7964, 0.0839]], 2e-3)


def test_tomography(tutorial):
    assert figure("picture", tutorial("tomography.py", plot="tomography.png")) > 95


def test_own_operator(tutorial):
    output = tutorial("own_operator.py", plot="own_operator.png")
    for part in ("[0.0, 1.0, -2.0, 9.0]", "agree: True", "1 kernel", "2.7: 6.0", "kernel: 0.1"):
        assert part in output


def test_gpt2_on_the_users_text(tutorial, tmp_path):
    (tmp_path / "my text.txt").write_text("Grüße aus Köln. " * 60, encoding="utf-8")
    output = tutorial("gpt2.py", "--text", "my text.txt")
    assert figure("after", output) < figure("before", output) / 2


def test_gpt2_with_a_cache_compiles_once_and_computes_the_same(monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    model, tokens = import_module("gpt2").tiny()[0], np.array([3, 1, 4, 1, 5])
    caches = model.empty_caches(6)
    step = nts.jit(nts.no_grad()(lambda *at: print("traced") or model.next_logits(*at, caches)))
    found = [step(token, place).numpy() for token, place in zip(tokens, np.arange(5), strict=True)]
    np.testing.assert_allclose(found, model(tokens[None]).numpy()[0], atol=1e-4)
    assert capsys.readouterr().out == "traced\n"


def test_gpt2_loads_and_computes_as_transformers_does(tmp_path, monkeypatch):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    monkeypatch.syspath_prepend(FOLDER)
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_embd": 16, "n_head": 2, "n_layer": 2, "initializer_range": 0.3}
    theirs = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval()
    theirs.save_pretrained(tmp_path)
    tokens = torch.randint(50, (2, 7))
    found = import_module("gpt2").load(tmp_path)(tokens.numpy()).numpy()
    np.testing.assert_allclose(found, theirs(tokens).logits.detach().numpy(), atol=1e-4)
