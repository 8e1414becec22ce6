import runpy
from pathlib import Path

GENERATOR = Path(__file__).parents[2] / "docs" / "generate_supported.py"


def test_the_page_lists_the_current_rules():
    generator = runpy.run_path(str(GENERATOR))
    page = generator["PAGE"].read_text(encoding="utf-8")
    assert generator["updated"](page) == page, "run `python docs/generate_supported.py`"
