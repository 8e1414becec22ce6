"""One derivative of a kernel, compared with the plain implementation's."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from adcheck.against.blocks import in_rows
from adcheck.against.judging import Judge, Judged
from adcheck.against.reporting import Drawing, report
from adcheck.against.runs import PlainFailed, Runs
from adcheck.against.sides import InNumpy, Side, open_plain
from adcheck.backends.arrays import Arrays
from adcheck.backends.base import Backend
from adcheck.backends.framework import Framework
from adcheck.fingerprint import Fingerprint, Readings
from adcheck.options import SECOND_ORDER
from adcheck.problem import Problem
from adcheck.results import Check
from adcheck.tracebacks import describe

# A baseline lets the truth move by this share of its norm. Its casts inside may hold it to single precision.
_SLACK = 1e-5


def compare_with_plain(problem: Problem, backend: Backend, check: Check) -> Drawing | None:
    """Fills `check` in. Returns a map of the wrong entries, if there are any."""
    is_second = check.derivative in SECOND_ORDER
    is_pushed = check.derivative == "jvp" or (backend.only_forward and not isinstance(backend, Framework))
    plain = open_plain(problem, backend, is_pushed and not is_second)
    theirs = "hessian" if is_second else "jvp" if is_pushed and isinstance(plain, Framework) else "gradient"
    sides: tuple[Side, Side] = InNumpy(backend), InNumpy(plain)
    if isinstance(backend, Framework) and isinstance(plain, Framework):
        sides = backend, plain
    with contextlib.ExitStack() as sessions:
        sessions.enter_context(plain.session())
        runs = Runs(problem, *sides, (check.derivative, theirs), backend.auxiliary)
        try:
            judge = Judge(runs)
            judged = judge.run()
        except PlainFailed as failed:
            _report_error(failed, check)
            return None
    with runs.arrays.context():
        drawing = report(judged, runs, check)
        check.fingerprint = _fingerprint(judged, runs.arrays)
    if trusted := plain.custom_rules():
        check.notes.append(f"`against` has custom operations too, which were trusted: {', '.join(trusted)}")
    return drawing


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
        label = f"{'output' if is_value else 'derivative'} {len(readings[is_value]) // 2}"
        if math.isfinite(total + slack):
            readings[is_value] |= {
                f"norm of {label}": (norm, slack),
                f"weighted sum of {label}": (total, slack),
            }
    return Fingerprint(value=readings[True], gradient=readings[False])


def _report_error(failed: PlainFailed, check: Check) -> None:
    error = failed.__cause__
    assert error
    check.status, check.failure = "error", describe(error)
    check.reason = "raised"
    check.message = (
        f"`against` must run and be differentiable in {failed}, but it raised {check.failure.headline}"
    )
