"""A graph as text: one node a line, or a summary."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from textwrap import indent
from typing import Any, NamedTuple

import numpy as np

from .base import BaseGraph, as_port, each_body, with_bodies
from .checking import check_nodes, derived, edges_into, running_order
from .nodes import CONSTANT, LEAVES, Data, kernel_name, layer_of, results_in, short_source
from .programs import own_settings

MOST_LISTED = 1000  # nodes; a larger graph prints as a summary
MOST_ROWS = 25  # of a table in the summary
MOST_NEIGHBOURS = 6
_ROLES = ("forward", "grad", "double grad", "triple grad")
_DEFAULTS = {"op": "?", "name": "?", "kernel": "", "order": 0, "source": "", "module": ""}


class Body(NamedTuple):
    """A graph inside another. The first of the `nodes` that hold it gives it its `title`."""

    graph: BaseGraph
    nodes: list[Any]
    title: str
    targets: list[str]  # what becomes of each of its outputs


def described(graph: BaseGraph, targets: Sequence[str] | None = None) -> dict[Any, Data]:
    """Copies of the nodes' attributes in running order, updated after edits, with their `operands`.

    A graph that cannot run can still be shown: where an edit broke it, the old shapes stand.
    A body has `targets`. `saved` is how many of a gradient's operands are not cotangents.
    """
    try:
        order = running_order(graph)
    except ValueError:
        order = list(graph)
    checked = check_nodes(graph, order, strict=False)
    fresh = derived(graph, checked)
    found = {node: {**_DEFAULTS, **graph.nodes[node], **fresh.get(node, {})} for node in order}
    for (node, _), target in zip(map(as_port, graph.outputs), targets or (), strict=False):
        if node in found:
            found[node]["updates"] = (*found[node].get("updates", ()), target)
    for node, data in found.items():
        if node not in checked:
            data["operands"] = dict(edges_into(graph, node))
            data["kernel"] = f"{data['op']} (cannot run)"
            continue
        operator, _, operands, results, _ = checked[node]
        data["operands"] = {key: port for key, port in enumerate(operands) if port}
        # A gradient first takes the operands of the node that it differentiates: one per result.
        data["saved"] = len(results) if operator and operator.order else 0
    for node, data in found.items():
        if data["op"] in LEAVES and not data["module"]:
            data["module"] = layer_of(graph, node)
        is_local = data["op"] == CONSTANT or (data["op"] in LEAVES and targets is not None)
        if is_local and not data["module"]:  # it belongs where it is used
            data["module"] = shared_module({found[user]["module"] for user in graph.succ[node]})
    return found


def bodies_of(found: dict[Any, Data]) -> list[Body]:
    """Those of the `described` nodes."""
    bodies: dict[BaseGraph, Body] = {}
    for node, data in found.items():
        for word, graph in each_body(data):
            settings = own_settings(data.get("attrs") or {})
            count = settings["carries"] if type(settings.get("carries")) is int else 0
            carries = (graph.nodes.get(x, {}).get("label") for x in graph.inputs[:count])
            targets = [x or f"carry {n}" for n, x in enumerate(carries)]
            targets += [
                f"ys[{n}]" for n in range(len(graph.outputs) - count) if "length" in settings
            ]
            index = found.get(data["operands"].get(0, [None])[0], {})
            if any(dtype == np.dtype(bool) for _, dtype in results_in(index)):
                word = {"branch 0": "false branch", "branch 1": "true branch"}.get(word, word)
            title = f"{word} of {node} {kernel_title(data)}"
            bodies.setdefault(graph, Body(graph, [], title, targets)).nodes.append(node)
    return [*bodies.values()]


def kernel_title(data: Data) -> str:
    """Under `vmap`, an operator with a gradient rule of its own is a setting."""
    inner = getattr((data.get("attrs") or {}).get("operator"), "name", None)
    return (
        f"vmap of {kernel_name(inner)}" if inner and data["kernel"] == "vmapped" else data["kernel"]
    )


def passes(data: Data) -> str:
    """How long a loop is."""
    settings = own_settings(data.get("attrs") or {}) if "body" in data else {}
    if (most := settings.get("max_steps")) is not None:
        return f"at most {most} passes"
    if (length := settings.get("length")) is None:
        return ""
    return f"{length} pass{'es' * (length != 1)}{', reversed' * bool(settings.get('reverse'))}"


def shared_module(modules: Iterable[str]) -> str:
    """The innermost module that holds all of these."""
    levels = zip(*(module.split(".") for module in modules), strict=False)
    return ".".join(names[0] for names in takewhile(lambda x: len(set(x)) == 1, levels))


def escaped(text: object) -> str:
    """The text on one line, with no character that a terminal or a file format would act on."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@lru_cache(4096)
