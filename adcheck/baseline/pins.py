"""What a check did not get to, since it ends at its first failure.

Each such part is taken on its own. A condition needs no truth, so it is tested. A product cannot be held to
the truth by a baseline that knows it to be wrong, so its own numbers are pinned.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from adcheck.backends import registry
from adcheck.backends.base import Backend, nothing
from adcheck.baseline.claims import claim_of, take_a_product
from adcheck.baseline.derivatives import watched_rtol
from adcheck.baseline.nudging import rounding_noise, single_precision_noise
from adcheck.baseline.readings import Precision, difference, fixed_weights, readings_of
from adcheck.checking.claim import LinearMap
from adcheck.checking.examination import Examiner, tolerance_for
from adcheck.checking.layout import Layout
from adcheck.checking.second_order import on_vectors, second_order
from adcheck.checking.subject import FirstOrder, Subject
from adcheck.differences.budget import Budget, OutOfBudget
from adcheck.differences.noise import suspected_epsilon
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Pins, Readings
from adcheck.options import SECOND_ORDER
from adcheck.precision import SINGLE_EPSILON, epsilon_of, is_double
from adcheck_engine.extend import Audit, auditing

_PRODUCTS = {"pull": "its product with a cotangent", "push": "its product with a tangent"}
_THROUGH = "the backward's slope in its cotangent"
# Powers of two, which round nothing. Half precision has no range for the last two.
_SEEDS = {"negated": -1.0, "large": 2.0**24, "small": 2.0**-24}
_DISTINCT = 0.01  # of the largest entry
_LATER = (0.7, 0.1)  # each input's factor in a later call: the middle, and how far it varies


class Product(NamedTuple):
    kind: str  # "pull" or "push"
    seeded: Layout
    linearize: Callable[[Vector], LinearMap]

    def at(self, point: Vector, _: float = 1.0, *, scale: float = 1.0) -> Vector:
        seed = self.seeded.rounded(fixed_weights(self.seeded.size).copy(), slice(None))
        found: Vector = getattr(self.linearize(point), self.kind)(scale * seed)
        return found


def go_past_failures(backend: Backend) -> None:
    backend.is_lenient = backend.breaches.are_collected = True


def products_of(first: FirstOrder, derivative: str) -> list[Product]:
    """Both where they are separate code, as an operator's are, and else one."""
    inputs, backend = first.inputs, first.backend
    if derivative not in SECOND_ORDER:
        subject = first.subject(derivative)[0]
        outputs, linear, linearize = subject.outputs, subject.linear, subject.linearize
        are_separate = subject.independent
    elif registry.get(backend.name).is_hand_written:
        seeds = [first.output.layout.tangents(np.ones(first.output.layout.size))]

        def linearize(point: Vector) -> LinearMap:
            return on_vectors(inputs, backend.linearize_again(derivative, first.values(point), seeds))

        found = backend.linearize_again(derivative, first.values(), seeds)
        outputs, linear, are_separate = inputs, on_vectors(inputs, found), found.independent
    else:
        claim = claim_of(first, derivative)
        outputs, linear, linearize, are_separate = inputs, claim.linear, claim.linearize, False
    both = (Product("pull", outputs, linearize), Product("push", inputs, linearize))
    return [each for each in both if getattr(linear, each.kind)][: 1 + are_separate]


def pins_of(first: FirstOrder, derivative: str, *, is_watched: bool) -> Pins:
    """At the given point. `is_watched` says that the fingerprint has one of the derivative's products."""
    pins, backend = Pins(), first.backend
    go_past_failures(backend)
    try_conditions(backend, derivative)
    products: dict[str, tuple[Product, str]] = {}
    with suppress(Exception):  # if a baseline has them, it will miss them
        own = products_of(first, derivative)
        _test_use(first, derivative, own)
        if len(own) > 1 or not is_watched:
            products = {_PRODUCTS[each.kind]: (each, derivative) for each in own}
    if derivative in SECOND_ORDER and backend.differentiates_cotangent and not backend.only_forward:
        with backend.breaches.of("it is differentiated in its cotangent"):
            products[_THROUGH] = products_of(first, "cotangent")[0], "cotangent"
    pins.broken = broken_conditions(first)
    for label, (product, name) in products.items():
        with suppress(Exception):  # likewise
            pins.products[label] = _readings(first, product, name)
            pins.right += [label] * _is_right(first, product, name)
    return pins


def try_conditions(backend: Backend, derivative: str) -> None:
    """Before any call at another point, whose traces in a function that keeps state would break them all."""
    with backend.breaches.of("its framework calls it"):
        backend.check_contract(derivative)


def broken_conditions(first: FirstOrder) -> list[str]:
    """Those that its backend has met so far. An input goes by its place, so that renaming is free."""
    places = {block.name: f"input {place} " for place, block in enumerate(first.inputs.blocks)}
    return sorted({places.get(name, "") + condition for name, condition in first.backend.breaches.found})


