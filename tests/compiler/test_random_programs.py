"""Random small programs with Python state, aliases and writes: in NumPy, eagerly and compiled."""

import itertools
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nts as nts

from ..sweeps import EVERYTHING

VECTORS = st.sampled_from(["x", "y", "u", "v", "s.a", "s.b", "table['k']", "rows[0]", "box['p']"])
NUMBERS = st.sampled_from(["p", "q", "s.n", "s.scale", "table['n']", "box['n']", "len(log)", "2"])
SCALARS = st.sampled_from(["p", "q"])


def line(template, *parts):
    return st.builds(template.format, *parts)


LINES = st.one_of(
    line("{} = {} + {}", VECTORS, VECTORS, VECTORS),
    line("{} = {} * {}", VECTORS, VECTORS, NUMBERS),
    line("{} = {}", VECTORS, VECTORS),
    line("{} += {}", VECTORS, VECTORS),
    line("{} *= {}", VECTORS, NUMBERS),
    line("{}[1] = {}", VECTORS, NUMBERS),
    line("{} = {}[::-1]", st.sampled_from("uv"), VECTORS),
    line("{} = {}[0]", SCALARS, VECTORS),
    line("{} = {}.sum()", SCALARS, VECTORS),
    line("{} = {}", SCALARS, SCALARS),
    line("{} -= {}", SCALARS, NUMBERS),
    st.sampled_from(
        [
            *("s.n += 1", "s.n = 1", "table['n'] = s.n", "box['n'] += 1", "log.append(p)"),
            *("p = p + next(counter)", "q = q * rng.integers(3)", "u = u if s.n % 2 else v"),
        ]
    ),
)
BETWEEN = st.sampled_from(
    [
        *("pass", "pass", "s.scale += 1", "s.n = 0", "s.a[0] = 5", "s.b = new(7)", "s.b = s.a"),
        *("table['k'] = new(8)", "log.clear()", "x = new(9)", "y = x", "x = s.a", "box['p'] = y"),
    ]
)
STATE = "[s.a, s.b, s.n, table['k'], table['n'], rows[0], box['p'], box['n'], x, y, *log]"


def history(lines, between, make, run):
    scope = {"new": lambda n: make([n, -1.0]), "log": [], "counter": itertools.count()}
    scope |= {"rng": np.random.default_rng(0), "types": types}
    body = "".join(f"    {each}\n" for each in lines)
    source = (
        "s = types.SimpleNamespace(a=new(1), b=new(2), n=0, scale=2.0)\n"
        "table, rows, box = {'k': new(3), 'n': 1}, [new(4)], {'p': new(5), 'n': 1}\n"
        "x, y = new(6), new(0)\n"
        "def f(x, y, box):\n"
        "    u, v, p, q = x + 0, y + 0, x[0], y[0]\n"
        f"{body}"
        "    return u + 0, v + 0, p, q\n"
    )
    exec(source, scope)
    f, found = run(scope["f"]), []
    for change in between:
        results = f(scope["x"], scope["y"], scope["box"])
        found.append([np.asarray(each).tolist() for each in (*results, *eval(STATE, scope))])
        exec(change, scope)
    return found, next(scope["counter"]), scope["rng"].random()


@pytest.mark.filterwarnings("ignore:jit ")
@settings(max_examples=3000 if EVERYTHING else 60)
@given(st.lists(LINES, min_size=1, max_size=5), st.lists(BETWEEN, min_size=5, max_size=5))
def test_numpy_eager_and_compiled_runs_agree(lines, between):
    expected = history(lines, between, np.array, lambda f: f)
    assert history(lines, between, nts.tensor, lambda f: f) == expected
    assert history(lines, between, nts.tensor, nts.jit) == expected
