"""How long `adcheck run` takes on one small scenario and on 1,000, beside importing NumPy.

Run with `python benchmarks/startup.py`. Exits 1 if either ratio is over its target.
"""

import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

from timing import times_in_turns

ROUNDS = 9
MANY = 1_000
ONE_TARGET = 3  # times `python -c "import numpy"`
MANY_TARGET = 15  # times one scenario

# Each has its own code and point, so that nothing compiled for one serves the next.
SCENARIO = """\
name: small-{number}
code: |
  def f(x):
      return np.sum(np.sin(x) * x + {number} / 1000 * x[0])
inputs:
  x: [0.5, -1.25, 2.{number}]
"""


def write_suites(folder: Path) -> None:
    scenarios = [SCENARIO.format(number=number) for number in range(MANY)]
    (folder / "one.yaml").write_text(scenarios[0])
    (folder / "many.yaml").write_text("---\n".join(scenarios))
    (folder / "files").mkdir()
    for number, scenario in enumerate(scenarios):
        (folder / "files" / f"{number}.yaml").write_text(scenario)


def median_seconds(commands: list[list[str]], folder: Path) -> list[float]:
    # Installing compiles the bytecode. A checkout gets it from the first round, which is not counted.
    environment = os.environ | {
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }

    options = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL, "check": True}
    calls = {k: partial(subprocess.run, command, **options) for k, command in enumerate(commands)}
    times_in_turns(calls, 1)
    return list(times_in_turns(calls, ROUNDS, summary=statistics.median).values())


def main() -> int:
    adcheck = shutil.which("adcheck", path=sysconfig.get_path("scripts"))
    if adcheck is None:
        sys.exit("adcheck is not installed for this Python")
    with tempfile.TemporaryDirectory() as name:
        write_suites(Path(name))
        runs = [[adcheck, "run", target] for target in ("one.yaml", "many.yaml", "files")]
        numpy, one, many, files = median_seconds([[sys.executable, "-c", "import numpy"], *runs], Path(name))
    rows = [
        ("1 scenario", one, one / numpy, "import numpy", ONE_TARGET),
        (f"{MANY:,} scenarios in one file", many, many / one, "1 scenario", MANY_TARGET),
        (f"{MANY:,} files", files, files / one, "1 scenario", MANY_TARGET),
    ]
    print(f"{'import numpy':<28}{numpy:6.3f} s")
    for label, seconds, ratio, base, target in rows:
        print(f"{label:<28}{seconds:6.3f} s  {ratio:4.1f} x {base} (target {target})")
    return int(any(ratio > target for _, _, ratio, _, target in rows))


if __name__ == "__main__":
    sys.exit(main())
