"""Other kinds of value that the function's source asks for: an option for `None`, an array for a number.

Nothing says what such a value looks like, so the shapes that are at hand are tried in turn.
"""

import ast
import contextlib
import enum
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.explaining.arrays import is_array, like, to_numpy
from adcheck.explaining.mending import modes, syntax
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.state import is_installed
from adcheck.explaining.mending.variations import Variation, assigned
from adcheck.problem import Problem
from adcheck_engine import extend
from adcheck_engine.structures import leaves

_TAKE_EITHER = ("isscalar", "ndim", "broadcast_to", "atleast_1d", "isinstance")  # a number or an array
_COMPLEX = {"fft", "conj", "conjugate", "imag"}
_NUMBER, _MOST_SHAPES, _MOST_KEYS = 0.6, 8, 4


def other_kinds(sandbox: Sandbox, problem: Problem) -> Iterator[Iterable[Variation]]:
    """For each option, the guesses at it. None has been run."""
    codes = [each for each in sandbox.plain.codes.values() if not is_installed(each)]
    optional, either, is_complex = set[str](), set[str](), False
    for code in codes:
        with contextlib.suppress(extend.Untransformable):
            for node in ast.walk(extend.definition_of(code)):
                if modes.asks_for_none(node):
                    optional.add(modes.name_of(node.left))  # type: ignore[attr-defined]
                elif isinstance(node, ast.Call) and syntax.callee_name(node) in _TAKE_EITHER:
                    either.update(map(modes.name_of, node.args[:1]))
                elif syntax.is_operation(node, ast.Pow):  # a real number needs no `abs` to be squared
                    is_squared = syntax.number_in(node.right) == 2  # type: ignore[attr-defined]
                    is_complex |= is_squared and syntax.callee_name(node.left) == "abs"  # type: ignore[attr-defined]
    passed = [leaf for each in problem.arguments for _, leaf in leaves(each.value)]
    held = (each for each, _ in sandbox.state.arrays.values())
    arrays = [each for each in (*passed, *held) if is_array(each) and "float" in str(each.dtype)]
    is_complex |= any("complex" in str(getattr(each, "dtype", "")) for each in passed)
    is_complex |= any(not _COMPLEX.isdisjoint(each.co_names) for each in codes)

    for name, old in _named(sandbox, problem):
        vary = functools.partial(_varied, sandbox, problem, name, old)
        if old is None and name in optional:
            yield [vary("a number", _NUMBER)]
            yield map(functools.partial(vary, "an array"), _arrays(arrays, 1.0))
        elif isinstance(old, float) and name in either:
            yield map(functools.partial(vary, "an array"), _arrays(arrays, old))
        elif is_complex and type(old) is np.ndarray and old.dtype.kind == "f":
            yield [vary("complex numbers", old * np.exp(1j * _shares(old.shape)))]


def other_keys(sandbox: Sandbox, problem: Problem) -> Iterator[Variation]:
    """Each name that picks from a table or an enumeration, set to the others in it. None has been run."""
    named = _named(sandbox, problem)
    tables: list[Collection[Any]] = [leaf for _, value in named for leaf in _mappings(value)]
    for node in (node for each in sandbox.functions if not is_installed(each.code) for node in each.nodes):
        if isinstance(node, ast.Dict):
            tables.append([each.value for each in node.keys if isinstance(each, ast.Constant)])
        elif isinstance(node, ast.Call) and syntax.callee_name(node) == "dict":
            tables.append([each.arg for each in node.keywords])
    for name, old in named:
        if isinstance(old, str | enum.Enum):
            own = [list(type(old))] if isinstance(old, enum.Enum) else []
            keys = (key for table in (*own, *tables) if old in table for key in table)
            others = dict.fromkeys(key for key in keys if type(key) is type(old) and key != old)
            for new in itertools.islice(others, _MOST_KEYS):
                yield _varied(sandbox, problem, name, old, str(new) if own else repr(new), new)


def _mappings(value: Any, depth: int = 2) -> Iterator[Mapping[Any, Any]]:
    if isinstance(value, dict | MappingProxyType):
        yield value
        for each in itertools.islice(value.values(), _MOST_SHAPES) if depth else ():
            yield from _mappings(each, depth - 1)


def _named(sandbox: Sandbox, problem: Problem) -> list[tuple[str, Any]]:
    constants = [(each.name, each.value) for each in problem.arguments if not each.differentiated]
    named = [*constants, *(each[:2] for each in sandbox.state.variables)]
    return list({(name, id(value)): (name, value) for name, value in named}.values())


def _varied(sandbox: Sandbox, problem: Problem, name: str, old: Any, what: str, new: Any) -> Variation:
    arguments = [
        replace(each, value=new) if each.name == name and each.value is old else each
        for each in problem.arguments
    ]
    setters = [write for other, value, write in sandbox.state.variables if other == name and value is old]
    setting = functools.partial(assigned, [(setters, new)])
    return Variation(replace(problem, arguments=arguments), setting, True, f"`{name}` set to {what}")


def _shares(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).uniform(0.3, 0.9, shape)


def _arrays(examples: list[Any], size: float) -> Iterator[Any]:
    """Vectors first, since a matrix may broadcast where none is meant."""
    vectors = {(length,): each for each in examples for length in each.shape if length > 1}
    shapes = vectors | {tuple(each.shape): each for each in examples if each.ndim > 1}
    for shape, example in list(shapes.items())[:_MOST_SHAPES]:
        if to_numpy(example) is not None:
            yield like(size * _shares(shape), example)
