"""One checker for every backend: from a `Problem` to a verdict on each of its derivatives."""

import contextlib
import warnings
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend
from adcheck.backends import registry as backends
from adcheck.backends.base import Backend, Derivative
from adcheck.checking import expectations, wording
from adcheck.checking.agreement import Passed
from adcheck.checking.claim import LinearMap
from adcheck.checking.examination import Examined, Examiner, tolerance_for
from adcheck.checking.inquiry import Watcher
from adcheck.checking.layout import Layout
from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.checking.raised import record_error, record_fault
from adcheck.checking.scene import Observer, Scene
from adcheck.checking.subject import FirstOrder, Subject
from adcheck.differences.budget import Budget, OutOfBudget, Timeout
from adcheck.meter import Effort, Meter
from adcheck.options import SECOND_ORDER, ExpectKeys
from adcheck.problem import InvalidProblem, Problem
from adcheck.results import Check, Mismatch
from adcheck_engine.extend import Audit, auditing


def check_problem(
    problem: Problem,
    backend: str,
    observer: Observer = lambda scene: None,
    on_proof: Callable[[Check], None] | None = None,
    skipped: Collection[str] = (),
) -> list[Check]:
    """What the user's code raises becomes a check with the status `error`.

    `observer` gets every check as soon as it is concluded, so that a later timeout cannot lose it.
    `on_proof` gets a first version of a failure even sooner, before its other wrong entries are looked for.
    The derivatives in `skipped` get no check.
    """
    # Steps out of the domain are part of the method, so their warnings are no news.
    with np.errstate(all="ignore"), warnings.catch_warnings(), contextlib.ExitStack() as sessions:
        warnings.simplefilter("ignore")
        return _Checker(problem, backend, observer, on_proof, sessions).run(skipped)


def _are_empty(layout: Layout) -> bool:
    return bool(layout.blocks) and not any(block.base.size for block in layout.blocks)


def _is_empty(subject: Subject) -> bool:
    return _are_empty(subject.inputs) or _are_empty(subject.outputs)


