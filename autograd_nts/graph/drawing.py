"""Pictures of a graph: DOT, Mermaid, Graphviz's images, and a notebook's cell."""

from __future__ import annotations

import html
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..runtime.files import FilePath, write_whole
from .base import BaseGraph
from .listing import size, summary
from .page import to_html
from .picture import KINDS, LEAF_KINDS, Arrow, Box, Picture, picture_of, rows_of

MOST_DRAWN = 2000  # boxes; Graphviz takes minutes for more, and nobody could read the picture
MOST_SECONDS = 120
MOST_IN_CELL, MOST_IN_NOTEBOOK = 80, 5000  # nodes in a still picture, and in the page
_FONT = "Helvetica,Arial,sans-serif"
_INK, _FAINT, _FRAME, _PAPER = "#1D2330", "#5C6470", "#C5CAD3", "#F5F6F8"
_LEAST_WIDTH = {"input": 1.0, "forward": 1.0, "gradient": 1.5, "higher": 1.7}  # inches
_QUIET_ARROWS = {
    "link": 'color="#9AA2AE", style=dashed, penwidth=0.8, arrowhead=none',
    "saved": 'color="#9AA2AE", style=dashed, penwidth=0.8, arrowsize=0.5, constraint=false',
    "body": 'color="#55627A", style=dotted, penwidth=1.6, arrowhead=odot',
    "implied": "style=invis, constraint=false, weight=0",
}


def _frame_numbers(picture: Picture) -> dict[tuple[str, ...], int]:
    paths = (box.frames[: n + 1] for box in picture.boxes for n in range(len(box.frames)))
    return {path: number for number, path in enumerate(dict.fromkeys(paths))}


def _body_frames(picture: Picture) -> dict[Arrow, int]:
    """For each arrow that leads to an open body, the number of its frame."""
    numbers, frames = _frame_numbers(picture), {box.id: box.frames for box in picture.boxes}
    return {
        x: numbers[frames[x.head][: len(frames[x.tail]) + 1]]
        for x in picture.arrows
        if x.kind == "body" and len(frames[x.head]) > len(frames[x.tail])
    }


def _nested(
    picture: Picture,
    opening: Callable[[int, str], str],
    closing: str,
    line: Callable[[Box], str],
) -> Iterator[str]:
    """A line for each box, inside a block for each frame."""
    numbers = _frame_numbers(picture)

    def level(members: Sequence[Box], depth: int) -> Iterator[str]:
        inner: dict[str, list[Box]] = {}
        for box in members:
            if len(box.frames) == depth:
                yield "  " * (depth + 1) + line(box)
            else:
                inner.setdefault(box.frames[depth], []).append(box)
        for caption, held in inner.items():
            yield "  " * (depth + 1) + opening(numbers[held[0].frames[: depth + 1]], caption)
            yield from level(held, depth + 1)
            yield "  " * (depth + 1) + closing

    return level(picture.boxes, 0)


def _dot_text(text: str) -> str:
    """Graphviz reads entities and backslashes, in quoted strings and in markup alike."""
    return html.escape(text).replace("&#x27;", "&#39;").replace("\\", "\\\\")


def _dot_box(box: Box) -> str:
    title, *rest = map(_dot_text, box.lines)
    rows = [title if box.kind == "number" else f"<b>{title}</b>"]
    rows += [f'<font point-size="9" color="{_FAINT}">{line}</font>' for line in rest if line]
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    label = f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'
    tooltip = "&#10;".join(_dot_text(f"{key}: {text}") for key, text in box.details.items())
    style = f'fillcolor="{box.fill}", color="{KINDS[box.kind][1]}"'
    style += ", penwidth=2.2" * box.returned + ", fontsize=9, margin=0.03" * (box.kind == "number")
    style += f", width={_LEAST_WIDTH[box.kind]}" if box.kind in _LEAST_WIDTH else ""
    return f'{box.id} [label=<{label}>, {style}, tooltip="{tooltip}"];'


def _straight_arrows(picture: Picture) -> dict[Arrow, int]:
    """The arrows to keep straight, with weights: each joins a result and its nearest use."""
    places = {box.id: place for place, box in enumerate(picture.boxes)}
    in_a_row = {box.id for box in picture.boxes if box.beside and box.kind in LEAF_KINDS}
    drawn = [x for x in picture.arrows if x.kind in KINDS and x.tail not in in_a_row]
    drawn.sort(key=lambda x: places[x.tail] - places[x.head])
    straight = {*{x.tail: x for x in drawn}.values()} & {*{x.head: x for x in drawn}.values()}
    # Graphviz narrows clusters with a weight of 128. Only at a fork should that bend an arrow.
    tails, heads = Counter(x.tail for x in drawn), Counter(x.head for x in drawn)
    return {x: 250 if tails[x.tail] == heads[x.head] == 1 else 100 for x in straight}


