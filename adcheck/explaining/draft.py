"""A scenario that stands alone, drafted while the failing one's code is still loaded."""

import keyword
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from adcheck.backends import registry
from adcheck.checking.scene import Scene
from adcheck.explaining.arrays import is_array, to_numpy
from adcheck.explaining.expressions import CannotWrite, Writer, array_text
from adcheck.explaining.tables import is_table
from adcheck.leaves import is_subclassed
from adcheck.options import SECOND_ORDER, SETTING_KEYS, Options, keys_of
from adcheck.precision import is_bfloat16
from adcheck.problem import Argument
from adcheck.recording.operation import Operation
from adcheck.results import Check
from adcheck.scenarios.imports import SCENARIO_MODULE
from adcheck.scenarios.scenario import Named, Scenario
from adcheck.scenarios.snippets import Snippet
from adcheck_engine.structures import leaves, path_text

_UNPACK = """for path, text in LOCAL_FILES.items():
    file = pathlib.Path(local_folder.name, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")
sys.path.insert(0, local_folder.name)
"""


class Expression(NamedTuple):
    text: str


@dataclass
class Draft:
    """A value is an array, which may be shrunk, a Python number, or an `Expression`."""

    goal: Check  # how it must fail
    code: list[str]
    keys: dict[str, Any]
    inputs: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    options: dict[str, dict[str, Any]] = field(default_factory=dict)  # bounds and structure, by input
    narrowed_to: str = ""

    def add(self, argument: Argument, value: Any) -> None:
        (self.inputs if argument.differentiated else self.constants)[argument.name] = value
        bounds = argument.bounds and [np.asarray(limit).tolist() for limit in argument.bounds]
        self.options[argument.name] = {
            k: v for k, v in (("bounds", bounds), ("structure", argument.structure)) if v
        }


def _as_array(value: Any) -> np.ndarray | None:
    # A subclass's numbers alone would not behave as it does, and neither would bfloat16's as float32.
    is_plain = is_array(value) and not (
        is_subclassed(value) or is_table(value) or isinstance(value, np.generic)
    )
    return to_numpy(value) if is_plain and not _is_bfloat16(value) else None


def _is_bfloat16(value: Any) -> bool:
    return is_array(value) and (
        "bfloat16" in str(value.dtype) or (type(value) is np.ndarray and is_bfloat16(value.dtype))
    )


def written_value(value: Any, writer: Writer) -> Any:
    if _is_bfloat16(value) and (numbers := to_numpy(value)) is not None:
        return Expression(f"xp.asarray({array_text(numbers)}, dtype=xp.bfloat16)")
    array = _as_array(value)
    if array is not None or type(value) in (float, np.float64):
        return float(value) if array is None else array
    return Expression(writer.text(value))


def _local_files(usual_path: Sequence[str]) -> dict[str, str]:
    """The source of each loaded module that only the scenario's own folders made importable."""
    folders = {os.path.abspath(each) for each in sys.path} - {os.path.abspath(each) for each in usual_path}
    files = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        tail = name.replace(".", os.sep) + (f"{os.sep}__init__.py" if file.endswith("__init__.py") else ".py")
        if name != SCENARIO_MODULE and any(file == os.path.join(folder, tail) for folder in folders):
            files[tail.replace(os.sep, "/")] = module.__loader__.get_source(name)  # type: ignore[union-attr]
    return files


def _shared_code(scenario: Scenario, usual_path: Sequence[str]) -> list[str]:
    code = [textwrap.dedent(snippet.text) for snippet in scenario.code]
    # A __future__ import has to stay first.
    future = [line for text in code for line in re.findall(r"^from __future__ .*\n", text, re.MULTILINE)]
    code = [re.sub(r"^from __future__ .*\n", "", text, flags=re.MULTILINE) for text in code]
    names = [f"{name} = {Writer({}).text(value)}\n" for name, value in scenario.parameters.items()]
    embedded = []
    if files := _local_files(usual_path):
        entries = "".join(f"    {path!r}: {_quoted(text)},\n" for path, text in files.items())
        folder = "import pathlib, sys, tempfile\nlocal_folder = tempfile.TemporaryDirectory()\n"
        embedded = [f"{folder}LOCAL_FILES = {{\n{entries}}}\n{_UNPACK}"]
    return [*dict.fromkeys(future), *embedded, *(["".join(names)] if names else []), *code]


def _quoted(source: str) -> str:
    is_safe = "'''" not in source and source.endswith("\n") and source.replace("\n", "").isprintable()
    return f"r'''{source}'''" if is_safe else repr(source)


def common_keys(scenario: Options, check: Check) -> dict[str, Any]:
    settings = msgspec.to_builtins(scenario.given(SETTING_KEYS))
    settings.pop("order", None)
    if check.derivative in SECOND_ORDER and check.derivative not in claims(scenario, check):
        settings["order"] = 2
    return {"backends": [check.backend]} | _stated(
        settings | {"requires": getattr(scenario, "requires", None) or None}
    )