class _Checker:
    def __init__(
        self,
        problem: Problem,
        backend: str,
        observer: Observer,
        on_proof: Callable[[Check], None] | None,
        sessions: contextlib.ExitStack,
    ) -> None:
        self.problem, self.backend_name, self.sessions = problem, backend, sessions
        self.registration, self.observer = backends.get(backend), observer
        self.rng = np.random.default_rng([problem.seed, problem.point])
        self.trusted: str | None = None  # a first derivative that passed
        self.is_trusted_exact = False  # it needed none of its tolerance
        self.passed: Passed | None = None  # the first claim that passed
        self.on_proof = on_proof
        self.unbilled_calls = 0  # the one that opened the problem counts towards its first check
        self.open_ledger: Ledger | None = None
        self.backend: Backend
        self.first: FirstOrder
        self.scene: Scene

    def run(self, skipped: Collection[str]) -> list[Check]:
        opening = self._attempt(next(iter(self.problem.derivatives), "gradient"), self._open)
        if opening.status != "pass":
            return [opening]
        firsts, seconds = (
            [name for name in names if name not in skipped]
            for names in (self.backend.derivatives, self.backend.second_derivatives)
        )
        if self.problem.against is not None:
            return [self._attempt(name, self._check_against_plain) for name in (*firsts, *seconds)]
        checks = [self._attempt(name, self._check_first_order) for name in firsts]
        if self.problem.reference != "none":
            checks += [self._attempt(name, self._check_second_order) for name in seconds]
        return checks

    def _attempt(self, derivative: str, work: Callable[[Check, Audit, Budget], None]) -> Check:
        check = Check(
            backend=self.backend_name, status="pass", derivative=derivative, point=self.problem.point
        )
        audit, meter, self.open_ledger = Audit(), Meter(), None
        budget = Budget(self.problem.budget.calls, self.problem.budget.seconds, self.unbilled_calls)
        budget.on_call = lambda seconds: (
            self._show(meter, seconds, budget.calls) if seconds > meter.due else None
        )
        if backend := vars(self).get("backend"):
            backend.on_call = budget.spend
        scene = self.scene = Scene(self.problem, check)
        try:
            with auditing(audit), contextlib.closing(meter):
                work(check, audit, budget)
        except OutOfBudget:
            if check.status != "fail":
                check.status, check.reason, check.resolution = "inconclusive", "out of budget", None
                check.message = f"{wording.out_of_budget(budget)}. Raise `budget`, or use smaller inputs"
        except Timeout as timeout:
            if check.status != "fail":
                raise
            budget.close(timeout)
        except InvalidProblem as error:
            check.status, check.reason, check.message = "error", error.reason, str(error)
        except Exception as error:
            scene.error = error
            record_error(check, error, self.problem.function if self.registration.uses_engine else None)
        record_fault(check, audit)
        # Every call would have raised since then, which the checker takes for the edge of the domain.
        if (cause := self.registration.breakdown()) and check.status != "fail":
            check.status, check.reason, check.message, check.resolution = "error", "crash", cause, None
        check.calls, check.rules, budget.on_call = budget.calls, audit.rules, None
        self.unbilled_calls = budget.calls if work == self._open else 0
        if work != self._open or check.status != "pass":
            scene.backend, scene.first = vars(self).get("backend"), vars(self).get("first")
            check.rules = check.rules or (scene.backend.custom_rules() if scene.backend else [])
            if scene.backend and (scene.first or self.problem.against is not None):
                check.notes += dict.fromkeys(
                    [*scene.backend.notes, *(scene.first.output.notes if scene.first else ())]
                )
            if budget.timeout:
                scene.backend = None  # there is no time to look for a culprit
            self.observer(scene)
        if budget.timeout:
            raise budget.timeout
        return check

    def _show(self, meter: Meter, seconds: float, calls: int) -> None:
        ledger = self.open_ledger
        owed = np.zeros(0, bool) if ledger is None else ledger.is_owed
        meter.show(Effort(seconds, calls, int(np.count_nonzero(~owed)), len(owed)))

    def _open(self, check: Check, audit: Audit, budget: Budget) -> None:
        backend = self.backend = open_backend(self.backend_name, self.problem)
        backend.on_call = budget.spend
        self.sessions.enter_context(backend.session())
        if self.problem.against is None:
            self._call_once()

    def _call_once(self) -> None:
        backend = self.backend
        inputs = Layout(backend.inputs)
        if not inputs.size and not (self.registration.is_framework and _are_empty(inputs)):
            raise InvalidProblem(
                "there is nothing to differentiate: no input holds a finite floating-point number"
            )
        try:
            self.first = FirstOrder(backend, inputs)
        except Exception as error:
            backend.audit_error(error, inputs.values(inputs.point.copy()))
            raise

    def _check_first_order(self, check: Check, audit: Audit, budget: Budget) -> None:
        first, problem = self.first, self.problem
        subject, derivative = first.subject(check.derivative)
        if self.registration.uses_engine and not audit.rules:
            budget.spare_seconds = 0  # no rule of the user's ran, and the engine's own have their tests
        tolerance = tolerance_for(problem, subject)
        wrong_value = self._against_plain_call(derivative, tolerance)
        if problem.reference == "none":
            check.message = "matches `expect.gradient`; finite differences were not run"
        elif not wrong_value and self.registration.is_framework and _is_empty(subject):
            expectations.check_empty(subject, check)
        elif not wrong_value:
            remake = self._remaker(check.derivative)
            # A framework's two modes are of one function, and its second can be compared with its first.
            passed = self.passed if self.registration.is_framework else None
            examined = self._examine(subject, remake, tolerance, check, budget, passed)
            if check.status == "pass":
                self._check_fixed_entries(
                    check,
                    lambda inputs: (first.output.linear_map(inputs, derivative), first.output.layout),
                    tolerance,
                )
            if check.status == "pass":
                self._check_contract(check)
            if check.status == "pass":
                self.passed = self.passed or examined.passed
            if (
                check.status == "pass"
                and problem.reference is None
                and (subject.linear.pull or not self.trusted)
            ):
                self.trusted, self.is_trusted_exact = check.derivative, not examined.ledger.acquitted
        if check.status == "fail" and audit.stopped_gradient and problem.reference is None:
            check.notes.append(
                "stop_gradient was used; if the gradient differs on purpose, give a `reference`"
            )
        if callable(problem.reference) and expectations.value_mismatches(
            first, first.value, first.reference_value, tolerance
        ):
            check.notes.append(
                "the value differs from the `reference`'s, which is allowed for a surrogate. "
                "If the two should match, give it as `against` instead"
            )
        if self.registration.uses_engine and first.returns_a_gradient():
            check.notes.append(
                "if the second result is a gradient that should be checked, set `gradient: returned`"
            )
        expectations.fail_if(
            wrong_value,
            check,
            "value differs",
            f"the value in {self.backend_name} mode differs from a plain call's",
        )
        self._check_expectations(check, audit, derivative, tolerance)

    def _check_against_plain(self, check: Check, audit: Audit, budget: Budget) -> None:
        from adcheck.against.comparison import compare_with_plain

        problem = self.problem
        self.scene.drawing = compare_with_plain(problem, self.backend, check)
        if check.status == "pass":
            self._check_contract(check)
        if problem.expect != ExpectKeys() and check.derivative not in SECOND_ORDER:
            self._call_once()
            subject, derivative = self.first.subject(check.derivative)
            self._check_expectations(check, audit, derivative, tolerance_for(problem, subject))

    def _check_expectations(
        self, check: Check, audit: Audit, derivative: Derivative, tolerance: Tolerance
    ) -> None:
        problem = self.problem
        if problem.expected_gradient:
            found = expectations.expected_gradient_mismatches(
                self.first, derivative, problem.expected_gradient, tolerance
            )
            expectations.fail_if(
                found, check, "unexpected gradient", "the gradient differs from `expect.gradient`"
            )
        expectations.check_value_and_rules(problem, self.first, check, audit, tolerance)

    def _remaker(self, derivative: str) -> Callable[[Layout], Subject]:
        return lambda inputs: FirstOrder(self.backend, inputs).subject(derivative)[0]

    def _check_contract(self, check: Check) -> None:
        resolution, check.resolution = check.resolution, None
        check.notes += self.backend.check_contract(check.derivative)
        check.resolution = resolution

    def _check_second_order(self, check: Check, audit: Audit, budget: Budget) -> None:
        from adcheck.checking.second_order import on_vectors, output_weights, second_order

        if self.registration.is_framework and not (self.first.inputs.size and self.first.value.size):
            check.message = "there is no entry to check"
            return
        seed, weights = (
            self.rng.integers(2**32),
            output_weights(self.first.output.layout, self.passed, self.rng),
        )
        if self.trusted and not self._holds_nearby(self.trusted, budget):
            self.trusted = None

        def make(first: FirstOrder) -> Subject:
            trusted = first.subject(self.trusted)[0] if self.trusted else None
            return second_order(check.derivative, first, trusted, np.random.default_rng(seed), weights)

        def with_fixed_entries(inputs: Layout) -> tuple[LinearMap, Layout]:
            seeds = [self.first.output.layout.tangents(weights)]
            return on_vectors(
                inputs, self.backend.linearize_again(check.derivative, self.first.values(), seeds)
            ), inputs

        subject = make(self.first)
        tolerance = tolerance_for(self.problem, subject)
        self._examine(
            subject, lambda inputs: make(FirstOrder(self.backend, inputs)), tolerance, check, budget
        )
        if check.status == "pass" and not self.backend.only_forward:
            self._check_fixed_entries(check, with_fixed_entries, tolerance)
        if check.mismatches and self.first.output.layout.size > 1:
            check.notes.append("this is the Hessian of a random weighted sum of the outputs")
        if check.status == "pass" and self.backend.differentiates_cotangent and not self.backend.only_forward:
            self._check_through_cotangent(check, budget)
            if check.status == "pass":
                self._check_contract(check)
        if not self.backend.derivatives:
            expectations.check_value_and_rules(self.problem, self.first, check, audit, tolerance)
            if self.problem.expected_gradient:
                raise InvalidProblem("`expect.gradient` needs a first derivative, and only a second is given")

    def _check_fixed_entries(
        self, check: Check, claim: Callable[[Layout], tuple[LinearMap, Layout]], tolerance: Tolerance
    ) -> None:
        found = expectations.claims_at_fixed_entries(self.first, claim, tolerance, self.rng)
        message = f"the {check.derivative} is not zero at a NaN or infinite input that has no effect"
        expectations.fail_if(found, check, "wrong entries", message)

    def _check_through_cotangent(self, check: Check, budget: Budget) -> None:
        """Within a larger function the cotangent varies too, so a backward's slope in it must be right."""
        subject, trial = self.first.subject("cotangent")[0], replace(check, notes=[], derivative="gradient")
        tolerance = tolerance_for(self.problem, subject)
        self._examine(subject, self._remaker("cotangent"), tolerance, trial, budget, self.passed)
        if trial.status == "fail":
            for mismatch in trial.mismatches:
                mismatch.derivative = check.derivative
            trial.reason = "cotangent not differentiable"
            trial.message = (
                "the backward cannot be differentiated rightly with respect to its cotangent, so a second "
                "derivative through it is wrong"
            )
        if trial.status != "pass":
            for field in set(check.__struct_fields__) - {"derivative"}:
                setattr(check, field, getattr(trial, field))

    def _holds_nearby(self, derivative: str, budget: Budget) -> bool:
        """At a minimum, any multiple of the gradient passes, and would vouch for a Hessian as wrong."""
        subject = self.first.subject(derivative)[0]
        tolerance = tolerance_for(self.problem, subject)
        examiner = Examiner(self._remaker(derivative), tolerance, budget, self.rng)
        return examiner.holds_nearby(subject, self.is_trusted_exact)

    def _examine(
        self,
        subject: Subject,
        remake: Callable[[Layout], Subject],
        tolerance: Tolerance,
        check: Check,
        budget: Budget,
        passed: Passed | None = None,
    ) -> Examined:
        if not subject.outputs.size:
            raise InvalidProblem("the function's value is empty, so there is no derivative to check")

        def proved(ledger: Ledger) -> None:
            # A check through the cotangent borrows the name of one that has passed.
            if self.on_proof and check is self.scene.check:
                self.on_proof(wording.first_report(ledger, subject, check))

        watcher = Watcher(partial(setattr, self, "open_ledger"), proved)
        examined = Examiner(remake, tolerance, budget, self.rng, watcher).examine(subject, passed)
        self.scene.subject, self.scene.tolerance, self.scene.ledger = subject, tolerance, examined.ledger
        wording.report(examined.ledger, examined.verdict, subject, tolerance, budget, check)
        if check.mismatches and (cause := self.backend.cause(check.derivative, check.mismatches[0])):
            check.message = cause
        if fixed := sum(
            int((~np.isfinite(block.base)).sum()) for block in subject.inputs.blocks if block.free is not None
        ):
            check.notes.append(f"left out {fixed:,} of the input's entries, which are not finite")
        return examined

    def _against_plain_call(self, derivative: Derivative, tolerance: Tolerance) -> list[Mismatch]:
        first = self.first
        if derivative.value is None:
            return []
        found = expectations.value_mismatches(
            first, first.output.vector(derivative.value), first.value, tolerance
        )
        # A random function differs from itself too; the reference says so.
        for _ in range(4 if found else 0):
            again = first.output.vector(self.backend.function(*first.values()))
            if expectations.value_mismatches(first, again, first.value, tolerance):
                return []
        return found
