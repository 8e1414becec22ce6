"""The keys of a scenario file and their types. Validation and the JSON Schema both come from here."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from adcheck.problem import HAND_WRITTEN, Structure
from adcheck.scenarios import limits

Backend = Literal["reverse", "forward", "compiled", "source", "torch", "jax", "autograd", "manual"]
BACKEND_NAMES: tuple[str, ...] = get_args(Backend)
DTYPES = (
    *("float16", "float32", "float64", "longdouble", "complex64", "complex128", "float", "complex"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "int", "bool"),
)

Text = Annotated[str, Meta(pattern=r"\S")]
Label = Text | int | float | bool  # taken as written, so that `name: 1.10` is "1.10"
Number = int | float | Text  # text is an expression
ExceptionName = Annotated[str, Meta(pattern=r"^\w+(\.\w+)*$")]
Package = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]
NonNegative = Annotated[float, Meta(ge=0, le=1e308)]


def _about(description: str) -> Meta:
    return Meta(description=description)


class Keys(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class ValueKeys(Keys):
    """A value, from exactly one of `value`, `random`, `expr` and `file`."""

    value: Annotated[Any, _about("A number, a nested list, or a mapping of them.")] = None
    random: Annotated[Literal["normal", "uniform", "spd"] | None, _about("A seeded draw.")] = None
    expr: Annotated[Any, _about("A Python expression over `code`.")] = None
    file: Annotated[Text | None, _about("A .npy or .npz file, relative to the scenario's file.")] = None
    key: Annotated[Label | None, _about("The array within a .npz file.")] = None
    shape: Annotated[int | Text | list[int | Text] | None, _about("The shape of a random value.")] = None
    low: Annotated[Number | None, _about("The lower end of a uniform draw (0).")] = None
    high: Annotated[Number | None, _about("The upper end of a uniform draw (1).")] = None
    scale: Annotated[Number | None, _about("A factor on a random value.")] = None
    dtype: Annotated[Text | None, _about("A NumPy type such as float32, or a parameter's name.")] = None
    bounds: Annotated[
        tuple[Number | list[Any] | None, Number | list[Any] | None] | None,
        _about("[low, high]: the function is never evaluated outside. null leaves a side open."),
    ] = None
    structure: Annotated[Structure | None, _about("Steps stay within this kind of matrix.")] = None


Value = int | float | bool | str | list[Any] | ValueKeys | None


class ExpectKeys(Keys):
    """What must hold on top of the finite-difference check."""

    value: Annotated[Any, _about("The function's value.")] = None
    gradient: Annotated[dict[str, Any] | None, _about("Input name to gradient.")] = None
    raises: Annotated[ExceptionName | None, _about("The exception that every backend must raise.")] = None
    rules: Annotated[Text | list[Text] | None, _about("Primitives whose custom rule must run.")] = None


class ToleranceKeys(Keys):
    """How far an entry may be from the reference, beyond the reference's own error."""

    rtol: NonNegative | None = None
    atol: NonNegative | None = None


class MarkKeys(Keys):
    """A known failure; with `raises`, a known error."""

    reason: Text
    raises: ExceptionName | None = None


BrokenKeys: Any = msgspec.defstruct(
    "BrokenKeys",
    [
        ("reason", Text | None, None),
        ("raises", ExceptionName | None, None),
        *((scope, Text | MarkKeys | None, None) for scope in (*BACKEND_NAMES, *HAND_WRITTEN)),
    ],
    bases=(Keys,),
)


class ScenarioKeys(Keys):
    """One function, one set of inputs, and the derivatives to check."""

    name: Annotated[Label | None, _about("Unique within the file; the file's stem by default.")] = None
    description: str | int | float | bool | None = None
    tags: Annotated[Label | list[Label] | None, _about("For `--tag`.")] = None
    code: Annotated[str | None, _about("Python, with `np`, `xp` and `adcheck` defined.")] = None
    function: Annotated[Text | None, _about("An expression (`f`), `module:name` or `file.py:name`.")] = None
    inputs: Annotated[dict[str, Value] | None, _about("The arguments to differentiate.")] = None
    constants: Annotated[dict[str, Value] | None, _about("Arguments that are not differentiated.")] = None
    arguments: Annotated[list[Text] | None, _about("The positional order of the arguments.")] = None
    gradient: Annotated[Text | None, _about("A hand-written gradient, or `returned`.")] = None
    jacobian: Annotated[Text | None, _about("A hand-written Jacobian.")] = None
    hessian: Annotated[Text | None, _about("A hand-written Hessian.")] = None
    derivative: Annotated[Text | None, _about("A hand-written elementwise derivative.")] = None
    vjp: Annotated[Text | None, _about("A hand-written VJP; the cotangent comes last.")] = None
    jvp: Annotated[Text | None, _about("A hand-written JVP; the tangents come last.")] = None
    backends: Annotated[
        Backend | Annotated[list[Backend], Meta(min_length=1)] | None, _about("Whose derivative is checked.")
    ] = None
    reference: Annotated[Text | None, _about("A function to difference instead, or `none`.")] = None
    order: Annotated[Literal[1, 2] | None, _about("2 also checks second derivatives.")] = None
    parameters: Annotated[
        dict[str, Annotated[list[Any], Meta(min_length=1)]] | None,
        _about("Name to values. Each combination is a scenario."),
    ] = None
    points: Annotated[
        Annotated[int, Meta(ge=1, le=limits.POINTS)] | None, _about("How many random points to check.")
    ] = None
    expect: ExpectKeys | None = None
    broken: Annotated[Text | BrokenKeys | None, _about("Why this is known to fail.")] = None
    requires: Annotated[Package | list[Package] | None, _about("Skip without these packages.")] = None
    tolerance: ToleranceKeys | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] | None = None
    timeout: Annotated[Annotated[float, Meta(gt=0, le=1e6)] | None, _about("In seconds.")] = None


class GroupKeys(ScenarioKeys):
    """Several scenarios. The other keys are their defaults."""

    scenarios: list[ScenarioKeys] | None = None


def json_schema() -> dict[str, Any]:
    """A JSON Schema for one YAML document, for editors."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "adcheck scenario file",
        **msgspec.json.schema(GroupKeys | list[ScenarioKeys]),
    }
