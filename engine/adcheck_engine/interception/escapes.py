"""Explains the failure of code that takes real arrays only."""

import re
import traceback
from collections.abc import Sequence
from typing import Any

from ..core.aliases import Function
from ..core.errors import EscapeError
from ..core.frames import innermost_line, is_users_frame, site_of
from ..core.library_names import library_call, without_rule
from ..core.packages import is_own, package_of
from ..custom.plain_calls import fails_plainly

_NAMES_A_TRACED_CLASS = r"\b(Traced|Direct|Exclusive|Stale)\b"


def rejection(error: Exception, function: Function, args: Sequence[Any]) -> EscapeError | None:
    """The refusal to raise for `error`, if a library raised that only because it met a traced value."""
    steps = list(traceback.walk_tb(error.__traceback__))
    raiser = steps[-1][0]
    is_compiled = raiser.f_code.co_filename.endswith(".pyx")
    package = package_of(raiser.f_globals)
    in_library = is_compiled or not (is_users_frame(raiser) or is_own(package) or package == "numpy")
    if not (in_library or re.search(_NAMES_A_TRACED_CLASS, str(error))) or fails_plainly(function, args, {}):
        return None
    sites = [site_of(frame, line) for frame, line in steps if is_users_frame(frame)]
    if name := library_call(frame for frame, _ in steps):
        return EscapeError(without_rule(name, innermost_line(sites)))
    summary = str(error).partition("\n")[0]
    return EscapeError(
        f"the call at {innermost_line(sites)} takes real arrays only, and was given a traced one "
        f"({type(error).__name__}: {summary}). Wrap that call in an @adcheck.primitive with a rule; if the "
        "value is meant to be constant, wrap it in adcheck.stop_gradient."
    )
