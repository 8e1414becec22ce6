"""From a blamed derivative to its wrong line."""

import ast
import contextlib
import functools
import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from adcheck.blaming.pace import is_quicker_eagerly
from adcheck.checking.ledger import Ledger
from adcheck.explaining.arrays import is_array
from adcheck.explaining.mending import limits, syntax
from adcheck.explaining.mending.doubts import coincidence, doubts_about, either, unaccounted
from adcheck.explaining.mending.functions import Candidate, Editable
from adcheck.explaining.mending.gates import Side
from adcheck.explaining.mending.judge import Judge
from adcheck.explaining.mending.narrowing import Narrowed, frame_of, narrow
from adcheck.explaining.mending.not_finite import Origin, origin_of
from adcheck.explaining.mending.progress import Progress
from adcheck.explaining.mending.refining import Passed, Refiner
from adcheck.explaining.mending.sandbox import Codes, OutOfTime, Sandbox, is_close
from adcheck.explaining.mending.search import Search
from adcheck.explaining.mending.sites import Bench, Tapped
from adcheck.explaining.mending.spelling import spelled
from adcheck.explaining.mending.state import is_installed, is_installed_class
from adcheck.explaining.mending.target import FOR_A_ROUGH_CLAIM, Target, is_right
from adcheck.explaining.mending.variations import Variation, moves_of
from adcheck.explaining.mending.watching import Watch
from adcheck.problem import Problem
from adcheck.recording.operation import Recorder
from adcheck.results import Check, Edit
from adcheck.tracebacks import describe
from adcheck_engine.extend import nested_code, package_of

# The search runs at a smaller size where it can, with no axis longer than this.
_LONGEST_AXIS = 10
_MOST_TWINS = 32
# Where a derivative runs more functions than this, as in a library, the nearest few are tried first.
_MANY_FUNCTIONS, _NEAREST = 8, 4
_CALLERS_NAMED = 3
_FOR_NO_TWIN = 1.0  # how much costlier an edit may be that does without one: by a variable
_A_TWIN = "only the derivative reads one of them, which may have to change along with another"
_COUNTING = {"mean", "nanmean", "average", "var", "std", *syntax.SIZES}


class Mended(NamedTuple):
    edits: Sequence[Edit] = ()
    points: int = 0  # how many others they passed at
    narrowed: Narrowed = Narrowed([])
    remark: str = ""  # why there is no edit, or what the edit could not be confirmed for
    fails_with: Sequence[str] = ()  # what the function takes, and the edited derivative does not


class Case(NamedTuple):
    problem: Problem  # what is searched
    whole: Problem | None  # the user's own, if that is another and must pass with the edit too
    check: Check  # gives the backend and the derivative
    searched: str  # the derivative in which trials are run; most often the check's
    blamed: CodeType | None
    ledger: Ledger | None  # of `problem`
    recorder: Recorder | None
    other_inputs: Sequence[Problem]  # each differentiates one constant of a rule instead
    where: str  # what is known already, to show meanwhile


def mend(case: Case) -> Mended:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
        # What the function prints, it has printed often enough.
        stack.enter_context(contextlib.redirect_stdout(_Discarded()))
        try:
            return _Mender(case, stack).run()
        except Exception as error:  # the rest of the explanation holds without an edit
            return Mended(remark=f"The search for an edit stopped at {describe(error).headline}")


