"""The pytest plugin. Every pytest run imports this, so it imports the rest of adcheck only when asked."""

import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_SUFFIXES = (".yaml", ".yml")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("adcheck").addoption(
        "--adcheck", action="store_true", help="collect the YAML files under the given paths as scenarios"
    )
    parser.addini("adcheck_paths", "files and folders whose scenarios are always collected", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "adcheck: a gradient check from a scenario file")
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        # `testpaths` need not list them again, and a run from another folder keeps to that folder.
        here = config.invocation_params.dir
        config.args += [
            str(path)
            for path in config.getini("adcheck_paths")
            if path.is_relative_to(here) and not any(path.is_relative_to(here / each) for each in config.args)
        ]
    for path in config.getini("adcheck_paths"):
        if not path.exists():
            raise pytest.UsageError(f"adcheck_paths: there is no file or folder {path}")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in _SUFFIXES or file_path.name.startswith("."):
        return None
    config = parent.config
    if not config.getoption("adcheck") and not any(
        map(file_path.is_relative_to, config.getini("adcheck_paths"))
    ):
        return None
    from adcheck_cli.pytest_plugin_items import ScenarioFile

    return ScenarioFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Hears what the test's calls of `assert_gradients` find."""
    if "adcheck.asserting" not in sys.modules:
        return (yield)
    from adcheck.asserting import listeners
    from adcheck_cli.pytest_caveats import note_caveats

    def listener(result: Any) -> None:
        note_caveats(item, result)

    listeners.append(listener)
    try:
        return (yield)
    finally:
        listeners.remove(listener)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """From the reports' properties, which is all that reaches here from an xdist worker."""
    lines = [
        f"{report.nodeid}: {text}"
        for outcome in ("passed", "xfailed")
        for report in terminalreporter.stats.get(outcome, ())
        for name, text in report.user_properties
        if name == "adcheck"
    ]
    if lines:
        terminalreporter.section("adcheck: checked in part")
        terminalreporter.line("\n".join(lines))
