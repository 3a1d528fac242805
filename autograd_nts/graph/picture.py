"""What every drawing shows: boxes, arrows, and which way each arrow runs on the page.

The forward pass runs down the page. A gradient sits beside the node that it differentiates, so the
backward pass runs up again, and the gradient of that runs down.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from math import inf
from typing import Any, NamedTuple

from . import listing
from .base import BaseGraph, as_port
from .listing import escaped, scalar, types
from .nodes import CONSTANT, INPUT, LEAVES, Data, short_source

MOST_CHARACTERS = 48  # on a line of a box; details show the rest
MOST_UPDATES = 4  # lines of a box
MOST_LOOSE = 6  # constants that only one loop reads; more get a frame of their own
MOST_LEVELS = 16  # of modules within modules

# Each kind of box: its fill, its outline, and its name in a legend. They suit colour-blind eyes.
KINDS = {
    "input": ("#DFF3EA", "#1B8A66", "input"),
    "constant": ("#F4F4F2", "#8C8C87", "constant"),
    "number": ("#FFFFFF", "#C9C9C4", "number"),
    "forward": ("#E1EDF9", "#2F6FAD", "forward"),
    "gradient": ("#FDEBD7", "#CF7019", "gradient"),
    "higher": ("#F1E3F5", "#8E4BA3", "higher gradient"),
}
LEAF_KINDS = (*LEAVES, "number")
HOT = (248, 141, 98)


class Box(NamedTuple):
    """`frames` has the captions of the modules and bodies around it. `lines[0]` is the title."""

    id: str
    kind: str
    lines: list[str]
    frames: tuple[str, ...]
    details: dict[str, str]
    fill: str
    beside: str | None = None  # the box on whose row it belongs
    returned: bool = False
    sums: str | None = None  # the box whose gradients it adds up
    of: str | None = None  # the box that it is a gradient of
    gathered: bool = False  # whether its innermost frame holds a loop's operands, and starts folded


class Arrow(NamedTuple):
    """`kind` is the kind of box whose colour it has, or one of these:

    saved    brings a gradient an operand of the node that it differentiates
    link     joins a node and its derivatives, which stand in one row
    body     joins a loop or a branch to the frame of a body, of which `head` is the first box
    implied  is not drawn: it repeats a link, or carries only a shape or the state being updated
    """

    tail: str
    head: str
    kind: str
    upward: bool = False


class Time(NamedTuple):
    """What a kernel took. Nobody can say how a fused kernel's time divides among its boxes."""

    boxes: tuple[str, ...]
    seconds: float
    calls: int


class Picture(NamedTuple):
    title: str
    boxes: list[Box]
    arrows: list[Arrow]
    times: list[Time]


def _short(text: object) -> str:
    line = escaped(text)
    return line if len(line) <= MOST_CHARACTERS else line[: MOST_CHARACTERS - 1] + "…"


def _frames(module: str, outer: str) -> tuple[str, ...]:
    """The captions of the modules that hold this one, without those that hold `outer` too.

    A bare number, which is how a `Sequential` names its layers, gets a noun.
    """
    paths = accumulate(module.split(".", MOST_LEVELS - 1) if module else (), "{}.{}".format)
    inner = (x for x in paths if not f"{outer}.".startswith(f"{x}."))
    return tuple([escaped(f"layer {x}" if x.isdecimal() else x) for x in inner])


def _kind(data: Data) -> str:
    if data["op"] in LEAVES:
        return "number" if scalar(data) and not data.get("label") else data["op"]
    if data["order"] > 1:
        return "higher"
    return "gradient" if data["order"] or data.get("gradient_of") is not None else "forward"


def _lines(data: Data, kind: str, module: str) -> list[str]:
    if kind == "number":
        return [scalar(data)]
    brief = (
        x.replace("float", "f").replace("complex", "c").replace("uint", "u").replace("int", "i")
        for x in types(data)
    )
    runs = ((text, len([*run])) for text, run in groupby(x for x in brief if x != "-"))
    result = " · ".join(text + f" ×{count}" * (count > 1) for text, count in runs)
    label = str(data.get("label") or "")
    stored = [f"→ {str(x).removeprefix(f'{module}.')}" for x in data.get("updates", ())]
    if len(stored) > MOST_UPDATES:
        stored[MOST_UPDATES - 1 :] = [f"→ {len(stored) - MOST_UPDATES + 1} more"]
    if kind in LEAVES:
        return [label.removeprefix(f"{module}.") or kind, scalar(data) or result, *stored]
    kernels = listing.abridged([f"k{number}" for number in data.get("fused", ())])
    notes = [label and f"“{label}”", *stored]
    title, passes = listing.kernel_title(data).removesuffix("_raw"), listing.passes(data)
    return [title, result, *filter(None, [passes, *notes, kernels])]


