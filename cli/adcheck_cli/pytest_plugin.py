"""The pytest plugin's entry point.

Every pytest run imports this, whatever its release. So it uses nothing that pytest 6 lacks, and imports the
rest of adcheck only when asked.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_IS_RECENT = getattr(pytest, "version_tuple", (6,)) >= (7, 2)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("adcheck")
    group.addoption(
        "--adcheck", action="store_true", help="collect the YAML files under the given paths as scenarios"
    )
    group.addoption(
        "--adcheck-baseline", metavar="FILE", help="gate scenarios and assert_gradients with this baseline"
    )
    group.addoption(
        "--adcheck-update-baseline", action="store_true", help="record the results in the baseline"
    )
    kind: Any = "paths" if _IS_RECENT else "args"
    parser.addini("adcheck_paths", "files and folders whose scenarios are always collected", type=kind)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """This comes before pytest captures any stream, and before any of the user's code has run."""
    program = Path(sys.argv[0] if sys.argv else "")
    is_the_program = program.stem in ("pytest", "py.test") or program.parts[-2:] == ("pytest", "__main__.py")
    if (
        getattr(early_config.known_args_namespace, "adcheck_baseline", None)
        and is_the_program
        and list(early_config.invocation_params.args) == sys.argv[1:]
    ):
        from adcheck_cli.hashing import restart_with_fixed_hashes

        restart_with_fixed_hashes()
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Iterator[None]:
    """Many options and plugins end a run early with 0. So with a baseline, only the gate may grant that."""
    outcome: Any = yield
    is_a_question = config.getoption("help", False) or config.getoption("version", False)
    if config.getoption("adcheck_baseline") is None or is_a_question or hasattr(config, "workerinput"):
        return
    if outcome.excinfo or outcome.get_result() not in (None, 0, pytest.ExitCode.NO_TESTS_COLLECTED):
        return
    if code := getattr(config, "adcheck_exit_code", 0):
        outcome.force_result(code)
    elif not (outcome.get_result() or getattr(config, "adcheck_has_compared", False)):
        print("adcheck: nothing was compared with the baseline, so the exit code is 5", file=sys.stderr)
        outcome.force_result(pytest.ExitCode.NO_TESTS_COLLECTED)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "adcheck: a gradient check from a scenario file")
    collects = config.getoption("adcheck") or config.getini("adcheck_paths")
    gates = config.getoption("adcheck_baseline") is not None or config.getoption("adcheck_update_baseline")
    if (collects or gates) and not _IS_RECENT:
        raise pytest.UsageError(
            f"adcheck's options need pytest 7.2 or later, and this is {pytest.__version__}"
        )
    if collects:
        from adcheck_cli.pytest_collecting import Collecting

        config.pluginmanager.register(Collecting(config))
    if gates:
        from adcheck_cli.pytest_gate import register_gate

        register_gate(config)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    """Notes what the test's calls of `assert_gradients` left open. The test itself may import adcheck."""
    _take_caveats()
    yield
    item.user_properties += [("adcheck", text) for text in _take_caveats()]


def _take_caveats() -> list[str]:
    if "adcheck.asserting" not in sys.modules:
        return []
    from adcheck.asserting import take_caveats

    return take_caveats()


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """From the reports' properties, which is all that reaches here from an xdist worker."""
    lines = [
        f"{report.nodeid}: {text}"
        for outcome in ("passed", "xfailed")
        for report in terminalreporter.stats.get(outcome, ())
        for name, text in getattr(report, "user_properties", ())
        if name == "adcheck"
    ]
    if lines:
        terminalreporter.section("adcheck: checked in part")
        terminalreporter.line("\n".join(lines))
