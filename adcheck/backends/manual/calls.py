"""Calling the user's code in the order that it may rely on: the function, and then a derivative.

A layer's `backward` or an adjoint solver reads what the function stored, and may use it up. So the function
runs at the point before each derivative and each product, with nothing in between.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Function
from adcheck.leaves import fresh_copy
from adcheck_engine import InvalidTangentError
from adcheck_engine.extend import float_leaves
from adcheck_engine.structures import map_leaves


class Calls:
    def __init__(self, function: Function, claims: dict[str, Function], returned: str | None) -> None:
        """`returned` names the derivative that the function returns beside its value."""
        self._function, self._claims, self._returned = function, claims, returned
        self.count = 0  # of the pieces of user code that have run
        self._first_point: Any = None

    def function(self, *values: Any) -> Any:
        # A check starts with a call and a derivative. Only there does a copy of the point spare a call.
        point = None if self.count else exact_copy(values)
        self.count += 1
        result = self._function(*values)
        self._first_point = point
        return self._pair(result)[0] if self._returned else result

    def value_at(self, values: Sequence[Any]) -> Any:
        """Leaves `values` as they are."""
        return self.function(*_fresh(values))

    def counted(self, code: Function) -> Function:
        """For other user code, after which what the function stored cannot be trusted."""

        def call(*arguments: Any) -> Any:
            self.count += 1
            return code(*arguments)

        return call

    def claim(
        self,
        key: str,
        values: Sequence[Any],
        *seeds: Any,
        after: Callable[[], object] | None = None,
        run: Function = operator.call,
    ) -> Any:
        """What the derivative returns. It runs `after` another one, or else straight after the function."""
        if key == self._returned:
            return self._pair(self.counted(run)(self._function, *_fresh(values)))[1]
        if after:
            after()
        elif not (self.count == 1 and self._first_point == exact_copy(values)):
            self.value_at(values)
        return self.counted(run)(self._claims[key], *_fresh(values), *seeds)

    def _pair(self, result: Any) -> Any:
        if not isinstance(result, tuple | list) or len(result) != 2:
            key = self._returned
            raise InvalidTangentError(f"with `{key}: returned`, the function must return (value, {key})")
        return result


def _fresh(values: Sequence[Any]) -> Sequence[Any]:
    return [map_leaves(fresh_copy, value, copy_all=True) for value in values]


def exact_copy(values: Sequence[Any]) -> Any:
    """Equal for two points only if they have the same bits. Points differ in nothing but their floats."""
    arrays = (np.asarray(leaf) for value in values for leaf in float_leaves(value))
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]
