"""Finds a missing factor or term by solving for it, where trying each in turn would take too long.

A derivative is usually affine in each of its subexpressions. One run then shows what any multiple of the
subexpression would give, and one run for each of its entries shows what any value at all would give.
"""

import ast
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from adcheck.differences.vectors import Vector
from adcheck.explaining.mending import limits, syntax
from adcheck.explaining.mending.coefficients import Coefficient, Coefficients
from adcheck.explaining.mending.functions import Candidate
from adcheck.explaining.mending.sites import Site
from adcheck.explaining.mending.target import is_right
from adcheck.explaining.mending.terms import Term

Form = Literal["factor", "term", "replacement"]
Factors = Sequence[tuple[Term, int]]

# Secant steps for a factor inside a function such as `exp`. They converge well before this, or never.
_MOST_STEPS = 10
_FIRST_STEP = 1.05
# A mistyped literal is put right only if it comes out this short, or it would be a fit to the point.
_DIGITS_OF_A_LITERAL = 3
_MOST_MATCHES = 20_000
# How many terms are candidates, by the number of factors in a product; and for the third of three.
_MOST_FACTORS = {1: None, 2: 900, 3: 200}
_MOST_TRIPLED = 16


def suits(site: Site, form: Form) -> bool:
    """False where the same edit of the enclosing expression says the same, or where it would read badly."""
    parent, node = site.parent, site.node
    if site.is_absent:
        return form == "replacement"
    if (
        isinstance(parent, ast.Attribute | ast.Subscript)
        and parent.value is node
        and not isinstance(node, ast.BinOp)
        and getattr(parent, "attr", "") not in ("sum", "mean")
    ):
        return form == "replacement"
    if syntax.is_minus(parent):
        return form == "replacement"
    if form == "factor":
        return not syntax.is_operation(parent, ast.Mult, ast.Div) and syntax.number_in(node) != 0
    return form == "replacement" or not syntax.is_operation(parent, ast.Add, ast.Sub)


def edit_of(site: Site, form: Form, factors: Factors, coefficient: Coefficient) -> Candidate:
    ordered = [*coefficient.nodes, *((term.node, power) for term, power in factors)]
    ordered.sort(key=lambda each: each[1] < 0)
    cost = coefficient.cost + sum(
        term.cost + (0.3 if term.shape else 0.05) * (power < 0) for term, power in factors
    )
    new = site.node if form == "factor" else None
    if new is not None and site.shape:
        for term, power in coefficient.factors:
            if power == 1 and not isinstance(term.node, ast.BinOp | ast.UnaryOp):
                new = syntax.with_coefficient(new, term.node)
                ordered.remove((term.node, power))
    new = syntax.product(new, ordered, coefficient.number)
    # `a * (1 - p)` says `a - a * p` better.
    cost += 0.6 * (
        form == "term" and syntax.key(site.node) in (syntax.key(a) for a, _ in syntax.factors_of(new))
    )
    if form == "term":
        new = syntax.plus(site.node, new)
    # Of two edits that say as much, the one that keeps more of the line is the likelier repair. A line that
    # only hands a value on, as `dz = dh` does, has likelier lost something than a long one.
    size = syntax.size(site.node)
    cost += {"factor": 0.002 * size, "term": 0.2 + 0.002 * size, "replacement": 0.3 + 0.3 * size}[form]
    cost -= 0.2 * (isinstance(site.node, ast.Name) and isinstance(site.parent, ast.Assign))
    return site.edit(new, cost)


def multiple(direction: Vector, goal: Vector) -> tuple[float, float] | None:
    """The multiple of `direction` that is `goal`, with its relative error. Both are in units of slack."""
    if not direction.any() or not np.isfinite(direction).all():
        return None
    factor = float(direction @ goal / (direction @ direction))
    return (factor, 1 / np.abs(goal).max()) if factor and is_right(factor * direction - goal) else None


def best_scale(site: Site) -> tuple[float, float] | None:
    """The factor on the site that makes the claim right, with its relative error."""
    unedited = site.tapped.bench.unedited
    if unedited is None or not (syntax.number_in(site.node) or suits(site, "factor")):
        return None
    scale, residual, ahead = 1.0, unedited, _FIRST_STEP
    for _ in range(_MOST_STEPS):
        there = site.scaled(ahead)
        if (
            there is None
            or not np.isfinite(there).all()
            or not (slope := (there - residual) / (ahead - scale)).any()
        ):
            return None
        scale, residual = ahead, there
        ahead = scale - float(slope @ residual / (slope @ slope))
        if is_right(residual + (ahead - scale) * slope) and (site.is_affine or np.abs(residual).max() < 1e3):
            return ahead, 1 / np.abs(ahead * slope).max()
        if site.is_affine and site.runs == 1:
            return None
        if abs(ahead - scale) < 1e-6 * abs(scale):
            return None
    return None


