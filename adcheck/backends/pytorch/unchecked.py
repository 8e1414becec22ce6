"""Keeps a search from shapes at which torch's own kernels would write out of bounds.

Its private functions leave shapes to their callers to check, and attention trusts the length of its values.
"""

import contextlib
from collections.abc import Callable
from itertools import combinations, product
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from adcheck.backends.base import Context


class _Call(NamedTuple):
    shapes: list[tuple[int, ...]]
    integers: list[int]  # any of which may name an axis

    def is_like(self, known: "_Call") -> bool:
        """Axes of two operands that had one size still have, and an axis of 1 stays so."""
        if self.integers != known.integers or list(map(len, self.shapes)) != list(map(len, known.shapes)):
            return False
        operands = [list(zip(*each, strict=True)) for each in zip(known.shapes, self.shapes, strict=True)]
        return all(now == 1 for axes in operands for was, now in axes if was == 1) and all(
            one[1] == other[1]
            for pair in combinations(operands, 2)
            for one, other in product(*pair)
            if one[0] == other[0]
        )


class ShapeGuard(TorchFunctionMode):
    """Learns from the first run that it watches, and makes later ones raise before such a call."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Callable[..., Any], list[_Call]] = {}
        self._runs = 0

    def watch(self) -> Context:
        self._runs += 1
        return self if self._runs == 1 or self._known else contextlib.nullcontext()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func is scaled_dot_product_attention:
            self._known[func] = []
            operands = dict(zip(("query", "key", "value"), args, strict=False)) | kwargs
            if operands["key"].shape[-2] != operands["value"].shape[-2] and self._runs > 1:
                raise ValueError("the keys and the values differ in length")
        elif name.startswith("_") and not name.startswith("__"):
            self._admit(func, [*args, *kwargs.values()])
        return func(*args, **kwargs)

    def _admit(self, func: Callable[..., Any], given: list[Any]) -> None:
        call = _Call(
            [tuple(each.shape) for each in given if isinstance(each, Tensor) and not each.is_nested],
            [each for each in given if type(each) is int],
        )
        if self._runs == 1 and len(call.shapes) > 1:
            self._known.setdefault(func, []).append(call)
        elif func in self._known and not any(map(call.is_like, self._known[func])):
            raise ValueError(f"torch's {func.__name__} does not check that its shapes fit")
