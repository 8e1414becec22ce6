import functools
from typing import Any

import jax
import jax.numpy as jnp

from adcheck.backends.arrays import Arrays, F
from adcheck.backends.base import Context
from adcheck.precision import Precision


class JaxArrays(Arrays):
    xp = jnp

    def context(self) -> Context:
        return jax.enable_x64(True)

    def fused(self, function: F) -> F:
        return _jitted(function)

    def precision(self, array: jax.Array) -> Precision:
        return jnp.finfo(array.dtype).dtype.name

    def cast(self, array: jax.Array, precision: Precision) -> jax.Array:
        with self.context():
            return array.astype(
                jnp.promote_types(precision, "complex64") if self.is_complex(array) else precision
            )

    def random(self, like: jax.Array, seed: int) -> jax.Array:
        # JAX's own generator would be compiled anew for each shape.
        return jax.device_put(super().random(like, seed), like.sharding if like.committed else None)


@functools.cache
def _jitted(function: Any) -> Any:
    return jax.jit(function, static_argnums=0)
