"""Proposes edits, the plainest first, and keeps those that make the claim right at one point."""

import ast
import bisect
import functools
import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from adcheck.differences.vectors import Vector
from adcheck.explaining.mending import axes, fitting, limits, syntax
from adcheck.explaining.mending.coefficients import Coefficient, Coefficients
from adcheck.explaining.mending.dialect import Dialect
from adcheck.explaining.mending.fitting import Fitter, Form
from adcheck.explaining.mending.functions import Candidate, Editable, candidate
from adcheck.explaining.mending.rewrites import Rewriter
from adcheck.explaining.mending.sites import Bench, Site, Tapped
from adcheck.explaining.mending.target import is_right
from adcheck.explaining.mending.terms import Term, Terms, quotations

# The cost of an everyday slip: one sign, name, size or small factor.
_PLAIN = 1.55
# Two slips at once are far rarer than one, so two edits are offered only before a very long single one.
_FOR_TWO_SLIPS = 3.0
# How much costlier a size may be than the number that it equals. That of a list of parameters costs more.
_FOR_A_SIZE = 1.2
_MOST_SHAPES, _MOST_SIZES = 6, 24
_MOST_PAIRS = _MOST_IN_A_ROUND = 40
# What each node that an edit adds or removes counts in its rank.
_PER_NODE, _MOST_FOR_SHORTENING = 0.08, 0.16
_ONE, _MINUS_ONE = Coefficient(0.0, Fraction(1), ()), Coefficient(0.05, Fraction(-1), ())


