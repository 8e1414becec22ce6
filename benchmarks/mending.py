"""How often `explain` names and mends a slip that was made at random in a right derivative.

python benchmarks/mending.py [tuned|unseen] [--slips N] [--seed K] [--only WORD] [--show]

A fix counts if the edited module gives the right module's value and derivatives at four fresh points, with
other constants and at other sizes. The search was developed on `tuned`. Keep `unseen` for measuring.
"""

import argparse
import importlib
import importlib.util
import statistics
import sys
import tempfile
import time
import uuid
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from mutator import Derivative, Slip, derivatives, slips, with_line

import adcheck
from adcheck_engine.structures import leaves

GIVEN, FRESH = (0, 7, 5), [(1, 7, 5), (2, 6, 9), (3, 4, 3), (4, 8, 4)]
KEYS = ("gradient", "jacobian", "hessian", "derivative", "vjp", "jvp", "hessp")


class Case:
    """A module at one point."""

    def __init__(self, text: str, folder: Path, where: tuple[int, int, int]) -> None:
        self.path = folder / f"m{uuid.uuid4().hex}.py"
        self.path.write_text(text)
        spec = importlib.util.spec_from_file_location(self.path.stem, self.path)
        self.module = module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.torch, self.jax = getattr(module, "torch", None), getattr(module, "jax", None)
        if self.jax:
            self.jax.config.update("jax_enable_x64", True)
        args, self.constants = module.point(np.random.default_rng(where[0]), *where[1:])
        self.args = list(map(self.native, args))
        self.claims = {key: getattr(module, key) for key in KEYS if hasattr(module, key)}

    def native(self, array):
        return (
            self.torch.tensor(array) if self.torch else self.jax.numpy.asarray(array) if self.jax else array
        )

    def check(self) -> adcheck.Result:
        backends = None if self.claims or self.torch or self.jax else getattr(self.module, "mode", "reverse")
        return adcheck.check(
            self.module.f, *self.args, constants=self.constants, backends=backends, **self.claims
        )

    def numbers(self) -> list[np.ndarray]:
        """The value, and each derivative or its product with a fixed vector."""

        def f(*args):
            return self.module.f(*args, **self.constants)

        def like(value):
            return self.native(np.random.default_rng(5).normal(size=np.shape(value))[()])

        found = [value := f(*self.args)]
        for key, claim in self.claims.items():
            seeds = [like(value)] if key == "vjp" else map(like, self.args) if key in ("jvp", "hessp") else ()
            found += [claim(*self.args, *self.constants.values(), *seeds)] if callable(claim) else []
        if self.torch:
            inputs = [each.clone().requires_grad_() for each in self.args]
            found.append(self.torch.autograd.grad(f(*inputs), inputs, like(value)))
        elif getattr(self.module, "mode", "") == "forward":
            found.append(adcheck.jvp(f, tuple(self.args), tuple(map(like, self.args))))
        elif not self.claims:
            found.append((self.jax or adcheck).vjp(f, *self.args)[1](like(value)))
        return [np.asarray(leaf, float) for _, leaf in leaves(found)]


def is_right(text: str, right: Derivative, folder: Path) -> bool:
    for where in (GIVEN, *FRESH):
        expected = Case(right.text, folder, where).numbers()
        try:
            pairs = zip(Case(text, folder, where).numbers(), expected, strict=True)
            if not all(a.shape == b.shape and np.allclose(a, b, 1e-7, 1e-10) for a, b in pairs):
                return False
        except Exception:
            return False
    return True


def attempt(slip: Slip, right: Derivative, folder: Path) -> tuple[set[str], float, str] | None:
    """None for a slip that the checker does not refute, or that breaks the function or raises."""
    try:
        case = Case(slip.text, folder, GIVEN)
        if not np.array_equal(case.numbers()[0], Case(right.text, folder, GIVEN).numbers()[0]):
            return None
    except Exception:
        return None
    started = time.process_time()
    if (result := case.check()).status != "fail":
        return None
    blame = result.explain().blame
    seconds, lines = time.process_time() - started, slip.text.split("\n")
    was = right.text.split("\n")[slip.line - 1].strip()
    said = f"{right.name}, {slip.kind}: {lines[slip.line - 1].strip()}\n    was {was}"
    if blame is None:
        return set(), seconds, f"{said}\n    nothing is blamed"
    text = slip.text
    for edit in blame.edits:
        text = with_line(text, edit.line, edit.new)
    said += "".join(f"\n    now {edit.new.strip()}" for edit in blame.edits) or f"\n    {blame.unmended}"
    if blame.edits and not is_right(text, right, folder):
        return {"false fix"}, seconds, f"{said}\n    FALSE FIX"
    earned = {"line", "fix"} if blame.fix else {"line"} if blame.line == slip.line else set()
    if blame.fix and blame.line == slip.line:
        earned.add("in place")
    is_definition = "def " in lines[blame.line - 1] or "lambda" in lines[blame.line - 1]
    return earned or (set() if is_definition or blame.edits else {"wrong line"}), seconds, said


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the naming and mending of one wrong line.")
    parser.add_argument("group", nargs="?", default="unseen", choices=["tuned", "unseen"])
    parser.add_argument("--slips", type=int, default=10, help="for each derivative")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--show", choices=["none", "misses", "all"], default="none")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    count, times = Counter(), []
    with tempfile.TemporaryDirectory() as name:
        for right in (each for each in derivatives(options.group) if options.only in each.name):
            assert Case(right.text, Path(name), GIVEN).check().status == "pass", right.name
            made = slips(right, np.random.default_rng([options.seed, *right.name.encode()]))
            attempts = filter(None, (attempt(each, right, Path(name)) for each in made))
            for _, (earned, seconds, said) in zip(range(options.slips), attempts, strict=False):
                count.update(earned)
                times.append(seconds)
                if (
                    "false fix" in earned
                    or options.show == "all"
                    or (options.show == "misses" and "fix" not in earned)
                ):
                    print(f"{seconds:4.1f} s {said}", flush=True)
    print(
        f"{len(times)} slips: {count['line']} lines named, {count['fix']} fixes ({count['in place']} on the "
        f"slipped line), {count['false fix']} false fixes, {count['wrong line']} wrong lines; "
        f"CPU time: median {statistics.median(times):.2f} s, worst {max(times):.1f} s"
    )


if __name__ == "__main__":
    main()
