"""Makes the data that tests draw without a seed the same in every run, so that a baseline can compare it."""

import importlib.util
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import pytest

from adcheck.backends import registry
from adcheck.scenarios.seeding import new_generators_seeded, seed_everything


class Seeding:
    """Each seed comes from a name, so it does not depend on which tests ran before, or in which process."""

    def __init__(self, config: pytest.Config) -> None:
        self._test = ""
        self._awaited = {each.packages[0]: each for each in registry.frameworks() if not each.is_imported()}
        self._start("")
        patches = ExitStack()
        patches.enter_context(new_generators_seeded())
        config.add_cleanup(patches.close)
        sys.meta_path.insert(0, self)
        config.add_cleanup(lambda: sys.meta_path.remove(self))

    def pytest_collectstart(self) -> None:
        """One seed for all, since any test module may be the first to import a shared one."""
        self._start("")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        """Before the test's fixtures, so that a seed which one of them sets holds."""
        self._test = item.name
        self._start(self._test)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """Any test may be the first to ask for a shared fixture."""
        is_shared = fixturedef.scope != "function"
        if is_shared:
            self._start(fixturedef.argname)
        yield
        if is_shared:
            self._start(self._test)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """A framework takes seconds to import, so it is seeded when the tests import it."""
        framework = self._awaited.pop(name, None)
        spec = importlib.util.find_spec(name) if framework else None
        if framework and spec and spec.loader:
            self._awaited[name] = framework  # this may only be someone asking whether it is installed
            execute = spec.loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute(module)
                framework.seed(self._seed)

            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec

    def _start(self, name: str) -> None:
        self._seed = zlib.crc32(name.encode(errors="replace"))
        seed_everything(self._seed)
