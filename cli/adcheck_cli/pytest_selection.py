"""What was typed on pytest's command line, which alone may narrow a gated run."""

import argparse
import contextlib
import importlib.util
import os
import shlex
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

import pytest

from adcheck.baseline.places import Places

# Any other option may be a plugin's that selects tests, so it counts.
_NEUTRAL_FLAGS = "-q --quiet -v --verbose -s -x -l --no-header --adcheck-update-baseline"
_NEUTRAL_OPTIONS = (
    "-n --numprocesses --dist -p -r -W --tb --color --durations --maxfail --junitxml --junit-xml --cov "
    "--cov-report --adcheck-baseline"
)
# What these leave out is known, so they excuse nothing else.
_KNOWN_FLAGS = (
    "--adcheck --pyargs --strict-markers --strict-config --disable-warnings --showlocals --lf --last-failed "
    "--ff --failed-first --nf --new-first --cache-clear"
)
_KNOWN_OPTIONS = (
    "-k -m --ignore --ignore-glob --deselect -c --rootdir --import-mode --basetemp --timeout --lfnf "
    "--last-failed-no-failures"
)


def typed_options(config: pytest.Config) -> argparse.Namespace:
    """Without `addopts` and PYTEST_ADDOPTS."""
    return config._parser.parse_known_args(list(config.invocation_params.args))


def selection_of(config: pytest.Config, places: Places) -> str:
    """The same for two runs only if they would run the same tests, were the project unchanged."""
    folder = places.stored(str(config.invocation_params.dir))
    return shlex.join(["pytest", *_selecting(config)]) + ("" if folder == "." else f" (in {folder})")


def may_select_by_a_hook(config: pytest.Config) -> bool:
    """Whether an option was typed that a plugin may act on, such as one for a shard."""
    return any(word.startswith("-") for word in _without(_selecting(config), _KNOWN_FLAGS, _KNOWN_OPTIONS))


def _selecting(config: pytest.Config) -> list[str]:
    return _without(list(map(str, config.invocation_params.args)), _NEUTRAL_FLAGS, _NEUTRAL_OPTIONS)


def _without(words: list[str], flags: str, options: str) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*flags.split(), action="count")
    parser.add_argument(*options.split(), nargs="?")
    with contextlib.suppress(argparse.ArgumentError):  # then every word counts
        return parser.parse_known_args(words)[1]
    return words


class Paths:
    """The tests that some of pytest's arguments and options ask for, as far as their paths tell."""

    def __init__(
        self, config: pytest.Config, places: Places, arguments: Sequence[str], options: argparse.Namespace
    ) -> None:
        self._here, self._places = config.invocation_params.dir, places
        self._arguments, self._options = arguments, options
        self._names_modules = config.getoption("pyargs")

    def include(self, path: Path, name: str, passed_over: Sequence[str] = ()) -> bool:
        """`passed_over` are patterns for the folders that are not searched."""
        here, options, lineage = self._here, self._options, (path, *path.parents)
        if any((here / each).resolve() in lineage for each in options.ignore or ()):
            return False
        globs = options.ignore_glob or ()
        if any(fnmatch(str(place), os.path.abspath(here / each)) for each in globs for place in lineage):
            return False
        # A shell's pattern drops a deleted path unseen, so any run of paths may have meant this one.
        if not path.exists() and any("::" not in each for each in self._arguments):
            return True
        return any(self._is_under(path, name, each, passed_over) for each in self._arguments)

    def _is_under(self, path: Path, name: str, argument: str, passed_over: Sequence[str]) -> bool:
        location, _, wanted = argument.partition("::")
        if wanted and name != wanted and not name.startswith((f"{wanted}::", f"{wanted}[")):
            return False
        start = Path(os.path.normpath(self._places.home / self._places.stored(str(self._here / location))))
        if self._names_modules and not start.exists():
            with contextlib.suppress(ImportError, ValueError):
                if (spec := importlib.util.find_spec(location)) and spec.origin:
                    start = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        if not path.is_relative_to(start):
            return False
        return not any(
            fnmatch(folder, each) for folder in path.relative_to(start).parts[:-1] for each in passed_over
        )
