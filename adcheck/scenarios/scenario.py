"""A scenario that has been read and validated. None of its code has run."""

from typing import Any, Literal

from msgspec import Struct

from adcheck.scenarios.document import SourceFile
from adcheck.scenarios.snippets import Snippet
from adcheck.scenarios.values import Recipe
from adcheck.verdicts import Broken


class Named(Struct):
    """How a scenario names a function: an expression, perhaps starting from a module's attribute."""

    key: str  # such as "function" or "gradient"
    expression: Snippet
    module: str = ""  # dotted, or the path of a .py file
    attribute: str = ""


class Scenario(Struct, kw_only=True):
    id: str
    name: str
    file: SourceFile
    line: int
    description: str
    tags: list[str]
    parameters: dict[str, Any]

    code: list[Snippet]
    function: Named
    derivatives: dict[str, Named | Literal["returned"]]
    reference: Named | Literal["none"] | None
    inputs: dict[str, Recipe]
    constants: dict[str, Recipe]
    argument_order: list[str] | None

    backends: list[str]
    defaulted: bool  # whether `backends` was left out
    order: int
    points: int
    rtol: float | None
    atol: float
    seed: int
    timeout: float
    requires: list[str]

    expected_value: Recipe | None
    expected_gradient: dict[str, Recipe]
    expected_rules: list[str]
    raises: str | None
    broken: Broken | None
