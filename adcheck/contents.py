"""What a returned value holds in the objects that no backend opens, such as an `Enum` or a distribution."""

import numbers
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np

from adcheck_engine.structures import leaves, path_text

# Their objects hold data. Those of the standard library may hold a time, a path or a handle.
_LIBRARIES = ("numpy", "torch", "jax", "autograd")
_PLAIN = (np.ndarray, np.generic, int, float, complex, str)


class Label(int):
    """A digest of a text that stands for a choice, such as a class's name."""

    @classmethod
    def of(cls, text: str) -> "Label":
        return cls(zlib.crc32(text.encode(errors="replace")))


def contents(value: Any) -> dict[str, Any]:
    """Arrays, numbers and texts by their paths, less those that are leaves of the value itself."""
    return {
        name.lstrip("."): part
        for path, leaf in leaves(value)
        if not _is_plain(leaf)
        for name, part in _opened(path_text(path), leaf, ())
    }


def _is_plain(leaf: Any) -> bool:
    return isinstance(leaf, _PLAIN) and getattr(getattr(leaf, "dtype", None), "kind", "") not in tuple("OSUT")


def _opened(name: str, leaf: Any, enclosing: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    if _is_plain(leaf):
        yield name, leaf
    elif isinstance(leaf, Enum):
        yield name, Label.of(str(leaf.name))
    elif isinstance(leaf, numbers.Rational | Decimal):
        yield name, float(leaf)
    elif hasattr(type(leaf), "dtype") and not isinstance(leaf, np.ndarray):
        yield name, leaf  # a framework's array
    elif id(leaf) not in enclosing:
        for path, part in leaves(_members(leaf)):
            yield from _opened(name + path_text(path), part, (*enclosing, id(leaf)))


def _members(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray | deque):
        return list(leaf.flat if isinstance(leaf, np.ndarray) else leaf)
    if isinstance(leaf, Mapping):
        return dict(leaf)
    if isinstance(leaf, Set):
        return sorted((each for each in leaf if isinstance(each, (*_PLAIN, Enum))), key=repr)
    kinds = [cls for cls in type(leaf).__mro__ if str(cls.__module__).partition(".")[0] in _LIBRARIES]
    if not kinds or hasattr(leaf, "__wrapped__"):  # a compiled function holds only its caches
        return ()
    # A private number or flag is a library's bookkeeping, but a private array may be all that it has.
    fields = getattr(leaf, "__dict__", {}).items()
    kept = {key: each for key, each in fields if not (key[0] == "_" and isinstance(each, int | str | tuple))}
    return {"__class__": Label.of(kinds[0].__name__), **kept}
