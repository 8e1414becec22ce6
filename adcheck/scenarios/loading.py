"""From a file to its scenarios: layouts, defaults, parameters, and the checks that span several keys."""

import itertools
import keyword
import math
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.consistency import InvalidOption, check_options
from adcheck.options import FUNCTION_KEYS, HAND_WRITTEN, TYPES, WORDS, as_list
from adcheck.scenarios import limits
from adcheck.scenarios.document import Node, SourceFile, read_documents
from adcheck.scenarios.errors import FileError
from adcheck.scenarios.pasting import with_its_cause
from adcheck.scenarios.scenario import Named, Scenario
from adcheck.scenarios.schema import FileKeys, GroupKeys, ScenarioKeys
from adcheck.scenarios.snippets import Snippet, snippet_at
from adcheck.scenarios.validation import validate
from adcheck.scenarios.value_forms import Role, read_value
from adcheck.scenarios.values import Recipe
from adcheck.spelling import suggest

_IN_MODULE = re.compile(r"(?P<module>[^\n()]+?\.py|\w+(?:\.\w+)*)::?\s*(?P<rest>(?P<attribute>\w+).*)", re.S)


def load_file(path: str) -> list[Scenario]:
    """Read every scenario in a file, or raise `FileError`. `path` begins their ids."""
    try:
        return _scenarios_in(path)
    except FileError as error:
        raise with_its_cause(error, path) from None


def _scenarios_in(path: str) -> list[Scenario]:
    file, documents = read_documents(path)
    scenarios: dict[str, Scenario] = {}
    for node, shared_code in _with_defaults(documents):
        for scenario in _ScenarioReader(node, shared_code, file).scenarios():
            if scenario.id in scenarios:
                raise _duplicate(scenario, scenarios[scenario.id])
            scenarios[scenario.id] = scenario
        if len(scenarios) > limits.SCENARIOS_PER_FILE:
            raise FileError(node.line, f"is over the limit of {limits.SCENARIOS_PER_FILE:,} scenarios")
    if not scenarios:
        raise FileError(1, "holds no scenario")
    return list(scenarios.values())


def _duplicate(scenario: Scenario, first: Scenario) -> FileError:
    label = scenario.id.removeprefix(f"{scenario.file.path}::")
    if scenario.parameters and scenario.line == first.line:
        return FileError(scenario.line, f"duplicate id `{label}`; `parameters` lists a value twice")
    return FileError(
        scenario.line, f"duplicate name `{label}` (first on line {first.line}); give each its own `name`"
    )


def _with_defaults(documents: list[Node]) -> Iterator[tuple[Node, Node | None]]:
    """Each scenario's mapping with its group's defaults filled in, and the group's code."""
    for document in documents:
        if isinstance(document.value, list):
            yield from ((item, None) for item in document.items)
        elif document.value is not None:
            validate(document, GroupKeys)
            if "scenarios" not in document.entries:
                yield document, None
                continue
            defaults = {
                key: node for key, node in document.entries.items() if key not in ("scenarios", "code")
            }
            for own in document.entries["scenarios"].items:
                entries = {**defaults, **own.entries}
                value = {key: node.value for key, node in entries.items()}
                merged = replace(
                    own, value=value, entries=entries, key_lines={**document.key_lines, **own.key_lines}
                )
                yield merged, document.entries.get("code")


def _identifier(name: str) -> str:
    """A name as Python spells it, so that a typed `µ` or a decomposed `é` finds its parameter."""
    return unicodedata.normalize("NFKC", name)


def _label(node: Node) -> str:
    """A parameter's value as its id shows it."""
    if isinstance(node.value, list):
        return f"[{','.join(map(_label, node.items))}]"
    if isinstance(node.value, dict):
        return "{" + ",".join(f"{key}:{_label(child)}" for key, child in node.entries.items()) + "}"
    return node.text.strip()


def _given(node: Node | None) -> dict[str, Node]:
    """A mapping's entries. A key with no value counts as left out."""
    return {key: child for key, child in node.entries.items() if child.value is not None} if node else {}


def _texts(node: Node | None) -> list[str]:
    """One word or a list of them, as written and without repeats."""
    if node is None:
        return []
    return list(dict.fromkeys(item.text for item in (node.items if isinstance(node.value, list) else [node])))


