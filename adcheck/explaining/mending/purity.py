"""Which calls are arithmetic. Any other may write a file or start a program, and is left alone."""

import ast
import builtins
import re
import sys
from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Editable

NUMERIC_PACKAGES = {"numpy", "math", "cmath", "scipy", "torch", "jax", "autograd", "adcheck", "operator"}
_PURE_BUILTINS = {"abs", "all", "any", "bool", "complex", "float", "int", "len", "max", "min", "pow", "sum"}
_PURE_BUILTINS |= {"dict", "enumerate", "isinstance", "list", "range", "reversed", "round", "slice", "sorted"}
_PURE_BUILTINS |= {"getattr", "hasattr", "super", "tuple", "type", "zip"}
# The parts of those packages, and the methods of their arrays, that reach outside change a setting,
# or trust their arguments with memory.
_REACHES_OUTSIDE = re.compile(
    r"\._[a-z]|(^|[._])(io|hub|utils|debug|testing|distributed|export|onnx|jit|compile|config|cuda|ctypeslib|"
    r"f2py|set|seterr|seed|save\w*|load\w*|dumps?|\w*file|\w*txt|memmap|open|print\w*|\w*callback|"
    r"lapack|blas|stride_tricks|as_strided|frombuffer|cs[rc]_\w+)($|[._])"
)
# These change only their own object. They may be edited, but not run in another place.
_STORES = {
    "append",
    "appendleft",
    "extend",
    "insert",
    "pop",
    "update",
    "save_for_backward",
    "save_for_forward",
}
_CHANGES_ITS_ARGUMENT = re.compile(
    r"(_|\.at|\.sort|\.fill|\.put|\.resize|copyto|fill_diagonal|backward)$|rand"
)
_READS = {"get", "items", "keys", "values", "set", "add", "toarray", "to_numpy", "multiply", "apply"}


def dotted(node: ast.AST) -> list[str]:
    """The names in `a.b.c`. Empty if it starts from anything but a name."""
    if isinstance(node, ast.Attribute):
        return [*start, node.attr] if (start := dotted(node.value)) else []
    return [node.id] if isinstance(node, ast.Name) else []


def global_value(function: Editable, name: str) -> Any:
    code, cells = function.code, function.instances[0].__closure__ or ()
    if name in code.co_freevars:
        try:
            return cells[code.co_freevars.index(name)].cell_contents
        except ValueError:  # not yet assigned
            return None
    if name in code.co_varnames:
        # A module that is imported inside the function
        imported = (each for each in function.nodes if isinstance(each, ast.alias))
        return next(
            (sys.modules.get(each.name) for each in imported if name == (each.asname or each.name)), None
        )
    return function.namespace.get(name, getattr(builtins, name, None))


def full_name(function: Editable, callee: ast.AST) -> str:
    """Such as "numpy.linalg.solve", if the callee is a module's function."""
    first, *rest = dotted(callee) or [""]
    value = global_value(function, first)
    if isinstance(value, ModuleType):
        return ".".join([value.__name__, *rest])
    if rest or not callable(value):
        return ""
    home = getattr(value, "__module__", None) or type(value).__module__
    # A public function is usually defined in a private module.
    return ".".join(
        [*(each for each in home.split(".") if each[0] != "_"), getattr(value, "__name__", first)]
    )


class Purity:
    """`harmless` names the user's functions that were seen to run without reaching outside."""

    def __init__(self, harmless: Collection[str]) -> None:
        self.harmless = harmless
        tensor = getattr(sys.modules.get("torch"), "Tensor", None)
        methods = {*dir(np.ndarray), *dir(tensor)}
        self.methods = {each for each in methods if not _REACHES_OUTSIDE.search(each)} | _STORES | _READS

    def is_arithmetic(self, function: Editable, call: ast.Call) -> bool:
        package, _, inner = (name := full_name(function, call.func)).partition(".")
        if package == "builtins":
            return inner in _PURE_BUILTINS
        if package.removesuffix("_engine") in NUMERIC_PACKAGES:
            return not _REACHES_OUTSIDE.search(name)
        owner = global_value(function, (dotted(call.func) or [""])[0])
        if type(owner).__module__.startswith("scipy.stats"):  # a distribution, as in `norm.cdf`
            return True
        last = syntax.callee_name(call)
        if last in self.harmless or name.rpartition(".")[2] in self.harmless:
            return True
        return isinstance(call.func, ast.Attribute) and not name and last in self.methods

    def is_repeatable(self, function: Editable, node: ast.AST) -> bool:
        """Whether the expression can be run again, elsewhere, and change nothing."""
        for each in ast.walk(node):
            if isinstance(each, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await | ast.Lambda):
                return False
            if isinstance(each, ast.Call) and (
                not self.is_arithmetic(function, each)
                or getattr(each.func, "attr", "") in _STORES
                or _CHANGES_ITS_ARGUMENT.search(ast.unparse(each.func))
                or any(keyword.arg == "out" for keyword in each.keywords)
            ):
                return False
        return True

    def is_foreign(self, function: Editable, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and not self.is_arithmetic(function, node)
