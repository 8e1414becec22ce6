"""The whole examination of one claimed Jacobian against one function, in one precision."""

import numpy as np

from adcheck.checking.comparing import Comparer
from adcheck.checking.kinks import points_beside, wrong_together
from adcheck.checking.ledger import Ledger
from adcheck.checking.linearity import nonlinearity
from adcheck.checking.survey import Survey
from adcheck.differences.budget import Budget, OutOfBudget, Timeout
from adcheck.differences.thresholds import MOST_REPEATS, RESOLVED, SAME_FUNCTION


def inquire(comparer: Comparer, budget: Budget, nudge: float, entries: np.ndarray | None = None) -> Ledger:
    """Examines `entries`, or all of them. `nudge` is the rounding of the precision that the user runs."""
    probe = comparer.probe
    survey = Survey(comparer, np.arange(len(probe.point)) if entries is None else entries, nudge)
    ledger, finished = survey.ledger, False
    try:
        if probe.repeat(1) and _is_too_random(survey, probe.magnitude.max()):
            raise OutOfBudget
        ledger.nonlinearity, shown_by = nonlinearity(comparer, nudge)
        if ledger.nonlinearity:
            ledger.convict(shown_by)
            return ledger
        _run(survey, budget)
        # A function that is only sometimes random may have repeated itself once by chance.
        if probe.saw_roughness and probe.repeat(min(budget.calls // 4, MOST_REPEATS)):
            return inquire(comparer, budget, nudge, entries)
        if survey.kinks and not (ledger.wrong or ledger.doubts):
            _check_kinks(survey, budget, nudge)
        finished = not _is_too_random(survey)
    except OutOfBudget:
        pass
    if not (finished or ledger.wrong or ledger.is_owed.any()):
        ledger.is_owed[:] = True
    ledger.scatter = probe.scatter
    ledger.scales = probe.magnitude + comparer.moves + probe.noise
    return ledger


def _is_too_random(survey: Survey, scale: float = 0.0) -> bool:
    """Very long steps might measure a slope through it, but not the one at the point."""
    probe = survey.probe
    rounding = SAME_FUNCTION * probe.epsilon * probe.magnitude.max()
    return probe.scatter > RESOLVED * max(survey.ledger.effects.max(), scale) + rounding


def _run(survey: Survey, budget: Budget) -> None:
    """Convicts first, and then lists more wrong entries only while that is cheap."""
    ledger = survey.ledger
    try:
        while survey.has_work():
            survey.advance()
            if ledger.wrong or survey.not_finite:
                budget.wind_down()
    except Timeout as timeout:
        if not (ledger.wrong or survey.not_finite):
            raise
        budget.close(timeout)  # it costs the rest of the list, and the failure stays proved
    except OutOfBudget:
        if not (ledger.wrong or survey.not_finite):
            raise
    finally:
        # One infinite slope makes NaN of the products around it, and those are no faults of their own.
        if "unbounded" not in ledger.doubts.values():
            ledger.convict(survey.not_finite)


def _check_kinks(survey: Survey, budget: Budget, nudge: float) -> None:
    """A claim can be valid at a kink and wrong on either side of it, or when tied entries move together."""
    comparer, ledger = survey.comparer, survey.ledger
    entries, points = points_beside(comparer, survey.kinks)
    beside = [moved for point in points if (moved := comparer.at(point))]
    for moved in beside:
        again = Survey(moved, entries, nudge)
        _run(again, budget)
        if again.ledger.wrong:
            place = moved.probe.point
            notes = (
                f"beside the kink, where this entry is {place[each.entry]:.9g}" for each in again.ledger.wrong
            )
            return ledger.convict(
                [each._replace(note=note) for each, note in zip(again.ledger.wrong, notes, strict=True)]
            )
    ledger.convict(wrong_together(comparer, survey.kinks, beside))
    ledger.kinks = _count_kinks(survey, beside)


def _count_kinks(survey: Survey, beside: list[Comparer]) -> int:
    """In a group that has a kink, the entries that do are those whose claim differs on the two sides."""
    count = 0
    for kink in survey.kinks:
        turning = np.ones(len(kink.direction), bool)
        if len(turning) > 1 and len(beside) == 2 and not survey.claim.is_sampled:
            ahead, behind = (each.claim.signature()[kink.entries] for each in beside)
            turns = np.abs(ahead - behind) * np.abs(kink.direction)
            turning = turns > RESOLVED * 10 * turns.max()
        count += max(int(np.count_nonzero(turning)), 1)
    return count
