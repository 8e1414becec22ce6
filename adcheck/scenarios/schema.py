"""The keys of a scenario file and their types. Validation and the JSON Schema both come from here."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from adcheck.backends import registry
from adcheck.options import (
    FUNCTION_KEYS,
    HAND_WRITTEN,
    TYPES,
    WORDS,
    ExceptionName,
    Keys,
    MarkKeys,
    Text,
    about,
)
from adcheck.problem import Structure
from adcheck.scenarios import limits

DTYPES = (
    *("float16", "float32", "float64", "longdouble", "complex64", "complex128", "float", "complex"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "int", "bool"),
)

Label = Text | int | float | bool  # taken as written, so that `name: 1.10` is "1.10"
Number = int | float | Text  # text is an expression
_VERSION = r" *(([<>]=?|[=!]=) *\d+(\.\d+)*|[=!]= *\d+(\.\d+)*\.\*)"
Package = Annotated[str, Meta(pattern=rf"^\w[\w.-]*({_VERSION}(,{_VERSION})*)?$")]


class ValueKeys(Keys, frozen=True):
    """A value, from exactly one of `value`, `random`, `expr` and `file`."""

    value: Annotated[Any, about("A number, a nested list, or a mapping of them.")] = None
    random: Annotated[Literal["normal", "uniform", "spd"] | None, about("A seeded draw.")] = None
    expr: Annotated[Any, about("A Python expression over `code`.")] = None
    file: Annotated[Text | None, about("A .npy or .npz file, relative to the scenario's file.")] = None
    key: Annotated[Label | None, about("The array within a .npz file.")] = None
    shape: Annotated[int | Text | list[int | Text] | None, about("The shape of a random value.")] = None
    low: Annotated[Number | None, about("The lower end of a uniform draw (0).")] = None
    high: Annotated[Number | None, about("The upper end of a uniform draw (1).")] = None
    scale: Annotated[Number | None, about("A factor on a random value.")] = None
    dtype: Annotated[Text | None, about("A NumPy type such as float32, or a parameter's name.")] = None
    bounds: Annotated[
        tuple[Number | list[Any] | None, Number | list[Any] | None] | None,
        about("[low, high]: the function is never evaluated outside. null leaves a side open."),
    ] = None
    structure: Annotated[Structure | None, about("Steps stay within this kind of matrix.")] = None


Value = int | float | bool | str | list[Any] | ValueKeys | None


class FileKeys(Keys, frozen=True):
    """The keys that only a file has. The others are `Options`."""

    name: Annotated[Label | None, about("Unique within the file; the file's stem by default.")] = None
    description: str | int | float | bool | None = None
    tags: Annotated[Label | list[Label] | None, about("For `--tag`.")] = None
    code: Annotated[str | None, about("Python, with `np`, `xp` and `adcheck` defined.")] = None
    function: Annotated[Text | None, about("An expression (`f`), `module:name` or `file.py:name`.")] = None
    inputs: Annotated[dict[str, Value] | None, about("The arguments to differentiate.")] = None
    constants: Annotated[dict[str, Value] | None, about("Arguments that are not differentiated.")] = None
    arguments: Annotated[list[Text] | None, about("The positional order of the arguments.")] = None
    parameters: Annotated[
        dict[str, Annotated[list[Any], Meta(min_length=1)]] | None,
        about("Name to values. Each combination is a scenario."),
    ] = None
    points: Annotated[
        Annotated[int, Meta(ge=1, le=limits.POINTS)] | None, about("How many random points to check.")
    ] = None
    requires: Annotated[
        Package | list[Package] | None, about("Skip without these packages, or these versions of them.")
    ] = None
    timeout: Annotated[Annotated[float, Meta(gt=0, le=1e6)] | None, about("In seconds.")] = None


def _documents(**narrower: Any) -> tuple[Any, Any]:
    """The structs for a scenario and for a group. In a file, a function is text and any key may be empty."""
    fields = []
    for key, annotation in TYPES.items():
        kind, *constraints, facts = get_args(annotation)
        kind = narrower.get(key, Text if key in FUNCTION_KEYS else kind)
        kind = Annotated[kind, *constraints] if constraints else kind
        text = facts.description + (f" Or `{WORDS[key]}`." if key in WORDS else "")
        fields.append((key, Annotated[kind | None, about(text)], None))
    one = "One function, one set of inputs, and the derivatives to check."
    scenario = msgspec.defstruct("ScenarioKeys", fields, bases=(FileKeys,), namespace={"__doc__": one})
    several = "Several scenarios. The other keys are their defaults."
    group = msgspec.defstruct(
        "GroupKeys",
        [("scenarios", list[scenario] | None, None)],  # type: ignore[valid-type]
        bases=(scenario,),
        namespace={"__doc__": several},
    )
    return scenario, group


ScenarioKeys, GroupKeys = _documents()


def json_schema() -> dict[str, Any]:
    """A JSON Schema for one YAML document, for editors. It names the backends that are installed."""
    backends = registry.names()
    backend: Any = Literal[*backends]
    marks = [(scope, Text | MarkKeys | None, None) for scope in (*backends, *HAND_WRITTEN)]
    one_mark = [("reason", Text | None, None), ("raises", ExceptionName | None, None)]
    scenario, group = _documents(
        backends=backend | Annotated[list[backend], Meta(min_length=1)],
        broken=Text | msgspec.defstruct("BrokenKeys", [*one_mark, *marks], bases=(Keys,)),
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "adcheck scenario file",
        **msgspec.json.schema(group | list[scenario]),  # type: ignore[valid-type]
    }
