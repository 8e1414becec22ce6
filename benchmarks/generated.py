"""Verdicts on generated programs, whose derivatives are right or have a slip in one step.

    python benchmarks/generated.py [--programs N] [--first K]

The standard is a plain central difference whose step is chosen in hindsight, for each entry. A slip that it
shows clearly must fail, at an entry that is wrong. A right derivative must never fail, and must pass where
that difference confirms nine entries in ten.
"""

import argparse
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from generated_steps import REDUCTIONS, STEPS, Step, weighted_total

import adcheck

Slip = tuple[int, str] | None  # a step's position, and what is wrong in it

# The dtype of the point, and the relative noise of the value.
PRECISIONS = {
    "float64": (np.float64, 2e-16),
    "float32": (np.float32, 1e-7),
    "float32 only": (np.float32, 1e-7),
    "rounded": (np.float64, 1e-8),
    "jittered": (np.float64, 1e-12),
}
CURVATURE_DROPPED = "curvature_dropped"


@dataclass
class Program:
    steps: dict[str, Step]
    x: np.ndarray  # all the real coordinates
    units: np.ndarray
    offset: float
    precision: str
    form: str  # the keyword of `adcheck.check`
    packing: str  # how the coordinates are given: as an "array", a "structure" or "complex"

    def __str__(self) -> str:
        return f"{self.form}, {self.packing}, {self.precision}, n={len(self.x)}: {', '.join(self.steps)}"

    def _stages(self, x: np.ndarray) -> list[np.ndarray]:
        """What reaches each step, and then the value."""
        x = x.astype(np.float32) if self.precision == "float32 only" else x
        stages = [x / self.units.astype(x.dtype)]
        for step in self.steps.values():
            stages.append(step.value(stages[-1]))
        return stages

    def value(self, x: np.ndarray) -> np.ndarray:
        y = self._stages(x)[-1] + self.offset
        if self.precision == "rounded":
            return np.array([float(f"{entry:.8e}") for entry in y])
        if self.precision == "jittered":
            return y * (1 + 1e-12 * np.random.default_rng(zlib.crc32(x.tobytes())).uniform(-1, 1, len(y)))
        return y

    def _factors(self, stages: list[np.ndarray], slip: Slip) -> list[np.ndarray]:
        return [
            (step.slips.get(slip[1], step.jacobian) if slip and slip[0] == place else step.jacobian)(v)
            for place, (step, v) in enumerate(zip(self.steps.values(), stages, strict=False))
        ]

    def jacobian(self, x: np.ndarray, slip: Slip = None, each: Callable[..., Any] = np.asarray) -> np.ndarray:
        stages = self._stages(x)
        product = np.diag(1 / self.units).astype(stages[0].dtype)
        for factor in self._factors(stages, slip):
            product = each(factor) @ product
        return product

    def hessian(self, x: np.ndarray, slip: Slip = None, each: Callable[..., Any] = np.asarray) -> np.ndarray:
        stages, total = self._stages(x), np.zeros((len(x), len(x)))
        factors = [each(factor) for factor in self._factors(stages, slip)]
        adjoints = [np.ones(1)]
        for factor in factors[:0:-1]:
            adjoints.insert(0, adjoints[0] @ factor)
        so_far = np.diag(1 / self.units)
        for place, step in enumerate(self.steps.values()):
            assert step.curvature
            if slip != (place, CURVATURE_DROPPED) and (curvature := step.curvature(stages[place])).any():
                total += so_far.T @ ((adjoints[place] * each(curvature))[:, None] * so_far)
            so_far = factors[place] @ so_far
        return total

    @property
    def is_second_order(self) -> bool:
        return self.form in ("hessian", "hessp")

    def slips(self) -> list[Slip]:
        extra = [CURVATURE_DROPPED] * self.is_second_order
        return [(k, name) for k, step in enumerate(self.steps.values()) for name in [*step.slips, *extra]]

    def packed(self, x: np.ndarray) -> Any:
        if self.packing == "structure":
            return {"first": x[0], "rest": [x[1:]]}
        return np.ascontiguousarray(x).view(np.result_type(x, 1j)) if self.packing == "complex" else x

    def unpacked(self, given: Any) -> np.ndarray:
        if self.packing == "structure":
            return np.concatenate([[given["first"]], given["rest"][0]])
        return np.ascontiguousarray(given).view(given.real.dtype)

    def coordinate(self, mismatch: adcheck.Mismatch) -> int:
        if self.packing == "structure":
            return 1 + mismatch.index[0] if mismatch.index else 0
        return 2 * mismatch.index[0] + (mismatch.part == "imag") if mismatch.part else mismatch.index[0]

    def check(self, slip: Slip) -> adcheck.Check:
        """The check of the claim that `form` names."""
        pack, flat = self.packed, self.unpacked
        claims: dict[str, Any] = {
            "gradient": lambda x: pack(self.jacobian(flat(x), None if self.is_second_order else slip)[0]),
            "jacobian": lambda x: self.jacobian(x, slip),
            "vjp": lambda x, seed: pack(seed.astype(flat(x).dtype) @ self.jacobian(flat(x), slip)),
            "jvp": lambda x, seed: self.jacobian(flat(x), slip) @ flat(seed),
            "hessian": lambda x: self.hessian(x, slip),
            "hessp": lambda x, seed: pack(self.hessian(flat(x), slip) @ flat(seed)),
        }
        is_scalar = self.is_second_order or self.form == "gradient"
        given = {key: claims[key] for key in ({self.form, "gradient"} if is_scalar else {self.form})}
        part = 0 if is_scalar else slice(None)
        return adcheck.check(lambda x: self.value(flat(x))[part], pack(self.x.copy()), **given).checks[-1]


