"""Every pytest in an environment loads the plugin, so it must not break those that never ask for it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import adcheck_cli


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="these releases of pytest do not run on it")
@pytest.mark.parametrize(
    "releases", [("pytest==6.2.5", "pluggy==0.13.1"), ("pytest==7.1.3", "pluggy==1.0.0")]
)
def test_an_older_pytest_runs_as_before(project, tmp_path_factory, releases):
    folder = tmp_path_factory.mktemp("older")
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--retries=0",
        f"--target={folder}",
        *releases,
    ]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"pip cannot install {releases[0]}")
    project.write(
        "test_it.py", f"import pytest\ndef test_it(): assert {releases[0]!r}.endswith(pytest.__version__)"
    )
    project.write("mkdocs.yml", "site_name: no scenario")
    path = os.pathsep.join([str(folder), str(Path(adcheck_cli.__file__).parents[1])])

    def run(*words):
        command = [sys.executable, "-m", "pytest", "-p", "adcheck_cli.pytest_plugin", *words]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": path}
        return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)

    assert run().returncode == 0
    refused = run("--adcheck-baseline", "b.json")
    assert (refused.returncode, "need pytest 7.2 or later" in refused.stderr) == (4, True)
