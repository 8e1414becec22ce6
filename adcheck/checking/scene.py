"""All that is known about a check while its function and rules are still at hand."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adcheck.backends.base import Backend
from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.checking.subject import FirstOrder, Subject
from adcheck.problem import Problem
from adcheck.results import Check


@dataclass
class Scene:
    """Each part is None if the check ended before it got that far."""

    problem: Problem
    check: Check
    backend: Backend | None = None
    first: FirstOrder | None = None
    subject: Subject | None = None
    tolerance: Tolerance | None = None
    ledger: Ledger | None = None
    drawing: tuple[str, np.ndarray] | None = None  # with `against`: a tensor's name, and where it is wrong
    error: Exception | None = None


Observer = Callable[[Scene], None]
