"""The primitives that a function runs and autograd does not bring. autograd's own graph does not say."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from autograd.core import VJPNode
from autograd.tracer import Node, notrace_primitives, trace

from adcheck.backends.base import CustomRule, Function


class _Uses(Node):
    """Of a value: the primitives that it depends on."""

    def __init__(self, value: Any, fun: Function, args: Any, kwargs: Any, places: Any, parents: Any) -> None:
        self.primitives: set[Function] = {fun}.union(*(each.primitives for each in parents))

    def initialize_root(self) -> None:
        self.primitives = set()


def custom_primitives(function: Callable[[Any], Any], point: Sequence[Any]) -> list[CustomRule]:
    notrace_primitives[_Uses] = notrace_primitives[VJPNode]
    _, node = trace(_Uses.new_root(), function, point)
    found = (each for each in (node.primitives if node else ()) if not _is_built_in(each))
    return [CustomRule(each.__name__, (each.fun,)) for each in found]


@functools.lru_cache(maxsize=1024)
def _is_built_in(primitive: Any) -> bool:
    """One that wraps NumPy's or SciPy's function may be anyone's, so it is looked for among autograd's."""
    if str(getattr(primitive.fun, "__module__", "")).partition(".")[0] in ("autograd", "adcheck"):
        return True
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("autograd.")]
    return any(each is primitive for module in modules for each in vars(module).values())
