import re
import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def without_rounding(text):
    """Uncertainties, the choice among equally wrong entries and the plot's marks depend on last digits."""
    text = re.sub(r"^  \S.*  \d\.\de-\d+$", "", text, flags=re.MULTILINE)
    return re.sub(r"\d\.\de-\d+|^ +(1e-?\d+ \||\+ 1e).*$", "", text, flags=re.MULTILINE)


def test_the_gallery_is_current():
    fresh = runpy.run_path(str(DOCS / "generate_gallery.py"))["page"]()
    assert fresh.count("\nWhere\n") == 6
    assert "+ a_bar = b_bar / (1 + a) ** 2\n" in fresh
    assert without_rounding((DOCS / "gallery.md").read_text(encoding="utf-8")) == without_rounding(fresh)
