"""All the trials at which a search fails. It reports the first, behind which a new one would hide."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from adcheck.backends import open_backend
from adcheck.baseline.arguments import agree, reading_of
from adcheck.baseline.nudging import rounding_noise
from adcheck.baseline.pins import broken_conditions, go_past_failures, products_of, try_conditions
from adcheck.baseline.readings import SAFETY, fixed_weights, rounded
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Finding, Fingerprint, Reach, Survey
from adcheck.problem import Problem
from adcheck.results import Check

if TYPE_CHECKING:
    from adcheck.searching.space import Trial
    from adcheck.searching.trials import Outcome

# Of a wrong claim, in a mean of logarithms. Trials are at extreme values, where few digits are steady.
_SHARE = 0.01
_FLOOR = 1e-6  # of its largest entry
_LARGE = 0.6  # and an entry of this share may be the largest on another machine


def survey_of(
    problem: Problem, checks: Sequence[Check], derivative: str, deadline: float
) -> tuple[Survey, dict[str, int], Reach | None]:
    """With the search's `taken` and `reach`. `checks` are those of one backend at the given point."""
    from adcheck.searching.search import search_to_the_end
    from adcheck.searching.space import words_of

    survey, undecided = Survey(is_cut_short=True), []
    counts: Counter[str] = Counter()
    # Renaming an argument is free. "a" may be one, and is the article in "has a zero".
    places = {each.name: place for place, each in enumerate(problem.arguments)}

    def note(trial: "Trial", outcome: "Outcome") -> None:
        words, check, varied = re.sub(r" at 0x\w+", "", words_of(trial)), outcome.check, outcome.problem
        text = re.sub(r"(?<!has )(?<!is )\b\w+", lambda word: str(places.get(word[0], word[0])), words)
        counts[text] += 1
        key = f"{zlib.crc32(f'{text}{counts[text]}'.encode(errors='replace')) >> 8:06x}"
        if check and varied:
            survey.failing[key] = _finding(words, check, varied, any(each.is_special for each in trial))
        elif outcome.status == "undecided":
            undecided.append(key)

    taken: dict[str, int] = {}
    reach = None
    with suppress(Exception):  # if a baseline has the rest, it will miss it
        taken, reach, survey.is_cut_short = search_to_the_end(problem, checks, derivative, note, deadline)
    survey.undecided = " ".join(undecided)
    return survey, taken, reach


def finding_changes(was: Survey, now: Survey) -> Iterator[str]:
    if now.is_cut_short and not was.is_cut_short:
        yield "its search no longer gets through the trials after its known failure"
    known = {*was.failing, *was.undecided.split()}
    if (new := [each for key, each in now.failing.items() if key not in known]) and not was.is_cut_short:
        others = f", and in {len(new) - 1:,} more" if len(new) > 1 else ""
        yield f"beside its known failure, it now fails when {new[0].words}{others}"
    for key, before in was.failing.items():
        after = now.failing.get(key)
        # Some values come from the numbers in the code, or are drawn by a name.
        if after and agree(before.inputs, after.inputs) and not _is_alike(before, after):
            yield f"its known failure when {after.words} has other numbers, or another reason"
            break


def reports_another_finding(was: Fingerprint, now: Fingerprint) -> bool:
    """Then the two checks' errors are of different points."""
    return bool(was.survey and now.survey and list(was.survey.failing)[:1] != list(now.survey.failing)[:1])


def _is_alike(was: Finding, now: Finding) -> bool:
    return was.reason == now.reason and set(now.broken) <= set(was.broken) and agree(was.claim, now.claim)


def _finding(words: str, check: Check, problem: Problem, is_special: bool) -> Finding:
    found = Finding(words, check.reason)
    with suppress(Exception):  # the failure may be that it raises
        backend = open_backend(check.backend, problem)
        go_past_failures(backend)
        with backend.session():
            first = FirstOrder(backend, Layout(backend.inputs))
            found.inputs = reading_of(block.base for block in first.inputs.blocks)
            if not is_special:
                try_conditions(backend, check.derivative)
            found.claim = claim_reading(first, check.derivative)
            found.broken = [] if is_special else broken_conditions(first)
    return found


def claim_reading(
    first: FirstOrder, derivative: str, share: float = _SHARE, faintest: float = _FLOOR, usual: float = 1e-280
) -> tuple[float, float]:
    """One number for its products, in which each entry counts by its sign and its relative change.

    Entries fade out under the share `faintest` of the largest, or of `usual` if that is larger.
    """
    products = products_of(first, derivative)

    def taken(point: Vector, _: float = 1.0) -> Vector:
        return np.concatenate([each.at(point) for each in products])

    found = taken(first.inputs.point)
    noise = np.nan_to_num(rounding_noise(found, taken, first.inputs, first.coarsest))
    floor = faintest * np.abs(found).max(initial=max(usual, 1e-280), where=np.isfinite(found))
    # The floor follows the largest entry, so a factor on all of them shows only in the floor itself.
    terms = np.nan_to_num(np.arcsinh(found / floor), nan=31, posinf=37, neginf=-41)
    blur = np.minimum(SAFETY * noise / np.hypot(np.nan_to_num(found), floor), 30)
    weights = np.abs(fixed_weights(len(found)))
    total = terms @ weights / weights.sum() + np.log(floor)
    is_large = np.abs(terms) > np.arcsinh(_LARGE / faintest)
    return rounded(total, share + 2 * blur.mean() + np.max(blur, initial=0, where=is_large))