class _ScenarioReader:
    def __init__(self, node: Node, shared_code: Node | None, file: SourceFile) -> None:
        self._keys: FileKeys = validate(node, ScenarioKeys)
        self._node = node
        self._given = _given(node)
        self._code = [code for code in (shared_code, self._given.get("code")) if code and code.value]
        self._file = file

    def scenarios(self) -> Iterator[Scenario]:
        """One scenario for each combination of the parameters."""
        choices = self._parameter_choices()
        scenario = self._scenario()
        for combination in itertools.product(*choices.values()):
            chosen = dict(zip(choices, combination, strict=True))
            suffix = ",".join(f"{name}={_label(node)}" for name, node in chosen.items())
            yield replace(
                scenario,
                id=f"{scenario.id}[{suffix}]" if suffix else scenario.id,
                parameters={_identifier(name): node.value for name, node in chosen.items()},
            )

    def _scenario(self) -> Scenario:
        keys, given, file = self._keys, self._given, self._file
        stem = os.path.splitext(os.path.basename(file.path))[0]
        name = given["name"].text.strip() if "name" in given else stem
        inputs, constants = (
            self._values(given, "inputs", "input"),
            self._values(given, "constants", "constant"),
        )
        varies = any(recipe.varies for recipe in (*inputs.values(), *constants.values()))
        scenario = Scenario(
            id=f"{file.path}::{name}",
            name=name,
            file=file,
            line=self._node.line,
            description=given["description"].text.strip() if "description" in given else "",
            tags=_texts(given.get("tags")),
            parameters={},
            code=[snippet_at(code, file) for code in self._code],
            function=self._function(),
            inputs=inputs,
            constants=constants,
            argument_order=None if keys.arguments is None else list(map(_identifier, keys.arguments)),
            defaulted="backends" not in given,
            points=(keys.points or 1) if varies else 1,
            timeout=keys.timeout or limits.DEFAULT_TIMEOUT,
            requires=_texts(given.get("requires")),
            **self._options(),
        )
        self._check_names(scenario)
        try:
            check_options(scenario)
        except InvalidOption as error:
            raise FileError(self._line_of(error.path), str(error)) from None
        return scenario

    def _error(self, key: str, message: str) -> FileError:
        return FileError(self._node.key_lines[key], message)

    def _parameter_choices(self) -> dict[str, Sequence[Node]]:
        if "parameters" not in self._given:
            return {}
        parameters = self._given["parameters"]
        for name, line in parameters.key_lines.items():
            if not name.isidentifier() or keyword.iskeyword(name) or name in ("np", "xp", "adcheck"):
                raise FileError(line, f"`{name}` cannot be a parameter: it must be a free Python name")
        count = math.prod(len(values.items) for values in parameters.entries.values())
        if count > limits.COMBINATIONS:
            raise self._error(
                "parameters", f"`parameters` is over the limit of {limits.COMBINATIONS:,} combinations"
            )
        return {name: values.items for name, values in parameters.entries.items()}

    def _value(self, node: Node, path: str, role: Role) -> Recipe:
        return read_value(node, path, role, self._file, self._keys.parameters or ())

    def _values(self, given: dict[str, Node], key: str, role: Role, prefix: str = "") -> dict[str, Recipe]:
        recipes = {}
        for written, node in given[key].entries.items() if key in given else ():
            name = _identifier(written)
            if name != name.strip() or name in recipes:
                cause = "is given twice" if name in recipes else "has a no-break space beside it"
                raise FileError(given[key].key_lines[written], f"the name `{written}` {cause}")
            recipes[name] = self._value(node, f"{prefix}{key}.{name}", role)
        return recipes

    def _named(self, key: str) -> Named:
        expression = snippet_at(self._given[key], self._file)
        match = _IN_MODULE.fullmatch(expression.text.strip())
        if match is None or match["module"] == "lambda":
            return Named(key, expression)
        return Named(
            key, replace(expression, text=match["rest"], indent=None), match["module"], match["attribute"]
        )

    def _function(self) -> Named:
        if "function" in self._given:
            return self._named("function")
        if not self._code:
            raise FileError(self._node.line, "a scenario needs `code` that defines `f`, or a `function`")
        return Named("function", Snippet(self._file, "f", (self._node.line,), None))

    def _function_or_word(self, key: str) -> Named | str:
        text = self._given[key].text.strip()
        if text == WORDS.get(key) or (text.lower() == "none" == WORDS.get(key)):
            return WORDS[key]
        if text == "returned" and key in HAND_WRITTEN:
            takers = " and ".join(f"`{each}`" for each, word in WORDS.items() if word == text)
            raise self._error(key, f"only {takers} can be `returned`; name the function that gives the {key}")
        return self._named(key)

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            key: self._function_or_word(key) if key in FUNCTION_KEYS else getattr(self._keys, key)
            for key in self._given
            if key in TYPES
        }
        if isinstance(options.get("broken"), str):
            options["broken"] = options["broken"].strip()
        if "expect" in options:
            expected = _given(self._given["expect"])
            value = expected.get("value")
            options["expect"] = replace(
                options["expect"],
                value=value and self._value(value, "expect.value", "expected"),
                gradient=self._values(expected, "gradient", "expected", "expect."),
            )
        has_derivative = not options.keys().isdisjoint(HAND_WRITTEN)
        defaults = registry.defaults(has_derivative, as_list(options.get("modes")))
        return options | {"backends": as_list(options.get("backends")) or defaults}

    def _line_of(self, path: Sequence[str]) -> int:
        """Of the innermost key or list item on the path."""
        node, line = self._node, self._node.line
        for step in path:
            if step not in node.entries:
                return next((item.line for item in node.items if item.text == step), line)
            node, line = node.entries[step], node.key_lines[step]
        return line

    def _check_names(self, scenario: Scenario) -> None:
        names = [*scenario.inputs, *scenario.constants]
        for name, constant in scenario.constants.items():
            if name in scenario.inputs:
                raise FileError(constant.line, f"`{name}` is both an input and a constant")
        order = scenario.argument_order or []
        for name in order:
            if name not in names:
                raise self._error(
                    "arguments", f"`{name}` is not an input or a constant; {suggest(name, names)}"
                )
            if order.count(name) > 1:
                raise self._error("arguments", f"`arguments` lists `{name}` twice")
        for name, expected in scenario.expected_gradient.items():
            root = re.split(r"[.\[]", name)[0]
            if not {name, root} & {*scenario.inputs, "self"}:
                advice = suggest(root, scenario.inputs)
                raise FileError(
                    expected.line, f"`expect.gradient` names `{root}`, which is not an input; {advice}"
                )
