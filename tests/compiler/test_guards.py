"""A change to a variable that a compiled function names takes effect on the next call."""

import array
import collections
import contextvars
import dataclasses
import functools
import logging
import operator
import random
import sys
import types

import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import autograd_nts as nts

pytestmark = [pytest.mark.usefixtures("both_ways"), pytest.mark.filterwarnings("ignore:jit runs")]

SCALE = 2.0
ONE = np.ones(())


def scaled(x):
    return SCALE * x


def set_scale(monkeypatch, value):
    monkeypatch.setattr(sys.modules[__name__], "SCALE", value)


class Scaler:
    def __call__(self, x):
        return scaled(x)

    def __rmatmul__(self, x):
        return scaled(x)

    def apply(self, x):
        return scaled(x)

    @property
    def scale(self):
        return SCALE

    @staticmethod
    def static(x):
        return scaled(x)


class Derived(Scaler):
    pass


SCALER = Derived()
FUNCTIONS = {"scale": [scaled]}
WAYS = {
    "global": scaled,
    "helper": lambda x: scaled(x),
    "nested": lambda x: (lambda: [SCALE * x for _ in "1"])()[0],
    "container": lambda x: FUNCTIONS["scale"][0](x),
    "default": lambda x, g=scaled: g(x),
    "partial": functools.partial(scaled),
    "object": SCALER,
    "method": SCALER.apply,
    "named method": lambda x: SCALER.apply(x),
    "special method": lambda x: SCALER.__rmatmul__(x),
    "property": lambda x: SCALER.scale * x,
    "static method": lambda x: Derived.static(x),
    "grad": nts.grad(scaled),
    "jit": nts.jit(scaled),
    "checkpoint": nts.checkpoint(scaled),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_global_is_seen_through(way, monkeypatch):
    f = nts.jit(WAYS[way])
    assert f(ONE).item() == 2
    set_scale(monkeypatch, 3.0)
    assert f(ONE).item() == 3


def test_a_closure_variable_is_seen():
    factor, operation = 2, np.multiply
    f = nts.jit(lambda x: operation(x, factor))
    assert f(ONE).item() == 2
    factor = 5
    assert f(ONE).item() == 5
    operation = np.add
    assert f(ONE).item() == 6
    factor = nts.tensor(7.0)
    assert f(ONE).item() == 8


def test_numbers_that_python_finds_equal_are_told_apart():
    number = 0.0
    f = nts.jit(lambda x: 1 / (x * number))
    assert f(ONE).item() == np.inf
    number = -0.0
    assert f(ONE).item() == -np.inf
    g = nts.jit(lambda x: x + number)
    for number, kind in [(1, "i"), (1.0, "f")]:  # noqa: B007
        assert g(np.array(1)).dtype.kind == kind


def test_an_equal_value_or_an_earlier_one_needs_no_new_trace():
    traces, settings = [], {"factor": 1.5}
    f = nts.jit(lambda x: traces.append(1) or x * settings["factor"], assume_constant=[traces])
    for text in ("1.5", "2.5", "1.5", "2.5"):
        settings["factor"] = float(text)
        assert f(ONE).item() == float(text)
    assert len(traces) == 2


@pytest.mark.parametrize(
    "array",
    [np.ones(3), np.ones((4, 6))[::2, ::-2], np.ones(()), np.ones(3, ">f4"), np.ones(3000, int)],
    ids=["plain", "strided", "0-d", "big-endian", "large"],
)
def test_an_array_changed_in_place_is_seen(array):
    array[...] = 1
    f = nts.jit(lambda x: np.sum(x * array))
    assert f(ONE).item() == array.size
    array[(-1,) * array.ndim] = 11
    assert f(ONE).item() == array.size + 10


def test_records_and_tables_changed_in_place_are_seen():
    records = np.ones(1, [("weight", float), ("when", "M8[s]")])
    frame = pd.DataFrame({"weight": [1.0], "name": ["a"]})
    f = nts.jit(lambda x: np.sum(x * records["weight"] * frame["weight"]))
    assert f(ONE).item() == 1
    records["weight"] = 2
    assert f(ONE).item() == 2
    frame.loc[0, "weight"] = 3
    assert f(ONE).item() == 6


@pytest.mark.parametrize(
    "container",
    [[1.0], {0: 1.0}, dict.fromkeys(range(100), 1.0), collections.deque([1.0])],
    ids=["list", "dict", "large dict", "deque"],
)
def test_an_item_is_seen(container):
    container = container.copy()
    f = nts.jit(lambda x: x * container[0])
    assert f(ONE).item() == 1
    container[0] = 4.0
    assert f(ONE).item() == 4


def test_a_longer_list_is_seen():
    terms = [nts.tensor(1.0)]
    f = nts.jit(lambda x: sum(terms, x))
    assert f(ONE).item() == 2
    terms.append(nts.tensor(5.0))
    assert f(ONE).item() == 7


def test_a_dict_that_the_function_writes_is_still_watched():
    notes = {"factor": 2, "traces": 0}

    @nts.jit
    def f(x):
        notes["traces"] += 1
        return x * notes["factor"]

    assert [f(ONE).item(), f(ONE).item(), notes["traces"]] == [2, 2, 2]
    notes["factor"] = 3
    assert f(ONE).item() == 3


@dataclasses.dataclass(slots=True)
class Slotted:
    factor: float = 2.0


class HeirToSlots(Slotted):
    __slots__ = ()


class WithDefault:
    factor = 2.0


def module_of_settings():
    module = types.ModuleType("settings_of_a_user")
    module.factor = 2.0
    return module


@pytest.mark.parametrize(
    "make",
    [
        lambda: types.SimpleNamespace(factor=2.0),
        HeirToSlots,
        WithDefault,
        lambda: type("Settings", (), {"factor": 2.0}),
        module_of_settings,
    ],
    ids=["instance", "slot", "class default", "class", "module"],
)
def test_an_attribute_is_seen(make):
    settings = make()
    f = nts.jit(lambda x: x * settings.factor)
    by_name = nts.jit(lambda x: x * getattr(settings, "factor", None))
    static = nts.jit(lambda x, given: x * given.factor, static_argnums=1)
    for expected in (2, 3):
        assert f(ONE).item() == by_name(ONE).item() == static(ONE, settings).item() == expected
        settings.factor = 3.0


def test_an_attribute_that_is_not_named_may_change_freely():
    traces, settings = [], types.SimpleNamespace(factor=2, epoch=0)
    f = nts.jit(lambda x: traces.append(1) or x * settings.factor, assume_constant=[traces])
    for settings.epoch in range(3):
        f(ONE)
    assert len(traces) == 1


def test_a_name_that_is_only_spelled_alike_may_change_freely(monkeypatch):
    traces, trainer = [], types.SimpleNamespace(step=0, inner=types.SimpleNamespace(step=np.sin))
    trainer.inner.SCALE = 1

    @nts.jit(assume_constant=[traces])
    def f(x):
        traces.append(1)
        return {"step": trainer.inner.step(x), "SCALE": trainer.inner.SCALE}

    for trainer.step in range(3):
        set_scale(monkeypatch, trainer.step)
        f(ONE)
    assert len(traces) == 1


def by_pattern(settings):
    match settings:
        case types.SimpleNamespace(factor=found):
            return found


def by_import(_):
    from settings_of_a_user import factor

    return factor


KEY = "factor"
INDIRECT = {
    "getattr": lambda settings: getattr(settings, KEY),
    "attrgetter": lambda settings: operator.attrgetter("factor")(settings),
    "vars": lambda settings: dict(**vars(settings)).popitem()[1],
    "match": by_pattern,
    "import": by_import,
}


@pytest.mark.parametrize("way", INDIRECT)
def test_an_attribute_is_seen_without_a_dot(way, monkeypatch):
    settings, read = types.SimpleNamespace(factor=2.0), INDIRECT[way]
    monkeypatch.setitem(sys.modules, "settings_of_a_user", module := module_of_settings())
    f = nts.jit(lambda x: x * read(settings))
    assert f(ONE).item() == 2
    settings.factor = module.factor = 3.0
    assert f(ONE).item() == 3


@pytest.mark.parametrize("wrap", [types.MappingProxyType, collections.ChainMap])
def test_a_dict_is_seen_through_its_wrapper(wrap):
    settings = wrap(inner := {"factor": 2})
    f = nts.jit(lambda x: x * settings["factor"])
    assert f(ONE).item() == 2
    inner["factor"] = 3
    assert f(ONE).item() == 3


def test_a_cache_that_the_function_fills_is_watched_from_then_on():
    table = None

    @nts.jit
    def f(x):
        nonlocal table
        if table is None:
            table = np.arange(3.0)
        return np.sum(x * table)

    assert f(ONE).item() == 3
    table = np.arange(4.0)
    assert f(ONE).item() == 6


def test_a_constant_tensor_may_be_made_on_first_use():
    holder = types.SimpleNamespace(table=None)

    @nts.jit
    def f(x):
        if holder.table is None:
            holder.table = nts.ones(2) * 3
        return np.sum(x * holder.table)

    assert [f(1.0).item(), f(2.0).item()] == [6, 12]


def test_a_tensor_may_be_kept_in_a_name_that_the_next_call_overwrites():
    traces, holder = [], types.SimpleNamespace(h=None)

    @nts.jit(assume_constant=[traces])
    def f(x):
        traces.append(x)
        holder.h = x * 2
        return holder.h + 1

    assert [f(float(n)).item() for n in range(4)] == [1, 3, 5, 7]
    assert len(traces) <= 2


def test_a_model_is_followed():
    class Scaled(nts.nn.Module):
        def __init__(self):
            super().__init__()
            self.factors, self.drop = [1.0], nts.nn.Dropout(1.0)
            self.weight = nts.nn.Parameter(np.ones(()))

        def forward(self, x):
            return self.drop(x) + self.factors[0] * self.weight

    model = nts.nn.Sequential(layer := Scaled())
    changes = [
        (lambda: None, 1),
        (model.eval, 2),
        (lambda: layer.factors.insert(0, 3.0), 4),
        (lambda: model.load_state_dict({"0.weight": 2.0}), 7),
        (lambda: setattr(layer, "weight", nts.nn.Parameter(3.0)), 10),
        (lambda: model.append(nts.nn.Tanh()), np.tanh(10)),
    ]
    itself, closed, passed = nts.jit(model), nts.jit(lambda x: model(x)), nts.jit(operator.call)
    for change, expected in changes:
        change()
        found = [itself(ONE).item(), closed(ONE).item(), passed(model, ONE).item()]
        assert found == pytest.approx([expected] * 3, rel=1e-12)


def test_a_compiled_method_follows_each_instance():
    class Model:
        def __init__(self, factor):
            self.factor = factor

        @nts.jit
        def predict(self, x):
            return self.factor * x

    a, b = Model(2), Model(3)
    assert (a.predict(ONE).item(), b.predict(ONE).item()) == (2, 3)
    a.factor = 4
    assert a.predict(ONE).item() == 4


def test_the_methods_of_an_argument_are_followed(monkeypatch):
    @dataclasses.dataclass
    class Point:
        x: float

        def size(self):
            return scaled(self.x)

    f = nts.jit(lambda point: point.size())
    assert f(Point(1.0)).item() == 2
    set_scale(monkeypatch, 3.0)
    assert f(Point(1.0)).item() == 3


def counting(items):
    items[1] += 1
    return items[0]


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda: collections.defaultdict(lambda: 1.0), lambda items: items[0]),
        (dict, lambda items: items.setdefault(0, 1.0)),
        (lambda: dict.fromkeys(range(1, 50)), lambda items: items.setdefault(0, 1.0)),
        (lambda: [1.0, 0], lambda items: items.append(0) or items[0]),
        (lambda: [1.0, 0], counting),
        (lambda: dict.fromkeys(range(50), 1.0), counting),
        (lambda: np.ones(2), counting),
    ],
)
def test_a_container_that_the_function_changes_is_still_followed(make, read):
    items = make()
    f = nts.jit(lambda x: x * read(items))
    assert [f(x).sum().item() for x in (ONE, np.ones(1)) * 2] == [1] * 4
    items[0] = 4.0
    assert f(ONE).item() == 4


