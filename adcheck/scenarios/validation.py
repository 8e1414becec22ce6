"""Validate YAML against the schema, and turn a refusal into a line and a cause."""

import re
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from adcheck.options import ExceptionName, Text
from adcheck.scenarios.document import Node
from adcheck.scenarios.errors import FileError
from adcheck.scenarios.schema import Package, ScenarioKeys, ValueKeys
from adcheck.spelling import nearest, suggest

T = TypeVar("T")

_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}
_PATTERN_WORDS = {
    annotation.__metadata__[0].pattern: words  # type: ignore[attr-defined]
    for annotation, words in (
        (Text, "text that is not blank"),
        (ExceptionName, "the name of an exception, such as ValueError"),
        (Package, "the name of one package, with or without a version, as in `scipy<1.18`"),
    )
}


def validate(node: Node, keys: type[T], path: str = "") -> T:
    try:
        return msgspec.convert(node.value, keys)
    except msgspec.ValidationError as error:
        raise _locate(node, keys, path, node.line, error) from None


def _locate(node: Node, annotation: Any, path: str, line: int, error: Exception) -> FileError:
    """Descend to the innermost part that is invalid on its own. msgspec's paths omit a mapping's keys."""
    options = _options(annotation)
    parts: list[tuple[Node, Any, str, int]] = []
    for option in options:
        origin = get_origin(option)
        is_struct = hasattr(option, "__struct_fields__")
        if is_struct or origin is dict:
            fields = {field.name: field.type for field in msgspec.structs.fields(option)} if is_struct else {}
            for key, child in node.entries.items():
                if is_struct and key not in fields:
                    return FileError(node.key_lines[key], _unknown_key(node, key, path, option))
                expected = fields[key] if is_struct else option.__args__[1]
                parts.append((child, expected, f"{path}.{key}".lstrip("."), node.key_lines[key]))
        elif origin is list:
            expected = option.__args__[0]
            item_path = "" if expected is ScenarioKeys else path
            parts += [(item, expected, item_path, item.line) for item in node.items]
    for child, expected, child_path, child_line in parts:
        try:
            msgspec.convert(child.value, expected)
        except msgspec.ValidationError as child_error:
            return _locate(child, expected, child_path, child_line, child_error)
    if path == "code":
        return FileError(line, "`code` must be text: write `code: |`, with the Python indented below it")
    subject = f"`{path}`" if path else "a scenario"
    return FileError(line, f"{subject}: {_cause(node, options, str(error))}")


def _options(annotation: Any) -> list[Any]:
    """The alternatives of a union, without their annotations."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return _options(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [option for argument in get_args(annotation) for option in _options(argument)]
    return [annotation]


def _cause(node: Node, options: list[Any], message: str) -> str:
    if message.startswith("Invalid enum value"):
        choices = next(get_args(option) for option in options if get_origin(option) is Literal)
        return f"`{node.text}` is not valid; {suggest(node.text, map(str, choices))}"
    for pattern, words in _PATTERN_WORDS.items():
        if repr(pattern) in message:
            return f"expected {words}, got `{node.text}`"
    if node.style in ("'", '"') and "got `str`" in message:
        return f"`{node.text[:60]}` is in quotes, which makes it text; {_expectation(message)}"
    return _expectation(message) + (f" (`{node.text[:60]}`)" if node.text else "")


def _expectation(message: str) -> str:
    """msgspec's message, in the words of someone who writes YAML."""
    message = message.partition(" - at ")[0].replace("Object missing required field", "missing the key")
    message = re.sub(r"`([a-z| ]+)`", _in_words, message)
    return message[0].lower() + message[1:]


def _in_words(match: re.Match[str]) -> str:
    names = match[1].split(" | ")
    names = [name for name in names if name != "null" and (name != "int" or "float" not in names)] or names
    return " or ".join(_TYPE_WORDS.get(name, f"`{name}`") for name in names)


def _unknown_key(node: Node, key: str, path: str, keys: Any) -> str:
    valid = keys.__struct_fields__
    problem = f"unknown key `{key}`" + (f" in `{path}`" if path else "")
    if key != key.strip():
        return f"{problem}; it has a no-break space or another unusual one beside it"
    if node.style == "flow" and node.entries[key].value is None:
        return f"{problem}; inside {{...}}, quote text that holds a comma, and put a space after each colon"
    if key in ScenarioKeys.__struct_fields__ and path:
        return f"{problem}; it belongs to the scenario, so indent it less"
    if keys is ValueKeys and not nearest(key, valid):
        return f"{problem}; {suggest(key, valid)}. To pass a dict, put it under `value:`"
    return f"{problem}; {suggest(key, valid)}"
