"""The places outside the user's variables in which a function may keep its results, under keys of text."""

import os
from collections.abc import Iterable

from .packages import home_package, is_own, is_users_class

_READERS = ("open", "load", "read", "fromfile", "genfromtxt", "memmap")  # how their names start
_PARSERS = ("float", "float64", "loads", "literal_eval", "fromstring", "loadtxt", "genfromtxt")
_SQL = frozenset({"sqlite3", "_sqlite3"})
_DATABASES = frozenset({*_SQL, "shelve", "dbm", "_dbm", "_gdbm"})


def _only_writes(mode: object) -> bool:
    return type(mode) is str and mode.strip("bt") in ("w", "a", "x")


def _is_a_query(text: object) -> bool:
    return type(text) is str and "select" in text.lower()


def _homes(function: object) -> set[str]:
    return {home_package(function), home_package(type(getattr(function, "__self__", None)))}


def is_of_a_database(function: object) -> bool:
    return not _DATABASES.isdisjoint(_homes(function))


def opens_a_store(function: object, args: Iterable[object]) -> bool:
    """For a function of Python's or of a library's."""
    name = getattr(function, "__name__", None)
    if isinstance(name, str) and name.startswith(_READERS):
        return not any(map(_only_writes, args))
    if is_of_a_database(function):  # one that is only written to is a log
        return not _homes(function) & _SQL or any(map(_is_a_query, args))
    return function is os.getenv


def parses_numbers(function: object, args: Iterable[object]) -> bool:
    return getattr(function, "__name__", None) in _PARSERS and str in map(type, args)


def is_used_up(value: object) -> bool:
    """Whether it is an iterator or a log file, on which a further call would leave a mark."""
    if (package := home_package(type(value))) == "_io":
        return _only_writes(getattr(value, "mode", "r"))
    return hasattr(type(value), "__next__") and package not in _DATABASES


def is_a_store(value: object) -> bool:
    """Whether it is a shelf, a file that is open for reading, or a library's table."""
    kind = type(value)
    if issubclass(kind, dict) and home_package(kind) in ("builtins", "collections"):
        return False  # `memories.py` looks into those
    if is_users_class(kind) or is_own(home_package(kind)):
        return False
    if home_package(kind) == "_io":
        return hasattr(value, "seek") and not _only_writes(getattr(value, "mode", "r"))
    return hasattr(kind, "keys") and hasattr(kind, "__setitem__")