def test_a_counter_or_a_flag_that_the_function_uses_moves_on():
    n, owner, table, unused = 0, types.SimpleNamespace(t=0.0, first=True), {"k": 0}, 0
    counts, total = [0], np.zeros(())

    def closed(x):
        nonlocal n
        n += 1
        y = nts.zeros(())
        y[...] += x * n
        return y

    def attribute(x):
        owner.t = owner.t + 1
        return x * owner.t

    def keyed(x):
        table["k"] += 1
        return x * table["k"]

    def listed(x):
        counts[0] += 1
        return x * counts[0]

    def in_array(x):
        total[...] += 1
        return x * total

    def flagged(x):
        nonlocal unused
        unused += 1
        if owner.first:
            owner.first = False
            return x
        return 2 * x

    for f in map(nts.jit, (closed, attribute, keyed, listed, in_array)):
        assert [f(ONE).item() for _ in range(3)] == [1, 2, 3]
    f = nts.jit(flagged)
    assert [f(ONE).item() for _ in range(4)] == [1, 2, 2, 2]
    assert unused == 4


class Lazy:
    @functools.cached_property
    def k0(self):
        return 1.0


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (types.SimpleNamespace, lambda owner: getattr(owner, "k0", 1.0)),
        (lambda: types.SimpleNamespace(k0=1.0), lambda owner: getattr(owner, f"k{ONE.ndim}")),
        (Lazy, lambda owner: owner.k0),
    ],
)
def test_an_attribute_that_is_new_or_has_a_computed_name_is_followed(make, read):
    owner = make()
    f = nts.jit(lambda x: x * read(owner))
    assert f(ONE).item() == f(ONE).item() == 1
    owner.k0 = 4.0
    assert f(ONE).item() == 4


