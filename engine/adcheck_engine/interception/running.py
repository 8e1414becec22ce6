"""Calls the user's function while a tape is open."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from ..core.aliases import Function
from ..core.composites import Composite
from ..core.context import context, within
from ..core.errors import DifferentiationError
from ..core.frames import call_user
from ..core.lost import refuse_if_used
from ..core.records import Tape, Traced, settled
from ..core.values import holds_traced
from ..custom.origins import in_place_of
from ..rules.table import operand
from ..structures import float_leaves, map_leaves
from .hooks import covered, invoke
from .reachability import Reach


def run_on(tape: Tape, function: Function, args: Sequence[Any], reach: Reach, **changes: Any) -> Any:
    """Calls the function with `tape` open. A refusal is raised even if something caught it on the way."""
    changes.update(tapes=(*context.tapes, tape), call=invoke)
    if tape.differentiates:
        changes.setdefault("clues", (*context.clues, tape.clues))
    try:
        result = covered(reach, within, changes, call_user, invoke, function, *args)
    except Exception as error:
        if tape.refusal is None or isinstance(error, DifferentiationError):
            raise
        raise in_place_of(error, tape.refusal) from None
    if tape.refusal is not None:
        raise tape.refusal
    result = map_leaves(_as_output, result)
    if tape.lost:
        refuse_if_used(tape, float_leaves(result))
    return result


def _as_output(leaf: object) -> Any:
    if isinstance(leaf, Composite):
        return leaf.as_output() if leaf.is_differentiated() else leaf.plain()
    return settled(leaf if isinstance(leaf, Traced | deque) or not holds_traced(leaf) else operand(leaf))
