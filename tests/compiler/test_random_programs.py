"""Random small programs with Python state, aliases and writes: in NumPy, eagerly and compiled."""

import dataclasses
import itertools
import random
import re
import types

import numpy as np
import pytest

import autograd_nts as nts

from ..sweeps import EVERYTHING

PLACES = ["x", "y", "u", "v", "g", "s.a", "s.b", "table['k']", "rows[-1]", "box['p']", "record.w"]
WORDS = {
    "V": [*PLACES, "m[0]", "m[:, 1]"],
    "N": ["p", "q", "s.n", "s.scale", "s.z", "table['n']", "box['n']", "len(log)", "array[0]", "2"],
    "S": ["p", "q"],
}
COMPILING = [
    *("V = V + V", "V = V * N", "V = V", "V = V[::-1]", "V = V.copy()", "V, V = V, V + 1"),
    *("V += V", "V *= N", "V[1] = N", "np.add(V, 1, out=V)", "V = V + array", "u = u + N"),
    *("S = V[0]", "S = V.sum()", "S = S", "S -= N", "q = p; p -= N", "s.z += S", "s.z = S"),
    *("u = u if s.n % 2 else V", "u = u + table.get('j', 1)", "v = v + sum(rows)", "s.n = 1"),
]
PLAIN = [
    *("s.n += 1", "table['n'] += s.n + 1", "box['n'] += 1", "log.append(S)", "log.append(V)"),
    *("u = u + next(counter)", "v = v + rng.integers(9)", "array[0] += 1", "rows.reverse()"),
]
BETWEEN = [
    *("pass", "s.scale += 1", "s.n += 1", "table['n'] += 1", "array[0] += 1", "s.a[0] = 5"),
    *("s.b = new(7)", "table['k'] = new(8)", "table['j'] = 3", "rows.append(new(3))", "g += 1"),
    *("log.append(1)", "x = new(9)", "y = x", "x = s.a", "s.b = s.a", "g = s.b", "box['p'] = y"),
    *("record.w = x", "x = y = s.a = g = new(2)", "x = y = box['p'] = record.w = s.b = new(4)"),
]
SOURCE = """
s = types.SimpleNamespace(a=new(1), b=new(2), n=0, scale=2.0, z=new(3).sum())
table, rows, box = {'k': new(3), 'n': 1}, [new(4)], {'p': new(5), 'n': 1}
x, y, g, record, m = new(6), new(0), new(-2), Record(new(-3)), np.stack([new(2), new(-4)])
def f(x, y, box, record):
    global g
    u, v, p, q = x + 0, y + 0, x[0], y[0]
    BODY
    return u + 0, v + 0, p, q
"""
STATE = "[*vars(s).values(), *table.values(), *rows, *box.values(), x, y, g, record.w, m, *log]"


@dataclasses.dataclass
class Record:
    w: object


def program(seed):
    """Its source, and what happens between its calls. One in four has a line that runs plainly."""
    rng = random.Random(seed)
    lines = rng.choices(COMPILING, k=rng.randint(2, 6)) + rng.choices(PLAIN, k=seed % 4 == 0)
    rng.shuffle(lines)
    body = re.sub(r"\b[VNS]\b", lambda word: rng.choice(WORDS[word[0]]), "\n    ".join(lines))
    return SOURCE.replace("BODY", body), ["pass", *rng.choices(BETWEEN, k=6)]


def history(source, between, make, run):
    scope = {"new": lambda n: make([n, -1.0]), "log": [], "counter": itertools.count()}
    scope |= {"rng": np.random.default_rng(0), "array": np.ones(2)}
    scope |= {"np": np, "types": types, "Record": Record}
    exec(source, scope)
    f, found = run(scope["f"]), []
    for change in between:
        results = f(*eval("x, y, box, record", scope))
        found += [x for each in (*results, *eval(STATE, scope)) for x in np.ravel(each).tolist()]
        exec(change, scope)
    return [*found, *scope["array"], next(scope["counter"]), scope["rng"].random()]


@pytest.mark.filterwarnings("ignore:jit ", "ignore:overflow", "ignore:invalid value")
def test_numpy_eager_and_compiled_runs_agree():
    for seed in range(5000 if EVERYTHING else 120):
        source, between = program(seed)
        expected = history(source, between, np.array, lambda f: f)
        if np.max(np.abs(expected)) < 2**53:  # so that no sum is rounded
            assert history(source, between, nts.tensor, lambda f: f) == expected, (source, between)
            assert history(source, between, nts.tensor, nts.jit) == expected, (source, between)
