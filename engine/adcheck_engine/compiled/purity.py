"""Which code, of that which cannot be inspected, is trusted to depend on its arguments alone."""

import pickle
import random
import sys
from collections.abc import Iterable
from typing import Any

from ..core.packages import is_own, is_users

_PURE_PACKAGES = {
    *("numpy", "scipy", "builtins", "abc", "bisect", "cmath", "collections", "contextlib", "copy"),
    *("dataclasses", "enum", "fractions", "functools", "heapq", "itertools", "math", "numbers", "operator"),
    *("re", "reprlib", "statistics", "string", "types", "typing", "__future__"),
}

# The members of those packages, and the methods of their objects, that are not.
_RANDOM = {
    "numpy": {"random"},
    "scipy": {"random", "rand", "random_array", "rvs", "sample", "resample", "qmc", "bootstrap"}
    | {"permutation_test", "monte_carlo_test", "kmeans", "kmeans2", "eigs", "eigsh", "svds"}
    | {"basinhopping", "differential_evolution", "dual_annealing"},
    "statistics": {"samples"},
}
_STATEFUL = {
    "builtins": {
        "open",
        "input",
        "print",
        "eval",
        "exec",
        "globals",
        "locals",
        "id",
        "__import__",
        "breakpoint",
    },
    "numpy": {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap", "datetime64"}
    | {"save", "savez", "savez_compressed", "savetxt", "tofile", "seterr"},
    "scipy": {"io", "datasets", "load_npz", "save_npz"},
}

RANDOM_REASON = "it draws random numbers"


def objection_to(module: str, members: Iterable[str] = ()) -> str:
    """Why a function that uses those members of a library's module cannot be replayed, if so."""
    package, *submodules = module.split(".")
    if is_users(package) or is_own(package):
        return ""
    package = package if package in _PURE_PACKAGES else package.lstrip("_")
    names = {*submodules, *members}
    if package == "random" or not names.isdisjoint(_RANDOM.get(package, ())):
        return RANDOM_REASON
    used = (
        min(names.intersection(_STATEFUL.get(package, ())), default="")
        if package in _PURE_PACKAGES
        else package
    )
    return used and f"it uses {used}, which may depend on outside state or change it"


def global_random_state() -> Any:
    """Shows the draws that a trusted library makes on its own."""
    numpy_random = sys.modules.get("numpy.random")
    return random.getstate(), numpy_random and pickle.dumps(numpy_random.get_state(legacy=False))