class Search:
    def __init__(self, bench: Bench, functions: Sequence[Editable]) -> None:
        self.bench, self.sandbox = bench, bench.sandbox
        self.tapped = [Tapped(each, bench) for each in functions]
        self._dialects = {
            each: Dialect(each.function, {site.kind for site in each.sites}) for each in self.tapped
        }
        # The second argument of `torch.max` may be an axis or an array.
        arrays = (site for each in self.tapped for site in each.sites if site.shape or site.kind is float)
        named = (site.node for site in arrays if isinstance(site.node, ast.Name | ast.Attribute))
        self._axes = axes.names(self.sandbox.functions) - set(map(syntax.key, named))
        self._terms: dict[Any, Terms] = {}
        self._tried: dict[Any, Vector | None] = {}
        # Of the single edits that ran. Most are never needed as a tree.
        self._results: list[tuple[Callable[[], Candidate], Vector]] = []
        self._waiting: list[Candidate] = []
        self._coefficients = functools.cache(lambda terms: Coefficients(terms.plain))
        self.response = functools.cache(fitting.response_of)
        self._scale = functools.cache(fitting.best_scale)
        self._mending = functools.cache(self._mending_at)

    def plain_edits(self) -> Iterator[Candidate]:
        """Those of `edits` that undo an everyday slip."""
        return self._up_to(_PLAIN, self._redefinitions(), self._rescalings(), self._rewrites(suspected=True))

    def with_a_size(self, edit: Candidate) -> Iterator[Candidate]:
        """The edits of the same statement that are right here too, with a size as their factor."""
        function, old, _ = edit.changes[0]
        found: list[Candidate] = []
        for site in (each for each in self.suspects if each.statement is function.statement_of(old)):
            if fit := self._scale(site):
                sizes = (each for each in self.terms_at(site).plain if syntax.count_of_sizes(each.node))
                for size in [each for each in sizes if (each.scalar or 0) > 1][:_MOST_SIZES]:
                    found += fitting.rescaled(site, fit, Coefficients([size]))
        near = (each for each in found if each.adds_a_size and each.cost <= edit.cost + _FOR_A_SIZE)
        ranked = sorted(near, key=lambda each: (not each.reads_nothing_new, _rank(each)))
        return (each for each in ranked if is_right(self._residual(each)[0]))

    def with_a_count(self) -> Iterator[Candidate]:
        """The edits that are right here with the count of a mask as their factor, where it equals a size."""
        found: list[Candidate] = []
        for site in self.suspects:
            for count in self.terms_at(site).counts if (fit := self._scale(site)) else ():
                assert fit is not None
                edits = fitting.rescaled(site, fit, Coefficients([count]))
                found += (each for each in edits if count.node in ast.walk(each.changes[0].new))
        return (each for each in sorted(found, key=_rank) if is_right(self._residual(each)[0]))

    def edits(self) -> Iterator[Candidate]:
        """Those that are right here, in the order that they should be offered."""
        unsuspected = functools.cache(lambda: list(self._rewrites(suspected=False)))
        rounds: list[Callable[[], Iterable[Candidate]]] = [
            self.plain_edits,
            lambda: self._up_to(2 * _PLAIN, self._fits(1)),
            lambda: self._right(each for each in unsuspected() if _own_cost(each) <= _PLAIN),
            lambda: self._reruns(lambda terms: [each for each in terms.plain if each.cost <= _PLAIN]),
            lambda: self._right(self._near_fits()),
            lambda: self._up_to(3 * _PLAIN, self._fits(2), self._pairs()),
            lambda: self._up_to(math.inf, self._fits(3), self._pairs()),
            lambda: self._right(unsuspected()),
            lambda: self._reruns(lambda terms: [each for each in terms.everything if each.cost <= 2.1]),
            lambda: self._right(self._pairs()),
            lambda: self._reruns(lambda terms: terms.everything),
            lambda: self._right(self._pairs()),
        ]
        for each in rounds:
            yield from itertools.islice(each(), _MOST_IN_A_ROUND)

    def _up_to(self, cost: float, *sources: Iterable[Candidate]) -> Iterator[Candidate]:
        """Costlier edits wait for a later round, which may find a plainer one that says the same."""
        edits = [*self._waiting, *itertools.chain(*sources)]
        self._waiting = [each for each in edits if _own_cost(each) > cost]
        return self._right(each for each in edits if _own_cost(each) <= cost)

    def _residual(self, edit: Candidate) -> tuple[Vector | None, bool]:
        """And whether the edit is new."""
        if edit.cost == math.inf or (
            self._axes and any(axes.computes_with(each, self._axes) for each in edit.changes)
        ):
            return None, False
        key = tuple((each.old, syntax.key(ast.fix_missing_locations(each.new))) for each in edit.changes)
        if key in self._tried:
            return self._tried[key], False
        residual = self._tried[key] = self.bench.run(self.sandbox.compiled(edit.changes))
        if residual is not None and len(edit.changes) == 1 and np.isfinite(residual).all():
            self._results.append((lambda: edit, residual))
        return residual, True

    def _right(self, edits: Iterable[Candidate]) -> Iterator[Candidate]:
        """The cheapest first. One is held back until those that might rank before it have been tried too."""
        held: list[Candidate] = []
        for edit in sorted(map(self._favoured, edits), key=lambda each: each.cost):
            while held and _rank(held[0]) <= edit.cost - _MOST_FOR_SHORTENING:
                yield held.pop(0)
            residual, is_new = self._residual(edit)
            if is_new and is_right(residual):
                bisect.insort(held, edit, key=_rank)
        yield from held

    def _favoured(self, edit: Candidate) -> Candidate:
        """A derivative often repeats a step of the function. An edit that restores one is the likeliest."""
        change = edit.changes[0]
        value = getattr(change.function.statement_of(change.old), "value", None)
        if len(edit.changes) > 1 or value is None or isinstance(change.new, ast.stmt):
            return edit
        restored = syntax.substituted(value, change.old, change.new)
        is_spoilt = not change.function.is_shared and syntax.key(value) in self._steps
        return edit._replace(cost=edit.cost + 0.4 * (is_spoilt - (syntax.key(restored) in self._steps)))

    @functools.cached_property
    def _steps(self) -> set[str]:
        shared = (node for each in self.sandbox.functions if each.is_shared for node in each.nodes)
        return {syntax.key(each) for each in shared if isinstance(each, ast.BinOp | ast.Call)}

    # Where to look

    @functools.cached_property
    def _cleared(self) -> set[ast.AST]:
        """The nodes that do not feed every wrong entry, or that the function's value needs."""
        found: set[ast.AST] = set()
        for tapped in self.tapped:
            for site in tapped.sites if self.bench.unedited is not None else ():
                if site.node not in found and site.shape is not None and site.kind not in (int, bool):
                    is_cleared = site.function.is_shared if site.moves is None else not site.covers
                    found.update(ast.walk(site.node) if is_cleared else ())
        return found

    @functools.cached_property
    def suspects(self) -> list[Site]:
        """The values that feed every wrong entry."""
        return [
            site
            for each in self.tapped
            for site in each.sites
            if site.node not in self._cleared and site.covers
        ]

    @functools.cached_property
    def _places(self) -> list[Site]:
        """Where a term may go: the suspects, and those of them that have room for more entries, with it."""
        found = list(self.suspects)
        for site in (each for tapped in self.tapped for each in tapped.sites if each.is_known):
            # A scalar's effects may cancel where those of an array would not.
            is_assigned = site.shape == () and isinstance(site.parent, ast.Assign) and site.kind is not int
            is_summand = site in self.suspects and not syntax.is_operation(
                site.parent, ast.Mult, ast.Div, ast.Pow
            )
            if site.is_absent or is_summand or (is_assigned and not site.function.is_shared):
                wide = filter(None, map(site.widened, [()] * site.is_absent + self._wider_shapes(site)))
                found += itertools.islice((each for each in wide if each.covers), 1 if site.is_absent else 2)
        return found

    def _wider_shapes(self, site: Site) -> list[tuple[int, ...]]:
        """That of the nearest expression around it that has another; and then those of the variables."""
        around = (each.shape for each in map(site.tapped.site_of, site.function.ancestors(site.node)) if each)
        shapes = [*around, *(each.shape for each in self.terms_at(site).plain)]
        size = math.prod(site.shape or ()) - site.is_absent
        return [each for each in dict.fromkeys(shapes) if each and math.prod(each) > size][:_MOST_SHAPES]

    def terms_at(self, site: Site) -> Terms:
        if site.place not in self._terms:
            self._terms[site.place] = Terms(site, self._quotations, self._dialects[site.tapped])
        return self._terms[site.place]

    @functools.cached_property
    def _quotations(self) -> list[ast.expr]:
        return quotations(self.sandbox)

    def coefficients_at(self, site: Site) -> Coefficients:
        return self._coefficients(self.terms_at(site))

    # What to try

    def _rewrites(self, suspected: bool) -> Iterator[Candidate]:
        """Of the nodes that may be at fault alone, or else of the others."""
        suspects = {site.statement for site in self.suspects}
        for tapped in self.tapped:
            function, statements = tapped.function, dict(tapped.statements())
            for node in tapped.open:
                statement = function.statement_of(node)
                if statement not in statements:
                    continue
                is_in_the_value = statement not in suspects or node in self._cleared
                if function.is_shared and is_in_the_value and self.bench.unedited is not None:
                    continue
                is_cleared = node in self._cleared or getattr(statement, "value", None) in self._cleared
                if is_cleared != suspected:
                    near = (tapped.site_of(each) for each in (node, *function.ancestors(node)))
                    terms = self.terms_at(next(filter(None, near), statements[statement][0]))
                    rewrites = Rewriter(tapped, self._dialects[tapped], terms, self._axes).of(node)
                    yield from (candidate(function, node, new, cost) for new, cost in rewrites)

    def _redefinitions(self) -> Iterator[Candidate]:
        """Where the function gives a name another value, that line is the slip, and not a later use of it."""
        purity = self.sandbox.purity
        definitions = [
            (name, node.value)
            for function in self.sandbox.functions
            for node in (function.nodes if function.is_shared else ())
            if isinstance(node, ast.Assign) and (name := _defined_by(node))
            if purity.is_repeatable(function, node.value)
        ]
        for site in (each for each in self.suspects if not each.function.is_shared):
            for name, value in definitions:
                if name == _defined_by(site.parent) and syntax.key(value) != syntax.key(site.node):
                    yield site.edit(value, 0.0)

    def _rescalings(self) -> Iterator[Candidate]:
        for site in self.suspects:
            if fit := self._scale(site):
                yield from fitting.rescaled(site, fit, self.coefficients_at(site))

    def _mending_at(self, site: Site) -> np.ndarray | None:
        response = self.response(site)
        return response and response.mending(self.bench.unedited)  # type: ignore[arg-type]

    @functools.cached_property
    def _fitters(self) -> list[Fitter]:
        found = []
        for site in self._places:
            if (change := self._mending(site)) is not None:
                response = self.response(site)
                assert response is not None
                settled = site.settled(change) if site.runs > 1 else None
                for each in filter(None, (site, settled)):
                    values = response._replace(value=fitting.entries_of(each))
                    if each is site or not np.allclose(values.value, response.value):
                        found.append(
                            Fitter(each, values, self.terms_at(each).everything, self.coefficients_at(each))
                        )
        return found

    def _fits(self, factors: int) -> list[Candidate]:
        found = [each for fitter in self._fitters for each in fitter.products(factors)]
        found += [each for fitter in self._fitters if factors == 1 for each in fitter.constants()]
        return heapq.nsmallest(limits.MOST_FITS_RERUN, found, key=lambda each: each.cost)

    def _near_fits(self) -> list[Candidate]:
        """In a recurrence, an edit changes the values that it was screened with, and fits only roughly."""
        found = [each for fitter in self._fitters if fitter.site.runs > 1 for each in fitter.nearest()]
        return [
            edit for _, edit in heapq.nsmallest(3 * limits.MOST_FITS_RERUN, found, key=lambda each: each[0])
        ]

    def _needs_a_run(self, site: Site, term: Term) -> bool:
        is_unscreened = not self.response(site) or (site.runs > 1 and self._mending(site) is not None)
        return is_unscreened and fitting.fits_in(term, site)

    def _reruns(self, choose: Callable[[Terms], list[Term]]) -> Iterator[Candidate]:
        """Where nothing can be screened, each term is tried in each form."""
        forms: list[tuple[Form, int, Coefficient]] = [
            ("factor", 1, _ONE),
            ("factor", -1, _ONE),
            ("term", 1, _ONE),
            ("term", 1, _MINUS_ONE),
            ("replacement", 1, _ONE),
        ]
        trials = [
            (term.cost + site.function.remoteness + 0.3 * (form[0] == "replacement"), site, term, form)
            for site in self._places
            for term in choose(self.terms_at(site))
            if self._needs_a_run(site, term)
            for form in forms
            if fitting.suits(site, form[0])
        ]
        at_zero = functools.cache(lambda site: site.scaled(0.0))
        for _, site, term, (form, power, sign) in sorted(trials, key=lambda each: each[0]):
            edit = functools.cache(functools.partial(fitting.edit_of, site, form, [(term, power)], sign))
            # Writing and compiling an edit takes longer than a small claim does, so its values go first.
            is_plain = site.runs == 1 and site.kind is np.ndarray and site.is_known
            residual = site.altered(fitting.effect_of(form, term, power, sign)) if is_plain else None
            if not is_plain or is_right(residual):
                residual, is_new = self._residual(edit())
            elif residual is not None and np.isfinite(residual).all():
                self._results.append((edit, residual))
            start = self.bench.unedited if form == "term" else at_zero(site)
            if is_right(residual):
                yield from [edit()] * is_new
            elif residual is not None and start is not None and sign is _ONE and site.is_affine:
                fit = fitting.multiple(residual - start, -start)
                readings = self.coefficients_at(site).of(*fit) if fit else []
                yield from self._right(
                    fitting.edit_of(site, form, [(term, power)], each) for each in readings
                )

    def _pairs(self) -> Iterator[Candidate]:
        """Two slips whose errors add up, from the results of the single edits."""
        unedited = self.bench.unedited
        if unedited is None or not np.isfinite(unedited).all():
            return
        results = [
            (edit, residual - unedited)
            for edit, residual in self._results
            if not is_right(residual - unedited)
        ]
        direction = np.random.default_rng(0).normal(size=len(unedited)) / len(unedited)
        lengths = np.array([change @ direction for _, change in results])
        order, wanted = np.argsort(lengths), -(unedited @ direction) - lengths
        starts, stops = (np.searchsorted(lengths[order], wanted + side) for side in (-2, 2))
        found = []
        for one in np.flatnonzero(stops > starts):
            for other in order[starts[one] : stops[one]][:_MOST_PAIRS]:
                (first, change_a), (second, change_b) = results[one], results[other]
                adds_up = one < other and is_right(unedited + change_a + change_b)
                if adds_up and are_apart(a := first(), b := second()):
                    found.append(Candidate(a.cost + b.cost + _FOR_TWO_SLIPS, a.changes + b.changes))
        yield from heapq.nsmallest(_MOST_PAIRS, found, key=_rank)


def _defined_by(node: ast.AST) -> str:
    return getattr(node.targets[0], "id", "") if isinstance(node, ast.Assign) else ""


def _own_cost(edit: Candidate) -> float:
    return edit.cost - edit.changes[0].function.remoteness


def are_apart(a: Candidate, b: Candidate) -> bool:
    pairs = itertools.product(a.changes, b.changes)
    return not any(one.old in ast.walk(other.old) or other.old in ast.walk(one.old) for one, other in pairs)


def _rank(edit: Candidate) -> float:
    """Between edits that cost alike, the one that leaves the shorter line."""

    def length(node: ast.AST) -> int:
        return sum(isinstance(each, ast.expr) for each in ast.walk(node))

    growth = sum(length(each.new) - length(each.old) for each in edit.changes)
    return edit.cost + max(_PER_NODE * growth, -_MOST_FOR_SHORTENING)
