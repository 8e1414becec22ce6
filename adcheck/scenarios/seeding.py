"""Making the data that code draws without a seed the same in every run."""

import functools
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from adcheck.backends import registry
from adcheck.backends.registration import Registration

_SEEDS = 2**32  # as many as NumPy's global generator has


class _Entropy:
    """What stands in for the operating system's, where a new generator is given no seed.

    Few scenarios do that, so its parts are made on first use.
    """

    current: "_Entropy"

    def __init__(self, seed: int) -> None:
        self._seed = seed

    @functools.cached_property
    def seeds(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._seed % _SEEDS)

    @functools.cached_property
    def bits(self) -> random.Random:
        return random.Random(self._seed)


_Entropy.current = _Entropy(0)


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % _SEEDS)
    _Entropy.current = _Entropy(seed)
    for framework in registry.frameworks():
        seed_framework(framework, seed)


def seed_framework(framework: Registration, seed: int) -> None:
    if framework.packages[0] in sys.modules:
        framework.seed(seed % _SEEDS)


@contextmanager
def new_generators_seeded() -> Iterator[None]:
    """In this block, NumPy's generators that are made without a seed follow `seed_everything` too."""
    public: Any = np.random
    private: Any = np.random.bit_generator  # where `RandomState()`, `PCG64()` and the like get their seed
    default_rng, randbits = public.default_rng, private.randbits

    @functools.wraps(default_rng)
    def seeded_rng(seed: Any = None) -> Any:
        return default_rng(_Entropy.current.seeds.spawn(1)[0] if seed is None else seed)

    public.default_rng, private.randbits = seeded_rng, lambda count: _Entropy.current.bits.getrandbits(count)
    try:
        yield
    finally:
        public.default_rng, private.randbits = default_rng, randbits
