"""Attributes in the forward pass. Whatever Python code a read or a store runs is transformed."""

import functools
import inspect
import weakref
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from . import library
from .exposure import behind, foreign
from .run import NUMERIC, Outcome, Run, python_method

_ABOUT_THE_FORM = frozenset(
    {"shape", "ndim", "size", "dtype", "strides", "itemsize", "nbytes", "flags", "device"}
)
_DERIVED = frozenset({"T", "mT", "real", "imag"})
_ABSENT = object()


def attribute(run: Run, owner: object, name: str) -> Outcome:
    if type(owner) is ModuleType or (type(owner) is np.ndarray and name in _ABOUT_THE_FORM):
        return getattr(owner, name), None
    return run.collecting(read, owner, name)


def _member(classes: tuple[type, ...], name: str) -> Any:
    for cls in classes:
        if name in vars(cls):
            return vars(cls)[name]
    return None


def read(run: Run, owner: object, name: str, default: object = _ABSENT) -> Any:
    """`getattr`."""
    owner = behind(owner) if type(owner) in weakref.ProxyTypes else owner
    try:
        if run.is_differentiated(owner):
            return _of_number(run, owner, name)
        try:
            if own := python_method(owner, "__getattribute__"):
                return run.invoke(own, (owner, name), {})
            return looked_up(run, owner, name)
        except AttributeError:
            if own := python_method(owner, "__getattr__"):
                return run.invoke(own, (owner, name), {})
            raise
    except AttributeError:
        if default is _ABSENT:
            raise
        return default


def _of_number(run: Run, owner: object, name: str) -> Any:
    value = getattr(owner, name)
    if name in _DERIVED:
        return library.by_rules(run, getattr, (owner, name), {})
    if not (callable(value) or name in _ABOUT_THE_FORM or name in ("flat", "base", "__doc__")):
        run.refuse(f"a differentiated value through its attribute `{name}`")
    return value


def looked_up(run: Run, owner: object, name: str) -> Any:
    """`object.__getattribute__`."""
    instance, classes = owner, type(owner).__mro__
    if isinstance(owner, super):
        proxy: Any = owner
        instance, classes = proxy.__self__, proxy.__self_class__.__mro__
        classes = classes[classes.index(proxy.__thisclass__) + 1 :]
    member = _member(classes, name)
    if isinstance(owner, type) and member is None:
        if own := python_method(member := _member(owner.__mro__, name), "__get__"):
            return run.invoke(own, (member, None, owner), {})
    elif member is None or type(member) is FunctionType:
        pass
    elif type(member) is property and member.fget:
        return run.invoke(member.fget, (instance,), {})
    elif inspect.isdatadescriptor(member) or name not in getattr(instance, "__dict__", ()):
        if isinstance(member, functools.cached_property):
            return vars(instance).setdefault(name, run.invoke(member.func, (instance,), {}))
        if own := python_method(member, "__get__"):
            return run.invoke(own, (member, instance, type(instance)), {})
        if isinstance(member, property) and member.fget:
            return run.invoke(member.fget, (instance,), {})
    getter: Any = type(owner).__getattribute__
    return (object.__getattribute__ if type(getter) is FunctionType else getter)(owner, name)


def set_attribute(run: Run, owner: object, name: str, value: object) -> None:
    owner = behind(owner) if type(owner) in weakref.ProxyTypes else owner
    if own := python_method(owner, "__setattr__"):
        run.invoke(own, (owner, name, value), {})
    else:
        stored(run, owner, name, value)


def stored(run: Run, owner: object, name: str, value: object) -> None:
    """`object.__setattr__`."""
    member = _member(type(owner).__mro__, name)
    if own := python_method(member, "__set__"):
        run.invoke(own, (member, owner, value), {})
    elif isinstance(member, property) and member.fset:
        run.invoke(member.fset, (owner, value), {})
    elif isinstance(owner, NUMERIC) or inspect.isgetsetdescriptor(member):
        foreign(run, setattr, (owner, name, value), {}, f"changes `{name}` in compiled code")
    else:
        (object.__setattr__ if python_method(owner, "__setattr__") else setattr)(owner, name, value)