def rescaled(site: Site, fit: tuple[float, float], coefficients: Coefficients) -> Iterator[Candidate]:
    """The site times a coefficient; or for a literal, a coefficient in its place."""
    (scale, error), literal = fit, syntax.number_in(site.node)
    if suits(site, "factor"):
        yield from (edit_of(site, "factor", (), each) for each in coefficients.of(scale, error))
    if literal:
        yield from (
            edit_of(site, "replacement", (), each) for each in coefficients.of(scale * literal, error)
        )
        short = float(f"{scale * literal:.{_DIGITS_OF_A_LITERAL}g}")
        if abs(short - scale * literal) <= error * abs(short) and error < 1e-5:
            is_whole = isinstance(literal, int) and short.is_integer()
            yield site.edit(syntax.literal(int(short) if is_whole else short), 1.5 if is_whole else 2.5)


def effect_of(form: Form, term: Term, power: int, coefficient: Coefficient) -> Callable[[Any, int], Any]:
    """What `edit_of` that term does to a site's value in each run. The coefficient is a plain number."""

    def alter(value: np.ndarray, run: int) -> np.ndarray:
        new = float(coefficient.number) * term.value(run) ** power
        return value * new if form == "factor" else value + new if form == "term" else new

    return alter


class Response(NamedTuple):
    """How the residual answers to each entry of a site's values, in all its runs.

    For complex values the answer is the real part of the product.
    """

    matrix: np.ndarray
    value: np.ndarray  # all those entries

    def mending(self, residual: Vector) -> np.ndarray | None:
        """The least change of the values that makes the claim right, if any does."""
        is_complex = np.iscomplexobj(self.matrix)
        real = np.hstack([self.matrix.real, -self.matrix.imag]) if is_complex else self.matrix
        rows = np.maximum(np.abs(real).max(1), np.abs(residual)) + 1
        if not np.isfinite(rows).all():
            return None
        change = np.linalg.lstsq(real / rows[:, None], -residual / rows, rcond=1e-9)[0]
        if not is_right(residual + real @ change):
            return None
        return change[: len(self.value)] + 1j * change[len(self.value) :] if is_complex else change


def entries_of(site: Site) -> np.ndarray:
    return np.concatenate([np.ravel(each) for each in site.values]) * 1.0


def response_of(site: Site) -> Response | None:
    """None where the claim is not affine in the site, or where measuring it would take too long."""
    unedited = site.tapped.bench.unedited
    if unedited is None or not site.is_known or site.runs > len(site.values) or not site.is_affine:
        return None
    value = entries_of(site)
    places = [(run, entry) for run, each in enumerate(site.values) for entry in range(each.size)]
    columns, started = [], time.thread_time()
    for count, (run, entry) in enumerate(places, 1):
        column: Any = 0
        for unit in (1, 1j) if np.iscomplexobj(value) else (1,):
            change = np.zeros(site.values[run].shape, type(1.0 * unit))
            change.flat[entry] = unit * site.size
            residual = site.altered(lambda value, at: site.shifted(value, change) if at == run else value)  # noqa: B023
            if residual is None:
                return None
            column = column + (residual - unedited) / (unit * site.size)
        columns.append(column)
        if count == 4 and (time.thread_time() - started) * len(places) > 4 * limits.SECONDS_FOR_A_RESPONSE:
            return None
    matrix = np.array(columns).T
    return Response(matrix, value) if np.isfinite(matrix).all() and np.isfinite(value).all() else None


def fits_in(term: Term, site: Site) -> bool:
    """Whether it broadcasts to the site's shape, and is no zero or complex number that would only cast it."""
    is_real = site.is_known and not any(map(np.iscomplexobj, site.values))
    if (is_real and np.iscomplexobj(term.value(0))) or (term.runs == 1 and not term.value(0).any()):
        return False
    shape = site.shape or ()
    return len(term.shape) <= len(shape) and all(
        a in (1, b) for a, b in zip(term.shape[::-1], shape[::-1], strict=False)
    )