def _shared_rows(picture: Picture) -> list[list[Box]]:
    """The rows. Each has room for one parameter, and any others go above it."""
    rows = rows_of(picture.boxes)
    leaves = [sum(box.kind in LEAF_KINDS and bool(box.beside) for box in row) for row in rows]
    return [row[max(n - 1, 0) :] for row, n in zip(rows, leaves, strict=True) if len(row) > 1]


def _dot_edges(picture: Picture, rows: list[list[Box]]) -> Iterator[str]:
    """Ranks follow arrows, so one that runs up or to the left is written backwards."""
    places = {box.id: (n, place) for n, row in enumerate(rows) for place, box in enumerate(row)}
    straight, bodies = _straight_arrows(picture), _body_frames(picture)
    crowded = {box.beside for box in picture.boxes if box.id not in places}
    for arrow in picture.arrows:
        tail, head, kind, backwards = arrow
        if kind in _QUIET_ARROWS:
            end = f", lhead=cluster_{bodies[arrow]}" if arrow in bodies else ""
            yield f"  {tail} -> {head} [{_QUIET_ARROWS[kind]}{end}];"
            continue
        style = f'color="{KINDS[kind][1]}"'
        if tail in places and head in places and places[tail][0] == places[head][0]:
            backwards = places[tail] > places[head]
        elif arrow in straight:
            style += f", weight={straight[arrow]}" + ", minlen=2" * (head in crowded)
        ends = f"{head} -> {tail}" if backwards else f"{tail} -> {head}"
        yield f"  {ends} [{style}{', dir=back' * backwards}];"


def _dot(picture: Picture, across: bool, in_rows: bool = True) -> str:
    rows = _shared_rows(picture) if in_rows else []
    # A box with no arrow to another row would drift away: an unseen cluster holds it in its own.
    tied = (row for row in rows if row[0].beside and len({box.frames for box in row}) == 1)
    mates = {row[0].id: "; ".join(box.id for box in row) for row in tied}

    def line(box: Box) -> str:
        if box.id not in mates:
            return _dot_box(box)
        style = f'label=""; tooltip=""; style=invis; margin=0; {mates[box.id]};'
        return f"{_dot_box(box)} subgraph cluster_{box.id} {{ {style} }}"

    def opening(number: int, name: str) -> str:
        text = _dot_text(name)
        return f'subgraph cluster_{number} {{ label="{text}"; tooltip="{text}";'

    lines = [
        "digraph nts {",
        # A second pass against crossings would reorder the rows.
        f"  graph [rankdir={'LR' if across else 'TB'}, newrank=true, remincross=false,",
        f'    nodesep=0.25, ranksep=0.3, pad=0.1, tooltip="{_dot_text(picture.title)}",',
        *["    compound=true,"] * any(x.kind == "body" for x in picture.arrows),
        f'    fontname="{_FONT}", fontsize=10, fontcolor="{_FAINT}", labeljust=l,',
        f'    style="rounded,filled", fillcolor="{_PAPER}", pencolor="{_FRAME}"];',
        f'  node [shape=box, style="rounded,filled", fontname="{_FONT}", fontsize=11,',
        f'    fontcolor="{_INK}", margin="0.09,0.04", width=0.25, height=0.2];',
        "  edge [arrowsize=0.6, penwidth=1.1];",
        *_nested(picture, opening, "}", line),
        *(f"  {{ rank=same; {'; '.join(box.id for box in row)}; }}" for row in rows),
        *_dot_edges(picture, rows),
    ]
    return "\n".join([*lines, "}\n"])


def to_dot(graph: BaseGraph, /, *, across: bool = False, **options: Any) -> str:
    """The drawing in Graphviz's language. The options are those of `draw`."""
    return _dot(picture_of(graph, **options), across)


def _mermaid_text(text: str) -> str:
    """Mermaid reads HTML, Markdown and formulas in a label, so punctuation goes as entities."""
    return re.sub(
        r"[^\w ,.\[\]\x80-\U0010ffff]|(?<![^\W_])_|_(?![^\W_])", lambda m: f"#{ord(m[0])};", text
    )


