"""Where in the user's code the engine is. Slow, so kept off the path of built-in rules."""

import opcode
import os
import sys
from types import FrameType
from typing import Any, NamedTuple

from .aliases import Function
from .installations import installed_path
from .packages import OWNERS, Owner, callers, is_infrastructure, package_of


class Site(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        here = os.getcwd() + os.sep
        return f"{self.file.removeprefix(here)}:{self.line}"


def call_user(function: Function, *args: object, **kwargs: object) -> Any:
    """Marks the outer end of `user_stack`."""
    return function(*args, **kwargs)


def site_of(frame: FrameType, line: int) -> Site:
    return Site(frame.f_code.co_filename, line, frame.f_code.co_qualname)


def is_users_frame(frame: FrameType) -> bool:
    # Cython makes frames for its tracebacks, with or without their module's globals.
    return OWNERS[frame.f_globals.get("__name__")] is Owner.USER and "__builtins__" in frame.f_globals


def user_stack() -> list[Site]:
    """The user's frames within the function being differentiated, outermost first."""
    sites: list[Site] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and package_of(frame.f_globals) in callers:  # a tool that the engine has called back
        frame = frame.f_back
    while frame and not (sites and frame.f_code is call_user.__code__):
        package = package_of(frame.f_globals)
        if package in callers:
            break  # the function is itself a primitive, and what called the tool is of no interest
        if not is_infrastructure(package):
            sites.append(site_of(frame, frame.f_lineno))
        frame = frame.f_back
    return sites[::-1]


def user_line() -> str:
    """The innermost line of the user's own, as `file:line`."""
    return innermost_line(user_stack())


def innermost_line(sites: list[Site]) -> str:
    outside_libraries = [site for site in sites if not installed_path(site.file) and site.file != "<string>"]
    return str((outside_libraries or sites)[-1]) if sites else "an unknown line"


def instruction_of(frame: FrameType) -> tuple[str, int]:
    """The name and argument of the bytecode instruction that a frame is running."""
    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return opcode.opname[operation], argument


def definition(function: object) -> Site:
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return Site("<unknown>", 0, name_of(function))
    return Site(code.co_filename, code.co_firstlineno, code.co_qualname)


def name_of(function: Any) -> str:
    """`Scale.__call__` for a method, and `np.linalg.solve` for a NumPy function."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    package, _, submodule = str(getattr(function, "__module__", "")).partition(".")
    if package == "numpy":
        return ".".join(["np", *(part for part in submodule.split(".") if part and part[0] != "_"), name])
    return name.rpartition("<locals>.")[2]