def _typed(shape: tuple[int, ...], dtype: Any) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


def types(data: Data) -> list[str]:
    """The dtype and shape of each result, or `-` where there is none."""
    return ["-" if s is None or t is None else _typed(tuple(s), t) for s, t in results_in(data)]


def role(data: Data) -> str:
    order, of = data["order"], data.get("gradient_of")
    if data["op"] in LEAVES:
        return ""
    if not order:
        own = "tangent" if str(data["op"]).endswith("_jvp") else "forward"
        return own if of is None else f"adds grads of {of}"
    name = _ROLES[order] if order < len(_ROLES) else f"grad {order}"
    return name if of is None else f"{name} of {of}"


def scalar(data: Data) -> str:
    """The number that a constant holds, if it is one number."""
    value = data.get("value")
    if data["op"] != CONSTANT or not (np.isscalar(value) or getattr(value, "shape", 1) == ()):
        return ""
    number = getattr(value, "item", lambda: value)()
    return f"{number:.6g}" if isinstance(number, float) else str(number)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    scale, unit = (
        (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 9.995e-4 else (1e6, "µs")
    )
    return f"{seconds * scale:.3g} {unit}" if seconds < 999 else f"{seconds:,.0f} s"


def abridged(items: Sequence[str]) -> str:
    if len(items) <= MOST_NEIGHBOURS + 1:
        return " ".join(items)
    return f"{' '.join(items[:MOST_NEIGHBOURS])} +{len(items) - MOST_NEIGHBOURS}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Aligned columns, without the empty ones. Those at `right` are aligned on the right."""
    columns = []
    for number, (head, *cells) in enumerate(zip(heads, *rows, strict=True)):
        texts = [*map(escaped, (head, *cells))]
        if any(texts[1:]):
            widths = [*map(_width, texts)]
            most = min(max(widths), 60)  # one long cell must not widen every line
            pads = (" " * (most - width) for width in widths)
            pairs = zip(texts, pads, strict=True)
            columns.append([pad + text if number in right else text + pad for text, pad in pairs])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def size(graph: BaseGraph) -> int:
    """The number of nodes, with those in bodies."""
    return sum(map(len, with_bodies(graph)))


def headline(graph: BaseGraph) -> str:
    name = f" {escaped(graph.name)}" if graph.name else ""
    sizes = [counted(len(graph), "node")]
    if inside := size(graph) - len(graph):
        sizes[0] += f" and {inside:,} inside them"
    sizes += [counted(len(graph.inputs), "input"), counted(len(graph.outputs), "output")]
    if "kernels" in graph.graph:
        sizes.append(counted(len(graph.graph["kernels"]), "kernel"))
    return f"Graph{name}: {', '.join(sizes)}"


def listing(graph: BaseGraph, /) -> str:
    """One line for each node, in running order, however many there are."""
    found = described(graph)
    return f"{headline(graph)}\n{_nodes(graph, found)}\n\n{_kernels(graph, found)}".strip()


def _nodes(graph: BaseGraph, found: dict[Any, Data]) -> str:
    """The table of the nodes, and after it that of each body."""
    returned: dict[Any, list[str]] = {}
    for place, (node, _) in enumerate(map(as_port, graph.outputs)):
        returned.setdefault(node, []).append(f"out{place}")

    def operand(port: Any) -> str:
        if port is None:
            return "-"
        has_several = type(found[port[0]].get("dtype")) is tuple
        return f"{port[0]}.{port[1]}" if has_several else f"{port[0]}"

    def row(node: Any, data: Data) -> tuple[object, ...]:
        operands = {**dict.fromkeys(data.get("absent", ())), **data["operands"]}
        ports = [
            operands[key] for key in sorted(operands, key=lambda key: (len(str(key)), str(key)))
        ]
        number = scalar(data)
        notes = [data.get("label"), number and f"= {number}", passes(data)]
        notes += [f"-> {target}" for target in data.get("updates", ())]
        return (
            *(node, data["name"], kernel_title(data), abridged(types(data))),
            abridged([*map(operand, ports)]),
            abridged([*returned.get(node, ()), *map(str, graph.succ[node])]),
            role(data),
            abridged([f"k{number}" for number in data.get("fused", ())]),
            " ".join(map(str, filter(None, notes))),
            "" if data["op"] in LEAVES else data["module"],
            short_source(data),
        )

    heads = ("id", "operator", "kernel", "result", "inputs", "consumers", "role", "fused in")
    rows = [row(node, data) for node, data in found.items()]
    parts = [table((*heads, "label", "module", "source"), rows, [0])]
    for body, (_, *others), title, targets in bodies_of(found):
        also = f", also of {abridged([*map(str, others)])}" * bool(others)
        head = escaped(f"{title[0].upper()}{title[1:]}{also}:")
        parts.append(indent(f"{head}\n{_nodes(body, described(body, targets))}", "    "))
    return "\n\n".join(parts)


def _kernels(graph: BaseGraph, found: dict[Any, Data]) -> str:
    """A compiled graph's kernels in running order, each with the nodes that it computes."""
    rows = [
        (
            *(f"k{number}", each["kind"], f"{each['flops']:,}", f"{each['bytes']:,}"),
            " × ".join("?" if n is None else str(n) for n in each.get("passes", ())),
            ", ".join(f"{x} {kernel_title(found[x])}" for x in each["nodes"] if x in found)
            + "".join(f"{',' if n else ':'} {x}" for n, x in enumerate(each.get("parts", ()))),
        )
        for number, each in enumerate(graph.graph.get("kernels", ()))
    ]
    return table(("kernel", "kind", "FLOPs", "bytes", "passes", "fuses"), rows, [2, 3, 4])


def _tally(head: str, keyed: Iterable[tuple[str, int]]) -> str:
    """How many nodes of each order have each key. The most frequent keys come first."""
    counts = Counter((key, min(order, 2)) for key, order in keyed)
    totals: Counter[str] = Counter()
    for (key, _), count in counts.items():
        totals[key] += count
    rows = [
        (key, f"{total:,}", *(f"{counts[key, n]:,}" if counts[key, n] else "" for n in range(3)))
        for key, total in totals.most_common(MOST_ROWS)
    ]
    rest = f"\n... and {len(totals) - MOST_ROWS:,} more" * (len(totals) > MOST_ROWS)
    return table((head, "nodes", "forward", "grad", "higher"), rows, range(1, 5)) + rest


def summary(graph: BaseGraph, /) -> str:
    """The number of nodes by operator and by module."""
    found = [data for each in with_bodies(graph) for data in described(each).values()]
    parts = [headline(graph), _tally("operator", ((x["name"], x["order"]) for x in found))]
    if any(data["module"] for data in found):
        parts.append(_tally("module", ((x["module"] or "(none)", x["order"]) for x in found)))
    return "\n\n".join([*parts, "print(g.listing()) shows every node."])


def printed(graph: BaseGraph, /) -> str:
    return listing(graph) if size(graph) <= MOST_LISTED else summary(graph)
