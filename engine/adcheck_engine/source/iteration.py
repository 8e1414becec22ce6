"""Iterators whose items keep their derivatives, whether a loop or the likes of `zip` advance them."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import items
from .exposure import untouched
from .run import Outcome, Run, python_method

EXHAUSTED = object()

_EXAMPLES: tuple[Any, ...] = ([], (), range(0), "", set(), {}, {}.values(), {}.items(), collections.deque())
_HAND_OUT_WHAT_THEY_HOLD: frozenset[type] = frozenset(
    {type(iter(each)) for each in _EXAMPLES} | {type(reversed([]))}
)


class _Followed:
    def __init__(self, run: Run, source: object) -> None:
        self.run, self.source = run, source

    def __iter__(self) -> Any:
        return self


class ByPosition(_Followed):
    def __init__(self, run: Run, source: object, positions: Iterator[int]) -> None:
        super().__init__(run, source)
        self.positions = positions

    def __next__(self) -> Any:
        try:
            return self.run.taken(items.item(self.run, self.source, next(self.positions)))
        except IndexError:
            raise StopIteration from None


class _Rows(ByPosition):
    """Of an array, whose positions are all in range."""


class _Checked(_Followed):
    """An iterator that was made elsewhere. What it can reach may change between its items."""

    def __next__(self) -> Any:
        if own := python_method(self.source, "__next__"):
            return self.run.invoke(own, (self.source,), {})
        kind = type(self.source).__name__
        return next(
            untouched(self.run, self.source, f"a {kind}" if kind == "generator" else f"an iterator ({kind})")
        )


def followed(run: Run, iterable: Any) -> Iterator[Any]:
    """`iter`."""
    if isinstance(iterable, np.ndarray) and iterable.shape:
        return _Rows(run, iterable, iter(range(len(iterable))))
    if id(iterable) in run.iterators or isinstance(iterable, _Followed):
        return iterable
    if own := python_method(iterable, "__iter__"):
        iterator = run.invoke(own, (iterable,), {})
    elif not hasattr(type(iterable), "__iter__") and python_method(iterable, "__getitem__"):
        return ByPosition(run, iterable, itertools.count())
    else:
        iterator = iter(iterable)
    is_safe = type(iterator) in _HAND_OUT_WHAT_THEY_HOLD or isinstance(iterator, _Followed)
    return iterator if is_safe or id(iterator) in run.iterators else _Checked(run, iterator)


def vouched(run: Run, iterator: object) -> Any:
    """Marks the result of `zip` or the like, whose own sources are followed."""
    run.iterators.add(id(iterator))
    run.kept.append(iterator)
    return iterator


def advance(run: Run, iterator: Iterator[Any]) -> Outcome:
    if type(iterator) in _HAND_OUT_WHAT_THEY_HOLD:
        return next(iterator, EXHAUSTED), None
    if type(iterator) is _Rows:
        position = next(iterator.positions, None)
        return (EXHAUSTED, None) if position is None else items.item(run, iterator.source, position)
    return run.collecting(_next, iterator)


def _next(run: Run, iterator: Iterator[Any]) -> Any:
    return next(iterator, EXHAUSTED)


def unpack(run: Run, iterable: object, most: int | None) -> Outcome:
    if type(iterable) is tuple:
        return iterable, None
    return run.collecting(_listed, iterable, most)


def _listed(run: Run, iterable: object, most: int | None) -> list[Any]:
    return list(itertools.islice(followed(run, iterable), most))
