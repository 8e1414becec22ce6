"""Which code, of that which cannot be inspected, is trusted to depend on its arguments alone."""

import pickle
import random
import sys
from typing import Any

from ..captures import is_users
from ..frames import OWN_PACKAGES

_PURE_PACKAGES = OWN_PACKAGES | frozenset(
    """numpy scipy builtins abc bisect cmath collections contextlib copy dataclasses enum fractions functools
    heapq itertools math numbers operator re reprlib statistics string types typing __future__""".split()  # noqa: SIM905
)

# Members of those packages, and methods of their objects.
_RANDOM = frozenset(
    """random rand random_array rvs sample samples resample qmc bootstrap permutation_test monte_carlo_test
    basinhopping differential_evolution dual_annealing kmeans kmeans2""".split()  # noqa: SIM905
)
_STATEFUL = frozenset(
    """open input print eval exec globals locals id __import__ breakpoint io datasets datetime64 seterr
    load loadtxt genfromtxt fromfile fromregex memmap open_memmap load_npz save savez savez_compressed savetxt
    tofile""".split()  # noqa: SIM905
)

RANDOM_REASON = "it draws random numbers"


def objection_to_member(name: str) -> str:
    if name in _RANDOM:
        return RANDOM_REASON
    return f"it uses {name}, which depends on outside state or changes it" if name in _STATEFUL else ""


def objection_to_module(module: str) -> str:
    package, *submodules = module.split(".")
    if is_users(package):
        return ""
    package = package if package in _PURE_PACKAGES else package.lstrip("_")
    if package in _PURE_PACKAGES:
        return next(filter(None, map(objection_to_member, submodules)), "")
    return objection_to_member(package) or f"it uses {package}, which may depend on outside state"


def global_random_state() -> Any:
    """Shows the draws that a trusted library makes on its own."""
    numpy_random = sys.modules.get("numpy.random")
    return random.getstate(), numpy_random and pickle.dumps(numpy_random.get_state(legacy=False))
