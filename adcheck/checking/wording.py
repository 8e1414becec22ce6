"""The words for a verdict."""

import math

import numpy as np
from msgspec.structs import replace

from adcheck.checking.layout import Place
from adcheck.checking.ledger import Ledger, Tolerance, WrongEntry
from adcheck.checking.subject import Subject
from adcheck.checking.verdict import Verdict
from adcheck.differences.budget import Budget
from adcheck.differences.thresholds import ADEQUATE, MOST_LISTED
from adcheck.precision import SINGLE_EPSILON, epsilon_of, is_double
from adcheck.results import Check, Mismatch

_AGAINST = "Give a plain implementation that runs in float64 as `against`"
_DOUBTS = {
    "jump": (
        "the function jumps at {place}, or changes too sharply there for any step to give a slope. Check at "
        "a point beside that"
    ),
    "undefined": (
        "no step in {place} gives a slope: the function raises, is not finite or leaves its bounds on both "
        "sides. Check at a point further inside its domain"
    ),
    "unbounded": (
        "the claim is not finite at {place}, and the function's slope does not settle there either. "
        "Check at a point where the slope is finite"
    ),
    "unsteady": (
        "finite differences in {place} disagree with the claim, but the claim changes too quickly around the "
        "point, or too many kinks meet there, for them to refute it. Check at another point"
    ),
    "staircase": (
        "the function is a fine staircase in {place}, and whether the claim is right depends on whether its "
        "jumps are meant or are rounding. Give a `reference` without them"
    ),
    "lost digits": (
        "the function is a coarse staircase in {place}, and rounding seems to make its jumps, as where terms "
        "cancel to their last few bits. Compute it in a form that does not cancel, or give one as `reference`"
    ),
    "cancels": (
        "the claim is over 1% off at {place}, which its own rounding may explain, since its terms cancel "
        "there. Use a formula that does not cancel"
    ),
    "departs": (
        "the claim is right in float64, but far from that at {place} in the inputs' own precision, which is "
        "too coarse to tell rounding from a fault. Give the function itself as `against`"
    ),
}
_NONLINEARITIES = {
    "ignores": "ignores its {seed}",
    "offset": "is not zero for a {seed} of zero",
    "not linear": "is not linear in its {seed}",
    "varies": "differs between two runs with the same {seed}",
}


def _severity(mismatch: Mismatch) -> tuple[float, float]:
    gap = abs(mismatch.got - mismatch.expected)
    if not math.isfinite(gap):
        return math.inf, abs(mismatch.expected)
    return round(gap / (max(abs(mismatch.got), abs(mismatch.expected)) or 1.0), 3), gap


def _mismatch(wrong: WrongEntry, subject: Subject, check: Check) -> Mismatch:
    name, index, part = subject.inputs.place(wrong.entry)
    output = Place("", (), "") if wrong.output is None else subject.outputs.place(wrong.output)
    return Mismatch(
        input=name,
        index=index,
        part=part,
        output=output.name,
        output_index=output.index,
        output_part=output.part,
        got=float(wrong.got),
        expected=float(wrong.expected),
        uncertainty=float(wrong.uncertainty),
        derivative=check.derivative,
        point=check.point,
        note=wrong.note,
    )


def report(
    ledger: Ledger, verdict: Verdict, subject: Subject, tolerance: Tolerance, budget: Budget, check: Check
) -> None:
    """Fills `check` in."""
    check.status, check.reason = verdict.status, verdict.reason
    check.entries, check.outputs, check.kinks = subject.inputs.size, subject.outputs.size, ledger.kinks
    if verdict.status == "fail":
        _report_failure(ledger, subject, tolerance, check)
    elif verdict.status == "inconclusive":
        check.message = _why_undecided(ledger, verdict, subject, tolerance, budget)
    else:
        check.resolution, check.too_small = verdict.resolution, verdict.unresolved
        against = "the slopes nearby" if ledger.is_stationary else "a typical entry"
        check.message = f"an error above {check.resolution:.1g} of {against} would have shown"
        if not (ledger.sizes.any() or ledger.is_stationary or ledger.kinks):
            check.message = f"the {check.derivative} is zero, and the function is flat here"
        check.notes += _notes(ledger, subject)


def first_report(ledger: Ledger, subject: Subject, check: Check) -> Check:
    """A failure as it stands at its first wrong entry."""
    return replace(
        check,
        status="fail",
        reason="wrong entries",
        message=f"the {check.derivative} differs from finite differences",
        mismatches=[_mismatch(each, subject, check) for each in ledger.wrong[:MOST_LISTED]],
    )


