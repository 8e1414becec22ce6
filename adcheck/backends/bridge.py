"""Hand-written derivatives whose functions take and return a framework's arrays."""

import functools
from typing import Any

from msgspec.structs import replace

from adcheck.backends.base import Backend, Function
from adcheck.backends.framework import Framework
from adcheck.options import FUNCTION_KEYS
from adcheck.problem import Problem


def in_numpy_terms(problem: Problem, adapter: Backend) -> Problem:
    assert isinstance(adapter, Framework)

    def bridged(function: Function | Any) -> Any:
        if not callable(function):
            return function

        @functools.wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            with adapter.context():
                args, kwargs = adapter.from_numpy((args, kwargs))
                return adapter.to_numpy(function(*args, **kwargs))

        return call

    return replace(
        problem,
        function=bridged(problem.function),
        **{key: bridged(function) for key, function in problem.given(FUNCTION_KEYS).items()},
        arguments=[
            replace(each, value=adapter.to_numpy(each.value)) if each.differentiated else each
            for each in problem.arguments
        ],
    )
