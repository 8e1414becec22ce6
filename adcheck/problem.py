"""What is to be checked. Scenario files and `adcheck.check` both reduce to a `Problem`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct

from adcheck.options import Options
from adcheck.results import Reason

Structure = Literal["symmetric", "lower", "upper", "diagonal"]


class InvalidProblem(Exception):
    """What was asked cannot be checked. It is no error of the user's code, so `expect.raises` never fits."""

    def __init__(self, message: str, reason: Reason = "invalid problem") -> None:
        super().__init__(message)
        self.reason = reason


class BrokenCondition(Exception):
    """A derivative that is right as it was checked goes wrong in a way that its framework may call it."""


class Argument(Struct, kw_only=True):
    name: str
    value: Any
    differentiated: bool = True
    is_stated_constant: bool = False  # the user said so, and needs no note on the floats in it
    by_name: bool = False  # passed as a keyword; the others go by position, in order
    bounds: tuple[Any, Any] | None = None  # None on one side leaves it open
    structure: Structure | None = None


class Problem(Options, kw_only=True):
    """One function at one point. It has every one of the `Options` too, such as `seed` and `budget`."""

    function: Callable[..., Any]
    arguments: Sequence[Argument]  # several results of a derivative follow this order
    point: int = 0
    as_given: bool = False  # the caller made the framework's arrays, so nothing else is turned into one