class Fitter:
    """Screens products of terms at one site, by arithmetic on their values alone."""

    def __init__(
        self, site: Site, response: Response, terms: Sequence[Term], coefficients: Coefficients
    ) -> None:
        self.site, self.response, self.coefficients = site, response, coefficients
        self.factors: list[tuple[Term, int]] = []
        rows: list[np.ndarray] = []
        for term in terms:
            if fits_in(term, site) and (row := self._spread(term)) is not None:
                for power in (1, -1) if row.all() else (1,):
                    self.factors.append((term, power))
                    rows.append(row**power)
        self.rows = np.reshape(rows, (len(rows), len(response.value)))
        self.costs = np.array([term.cost for term, _ in self.factors])

    def _spread(self, term: Term) -> np.ndarray | None:
        try:
            parts = [
                np.broadcast_to(term.value(run), each.shape).ravel()
                for run, each in enumerate(self.site.values)
            ]
        except (ValueError, TypeError, IndexError):
            return None
        row = np.concatenate(parts)
        return row if np.isfinite(row).all() and row.any() else None

    @functools.cached_property
    def _forms(self) -> list[tuple[Form, np.ndarray, Vector]]:
        """Each form, with the response to a term in that form, and what that response has to be."""
        matrix, value = self.response
        unedited = self.site.tapped.bench.unedited
        assert unedited is not None
        from_zero = (matrix @ value).real - unedited
        forms: list[tuple[Form, np.ndarray, Vector]] = [
            ("term", matrix, -unedited),
            ("factor", matrix * value, from_zero),
            ("replacement", matrix, from_zero),
        ]
        return [each for each in forms if suits(self.site, each[0]) and np.abs(each[2]).max() > 1]

    @functools.cached_property
    def _goals(self) -> list[tuple[Form, np.ndarray, np.ndarray, float]]:
        """Each form, with the response along its goal and across it, and the goal's length."""
        found = []
        for form, weights, goal in self._forms:
            length = float(np.linalg.norm(goal))
            across = np.random.default_rng(0).normal(size=(2, len(goal))) / np.sqrt(len(goal))
            across -= np.outer(across @ goal, goal) / length**2
            found.append((form, goal / length @ weights, across @ weights, length))
        return found

    def products(self, count: int) -> Iterator[Candidate]:
        """With `count` factors, up to three. The third is one of the few cheapest."""
        thirds: list[Any] = [None] if count < 3 else list(range(min(len(self.rows), _MOST_TRIPLED)))
        for (form, along, across, length), third in ((goal, each) for goal in self._goals for each in thirds):
            self.site.tapped.bench.sandbox.tick()
            rows, costs = self.rows[: _MOST_FACTORS[count]], self.costs[: _MOST_FACTORS[count]]
            left = rows if third is None else rows * self.rows[third]
            if count == 1:
                answers = [(left @ each).real for each in (along, *across)]
            else:
                answers = [((left * each) @ rows.T).real for each in (along, *across)]
                costs = np.triu(costs[:, None] + costs, 0) + np.tril(np.full((len(rows),) * 2, np.inf), -1)
            scales = length / answers[0]
            is_parallel = (np.abs(scales * answers[1]) <= 2) & (np.abs(scales * answers[2]) <= 2)
            matches = np.flatnonzero(is_parallel & np.isfinite(costs) & np.isfinite(scales))
            matches = matches[
                np.argsort(costs.ravel()[matches], kind="stable")[: _MOST_MATCHES // len(thirds)]
            ]
            found = []
            for at, readings in self.coefficients.matching(scales.ravel()[matches], 2 / length):
                chosen = [*np.unravel_index(matches[at], scales.shape), *[third] * (third is not None)]
                factors = [self.factors[each] for each in chosen]
                found += [
                    (sum(term.cost for term, _ in factors) + each.cost, factors, each) for each in readings
                ]
            found.sort(key=lambda each: each[0])
            yield from (edit_of(self.site, form, *each[1:]) for each in found[: limits.MOST_FITS_RERUN // 4])

    def nearest(self) -> Iterator[tuple[float, Candidate]]:
        """The single terms, with a sign, that come nearest; each with the error that it leaves."""
        for form, weights, goal in self._forms:
            answers = (self.rows @ weights.T).real
            for sign in (1, -1):
                left = np.nan_to_num(np.linalg.norm(sign * answers - goal, axis=1), nan=np.inf)
                for at in np.argsort(left)[: limits.MOST_FITS_RERUN // 10]:
                    edit = edit_of(self.site, form, [self.factors[at]], Coefficient(0.0, Fraction(sign), ()))
                    yield left[at], edit

    def constants(self) -> Iterator[Candidate]:
        """A coefficient alone, added or in the site's place."""
        for form, along, across, length in self._goals:
            scale = length / along.sum().real
            if form != "factor" and (np.abs(scale * across.sum(1).real) <= 2).all():
                yield from (
                    edit_of(self.site, form, (), each) for each in self.coefficients.of(scale, 2 / length)
                )
