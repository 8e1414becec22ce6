"""How often `explain` names the planted fault, and how long it takes beside `run`.

python benchmarks/blame.py [--programs N] [--first-seed K]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from programs import long_program, program
from timing import timed

from adcheck.explaining.explanation import explain_scenario
from adcheck.scenarios.loading import load_file


def accuracy(seeds: range, folder: Path) -> None:
    tally: Counter[str] = Counter()
    for seed, steps in zip(seeds, np.geomspace(5, 200, len(seeds)).round().astype(int), strict=True):
        planted = program(seed, int(steps))
        (path := folder / f"program{seed}.yaml").write_text(planted.text)
        result = explain_scenario(load_file(str(path))[0]).result
        blame, patterns = result.blame, {check.pattern for check in result.checks}
        # A rule is a `def` and one line. An edit that passes may also be in a helper of that line.
        is_right = (
            blame and blame.name == planted.culprit and (blame.fix or blame.line - planted.line in (0, 1))
        )
        outcome = "nothing" if blame is None else "right" if is_right else "wrong"
        tally["fix"] += bool(blame and blame.fix)
        tally[outcome] += 1
        tally["pattern"] += planted.pattern in patterns
        if outcome != "right" or planted.pattern not in patterns:
            print(f"  seed {seed}, {steps} steps, {planted.pattern} in {planted.culprit}: {result.message}")
    print(
        f"{len(seeds)} programs: blame right {tally['right']}, on a right rule {tally['wrong']}, "
        f"none {tally['nothing']}; pattern named {tally['pattern']}; mended {tally['fix']}"
    )


def _timed(command: str, path: Path) -> tuple[float, dict]:
    line = [sys.executable, "-m", "adcheck_cli", command, path, "--json", "-"]
    seconds, done = timed(lambda: subprocess.run(line, capture_output=True))
    return seconds, json.loads(done.stdout)["results"][0]


def speed(folder: Path) -> None:
    for label, wrong_from in (("at every call", 0), ("only in its last 25 calls of 2,500", 2475)):
        (path := folder / f"long{wrong_from}.yaml").write_text(long_program(10_000, wrong_from))
        (run, _), (explain, result) = _timed("run", path), _timed("explain", path)
        assert result["blame"]["name"] == "wave"
        times = f"run {run:.1f} s, explain {explain:.1f} s, {explain / run:.1f}x"
        print(f"10,000 operations, a rule wrong {label}: {times}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures `adcheck explain`.")
    parser.add_argument("--programs", type=int, default=140)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        accuracy(range(options.first_seed, options.first_seed + options.programs), Path(folder))
        speed(Path(folder))


if __name__ == "__main__":
    main()