def pin_changes(was: Pins, now: Pins, *, is_half: bool) -> Iterator[str]:
    """Each follows "beside its known failure"."""
    if new := [each for each in now.broken if each not in was.broken]:
        yield f"now fails when {new[0]}{_and_more(len(new))}"
    for label, readings in was.products.items():
        if label not in now.products:
            yield f"no longer gives {label}"
        elif label not in now.right and (how := difference(readings, now.products[label], is_half=is_half)):
            yield f"has other numbers in {label}: {how}"
    if now.is_cut_short and not was.is_cut_short:
        yield "no longer gets through its search"
    if moved := [key for key in _moved_trials(was, now) if key not in now.right]:
        yield f"has other numbers when {now.words.get(moved[0], 'it is searched')}{_and_more(len(moved))}"
    for key, conditions in now.broken_in.items():
        known = [*was.broken_in.get(key, ()), *was.broken]
        if key in was.trials and (new := [each for each in conditions if each not in known]):
            yield f"now fails when {now.words.get(key, 'it is searched')} and {new[0]}"
            break


def is_mended_in_part(was: Pins, now: Pins, *, is_half: bool) -> bool:
    """Then an update records it, so that its return is seen."""
    return (
        (was.broken, was.broken_in, was.products.keys()) != (now.broken, now.broken_in, now.products.keys())
        or now.is_cut_short < was.is_cut_short
        or any(_moved_trials(was, now))
        or any(difference(was.products[each], now.products[each], is_half=is_half) for each in was.products)
    )


def _moved_trials(was: Pins, now: Pins) -> Iterator[str]:
    for key, (number, slack) in was.trials.items():
        if key in now.trials and abs(now.trials[key][0] - number) > max(slack, now.trials[key][1]):
            yield key


def _and_more(count: int) -> str:
    return f", and in {count - 1:,} more" if count > 1 else ""


def _test_use(first: FirstOrder, derivative: str, products: list[Product]) -> None:
    """What a check finds out on its way to the truth, in whatever backend."""
    point, found = first.inputs.point, first.backend.breaches.found
    with auditing(audit := Audit()), suppress(Exception):
        take_a_product(first, derivative)
    # Their words hold names, which may change.
    faults = {re.sub(r"\d+", "", message) for _, message, _ in audit.faults}
    found += [("", f"its contracts are audited (fault {number + 1})") for number in range(len(faults))]
    later = first.inputs.nearest(point * (_LATER[0] + _LATER[1] * fixed_weights(len(point))))
    for product in products:
        usual, seed = product.at(point), "cotangent" if product.kind == "pull" else "tangent"
        for words, scale in list(_SEEDS.items())[: 1 if first.coarsest > SINGLE_EPSILON else None]:
            with suppress(Exception):  # a solver may refuse such a seed
                if _gap(product.at(point, scale=scale) / scale, usual) > _DISTINCT:
                    found.append(("", f"its {seed} is {words}"))
        with suppress(Exception):  # that point may lie outside the domain
            if usual.any() and np.array_equal(product.at(later), usual):
                found.append(("", f"a later call has other inputs, and keeps {_PRODUCTS[product.kind]}"))


def _gap(got: Vector, expected: Vector) -> float:
    is_finite = np.isfinite(expected) & np.isfinite(got)
    return float(np.abs(got - expected)[is_finite].max() / np.abs(expected[is_finite]).max())


def _readings(first: FirstOrder, product: Product, derivative: str) -> Readings:
    inputs, problem = first.inputs, first.backend.problem
    dtypes = claim_of(first, derivative).dtypes
    epsilon, found = max([first.coarsest, *map(epsilon_of, dtypes)]), product.at(inputs.point)
    noise = rounding_noise(found, product.at, inputs, epsilon)
    if is_double(first.coarsest) and not is_double(
        max(epsilon, suspected_epsilon(inputs.point, first.value))
    ):
        noise = np.maximum(noise, single_precision_noise(found, product.at, inputs))
    rtol = problem.rtol or watched_rtol(first, epsilon, dtypes)
    # An entry is a sum whose terms may cancel, and each term may move by its tolerance.
    atol = problem.atol + rtol * float(np.median(np.abs(np.nan_to_num(found, posinf=0, neginf=0))))
    return readings_of(found, noise, Precision.held_to(rtol, atol, epsilon), lambda at: f"entry {at}")


def _is_right(first: FirstOrder, product: Product, derivative: str) -> bool:
    """Such a product has been mended, and so may have moved."""
    backend, problem, rng = first.backend, first.backend.problem, np.random.default_rng(0)
    if problem.against is not None or problem.reference == "none":
        return False

    def subject_of(inputs: Layout) -> Subject:
        called = FirstOrder(backend, inputs)
        make = partial(second_order, derivative, called, None, np.random.default_rng(0))
        return (make() if derivative in SECOND_ORDER else called.subject(derivative)[0]).only(product.kind)

    budget = Budget(problem.budget.calls, problem.budget.seconds)
    backend.on_call = budget.spend
    try:
        subject = subject_of(first.inputs)
        with budget.without_detail():
            examiner = Examiner(subject_of, tolerance_for(problem, subject), budget, rng)
            return examiner.examine(subject).verdict.status == "pass"
    except (Exception, OutOfBudget):
        return False
    finally:
        backend.on_call = nothing
