"""A digest of what a scenario computes, so that a baseline can tell an edit from a drift.

Comments, layout, line endings and position do not count. Nor does anything that the scenario imports:
a change there is just what a baseline is for. Stored baselines hold these digests, so they must come
out the same in every release of adcheck and of Python.
"""

import ast
import hashlib
import json
import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from adcheck.options import DEFINING_KEYS
from adcheck.scenarios.scenario import Named, Scenario
from adcheck.scenarios.snippets import Snippet
from adcheck.scenarios.values import DataFile, Draw, Recipe

_NO_BEARING = ("ctx", "kind", "type_comment", "type_ignores")


def definition_of(scenario: Scenario) -> str:
    parts = [
        scenario.code,
        scenario.function,
        # Only those that are given, so that a new key leaves the stored digests as they are.
        sorted(scenario.given(DEFINING_KEYS).items()),
        scenario.inputs,
        scenario.constants,
        scenario.argument_order,
        sorted(scenario.parameters.items()),
        scenario.seed,
    ]
    return hashlib.sha256(json.dumps(_plain(parts)).encode()).hexdigest()[:16]


def _plain(part: Any) -> Any:
    match part:
        case Snippet():
            return _syntax(part.text)
        case Named():
            return [part.module, _plain(part.expression)]
        case Recipe():
            return _plain([part.source, part.dtype, part.structure])
        case Draw():
            return _plain([part.distribution, part.shape, part.low, part.high, part.scale])
        case DataFile():
            return [_contents(part.path), part.key]
        case dict():
            return [[key, _plain(value)] for key, value in part.items()]
        case list() | tuple():
            return [_plain(item) for item in part]
        case np.ndarray() | np.generic():
            return part.tolist()
    return part


def _contents(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:  # the scenario's own run reports it
        return ""


@lru_cache(maxsize=256)
def _syntax(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _tree(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return text.split()


def _tree(node: Any) -> Any:
    """Unlike `ast.dump`, this leaves out the empty fields that each Python release adds."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return [_tree(part) for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, list):
        return [_tree(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, value) for name, value in ast.iter_fields(node) if name not in _NO_BEARING)
    return [type(node).__name__, *([name, _tree(value)] for name, value in fields if value not in (None, []))]


def _is_docstring(node: Any) -> bool:
    return (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and type(node.value.value) is str
    )