def _details(node: Any, data: Data) -> dict[str, str]:
    settings = dict(data.get("attrs") or {})
    details = {
        **{"node": node, "operator": data["name"], "op": data["op"], "kernel": data["kernel"]},
        "role": listing.role(data),
        "result": " ".join(types(data)),
        "settings": ", ".join(f"{key}={value!r}" for key, value in settings.items()),
        "value": scalar(data),
        "label": data.get("label"),
        "updates": ", ".join(map(str, data.get("updates", ()))),
        "fused in": " ".join(f"k{number}" for number in data.get("fused", ())),
        **{"module": data["module"], "source": short_source(data)},
    }
    return {key: escaped(value)[:1000] for key, value in details.items() if value not in (None, "")}


def _rows(found: dict[Any, Data]) -> tuple[dict[Any, float], dict[Any, Any], set[Any]]:
    """Each node's height, the node that it sits beside, and the nodes whose results flow upward."""
    heights: dict[Any, float] = {}
    beside: dict[Any, Any] = {}
    rising: set[Any] = set()
    for place, (node, data) in enumerate(found.items()):
        operands = [source for source, _ in data["operands"].values()]
        if (of := data.get("gradient_of")) in heights:
            if of not in rising:
                rising.add(node)
            if data["order"]:
                heights[node], beside[node] = heights[of], beside.get(of, of)
            else:  # a sum of gradients comes just before their node's row is reached
                heights[node] = heights[of] + (0.25 if node in rising else -0.25)
        elif below := [heights[x] for x in operands if x in rising]:
            heights[node] = min(below) - 0.5
            rising.add(node)
        else:
            heights[node] = place
    return heights, beside, rising


def _heated(boxes: list[Box], times: list[Time]) -> list[Box]:
    """The boxes with their times, and the redder the slower."""
    own: dict[str, float] = defaultdict(float)
    shared: dict[str, float] = defaultdict(float)
    for members, seconds, _ in times:
        for name in members:
            (own if len(members) == 1 else shared)[name] += seconds
    most = max((own[box.id] + shared[box.id] for box in boxes), default=0)

    def heated(box: Box) -> Box:
        heat = (own[box.id] + shared[box.id]) / most
        fill = "#" + "".join(f"{round(255 + (c - 255) * heat):02X}" for c in HOT)
        parts = (own[box.id], ""), (shared[box.id], " shared")
        text = " + ".join(listing.duration(seconds) + word for seconds, word in parts if seconds)
        time = {"time": text} if text else {}
        return box._replace(
            fill=fill, lines=[*box.lines, *time.values()], details=box.details | time
        )

    return [*map(heated, boxes)] if most else boxes


def _folded(picture: Picture, depth: float) -> Picture:
    """Each frame that lies `depth` levels inside others becomes one box for each pass."""
    title, boxes, arrows, times = picture
    groups: dict[tuple[tuple[str, ...], str], list[Box]] = {}
    kept = []
    for box in boxes:
        if (levels := int(min(depth, len(box.frames) - box.gathered))) < len(box.frames):
            kind = box.kind if box.kind in ("gradient", "higher") else "forward"
            groups.setdefault((box.frames[: levels + 1], kind), []).append(box)
        else:
            kept.append(box)
    if not groups:
        return picture
    homes = {box.id: f"m{i}" for i, members in enumerate(groups.values()) for box in members}
    for (path, kind), members in groups.items():
        size, forward = (
            listing.counted(len(members), "node"),
            groups.get((path, "forward"), members),
        )
        kept.append(
            Box(
                *(homes[members[0].id], kind, [_short(path[-1]), size], path[:-1]),
                {"module": path[-1], "holds": size},
                KINDS[kind][0],
                None if forward is members else homes[forward[0].id],
                any(box.returned for box in members),
            )
        )
    joined: dict[tuple[str, str], Arrow] = {}
    for arrow in sorted(arrows, key=lambda each: each.kind not in KINDS):
        tail, head = (homes.get(end, end) for end in arrow[:2])
        if tail != head and arrow.kind != "implied":
            joined.setdefault((tail, head), arrow._replace(tail=tail, head=head))
    order = {homes.get(box.id, box.id): place for place, box in enumerate(boxes)}
    kept = [box._replace(beside=homes.get(box.beside or "", box.beside)) for box in kept]
    times = [x._replace(boxes=(*{homes.get(name, name) for name in x.boxes},)) for x in times]
    return Picture(title, sorted(kept, key=lambda box: order[box.id]), [*joined.values()], times)


