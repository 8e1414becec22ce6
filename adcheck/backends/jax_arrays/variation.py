from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adcheck.backends.variation import Variation
from adcheck.precision import BFLOAT16, is_bfloat16


class JaxVariation(Variation):
    precisions = ("float64", "float32", "bfloat16", "float16")
    compiles = True
    refuses_bad_indices = False

    def to_numpy(self, leaf: Any) -> np.ndarray | None:
        if not isinstance(leaf, jax.Array):
            return super().to_numpy(leaf)
        if leaf.dtype == jnp.bfloat16:
            return np.asarray(leaf).astype(BFLOAT16)
        is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return None if is_key else super().to_numpy(np.asarray(leaf))

    def like(self, array: np.ndarray, original: Any) -> Any:
        if not isinstance(original, jax.Array):
            return super().like(array, original)
        with jax.enable_x64(True):
            array = array.astype(jnp.bfloat16) if is_bfloat16(array.dtype) else array
            return jax.device_put(array, original.sharding if original.committed else None)

    def divides_by_zero(self, call: Callable[[], object]) -> bool:
        try:
            with jax.debug_infs(True), jax.disable_jit():
                return super().divides_by_zero(call)
        except FloatingPointError as error:
            return "div" in str(error)
