"""Scenarios as pytest's tests."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from adcheck.diff import caveats, printable
from adcheck.results import Result
from adcheck.scenarios.errors import FileError
from adcheck.scenarios.loading import load_file
from adcheck.scenarios.running import run_scenario
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import shown_path
from adcheck_reports.run_text import problem_lines

RUNNER = pytest.StashKey[Callable[[Scenario], Result]]()  # the gate's, if there is one
# As marks, these would change how a test runs.
_RESERVED = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout")


def mark_name(tag: str) -> str:
    name = re.sub(r"[^\w.+-]", "_", tag)
    return f"tag_{name}" if name in _RESERVED or name.startswith("_") else name


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        path = shown_path(str(self.path))
        try:
            scenarios = load_file(path)
        except FileError as error:
            raise self.CollectError(f"{path}:{error.line}: {error}") from None
        known = {re.split("[:(]", line)[0].strip() for line in self.config.getini("markers")}
        for name in sorted({mark_name(tag) for each in scenarios for tag in each.tags} - known):
            self.config.addinivalue_line("markers", f"{name}: a tag of adcheck scenarios")
        for scenario in scenarios:
            yield ScenarioItem.from_parent(
                self, name=scenario.id.removeprefix(f"{path}::"), scenario=scenario
            )


class ScenarioItem(pytest.Item):
    def __init__(self, *, scenario: Scenario, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.scenario = scenario
        for name in ("adcheck", *map(mark_name, scenario.tags)):
            self.add_marker(name)

    def runtest(self) -> None:
        result = self.config.stash.get(RUNNER, run_scenario)(self.scenario)
        if text := caveats(result):
            self.user_properties.append(("adcheck", printable(text)))
        if not result.acceptable:
            stale = "[XPASS(strict)] " if result.status in ("fixed", "broken") else ""
            pytest.fail(stale + "\n".join(map(str, problem_lines(result))).rstrip(), pytrace=False)
        if result.status == "skipped":
            raise pytest.skip.Exception(result.message, _use_item_location=True)
        if result.status == "broken":
            pytest.xfail(result.message)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.scenario.line - 1, self.name
