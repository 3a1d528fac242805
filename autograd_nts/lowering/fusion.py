"""Decides which nodes share a kernel.

The walk goes from the results to the inputs, and an elementwise node joins the loop of the first
node that needs it. It therefore runs as late as it can, and before all its other users: no cycle
can form, and the pass is linear.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from ..backends.steps import Shape
from .nodes import Node

MOST_NODES = 64  # in a loop; longer bodies compile slowly and run out of registers
ALIASES = ("view", "reshape", "barrier")
LEAVES = ("input", "constant", "iota", "empty")


@dataclass(eq=False)
class Group:
    """The nodes of one step. `root` is the last; `inner` are elementwise nodes, last first."""

    root: Node
    domain: Shape | None = None  # of the loop, if the step is one
    inner: list[Node] = field(default_factory=list)
    stored: list[Node] = field(default_factory=list)  # those of `inner` that other steps read
    product: Node | None = None  # if `root` is a sum, its operand that is a product


def reachable(outputs: Sequence[Node]) -> list[Node]:
    """The nodes that `outputs` depend on, in running order."""
    found, pending = set(outputs), list(outputs)
    while pending:
        for arg in pending.pop().args:
            if arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=lambda node: node.number)


def _absorbed_products(nodes: list[Node], outputs: Sequence[Node]) -> dict[Node, Node]:
    """The sums that a product computes on the way, because the other term is in memory already."""
    users = Counter([*outputs, *(arg for node in nodes for arg in node.args)])
    absorbed: dict[Node, Node] = {}
    for node in nodes:
        if node.kind == "map" and node.detail[0] == "add":
            for other, product in (node.args, node.args[::-1]):
                in_memory = other.kind != "map" or other in absorbed or users[other] > 1
                fits = product.shape == node.shape and other.shape[-1:] == node.shape[-1:]
                if product.kind == "contract" and users[product] == 1 and in_memory and fits:
                    absorbed[node] = product
                    break
    return absorbed


def fuse(outputs: Sequence[Node]) -> list[Group]:
    """The groups that compute `outputs`, in running order."""
    nodes = reachable(outputs)
    absorbed = _absorbed_products(nodes, outputs)
    inside = set(absorbed.values())
    groups: dict[float, Group] = {}
    # For each node: the places of the groups that read it, and whether straight from a register.
    uses: dict[Node, dict[float, bool]] = defaultdict(
        dict, {node: {inf: False} for node in outputs}
    )

    def use(node: Node, place: float, direct: bool) -> None:
        uses[node][place] = direct and uses[node].get(place, True)

    for node in reversed(nodes):
        places = uses.pop(node, {})
        if node.kind in LEAVES or node in inside:
            continue
        first = min(places)
        if node.kind in (*ALIASES, "result"):
            use(node.args[0], first, False)
            continue
        group = groups.get(first)
        fusable = node.kind == "map" and node not in absorbed
        if fusable and group and places[first] and _has_room(group, node):
            group.inner.append(node)
            group.stored += [node] * (len(places) > 1)
            for arg in node.args:
                use(arg, first, True)
            continue
        group = groups[node.number] = Group(node, product=absorbed.get(node))
        if fusable or node.kind in ("reduce", "update"):
            group.domain = node.shape if fusable else node.args[-1].shape
        for position, arg in enumerate(
            (*node.args, *(group.product.args if group.product else ()))
        ):
            use(arg, node.number, node.kind != "update" or position == 1)
    return list(reversed(groups.values()))


def _has_room(group: Group, node: Node) -> bool:
    return group.domain == node.shape and len(group.inner) < MOST_NODES