def _report_failure(ledger: Ledger, subject: Subject, tolerance: Tolerance, check: Check) -> None:
    mismatches = sorted(
        (_mismatch(each, subject, check) for each in ledger.wrong), key=_severity, reverse=True
    )
    check.mismatches, (check.wrong, check.wrong_is_estimate) = mismatches[:MOST_LISTED], _how_many(ledger)
    if ledger.nonlinearity:
        seed = "cotangent" if subject.linear.pull else "tangent"
        check.message = f"the {check.derivative} {_NONLINEARITIES[ledger.nonlinearity].format(seed=seed)}"
        check.pattern = "cotangent ignored" if ledger.nonlinearity == "ignores" else "not linear"
        return
    from adcheck.checking.patterns import describe

    check.message = f"the {check.derivative} differs from finite differences"  # should the time run out here
    check.pattern, check.message = describe(check.derivative, subject, ledger, tolerance.rtol)
    if all(each.is_beside for each in ledger.wrong):
        check.message += " beside a kink, which lies at the point or too near it to tell"
    if any(each.is_at_a_plain_kink for each in ledger.wrong):
        check.notes.append("at a kink, `expected` is the nearer of the two one-sided slopes")
    largest = max(abs(m.got - m.expected) / (abs(m.expected) or math.nan) for m in mismatches)
    if all(m.expected and math.isfinite(m.got) for m in mismatches) and largest < ADEQUATE:
        check.notes.append(
            f"the relative error is at most {largest:.1e} in these. If a solver's tolerance explains that, "
            "tighten it, or allow for it with `tolerance: {rtol: 1e-3}`"
        )


def _how_many(ledger: Ledger) -> tuple[int, bool]:
    """And whether that is an estimate, from the entries that were reached in random order."""
    unreached = int(np.count_nonzero(ledger.is_owed & np.isinf(ledger.blur)))
    if ledger.is_counted or not unreached or ledger.nonlinearity:
        return ledger.wrong_count, False
    share = ledger.wrong_count / max(len(ledger.is_owed) - unreached, ledger.wrong_count)
    return ledger.wrong_count + round(share * unreached), True


def out_of_budget(budget: Budget) -> str:
    return f"the budget of {budget} ran out"


def _why_undecided(
    ledger: Ledger, verdict: Verdict, subject: Subject, tolerance: Tolerance, budget: Budget
) -> str:
    match verdict.reason:
        case "random":
            return (
                "the function is random: two calls with the same inputs differ by up to "
                f"{ledger.scatter:.2g}. Seed its generator inside the function, or pass the random "
                "numbers in as a constant"
            )
        case "not finite":
            where = int(np.argmax(np.isnan(subject.value)))
            place = f" at output {subject.outputs.place(where)}" if len(subject.value) > 1 else ""
            return (
                f"the function's value is {subject.value[where]}{place}. Check at a point inside its domain"
            )
        case "out of budget" if ledger.is_cut_short:
            return (
                f"{out_of_budget(budget)} after every entry was measured, but before the checks around the "
                "point, such as those beside a kink, were finished. Raise `budget`"
            )
        case "out of budget":
            return (
                f"{out_of_budget(budget)} with {np.count_nonzero(ledger.is_owed):,} of "
                f"{subject.inputs.size:,} entries unchecked. Raise `budget`, or use smaller inputs"
            ) + ("" if is_double(subject.epsilon) else f". {_AGAINST}")
        case "noise" if tolerance.atol and ledger.acquitted:
            return (
                "the claim differs from finite differences by less than `atol`, which is as large as a "
                "typical entry. Lower it, or leave it out"
            )
        case "noise":
            blur = verdict.resolution or math.inf
            seen = f"an error of {blur:.0%}" if blur < 1 else "any error"
            advice = _AGAINST
            if is_double(subject.epsilon) or ledger.widened:
                advice = (
                    "Avoid terms that cancel and parts that round to fewer digits, take any large constant "
                    "out of the output, or check where the function moves more"
                )
            return (
                f"the output moves too little beside its noise: {seen} could hide in a typical entry. "
                f"{advice}"
            )
    others = f" (and {len(ledger.doubts) - 1:,} more)" if len(ledger.doubts) > 1 else ""
    doubt = _DOUBTS[verdict.reason].format(place=f"{subject.inputs.place(min(ledger.doubts))}{others}")
    if verdict.reason == "cancels" and not is_double(
        max([subject.epsilon, *map(epsilon_of, subject.dtypes)])
    ):
        doubt += ", or compute it in float64"
    # In half precision, rounding alone looks like jumps and stairs.
    is_rounding = subject.epsilon > SINGLE_EPSILON and not ledger.widened
    return f"{doubt}. That may be only the rounding of half precision. {_AGAINST}" if is_rounding else doubt


def _notes(ledger: Ledger, subject: Subject) -> list[str]:
    notes = []
    if ledger.kinks:
        count = f"{ledger.kinks:,}" if ledger.are_kinks_counted else f"up to {ledger.kinks:,}"
        notes.append(
            f"at a kink in {count} of {subject.inputs.size:,} entries: the claim lies between the "
            "one-sided slopes, and is right on either side"
        )
    if ledger.widened:
        notes.append("the reference ran in float64")
    if ledger.is_sampled:
        notes.append(
            "the entries' sizes come from a sample, so one that is far smaller than the others may be "
            "unresolved without being counted. A `vjp` or a `jacobian` shows every size"
        )
    if infinite := np.count_nonzero(np.isinf(subject.value)):
        notes.append(f"left out {infinite:,} of {len(subject.value):,} outputs, which are infinite")
    return notes