def test_less_usual_holders_are_followed():
    numbers, setting = array.array("d", [1]), contextvars.ContextVar("setting", default=1)
    ordered, ragged = collections.OrderedDict(a=1, b=7), np.array([[1], None], object)
    f = nts.jit(
        lambda x: x * numbers[0] * setting.get() * ordered[next(iter(ordered))] * ragged[0][0]
    )
    changes = {
        1: lambda: None,
        2: lambda: operator.setitem(numbers, 0, 2),
        6: lambda: setting.set(3),
        42: lambda: ordered.move_to_end("a"),
        210: lambda: ragged[0].insert(0, 5),
    }
    for expected, change in changes.items():
        change()
        assert f(ONE).item() == f(ONE).item() == expected


def test_what_a_cache_was_filled_with_is_followed():
    tables = {}
    f = nts.jit(lambda x: x * tables.setdefault("a", [np.ones(())])[0])
    assert f(ONE).item() == f(ONE).item() == 1
    tables["a"][0][...] = 4
    assert f(ONE).item() == 4


def test_cycles_and_empty_cells_are_harmless():
    loop = []
    loop.append(loop)

    @nts.jit
    def f(x):
        return x * len(loop) if loop else later

    assert f(ONE).item() == 1
    later = None


def test_libraries_stay_compiled():
    log, law, graph = logging.getLogger(__name__), scipy.stats.norm(), networkx.path_graph(3)

    def f(x):
        log.debug("tracing")
        return x * law.cdf(0) * networkx.diameter(graph) * len(pd.Series([1]))

    compiled = nts.jit(f, strict=True)
    assert [compiled(ONE).item() for _ in range(4)] == [1] * 4


