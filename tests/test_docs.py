"""The examples of the README and the manual run, each page in a process and a folder of its own."""

import re
from pathlib import Path

import pytest

from .processes import ROOT, run_python

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(examples(page)), encoding="utf-8")
    run_python(script, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+\.\w+)(?:#[\w-]*)?\)", page.read_text("utf-8"))
    assert [each for each in targets if not (page.parent / Path(each)).exists()] == []


def test_the_api_reference_is_current():
    generated = run_python(ROOT / "docs/generate_api.py")
    assert (ROOT / "docs/api.md").read_text("utf-8") == generated, (
        "run: python docs/generate_api.py > docs/api.md"
    )
