"""The whole examination of one claimed Jacobian against one function, in one precision."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adcheck.checking.comparing import Comparer
from adcheck.checking.kinks import count_kinks, find_tangle, points_beside
from adcheck.checking.ledger import Ledger
from adcheck.checking.linearity import nonlinearity, varies
from adcheck.checking.other_precision import OtherPrecision
from adcheck.checking.survey import Survey
from adcheck.checking.ties import check_together
from adcheck.differences.budget import Budget, OutOfBudget, Timeout
from adcheck.differences.thresholds import COARSE, MOST_REPEATS, RESOLVED


class Watcher(NamedTuple):
    """Is told of each ledger as it is opened, and again as soon as it proves a failure."""

    opened: Callable[[Ledger], None] = lambda ledger: None
    proved: Callable[[Ledger], None] = lambda ledger: None


def inquire(
    comparer: Comparer,
    budget: Budget,
    watcher: Watcher,
    entries: np.ndarray | None = None,
    other: OtherPrecision | None = None,
) -> Ledger:
    """Examines `entries`, or all of them."""
    probe = comparer.probe
    survey = Survey(comparer, np.arange(len(probe.point)) if entries is None else entries, other)
    ledger = survey.ledger
    watcher.opened(ledger)
    try:
        kind, shown_by = nonlinearity(comparer)
        # The claim of a function that is wholly random varies too, and that is no fault of the claim.
        probe.repeat(MOST_REPEATS if kind else 0)
        if kind and not _is_wholly_random(survey):
            ledger.nonlinearity = kind
            ledger.convict(shown_by)
            return ledger
        _run(survey, budget, watcher)
        # One that is only sometimes random may have repeated itself once by chance.
        if probe.saw_roughness and probe.repeat(min(budget.calls // 4, MOST_REPEATS)):
            return inquire(comparer, budget, watcher, entries, other)
        # A random claim scatters as one does that cancels.
        scattered = (
            [each.entry for each in ledger.wrong if each.cancels] if ledger.wrong else ledger.acquitted
        )
        if scattered and not probe.scatter and varies(comparer, scattered):
            ledger.wrong.clear()
            ledger.nonlinearity = "varies"
        is_settled = ledger.wrong or ledger.doubts or ledger.is_owed.any() or probe.scatter
        if entries is None and not is_settled and (entry := survey.treads.find_rounded(ledger)) is not None:
            ledger.doubts[entry] = "lost digits"
        is_defined = set(ledger.doubts.values()) <= {"unsteady"}
        if (
            (survey.kinks or survey.may_be_tangled)
            and is_defined
            and not (ledger.wrong or ledger.is_owed.any())
        ):
            _check_kinks(survey, budget)
    except OutOfBudget:
        if not (ledger.wrong or ledger.is_owed.any()):
            ledger.is_owed[:], ledger.is_cut_short = True, True
    # Very long steps might measure a slope through much scatter, but not the slope at the point.
    rounding = COARSE * probe.epsilon * probe.magnitude.max()
    ledger.scatter = probe.scatter * (probe.scatter > rounding)  # threads and alignment move the last bits
    ledger.is_random = probe.scatter > RESOLVED * ledger.effects.max() + rounding
    ledger.scales = probe.magnitude + comparer.moves + probe.noise
    return ledger


def _is_wholly_random(survey: Survey) -> bool:
    probe = survey.probe
    return bool(probe.scatter) and probe.scatter > RESOLVED * max(
        survey.ledger.effects.max(), probe.magnitude.max()
    )


def _run(survey: Survey, budget: Budget, watcher: Watcher) -> None:
    """Convicts first, and then lists more wrong entries only while that is cheap."""
    try:
        while survey.has_work() and not _is_wholly_random(survey):
            was_proved = bool(survey.ledger.wrong)
            survey.advance()
            if survey.ledger.wrong and not was_proved:
                watcher.proved(survey.ledger)
            if survey.has_convicted:
                budget.wind_down()
    except (OutOfBudget, Timeout) as end:
        if not survey.has_convicted:
            raise
        budget.close(end)  # that costs the rest of the list, and the failure stays proved
    # One infinite slope makes NaN of the products around it, and those are no faults of their own.
    if "unbounded" not in survey.ledger.doubts.values():
        survey.ledger.convict(survey.not_finite)


def _check_kinks(survey: Survey, budget: Budget) -> None:
    """A claim can be valid at a kink and wrong on either side of it, or when tied entries move together."""
    comparer, ledger = survey.comparer, survey.ledger
    # Once gaps are excused without a hearing, any group may be off.
    is_strict = not (survey.accuser.is_inexact or survey.accuser.residue)
    tangle = (
        find_tangle(comparer, survey.kinks, ledger.acquitted) if survey.may_be_tangled and is_strict else None
    )
    if not (tangle or survey.kinks):
        return
    entries, points = points_beside(comparer, [*filter(None, [tangle]), *survey.kinks])
    beside = [moved for point in points if (moved := comparer.at(point))]
    for moved in beside:
        again = Survey(moved, entries, survey.treads.other, asks_for_matrix=False)
        _run(again, budget, Watcher())
        for each in again.ledger.wrong:
            note = f"beside the kink, where this entry is {moved.probe.point[each.entry]:.9g}"
            ledger.wrong.append(each._replace(note=note, is_beside=True))
        if ledger.wrong:
            ledger.wrong_count = again.ledger.wrong_count
            return
    check_together(comparer, survey.kinks, tangle, ledger)
    if survey.kinks:
        ledger.kinks, ledger.are_kinks_counted = count_kinks(survey.kinks, beside)
