"""From the verdicts on the tensors to a check, with its words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adcheck.against.amplifying import Amplified
from adcheck.against.calming import CalmFaults
from adcheck.against.judging import GRAVEST, Judged
from adcheck.against.locating import Box, bounding_box, box_around, worst_row, written, wrong_entries
from adcheck.against.resolving import line_shares, parts_off, resolution, share_off
from adcheck.against.runs import Runs
from adcheck.against.staleness import Stale
from adcheck.against.thresholds import CLEAR, FITS, OTHER_FORMULA, OTHER_ORDER, SCATTER, TOLD_LINE, TOLD_WHOLE
from adcheck.problem import BrokenCondition
from adcheck.results import Check, Mismatch

_LISTED = 8  # entries of each tensor


class Drawing(NamedTuple):
    name: str
    is_wrong: np.ndarray  # in the tensor's shape


class _Wrong:
    """A tensor that failed, brought to the host to be described."""

    def __init__(self, judged: Judged, runs: Runs, check: Check) -> None:
        arrays, shape = runs.arrays, tuple(judged.got.shape)
        self.judged, self.check, self.precision, (self.is_value, self.own_name) = (
            judged,
            check,
            runs.precision,
            judged.key,
        )
        self.weight = 1.0 if self.is_value else runs.weight or 1.0
        seed = "tangent" if runs.is_pushed else "cotangent"
        self.note = "" if self.is_value or runs.weight else f"for a random {seed}"
        self.is_output = self.is_value or runs.is_pushed
        self.name = _name(judged, runs)
        self.got, self.truth = (
            arrays.on_host(arrays.cast(each, "float64")) for each in (judged.got, judged.truth)
        )
        self.error, self.unit = (arrays.on_host(each).reshape(shape) for each in (judged.error, judged.unit))
        self.box: Box = bounding_box(self.error, self.unit)
        self.is_wrong = wrong_entries(self.error, self.unit)
        if len(shape) > 1 and self.error[self.box].sum() < SCATTER.whole**2 * self.unit[self.box].sum():
            self.box = worst_row(self.error, self.unit)
        if self._is_one_factor():
            self.box, self.is_wrong = tuple(slice(0, size) for size in shape), self.truth != 0
        self.block = written(self.name, self.box, shape)
        self.multiple = math.sqrt(self.error[self.box].sum() / self.unit[self.box].sum())
        # A wrong factor scatters with the truth, and so swells the unit that it is measured in.
        self.multiple = max(self.multiple, judged.excess * SCATTER.whole)

    def _is_one_factor(self) -> bool:
        """Whether the rest is off by the same factor as the block, in which that merely shows best."""
        is_inside = np.zeros(self.truth.shape, bool)
        is_inside[self.box] = True
        inside, outside = (_factor(self.got[part], self.truth[part]) for part in (is_inside, ~is_inside))
        return abs(outside - inside) < FITS**2 * abs(inside - 1) and _fits(self.got, self.truth, inside)

    def mismatches(self) -> list[Mismatch]:
        gaps = np.nan_to_num(np.abs(self.got - self.truth), nan=np.inf) * (self.error > 0)
        gaps = np.atleast_1d(np.where(self.is_wrong | ~self.is_wrong[self.box].any(), gaps, 0)[self.box])
        worst = np.argpartition(-gaps.ravel(), min(_LISTED, gaps.size - 1))[:_LISTED]
        places = [
            np.unravel_index(each, gaps.shape)
            for each in sorted(worst, key=lambda k: -gaps.flat[k])
            if gaps.flat[each]
        ]
        return [
            self._mismatch(tuple(int(k + part.start) for k, part in zip(place, self.box, strict=False)))
            for place in places
        ]

    def _mismatch(self, index: tuple[int, ...]) -> Mismatch:
        got, truth = self.got[index] / self.weight + 0.0, self.truth[index] / self.weight + 0.0
        is_imaginary = abs((got - truth).imag) > abs((got - truth).real)
        mismatch = Mismatch(
            input="",
            index=(),
            got=float(got.imag if is_imaginary else got.real),
            expected=float(truth.imag if is_imaginary else truth.real),
            uncertainty=math.sqrt(self.unit[index]) * self.judged.scale / abs(self.weight)
            if self.judged.fault != "not finite"
            else 0.0,
            derivative="value" if self.is_value else self.check.derivative,
            point=self.check.point,
            note=self.note,
        )
        if self.is_output:
            mismatch.output, mismatch.output_index = self.own_name, index
            mismatch.output_part = "imag" if is_imaginary else "real" if np.iscomplexobj(got) else ""
        else:
            mismatch.input, mismatch.index = self.own_name, index
            mismatch.part = "imag" if is_imaginary else "real" if np.iscomplexobj(got) else ""
        return mismatch

    @property
    def subject(self) -> str:
        return _subject(self.judged, self.block, self.is_output, self.check)

    def described(self) -> tuple[str, str]:
        """The pattern, and a sentence."""
        if self.judged.fault == "not finite":
            return (
                "not finite",
                f"{self.subject} is not finite where that of `against` is, or the other way round",
            )
        size = f"{_rounded(self.multiple)} times what {self.precision} explains"
        got, truth = self.got[self.box], self.truth[self.box]
        factor = _factor(got, truth)
        if not got.any():
            return "all zero", f"{self.subject} is zero, and that of `against` is not"
        if got.size > 1 and _fits(got, truth, factor):
            if abs(factor + 1) < FITS**2:
                return "sign", f"{self.subject} has the wrong sign"
            digits = max(3, 2 - math.floor(math.log10(abs(factor - 1))))
            return "factor", f"{self.subject} is {factor:.{digits}g} times that of `against`, an error {size}"
        if self.judged.fault == "scatter":
            return (
                "",
                f"{self.subject} is noisy: its error is {size}, as if some step ran in a coarser precision",
            )
        return "", f"{self.subject} differs from that of `against` by {size}"


def _name(judged: Judged, runs: Runs) -> str:
    is_value, name = judged.key
    return f"output {name}".rstrip().replace(" [", "[") if is_value or runs.is_pushed else name


def _subject(judged: Judged, block: str, is_output: bool, check: Check) -> str:
    what = "value" if judged.key[0] else check.derivative
    return f"the {what}" if is_output and block == "output" else f"the {what} of {block}"


def _factor(got: np.ndarray, truth: np.ndarray) -> float:
    return float(np.vdot(truth, got).real / np.vdot(truth, truth).real)


def _fits(got: np.ndarray, truth: np.ndarray, factor: float) -> bool:
    return bool(np.linalg.norm(got - factor * truth) < FITS * np.linalg.norm(got - truth))


def _rounded(multiple: float) -> str:
    return f"{multiple:.2g}" if multiple < 10 or multiple >= 1e7 else f"{float(f'{multiple:.2g}'):,.0f}"


def report(
    judged: Sequence[Judged],
    runs: Runs,
    check: Check,
    calm: CalmFaults | None,
    amplified: Amplified | None,
    stale: Stale | None,
) -> Drawing | None:
    """Fills `check` in. Nothing else may say that `against` confirms a claim."""
    if failed := [each for each in judged if each.fault in GRAVEST]:
        return _report_failure(failed, runs, check)
    if calm and calm.judged:
        return _report_calm_failure(calm, check)
    if amplified:
        return _report_nonlinearity(amplified, check)
    if calm:
        check.notes += [
            f"with {calm.where}, {_Wrong(each, calm.runs, check).described()[1]}. That fault ends before the "
            "given inputs, so it matters only if the function is meant for those too"
            for each in calm.ended
        ]
    if undefined := [_Wrong(each, runs, check) for each in judged if each.fault == "undefined"]:
        check.status, check.reason = "inconclusive", "not finite"
        check.message = (
            f"in `against`, {undefined[0].subject} is NaN, so there is nothing to match. "
            "Check at a point inside its domain"
        )
    elif undecided := [each for each in judged if each.fault == "undecided"]:
        (_report_undecided if undecided[0].strays is None else _report_strays)(undecided[0], runs, check)
    elif stale:
        _report_stale(stale, runs, check)
    else:
        _report_pass(judged, runs, check)
    return None


def _whole_subject(judged: Judged, runs: Runs, check: Check) -> str:
    return _subject(judged, _name(judged, runs), judged.key[0] or runs.is_pushed, check)


def _report_stale(stale: Stale, runs: Runs, check: Check) -> None:
    start = f"in a later call with other values of {stale.input}, {_whole_subject(stale.judged, runs, check)}"
    if stale.is_kept:
        raise BrokenCondition(
            f"{start} stays as it was, though that of `against` does not. Keep nothing from an earlier call"
        )
    check.status, check.reason = "inconclusive", "unsteady"
    check.message = (
        f"{start} no longer matches `against`, as if the function had kept something from its first call. "
        f"Keep nothing, or give {stale.input} `bounds` if it may not take other values"
    )


def _report_undecided(judged: Judged, runs: Runs, check: Check) -> None:
    subject = _whole_subject(judged, runs, check)
    error = (
        f"is off by about {_percent(share_off(judged.glance))}"
        if judged.got.any()
        else "is zero, and should not be"
    )
    check.status, check.reason = "inconclusive", "noise"
    check.message = (
        f"{subject} {error}. A wrong formula would do that, and so would a right one that keeps a sum or a "
        f"result in {runs.precision}. Compute that in float32, check at inputs where less saturates or "
        "cancels, or allow for it with `tolerance: {rtol: ...}`"
    )


def _report_strays(judged: Judged, runs: Runs, check: Check) -> None:
    is_off = runs.arrays.on_host(judged.strays)
    got, truth = (
        runs.arrays.on_host(runs.arrays.cast(each, "float64")) for each in (judged.got, judged.truth)
    )
    worst = np.unravel_index(np.where(is_off, np.abs(got - truth), 0).argmax(), is_off.shape)
    entry = written(_name(judged, runs), tuple(slice(k, k + 1) for k in worst), is_off.shape)
    weight = 1.0 if judged.key[0] else runs.weight or 1.0
    check.status, check.reason = "inconclusive", "noise"
    check.message = (
        f"{_whole_subject(judged, runs, check)} is right to the last digit in its large entries, but "
        f"{is_off.sum():,} others are steadily off, such as {entry}: {got[worst] / weight:.3g} for "
        f"{truth[worst] / weight:.3g}. A clamp or a cutoff would do that, and so would an approximation. If "
        "it is meant, put it in `against` too, or allow for it with `tolerance: {atol: ...}`"
    )


def _report_nonlinearity(amplified: Amplified, check: Check) -> Drawing:
    drawing = _report_failure(amplified.judged, amplified.runs, check)
    check.reason = "not linear"
    check.message = f"with {amplified.where}, {check.message}. A clamp would do that"
    return drawing


def _report_calm_failure(calm: CalmFaults, check: Check) -> Drawing:
    drawing = _report_failure(calm.judged, calm.runs, check)
    check.message = f"with {calm.where}, {check.message}"
    check.notes.append(
        f"it is off at the given inputs too, where rounding in {calm.runs.precision} hides such a fault. "
        "If the function is not meant for the changed inputs, give `bounds`"
    )
    for mismatch in check.mismatches:
        mismatch.note = ", ".join(filter(None, (mismatch.note, "at the changed inputs")))
    return drawing


def _report_failure(failed: Sequence[Judged], runs: Runs, check: Check) -> Drawing:
    # A wrong value spoils the derivatives too, so it comes first.
    failed = sorted(failed, key=lambda each: (not each.key[0], -each.excess))
    wrong = [_Wrong(each, runs, check) for each in failed]
    first = wrong[0]
    check.pattern, check.message = first.described()
    is_noise = first.judged.fault == "scatter" and not check.pattern
    check.status, check.reason = "fail", "less precise than plain" if is_noise else "differs from plain"
    check.block, check.multiple = first.block, first.multiple if math.isfinite(first.multiple) else None
    check.mismatches = [mismatch for each in wrong for mismatch in each.mismatches()]
    check.wrong = sum(int(each.is_wrong.sum()) for each in wrong if not each.is_value)
    check.notes += [each.described()[1] for each in wrong[1:]]
    if is_noise:
        check.notes.insert(
            0, "if that is meant, as with autocast or TF32, allow for it with `tolerance: {rtol: ...}`"
        )
    return Drawing(first.name, first.is_wrong)


def _report_pass(judged: Sequence[Judged], runs: Runs, check: Check) -> None:
    check.multiple = max(map(_passing_multiple, judged), default=0.0)
    shares = [resolution(each.glance) for each in judged if not each.key[0]]
    # With a derivative that is all rounding, no bound holds.
    check.resolution = max(shares) if shares and max(shares) < 1 else None
    for each in sorted(judged, key=lambda each: each.key[0]):
        _report_unresolved(each, runs, check)
    check.message = (
        f"it matches `against`, with an error of {check.multiple:.2g} times what {runs.precision} explains"
    )


def _passing_multiple(judged: Judged) -> float:
    """Beside the noise, or any wider allowance that it passed by. So it is below that of every failure."""
    seen = judged.glance
    return min(math.sqrt(seen.error / (seen.noise + seen.stored)), judged.excess * SCATTER.whole)


def _report_unresolved(judged: Judged, runs: Runs, check: Check) -> None:
    """Tells of any error that is well beyond the last rounding, and counts the entries of a material one."""
    seen, shape = judged.glance, tuple(judged.got.shape)
    is_blurred = resolution(seen) > runs.material
    if not judged.key[0]:
        is_off = parts_off(judged.errors, judged.truths, runs.material)
        check.too_small += math.prod(shape) if is_blurred else 0 if is_off is None else int(is_off.sum())
    whole, line = (TOLD_WHOLE, TOLD_LINE) if runs.is_half else (OTHER_ORDER, OTHER_ORDER)
    stored = math.sqrt(seen.stored / seen.truth) if seen.truth else math.inf
    off, worst = share_off(seen), max(float(each.max()) for each in line_shares(judged.errors, judged.truths))
    block, part, is_output = _name(judged, runs), "", judged.key[0] or runs.is_pushed
    # In fine precision, an error that the noise explains would be the plain version's too.
    is_own = runs.is_half or seen.error > OTHER_FORMULA**2 * seen.noise
    if is_blurred or (is_own and off > whole * stored):
        bound = resolution(seen)
        measured = f"which is off by {_percent(off)}"
        measured += f", and in places by {_percent(worst)}" if worst > bound else ""
    else:
        share = min(runs.material, line * stored if is_own else math.inf)
        if (is_off := parts_off(judged.errors, judged.truths, share)) is None:
            return
        box = box_around(is_off := is_off.reshape(shape))
        block, part = written(block, box, shape), "" if is_off[box].all() else "parts of "
        bound, measured = CLEAR.whole * worst, f"which is off by up to {_percent(worst)}"
    hidden = f"an error of {_percent(bound)}" if bound < 1 else "any error"
    subject = _subject(judged, block, is_output, check)
    check.notes.append(f"in {runs.precision}, {hidden} could hide in {part}{subject}, {measured}")


def _percent(share: float) -> str:
    return f"{_rounded(100 * share)}%" if share < 10 else f"{_rounded(share)} times its size"
