"""JAX's derivatives: `jax.vjp` and `jax.jvp`, on the function as it is, without adding `jit`."""

import contextlib
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adcheck.backends.base import Context, Function, Leaves
from adcheck.backends.framework import Flat, Framework
from adcheck.leaves import is_subclassed
from adcheck.precision import BFLOAT16, is_bfloat16
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import Path, leaves, map_leaves


class Jax(Framework):
    lacks_mode = re.compile(
        r"can't apply forward-mode autodiff|Reverse-mode differentiation does not work"
        r"|(Transpose|Differentiation) rule .*not implemented|do not support (JVP|transpose)"
    )
    misfit = re.compile(r"Custom (VJP|JVP) .*rule.* must produce")

    def _prepare(self) -> None:
        arrays = [
            leaf
            for part, found in zip(self.parts, self._leaves_of, strict=True)
            for _, leaf in found
            if (part.differentiated or isinstance(leaf, jax.Array)) and self._is_float(leaf)
            if hasattr(leaf, "dtype")
        ]
        # Python's floats take the precision of the arrays beside them, as in JAX itself.
        self._is_double = not arrays or any(jnp.finfo(leaf.dtype).bits == 64 for leaf in arrays)

    def context(self, wide: bool = False, backward: bool = False) -> Context:
        return jax.enable_x64(True) if wide or self._is_double else contextlib.nullcontext()

    def _leaves(self, value: Any) -> list[tuple[Path, Any]]:
        """A registered pytree decides what its leaves are. Other objects open as on any backend."""
        return [
            ((*map(_key, keys), *path), leaf)
            for keys, node in jax.tree.leaves_with_path(value)
            for path, leaf in leaves(node)
        ]

    def _map(self, function: Function, value: Any, wide: bool) -> Any:
        return jax.tree.map(lambda node: map_leaves(function, node), value)

    def _is_float(self, leaf: Any) -> bool:
        if isinstance(leaf, jax.Array | np.ndarray | np.generic):
            return jnp.issubdtype(leaf.dtype, jnp.inexact)
        return is_differentiable(leaf)

    def _as_input(self, name: str, leaf: Any) -> tuple[str, np.ndarray]:
        if hasattr(leaf, "dtype") or self._is_double:
            return super()._as_input(name, leaf)
        return name, np.array(leaf, np.result_type(leaf, np.float32))

    def _as_output(self, leaf: Any) -> jax.Array:
        return jnp.asarray(leaf)

    def _constant(self, leaf: Any, wide: bool) -> Any:
        is_numeric = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc" and not is_subclassed(leaf)
        if not (isinstance(leaf, jax.Array) or (is_numeric and not self.problem.as_given)):
            return super()._constant(leaf, wide)
        # A copy, since a jitted function may be donated its arguments.
        return jnp.array(
            leaf, jnp.promote_types(leaf.dtype, "float64") if wide and self._is_float(leaf) else None
        )

    def _to_numpy(self, leaf: Any) -> Any:
        if not (hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.number)):
            return leaf
        array = np.asarray(leaf)
        return array.astype(BFLOAT16) if array.dtype == jnp.bfloat16 else array

    def _from_numpy(self, value: np.ndarray, original: Any) -> jax.Array:
        if not hasattr(original, "dtype"):
            return jnp.asarray(value.item()) if self._is_double else jnp.array(value)
        array = value.astype(jnp.bfloat16 if is_bfloat16(value.dtype) else value.dtype)
        return jax.device_put(array, original.sharding if getattr(original, "committed", False) else None)

    def _seed(self, array: Any, like: Any) -> jax.Array:
        return jnp.asarray(np.array(array, like.dtype))

    def _vjp(self, function: Flat, primals: Leaves, nested: bool = False) -> tuple[Leaves, Flat]:
        outputs, pull = jax.vjp(function, list(primals))
        return outputs, lambda cotangents: _conjugated(pull(_conjugated(cotangents))[0])

    def _jvp(self, function: Flat, primals: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        return jax.jvp(function, (list(primals),), (list(tangents),))


def _conjugated(arrays: Leaves) -> list[Any]:
    """JAX's cotangents are the conjugates of PyTorch's."""
    return [jnp.conj(array) if jnp.iscomplexobj(array) else array for array in arrays]


def _key(entry: Any) -> Any:
    return next((getattr(entry, field) for field in ("key", "idx", "name") if hasattr(entry, field)), entry)
