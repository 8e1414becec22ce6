"""Whose code something is: the user's, a compiled library's, or infrastructure."""

import functools
import os
import sys
from typing import Any

ENGINE = __name__.partition(".")[0]
HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8

callers: set[str] = set()  # the packages of the tools that drive the engine


def register_caller(*packages: str) -> None:
    """Declares the top-level packages of a tool built on the engine. Call it before they trace anything.

    Their code is then never patched or shown as the user's, their objects are not opened in search of
    numbers, a compiled gradient trusts them to be pure, and a user's stack ends where it meets them.
    """
    callers.update(packages)
    is_infrastructure.cache_clear()


def is_own(package: str) -> bool:
    """Whether code is the engine's, or a registered caller's."""
    return package == ENGINE or package in callers


def package_of(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__", "")).partition(".")[0]


def home_package(value: object) -> str:
    """The package that defines a class or a function."""
    module = getattr(value, "__module__", None)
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
    if "-packages" not in (getattr(sys.modules[package], "__file__", None) or ""):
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
