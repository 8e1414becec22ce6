"""One derivative of a kernel, compared with the plain implementation's."""

import contextlib
import itertools
import math
from collections.abc import Sequence

import numpy as np

from adcheck.against.amplifying import faults_at_a_larger_seed
from adcheck.against.calming import faults_at_calmer_inputs
from adcheck.against.doubting import with_doubts
from adcheck.against.judging import Judge, Judged
from adcheck.against.reporting import Drawing, report
from adcheck.against.reseeding import with_other_seeds
from adcheck.against.runs import Ordering, PlainFailed, Runs
from adcheck.against.sides import InNumpy, Side
from adcheck.against.staleness import stale_result
from adcheck.backends import open_backend, registry
from adcheck.backends.arrays import Arrays, cotangent_name
from adcheck.backends.base import Backend
from adcheck.backends.detection import framework_of
from adcheck.backends.framework import Framework
from adcheck.fingerprint import Fingerprint, Readings
from adcheck.options import SECOND_ORDER, Mode
from adcheck.problem import Problem
from adcheck.results import Check
from adcheck.tracebacks import describe

# A baseline lets a known failure's error move by this share if it is steady, or else this many times,
# beside its rounding.
_STEADY_SLACK, _UNSTEADY_SLACK, _ROUNDINGS = 0.01, 2, 8


def compare_with_plain(
    problem: Problem, backend: Backend, check: Check, ordering: Ordering = lambda kind, names: list(names)
) -> Drawing | None:
    """Fills `check` in. Returns a map of the wrong entries, if there are any."""
    if isinstance(backend, Framework):
        return _compare(problem, backend, backend, check, ordering)
    kernel = InNumpy(backend)
    drawing = _compare(problem, backend, kernel, check, ordering)
    if check.status == "pass" and kernel.has_two_products:
        return _compare(problem, backend, InNumpy(backend, prefers_push=True), check, ordering)
    return drawing


def _compare(
    problem: Problem, backend: Backend, kernel: Side, check: Check, ordering: Ordering
) -> Drawing | None:
    opened: list[Backend] = []

    def open_plain(is_pushed: bool) -> tuple[Side, str]:
        plain = plain_backend(problem, backend, is_pushed)
        opened.append(plain)
        sessions.enter_context(plain.session())
        side = plain if isinstance(plain, Framework) and isinstance(backend, Framework) else InNumpy(plain)
        return side, "hessian" if check.derivative in SECOND_ORDER else plain.derivatives[0]

    with contextlib.ExitStack() as sessions:
        runs = Runs(problem, kernel, check.derivative, open_plain, ordering)
        try:
            judged = Judge(runs).run()
            worst = with_other_seeds(runs, judged)
            doubted = with_doubts(worst.runs, worst.judged)
        except PlainFailed as failed:
            _report_error(failed, check)
            return None
        is_settled = backend.is_lenient or any(each.fault for each in doubted)
        is_left = backend.tries_loss_scaling(check.derivative)
        amplified = None if is_settled or is_left else faults_at_a_larger_seed(runs, judged)
        stale = None if is_settled or amplified else stale_result(runs, judged)
        calm = faults_at_calmer_inputs(runs, judged)
    with runs.arrays.context():
        drawing = report(doubted, worst.runs, check, calm, amplified, stale)
        check.entries = sum(math.prod(each.got.shape) for each in judged if not each.key[0])
        check.fingerprint = Fingerprint(names=runs.names)
        if check.status == "fail" or backend.is_lenient:
            check.fingerprint.errors = _errors(_in_order(judged, runs), runs.arrays)
    if trusted := opened[0].custom_rules():
        check.notes.append(f"`against` has custom operations too, which were trusted: {', '.join(trusted)}")
    return drawing


def plain_backend(problem: Problem, kernel: Backend, is_pushed: bool) -> Backend:
    """The plain implementation is differentiated by the kernel's framework, or else by adcheck's engine."""
    mode: Mode = "forward" if is_pushed else "reverse"
    plain = Problem(
        function=problem.against,
        arguments=problem.arguments,
        point=problem.point,
        seed=problem.seed,
        modes=mode,
        device=problem.device,
        as_given=problem.as_given,
    )
    given = [argument.value for argument in problem.arguments]
    name = kernel.name if isinstance(kernel, Framework) else framework_of(given)
    return open_backend(name or registry.defaults(False, [mode])[0], plain)


def _in_order(judged: Sequence[Judged], runs: Runs) -> list[Judged]:
    outputs = runs.names["value"]
    derivatives = outputs if runs.is_pushed else [*runs.names["inputs"], *map(cotangent_name, outputs)]
    keys = [*((True, name) for name in outputs), *((False, name) for name in derivatives)]
    places = {key: k for k, key in enumerate(keys)}
    return sorted(judged, key=lambda each: places.get(each.key, len(places)))


def _errors(judged: Sequence[Judged], arrays: Arrays) -> Readings:
    """Of the kernel, whose one verdict no longer vouches for any of its arrays."""
    readings: Readings = {}
    counts = {True: itertools.count(), False: itertools.count()}
    for each in judged:
        label = f"{'output' if each.key[0] else 'derivative'} {next(counts[each.key[0]])}"
        glance, got = each.glance, arrays.on_host(arrays.cast(each.got, "float64"))
        finite = got[np.isfinite(got)]
        error = math.sqrt(glance.error) * each.scale
        slack = (_STEADY_SLACK if each.fault == "persistent" else _UNSTEADY_SLACK) * error
        slack += _ROUNDINGS * math.sqrt(glance.noise + glance.stored) * each.scale
        found = {
            "error": (error, slack),
            "size": (float(np.linalg.norm(finite / each.scale)) * each.scale / math.sqrt(got.size), slack),
            "count of NaN and infinities": (got.size - finite.size, _STEADY_SLACK * (got.size - finite.size)),
            # One that was in doubt may be judged either way on another machine.
            "count of faults": (bool(each.fault), bool(each.fault) or glance.doubt > 1),
        }
        readings |= {
            f"the {what} of {label}": (float(number), float(reach) + 1e-290)
            for what, (number, reach) in found.items()
            if math.isfinite(number + reach)
        }
    return readings


def _report_error(failed: PlainFailed, check: Check) -> None:
    error = failed.__cause__
    assert error
    check.status, check.failure = "error", describe(error)
    check.reason = "raised"
    check.message = (
        f"`against` must run and be differentiable in {failed}, but it raised {check.failure.headline}"
    )
