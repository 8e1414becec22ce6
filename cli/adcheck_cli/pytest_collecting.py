"""Which files pytest collects as scenarios."""

from pathlib import Path

import pytest

_SUFFIXES = (".yaml", ".yml")


class Collecting:
    def __init__(self, config: pytest.Config) -> None:
        for path in config.getini("adcheck_paths"):
            if not path.exists():
                raise pytest.UsageError(f"adcheck_paths: there is no file or folder {path}")
        if config.args_source is not pytest.Config.ArgsSource.ARGS:
            # `testpaths` need not list them again, and a run from another folder keeps to that folder.
            here = config.invocation_params.dir
            config.args += [
                str(path)
                for path in config.getini("adcheck_paths")
                if path.is_relative_to(here)
                and not any(path.is_relative_to(here / each) for each in config.args)
            ]

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if not is_collected(file_path, parent.config):
            return None
        from adcheck_cli.pytest_plugin_items import ScenarioFile

        return ScenarioFile.from_parent(parent, path=file_path)


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_collected(path: Path, config: pytest.Config) -> bool:
    if not is_yaml(path) or path.name.startswith("."):
        return False
    return config.getoption("adcheck") or any(map(path.is_relative_to, config.getini("adcheck_paths")))
