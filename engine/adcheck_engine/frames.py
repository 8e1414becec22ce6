"""Where in the user's code the engine is. Slow, so kept off the path of built-in rules."""

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

OWN_PACKAGES = frozenset({"adcheck", "adcheck_engine", "adcheck_reports", "adcheck_cli"})


class Site(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        here = os.getcwd() + os.sep
        return f"{self.file.removeprefix(here)}:{self.line}"


def package_of(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__", "")).partition(".")[0]


def call_user(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Marks the outer end of `user_stack`."""
    return function(*args, **kwargs)


def user_stack() -> list[Site]:
    """The user's frames within the function being differentiated, outermost first."""
    sites: list[Site] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not (sites and frame.f_code is call_user.__code__):
        package = package_of(frame.f_globals)
        if package not in OWN_PACKAGES and package not in ("numpy", "contextlib"):
            sites.append(Site(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_qualname))
        frame = frame.f_back
    return sites[::-1]


def user_line() -> str:
    """The innermost line of the user's own, as `file:line`."""
    sites = user_stack()
    outside_libraries = [site for site in sites if "site-packages" not in site.file]
    return str((outside_libraries or sites)[-1]) if sites else "an unknown line"


def definition(function: Any) -> Site:
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return Site("<unknown>", 0, name_of(function))
    return Site(code.co_filename, code.co_firstlineno, code.co_qualname)


def name_of(function: Any) -> str:
    """`Scale.__call__` for a method, and `np.linalg.solve` for a NumPy function."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    package, _, submodule = (getattr(function, "__module__", None) or "").partition(".")
    if package == "numpy":
        return ".".join(["np", *(part for part in submodule.split(".") if part and part[0] != "_"), name])
    return name.rpartition("<locals>.")[2]
