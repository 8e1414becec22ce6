"""A report as JUnit XML: a suite for each file, in which a case fails exactly when it fails the run."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from adcheck.diff import printable
from adcheck.results import Report
from adcheck_reports.findings import Finding, findings_of

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def to_junit(report: Report) -> str:
    root = Element("testsuites", name="adcheck", time=f"{report.duration:.3f}")
    suites: dict[str, Element] = {}

    def add_case(file: str, name: str, line: int, seconds: float) -> Element:
        if file not in suites:
            suites[file] = SubElement(root, "testsuite", name=_text(file))
        place = {"classname": _text(file), "file": _text(file)} | ({"line": str(line)} if line else {})
        return SubElement(suites[file], "testcase", {"name": _text(name), **place, "time": f"{seconds:.3f}"})

    for finding in findings_of(report):
        line, seconds = (finding.result.line, finding.result.duration) if finding.result else (0, 0.0)
        _describe(
            add_case(finding.file, finding.id.removeprefix(f"{finding.file}::"), line, seconds), finding
        )
    for file in report.invalid:
        case = add_case(file.file, "(invalid file)", file.line, 0)
        SubElement(case, "error", type="invalid", message=_text(file.message))
    if not report.results and not report.invalid:
        SubElement(add_case("adcheck", "(nothing ran)", 0, 0), "error", message="nothing ran")

    for suite in suites.values():
        suite.set("time", f"{sum(float(case.attrib['time']) for case in suite):.3f}")
    for element in (root, *suites.values()):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTED.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _describe(case: Element, finding: Finding) -> None:
    if finding.blocks:
        tag = "error" if finding.status == "error" else "failure"
    elif finding.status not in ("pass", "fixed"):
        tag = "skipped"
    else:
        return
    outcome = SubElement(case, tag, type=finding.status, message=_text(finding.headline))
    outcome.text = "\n".join(_text(str(line)) for line in finding.lines())
    if finding.result and finding.result.output:
        SubElement(case, "system-out").text = "\n".join(map(_text, finding.result.output.split("\n")))


def _text(text: str) -> str:
    """XML has no way to write most control characters, nor these two."""
    return re.sub("[\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], printable(text))
