"""The ways the engine refuses. None of them is ever replaced by a zero."""

import enum
from typing import NoReturn


class DifferentiationError(Exception):
    """The derivative cannot be computed."""


class NoRuleError(DifferentiationError):
    """An operation has no derivative rule."""


class EscapeError(DifferentiationError):
    """A differentiated value was about to lose its derivative."""


class MissingRuleError(NoRuleError):
    """A primitive has a rule for the other mode only, and its body cannot be differentiated."""


class SourceModeError(DifferentiationError):
    """`source` mode cannot follow a differentiated value somewhere, though `reverse` may."""


class HiddenValueError(DifferentiationError):
    """A rule used a differentiated value that is not among its arguments."""


class MissingDerivativeError(DifferentiationError):
    """The requested derivative depends on one marked `not_implemented`."""


class ShapeHint(enum.Enum):
    """The likely cause of a tangent's wrong shape. Each value is the clause that ends the message."""

    TRANSPOSED = "it looks transposed"
    MISSING_SUM = "a sum over the broadcast axes is missing"


class InvalidTangentError(DifferentiationError):
    """A tangent or cotangent does not fit the value it belongs to."""

    given: object = None  # the tangent, where it is at hand

    def __init__(self, message: str = "", hint: ShapeHint | None = None) -> None:
        super().__init__(f"{message}; {hint.value}" if hint else message)
        self.hint = hint


def refuse_second_order() -> NoReturn:
    raise SourceModeError(
        "source mode gives first derivatives only, and cannot itself be differentiated. Use `reverse` mode."
    )
