"""What a refusal says of a library's call: its public name, and what to write instead."""

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from .frames import is_users_frame
from .packages import OWNERS, Owner

_GIVE_IT_A_RULE = (
    "Wrap the call in an @adcheck.primitive and give that an rrule or frule, or pass its arguments "
    "through adcheck.stop_gradient if they are meant to be constant"
)
_DENSE = "Take `.toarray()`, and use {}"
_SPLINES = (
    "Akima1DInterpolator",
    "BSpline",
    "CubicHermiteSpline",
    "CubicSpline",
    "PchipInterpolator",
    "PPoly",
)
_ONLY_CALL_IT = (
    "Only a call of a spline has one: use `spline(x, nu)` for a derivative, scipy.integrate.quad of the "
    "spline for an integral, and brentq for a root"
)

# By the start of a public name.
_EQUIVALENTS = {
    "np.random": "Draw with constant parameters, as in `loc + scale * rng.normal(size=n)`, or draw indices",
    "np.ma.": "Use np.where, or the `where` of a reduction",
    "np.matrix": "Use a plain array, and `@`",
    "np.arange": "Use `start + step * np.arange(n)`",
    "np.lib.stride_tricks.as_strided": "Use sliding_window_view",
    "statistics": "Use np.mean, np.median, or np.var and np.std with `ddof=1`",
    "pandas": "Take `.to_numpy()` of each column, and compute with the arrays",
    "scipy.interpolate": "Use np.interp or CubicSpline, or fit to np.eye(n) and multiply by the data",
    **{f"scipy.interpolate.{spline}.": _ONLY_CALL_IT for spline in _SPLINES},
    "scipy.linalg.cholesky_banded": "Use scipy.linalg.solveh_banded",
    "scipy.linalg.ldl": "Use scipy.linalg.cholesky or lu",
    "scipy.linalg.rq": "Use scipy.linalg.qr",
    "scipy.linalg.schur": "Use scipy.linalg.eig or eigh",
    "scipy.ndimage": "Use np.pad with sliding_window_view",
    "scipy.sparse.linalg.eigs": _DENSE.format("scipy.linalg.eig or eigh"),
    "scipy.sparse.linalg.norm": _DENSE.format("np.linalg.norm"),
    "scipy.sparse.linalg.spilu": "Build the preconditioner from adcheck.stop_gradient of the matrix",
    "scipy.sparse.linalg.svds": _DENSE.format("scipy.linalg.svd"),
    "scipy.stats.linregress": "Use np.polyfit",
}


def without_rule(name: str, line: str, advice: str = "") -> str:
    known = [start for start in _EQUIVALENTS if name.startswith(start)]
    advice = advice or (_EQUIVALENTS[max(known, key=len)] if known else _GIVE_IT_A_RULE)
    return f"{name} has no derivative rule (used at {line}). {advice}."


def _exported(module: str, name: str) -> str:
    """By the outermost module that has the name."""
    parts, head = module.split("."), name.partition(".")[0]
    prefixes = [".".join(parts[:count]) for count in range(2 - (parts[0] != "scipy"), len(parts) + 1)]
    defined = getattr(sys.modules.get(module), head, None)
    found = (each for each in prefixes if defined and vars(sys.modules[each]).get(head) is defined)
    path = next(found, module).split(".")
    return ".".join([*("np" if each == "numpy" else each for each in path if each[:1] not in "_"), name])


def public_name(function: Any) -> str:
    """`scipy.linalg.schur`, whatever private module defines it."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if name and hasattr(type(owner), name):
        return f"{public_name(type(owner))}.{name}"
    if not name:
        return public_name(type(function))
    if type(function).__name__ == "fortran":
        return f"the Fortran {name}"
    module = getattr(function, "__module__", None) or ("scipy.special" if _is_special(function) else "")
    # A distribution of `scipy.stats` is an instance of a class such as `norm_gen`.
    return _exported(module, getattr(function, "__qualname__", name)).removesuffix("_gen")


def _is_special(function: Any) -> bool:
    return getattr(sys.modules.get("scipy.special"), function.__name__, None) is function


def library_call(frames: Iterable[FrameType]) -> str:
    """The library's function that the user's last frame called, if any. The frames run outermost first."""
    name = ""
    for frame in frames:
        module = str(frame.f_globals.get("__name__"))
        if is_users_frame(frame):
            name = ""
        elif (
            not name
            and (OWNERS[module] is Owner.LIBRARY or module == "statistics")
            and "<locals>" not in frame.f_code.co_qualname
        ):
            owner = frame.f_locals.get("self")
            name = _exported(module, frame.f_code.co_qualname)
            name = name if owner is None else f"{public_name(type(owner))}.{frame.f_code.co_name}"
    return name
