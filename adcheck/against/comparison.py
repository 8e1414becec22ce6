"""One derivative of a kernel, compared with the plain implementation's."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from adcheck.against.blocks import in_rows
from adcheck.against.judging import Judge, Judged
from adcheck.against.reporting import Drawing, report
from adcheck.against.runs import PlainFailed, Runs
from adcheck.against.sides import InNumpy, Side
from adcheck.backends import open_backend, registry
from adcheck.backends.arrays import Array, Arrays
from adcheck.backends.base import Backend
from adcheck.backends.detection import framework_of
from adcheck.backends.framework import Framework
from adcheck.fingerprint import CROSSED, Fingerprint, Readings
from adcheck.options import SECOND_ORDER, Mode
from adcheck.problem import Problem
from adcheck.results import Check
from adcheck.tracebacks import describe

# A baseline lets the truth move by this share of its norm. Its casts inside may hold it to single precision.
_SLACK = 1e-5


def compare_with_plain(problem: Problem, backend: Backend, check: Check) -> Drawing | None:
    """Fills `check` in. Returns a map of the wrong entries, if there are any."""
    if isinstance(backend, Framework):
        return _compare(problem, backend, backend, check)
    kernel = InNumpy(backend)
    drawing = _compare(problem, backend, kernel, check)
    if check.status == "pass" and kernel.has_two_products:
        return _compare(problem, backend, InNumpy(backend, prefers_push=True), check)
    return drawing


def _compare(problem: Problem, backend: Backend, kernel: Side, check: Check) -> Drawing | None:
    opened: list[Backend] = []

    def open_plain(is_pushed: bool) -> tuple[Side, str]:
        plain = plain_backend(problem, backend, is_pushed)
        opened.append(plain)
        sessions.enter_context(plain.session())
        side = plain if isinstance(plain, Framework) and isinstance(backend, Framework) else InNumpy(plain)
        return side, "hessian" if check.derivative in SECOND_ORDER else plain.derivatives[0]

    with contextlib.ExitStack() as sessions:
        runs = Runs(problem, kernel, check.derivative, open_plain)
        try:
            judged = Judge(runs).run()
        except PlainFailed as failed:
            _report_error(failed, check)
            return None
    with runs.arrays.context():
        drawing = report(judged, runs, check)
        check.fingerprint = _fingerprint(judged, runs.arrays)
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


def _fingerprint(judged: Sequence[Judged], arrays: Arrays) -> Fingerprint:
    """Of the truth, which is the same on every device."""
    readings: dict[bool, Readings] = {True: {}, False: {}}
    largest = max((each.size for each in judged), default=0)
    for each in judged:
        is_value, rows = each.key[0], in_rows(arrays.xp.real(each.truth))
        # Along a row of a softmax's gradient, a plain sum is always zero.
        sums = arrays.on_host(rows[..., ::2].sum(axis=-1)).ravel()
        total, norm = float(sums @ np.cos(np.arange(len(sums)))), each.size * math.sqrt(math.prod(rows.shape))
        # What has cancelled to rounding differs from one machine to the next.
        is_residue = each.glance.truth <= each.glance.noise
        slack = _SLACK * (largest * math.sqrt(math.prod(rows.shape)) if is_residue else norm) + 1e-290
        label = f"{'output' if is_value else 'derivative'} {len(readings[is_value]) // 3}"
        if math.isfinite(total + slack):
            readings[is_value] |= {
                f"norm of {label}": (norm, slack),
                f"weighted sum of {label}": (total, slack),
                f"{CROSSED}{label}": (_crossed(in_rows(each.truth), arrays), slack),
            }
    return Fingerprint(value=readings[True], gradient=readings[False])


def _crossed(rows: Array, arrays: Arrays) -> float:
    """Every entry counts in it, by its row and by its column, and so does its imaginary part."""
    sides = (rows.sum(axis=-1), rows.reshape(-1, rows.shape[-1]).sum(axis=0))
    sums = np.concatenate([arrays.on_host(each).ravel() for each in sides])
    return float((sums @ np.exp(1j * np.arange(len(sums)) ** 2.0)).real)


def _report_error(failed: PlainFailed, check: Check) -> None:
    error = failed.__cause__
    assert error
    check.status, check.failure = "error", describe(error)
    check.reason = "raised"
    check.message = (
        f"`against` must run and be differentiable in {failed}, but it raised {check.failure.headline}"
    )
