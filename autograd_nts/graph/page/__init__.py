"""A graph as one web page that needs nothing else. dagre lays it out, in the browser."""

from __future__ import annotations

import html
import json
from importlib.resources import files
from string import Template
from typing import Any

from ..base import BaseGraph
from ..listing import headline
from ..picture import HOT, KINDS, picture_of

_SCRIPTS = ("tree", "layout", "drawing", "camera", "page")  # each uses only those before it


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def to_html(
    graph: BaseGraph, fold: int | None = None, profile: Any = None, across: bool = False
) -> str:
    picture = picture_of(graph, fold, profile, still=False)
    data = {
        "boxes": [box._asdict() for box in picture.boxes],
        "arrows": picture.arrows,
        "times": [time._asdict() for time in picture.times],
        **{"kinds": KINDS, "hot": HOT, "fold": fold, "across": across},
    }
    return Template(_asset("page.html")).substitute(
        title=html.escape(headline(graph)),
        # With no `<` in it, users' text cannot end the element that holds it.
        data=json.dumps(data, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c"),
        style=_asset("page.css"),
        dagre=f"/* {_asset('dagre-licence.txt')}*/\n{_asset('dagre.min.js')}",
        script="".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )
