"""Whose code something is: the user's, a compiled library's, or infrastructure."""

import enum
import functools
import os
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from .installations import installed_path

ENGINE = __name__.partition(".")[0]
HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8

callers: set[str] = set()  # the packages of the tools that drive the engine


def register_caller(*packages: str) -> None:
    """Declares the top-level packages of a tool built on the engine. Call it before they trace anything.

    Their code is then never instrumented or shown as the user's, their objects are not opened in search of
    numbers, a compiled gradient trusts them to be pure, and a user's stack ends where it meets them.
    """
    callers.update(packages)
    is_infrastructure.cache_clear()
    OWNERS.clear()


def is_own(package: str) -> bool:
    """Whether code is the engine's, or a registered caller's."""
    return package == ENGINE or package in callers


def package_of(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__", "")).partition(".")[0]


def home_package(value: object) -> str:
    """The package that defines a class or a function."""
    module = getattr(value, "__module__", None)
    if module == "builtins" and value is getattr(sys.modules.get("scipy.sparse.linalg"), "SuperLU", None):
        return "scipy"  # which that class does not say
    return module.partition(".")[0] if isinstance(module, str) else "builtins"


@functools.cache
def is_infrastructure(package: str) -> bool:
    """Whether code is Python's, NumPy's, the engine's or a registered caller's."""
    if package not in sys.stdlib_module_names:
        return is_own(package) or package == "numpy"
    # A user's script may share its name with a standard module.
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or file.startswith(os.path.dirname(os.__file__))


def is_compiled_library(package: str) -> bool:
    """Whether an installed package has extension modules, which accept real arrays only."""
    return package in sys.modules and _has_extensions(package)


@functools.cache
def _has_extensions(package: str) -> bool:
    if not installed_path(getattr(sys.modules[package], "__file__", None) or ""):
        return False
    files = (
        vars(module).get("__file__") or ""
        for name, module in list(sys.modules.items())
        if module and name.startswith(f"{package}.")
    )
    return any(file.endswith((".so", ".pyd")) for file in files)


def is_users(package: str) -> bool:
    return not (is_infrastructure(package) or is_compiled_library(package))


def is_users_class(cls: type) -> bool:
    package = home_package(cls)
    # A class that `exec` or `make_dataclass` made is credited to Python itself.
    return is_users(package) or (package in ("builtins", "types") and is_written_in_python(cls))


def is_written_in_python(cls: type) -> bool:
    return cls.__flags__ & (HEAP_TYPE | _IMMUTABLE_TYPE) == HEAP_TYPE


class Owner(enum.Enum):
    INFRASTRUCTURE = enum.auto()  # Python, the engine or a registered caller
    LIBRARY = enum.auto()  # NumPy, or another package with compiled parts
    USER = enum.auto()


class _Owners(dict[object, Owner]):
    def __missing__(self, module: object) -> Owner:
        package = str(module).partition(".")[0]
        if package == "numpy" or is_compiled_library(package):
            self[module] = Owner.LIBRARY
        else:
            self[module] = Owner.INFRASTRUCTURE if is_infrastructure(package) else Owner.USER
        return self[module]


OWNERS = _Owners()  # by a module's name


def owner_of(value: Any) -> Owner:
    """Whose a class or a function is. An instance, and its compiled method, go by the class."""
    kind = type(value)
    if kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
        return owner_of(value.__self__)
    if issubclass(kind, type):
        return Owner.USER if is_users_class(value) else OWNERS[home_package(value)]
    if kind is MethodType:
        return owner_of(value.__func__)
    if kind.__name__ == "fortran":  # what f2py makes, which names no module
        return Owner.LIBRARY
    # A compiled function, as Cython makes, has a class that belongs to no package.
    is_function = kind in (FunctionType, BuiltinFunctionType) or home_package(kind) not in sys.modules
    return (
        OWNERS[home_package(value)]
        if is_function or home_package(kind).startswith("_cython")
        else owner_of(kind)
    )
