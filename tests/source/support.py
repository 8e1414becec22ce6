"""What the tests of source mode share."""

from dataclasses import dataclass

import adcheck_engine as engine


def gradient(function, *args, **options):
    return engine.grad(function, mode="source", **options)(*args)


@dataclass
class Scale:
    factor: float

    @engine.primitive
    def __call__(self, x):
        return self.factor * x