def program(number: int, sizes: tuple[int, ...] = (2, 4, 6, 12, 30, 100)) -> Program:
    rng = np.random.default_rng(number)
    while not (made := _draw(rng, sizes)):
        pass
    return made


def _draw(rng: np.random.Generator, sizes: tuple[int, ...]) -> Program | None:
    n, form = (
        rng.choice(sizes),
        str(rng.choice(["gradient", "gradient", "jacobian", "vjp", "jvp", "hessian", "hessp"])),
    )
    is_second_order = form.startswith("hess")
    precision = str(rng.choice(["float64", *list(PRECISIONS)[: 2 if is_second_order else None]]))
    packings = (
        ["array"]
        + ["structure"] * (form not in ("jacobian", "hessian"))
        + ["complex"] * (form in ("gradient", "vjp", "jvp"))
    )
    z = rng.normal(size=n) * rng.choice([0.01, 1, 1, 4])
    z = [z, np.abs(z), z * np.where(rng.random(n) < 0.25, rng.choice([0, 1e-6, 1e-12]), 1)][rng.integers(3)]
    units = 2.0 ** rng.integers(-16, 17, n if rng.random() < 0.5 else 1) if rng.random() < 0.3 else np.ones(1)
    x = (z * units).astype(PRECISIONS[precision][0])
    makers = [STEPS[k] for k in rng.choice(len(STEPS), rng.integers(1, 5), replace=False)]
    if is_second_order or form == "gradient":
        makers.append(weighted_total if is_second_order else REDUCTIONS[rng.integers(len(REDUCTIONS))])
    v, steps = x / units, {}
    for make in makers:
        step = make(rng, v)
        if (
            step is None
            or (is_second_order and not step.curvature)
            or not np.abs(v := step.value(v)).max() < 1e3
        ):
            return None
        steps[make.__name__] = step
    made = Program(
        steps,
        x,
        units * np.ones(n),
        float(rng.choice([0, 0, 3, 1000])),
        precision,
        form,
        str(rng.choice(packings)),
    )
    is_finite = np.isfinite((made.hessian if is_second_order else made.jacobian)(x)).all()
    return made if is_finite and np.abs(Hindsight.truth_of(made, None)).max() > 1e-3 else None


