"""Marks an error with the call of a user's rule that it came from."""

from typing import TypeVar

from ..core.aliases import Function
from ..core.frames import Site

E = TypeVar("E", bound=BaseException)

_ATTRIBUTE = "_rule_origin"


class RuleOrigin:
    def __init__(self, name: str, decorator: str, rule: Function, stack: list[Site]) -> None:
        self.name = name  # of the primitive
        self.decorator = decorator  # "rrule" or "frule"
        self.rule = rule
        self.stack = stack  # of the primitive's call

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickles as None, since the error must still pickle where the rule does not."""
        return type(None), ()


class CallNote(str):
    """The note on an error that names the call. It repeats what the error's `forward_frames` hold."""

    __slots__ = ()


def rule_origin(error: BaseException) -> RuleOrigin | None:
    """The innermost call of a user's rule, or of its pullback, that the error passed through."""
    return vars(error).get(_ATTRIBUTE)


def mark(error: BaseException, origin: RuleOrigin) -> None:
    vars(error).setdefault(_ATTRIBUTE, origin)


def mark_from_sweep(error: BaseException, origin: RuleOrigin) -> None:
    """A sweep runs long after the call, so its errors also carry the call's own stack."""
    mark(error, origin)
    if not hasattr(error, "forward_frames"):
        error.forward_frames = origin.stack  # type: ignore[attr-defined]
        if origin.stack:
            error.add_note(CallNote(f"{origin.name} was called at {origin.stack[-1]}"))


def in_place_of(error: BaseException, refusal: E) -> E:
    """The refusal, as if it had been raised where `error` was."""
    if origin := rule_origin(error):
        mark(refusal, origin)
    return refusal.with_traceback(error.__traceback__)