class _PictureBuilder:
    """Works out the boxes and arrows of each node. For a body, `holder` is its node's box."""

    def __init__(self, body: listing.Body, holder: Box | None = None, prefix: str = "") -> None:
        graph = body.graph
        self.found = found = listing.described(graph, body.targets if holder else None)
        self.returned = {as_port(output)[0] for output in graph.outputs}
        if holder:
            self.drop_scaffolding(graph)
        self.frames = (*holder.frames, escaped(body.title)) if holder else ()
        self.module = holder.details.get("module", "") if holder else ""
        self.ids = {
            node: prefix + (f"n{node}" if type(node) is int and node >= 0 else f"x{place}")
            for place, node in enumerate(found)
        }
        self.heights, self.beside, self.rising = _rows(found)
        self.boxes = {self.ids[node]: self.box(node, data) for node, data in found.items()}
        # A constant that only the backward pass reads, such as its seed, goes at the bottom.
        self.low = {
            node
            for node, data in found.items()
            if data["op"] == CONSTANT and self.rising.issuperset(graph.succ[node])
        }
        bodies = listing.bodies_of(found)
        for each in bodies:
            self.gather_operands(graph, each)
        self.numbers: set[str] = set()
        self.arrows = [x for node, data in found.items() for x in self.arrows_into(node, data)]
        self.place_leaves()
        self.places = {(graph, node): name for node, name in self.ids.items()}  # in bodies too
        for number, each in enumerate(bodies):
            self.add_body(each, f"{prefix}b{number}")

    def drop_scaffolding(self, body: BaseGraph) -> None:
        """Leave out inputs that nothing reads, and the `stop_gradient` that new state passes."""
        for node, data in [*self.found.items()]:
            if body.succ[node] or data["source"]:
                continue
            if data["op"] == "stop_gradient" and 0 in data["operands"]:
                self.returned.add(source := data["operands"][0][0])
                updates = (*self.found[source].get("updates", ()), *data.get("updates", ()))
                self.found[source]["updates"] = updates
                del self.found[node]
            elif data["op"] == INPUT and node not in self.returned:
                del self.found[node]

    def gather_operands(self, graph: BaseGraph, body: listing.Body) -> None:
        """A loop that trains a model takes all its parameters, and all the optimiser's state."""
        holder = self.boxes[self.ids[body.nodes[0]]]
        own = [
            self.boxes[self.ids[x]]
            for x in graph.pred[body.nodes[0]]
            if self.found[x]["op"] in (CONSTANT, "fill_constant")
            and {*graph.succ[x]} <= {*body.nodes}
        ]
        if len(own) > MOST_LOOSE:
            frames = (*holder.frames, f"operands of {holder.details['node']} {holder.lines[0]}")
            self.boxes |= {box.id: box._replace(frames=frames, gathered=True) for box in own}

    def add_body(self, body: listing.Body, prefix: str) -> None:
        holder = self.boxes[self.ids[body.nodes[0]]]
        inner = _PictureBuilder(body, holder, prefix)
        self.boxes |= inner.boxes
        self.arrows += [*inner.arrows, *(Arrow(holder.id, x, "body") for x in [*inner.boxes][:1])]
        self.places |= inner.places

    def place_leaves(self) -> None:
        """A parameter joins from the side, on its user's row, so that modules stack straight."""
        drawn = [arrow for arrow in self.arrows if arrow.kind in KINDS]
        uses = Counter(arrow.tail for arrow in drawn)
        leaves = {x.id for x in self.boxes.values() if x.kind in LEAF_KINDS and uses[x.id] == 1}
        entered = {arrow.head for arrow in drawn if arrow.tail not in leaves}
        joining: dict[str, list[Box]] = {}
        for tail, head, *_ in sorted(drawn, key=lambda x: self.boxes[x.tail].kind != "input"):
            if tail in leaves and head in entered:
                joining.setdefault(head, []).append(self.boxes[tail])
            entered.add(head)
        for head, boxes in joining.items():
            if self.boxes[head].beside is None:  # a gradient's row is full
                loose = (box for box in boxes if not box.gathered)
                self.boxes.update({box.id: box._replace(beside=head) for box in loose})

    def box(self, node: Any, data: Data) -> Box:
        kind, module = _kind(data), data["module"]
        if not data["order"] and (of := data.get("gradient_of")) in self.found:
            module = listing.shared_module([module, self.found[of]["module"]])
        return Box(
            id=self.ids[node],
            kind=kind,
            lines=[*map(_short, _lines(data, kind, module))],
            frames=(*self.frames, *_frames(module, self.module)),
            details=_details(node, data),
            fill=KINDS[kind][0],
            beside=self.ids.get(self.beside.get(node)),
            returned=node in self.returned,
            sums=None if data["order"] else self.ids.get(data.get("gradient_of")),
            of=self.ids.get(data.get("gradient_of")),
        )

    def number_for(self, number: Box, user: Box) -> str:
        """A number is drawn anew beside each node that uses it, which saves long arrows."""
        name = f"{number.id}_{len(self.boxes)}" if number.id in self.numbers else number.id
        self.numbers.add(name)
        self.boxes[name] = number._replace(id=name, frames=user.frames, gathered=user.gathered)
        return name

    def arrows_into(self, node: Any, data: Data) -> Iterator[Arrow]:
        head, of = self.boxes[self.ids[node]], data.get("gradient_of")
        operands = data["operands"]
        saved = {key: operands[key] for key in range(data.get("saved", 0)) if key in operands}
        linked = bool(saved) and of in self.found and self.found[of]["operands"] == saved
        for key, (source, _) in operands.items():
            tail = self.boxes[self.ids[source]]
            name = tail.id
            upward = self.heights[source] + (node in self.rising) / 8 > self.heights[node]
            updated = self.found[source].get("label") in data.get("updates", ())
            updated &= "optimizer" in head.frames
            if (key in saved and linked) or updated or (data["op"], key) == ("fill_any_like", 0):
                yield Arrow(name, head.id, "implied", upward)
                continue
            if tail.kind == "number":
                name, upward = self.number_for(tail, head), node in self.rising
            gradients = (x.kind for x in (tail, head) if x.kind in ("gradient", "higher"))
            kind = "saved" if key in saved else next(gradients, "forward")
            yield Arrow(name, head.id, kind, upward or source in self.low)