def to_mermaid(graph: BaseGraph, /, *, across: bool = False, **options: Any) -> str:
    """The drawing as a Mermaid flowchart. The options are those of `draw`."""
    picture = picture_of(graph, **options)
    bodies = {arrow: f"s{number}" for arrow, number in _body_frames(picture).items()}
    style = [f"  classDef {k} fill:{x[0]},stroke:{x[1]},color:{_INK}" for k, x in KINDS.items()]

    def opening(number: int, name: str) -> str:
        style.append(f"  style s{number} fill:{_PAPER},stroke:{_FRAME},color:{_FAINT}")
        return f'subgraph s{number} ["{_mermaid_text(name)}"]'

    def line(box: Box) -> str:
        names = [box.details["operator"]] if box.details.get("kernel") else []
        text = "<br>".join(map(_mermaid_text, [box.lines[0], *names, *box.lines[1:]]))
        return f'{box.id}("{text}"):::{box.kind}'

    lines = [
        f"flowchart {'LR' if across else 'TB'}",
        *_nested(picture, opening, "end", line),
        *(
            f"  {x.tail} {'-->' if x.kind in KINDS else '-.->'} {bodies.get(x, x.head)}"
            for x in picture.arrows
            if x.kind != "link"
        ),
        *style,
        *(f"  style {x.id} fill:{x.fill}" for x in picture.boxes if x.fill != KINDS[x.kind][0]),
        *(f"  style {x.id} stroke-width:3px" for x in picture.boxes if x.returned),
    ]
    return "\n".join(lines) + "\n"


def _image(graph: BaseGraph, kind: str, across: bool = False, **options: Any) -> bytes:
    way_out = 'draw("graph.html") needs only a browser'
    if (program := shutil.which("dot")) is None:
        raise RuntimeError(
            f"drawing {kind.upper()} needs Graphviz, and its `dot` is not on the PATH: install it "
            f"(apt install graphviz, brew install graphviz); {way_out}"
        )
    picture = picture_of(graph, **options)
    if len(picture.boxes) > MOST_DRAWN:
        raise ValueError(
            f"{len(picture.boxes):,} nodes are too many for one picture, whose limit is "
            f"{MOST_DRAWN:,}: fold modules with fold=0; {way_out}, and has no limit"
        )
    command = [program, f"-T{kind}", *["-Gdpi=144"] * (kind == "png")]
    try:
        for in_rows in (True, False):  # in a tangle, rows can make Graphviz give up or lose arrows
            text = _dot(picture, across, in_rows).encode()
            done = subprocess.run(command, input=text, capture_output=True, timeout=MOST_SECONDS)
            if not done.returncode and b"failed" not in done.stderr:
                break
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"Graphviz did not finish in {MOST_SECONDS} s; {way_out}") from None
    if done.returncode or not done.stdout:
        raise RuntimeError(
            f"Graphviz failed ({done.stderr.decode(errors='replace').strip()}); {way_out}"
        )
    return done.stdout


def draw(
    graph: BaseGraph,
    /,
    path: FilePath,
    *,
    fold: int | None = None,
    profile: Any = None,
    across: bool = False,
) -> None:
    """Write a picture: `.svg`, `.png` or `.pdf` through Graphviz, `.html`, `.dot` or `.mmd`.

    With `fold`, only that many levels of modules stay open. With a `profile`, nodes are coloured by
    their time. `across` makes the forward pass run from left to right.
    """
    options = {"fold": fold, "profile": profile, "across": across}
    kind = Path(path).suffix.lower().removeprefix(".")
    texts: dict[str, Callable[..., str]] = {"html": to_html, "dot": to_dot, "mmd": to_mermaid}
    if kind in texts:
        write_whole(path, texts[kind](graph, **options).encode())
    elif kind in ("svg", "png", "pdf"):
        write_whole(path, _image(graph, kind, **options))
    else:
        raise ValueError(
            f"cannot draw {str(path)!r}: end it with .svg, .png, .pdf, .html, .dot or .mmd"
        )


def for_notebook(graph: BaseGraph, /, **_: Any) -> dict[str, str]:
    """A small graph shows as a picture, a larger one as the page, and a huge one as a summary."""
    count = size(graph)
    shown = {"text/plain": str(graph) if count <= MOST_IN_CELL else summary(graph)}
    if count <= MOST_IN_CELL and shutil.which("dot"):
        shown["image/svg+xml"] = _image(graph, "svg").decode()
    elif count <= MOST_IN_NOTEBOOK:
        style = f"width:100%;height:560px;border:1px solid {_FRAME}"
        page = html.escape(to_html(graph))
        shown["text/html"] = (
            f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
        )
    return shown
