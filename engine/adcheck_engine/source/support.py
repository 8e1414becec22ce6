"""The names that generated code uses. An operation takes the run first, and gives a value and a step."""

from collections.abc import Callable
from typing import Any

from ..core.aliases import Function
from . import attributes, exposure, items, iteration, operators, standard
from .item_assignment import set_item
from .run import Outcome, Run, python_method


def _special(run: Run, owner: object, name: str, *args: object) -> Any:
    method = getattr(type(owner), name, None)
    if method is None:
        raise TypeError(f"{type(owner).__name__!r} object has no {name}")
    return run.invoke(method, (owner, *args), {})


def _delete(run: Run, owner: object, name: str, key: object) -> Any:
    if python_method(owner, name):
        return _special(run, owner, name, key)
    return getattr(type(owner), name)(owner, key)


def _leave(run: Run, manager: object, error: BaseException | None) -> bool:
    """Whether the context manager suppresses the error."""
    details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
    return bool(_special(run, manager, "__exit__", *details)) and run.refusal is None


def _formatted(run: Run, value: object, specification: str, conversion: str | None) -> str:
    template = f"{{0{'!' + conversion if conversion else ''}:{{1}}}}"
    return exposure.observed(run, template.format, (value, specification), {})


def _collecting(operation: Function) -> Callable[..., Outcome]:
    return lambda run, *args: run.collecting(operation, *args)


def helpers(call: Function) -> dict[str, Any]:
    of_several_steps: dict[str, Function] = {
        "set_item": set_item,
        "set_attribute": attributes.set_attribute,
        "delete": _delete,
        "iterate": iteration.followed,
        "contains": operators.contains,
        "keywords": standard.keywords,
        "hashed": exposure.hashed,
        "untouched": exposure.untouched,
        "formatted": _formatted,
        "enter": lambda run, manager: _special(run, manager, "__enter__"),
        "leave": _leave,
    }
    return {
        **operators.OPERATORS,
        **{name: _collecting(operation) for name, operation in of_several_steps.items()},
        "call": call,
        "item": items.item,
        "attribute": attributes.attribute,
        "in_place": operators.in_place,
        "truth": operators.truth,
        "consumes": standard.consumes,
        "advance": iteration.advance,
        "unpack": iteration.unpack,
        "exhausted": iteration.EXHAUSTED,
        # The user may have given these names to something else.
        **{each.__name__: each for each in (slice, set, dict, BaseException)},
    }
