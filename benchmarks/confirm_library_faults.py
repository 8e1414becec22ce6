"""Confirms each fault in scenarios/16-released-libraries with plain differences, and without adcheck.

    python benchmarks/confirm_library_faults.py [TEXT]

A fault is confirmed if, in some entry, the library's derivative is NaN or off by over 0.1%, while differences
from both sides and at two steps agree with each other. So a kink or rounding confirms nothing.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from packaging.requirements import Requirement

FOLDER = Path(__file__).parent.parent / "scenarios" / "16-released-libraries"
STEP = 1e-4
SIDES = [(1, 1), (1, 0), (0, 1), (3, 0), (0, 3)]

Function = Callable[[Any], Any]
Scenario = dict[str, Any]


def scenarios() -> Iterator[tuple[str, Scenario]]:
    for path in sorted(FOLDER.glob("*.yaml")):
        shared = yaml.safe_load(path.read_text(encoding="utf-8"))
        for own in shared.get("scenarios", [{}]):
            scenario = shared | own | {"code": shared.get("code", "") + own.get("code", "")}
            yield f"{path.stem}::{scenario['name']}", scenario


def units(x: np.ndarray) -> np.ndarray:
    return np.eye(x.size).reshape(x.size, *x.shape)


def differences(f: Function, x: np.ndarray, left: float, right: float) -> np.ndarray:
    """The Jacobian, with a row for each output."""
    rises = [np.ravel(f(x + right * unit)) - np.ravel(f(x - left * unit)) for unit in units(x)]
    return np.transpose(rises) / (left + right)


def from_torch(f: Function, x: np.ndarray, kind: str) -> tuple[Function, Any]:
    import torch

    torch.set_default_dtype(torch.float64)
    derivative = {
        "reverse": lambda x: torch.autograd.functional.jacobian(f, x),
        "forward": torch.func.jacfwd(f),
        "hessian": lambda x: torch.autograd.functional.hessian(f, x),
    }[kind]
    return lambda x: f(torch.tensor(x)).numpy(), derivative(torch.tensor(x))


def from_jax(f: Function, x: np.ndarray, kind: str) -> tuple[Function, Any]:
    import jax

    jax.config.update("jax_enable_x64", True)
    return f, {"reverse": jax.jacrev, "forward": jax.jacfwd}[kind](f)(x)


def from_autograd(f: Function, x: np.ndarray, kind: str) -> tuple[Function, Any]:
    import autograd

    if kind == "reverse":
        return f, autograd.jacobian(f)(x)
    return f, np.transpose([np.ravel(autograd.make_jvp(f)(x)(unit)[1]) for unit in units(x)])


FRAMEWORKS = {"torch": from_torch, "jax": from_jax, "autograd": from_autograd}


def wrong_entry(scenario: Scenario) -> tuple[float, float] | None:
    """The library's number and the true one, where they are furthest apart."""
    names = {"np": np}
    exec(scenario["code"], names)
    f, x = eval(scenario["function"], names), np.array(scenario["inputs"]["x"], dtype=float)
    is_second = "hessian" in scenario or scenario.get("order") == 2
    if "backends" in scenario:
        f, claim = FRAMEWORKS[scenario["backends"]](f, x, "hessian" if is_second else scenario["modes"])
    else:
        key = next(key for key in ("hessian", "jacobian", "derivative", "gradient") if scenario.get(key))
        claim = eval(scenario[key], names)(x[()])
        claim = np.diag(claim) if key == "derivative" else claim

    differenced = (lambda x: differences(f, x, STEP, STEP)) if is_second else f
    slopes = [differences(differenced, x, left * STEP, right * STEP) for left, right in SIDES]
    truth, *others = [slope for slope in slopes if np.isfinite(slope).all()]  # An edge has one side.
    doubt = np.max(np.abs(others - truth), axis=0)
    claim = np.asarray(claim).reshape(truth.shape)
    gap = np.nan_to_num(np.abs(claim - truth), nan=1.0)
    is_wrong = gap > np.maximum(30 * doubt, 1e-3 * np.abs(truth) + 1e-6)
    worst = np.argmax(is_wrong * (gap + np.isnan(claim) * np.abs(truth)))
    return (claim.flat[worst], truth.flat[worst]) if is_wrong.any() else None


def is_installed(text: str) -> bool:
    wanted = Requirement(text)
    if not wanted.specifier:
        return find_spec(wanted.name) is not None
    return any(each.version in wanted.specifier for each in distributions(name=wanted.name))


def main(text: str = "") -> int:
    warnings.simplefilter("ignore")
    counts: Counter[str] = Counter()
    for name, scenario in scenarios():
        if text not in name:
            continue
        if not all(map(is_installed, np.atleast_1d(scenario["requires"]))):
            verdict, numbers = "skipped", ""
        elif entry := wrong_entry(scenario):
            verdict, numbers = "confirmed", "{:.4g} for {:.4g}".format(*entry)
        else:
            verdict, numbers = "NOT CONFIRMED", ""
        counts[verdict] += 1
        print(f"{verdict:14} {name:40} {numbers}".rstrip(), flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return 1 if counts["NOT CONFIRMED"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
