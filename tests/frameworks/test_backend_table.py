from adcheck.results import Check, NotChecked, Result
from adcheck.runs import Report
from adcheck_reports.backend_table import by_backend
from adcheck_reports.run_text import summary_lines


def result(name, status, *checks, **fields):
    checks = [Check(backend=backend, status=each) for backend, each in checks]
    return Result(id=f"a.yaml::{name}", name=name, status=status, checks=checks, **fields)


def summary(*results):
    return [str(line).split() for line in summary_lines(Report(results=list(results)))]


def test_a_cell_is_the_worst_check_of_its_backend():
    left_out = [NotChecked("forward", ""), NotChecked("jax jvp", "")]
    row = result("a", "fail", ("torch", "pass"), ("torch", "fail"), ("jax", "pass"), not_checked=left_out)
    assert by_backend(row) == {"torch": "fail", "jax": "pass", "forward": "not checked"}


def test_the_summary_sets_frameworks_side_by_side():
    lines = summary(
        result("good", "pass", ("reverse", "pass"), ("torch", "pass")),
        result("bad", "fail", ("torch", "pass"), ("jax", "fail")),
        result("plain", "pass", ("reverse", "pass"), ("forward", "pass")),
    )
    start = lines.index(["scenario", "torch", "jax", "reverse"])
    assert lines[start + 1 : start + 4] == [["bad", "pass", "fail", "-"], ["good", "pass", "-", "pass"], []]
