"""The ways to write a value in YAML, read into recipes."""

import os
from collections.abc import Collection, Iterator
from typing import Any, Literal

import numpy as np

from adcheck.scenarios.document import Node, SourceFile
from adcheck.scenarios.errors import FileError
from adcheck.scenarios.schema import DTYPES, ValueKeys
from adcheck.scenarios.snippets import snippet_at
from adcheck.scenarios.validation import validate
from adcheck.scenarios.values import DataFile, Draw, Recipe, as_shape, shape_problem
from adcheck.spelling import suggest

Role = Literal["input", "constant", "expected"]

_SOURCES = ("value", "random", "expr", "file")
_NEEDS = {"key": "file", "shape": "random", "low": "random", "high": "random", "scale": "random"}
_BARE_SPECIALS = ("inf", "+inf", "-inf", "nan")  # as NumPy prints them


def read_value(node: Node, path: str, role: Role, file: SourceFile, parameters: Collection[str]) -> Recipe:
    recipe = Recipe(path=path, line=node.line, source=None, differentiated=role == "input")
    if not node.style and node.text in parameters and isinstance(node.value, str):
        raise FileError(
            node.line, f"`{path}` is the text `{node.text}`; for the parameter, write `{{expr: {node.text}}}`"
        )
    if node.value is None and not node.text:
        advice = "inside {...}, put a space after each colon and quote text that holds a comma"
        raise FileError(node.line, f"`{path}` has no value; for None write `null`; {advice}")
    # A function may return a dict, so an expectation may be a bare mapping.
    if not isinstance(node.value, dict) or (role == "expected" and not _is_value_mapping(node)):
        recipe.source = _literal(node, path, role)
        return recipe

    keys = validate(node, ValueKeys, path)
    source = _only_source(node, path)
    written = node.entries[source]
    if source == "value":
        recipe.source = _literal(written, path, role)
    elif source == "random":
        recipe.source = _draw(node, keys, path, file)
    elif source == "file":
        recipe.source = _data_file(node, path, file)
    elif written.style == "flow" or written.text:
        recipe.source = snippet_at(written, file)
    else:
        raise FileError(written.line, f"`{path}.expr` must be a Python expression")

    if keys.bounds and role not in ("input", "constant"):
        raise FileError(
            node.key_lines["bounds"], f"`bounds` applies to inputs and constants, not to `{path}`"
        )
    if keys.structure and role != "input" and source != "random":
        raise FileError(node.key_lines["structure"], f"`structure` applies to inputs only, not to `{path}`")
    if keys.dtype:
        recipe.dtype = _dtype(node.entries["dtype"], path, role, file, parameters)
    if keys.bounds:
        recipe.bounds = _bounds(node.entries["bounds"], path, file)
    recipe.structure = keys.structure
    return recipe


def _is_value_mapping(node: Node) -> bool:
    return any(key in _SOURCES for key in node.entries) and set(node.entries) <= {
        *ValueKeys.__struct_fields__
    }


def _only_source(node: Node, path: str) -> str:
    sources = [key for key in node.entries if key in _SOURCES]
    if len(sources) != 1:
        found = " and ".join(f"`{key}`" for key in sources) or "none"
        raise FileError(
            node.line, f"`{path}` needs one of `value`, `random`, `expr` or `file`, but has {found}"
        )
    (source,) = sources
    if node.value[source] is None and source != "value":
        raise FileError(node.key_lines[source], f"`{path}.{source}` is empty")
    for key, needed in _NEEDS.items():
        if key in node.entries and source != needed:
            raise FileError(node.key_lines[key], f"`{key}` goes with `{needed}`, but `{path}` has `{source}`")
    return source


def _literal(node: Node, path: str, role: Role, *, in_dict: bool = False) -> Any:
    if isinstance(node.value, dict):
        if _is_value_mapping(node):
            raise FileError(
                node.line, f"`{path}` nests one value inside another; build the whole with `expr:`"
            )
        return {
            key: _literal(child, f"{path}.{key}", role, in_dict=True) for key, child in node.entries.items()
        }
    if not isinstance(node.value, list):
        if role == "constant" or (in_dict and not _is_number(node)):
            return node.value
        return np.float64(_number(node, path, role))

    leaves = list(_leaves(node))
    if role == "constant":
        numeric = all(isinstance(leaf.value, int | float) for leaf in leaves)
        uneven = _uneven_row(node)
        if numeric and not uneven:
            return np.array(node.value)
    elif not any(isinstance(leaf.value, dict) for leaf in leaves):
        numbers = [_number(leaf, path, role) for leaf in leaves]
        if not (uneven := _uneven_row(node)):
            return np.array(numbers).reshape(_shape(node))
        if role == "input":
            raise FileError(
                uneven.line, f"`{path}` has rows of different lengths; for a list of arrays, use `expr:`"
            )
    return [_literal(item, path, role, in_dict=in_dict) for item in node.items]


