"""Records the calls of `jax.custom_vjp` and `jax.custom_jvp` functions."""

import contextlib
import inspect
import re
import traceback
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from adcheck.backends.base import Backend, Context
from adcheck.backends.jax_arrays.custom_calls import is_jaxs_own, spying
from adcheck.recording.operation import Operation, Recorder, stack_outside
from adcheck.recording.places import at_call
from adcheck.results import Blame
from adcheck_engine.extend import Site, float_leaves, installed_path, name_of
from adcheck_engine.structures import leaves, map_leaves


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, jax.core.Tracer)


class JaxRecorder(Recorder):
    def __init__(self, backend: Backend, derivative: str) -> None:
        self.backend, self.derivative = backend, "jvp" if derivative == "jvp" else "gradient"

    def operations(self, values: Sequence[Any]) -> list[Operation]:
        return self._calls(values, of_jax=False)

    def own_operations(self, values: Sequence[Any]) -> list[Operation]:
        return self._calls(values, of_jax=True)

    def _calls(self, values: Sequence[Any], of_jax: bool) -> list[Operation]:
        found: list[Operation] = []

        def note(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if is_jaxs_own(target.fun) == of_jax:
                _note(found, target, args, kwargs)

        with spying(note), contextlib.suppress(Exception):
            self.backend.linearize(self.derivative, values, None)
            jax.effects_barrier()
        return found

    def eagerly(self) -> Context:
        return jax.disable_jit()

    def forget_traces(self) -> None:
        jax.clear_caches()

    def zero_like(self, value: Any) -> Any:
        return np.zeros((), np.real(value).dtype)

    def raising_rule(self, error: BaseException) -> Blame | None:
        return None

    def singular_step(
        self, values: Sequence[Any], moved: Sequence[Any] | None, not_finite: bool
    ) -> Blame | None:
        if not not_finite:
            return None
        value_is_finite = all(
            np.isfinite(leaf).all() for leaf in float_leaves(self.backend.function(*values))
        )
        run = self._pull if value_is_finite else self.backend.function
        for made, trap in (("NaN", jax.debug_nans), ("infinity", jax.debug_infs)):
            try:
                with trap(True), jax.disable_jit():
                    run(*values)
            except FloatingPointError as error:
                return _blame_from(error, made, "backward" if value_is_finite else "forward")
        return None

    def _pull(self, *values: Any) -> None:
        derivative = self.backend.linearize("gradient", values, None)
        assert derivative.pull is not None
        derivative.pull([np.ones_like(leaf) for leaf in float_leaves(derivative.value)])


def _note(found: list[Operation], target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    bound = inspect.signature(target.fun).bind(*args, **kwargs)
    bound.apply_defaults()
    all_leaves = [leaf for _, leaf in leaves(bound.args)]
    flags = [_is_traced(leaf) and jax.numpy.issubdtype(leaf.dtype, np.inexact) for leaf in all_leaves]
    if not any(flags):
        return
    rule, stack = target.bwd if isinstance(target, jax.custom_vjp) else target.jvp, stack_outside("jax")
    rule = target.fun if rule is None or is_jaxs_own(rule) else rule

    def keep(*arrays: Any) -> None:
        remaining = iter(arrays)
        values = map_leaves(lambda leaf: np.array(next(remaining)) if _is_traced(leaf) else leaf, bound.args)
        names = list(bound.arguments)[: len(values)]
        operation = Operation(name_of(target.fun), target, target, rule, values, names, {}, flags, stack)
        found.append(operation._replace(has_a_forward_rule=isinstance(target, jax.custom_jvp)))

    # A callback gets real numbers even under vmap, scan and checkpoint.
    jax.debug.callback(keep, *filter(_is_traced, all_leaves))


def _blame_from(error: BaseException, made: str, direction: str) -> Blame | None:
    """JAX attaches the stack of the forward call to an error in the backward pass."""
    operation = re.search(r"encountered in (\w+)", str(error))
    name = operation[1] if operation else "an operation"
    for each in (error.__cause__, error):
        frames = traceback.walk_tb(each.__traceback__) if each else ()
        stack = [Site(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames]
        stack = [site for site in stack if not installed_path(site.file)]
        why = f"a `{name}` from this line first makes {made} in the {direction} pass"
        if blame := at_call(stack, name=name, kind="not finite", why=why):
            return blame
    return None
