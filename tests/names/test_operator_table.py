from ..processes import ROOT, run_python


def test_the_table_in_the_docs_is_current_and_every_code_has_an_operator():
    generated = run_python(ROOT / "docs/generate_operators.py")
    assert [line for line in generated.splitlines() if line.endswith("|  |")] == []
    assert (ROOT / "docs/operators.md").read_text("utf-8") == generated, (
        "run: python docs/generate_operators.py > docs/operators.md"
    )
