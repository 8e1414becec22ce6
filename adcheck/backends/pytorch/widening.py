"""Keeps a function in a wider precision than its own casts and constants would."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from adcheck.backends.pytorch.tensors import in_precision

_HALVES = (torch.float16, torch.bfloat16)
_CASTS = {
    Tensor.float: torch.float32,
    Tensor.half: torch.float16,
    Tensor.bfloat16: torch.bfloat16,
    Tensor.cfloat: torch.complex64,
}
_DOUBLED = dict.fromkeys((*_HALVES, torch.float32), torch.float64) | {torch.complex64: torch.complex128}
_DRAWS = (torch.rand, torch.randn)
_DRAWS_LIKE = (torch.rand_like, torch.randn_like)
_DRAWS_IN_PLACE = (Tensor.uniform_, Tensor.normal_, Tensor.exponential_)
_SPECIAL = {*_CASTS, *_DRAWS, *_DRAWS_LIKE, *_DRAWS_IN_PLACE}


class Widening(TorchFunctionMode):
    """In float64, every cast to a narrower type is one to float64. In float32, the casts stay as written.

    Random numbers are drawn in the function's `own` precision, since another would give other numbers.
    """

    def __init__(self, precision: torch.dtype, own: torch.dtype) -> None:
        super().__init__()
        self.precision, self.own, self._default = precision, own, torch.get_default_dtype()
        self._wider = _DOUBLED if precision is torch.float64 else {}
        self._narrow = self._wider or _HALVES
        self.has_acted = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kwargs and function not in _SPECIAL and self._are_ordinary(args):
            return function(*args)
        kwargs = kwargs or {}
        if function in _CASTS:
            function, args = Tensor.to, (args[0], _CASTS[function])
        elif (drawn := self._drawn(function, args, kwargs)) is not None:
            self.has_acted = True
            return drawn
        given = (*args, *kwargs.values())
        dtypes = {each.dtype for each in _flat(given) if isinstance(each, Tensor)}
        asked = {each for each in given if type(each) is torch.dtype and function is not Tensor.view}
        is_mixed = self.precision in dtypes and not dtypes.isdisjoint(self._narrow)
        if is_mixed or not asked.isdisjoint(self._wider):
            self.has_acted = True
            args, kwargs = self._widened(function, args, kwargs, is_mixed)
        result = function(*args, **kwargs)
        # In the function's own precision this cast makes a copy, which it may then write to.
        return (
            result.clone() if function is Tensor.to and asked - {self.own} and result is args[0] else result
        )

    def _are_ordinary(self, values: Any) -> bool:
        """Most calls have only such arguments, and a loop makes many calls."""
        for value in values:
            kind = type(value)
            if not (value.dtype is self.precision if kind is Tensor else kind is int or kind is float):
                return False
        return True

    def _widened(self, function: Any, args: Any, kwargs: Any, is_mixed: bool) -> tuple[Any, Any]:
        def widen(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(widen, value))
            if is_mixed and isinstance(value, Tensor) and value.dtype in self._narrow:
                return in_precision(value, self.precision)
            return self._wider.get(value, value) if type(value) is torch.dtype else value

        # A tensor that is written to must stay the one that was given.
        name = getattr(function, "__name__", "")
        kept = int(name.startswith(("__i", "__set")) or (name.endswith("_") and not name.endswith("__")))
        named = {key: value if key == "out" else widen(value) for key, value in kwargs.items()}
        return (*args[:kept], *map(widen, args[kept:])), named

    def _drawn(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Tensor | None:
        if function in _DRAWS or function in _DRAWS_LIKE:
            dtype = kwargs.get("dtype") or (self._default if function in _DRAWS else args[0].dtype)
            is_widened = dtype is self.precision and (function in _DRAWS_LIKE or "dtype" in kwargs)
            drawn = function(*args, **kwargs | {"dtype": self.own if is_widened else dtype})
            return in_precision(drawn, self.precision)
        if function in _DRAWS_IN_PLACE and args[0].dtype is self.precision:
            return args[0].copy_(function(args[0].to(self.own), *args[1:], **kwargs))
        if function is torch.nn.functional.dropout and args[0].dtype is self.precision:
            if not (kwargs["training"] and 0 < kwargs["p"] < 1):
                return None
            is_kept = function(torch.ones_like(args[0], dtype=self.own), kwargs["p"]) != 0
            scale = is_kept.to(self.precision) / (1 - kwargs["p"])
            return args[0].mul_(scale) if kwargs["inplace"] else args[0] * scale
        return None


def _flat(values: tuple[Any, ...]) -> list[Any]:
    return [item for each in values for item in (each if type(each) in (list, tuple) else (each,))]