def _is_number(node: Node) -> bool:
    return type(node.value) in (int, float) or (not node.style and node.text.lower() in _BARE_SPECIALS)


def _number(node: Node, path: str, role: Role) -> float:
    if _is_number(node) or (role == "expected" and isinstance(node.value, bool)):
        return float(node.value)
    if node.value is None:
        raise FileError(node.line, f"`{path}` is missing a number")
    if isinstance(node.value, bool):
        raise FileError(
            node.line, f"`{path}` holds `{node.text}`, which has no derivative; move it to `constants`"
        )
    advice = "leave out the quotes" if node.style else "type numbers as in [1.5, -2], and Python as `expr:`"
    raise FileError(node.line, f"`{path}` holds the text `{node.text[:60]}`, not a number; {advice}")


def _leaves(node: Node) -> Iterator[Node]:
    for item in node.items:
        if isinstance(item.value, list):
            yield from _leaves(item)
        else:
            yield item


def _shape(node: Node) -> tuple[int, ...]:
    """The shape of a nested list, going by its first rows."""
    if not isinstance(node.value, list):
        return ()
    return (len(node.items), *(_shape(node.items[0]) if node.items else ()))


def _uneven_row(node: Node) -> Node | None:
    expected = _shape(node)[1:]
    for item in node.items:
        if _shape(item) != expected:
            return item
        if expected and (uneven := _uneven_row(item)):
            return uneven
    return None


def _setting(node: Node | None, default: Any, file: SourceFile) -> Any:
    """A number, or an expression that gives one."""
    if node is None or node.value is None:
        return default
    if not isinstance(node.value, str):
        return node.value
    return float(node.value) if _is_number(node) else snippet_at(node, file)


def _draw(node: Node, keys: ValueKeys, path: str, file: SourceFile) -> Draw:
    for key in ("low", "high"):
        if key in node.entries and keys.random != "uniform":
            raise FileError(
                node.key_lines[key], f"`{key}` goes with `uniform`; `{keys.random}` takes `scale`"
            )
    written = node.entries.get("shape")
    if written and isinstance(written.value, list):
        shape = tuple(_setting(item, None, file) for item in written.items)
    else:
        shape = _setting(written, (), file)
    draw = Draw(
        distribution=str(keys.random),
        shape=shape,
        low=_setting(node.entries.get("low"), 0.0, file),
        high=_setting(node.entries.get("high"), 1.0, file),
        scale=_setting(node.entries.get("scale"), 1.0, file),
    )
    sizes = as_shape(draw.distribution, shape)
    if all(isinstance(size, int) for size in sizes) and (problem := shape_problem(draw.distribution, sizes)):
        raise FileError(node.key_lines.get("shape", node.line), f"`{path}` {problem}")
    return draw


def _data_file(node: Node, path: str, file: SourceFile) -> DataFile:
    written = node.entries["file"]
    location = file.beside(written.text)
    if not location.lower().endswith((".npy", ".npz")):
        raise FileError(written.line, f"`{path}.file` must be a .npy or .npz file; read others with `expr:`")
    if not os.path.isfile(location):
        raise FileError(written.line, f"`{path}.file`: there is no `{written.text}` beside this file")
    if "key" in node.entries and not location.lower().endswith(".npz"):
        raise FileError(node.key_lines["key"], f"`key` goes with a .npz file, but `{path}` has a .npy file")
    return DataFile(location, node.entries["key"].text if "key" in node.entries else None)


def _dtype(node: Node, path: str, role: Role, file: SourceFile, parameters: Collection[str]) -> Any:
    if node.text in parameters:
        return snippet_at(node, file)
    name = node.text.removeprefix("np.").removeprefix("numpy.")
    if name not in DTYPES:
        raise FileError(node.line, f"`{path}.dtype`: `{node.text}` is not valid; {suggest(name, DTYPES)}")
    if role == "input" and np.dtype(name).kind not in "fc":
        raise FileError(node.line, f"`{path}` is {name}, which has no derivative; move it to `constants`")
    return name


def _bounds(node: Node, path: str, file: SourceFile) -> tuple[Any, Any]:
    low, high = (
        _literal(side, f"{path}.bounds", "input")
        if isinstance(side.value, list)
        else _setting(side, None, file)
        for side in node.items
    )
    if isinstance(low, int | float) and isinstance(high, int | float) and not low < high:
        raise FileError(node.line, f"`{path}.bounds` must be [low, high], with low below high")
    return low, high
