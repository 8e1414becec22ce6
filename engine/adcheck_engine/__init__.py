"""Automatic differentiation of plain NumPy code."""

from .arrays.inbounds import inbounds
from .arrays.stop_gradient import stop_gradient
from .core.errors import (
    DifferentiationError,
    EscapeError,
    HiddenValueError,
    InvalidTangentError,
    MissingDerivativeError,
    MissingRuleError,
    NoRuleError,
    SourceModeError,
)
from .core.tangents import NoTangent, Tangent, Thunk, ZeroTangent, not_implemented
from .custom.calls import opt_out
from .custom.primitives import frule, primitive, rrule
from .transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "DifferentiationError",
    "EscapeError",
    "HiddenValueError",
    "InvalidTangentError",
    "MissingDerivativeError",
    "MissingRuleError",
    "NoRuleError",
    "NoTangent",
    "SourceModeError",
    "Tangent",
    "Thunk",
    "ZeroTangent",
    "frule",
    "grad",
    "hessian",
    "inbounds",
    "jacobian",
    "jvp",
    "not_implemented",
    "opt_out",
    "primitive",
    "rrule",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
