"""`check`: a scenario's checks, for a function and arguments given in Python."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from types import FunctionType
from typing import Any, get_args

import numpy as np
from msgspec.structs import asdict, replace

from adcheck.backends import registry
from adcheck.backends.base import parameters_of
from adcheck.backends.detection import foreign_values, framework_name_of, with_real_parameters
from adcheck.blaming.summary import name_the_culprit
from adcheck.checking import check_problem
from adcheck.checking.scene import Observer, Scene
from adcheck.keywords import read_keywords
from adcheck.leaves import fresh_copy, is_plain_numbers, is_subclassed
from adcheck.options import TYPES, as_list
from adcheck.problem import Argument, Problem, Structure
from adcheck.results import Check, Result
from adcheck.verdicts import conclude, unchecked_claims
from adcheck_engine.extend import float_leaves, is_differentiable, name_of
from adcheck_engine.structures import leaves

Function = Callable[..., Any]

# While it is set, it sees each check of a call of `check`, with the function still at hand.
observer: ContextVar[Observer | None] = ContextVar("observer", default=None)

_STRUCTURES = (None, *get_args(Structure))


def check(
    function: Function,
    *args: Any,
    inputs: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    bounds: Any = None,
    structure: Structure | Mapping[str, Structure] | None = None,
    name: str | None = None,
    **keywords: Any,
) -> Result:
    """Checks the derivative of `function` at `args` against finite differences.

    Floating-point arguments are differentiated, and the others are constants. `inputs` and `constants`
    give further arguments by name. `bounds` and `structure` hold for every input, or for some by name.
    The other keywords, such as `gradient` and `tolerance`, mean what they do in a scenario file.
    """
    if not callable(function):
        raise TypeError(f"check takes a function first, not a {type(function).__name__}")
    arguments = _arguments(function, args, inputs or {}, constants or {}, keywords.get("against"))
    names = [argument.name for argument in arguments if argument.differentiated]
    options = read_keywords(keywords, names)
    has_derivative = bool(options.derivatives)
    if not names and (has_derivative or not _holds_floats(function)):
        raise ValueError(
            "there is nothing to differentiate: integer and boolean arguments are constants, so give at "
            "least one of floating-point type, such as 2.0 for 2"
        )
    if bounds is not None or structure is not None:
        _restrict(arguments, bounds, structure)
    foreign = foreign_values(argument.value for argument in arguments)
    as_given = any(each.is_array for each in foreign)
    problem = Problem(function=function, arguments=arguments, as_given=as_given, **asdict(options))
    detected = (
        [] if has_derivative else [each.framework.name for each in foreign_values([function]) + foreign]
    )
    backends = (
        as_list(options.backends) or detected[:1] or registry.defaults(has_derivative, as_list(options.modes))
    )

    def observe(scene: Scene) -> None:
        name_the_culprit(scene)
        if outer := observer.get():
            outer(scene)

    run = partial(_run, backends=backends, name=name or _name_of(function))
    result = run(problem, observe)
    if result.status != "pass":
        # By the time that it is explained, an optimizer may have moved the caller's arrays in place.
        problem = replace(
            problem, arguments=[replace(each, value=fresh_copy(each.value)) for each in arguments]
        )
    vars(result)["rerun"] = partial(run, problem)
    return result


def _run(problem: Problem, on_check: Observer, backends: Sequence[str], name: str) -> Result:
    left_out: list[str] = []

    def observe(scene: Scene) -> None:
        left_out.extend(scene.backend.left_out if scene.backend else ())
        left_out.extend(scene.first.output.left_out if scene.first else ())
        on_check(scene)

    checks: list[Check] = []
    for backend in backends:
        found = check_problem(problem, backend, observe)
        if problem.search:
            from adcheck.searching.search import search

            found = search(problem, found, observe)
        checks += found
    result = conclude(
        name,
        name,
        checks,
        defaulted=not problem.backends,
        broken=problem.broken,
        raises=problem.expect.raises,
        needs_every_mode=bool(problem.modes),
    )
    result.not_checked += unchecked_claims(problem)
    result.left_out = list(dict.fromkeys(left_out + result.left_out))
    return result


def _with_options(signature: inspect.Signature) -> inspect.Signature:
    """So that `help` and a shell's completion list every keyword."""
    *own, _ = signature.parameters.values()
    options = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None) for key in TYPES]
    return signature.replace(parameters=[*own, *options])


