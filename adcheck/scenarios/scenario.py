"""A scenario that has been read and validated. None of its code has run."""

from typing import Any

from msgspec import Struct

from adcheck.options import Options
from adcheck.scenarios.document import SourceFile
from adcheck.scenarios.snippets import Snippet
from adcheck.scenarios.values import Recipe


class Named(Struct):
    """How a scenario names a function: an expression, perhaps starting from a module's attribute."""

    key: str  # such as "function" or "gradient"
    expression: Snippet
    module: str = ""  # dotted, or the path of a .py file
    attribute: str = ""


class Scenario(Options, kw_only=True):
    """Among its `Options`, each function is a `Named` and each expected value a `Recipe`."""

    id: str
    name: str
    file: SourceFile
    line: int
    description: str
    tags: list[str]
    parameters: dict[str, Any]

    code: list[Snippet]
    function: Named
    inputs: dict[str, Recipe]
    constants: dict[str, Recipe]
    argument_order: list[str] | None

    backends: list[str]
    defaulted: bool  # whether `backends` was left out
    points: int
    timeout: float
    requires: list[str]