GENERATOR = np.random.default_rng(0)
HOLDER = types.SimpleNamespace(legacy=[np.random.RandomState(0), np.random.RandomState(1)])
BOUND = np.random.default_rng(0).normal
BITS = np.random.PCG64(0)
DRAWS = {
    "numpy's global": lambda: np.random.rand(),
    "python's global": lambda: random.random(),
    "named": lambda: GENERATOR.normal(),
    "first in a list": lambda: HOLDER.legacy[0].randn(),
    "second in a list": lambda: HOLDER.legacy[1].randn(),
    "bit generator": lambda: np.random.Generator(BITS).normal(),
    "spawned": lambda: GENERATOR.spawn(1)[0].normal(),
    "bound method": lambda: BOUND(),
    "new": lambda: np.random.default_rng().random(),
    "new legacy": lambda: np.random.RandomState().rand(),
    "new of python's": lambda: random.Random().random(),
    "scipy's": lambda: scipy.stats.norm.rvs(),
}


@pytest.mark.parametrize("source", DRAWS)
def test_a_draw_is_never_frozen(source):
    def f(x):
        return x + DRAWS[source]()

    with pytest.raises(RuntimeError, match=r"(draws from|no seed).* nts\.random"):
        nts.jit(f, strict=True)(ONE)
    compiled = nts.jit(f)
    assert len({compiled(ONE).item() for _ in range(4)}) == 4


def test_a_generator_that_is_named_but_not_drawn_from_is_fine():
    f = nts.jit(lambda x, noisy: x + GENERATOR.normal() if noisy else x, strict=True)
    assert f(ONE, False).item() == 1
