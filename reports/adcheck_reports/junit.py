"""A report as JUnit XML: a suite for each file, in which a case fails exactly when it fails the run."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from adcheck.diff import printable
from adcheck.runs import Report
from adcheck_reports.outcomes import Outcome, outcomes_of

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def to_junit(report: Report) -> str:
    root = Element("testsuites", name="adcheck", time=f"{report.duration:.3f}")
    suites: dict[str, Element] = {}

    def add_case(file: str, name: str, line: int, seconds: float) -> Element:
        if file not in suites:
            suites[file] = SubElement(root, "testsuite", name=_text(file))
        place = {"classname": _text(file), "file": _text(file)} | ({"line": str(line)} if line else {})
        return SubElement(suites[file], "testcase", {"name": _text(name), **place, "time": f"{seconds:.3f}"})

    for outcome in outcomes_of(report):
        line, seconds = outcome.line, outcome.result.duration if outcome.result else 0.0
        _describe(
            add_case(outcome.file, outcome.id.removeprefix(f"{outcome.file}::"), line, seconds), outcome
        )
    for file in report.invalid:
        case = add_case(file.file, "(invalid file)", file.line, 0)
        _add_error(
            case, f"{file.file}:{file.line}: {file.message}", type="invalid", message=_text(file.message)
        )
    if not report.results and not report.invalid:
        _add_error(add_case("adcheck", "(nothing ran)", 0, 0), "nothing ran", message="nothing ran")

    for suite in suites.values():
        suite.set("time", f"{sum(float(case.attrib['time']) for case in suite):.3f}")
    for element in (root, *suites.values()):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTED.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _add_error(case: Element, text: str, **attributes: str) -> None:
    """GitLab shows an element's text, and not its message."""
    SubElement(case, "error", attributes).text = _text(text)


def _describe(case: Element, outcome: Outcome) -> None:
    if outcome.blocks:
        tag = "error" if outcome.status == "error" else "failure"
    elif outcome.status not in ("pass", "fixed"):
        tag = "skipped"
    else:
        if outcome.caveats:
            SubElement(case, "system-out").text = _text(outcome.caveats)
        return
    element = SubElement(case, tag, type=outcome.status, message=_text(outcome.headline))
    element.text = "\n".join(_text(str(line)) for line in outcome.lines())
    if outcome.result and outcome.result.output:
        SubElement(case, "system-out").text = "\n".join(map(_text, outcome.result.output.split("\n")))


def _text(text: str) -> str:
    """XML has no way to write most control characters, nor these two."""
    return re.sub("[\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], printable(text))
