"""`check` and `assert_gradients`: a scenario's checks, for a function and arguments given in Python."""

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, Literal

import numpy as np

from adcheck.backends import BACKENDS
from adcheck.backends.base import parameters_of
from adcheck.backends.detection import (
    array_framework,
    foreign_leaves,
    framework_of,
    may_hold_floats,
    with_real_parameters,
)
from adcheck.checking import check_problem
from adcheck.problem import HAND_WRITTEN, Argument, Problem, Structure
from adcheck.results import Result
from adcheck.verdicts import Broken, conclude, default_backends
from adcheck_engine.extend import float_leaves, name_of
from adcheck_engine.structures import leaves

Function = Callable[..., Any]

_STRUCTURES = (None, "symmetric", "lower", "upper", "diagonal")


def check(
    function: Function,
    *args: Any,
    inputs: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    gradient: Function | Literal["returned"] | None = None,
    jacobian: Function | None = None,
    hessian: Function | None = None,
    derivative: Function | None = None,
    vjp: Function | None = None,
    jvp: Function | None = None,
    backends: str | Sequence[str] | None = None,
    reference: Function | Literal["none"] | None = None,
    order: int = 1,
    bounds: Any = None,
    structure: Structure | Mapping[str, Structure] | None = None,
    expect: Mapping[str, Any] | None = None,
    broken: Broken | None = None,
    tolerance: Mapping[str, float] | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Result:
    """Checks the derivative of `function` at `args` against finite differences.

    Floating-point arguments are differentiated, and the others are constants. `inputs` and `constants`
    give further arguments by name. `bounds` and `structure` hold for every input, or for some by name.
    The other keywords mean what they do in a scenario file.
    """
    if not callable(function):
        raise TypeError(f"check takes a function first, not a {type(function).__name__}")
    written = dict(zip(HAND_WRITTEN, (gradient, jacobian, derivative, vjp, jvp, hessian), strict=True))
    derivatives = {key: claim for key, claim in written.items() if claim is not None}
    for key, claim in derivatives.items():
        if not callable(claim) and not (key == "gradient" and isinstance(claim, str) and claim == "returned"):
            other = ', or "returned" if the function returns (value, gradient)' if key == "gradient" else ""
            raise TypeError(
                f"{key} must be a function of the same arguments{other}; got a {type(claim).__name__}"
            )
    expect = _with_keys("expect", expect, ("value", "gradient", "raises", "rules"))
    tolerance = _with_keys("tolerance", tolerance, ("rtol", "atol"))
    if not all(0 <= value < np.inf for value in tolerance.values()):
        raise ValueError(f"a tolerance must be a finite number and not negative, but is {tolerance}")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    if (
        reference is not None
        and not callable(reference)
        and (reference != "none" or "gradient" not in expect)
    ):
        raise ValueError('reference must be a function, or "none" together with expect={"gradient": ...}')

    arguments = _arguments(function, args, inputs or {}, constants or {})
    has_fields = not derivatives and _holds_floats(function)
    if not has_fields and not any(argument.differentiated for argument in arguments):
        raise ValueError(
            "there is nothing to differentiate: integer and boolean arguments are constants, so give at "
            "least one of floating-point type, such as 2.0 for 2"
        )
    _restrict(arguments, bounds, structure)
    expected_gradient = expect.get("gradient", {})
    if not isinstance(expected_gradient, Mapping):
        names = [argument.name for argument in arguments if argument.differentiated]
        expected_gradient = dict(
            zip(names, expected_gradient if len(names) > 1 else [expected_gradient], strict=True)
        )
    rules = expect.get("rules", ())
    values = [function, *(argument.value for argument in arguments)]
    problem = Problem(
        as_given=any(map(array_framework, foreign_leaves(values[1:]))),
        function=function,
        arguments=arguments,
        derivatives=derivatives,
        reference=reference,
        order=order,
        rtol=tolerance.get("rtol"),
        atol=tolerance.get("atol", 0.0),
        seed=seed,
        expected_value=expect.get("value"),
        expected_gradient=expected_gradient,
        expected_rules=[rule if isinstance(rule, str) else name_of(rule) for rule in _listed(rules)],
    )
    framework = None if derivatives else framework_of(values)
    chosen = _listed(backends or framework or default_backends(bool(derivatives)))
    for backend in chosen:
        if backend not in BACKENDS:
            raise ValueError(f"there is no backend {backend!r}; choose from {', '.join(BACKENDS)}")
    checks = [each for backend in chosen for each in check_problem(problem, backend)]
    name, raises = name or _name_of(function), expect.get("raises")
    raises = getattr(raises, "__name__", raises)
    return conclude(name, name, checks, defaulted=not backends, broken=broken, raises=raises)


def assert_gradients(function: Function, *args: Any, **keywords: Any) -> Result:
    """Like `check`, but raises `AssertionError` with the diff unless it is a pass or a known failure."""
    __tracebackhide__ = True
    from adcheck.diff import format_result

    result = check(function, *args, **keywords)
    if not result.acceptable:
        raise AssertionError(format_result(result))
    return result


def _name_of(function: Function) -> str:
    """An inherited class method, such as a torch Function's `apply`, goes by the class it was taken from."""
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{function.__name__}" if isinstance(owner, type) else name_of(function)


def _holds_floats(value: Any) -> bool:
    return bool(float_leaves(value)) or any(map(may_hold_floats, foreign_leaves([value])))


def _listed(value: Any) -> Sequence[Any]:
    return [value] if isinstance(value, str) or callable(value) else list(value)


def _with_keys(keyword: str, given: Mapping[str, Any] | None, keys: Sequence[str]) -> Mapping[str, Any]:
    if given is not None and not (isinstance(given, Mapping) and all(key in keys for key in given)):
        raise ValueError(f"{keyword} must be a dict with keys among {', '.join(keys)}, not {given!r}")
    return given or {}


def _positional_names(function: Function, count: int) -> list[str]:
    function = with_real_parameters(function)
    # `inspect.signature` would take a tenth of a small check's time.
    plain: Any = function if type(function) is FunctionType else type(function).__call__
    if (
        type(plain) is FunctionType
        and not hasattr(plain, "__wrapped__")
        and not hasattr(function, "__wrapped__")
    ):
        names = list(plain.__code__.co_varnames[plain is not function : plain.__code__.co_argcount])
    else:
        parameters = parameters_of(function).values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names[:count] + ["x" if count == 1 else f"arg{place}" for place in range(len(names), count)]


def _as_argument(value: Any) -> Any:
    """A list of numbers with a float among them stands for an array, as it does in a scenario."""

    if type(value).__module__.startswith("pandas") and np.asarray(value).dtype.kind in "fc":
        raise TypeError(
            f"a pandas {type(value).__name__} cannot be an input: pass its .to_numpy(), or make it a constant"
        )

    def numbers_only(item: Any) -> bool:
        return all(map(numbers_only, item)) if type(item) is list else isinstance(item, int | float | complex)

    if type(value) is list and numbers_only(value) and float_leaves(value):
        rows = {len(item) if type(item) is list else None for item in value}
        return np.array(value) if len(rows) == 1 else value
    return value


def _arguments(
    function: Function, args: Sequence[Any], inputs: Mapping[str, Any], constants: Mapping[str, Any]
) -> list[Argument]:
    positional = zip(_positional_names(function, len(args)), map(_as_argument, args), strict=True)
    named = {name: _as_argument(value) for name, value in inputs.items()}
    return [
        *(
            Argument(name=name, value=value, differentiated=_holds_floats(value))
            for name, value in positional
        ),
        *(
            Argument(name=name, value=value, differentiated=_holds_floats(value), by_name=True)
            for name, value in named.items()
        ),
        *(
            Argument(name=name, value=value, differentiated=False, by_name=True)
            for name, value in constants.items()
        ),
    ]


def _restrict(arguments: Sequence[Argument], bounds: Any, structure: Any) -> None:
    inputs = {argument.name: argument for argument in arguments if argument.differentiated}
    for keyword, given in (("bounds", bounds), ("structure", structure)):
        if given is None:
            continue
        if not isinstance(given, Mapping):
            matrices = [
                name
                for name, each in inputs.items()
                if any(getattr(x, "ndim", 0) > 1 for _, x in leaves(each.value))
            ]
            given = dict.fromkeys((matrices or inputs) if keyword == "structure" else inputs, given)
        for name, setting in given.items():
            if name not in inputs:
                raise ValueError(f"{keyword} names {name!r}, but the inputs are {', '.join(inputs)}")
            if keyword == "structure" and setting not in _STRUCTURES:
                raise ValueError(
                    f"structure must be one of {', '.join(map(str, _STRUCTURES[1:]))}, not {setting!r}"
                )
            if keyword == "bounds" and not (isinstance(setting, Sequence | np.ndarray) and len(setting) == 2):
                raise ValueError(f"bounds must be (low, high), not {setting!r}")
            setattr(inputs[name], keyword, tuple(setting) if keyword == "bounds" else setting)
