"""One line on how a derivative is wrong, where the numbers prove it."""

from collections.abc import Sequence

import numpy as np

from adcheck.results import Check, Mismatch


def pattern(check: Check, mismatches: Sequence[Mismatch]) -> str:
    got, expected, uncertainty = (
        np.array([getattr(each, name) for each in mismatches]) for name in ("got", "expected", "uncertainty")
    )
    names = list(dict.fromkeys(each.input for each in mismatches))
    listed = ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
    subject = f"the {check.derivative} of {listed}"
    if not np.isfinite(got).all():
        return f"{subject} is NaN or infinite where the function has a finite slope"
    if not got.any():
        return f"{subject} is zero where the function moves: a term is missing or dropped"
    slack = uncertainty + 1e-6 * np.abs(expected)
    if (np.abs(got + expected) <= slack).all():
        return f"{subject} has the wrong sign"
    if len(got) > 1 and expected.all():
        factor = float(np.median(got / expected))
        if (np.abs(got - factor * expected) <= 2 * abs(factor) * slack).all():
            return f"{subject} is {factor:.6g} times what it should be"
    return f"{subject} differs from finite differences"
