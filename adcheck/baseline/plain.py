"""Under `against`, the numbers of the plain version. Its verdict ties the kernel to those."""

from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from adcheck.against.comparison import plain_backend
from adcheck.backends import open_backend
from adcheck.backends.base import Backend
from adcheck.baseline.authorship import trusted_by
from adcheck.baseline.derivatives import Derivatives
from adcheck.baseline.ordering import Order
from adcheck.baseline.values import Value, value_of
from adcheck.checking.layout import Layout, widened
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Index, Vector
from adcheck.fingerprint import Fingerprint
from adcheck.options import SECOND_ORDER
from adcheck.precision import SINGLE_EPSILON, is_double, rounded_to
from adcheck.problem import Problem
from adcheck.results import Check

# A kernel's check takes only a few products, so its baseline takes fewer of large arrays too.
_MOST_ENTRIES = 2**20


class _Widened(Layout):
    """Arrays in float64 whose data was made in less, so that another machine may round it otherwise."""

    def rounded(self, values: Vector, where: Index) -> Vector:
        return rounded_to(np.dtype(np.float32), values)

    @classmethod
    def like(cls, layout: Layout, *, is_output: bool = False) -> Layout:
        found = cls(layout.arguments, steppable_only=not is_output, unmasked_only=is_output)
        found.epsilon = max(found.epsilon, SINGLE_EPSILON)
        return found


def _zeros_in(first: FirstOrder) -> int:
    return int(np.count_nonzero(first.value == 0))


class Plain:
    """It runs in float64, as it does for the verdict, and is measured like any other function."""

    def __init__(self, problem: Problem, kernel: Backend, order: Order) -> None:
        self._problem, self._kernel, self._order = problem, kernel, order
        self._zeros = 0
        self._shared: tuple[Value, Derivatives] | None = None

    def added_to(self, found: Fingerprint, check: Check, seconds: float) -> Fingerprint:
        is_own = check.backend == self._kernel.name
        kernel = self._kernel if is_own else open_backend(check.backend, self._problem)
        is_second = check.derivative in SECOND_ORDER
        is_pushed = not is_second and (check.derivative == "jvp" or kernel.engine_rules == "forward")
        plain = plain_backend(self._problem, kernel, is_pushed)
        with plain.session():
            first = self._first(plain)
            if self._shared is None:
                value, self._zeros = value_of(first, None, None), _zeros_in(first)
                self._shared = value, Derivatives(plain.problem, value.is_numb, _MOST_ENTRIES)
            value, derivatives = self._shared
            found = replace(found, value=value.readings, shapes=value.shapes, is_half=value.is_half)
            derivative = "hessian" if is_second else plain.derivatives[0]
            own = Check(backend=plain.name, status="pass", derivative=derivative, rules=plain.custom_rules())
            with suppress(Exception):  # if a baseline has its numbers, it will miss them
                found = derivatives.added_to(found, first, own, seconds)
            found = replace(found, trusted=trusted_by(first, derivative, self._problem.function))
        return found

    def zeros_kept_by(self, kernel: FirstOrder) -> int:
        """A verdict lets a masked entry leak as much as the others round. Other zeros may be underflows."""
        return min(self._zeros, _zeros_in(kernel))

    def _first(self, plain: Backend) -> FirstOrder:
        inputs = Layout(plain.inputs)
        if is_narrow := not is_double(inputs.epsilon):
            inputs = _Widened.like(widened(plain.inputs))
        first = FirstOrder(plain, self._order.arrange("inputs", inputs))
        if is_narrow:
            first.output.layout = _Widened.like(first.output.layout, is_output=True)
        first.value = self._order.arrange("value", first.output.layout).point
        return first
