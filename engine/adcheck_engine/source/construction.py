"""Making an object in the forward pass, with its `__new__` and `__init__` transformed."""

import functools
from types import FunctionType, SimpleNamespace
from typing import Any

from ..core.aliases import Function
from . import attributes
from .exposure import exposes, foreign, untouched
from .run import Run

# Their `__new__` keeps or ignores its arguments, and computes nothing from them.
_ALLOCATORS = (
    object,
    list,
    dict,
    SimpleNamespace,
    functools.partial,
    super,
    property,
    staticmethod,
    classmethod,
)


def is_generated(function: object) -> bool:
    return type(function) is FunctionType and function.__code__.co_filename == "<string>"


def construct(run: Run, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not exposes(run, *args, *kwargs.values(), cls):
        return cls(*args, **kwargs)
    new = cls.__new__
    if type(new) is FunctionType:
        instance = run.invoke(new, (cls, *args), kwargs)
    elif issubclass(cls, BaseException) or any(new is each.__new__ for each in _ALLOCATORS):
        instance = new(cls, *args, **kwargs)
    else:
        return foreign(run, cls, args, kwargs)
    if isinstance(instance, cls) and (initialise := type(instance).__init__) is not object.__init__:
        run.invoke(initialise, (instance, *args), kwargs)
    return instance


def is_generated_constructor(function: Function, args: tuple[Any, ...]) -> bool:
    """Whether it is the `__init__` of a dataclass or the `__new__` of a named tuple, which have no source."""
    if not (args and is_generated(function)):
        return False
    name = function.__name__
    marker, cls = ("_fields", args[0]) if name == "__new__" else ("__dataclass_fields__", type(args[0]))
    owners = [each for each in getattr(cls, "__mro__", ()) if marker in vars(each)]
    return name in ("__new__", "__init__") and any(getattr(each, name) is function for each in owners)


def generated_constructor(run: Run, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function.__name__ == "__new__":
        return function(*args, **kwargs)
    instance, further = args[0], []

    class Blank:
        """Shows what `__init__` would store and pass on, without running any of the class's own code."""

        def __post_init__(self, *values: object) -> None:
            further.append(values)

    untouched(run, function.__closure__, "the default factory of a dataclass")
    function(blank := Blank(), *args[1:], **kwargs)
    store = attributes.stored if instance.__dataclass_params__.frozen else attributes.set_attribute
    for name, value in vars(blank).items():
        store(run, instance, name, value)
    for values in further:
        run.invoke(attributes.read(run, instance, "__post_init__"), values, {})
    return None
