"""Rules whose value is SciPy's, and whose derivative is that of a twin which is seen to give the same value.

SciPy's conventions vary with its version, its options and its LAPACK. Comparing the two values turns any
that a twin does not share into a refusal.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.aliases import Function
from ...core.context import context, quietly
from ...core.values import concrete, has_derivative, is_differentiable, traced_among
from ..table import HANDLERS, no_rule
from ..twins import with_derivative_of, without_derivative
from .overwriting import Overwriting

# Of the largest entry. Another convention is wrong by far more, and so is a solve with no digit to spare.
_AGREEMENT = 1e-2
_WITHOUT_EFFECT = ("overwrite_", "check_finite", "lapack_driver", "driver")  # on the mathematics


def _agree(twin: Any, exact: Any) -> np.bool:
    twin, exact = np.ravel(twin), np.ravel(exact)
    if twin.shape != exact.shape:
        return np.False_
    finite = np.isfinite(twin) & np.isfinite(exact)
    # The floor is for a value that should be zero, and is only rounding.
    slack = _AGREEMENT * np.max(np.abs(exact[finite]), initial=0) + np.finfo(exact.dtype).eps ** 0.5
    return np.all(np.abs(twin[finite] - exact[finite]) <= slack)


def agrees(twin: Any, exact: Any) -> bool:
    return bool(concrete(without_derivative(_agree, twin, exact)))


def like(twin: Any, exact: Any, name: str) -> Any:
    """`exact`, differentiated as `twin` is. Both may be tuples. A twin of None has no derivative."""
    if isinstance(exact, tuple):
        return tuple(like(*pair, name) for pair in zip(twin, exact, strict=True))
    if has_derivative(twin) and is_differentiable(exact) and not agrees(twin, exact):
        no_rule(f"{name}, at these values or with these options,")
    return with_derivative_of(twin, exact)


def _protected(value: Any) -> Any:
    """SciPy may overwrite an argument, or return it."""
    if type(value) in (list, tuple):
        return type(value)(map(_protected, value))
    return value.copy("K") if type(value) is np.ndarray else value


def exact_result(function: Function, *args: object, **kwargs: object) -> Any:
    """SciPy's own result. In a compiled gradient, the arrays in it can vary and the rest is guarded."""
    kinds: list[type] = []

    def compute(*args: object, **kwargs: object) -> Any:
        result = function(*_protected(args), **{key: _protected(each) for key, each in kwargs.items()})
        if type(result) is not tuple:
            return result
        kinds[:] = map(type, result)
        return tuple(
            np.asarray(False if each is None else each)[()] if _is_python(each) else each for each in result
        )

    result = without_derivative(compute, *args, **kwargs)
    if not kinds:
        return result
    return tuple(
        None if kind is type(None) else kind(concrete(each)) if kind in (int, bool) else each
        for kind, each in zip(kinds, result, strict=True)
    )


def _is_python(value: object) -> bool:
    return value is None or type(value) in (int, bool)


def options_of(name: str, function: Function, twin: Function, args: Any, kwargs: Any) -> Any:
    """The arguments that the twin gets, after `exact`. One that it does not take is refused."""
    signature, takes = signature_of(function), signature_of(twin).parameters
    if any(each.kind is each.VAR_POSITIONAL for each in takes.values()):
        return args, kwargs
    options = {}
    for key, value in signature.bind(*args, **kwargs).arguments.items():
        if key in takes:
            options[key] = value
        elif not (key.startswith(_WITHOUT_EFFECT) or value is signature.parameters[key].default):
            no_rule(f"{name} with {key}=")
    return (), options


signature_of = functools.cache(inspect.signature)


def twin_of(module: Any, *names: str) -> Callable[[Function], Function]:
    """Registers `twin(exact, ...)`, whose other parameters are named as SciPy's are.

    A name that this version of SciPy lacks is passed over.
    """

    def register(twin: Function) -> Function:
        for name in names or [twin.__name__]:
            if function := vars(module).get(name):
                HANDLERS[function] = _handler(f"{module.__name__}.{name}", function, twin)
        return twin

    return register


def _may_overwrite(function: Function, args: Any, kwargs: dict[str, Any]) -> bool:
    given = (*zip(signature_of(function).parameters, args, strict=False), *kwargs.items())
    return any(key.startswith("overwrite_") and value for key, value in given)


def _handler(name: str, function: Function, twin: Function) -> Function:
    def handler(*args: object, **kwargs: object) -> Any:
        if not (context.tapes and _may_overwrite(function, args, kwargs)):
            return differentiated(function, args, kwargs)
        call = Overwriting(name, function)
        return call.passed_on((*args, *kwargs.values()), differentiated(call, args, kwargs))

    def differentiated(compute: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        exact = exact_result(compute, *args, **kwargs)
        if not any(map(has_derivative, traced_among((*args, *kwargs.values())))):
            return exact
        args, options = options_of(name, function, twin, args, kwargs)
        return like(quietly(lambda: twin(exact, *args, **options)), exact, name)

    return handler


def refined(solution: Any, newton_step: Function) -> Any:
    """The solution of an equation, with the derivatives that the implicit function theorem gives it.

    From a constant that solves it, each Newton step doubles the number of orders that are right.
    """
    for _ in range(max(len(context.tapes), 1).bit_length()):
        solution = newton_step(solution)
    return solution
