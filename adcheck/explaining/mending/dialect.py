"""How one function's code spells a library call: `np.sum(a, axis=0)`, `a.sum(dim=0)` or `math.cos(a)`."""

import ast
from types import ModuleType
from typing import Any

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Editable
from adcheck.explaining.mending.purity import dotted, global_value

# For the package that a value's type is from, the modules that compute on it, the likeliest first.
_MODULES = {
    "torch": ("torch",),
    "jaxlib": ("jax.numpy",),
    "jax": ("jax.numpy",),
    "autograd": ("autograd.numpy",),
}
_PLAIN = ("numpy", "autograd.numpy", "jax.numpy", "math")


class Dialect:
    def __init__(self, function: Editable, kinds: set[type]) -> None:
        """`kinds` are the types of the values that the function computes with."""
        self.function = function
        packages = sorted({each.__module__.partition(".")[0] for each in kinds} & _MODULES.keys())
        self.is_torch = "torch" in packages
        used = [dotted(each.func) for each in function.nodes if isinstance(each, ast.Call)]
        names = dict.fromkeys([*(each[0] for each in used if each), *function.namespace])
        found = {
            name: value for name in names if isinstance(value := global_value(function, name), ModuleType)
        }
        wanted = _MODULES[packages[0]] if packages else _PLAIN
        # A module that the function already calls comes first.
        self._modules = [(name, each) for name, each in found.items() if each.__name__ in wanted]
        self._prefers_methods = self.is_torch or not any(
            len(each) == 2 and each[0] in found and each[1] in ("sum", "mean") for each in used
        )
        self.axis, self.keep = ("dim", "keepdim") if self.is_torch else ("axis", "keepdims")

    def callee(self, name: str) -> str | None:
        """None if the function's module has not imported it."""
        for alias, module in self._modules:
            if hasattr(module, name):
                return f"{alias}.{name}"
        is_imported = name == "abs" or getattr(self.function.namespace.get(name), "__name__", "") == name
        return name if is_imported else None

    def call(self, name: str, *args: ast.expr) -> ast.expr | None:
        callee = self.callee(name)
        return ast.Call(syntax.expression(callee), list(args), []) if callee else None

    def reduction(self, name: str, axis: int | None = None, keep: bool = False) -> str:
        """A template, in which `a` is reduced."""
        keywords = [f"{self.axis}={axis}"] * (axis is not None) + [f"{self.keep}=True"] * keep
        if self._prefers_methods or not self.callee(name):
            return f"a.{name}({', '.join(keywords)})"
        return f"{self.callee(name)}({', '.join(['a', *keywords])})"

    def transposed(self, node: Any, dimensions: int) -> ast.expr:
        return ast.Attribute(node, "T" if dimensions == 2 else "mT", ast.Load())
