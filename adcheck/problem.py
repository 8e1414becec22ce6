"""What is to be checked. Scenario files and `adcheck.check` both reduce to a `Problem`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

Structure = Literal["symmetric", "lower", "upper", "diagonal"]
HAND_WRITTEN = ("gradient", "jacobian", "derivative", "vjp", "jvp", "hessian")
BUILT_IN_MODES = ("reverse", "forward", "compiled", "source")
FRAMEWORKS = ("torch", "jax", "autograd")


class InvalidProblem(Exception):
    """What was asked cannot be checked. It is no error of the user's code, so `expect.raises` never fits."""


class Argument(Struct, kw_only=True):
    name: str
    value: Any
    differentiated: bool = True
    by_name: bool = False  # passed as a keyword; the others go by position, in order
    bounds: tuple[Any, Any] | None = None  # None on one side leaves it open
    structure: Structure | None = None


class Problem(Struct, kw_only=True):
    function: Callable[..., Any]
    arguments: Sequence[Argument]  # several results of a derivative follow this order
    derivatives: Mapping[str, Callable[..., Any] | Literal["returned"]] = {}
    reference: Callable[..., Any] | Literal["none"] | None = None
    order: int = 1
    rtol: float | None = None
    atol: float = 0.0
    seed: int = 0
    point: int = 0
    expected_value: Any = None
    expected_gradient: Mapping[str, Any] = {}
    expected_rules: Sequence[str] = ()
    as_given: bool = False  # the caller made the framework's arrays, so nothing else is turned into one