def rows_of(boxes: list[Box]) -> list[list[Box]]:
    """The boxes that share a row, from left to right: parameters, a node, its derivatives."""
    rows: dict[str, list[Box]] = {}
    leaves = {box.id: box for box in boxes if box.kind in LEAF_KINDS}
    for box in sorted(boxes, key=lambda x: bool(x.sums) - bool(x.beside and x.id in leaves)):
        leaf = leaves.get(box.sums or "")  # its gradients are added up at the end of its row
        near = leaf if leaf and leaf.frames == box.frames and not box.beside else box
        rows.setdefault(near.beside or near.id, []).append(box)
    return list(rows.values())


def _links(boxes: list[Box]) -> Iterator[Arrow]:
    for row in rows_of(boxes):
        pairs = pairwise(box.id for box in row if box.kind not in LEAF_KINDS and not box.sums)
        yield from (Arrow(tail, head, "link") for tail, head in pairs)


def picture_of(
    graph: BaseGraph, fold: int | None = None, profile: Any = None, still: bool = True
) -> Picture:
    """The page is not `still`: it does its own folding."""
    if fold is not None and (type(fold) is not int or fold < 0):
        raise ValueError(f"fold is how many levels of modules stay open, such as 0, not {fold!r}")
    builder = _PictureBuilder(listing.Body(graph, [], "", []))
    timings = [] if profile is None else profile.timings(graph, bodies=True)
    if profile is not None and not timings:
        raise ValueError("the profile has timed none of this graph's lines: run its function in it")
    times = [Time((*map(builder.places.__getitem__, nodes),), *rest) for nodes, *rest in timings]
    picture = Picture(escaped(graph.name), [*builder.boxes.values()], builder.arrows, times)
    title, boxes, arrows, times = (
        _folded(picture, inf if fold is None else fold) if still else picture
    )
    return Picture(title, _heated(boxes, times), [*arrows, *_links(boxes)], times)
