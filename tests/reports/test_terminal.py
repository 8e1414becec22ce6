import io
import re

import pytest

from adcheck.diff import Line
from adcheck.results import STATUSES, NotChecked, Result
from adcheck.runs import Report
from adcheck_reports.run_text import summary_lines
from adcheck_reports.terminal import output_to


class Screen(io.StringIO):
    def isatty(self):
        return True

    def text(self):
        return re.sub("\x1b\\[[0-9;]*m", "", self.getvalue())


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return Screen()


def test_colour_on_a_terminal_only(screen):
    pipe = io.StringIO()
    for stream in (screen, pipe):
        output_to(stream).show([Line("fail", "FAIL")])
    assert "\x1b[" in screen.getvalue()
    assert screen.text() == pipe.getvalue() == "FAIL\n"


def test_users_text_stays_text(screen):
    output_to(screen).show([Line("text", "[/red] :smile: \x1b[2J")])
    assert screen.getvalue() == "[/red] :smile: \\x1b[2J\n"


def test_prose_is_wrapped_but_a_command_is_not(screen):
    words = "word " * 9 + "end"
    output_to(screen).show([Line("text", words, 1), Line("command", words)])
    assert screen.text().splitlines() == ["  " + "word " * 6 + "word", "  word word end", words]


def test_the_progress_bar_shows_the_count_and_the_id(screen):
    with output_to(screen).progress(7) as show_progress:
        show_progress(3, "[/b]\x07")
    assert "3/7 [/b]\\x07" in screen.text()


@pytest.mark.parametrize("root", ["", "scenarios/", "/elsewhere/", "../up/"])
@pytest.mark.parametrize("folders", [1, 9, 10, 300])
def test_the_summary_fits_one_screen(root, folders):
    results = [
        Result(
            id=f"s{number}",
            name="s",
            status=STATUSES[number % 7],
            message=f"reason {number}",
            file=f"{root}topic{number % folders}/file{number % 40}.yaml",
            not_checked=[NotChecked("forward", "no rule")],
        )
        for number in range(700)
    ]
    lines = [str(line) for line in summary_lines(Report(results=results))]
    assert len(lines) < 24
    assert lines[-1].startswith("100 pass, 100 fixed, 100 skipped")