class _Discarded(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


class _Mender:
    def __init__(self, case: Case, stack: contextlib.ExitStack) -> None:
        self.case, self.problem, self.stack = case, case.problem, stack
        self.wrong = sorted({each.entry for each in case.ledger.wrong}) if case.ledger else []
        # At a tie, each entry alone suits a range of slopes. The checker has said how they must be shared.
        self.shares = (
            [each for each in case.ledger.wrong if each.note] if case.ledger and case.ledger.kinks else []
        )
        self.is_only_not_finite = bool(self.wrong and case.ledger) and not any(
            math.isfinite(abs(each.got)) for each in (case.ledger.wrong if case.ledger else ())
        )
        self.sandbox: Sandbox
        self.judge: Judge

    def _target(self, problem: Problem, suspects: list[int] | None, is_itemised: bool = False) -> Target:
        return Target(problem, self.case.check.backend, self.case.searched, suspects, self.stack, is_itemised)

    def _watched(self, run: Callable[[], object]) -> Watch:
        recorder = self.case.recorder
        with recorder.eagerly() if recorder else contextlib.nullcontext():
            return Watch(self.case.blamed).during(run)

    def _run_each_time(self, target: Target) -> Set[int]:
        """The first call may be the one that compiles, so the second tells."""
        return [Watch(self.case.blamed).during(target.claim) for _ in range(2)][-1].codes.keys()

    @contextlib.contextmanager
    def _uncompiled(self, target: Target, eager: Watch) -> Iterator[None]:
        """Runs eagerly if a compiled program would ignore an edit or keep it, or is compiled in each call."""
        recorder = self.case.recorder
        if recorder is None or (
            eager.codes.keys() <= self._run_each_time(target)
            and not is_quicker_eagerly(recorder, target.claim)
        ):
            yield
            return
        recorder.forget_traces()
        try:
            with recorder.eagerly():
                yield
        finally:
            recorder.forget_traces()

    @contextlib.contextmanager
    def _around_the_whole(self) -> Iterator[None]:
        assert self.case.whole is not None
        with self.sandbox.footprint.learning():
            target = self._target(self.case.whole, None)
            with self._uncompiled(target, self._watched(target.claim)):
                yield

    def run(self) -> Mended:
        case, given = self.case, self._target(self.problem, self.wrong)
        plain, derivative = self._watched(given.value), self._watched(given.claim)
        self.stack.enter_context(self._uncompiled(given, derivative))
        roots = [each for problem in (case.problem, case.whole) if problem for each in _roots(problem)]
        progress = self.stack.enter_context(contextlib.closing(Progress(case.where)))
        self.sandbox = sandbox = Sandbox(plain, derivative, roots, progress.count_a_run)
        if not sandbox.functions:
            return Mended(remark="No edit was tried, since the derivative's source is not at hand.")
        if kinds := " and ".join(sorted(sandbox.state.unrestorable)):
            return Mended(remark=f"No edit was tried, since one could write into your {kinds} for good.")
        self.stack.enter_context(sandbox.opened())
        if plain.effects or derivative.effects:
            self.stack.callback(sandbox.run_as_written, self._call_last)
        sandbox.run_as_given(given.value, given.claim)
        self.judge = Judge(sandbox, self.problem, case.check, bool(self.shares), case.other_inputs)
        why_not, origin = "No edit that passes was found.", None
        if case.blamed and not any(case.blamed in nested_code(each.code) for each in sandbox.functions):
            why_not += (
                f" The source of {case.blamed.co_name} is not at hand, or has changed since it was loaded."
            )
        try:
            if not self._silence(given):
                return Mended(remark=f"No edit was tried, since the derivative {sandbox.hindrance}.")
            origin = self._origin(given) if self.is_only_not_finite else None
            # Such as 0 ** -0.5, at a zero that no variation removes. Nothing shows the formula without it.
            is_special = bool(origin and origin.is_partial) and not self.judge.is_finite_anywhere()
            is_made_of_a_rule = case.whole is not None and case.searched in given.backend.second_derivatives
            if self.is_only_not_finite or is_made_of_a_rule:
                sandbox.deadline = limits.Deadline(limits.SECONDS_WITHOUT_A_FIT)
            if found := self._search(given, only_plain=is_special):
                return found
        except OutOfTime:
            why_not = "No edit that passes was found in the time allowed."
        if origin:
            made = f"`{syntax.key(origin.site.node)}` first makes {origin.made}."
            return Mended(
                narrowed=Narrowed([], frame_of(origin.site.function, origin.site.node)),
                remark=f"{why_not} On that line, {made}",
            )
        return Mended(narrowed=self._narrowed(), remark=why_not)

    @property
    def _suspected(self) -> list[Editable]:
        """A library's helper serves its other callers rightly, for all that is known.

        One that holds the data for the user's own arithmetic is no suspect either.
        """
        functions = self.sandbox.functions
        own = (node for each in functions if not is_installed(each.code) for node in each.nodes)
        loans = self.sandbox.state.loans if any(isinstance(each, ast.BinOp) for each in own) else ()
        holders = {type(each.holder).__module__.partition(".")[0] for each in loans}
        return [
            each
            for each in functions
            if each.code is self.case.blamed
            or not (is_installed(each.code) and (each.other_callers or package_of(each.namespace) in holders))
        ]

    @property
    def _nearest_first(self) -> list[Editable]:
        return sorted(self._suspected, key=lambda each: each.remoteness)

    def _origin(self, given: Target) -> Origin | None:
        self.sandbox.deadline = limits.Deadline(limits.SECONDS_TO_NARROW)
        with contextlib.suppress(OutOfTime):
            bench = Bench(self.sandbox, given)
            return origin_of([Tapped(each, bench) for each in self._nearest_first])
        return None

    def _call_last(self) -> None:
        """A file that the user's code overwrites is left as a call at their own point leaves it."""
        case = self.case
        with contextlib.ExitStack() as sessions:
            Target(
                case.whole or case.problem, case.check.backend, case.check.derivative, None, sessions
            ).claim()

    def _silence(self, given: Target) -> bool:
        """At two points, since at one a file that is no longer written still holds the right numbers."""
        near = self.judge.varier.point("near")
        targets = [given, *([self._target(near, None)] if near else [])]
        return self.sandbox.silence(
            lambda: np.hstack([part() for each in targets for part in (each.value, each.claim)])
        )

    def _benches(self, given: Target) -> Iterable[Bench]:
        """A typed point is full of coincidences, and a large one is slow. So others come first."""
        varier = self.judge.varier
        if smaller := varier.smaller(_LONGEST_AXIS):
            yield Bench(self.sandbox, self._target(smaller, []))
        for problem in filter(None, map(varier.point, ("drawn", "near"))):
            yield Bench(self.sandbox, self._target(problem, self.wrong))
        bench = Bench(self.sandbox, given)
        if self.shares and is_right(bench.unedited):
            given.insist_on(self.shares, bench.unedited)
            bench = Bench(self.sandbox, given)
        yield bench

    def _bench_at(self, variation: Variation) -> Bench | None:
        def target() -> Target:
            with variation.setting():
                return self._target(variation.problem, [])

        made = self.sandbox.run(target, {}, seconds=math.inf, is_sealed=variation.is_switched)
        return Bench(self.sandbox, made, variation) if made else None

    def _edits(self, bench: Bench, only_plain: bool) -> Iterator[tuple[Search, Candidate]]:
        if len(self._suspected) > _MANY_FUNCTIONS:
            nearest = Search(bench, self._nearest_first[:_NEAREST])
            yield from ((nearest, each) for each in nearest.plain_edits())
        search = Search(bench, self._suspected)
        yield from ((search, each) for each in (search.plain_edits() if only_plain else search.edits()))

    def _needs_a_twin(self, codes: Codes) -> bool:
        return self.judge.is_passed_a_twin({}) and self.judge.is_passed_a_twin(codes)

    def _edit_beside_a_twin(self) -> tuple[Search, Candidate] | None:
        """Any other bench has moved the constants apart, and shows only the edits that do without the twin.

        Such an edit is right whether or not the twin is one, and so is preferred if it is about as plain.
        """
        if not (self.judge.is_passed_a_twin({}) and (problem := self.judge.varier_of_inputs.point("near"))):
            return None
        search, found = Search(Bench(self.sandbox, self._target(problem, self.wrong)), self._suspected), None
        for edit in () if is_right(search.bench.unedited) else search.plain_edits():
            if found and edit.cost > found.cost + _FOR_NO_TWIN:
                break
            codes = self.sandbox.compiled(edit.changes)
            if codes and self.judge.points_passed(codes, keeps_constants=True):
                if not self._needs_a_twin(codes) and not _is_in_the_function(edit):
                    return search, edit
                found = found or edit
        return (search, found) if found else None

    def _search(self, given: Target, only_plain: bool) -> Mended | None:
        # A claim may raise at another point or size for a reason that is no slip.
        runs = functools.cache(lambda: self.sandbox.run(given.claim, {}) is not None)
        wrong = (each for each in self._benches(given) if not is_right(each.unedited))
        bench = next(
            (each for each in wrong if each.unedited is not None or each.target is given or not runs()), None
        )
        if bench is None:
            return None
        second = functools.cache(lambda: Bench(self.sandbox, self._target(self.problem, None)))

        def judged(candidate: Candidate, best: Passed | None = None) -> Passed | None:
            # A second point turns away most coincidences, at a fraction of the checker's cost.
            codes = self.sandbox.compiled(candidate.changes)
            residual = second().run(codes) if codes else None
            if codes and residual is not None and is_right(residual / FOR_A_ROUGH_CLAIM):
                return self._judged(candidate, codes, best)
            return None

        beside = self._edit_beside_a_twin()
        edits = itertools.chain([beside] if beside else [], self._edits(bench, only_plain))
        passed = ((search, found) for search, each in edits if (found := judged(each)))
        if not (first := next(passed, None)):
            return None
        search, best = first
        rivals, elsewhere, by_name = itertools.tee((each for _, each in edits), 3)
        refiner, remarks = Refiner(best, self.judge, judged), []
        refiner.rule_out_chance(self._bench_at, self._suspected)
        refiner.try_rivals(rivals)
        if untried := self._untried(refiner.best.edit):
            remarks.append(f"It was not confirmed with {either(untried)}.")
            if inner := refiner.leave_the_branch(bench, untried, elsewhere):
                remarks.append(f"`{_line_of(inner)}` passes too, and differs only there.")
        if uncounted := refiner.count_the_mask(search):
            remarks.append(f"`{_line_of(uncounted)}` passes too, since the mask kept every entry.")
        if fixed := refiner.prefer_a_variable(by_name, lambda each: bool(unaccounted(each, self.judge))):
            remarks.append(f"`{_line_of(fixed)}` passes too.")
        best = refiner.best
        if sized := self._with_a_size(search, best, judged):
            best, other = (
                (sized, best)
                if self._is_likelier(sized.edit) or unaccounted(best.edit, self.judge)
                else (best, sized)
            )
            remarks.append(f"`{_line_of(other.edit)}` passes too, since that size could not be varied.")
        if beside and _is_in_the_function(best.edit) and not _is_in_the_function(beside[1]):
            # It would change a right line, to cancel the slip and the twin alike.
            return self._held_back(beside[1], f"it could not be confirmed with other constants: {_A_TWIN}")
        self.sandbox.deadline = limits.Deadline(limits.SECONDS_TO_CONFIRM)
        if beside and self._needs_a_twin(self.sandbox.compiled(best.edit.changes) or {}):
            remarks.append(f"It was not confirmed with other constants, since {_A_TWIN}.")
        return self._offered(best, remarks, shows_a_size=bool(sized))

    def _held_back(self, edit: Candidate, objection: str) -> Mended:
        first, *others = edit.changes
        found = "A pair of edits" if others else "An edit of that line"
        return Mended(
            narrowed=self._narrowed() if others else Narrowed([], frame_of(first.function, first.old)),
            remark=f"{found} passes with this data. It is not offered, since {objection}.",
        )

    def _offered(self, best: Passed, remarks: list[str], shows_a_size: bool) -> Mended:
        self.sandbox.deadline = limits.Deadline(limits.SECONDS_TO_CONFIRM)
        doubts = doubts_about(best, self.judge)
        if doubts.objection:
            return self._held_back(best.edit, doubts.objection)
        remarks += [] if shows_a_size else [coincidence(best.edit, self.judge)]
        if unrun := self.judge.unrun(best.edit):
            remarks.append(f"It was not confirmed with {either(unrun)}.")
        for function in dict.fromkeys(each.function for each in best.edit.changes):
            remarks += self._unconfirmed(function, best.edit)
        remark = " ".join(filter(None, [*remarks, doubts.remark]))
        return Mended(spelled(best.edit.changes), best.points, remark=remark, fails_with=doubts.fails_with)

    def _untried(self, edit: Candidate) -> list[Side]:
        """A library's other functions have many branches that the edit has no part in."""
        self.sandbox.deadline = limits.Deadline(limits.SECONDS_TO_CONFIRM)
        edited = {each.function for each in edit.changes}
        sides = self.judge.untried(self.sandbox.compiled(edit.changes) or {})
        return [
            each
            for each in sides
            if each.gate.function in edited or not is_installed(each.gate.function.code)
        ]

    def _with_a_size(
        self, search: Search, best: Passed, judged: Callable[[Candidate], Passed | None]
    ) -> Passed | None:
        """An edit that has a size for the number in `best`, if no variation tells the two apart."""
        if best.edit.adds_a_size or not best.edit.changes_a_number:
            return None
        self.sandbox.deadline = limits.Deadline(limits.SECONDS_TO_CONFIRM)
        with contextlib.suppress(OutOfTime):
            passed = filter(None, map(judged, search.with_a_size(best.edit)))
            return next((each for each in passed if each.shortfalls <= best.shortfalls), None)
        return None

    def _is_likelier(self, sized: Candidate) -> bool:
        """Than a number. A size comes from a mean, so it divides, and is of an array on that line."""
        new = sized.changes[0].new
        divisors = (each.right for each in ast.walk(new) if syntax.is_operation(each, ast.Div))  # type: ignore[attr-defined]
        counts = any(not _COUNTING.isdisjoint(each.co_names) for each in self.sandbox.plain.codes.values())
        return counts and sized.reads_nothing_new and any(map(syntax.count_of_sizes, divisors))

    def _unconfirmed(self, function: Editable, edit: Candidate) -> Iterator[str]:
        if callers := ", ".join(function.other_callers[:_CALLERS_NAMED]):
            yield f"It was not tried from {callers}, where {function.code.co_name} is used too."
        # Compiled code may trust the arrays in a library's object, so they are left as they are.
        frames = (each for each in self.sandbox.tap.frames.values() if each.f_globals is function.namespace)
        frame = next((each for each in frames if each.f_code.co_name == function.code.co_name), None)
        owner = frame.f_locals.get("self") if frame else None
        if is_installed_class(type(owner)) and any(map(is_array, getattr(owner, "__dict__", {}).values())):
            yield f"It was tried on this one {type(owner).__name__}, whose own arrays were not varied."
        if frame and not is_installed(function.code) and (edit.new_operands or edit.new_callees):
            yield from _siblings(function, frame.f_locals, edit)

    def _judged(self, candidate: Candidate, codes: Codes, best: Passed | None) -> Passed | None:
        """None unless it passes, and in more of the judge's extensions than `best` does."""
        sandbox = self.sandbox
        deadline, sandbox.deadline = sandbox.deadline, limits.Deadline(limits.SECONDS_TO_CONFIRM)
        try:
            shortfalls = self.judge.shortfalls(codes) if best else None
            if best and shortfalls is not None and not self.judge.is_better(shortfalls, best.shortfalls):
                return None
            points = self.judge.points_passed(codes)
            if not points and candidate.only_rearranges and self._needs_a_twin(codes):
                points = self.judge.points_passed(codes, keeps_constants=True)
            if not points:
                return None
            with self._around_the_whole() if self.case.whole else contextlib.nullcontext():
                if not self.judge.spoils_nothing(self.case.whole or self.problem, codes):
                    return None
            is_sound = self.judge.holds_for_other_settings(codes) or (
                not candidate.changes_a_number and self._reads_a_twin()
            )
            if not (is_sound and self.judge.takes_both_ways(candidate, codes)):
                return None
            if self.judge.suits_a_stale_twin(candidate, codes, best.edit if best else None):
                return None
            return Passed(
                candidate, points, self.judge.shortfalls(codes) if shortfalls is None else shortfalls
            )
        finally:
            sandbox.deadline = deadline

    def _reads_a_twin(self) -> bool:
        """Whether the claim reads a setting that the function does not, such as `1 / sigma` beside `sigma`.

        Moving one of the two then spoils a right derivative, and says nothing of an edit.
        """
        target, sandbox = self._target(self.problem, None), self.sandbox

        def moves(part: Callable[[], np.ndarray], setter: Callable[[float], None], value: float) -> bool:
            def with_it_set() -> np.ndarray:
                setter(value)
                return part()

            before, after = sandbox.run(part, {}), sandbox.run(with_it_set, {})
            return before is not None and after is not None and not is_close(after, before)

        floats = [
            (setter, moves_of(value)[0])
            for _, value, setter in sandbox.state.settings
            if type(value) is not int
        ]
        return any(
            moves(target.claim, *each) and not moves(target.value, *each) for each in floats[:_MOST_TWINS]
        )

    def _narrowed(self) -> Narrowed:
        self.sandbox.deadline = limits.Deadline(limits.SECONDS_TO_NARROW)
        with contextlib.suppress(OutOfTime):
            target = self._target(self.problem, self.wrong, is_itemised=True)
            return narrow(Bench(self.sandbox, target), self._nearest_first)
        return Narrowed([])


def _siblings(function: Editable, variables: Mapping[str, Any], edit: Candidate) -> Iterator[str]:
    """The code that the edit may spell out for one option, as `mu` does for the slope of `exp`.

    No trial calls it, since it was never seen to run.
    """
    nodes = [*function.nodes, *(node for each in edit.changes for node in ast.walk(each.new))]
    read = {each.id for each in nodes if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Store)}
    unused = (name for name in sorted(function.assigned - read) if not name.startswith("_"))
    if names := [f"`{name}`" for name in unused if callable(variables.get(name))]:
        yield f"It may stand in for a call of {either(names)}, which is never used."
    called = set(map(syntax.callee_name, nodes))
    subclasses = type.__subclasses__(type(variables["self"])) if "self" in variables else []
    for each in subclasses:
        if (overridden := sorted(called & vars(each).keys())) and function.code.co_name not in vars(each):
            yield f"It was not tried on a {each.__name__}, which has its own `{overridden[0]}`."


def _is_in_the_function(edit: Candidate) -> bool:
    return any(each.function.is_shared for each in edit.changes)


def _line_of(edit: Candidate) -> str:
    return " ".join(spelled(edit.changes)[0].new.split())


def _roots(problem: Problem) -> list[object]:
    return [
        problem.function,
        problem.against,
        *problem.derivatives.values(),
        *(each.value for each in problem.arguments),
    ]
