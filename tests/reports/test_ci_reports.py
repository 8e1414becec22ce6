"""JUnit, GitHub and HTML reports of one run, whose names and messages try to be markup."""

import html
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

NASTY = "<script>window.ran=1</script> ]]> | `a` *b* _c_ [d](e) 100%0A &amp;"
NASTY += " ##[error]\n::error::x \x1b[2J\x00\uffff"
SHOWN = NASTY.replace("\n", r"\n").replace("\x1b", r"\x1b").replace("\x00", r"\x00")


@pytest.fixture
def outcome(project, monkeypatch):
    """One of each: a pass, a known failure, a new failure, a new error and a scenario that vanished."""

    def write(*scenarios):
        items = "".join(f"  - {json.dumps(each)}\n" for each in scenarios)
        project.write("s/a,b.yaml", f"function: np.sin\ninputs: {{x: [0.5, 1]}}\nscenarios:\n{items}")

    kept = {"name": "right", "tags": [NASTY]}, {"name": "known", "derivative": "np.sin"}
    write(*kept, {"name": "gone"})
    project.adcheck("run", "s", "--baseline", "b.json", "--update-baseline")
    raising = {"name": NASTY, "description": NASTY, "code": f"print({NASTY!a}); raise ValueError({NASTY!a})"}
    write(*kept, {"name": "wrong", "derivative": "np.exp"}, raising)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", os.getcwd())
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", project.write("summary.md", "earlier\n\n"))
    return project.adcheck("run", "s", "--baseline", "b.json", "--junit", "r.xml", "--html", "r.html")


def test_junit_fails_exactly_what_blocks(outcome):
    (suite,) = JUnitXml.fromfile("r.xml")
    cases = {case.name: case for case in suite}
    nasty = SHOWN.replace("\uffff", r"\uffff")
    assert {name: [type(each).__name__ for each in case.result] for name, case in cases.items()} == {
        "right": [],
        "known": ["Skipped"],
        "wrong": ["Failure"],
        nasty: ["Error"],
        "gone": ["Failure"],
    }
    assert (outcome.code, suite.tests, suite.failures, suite.errors, suite.skipped) == (1, 5, 2, 1, 1)
    assert "2 of 2 columns wrong" in cases["wrong"].result[0].text
    assert "</script> ]]>" in cases[nasty].system_out


def test_junit_shows_an_invalid_file_and_an_empty_run(project):
    project.write("bad.yaml", "nmae: x")
    os.mkdir("empty")
    for target in ("bad.yaml", "empty"):
        project.adcheck("run", target, "--junit", "r.xml")
        assert JUnitXml.fromfile("r.xml").errors == 1


def test_only_adchecks_own_annotations_are_commands(outcome):
    lines = outcome.out.splitlines()
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert [command.partition(",title=")[0] for command in commands] == [
        "::error file=s/a%2Cb.yaml,line=6",
        "::error file=s/a%2Cb.yaml,line=7",
        "::error file=s/a%2Cb.yaml",
    ]
    assert "100%250A" in commands[1] and "%0A" in commands[0]
    assert not any("##[" in line for line in lines if line not in commands)


def test_the_step_summary_keeps_text_as_text(outcome):
    page = MarkdownIt("commonmark").enable("table").render(Path("summary.md").read_text("utf-8"))
    assert page.startswith("<p>earlier</p>\n<h2>adcheck: 3 regressions against b.json</h2>")
    cells = re.findall("<td>(.*?)</td>", page)
    assert len(cells) == 9 and not any("<" in cell for cell in cells)
    assert html.unescape(cells[3]) == f"s/a,b.yaml::{SHOWN}"


@pytest.mark.parametrize("option", ["--json", "--junit", "--html"])
@pytest.mark.parametrize("path", ["a.yaml/r", ".", "x" * 300])
def test_a_path_that_cannot_be_written_is_refused_before_the_run(project, option, path):
    project.write("a.yaml", "code: open('ran', 'w')\nfunction: np.sin\ninputs: {x: 1}")
    assert project.adcheck("run", "a.yaml", option, path).code == 2
    assert not os.path.exists("ran")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_a_browser(outcome):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(Path("r.html").resolve().as_uri())

        def names():
            return [id.partition("::")[2] for id in page.locator("summary code:visible").all_text_contents()]

        assert page.inner_text("h1") == "adcheck: 3 regressions against b.json"
        assert names() == ["gone", SHOWN, "wrong", "known", "right"]
        assert page.locator("script").count() == 1 and page.evaluate("window.ran") is None
        assert page.get_by_text("s/a,b.yaml:7").first.is_visible()
        assert page.locator("th").all_text_contents() == [
            "Scenario",
            "Status",
            "reverse",
            "forward",
            "manual",
        ]

        page.select_option("[name=backend]", "manual")
        assert names() == ["wrong", "known"]
        page.check("[name=changed]")
        assert (names(), page.inner_text("#shown")) == (["wrong"], "1 of 5 shown")
        page.reload()
        page.select_option("[name=tag]", index=1)
        assert names() == ["right"]
        page.reload()
        page.uncheck("[value=fail]")
        assert names() == ["gone", SHOWN, "right"]
        page.check("[value=fail]")
        page.fill("[name=text]", "KNOWN")
        diff = page.locator("tr:visible .lines")
        assert not diff.is_visible()
        page.click("summary:visible")
        assert "2 of 2 columns wrong" in diff.inner_text()
        assert (set(requests), complaints) == ({page.url}, [])


def test_the_ten_annotations_that_github_shows_are_the_most_useful(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    project.write("a.yaml", f"function: np.floor\ninputs: {{x: 1}}\nparameters: {{n: {list(range(12))}}}")
    project.write("b.yaml", "function: np.sin\nderivative: np.sin\ninputs: {x: 1}")
    project.write("c.yaml", "nmae: x")
    errors = [line for line in project.adcheck("run", ".").out.splitlines() if line.startswith("::error")]
    assert [re.search(r"\w.yaml", line)[0] for line in errors[:3]] == ["c.yaml", "b.yaml", "a.yaml"]
    assert len(errors) == 10 and "5 more" in errors[-1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [("nmae: x", "a.yaml:1: unknown key"), ("function: np.sin\ninputs: {x: 1}\ntags: t", "nothing ran")],
)
def test_a_junit_error_has_its_reason_as_text(project, text, reason):
    project.adcheck("run", project.write("a.yaml", text), "--tag", "other", "--junit", "r.xml")
    ((case,),) = JUnitXml.fromfile("r.xml")
    assert reason in case.result[0].text
