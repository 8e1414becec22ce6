"""Python source for a value, in terms of a scenario's own names."""

import dataclasses
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from adcheck.explaining.tables import is_table, table_text
from adcheck.leaves import is_subclassed
from adcheck.scenarios.imports import SCENARIO_MODULE
from adcheck_engine.structures import children, has_fields, is_structure

_REBUILT = """def rebuilt(cls, **fields):
    instance = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance
"""


class CannotWrite(Exception):
    pass


def array_text(array: np.ndarray) -> str:
    entries = repr(array.tolist()).replace("nan", "np.nan").replace("inf", "np.inf")
    text = f'np.array({entries}, "{array.dtype}")'
    return text if array.size else f"{text}.reshape({array.shape})"


class Writer:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.preamble: dict[str, None] = {}  # the statements that the expressions need, in order

    def name(self, target: Any) -> str:
        """How to refer to a function, a class or another object that cannot be written out."""
        for name, value in self.namespace.items():
            if value is target and not name.startswith("__"):
                return name
        module = sys.modules.get(getattr(target, "__module__", None) or "")
        qualified = getattr(target, "__qualname__", None) or getattr(target, "__name__", "")
        found: Any = module
        for part in qualified.split("."):
            found = getattr(found, part, None)
        if module and (found is target or getattr(found, "__func__", getattr(found, "fget", None)) is target):
            suffix = "" if found is target else ".fget" if isinstance(found, property) else ".__func__"
            return self._in_module(module, qualified) + suffix
        for alias, value in self.namespace.items():
            members = vars(value).items() if isinstance(value, ModuleType) else ()
            if name := next((name for name, member in members if member is target), ""):
                return f"{alias}.{name}"
        if not (isinstance(qualified, str) and qualified):
            raise CannotWrite(f"a value of type {type(target).__name__} cannot be written out")
        raise CannotWrite(f"{qualified} has no name outside the function that made it")

    def _in_module(self, module: ModuleType, qualified: str) -> str:
        if module.__name__ == SCENARIO_MODULE:
            return qualified
        if not all(part.isidentifier() for part in module.__name__.split(".")):
            raise CannotWrite(f"{qualified} is in a file that cannot be imported by name")
        self.preamble[f"import {module.__name__}\n"] = None
        return f"{module.__name__}.{qualified}"

    def text(self, value: Any, leaf_text: Callable[[Any], str] | None = None) -> str:
        """`leaf_text` is called on each leaf in turn."""
        if not is_structure(value):
            return (leaf_text or self.literal)(value)
        parts = {key: self.text(child, leaf_text) for key, child in children(value).items()}
        if has_fields(value):
            fields = ", ".join(f"{key}={text}" for key, text in parts.items())
            if isinstance(value, tuple) or _is_plain_dataclass(value, parts):
                return f"{self.name(type(value))}({fields})"
            self.preamble[_REBUILT] = None
            return f"rebuilt({self.name(type(value))}, {fields})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.literal(key)}: {text}" for key, text in parts.items()) + "}"
        items = ", ".join(parts.values())
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(parts) == 1)})"

    def literal(self, leaf: Any) -> str:
        if is_subclassed(leaf):
            return self.name(leaf)
        if is_table(leaf):
            self.preamble["import pandas\n"] = None
            return table_text(leaf, self.text)
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc":
            return array_text(leaf)
        if isinstance(leaf, np.number | np.bool_) or (
            isinstance(leaf, float | complex) and not np.isfinite(leaf)
        ):
            return f"{array_text(np.asarray(leaf))}[()]"
        if isinstance(leaf, slice):
            return f"slice{self.text((leaf.start, leaf.stop, leaf.step))}"
        if type(leaf) in (int, float, complex, bool, str, bytes, range, type(None), type(...)):
            return repr(leaf)
        return self.name(leaf)


def _is_plain_dataclass(value: Any, parts: dict[Any, str]) -> bool:
    if not dataclasses.is_dataclass(value) or hasattr(value, "__post_init__"):
        return False
    return [field.name for field in dataclasses.fields(value) if field.init] == list(parts)
