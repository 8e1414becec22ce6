"""The derivatives of the `autograd` package: `make_vjp` and `make_jvp`."""

import re
from collections.abc import Sequence
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.builtins import list as traced_list
from autograd.extend import defjvp, defvjp, primitive
from autograd.tracer import getval, isbox

from adcheck.backends.base import CustomRule, Leaves
from adcheck.backends.framework import Flat, Framework
from adcheck.backends.hips_autograd.primitives import custom_primitives
from adcheck_engine import InvalidTangentError
from adcheck_engine.extend import default_rtol, is_differentiable
from adcheck_engine.structures import Path, children, is_structure, leaves


@primitive
def _shape_checked(array: Any) -> Any:
    """autograd sums into a container with broadcasting, which would hide a derivative's wrong shape."""
    return array


def _fitting(derivative: Any, primal: Any) -> Any:
    got, expected = np.shape(getval(derivative)), np.shape(getval(primal))
    if got != expected:
        raise InvalidTangentError(f"a rule gives a derivative of shape {got} for a value of shape {expected}")
    if np.iscomplexobj(getval(primal)):
        return derivative
    # autograd's own rules may leave an imaginary part that is only rounding.
    numbers = np.asarray(getval(derivative))
    if np.abs(numbers.imag).max(initial=0) > default_rtol(numbers.dtype) * np.abs(numbers).max(initial=0):
        raise InvalidTangentError("a rule gives a complex derivative for a real value; take its real part")
    return anp.real(derivative)


defvjp(_shape_checked, lambda result, array: lambda cotangent: _fitting(cotangent, array))
defjvp(_shape_checked, lambda tangent, result, array: _fitting(tangent, array))


class Autograd(Framework):
    lacks_mode = re.compile(r"NotImplementedError: (JVP|VJP) of ")

    def trace_custom_code(self, values: Sequence[Any]) -> list[CustomRule]:
        return custom_primitives(
            _on_containers(self._flat_function(None)), traced_list(self._primals(values))
        )

    def _leaves(self, value: Any) -> list[tuple[Path, Any]]:
        found: list[tuple[Path, Any]] = []
        for path, leaf in leaves(value):
            if isbox(leaf) and is_structure(getval(leaf)):
                for key in children(getval(leaf)):
                    found += [((*path, key, *rest), item) for rest, item in self._leaves(leaf[key])]
            else:
                found.append((path, leaf))
        return found

    def _is_float(self, leaf: Any) -> bool:
        return is_differentiable(getval(leaf))

    def _from_numpy(self, value: np.ndarray, original: Any) -> Any:
        return value.copy("K")[()]

    def _seed(self, array: Any, like: Any) -> Any:
        return np.array(array, np.result_type(getval(like)))[()]

    def _vjp(self, function: Flat, primals: Leaves, nested: bool = False) -> tuple[Leaves, Flat]:
        pull, outputs = autograd.make_vjp(_on_containers(function))(traced_list(primals))
        return list(outputs), lambda cotangents: _conjugated(pull(traced_list(_conjugated(cotangents))))

    def _jvp(self, function: Flat, primals: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        outputs, pushed = autograd.make_jvp(_on_containers(function))(traced_list(primals))(list(tangents))
        return list(outputs), list(pushed)


def _on_containers(function: Flat) -> Flat:
    return lambda primals: traced_list(map(_shape_checked, function(list(map(_shape_checked, primals)))))


def _conjugated(arrays: Leaves) -> list[Any]:
    """autograd's cotangents are the conjugates of PyTorch's."""
    return [anp.conj(array) if np.iscomplexobj(getval(array)) else array for array in arrays]
