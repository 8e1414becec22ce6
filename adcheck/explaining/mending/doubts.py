"""What is left against an edit that passes, once no better one is found."""

import ast
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.accounting import rescalings
from adcheck.explaining.mending.functions import Candidate
from adcheck.explaining.mending.generalising import generalised
from adcheck.explaining.mending.judge import Judge
from adcheck.explaining.mending.refining import Passed
from adcheck.explaining.mending.variations import Variation

_DOUBTS_NAMED = 3


class Doubts(NamedTuple):
    objection: str = ""  # why it may be right for this data only. It is then not offered.
    fails_with: tuple[str, ...] = ()
    remark: str = ""


def either(doubts: Iterable[object]) -> str:
    return " or ".join(list(dict.fromkeys(map(str, doubts)))[:_DOUBTS_NAMED])


def unaccounted(edit: Candidate, judge: Judge) -> str:
    """Why a number in the edit may stand for something that the source does not show, if it may."""
    for what, factor in _equal_counts(edit, judge):
        if not judge.accounts.gives(factor):
            return f"its factor may stand for {what}, which could not be varied"
    numbers = judge.accounts.unaccounted(edit)
    return f"nothing in the function's source accounts for its {either(numbers)}" if numbers else ""


def coincidence(edit: Candidate, judge: Judge) -> str:
    """For an edit whose factor the source accounts for."""
    counts = [what for what, _ in _equal_counts(edit, judge)]
    return f"Its factor also fits {either(counts)}, which could not be varied." if counts else ""


def _equal_counts(edit: Candidate, judge: Judge) -> Iterator[tuple[str, Fraction]]:
    """Each as the factor that it would be in the edit."""
    for factor in (each for each in rescalings(edit) if each != 1):
        for what, count in judge.fixed_counts(factor).items():
            yield what, Fraction(count) ** (1 if factor.numerator % count == 0 else -1)


def doubts_about(passed: Passed, judge: Judge) -> Doubts:
    edit = passed.edit
    codes = judge.sandbox.compiled(edit.changes) or {}
    failed = [judge.extensions[at] for at in sorted(passed.shortfalls)]
    unconfirmed = judge.unconfirmed(codes)
    twin = (
        judge.twin(codes) if unconfirmed or any(each.data or not each.is_a_value for each in failed) else ""
    )
    suspect = [each.what for each in unconfirmed if _may_stand_in(edit, each, twin)]
    if suspect := suspect + judge.unvaried(edit):
        return Doubts(f"it could not be confirmed with {either(suspect)}")
    if objection := unaccounted(edit, judge):
        return Doubts(objection)
    relevant = [each for each in failed if each.what and _bears_on(edit, each)]
    # With a twin, a right derivative fails with other data too.
    excused = [each.what for each in relevant if twin and each.data]
    fails_with = tuple(dict.fromkeys(each.what for each in relevant if each.what not in excused))
    if not excused or edit.keeps_its_operands:
        return Doubts(fails_with=fails_with)
    why = f"only the derivative reads {twin}, which may have to change along with that"
    return Doubts(fails_with=fails_with, remark=f"It was not confirmed with {either(excused)}, since {why}.")


def _may_stand_in(edit: Candidate, variation: Variation, twin: str) -> bool:
    """For data that it fails with other values of. Without a twin, nothing else explains the failure."""
    if variation.data == "opaque":
        return _spells_out(edit, twin.strip("`").rpartition(".")[2]) if twin else edit.may_freeze_data
    if twin:
        return variation.data == "round" and edit.may_freeze_a_number
    return not (edit.keeps_its_operands if variation.data == "labels" else edit.only_turns_a_sign)


def _spells_out(edit: Candidate, twin: str) -> bool:
    """Whether it calls another function where the twin is at hand, as `cos(z)` for `slope(z)`."""
    callees = (syntax.callee_name(node) for each in edit.changes for node in each.function.nodes)
    return bool(edit.new_callees - {twin}) and twin in callees


def _bears_on(edit: Candidate, variation: Variation) -> bool:
    """A derivative is written for its activation, its labels, its number of axes and its symmetric matrix.

    That it fails for others is news only where the edit says something about them.
    """
    if variation.is_a_value:
        return variation.data not in ("opaque", "labels")
    reads_a_shape = edit.adds_a_size or any(generalised(edit))
    return reads_a_shape or (variation.data is not None and _adds_a_factor(edit))


def _adds_a_factor(edit: Candidate) -> bool:
    """As in `2 * K` for `K + K.T`."""

    def factors(tree: ast.AST) -> list[float]:
        exponents = [each.right for each in ast.walk(tree) if syntax.is_operation(each, ast.Pow)]  # type: ignore[attr-defined]
        within = {id(node) for each in exponents for node in ast.walk(each)}
        return sorted(
            abs(syntax.number_in(each) or 0)
            for each in ast.walk(tree)
            if isinstance(each, ast.Constant) and id(each) not in within
        )

    statements = ((each.function.statement_of(each.old), each) for each in edit.changes)
    return any(
        factors(old) != factors(syntax.substituted(old, each.old, each.new)) for old, each in statements
    )
