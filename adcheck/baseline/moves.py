"""How one check differs from its record, beyond its status. Each finding is a regression."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from adcheck.baseline.arguments import same_inputs
from adcheck.baseline.bounds import narrowed
from adcheck.baseline.constants import constant_changes
from adcheck.baseline.coverage import lost_code, lost_coverage, reaches_more
from adcheck.baseline.file import Record, Severity
from adcheck.baseline.findings import finding_changes, reports_another_finding
from adcheck.baseline.forms import layout_changes, new_overwrites, output_changes
from adcheck.baseline.identity import lost
from adcheck.baseline.integers import integer_difference, text_difference
from adcheck.baseline.jacobians import checksums_differ, drift
from adcheck.baseline.ordering import are_in_order, relabelled
from adcheck.baseline.pins import is_mended_in_part, pin_changes
from adcheck.baseline.raising import error_change
from adcheck.baseline.readings import difference
from adcheck.baseline.records import FAILING, PASSING
from adcheck.fingerprint import WITH_CONTAINERS, Fingerprint, Readings, Survey
from adcheck.options import SECOND_ORDER

# A known failure's error must grow this many times, and a count that is not exact must double and gain
# this many, so that noise in a measurement is never enough.
_MUCH_WORSE = 3
_A_FEW = 2
_PARTS = (
    "value",
    "gradient",
    "inputs",
    "integers",
    "auxiliary",
    "is_half",
    "bits",
    "trials",
    "zeros",
    "raised",
    "outside",
    "survey",
    "pins",
    "option_extras",
    "reach",
    "authors",
)
_EXPECTATIONS = ("unexpected value", "rule did not run", "did not raise")


def moves(old: Record, new: Record, if_renamed: str = "") -> Iterator[str]:
    """`if_renamed` is a hint for an argument that may differ only because it has another name."""
    at = f" at point {new.point}" if new.point else ""
    name, was, now = f"the {new.derivative}{at}", old.fingerprint, new.fingerprint
    if old.error and new.error and old.backend == new.backend and (how := error_change(old.error, new.error)):
        yield f"the known error{at} is another one: {how}"
    if was is None:
        return
    if now is None or (was.value and not now.value):
        if new.status not in ("error", "skipped") or old.status == "error":  # else its status says so
            yield f"the value{at} can no longer be measured, or differs from run to run"
        return
    if was.inputs and not same_inputs(was.inputs, now.inputs):
        hint = if_renamed if was.inputs.keys() == now.inputs.keys() else ""
        yield f"the inputs{at} are not the recorded ones, so its numbers cannot be compared{hint}"
        return
    if now.former and was.edition < WITH_CONTAINERS:
        now = replace(now, integers=now.former.integers, types=now.former.types)
    if was.constants != now.constants:
        yield from dict.fromkeys(constant_changes(was, now, at, if_renamed))
    if was.edition:
        yield from layout_changes(was, now, at)
    if not are_in_order(was.names, now.names) and not _is_listed_by_name(was, now):
        yield (
            f"the inputs or outputs{at} come in another order, so its numbers can be compared only if "
            "`adcheck run` is given this baseline"
        )
        return
    was = _under_new_names(was, now, new.derivative)
    old = replace(old, fingerprint=was)
    both_pass = old.status in PASSING and new.status in PASSING
    is_mended = old.status == "inconclusive" and new.status in PASSING
    if was.shapes and now.shapes and was.shapes != now.shapes:
        yield f"the value{at} had the shape {was.shapes}, and has {now.shapes}"
    elif was.value and (how := difference(was.value, now.value, is_half=was.is_half)):
        yield f"the value{at} moved: {how}"
    elif _is_unrefuted(old) and _is_unrefuted(new) and not is_mended:
        if how := _derivative_move(was, now, new.derivative):
            yield f"{name} moved: {how}" if now.gradient else f"{name} can no longer be measured"
        elif was.matrix and not now.matrix and (old.backend, was.form) == (new.backend, now.form):
            yield (
                f"{name} was not taken whole, so its small entries can be compared only if "
                "`adcheck run` is given this baseline"
            )
    elif not _worsening(old, new) and (how := _move_of_a_failure(old, new)):
        yield f"{name} is a known failure, but its numbers moved: {how}"
    if how := _move_outside(old, new):
        yield f"{name} moved where no check compares it, as outside a `structure`: {how}"
    if _has_another_form(old, new):
        yield f"{name} came as {was.returned}, and comes as {now.returned}"
    yield from new_overwrites(was, now, name)
    if was.value:
        yield from _other_outputs(was, now, at)
    if was.value and was.edition:
        yield from output_changes(was, now, at)
    yield from _option_moves(was, now)
    if was.survey and old.backend == new.backend:
        if now.survey:
            yield from finding_changes(was.survey, now.survey)
        elif new.status in FAILING and old.status in FAILING:
            yield f"{name} failed only in a search, and now fails at the given point"
    if was.pins and now.pins and old.backend == new.backend:
        changes = pin_changes(was.pins, now.pins, is_half=was.is_half)
        yield from (f"beside its known failure, {name} {how}" for how in changes)
    if how := _worsening(old, new):
        yield f"the known failure of {name} got worse: {how}"
    if was.raised and now.raised and lost(was.raised, now.raised):
        before, after = was.raised[0].name, now.raised[0].name
        yield f'the expected error{at} is another one: it was "{before}" and is "{after}"'
    # A known failure is not mended by leaving its code out.
    if old.backend == new.backend and (new.status in PASSING or (old.status not in PASSING and now.gradient)):
        yield from (f"{name} {how}" for how in lost_code(was, now))
    if old.backend == new.backend and (both_pass or was.survey or was.pins):
        yield from (f"{name} {how}" for how in lost_coverage(was, now))
    # Format 1, which has no inputs, has no count either.
    if (
        old.backend == new.backend
        and both_pass
        and was.inputs
        and _are_many_more(now.unresolved, was.unresolved)
    ):
        yield f"{name} leaves {now.unresolved:,} entries unresolved, where it left {was.unresolved:,}"


def gained(old: Record, new: Record) -> bool:
    """Whether there is now more to watch, or a sharper way to watch it."""
    was, now = old.fingerprint or Fingerprint(), new.fingerprint or Fingerprint()
    if any(getattr(now, part) and not getattr(was, part) for part in _PARTS):
        return True
    return (
        now.rtol < was.rtol
        or bool(new.error and not old.error)
        or (now.container, now.options.keys()) != (was.container, was.options.keys())
        or bool(was.survey and now.survey and _is_further(was.survey, now.survey))
        or bool(was.pins and now.pins and is_mended_in_part(was.pins, now.pins, is_half=was.is_half))
        or reaches_more(was, now)
        or len(now.texts) > len(was.texts)
        or now.edition > was.edition
        or len(now.custom) > len(was.custom)
        or now.is_automatic < was.is_automatic
        or len(now.trusted) < len(was.trusted)
        or (now.overwrites, now.claim_overwrites, now.returned)
        != (was.overwrites, was.claim_overwrites, was.returned)
        or bool(now.bounds and (not was.bounds or any(narrowed(now.bounds, was.bounds))))
        or now.constants.keys() != was.constants.keys()
        or bool(set(was.refused) - set(now.refused))
        or _are_many_more(was.unresolved, now.unresolved)
        or (now.tuples, now.types, now.layouts) != (was.tuples, was.types, was.layouts)
        or bool(_worsening(new, old))
        or bool(old.severity and new.severity and _has_improved(old.severity, new.severity))
    )


def _is_further(was: Survey, now: Survey) -> bool:
    """A trial that was mended is recorded, so that its return is seen."""
    return now.is_cut_short < was.is_cut_short or not (
        now.is_cut_short or was.failing.keys() <= now.failing.keys()
    )


def _under_new_names(was: Fingerprint, now: Fingerprint, derivative: str) -> Fingerprint:
    if was.names == now.names:
        return was
    rows = "inputs" if derivative in SECOND_ORDER else "value"
    return replace(
        was,
        gradient=relabelled(was.gradient, was.names, now.names, rows, "inputs"),
        **{
            part: relabelled(getattr(was, part), was.names, now.names, part)
            for part in ("value", "auxiliary", "objects")
        },
    )


def _is_listed_by_name(was: Fingerprint, now: Fingerprint) -> bool:
    """Then no order matters."""
    labels = {*was.value, *was.gradient, *was.auxiliary, *was.objects}
    is_summed = was.checksums or "entries" in labels or "entries" in was.outside
    return not is_summed and labels == {*now.value, *now.gradient, *now.auxiliary, *now.objects}


def _other_outputs(was: Fingerprint, now: Fingerprint, at: str) -> Iterator[str]:
    """A first one is a change too, unless the record is from before they were looked for."""
    floats = partial(difference, is_half=was.is_half)
    for before, after, compare, words in (
        (was.integers, now.integers, integer_difference, f"the discrete outputs{at} changed"),
        (
            was.auxiliary,
            now.auxiliary,
            floats,
            f"the outputs{at} that are marked as not differentiable moved",
        ),
        (was.choices, now.choices, integer_difference, f"a returned object{at} changed"),
        (was.texts, now.texts, text_difference, f"the texts{at} changed"),
        (was.sparse, now.sparse if was.sparse else {}, floats, f"a sparse output{at} moved"),
        (was.objects, now.objects, floats, f"a returned object{at} changed"),
    ):
        if (before or was.edition) and (how := compare(before, after)):
            yield f"{words}: {how}"


def _option_moves(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    for label, readings in was.options.items():
        if label not in now.options:
            yield f"the value for {label} is no longer measured"
        elif how := difference(readings, now.options[label], is_half=was.is_half):
            yield f"the value for {label} moved: {how}"
        elif extras := was.option_extras.get(label):
            then = replace(extras, is_half=was.is_half)
            yield from _other_outputs(then, now.option_extras.get(label, Fingerprint()), f" for {label}")


def _move_outside(old: Record, new: Record) -> str:
    """Where the compared entries moved or were mended, that is the news."""
    was, now = old.fingerprint, new.fingerprint
    if not (was and now and was.outside and now.gradient) or (old.status in PASSING) != (
        new.status in PASSING
    ):
        return ""
    if _derivative_move(was, now, new.derivative) or (old.backend != new.backend and not now.outside):
        return ""
    if not now.outside:
        return "it can no longer be measured there"
    return difference(was.outside, now.outside, is_half=was.is_half)


def _has_another_form(old: Record, new: Record) -> bool:
    """One that did not fit has to change to be mended."""
    was, now = old.fingerprint, new.fingerprint
    if not (was and now and was.returned and now.returned) or was.returned == now.returned:
        return False
    return bool(was.gradient and now.gradient and not (was.misfit or now.misfit))


def _move_of_a_failure(old: Record, new: Record) -> str:
    """A verdict of "wrong" vouches for no entry. Only those recorded as wrong may move, towards the truth."""
    was, now = old.fingerprint, new.fingerprint
    # Forward mode runs other rules than the modes that it may stand in for.
    if not (was and now and old.severity and new.severity) or (old.backend == "forward") != (
        new.backend == "forward"
    ):
        return ""
    if was.survey:  # the given point passed, and the wrong entries are another's
        return _derivative_move(was, now, new.derivative)
    if was.misfit:
        return difference(was.misfit, now.misfit, is_half=was.is_half)
    for label, (number, slack) in was.errors.items():
        if label in now.errors and abs(now.errors[label][0] - number) > slack:
            return f"{label} was {number:.3g} and is {now.errors[label][0]:.3g}"
    if not (how := _derivative_move(was, now, new.derivative)):
        return ""
    if strayed := _straying(old.severity, new.severity):
        return strayed
    # An entry that the check no longer names is right, provided that it has named them all.
    is_named = bool(new.severity.at) and len(new.severity.claims) == len(new.severity.at)
    wrong = set(old.severity.claims if is_named else ())
    if was.checksums:  # of a scalar's gradient, the check itself has named every wrong entry
        is_gradient = len(was.value) == 1 and new.derivative not in SECOND_ORDER
        return "" if is_gradient and wrong and wrong.issuperset(new.severity.at) else how
    before, after = (
        {key: pair for key, pair in each.gradient.items() if key not in wrong} for each in (was, now)
    )
    return difference(before, after, is_half=was.is_half)


def _straying(was: Severity, now: Severity) -> str:
    """A wrong entry that is no longer between what was claimed and the truth."""
    for label, (claimed, truth, slack) in was.claims.items():
        number = now.claims[label][0] if label in now.claims else truth
        if not min(claimed, truth) - slack <= number <= max(claimed, truth) + slack:
            return f"{label} was {claimed:.6g} and is {number:.6g}, where the truth is {truth:.6g}"
    return ""


def _has_improved(was: Severity, now: Severity) -> bool:
    """Then an update records it, so that a return to the old error is seen."""
    return bool(now.claims) and (not was.claims or bool(_straying(now, was)))


def _is_unrefuted(record: Record) -> bool:
    """A check may fail for an expectation alone."""
    if record.status in FAILING:
        return bool(record.severity and record.severity.reason in _EXPECTATIONS)
    return record.status in (*PASSING, "inconclusive")


def _derivative_move(was: Fingerprint, now: Fingerprint, derivative: str) -> str:
    if not was.gradient:
        return ""
    sums = (was.checksums, now.checksums) if was.checksums and now.checksums else None
    is_rounded_otherwise = was.bits != now.bits
    spread = drift(*sums, is_certain=is_rounded_otherwise) if sums else 0.0
    faint = min(filter(None, (was.faint, now.faint)), default=0.0) if is_rounded_otherwise else 0.0
    pairs = [(was.gradient, now.gradient)] if not sums or was.form == now.form else []
    before, after = _whole(was, derivative), _whole(now, derivative)
    pairs += [(before, after)] if before and after else []
    how = next(filter(None, (difference(*pair, spread, faint, is_half=was.is_half) for pair in pairs)), "")
    return how or ("in at least one entry" if sums and checksums_differ(*sums) else "")


def _whole(found: Fingerprint, derivative: str) -> Readings:
    """The readings that are of every entry, row by row, and so the same in any mode."""
    is_scalar, is_first = len(found.value) == 1, derivative not in SECOND_ORDER
    is_whole = {"rows": is_first or is_scalar, "columns": is_first and is_scalar}.get(found.form)
    # Format 1 has no checksums, and does not say its form.
    return found.matrix or (found.gradient if is_whole and found.checksums else {})


def _worsening(old: Record, new: Record) -> str:
    was, now = old.severity, new.severity
    if not (was and now and old.fingerprint and new.fingerprint):
        return ""
    if reports_another_finding(old.fingerprint, new.fingerprint):
        return ""
    if was.reason != now.reason:
        return f"it failed for `{was.reason}`, and now for `{now.reason}`"
    # How many wrong entries are found depends on the clock, so for the same claim a count is no evidence.
    is_same_claim = bool(old.fingerprint.gradient) and not _derivative_move(
        old.fingerprint, new.fingerprint, new.derivative
    )
    if is_same_claim and was.is_estimate:
        return ""
    if now.relative > _MUCH_WORSE * was.relative:
        return f"its largest relative error was {was.relative:.2g} and is {now.relative:.2g}"
    if now.absolute > _MUCH_WORSE * was.absolute:
        return f"its largest error was {was.absolute:.2g} and is {now.absolute:.2g}"
    if is_same_claim:
        return ""
    is_exact = old.backend == new.backend and not (was.is_estimate or now.is_estimate)
    if now.wrong > was.wrong if is_exact else _are_many_more(now.wrong, was.wrong):
        return f"{now.wrong:,} entries are wrong, where {was.wrong:,} {'was' if was.wrong == 1 else 'were'}"
    if is_exact and was.at and (not now.at or not set(now.at) <= set(was.at)):
        return f"it was wrong only in {', '.join(was.at)}"
    return ""


def _are_many_more(now: int, was: int) -> bool:
    return now > 2 * was + _A_FEW
