"""Making a random function draw the same numbers in every call, so that it can be measured."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from adcheck.backends.base import Backend
from adcheck.problem import Problem
from adcheck.scenarios.seeding import seed_everything
from adcheck_engine.structures import leaves


def kept_generators() -> ExitStack:
    """Puts the global ones back, so that a test's later inputs do not depend on what was measured."""
    stack = ExitStack()
    stack.callback(random.setstate, random.getstate())
    stack.callback(np.random.set_state, np.random.get_state())
    return stack


@contextmanager
def same_draws(backend: Backend, problem: Problem) -> Iterator[None]:
    """Seeds the global generators and those in the arguments. A test that goes on finds them as they were."""
    # Not the seed itself, or a function's random numbers could be the very ones in its inputs.
    seed = problem.seed + 1
    seeders: list[Callable[[], Any]] = [partial(seed_everything, seed)]

    def seed_all() -> None:
        for each in seeders:
            each()

    with kept_generators() as stack:
        # Seeded anew, since how far the check has advanced one depends on the number of its calls.
        for _, leaf in leaves([each.value for each in problem.arguments]):
            if isinstance(leaf, np.random.Generator):
                bits = leaf.bit_generator
                stack.callback(setattr, bits, "state", bits.state)
                seeders.append(partial(setattr, bits, "state", type(bits)(seed).state))
            elif isinstance(leaf, np.random.RandomState):
                stack.callback(leaf.set_state, leaf.get_state(legacy=False))
                seeders.append(partial(leaf.seed, seed % 2**32))
            elif type(leaf) is random.Random:
                stack.callback(leaf.setstate, leaf.getstate())
                seeders.append(partial(leaf.seed, seed))
        backend.on_call = seed_all
        yield
