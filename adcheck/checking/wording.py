"""From what the reference found to a status, and the words for it."""

import math

import numpy as np

from adcheck.checking.layout import Place
from adcheck.checking.subject import Subject
from adcheck.reference.gauge import Finding, Tolerance
from adcheck.reference.probe import MOST_CALLS, MOST_SECONDS
from adcheck.reference.review import Review
from adcheck.reference.survey import MOST_FINDINGS, SHARP
from adcheck.results import Check, Mismatch

_DOUBTS = {
    "jump": "the function jumps at {place}, so it has no derivative there. Check at a point beside the jump",
    "undefined": (
        "no step in {place} gives a slope: the function raises, is not finite or leaves its bounds on both "
        "sides. Check at a point further inside its domain"
    ),
    "unbounded": (
        "the claim is not finite at {place}, and the function's slope does not settle there either. "
        "Check at a point where the slope is finite"
    ),
    "blurred": (
        "the output moves too little beside its noise: a whole typical slope could hide in {place}. Use "
        "float64, take any large constant out of the output, or check at another point"
    ),
    "unsteady": (
        "finite differences in {place} disagree with the claim, but also with each other. Use float64, or "
        "check at another point"
    ),
    "staircase": (
        "the function is a staircase in {place}: the claim is the slope of one tread, and not that of the "
        "stairs. If the steps are rounding, use higher precision; if they are meant, give a `reference`"
    ),
}
OUT_OF_BUDGET = f"the budget of {MOST_CALLS:,} calls or {MOST_SECONDS:g} s ran out"


def _severity(mismatch: Mismatch) -> tuple[float, float]:
    gap = abs(mismatch.got - mismatch.expected)
    if not math.isfinite(gap):
        return math.inf, 0.0
    return round(gap / (max(abs(mismatch.got), abs(mismatch.expected)) or 1.0), 3), gap


def _mismatch(finding: Finding, subject: Subject, check: Check) -> Mismatch:
    name, index, part = subject.inputs.place(finding.entry)
    output = Place("", (), "") if finding.output is None else subject.outputs.place(finding.output)
    return Mismatch(
        input=name,
        index=index,
        part=part,
        output=output.name,
        output_index=output.index,
        output_part=output.part,
        got=float(finding.got),
        expected=float(finding.expected),
        uncertainty=float(finding.uncertainty),
        derivative=check.derivative,
        point=check.point,
        note=finding.note,
    )


def report(review: Review, subject: Subject, tolerance: Tolerance, check: Check) -> None:
    """Fills `check` in."""
    check.entries, check.kinks = subject.inputs.size, review.kinks
    check.outputs = subject.outputs.size
    if review.findings:
        mismatches = [_mismatch(finding, subject, check) for finding in review.findings]
        mismatches.sort(key=_severity, reverse=True)
        check.status, check.mismatches = "fail", mismatches[:MOST_FINDINGS]
        check.wrong, check.wrong_is_estimate = review.wrong, review.wrong_is_estimate
        from adcheck.checking.patterns import describe

        check.pattern, check.message = describe(check.derivative, subject, review, tolerance.rtol)
        largest = max(abs(m.got - m.expected) / (abs(m.expected) or math.nan) for m in mismatches)
        if all(m.expected and math.isfinite(m.got) for m in mismatches) and largest < 1e-4:
            check.notes.append(
                f"the relative error is at most {largest:.1e} in these; if the derivative is meant to be "
                "approximate, set `tolerance: {rtol: 1e-4}`"
            )
    if review.nonlinearity:
        check.status, check.message = "fail", f"the {check.derivative} {review.nonlinearity}"
        check.pattern = "cotangent ignored" if review.nonlinearity.startswith("ignores") else "not linear"
    if check.status == "fail":
        return
    check.message = _why_undecided(review, subject)
    if check.message:
        check.status = "inconclusive"
        return
    check.resolution, check.too_small = max(review.resolution or 0.0, tolerance.rtol), review.too_small
    against = "the slopes nearby" if review.stationary else "a typical entry"
    check.message = f"an error above {check.resolution:.1g} of {against} would have shown"
    if review.flat:
        check.resolution, check.message = (
            0.0,
            f"the {check.derivative} is zero, and the function is flat here",
        )
    check.notes += _notes(review, subject)


def _why_undecided(review: Review, subject: Subject) -> str:
    if review.scatter:
        return (
            f"the function is random: two calls with the same inputs differ by up to {review.scatter:.2g}. "
            "Seed its generator inside the function, or pass the random numbers in as a constant"
        )
    undefined = np.isnan(subject.value).nonzero()[0]
    if len(undefined) or not np.count_nonzero(np.isfinite(subject.value)):
        where = undefined[0] if len(undefined) else 0
        place = f" at output {subject.outputs.place(where)}" if len(subject.value) > 1 else ""
        return f"the function's value is {subject.value[where]}{place}. Check at a point inside its domain"
    if review.doubts:
        entry, doubt = min(review.doubts.items())
        others = f" (and {len(review.doubts) - 1:,} more)" if len(review.doubts) > 1 else ""
        return _DOUBTS[doubt].format(place=f"{subject.inputs.place(entry)}{others}")
    if review.unchecked:
        return (
            f"{OUT_OF_BUDGET} with {review.unchecked:,} of {subject.inputs.size:,} entries unchecked. "
            "Use smaller inputs or float64"
        )
    if review.departs:
        return (
            "the claim is right in float64, but far from that in the inputs' own precision, which is too "
            "coarse to tell rounding from a fault. Check in float32, and compare the two gradients"
        )
    if review.resolution is None or not review.resolution <= SHARP:
        blur = review.resolution or math.inf
        seen = f"an error of {blur:.0%}" if blur < 1 else "any error"
        return (
            f"the output moves too little beside its noise: {seen} could hide in a typical entry. Use "
            "float64, take any large constant out of the output, or check where the function moves more"
        )
    return ""


def _notes(review: Review, subject: Subject) -> list[str]:
    notes = []
    if review.kinks:
        notes.append(
            f"at a kink in {review.kinks:,} of {subject.inputs.size:,} entries: the claim lies between the "
            "one-sided slopes, and is right on either side"
        )
    if review.widened:
        notes.append("the reference ran in float64")
    if infinite := np.count_nonzero(np.isinf(subject.value)):
        notes.append(f"left out {infinite:,} of {len(subject.value):,} outputs, which are infinite")
    return notes
