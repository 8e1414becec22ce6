"""The part of pytest's command line that may choose which tests run."""

import argparse
import contextlib
import os
import shlex

import pytest

from adcheck.baseline.gate import Gate

# Any other option may be a plugin's that selects tests, so it counts.
_NEUTRAL_FLAGS = "-q --quiet -v --verbose -s -x -l --no-header --adcheck-update-baseline"
_NEUTRAL_OPTIONS = (
    "-n --numprocesses --dist -p -r -W --tb --color --durations --maxfail --junitxml --junit-xml --cov "
    "--cov-report --adcheck-baseline"
)


def selection_of(config: pytest.Config, gate: Gate) -> str:
    """The same for two runs only if they would run the same tests, were the project unchanged."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*_NEUTRAL_FLAGS.split(), action="count")
    parser.add_argument(*_NEUTRAL_OPTIONS.split(), nargs="?")
    words = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]
    with contextlib.suppress(argparse.ArgumentError):  # then every word counts
        words = parser.parse_known_args(words)[1]
    folder = gate.places.stored(str(config.invocation_params.dir))
    return shlex.join(["pytest", *words]) + ("" if folder == "." else f" (in {folder})")
