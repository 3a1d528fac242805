"""Decides which nodes share a kernel.

The walk goes from the results to the inputs, and an elementwise node joins the loop of the first
node that needs it. It therefore runs as late as it can, and before all its other users: no cycle
can form, and the pass is linear. Then nodes move to an earlier loop where that keeps no more in
memory: an activation's slope is worked out beside its value. A large array that is quickly made
from small ones, such as the differences of all pairs, is made anew in each loop that needs it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from math import inf

from ..ir.nodes import Node
from ..ir.pairs import writes_both_parts
from ..ir.steps import SIMPLE, Shape

MOST_NODES = 64  # in a loop; longer bodies compile slowly and run out of registers
LEAST_REMADE, MOST_REMAKING = 2**14, 8  # its elements, and the instructions for each
ALIASES = ("view", "reshape", "barrier")
LEAVES = ("input", "constant", "iota", "empty", "variable")
Users = dict[Node, list[Node | None]]  # `None` is the caller


@dataclass(eq=False)
class Group:
    """The nodes of one step. `inner` are the elementwise ones beside its `root`."""

    root: Node
    domain: Shape | None = None  # of the loop, if the step is one
    inner: set[Node] = field(default_factory=set)
    stored: set[Node] = field(default_factory=set)  # those of `inner` that other steps read
    product: Node | None = None  # if `root` is a sum, its operand that is a product
    reals: Node | None = None  # if `root` writes imaginary parts, the update for the real ones

    @property
    def maps(self) -> list[Node]:
        """The elementwise nodes of a loop, in running order."""
        root = [self.root] * (self.root.kind == "map")
        return sorted([*self.inner, *root], key=lambda node: node.number)


def reachable(outputs: Sequence[Node]) -> list[Node]:
    """The nodes that `outputs` depend on, in running order."""
    found, pending = set(outputs), list(outputs)
    while pending:
        for arg in pending.pop().args:
            if arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=lambda node: node.number)


def _absorbed_products(nodes: list[Node], users: Users) -> dict[Node, Node]:
    """The sums that a product computes on the way, because the other term is in memory already."""
    absorbed: dict[Node, Node] = {}
    for node in nodes:
        if node.kind == "map" and node.detail[0] == "add":
            for other, product in (node.args, node.args[::-1]):
                in_memory = other.kind != "map" or other in absorbed or len(users[other]) > 1
                fits = product.shape == node.shape and other.shape[-1:] == node.shape[-1:]
                if product.kind == "contract" and len(users[product]) == 1 and in_memory and fits:
                    absorbed[node] = product
                    break
    return absorbed


def _remade(nodes: list[Node]) -> dict[Node, tuple[int, int]]:
    """Those that are quicker to compute than to store, with their instructions and bytes read."""
    found: dict[Node, tuple[int, int]] = {}
    for node in nodes:
        if node.kind == "map" and node.detail[0] in SIMPLE and node.size >= LEAST_REMADE:
            costs = (
                found[x] if x in found and x.shape == node.shape else (0, x.size * x.dtype.itemsize)
                for x in set(node.args)
            )
            instructions, read = map(sum, zip(*costs, strict=True))
            if instructions < MOST_REMAKING and 3 * read < 2 * node.size * node.dtype.itemsize:
                found[node] = instructions + 1, read
    return found


def fuse(outputs: Sequence[Node]) -> list[Group]:
    """The groups that compute `outputs`, in running order."""
    nodes = reachable(outputs)
    users: Users = defaultdict(list, {node: [None] for node in outputs})
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)
    absorbed = _absorbed_products(nodes, users)
    inside, remade = set(absorbed.values()), _remade(nodes)
    deep: set[Node] = set()  # what depends on a product
    deep.update(x for x in nodes if x.kind == "contract" or not deep.isdisjoint(x.args))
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
        if node in remade and all(places[n] and _has_room(groups[n], node) for n in places):
            for place in places:
                groups[place].inner.add(node)
                for arg in node.args:
                    use(arg, place, True)
                    users[arg].append(None)  # so it stays in memory
            continue
        group = groups.get(first)
        if group and users[node] == [group.root] and writes_both_parts(node, group.root):
            group.reals = node
            use(node.args[1], first, True)
            continue
        fusable = node.kind == "map" and node not in absorbed
        # Its other users should not have to wait for products that it does not need.
        delayed = len(places) > 1 and group and group.root in deep and node not in deep
        if fusable and group and places[first] and _has_room(group, node) and not delayed:
            group.inner.add(node)
            group.stored.update([node] * (len(places) > 1))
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
    ordered = list(reversed(groups.values()))
    _hoist([group for group in ordered if group.domain is not None], users, remade)
    return ordered


def _has_room(group: Group, node: Node) -> bool:
    return group.domain == node.shape and len(group.inner) < MOST_NODES


def _hoist(loops: Sequence[Group], users: Users, remade: Container[Node]) -> None:
    first: dict[Node, Group] = {}  # the earliest loop that has a node in its registers
    for loop in loops:
        movable: dict[Group, list[Node]] = defaultdict(list)
        homes: dict[Node, Group | None] = {}
        # Without the two parts, a whole loop would be left that only puts them in pairs.
        ends = [loop.root.args[1], loop.reals.args[1]] if loop.reals else [loop.root]
        for node in loop.maps:
            found = {homes.get(x, first.get(x)) for x in node.args if x.literal is None}
            stays = node in ends or node in remade or len(found) != 1
            home = homes[node] = None if stays else found.pop()
            if home and home.domain == loop.domain:
                movable[home].append(node)
        for home, nodes in movable.items():
            if _move(set(nodes), loop, home, users):
                first.update(dict.fromkeys(nodes, home))
        for node in loop.maps:
            for each in (node, *node.args):
                if each.shape == loop.domain and each not in remade:
                    first.setdefault(each, loop)


def _move(nodes: set[Node], late: Group, early: Group, users: Users) -> bool:
    """Move the nodes if what they hand on takes no more memory than what only they needed."""
    together = {early.root, *early.inner, *nodes}

    def leaves(node: Node) -> bool:
        return not together.issuperset(users[node])

    operands = {arg for node in nodes for arg in node.args if arg.literal is None} - nodes
    freed = {x for x in operands if not leaves(x) and x is not early.root and x.kind not in LEAVES}
    handed_on = set(filter(leaves, nodes))
    gain = sum(x.dtype.itemsize for x in freed) - sum(x.dtype.itemsize for x in handed_on)
    if gain < 0 or not freed or len(together) > MOST_NODES:
        return False
    late.inner, late.stored = late.inner - nodes, late.stored - nodes
    early.inner, early.stored = early.inner | nodes, (early.stored - freed) | handed_on
    return True