class Hindsight:
    """For each entry, the least error that a central difference keeps over three steps in a row."""

    @staticmethod
    def truth_of(made: Program, slip: Slip, each: Callable[..., Any] = np.asarray) -> np.ndarray:
        """In float64, and per unit of each input."""
        exact = Program(
            made.steps, made.x.astype(float), made.units, made.offset, "float64", made.form, "array"
        )
        if made.is_second_order:
            return exact.hessian(exact.x, slip, each) * made.units * made.units[:, None]
        return exact.jacobian(exact.x, slip, each) * made.units

    def __init__(self, made: Program) -> None:
        self.made, self.truth = made, self.truth_of(made, None)
        function = (lambda x: made.jacobian(x)[0] * made.units) if made.is_second_order else made.value
        rounding = PRECISIONS[made.precision][1] * np.abs(function(made.x))
        self.error = np.empty(self.truth.shape)
        for entry, unit in enumerate(made.units):
            errors = []
            for step in unit * np.geomspace(3e-2, 1e-10, 18):
                ends = np.array([made.x, made.x])
                ends[:, entry] += (step, -step)
                span = (float(ends[0, entry]) - float(ends[1, entry])) / unit
                slope = (function(ends[0]).astype(float) - function(ends[1])) / span
                errors.append(
                    np.nan_to_num(np.abs(slope - self.truth[:, entry]) + rounding / span, nan=np.inf)
                )
            self.error[:, entry] = np.lib.stride_tricks.sliding_window_view(errors, 3, 0).max(-1).min(0)
        # A claim's own rounding may explain less than this.
        self.floor = max(1e-9, 1e3 * np.finfo(made.x.dtype).eps) * self.truth_of(made, None, np.abs).max()

    def confirms(self) -> bool:
        matters = np.abs(self.truth) > self.floor
        return matters.any() and np.mean((self.error < 1e-3 * np.abs(self.truth))[matters]) >= 0.9

    def shows(self, slip: Slip) -> bool:
        claim = self.truth_of(self.made, slip)
        gap = np.abs(claim - self.truth)
        return bool(
            (
                (gap >= 0.01 * np.maximum(abs(claim), abs(self.truth))) & (gap > 30 * self.error + self.floor)
            ).any()
        )

    def is_wrong(self, slip: Slip, entry: int) -> bool:
        return bool(
            (np.abs(self.truth_of(self.made, slip) - self.truth) > 1e-7 * np.abs(self.truth))[:, entry].any()
        )


def outcomes(made: Program, rng: np.random.Generator) -> Iterator[tuple[str, Slip]]:
    """What came of the right derivative, and of up to two slips. Mistakes are in capitals."""
    with np.errstate(all="ignore"):
        seen, slips = Hindsight(made), made.slips()
        shown = [slips[k] for k in rng.permutation(len(slips)) if seen.shows(slips[k])][:2]
    status = made.check(None).status
    if status == "inconclusive":
        yield "UNDECIDED" if seen.confirms() else "right, beyond differences", None
    else:
        yield "right, passed" if status == "pass" else "FALSE FAIL", None
    for slip in shown:
        check = made.check(slip)
        if check.status != "fail":
            yield "WRONG PASS" if check.status == "pass" else "UNDECIDED", slip
        elif not all(seen.is_wrong(slip, made.coordinate(each)) for each in check.mismatches):
            yield "MISPLACED", slip
        else:
            yield "wrong, failed", slip


def main() -> int:
    parser = argparse.ArgumentParser(description="Counts verdicts on generated programs.")
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tally: Counter[str] = Counter()
    for number in range(options.first, options.first + options.programs):
        made = program(number)
        for outcome, slip in outcomes(made, np.random.default_rng(number)):
            tally[outcome] += 1
            if outcome.isupper():
                print(f"  {outcome}: program {number} ({made}), slip {slip}", flush=True)
    print("; ".join(f"{outcome}: {count:,}" for outcome, count in sorted(tally.items())))
    return int(any(outcome.isupper() and outcome != "UNDECIDED" for outcome in tally))


if __name__ == "__main__":
    sys.exit(main())
