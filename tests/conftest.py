import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from adcheck.scenarios.loading import load_file
from adcheck.scenarios.running import run_scenario
from adcheck_cli.main import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str


class Project:
    """An empty working directory to write scenarios in and run them from."""

    def write(self, path, content):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        )
        return path

    def load(self, content, path="a.yaml"):
        return load_file(self.write(path, content))

    def results(self, content, path="a.yaml", backends=()):
        return [run_scenario(scenario, backends) for scenario in self.load(content, path)]

    def result(self, content, path="a.yaml", backends=()):
        (result,) = self.results(content, path, backends)
        return result

    def adcheck(self, *arguments):
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return Outcome(done.exit_code, done.stdout, done.stderr)

    def command(self, *arguments):
        """The command line that runs adcheck in a process of its own."""
        return [sys.executable, "-m", "adcheck_cli", *arguments]

    def subprocess(self, *arguments, **options):
        done = subprocess.run(self.command(*arguments), capture_output=True, encoding="utf-8", **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def statuses(self, *arguments):
        """Each id's status after `adcheck run`."""
        report = json.loads(self.adcheck("run", *arguments, "--json", "-").out)
        return {result["id"]: result["status"] for result in report["results"]}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    return Project()
