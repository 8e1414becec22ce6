"""How `adcheck run` scales with the number of scenarios, with `--jobs`, and with a baseline.

Run with `python benchmarks/scale.py`, on a quiet machine with at least two cores. Exits 1 if a target
is missed.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from startup import SCENARIO
from timing import times_in_turns

ROUNDS = 3
FEW, MANY = 1_000, 10_000
MANY_TARGET = 12  # times as long as FEW
MEMORY_TARGET = 500  # MB, all processes together
JOBS_TARGET = 1.6  # times faster with two jobs
GATE_TARGET = 1.5  # times as long as a plain run of FEW

HEAVY = """\
parameters: {n: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]}
code: |
  def f(x):
      for _ in range(1500):
          x = x + np.sin(x + n) / 1000
      return np.sum(x * x)
inputs:
  x: {random: normal, shape: 8}
"""


def start(folder: Path, *arguments: str) -> psutil.Popen:
    command = [sys.executable, "-m", "adcheck_cli", "run", *arguments]
    return psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def finish(process: psutil.Popen) -> None:
    if process.wait():
        sys.exit(f"{' '.join(process.args)} did not pass")


def median_seconds(folder: Path, *runs: list[str]) -> list[float]:
    calls = {k: lambda run=run: finish(start(folder, *run)) for k, run in enumerate(runs)}
    return list(times_in_turns(calls, ROUNDS, summary=statistics.median).values())


def peak_megabytes(folder: Path, *arguments: str) -> float:
    """The largest sum of resident sizes. That counts a shared page once for each process."""
    process, peak = start(folder, *arguments), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    finish(process)
    return peak / 1e6


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (FEW, MANY):
            scenarios = (SCENARIO.format(number=number) for number in range(count))
            (folder / f"{count}.yaml").write_text("---\n".join(scenarios))
        (folder / "heavy.yaml").write_text(HEAVY)
        few, many = median_seconds(folder, [f"{FEW}.yaml"], [f"{MANY}.yaml"])
        plain = [f"{FEW}.yaml", "--jobs=1"]
        finish(start(folder, *plain, "--baseline=few.json", "--update-baseline"))
        gates = (["--baseline=few.json"], ["--json=r.json"], ["--baseline=few.json", "--json=r.json"])
        bare, *gated = median_seconds(folder, plain, *([*plain, *gate] for gate in gates))
        size = (folder / "few.json").stat().st_size / FEW
        everything = [
            "--baseline=b.json",
            "--update-baseline",
            "--json=r.json",
            "--junit=r.xml",
            "--html=r.html",
        ]
        memory = peak_megabytes(folder, f"{MANY}.yaml", "--jobs=2", *everything)
        one, two = median_seconds(folder, ["heavy.yaml", "--jobs=1"], ["heavy.yaml", "--jobs=2"])
    print(f"{FEW:,} scenarios {few:.1f} s, {MANY:,} {many:.1f} s: {many / few:.1f} x (target {MANY_TARGET})")
    print(f"{MANY:,} with a baseline and every report, two jobs: {memory:.0f} MB (target {MEMORY_TARGET})")
    print(f"CPU-heavy, one job {one:.1f} s, two {two:.1f} s: {one / two:.2f} x faster (target {JOBS_TARGET})")
    ratios = ", ".join(f"{seconds / bare:.2f} x" for seconds in gated)
    print(f"{FEW:,} with --baseline, --json and both: {ratios} (target {GATE_TARGET}); {size:.0f} bytes each")
    is_slow = many / few > MANY_TARGET or one / two < JOBS_TARGET or max(gated) / bare > GATE_TARGET
    return int(is_slow or memory > MEMORY_TARGET)


if __name__ == "__main__":
    sys.exit(main())
