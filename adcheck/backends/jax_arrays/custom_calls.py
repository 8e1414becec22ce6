"""Finding the calls of `jax.custom_vjp` and `jax.custom_jvp` functions."""

import contextlib
import inspect
import os
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
from jax.extend.core import Jaxpr, subjaxprs

from adcheck.backends.base import CustomRule, Leaves, Source
from adcheck.backends.framework import Flat
from adcheck_engine.extend import name_of, package_of

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_CODE = ("call_jaxpr", "fun_jaxpr", "bwd", "jvp_jaxpr_fun")  # the function and its rule, in an equation
_PLACE = re.compile(r"(.*?) at (.*):(\d+)")

Spy = Callable[[Any, tuple[Any, ...], dict[str, Any]], None]


def is_jaxs_own(function: Any) -> bool:
    return package_of(getattr(inspect.unwrap(function), "__globals__", {})) == "jax"


@contextlib.contextmanager
def spying(spy: Spy) -> Iterator[None]:
    """`spy` gets each such function with its arguments. A compiled trace would hide them, so none is used."""

    def spy_on(cls: type) -> Any:
        original = cls.__call__

        def call(target: Any, *args: Any, **kwargs: Any) -> Any:
            spy(target, args, kwargs)
            return original(target, *args, **kwargs)

        return mock.patch.object(cls, "__call__", call)

    with spy_on(jax.custom_vjp), spy_on(jax.custom_jvp), jax.disable_jit():
        yield


def custom_functions(function: Flat, primals: Leaves) -> list[CustomRule]:
    """Those that it calls, less JAX's own such as `relu`."""
    with contextlib.suppress(Exception):  # a function that branches on its numbers has no trace
        return list(dict.fromkeys(_in_trace(jax.make_jaxpr(function)(primals).jaxpr)))
    found: dict[CustomRule, None] = {}

    def note(target: Any, *_: Any) -> None:
        rule = target.bwd if isinstance(target, jax.custom_vjp) else target.jvp
        if not (is_jaxs_own(target.fun) and is_jaxs_own(rule)):
            found[CustomRule(name_of(target.fun), (target.fun, rule))] = None

    with spying(note), contextlib.suppress(Exception):
        function(primals)
    return list(found)


def _sources(places: list[str]) -> Iterator[Source]:
    for found in filter(None, map(_PLACE.fullmatch, places)):
        if _JAX_FOLDER not in found[2]:
            yield Source(found[1], found[2], int(found[3]))


def _in_trace(jaxpr: Jaxpr) -> Iterator[CustomRule]:
    for equation in jaxpr.eqns:
        if equation.primitive.name.startswith(("custom_vjp_call", "custom_jvp_call")):
            parts = (equation.params[key] for key in _CODE if key in equation.params)
            places = [getattr(each, "jaxpr", each).debug_info.func_src_info for each in parts]
            if not all(_JAX_FOLDER in each for each in places):
                yield CustomRule(places[0].partition(" at ")[0], tuple(_sources(places)))
    for inner in subjaxprs(jaxpr):
        yield from _in_trace(inner)
