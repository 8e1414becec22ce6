"""`under`, for JAX: its derivatives of the transformed function."""

import jax
import jax.numpy as jnp

from adcheck.backends.batching import through_batch
from adcheck.backends.framework import Flat, Wide
from adcheck.backends.jax_arrays.backend import Jax


class Jitted(Jax):
    def _prepare(self) -> None:
        super()._prepare()
        self._compiled: dict[Wide, Flat] = {}

    def _flat_function(self, wide: Wide) -> Flat:
        return self._compiled.setdefault(wide, jax.jit(super()._flat_function(wide)))


class Batched(Jax):
    def _flat_function(self, wide: Wide) -> Flat:
        return through_batch(
            jax.vmap(super()._flat_function(wide)), jnp.stack, jax.lax.stop_gradient, self.problem
        )


BACKENDS: dict[str, type[Jax]] = {"jit": Jitted, "vmap": Batched}