def _stated(keys: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _stated(value) if isinstance(value, dict) else value
        for key, value in keys.items()
        if value is not None
    }


def claims(scenario: Options, check: Check) -> dict[str, Any]:
    """The hand-written derivatives that a check calls. A second one may use what the first stored."""
    given = scenario.derivatives if registry.get(check.backend).is_hand_written else {}
    if check.derivative not in given:
        return given
    firsts = [key for key in given if key not in SECOND_ORDER][: check.derivative in SECOND_ORDER]
    return {
        key: named
        for key, named in given.items()
        if key in (check.derivative, *firsts) or named == "returned"
    }


def narrowed(scenario: Scenario, operation: Operation, alone: Check, usual_path: Sequence[str]) -> Draft:
    """Only the blamed operation, at the values that it saw."""
    writer = Writer(vars(sys.modules[SCENARIO_MODULE]))
    return of_operation(scenario, operation, alone, writer, _shared_code(scenario, usual_path))


def of_operation(
    options: Options, operation: Operation, alone: Check, writer: Writer, code: list[str]
) -> Draft:
    draft = Draft(alone, code, {"function": "narrowed"}, narrowed_to=operation.name)
    target = writer.name(operation.target) + ("" if operation.function is operation.target else ".apply")
    names = [*operation.parameters, *(f"arg{k}" for k in range(len(operation.args)))]
    paths = iter(
        [
            name + path_text(path)
            for name, arg in zip(names, operation.args, strict=False)
            for path, _ in leaves(arg)
        ]
    )
    flags = iter(operation.differentiated)

    def leaf_text(leaf: Any) -> str:
        name, is_input = re.sub(r"\W+", "_", next(paths)).strip("_").removeprefix("self_"), next(flags)
        if not is_input and _as_array(leaf) is None:
            return writer.literal(leaf)
        while (
            name in draft.inputs | draft.constants | writer.namespace
            or keyword.iskeyword(name)
            or not name.isidentifier()
        ):
            name = f"the_{name}"
        (draft.inputs if is_input else draft.constants)[name] = written_value(leaf, writer)
        return name

    arguments = [writer.text(arg, leaf_text) for arg in operation.args]
    arguments += [f"{key}={writer.text(value)}" for key, value in operation.keywords.items()]
    parameters = ", ".join(draft.inputs | draft.constants)
    draft.code += [
        *writer.preamble,
        f"def narrowed({parameters}):\n    return {target}({', '.join(arguments)})\n",
    ]
    draft.keys |= common_keys(options, alone)
    return draft


def whole(scenario: Scenario, scene: Scene, usual_path: Sequence[str]) -> Draft:
    """The scenario's own function, at the point that failed."""
    writer, problem = Writer(vars(sys.modules[SCENARIO_MODULE])), scene.problem
    draft = Draft(scene.check, _shared_code(scenario, usual_path), {})
    functions = (
        {"function": scenario.function} | claims(scenario, scene.check) | scenario.given(keys_of("function"))
    )
    # A search may compare the function with itself, or leave `against` out at a kink.
    if problem.against is problem.function:
        functions["against"] = scenario.function
    elif problem.against is None:
        functions.pop("against", None)
    for key, named in functions.items():
        if isinstance(named, Named) and named.module:
            module = Path(named.module).stem if named.module.endswith(".py") else named.module
            writer.preamble[f"from {module} import {named.attribute}\n"] = None
        draft.keys[key] = named.expression.text.strip() if isinstance(named, Named) else named
    recipes = scenario.inputs | scenario.constants
    for argument in sorted(problem.arguments, key=lambda each: [*recipes, each.name].index(each.name)):
        try:
            value = written_value(argument.value, writer)
        except (CannotWrite, RecursionError):
            source = recipes[argument.name].source if argument.name in recipes else None
            if not isinstance(source, Snippet):
                raise
            value = Expression(source.text.strip())
        draft.add(argument, value)
    if scenario.argument_order:
        draft.keys["arguments"] = scenario.argument_order
    return completed(draft, as_checked(scenario, scene.problem), scene, writer)


def as_checked(scenario: Scenario, problem: Options) -> Scenario:
    """A search may have changed the settings."""
    return msgspec.structs.replace(scenario, **{key: getattr(problem, key) for key in SETTING_KEYS})


def completed(draft: Draft, options: Options, scene: Scene, writer: Writer) -> Draft:
    if not (scene.error or (scene.ledger and scene.ledger.wrong)):
        draft.keys["expect"] = _expectations(scene, writer)
    draft.keys = {
        key: value for key, value in (draft.keys | common_keys(options, scene.check)).items() if value
    }
    draft.code += writer.preamble
    return draft


def _expectations(scene: Scene, writer: Writer) -> dict[str, Any]:
    problem = scene.problem
    found = {
        "value": None if problem.expected_value is None else {"expr": writer.text(problem.expected_value)},
        "gradient": {name: {"expr": writer.text(value)} for name, value in problem.expected_gradient.items()},
        "rules": list(problem.expected_rules),
    }
    return {key: value for key, value in found.items() if value}