check.__signature__ = _with_options(inspect.signature(check))  # type: ignore[attr-defined]


def _name_of(function: Function) -> str:
    """An inherited class method, such as a torch Function's `apply`, goes by the class it was taken from."""
    if name := framework_name_of(function):
        return name
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{function.__name__}" if isinstance(owner, type) else name_of(function)


def _holds_floats(value: Any) -> bool:
    if is_plain_numbers(value):
        return is_differentiable(value)
    return bool(float_leaves(value)) or any(each.may_hold_floats for each in foreign_values([value]))


def _positional_names(function: Function, count: int, against: Any = None) -> list[str]:
    """A kernel's wrapper often takes `*args`, and the plain implementation then has the names."""
    function = with_real_parameters(function)
    # `inspect.signature` would take a tenth of a small check's time.
    plain: Any = function if type(function) is FunctionType else type(function).__call__
    if type(plain) is FunctionType and not any(
        hasattr(each, name) for each in (plain, function) for name in ("__wrapped__", "__signature__")
    ):
        names = list(plain.__code__.co_varnames[plain is not function : plain.__code__.co_argcount])
    else:
        parameters = parameters_of(function).values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if len(names) < count and callable(against):
        return _positional_names(against, count)
    return names[:count] + ["x" if count == 1 else f"arg{place}" for place in range(len(names), count)]


def _as_argument(value: Any) -> Any:
    """A list of numbers with a float among them stands for an array, as it does in a scenario."""
    if is_plain_numbers(value):
        return value
    if type(value).__module__.startswith("pandas") and np.asarray(value).dtype.kind in "fc":
        raise TypeError(
            f"a pandas {type(value).__name__} cannot be an input: pass its .to_numpy(), or make it a constant"
        )

    def numbers_only(item: Any) -> bool:
        if type(item) is list:
            return all(map(numbers_only, item))
        return isinstance(item, int | float | complex) and not is_subclassed(item)

    if type(value) is list and numbers_only(value) and float_leaves(value):
        rows = {len(item) if type(item) is list else None for item in value}
        return np.array(value) if len(rows) == 1 else value
    return value


def _arguments(
    function: Function,
    args: Sequence[Any],
    inputs: Mapping[str, Any],
    constants: Mapping[str, Any],
    against: Any,
) -> list[Argument]:
    arguments: list[Argument] = []
    for name, given in (
        *zip(_positional_names(function, len(args), against), args, strict=True),
        *inputs.items(),
    ):
        value, by_name = _as_argument(given), len(arguments) >= len(args)
        arguments.append(
            Argument(name=name, value=value, differentiated=_holds_floats(value), by_name=by_name)
        )
    for name, value in constants.items():
        arguments.append(
            Argument(name=name, value=value, differentiated=False, is_stated_constant=True, by_name=True)
        )
    return arguments


def _restrict(arguments: Sequence[Argument], bounds: Any, structure: Any) -> None:
    named = {argument.name: argument for argument in arguments}
    inputs = {name: argument for name, argument in named.items() if argument.differentiated}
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
            known = named if keyword == "bounds" else inputs  # a search keeps a constant within them
            if name not in known:
                kind = "arguments" if known is named else "inputs"
                raise ValueError(f"{keyword} names {name!r}, but the {kind} are {', '.join(known)}")
            if keyword == "structure" and setting not in _STRUCTURES:
                raise ValueError(
                    f"structure must be one of {', '.join(map(str, _STRUCTURES[1:]))}, not {setting!r}"
                )
            if keyword == "bounds" and not (isinstance(setting, Sequence | np.ndarray) and len(setting) == 2):
                raise ValueError(f"bounds must be (low, high), not {setting!r}")
            setattr(known[name], keyword, tuple(setting) if keyword == "bounds" else setting)
