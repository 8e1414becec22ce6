"""A function's value at one point, taken through its batched version."""

from adcheck.backends.base import Function, Leaves
from adcheck.backends.framework import Flat
from adcheck.problem import Problem


def through_batch(batched: Flat, stack: Function, detached: Function, problem: Problem) -> Flat:
    """A rule that mixes the members of a batch shows beside another point, or under unlike cotangents."""
    factor = 1 if any(each.bounds for each in problem.arguments) else 0.75

    def function(primals: Leaves) -> Leaves:
        outputs = batched([stack([factor * detached(primal), primal, primal]) for primal in primals])
        return [2 * each[2] - each[1] for each in outputs]  # these weights round nothing

    return function
