"""The keys that a scenario file and `adcheck.check` share, each declared once.

A field of `Options` is at once a key of scenario files, an entry in their JSON Schema, a keyword of
`adcheck.check` and an attribute of `Scenario` and `Problem`. Its role says what reproductions do
with it.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Text = Annotated[str, Meta(pattern=r"\S")]
ExceptionName = Annotated[str, Meta(pattern=r"^\w+(\.\w+)*$")]
NonNegative = Annotated[float, Meta(ge=0, le=1e308)]
Order = Literal[1, 2]
Mode = Literal["reverse", "forward"]

# derivative: a function, which is a claim to check.
# function:   any other function. A file names one as it names `function`.
# setting:    plain data that steers a check. A reproduction keeps it.
# verdict:    says which checks run, or how they are judged.
Role = Literal["derivative", "function", "setting", "verdict"]


def about(description: str, role: Role | None = None, *, word: str = "") -> Meta:
    """`word` may stand in place of a function."""
    return Meta(description=description, extra={"role": role, "word": word})


class Keys(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ExpectKeys(Keys, frozen=True):
    """What must hold on top of the finite-difference check."""

    value: Annotated[Any, about("The function's value.")] = None
    gradient: Annotated[dict[str, Any] | None, about("Input name to gradient.")] = None
    raises: Annotated[ExceptionName | None, about("The exception that every backend must raise.")] = None
    rules: Annotated[Text | list[Text] | None, about("Primitives whose custom rule must run.")] = None


class ToleranceKeys(Keys, frozen=True):
    """How far an entry may be from the reference, beyond the reference's own error."""

    rtol: NonNegative | None = None
    atol: NonNegative | None = None


class BudgetKeys(Keys, frozen=True):
    """The most that one check may spend on the function."""

    calls: Annotated[int, Meta(ge=1)] | None = None
    seconds: Annotated[float, Meta(gt=0, le=1e308)] | None = None


class SearchKeys(Keys, frozen=True):
    """How far a search goes. Shrinking a failure comes on top."""

    trials: Annotated[int, Meta(ge=1)] | None = None
    seconds: Annotated[float, Meta(gt=0, le=1e308)] | None = None


class MarkKeys(Keys, frozen=True):
    """A known failure; with `raises`, a known error."""

    reason: Text
    raises: ExceptionName | None = None


# A reason, the keys of one mark, or either of those for each backend or derivative.
Broken = Text | dict[str, Text | MarkKeys | None]


class Options(Struct, kw_only=True, forbid_unknown_fields=True):
    """A function here is a callable in a `Problem`, and a `Named` in a `Scenario`."""

    gradient: Annotated[Any, about("A hand-written gradient.", "derivative", word="returned")] = None
    jacobian: Annotated[Any, about("A hand-written Jacobian.", "derivative", word="returned")] = None
    derivative: Annotated[Any, about("A hand-written elementwise derivative.", "derivative")] = None
    vjp: Annotated[Any, about("A hand-written VJP; the cotangent comes last.", "derivative")] = None
    jvp: Annotated[Any, about("A hand-written JVP; the tangents come last.", "derivative")] = None
    hessian: Annotated[Any, about("A hand-written Hessian.", "derivative")] = None
    hessp: Annotated[Any, about("A Hessian-vector product; the vector comes last.", "derivative")] = None
    reference: Annotated[Any, about("A function to difference instead.", "function", word="none")] = None
    against: Annotated[Any, about("A plain implementation, which it must match.", "function")] = None
    backends: Annotated[
        Text | Annotated[list[Text], Meta(min_length=1)] | None,
        about("Whose derivative is checked.", "verdict"),
    ] = None
    modes: Annotated[
        Mode | Annotated[list[Mode], Meta(min_length=1)] | None,
        about("Which of a framework's modes are checked.", "setting"),
    ] = None
    device: Annotated[Text | None, about("Where the tensors are placed, such as cuda.", "setting")] = None
    under: Annotated[Text | None, about("A transform or layout to check under, such as jit.", "setting")] = (
        None
    )
    order: Annotated[Order, about("2 also checks second derivatives.", "setting")] = 1
    seed: Annotated[int, Meta(ge=0), about("Seeds the random values and the checker.", "setting")] = 0
    tolerance: Annotated[ToleranceKeys, about("The defaults need no tuning.", "setting")] = ToleranceKeys()
    budget: Annotated[BudgetKeys, about("What it leaves unproved is inconclusive.", "setting")] = BudgetKeys()
    search: Annotated[bool | SearchKeys, about("Also look for an input that fails.", "verdict")] = False
    shapes: Annotated[
        dict[str, str] | None, about('For `search`: argument name to axis names, as in "b n d".', "verdict")
    ] = None
    options: Annotated[
        dict[str, Annotated[list[Any], Meta(min_length=1)]] | None,
        about("For `search`: keyword name to the values to try.", "verdict"),
    ] = None
    expect: Annotated[ExpectKeys, about("Further conditions.", "verdict")] = ExpectKeys()
    broken: Annotated[Broken | None, about("Why this is known to fail.", "verdict")] = None

    def given(self, keys: Iterable[str]) -> dict[str, Any]:
        """Those of the keys that differ from their defaults."""
        return {key: value for key in keys if _differs(value := getattr(self, key), DEFAULTS[key])}

    @property
    def derivatives(self) -> dict[str, Any]:
        return {key: claim for key in HAND_WRITTEN if (claim := getattr(self, key)) is not None}

    def has_mode(self, mode: Mode) -> bool:
        return not self.modes or mode in as_list(self.modes)

    @property
    def rtol(self) -> float | None:
        return self.tolerance.rtol

    @property
    def atol(self) -> float:
        return self.tolerance.atol or 0.0

    @property
    def expected_value(self) -> Any:
        return self.expect.value

    @property
    def expected_gradient(self) -> dict[str, Any]:
        return self.expect.gradient or {}

    @property
    def expected_rules(self) -> list[str]:
        return as_list(self.expect.rules)


def as_list(words: str | Sequence[str] | None) -> list[str]:
    """One word or several, without repeats."""
    return [words] if isinstance(words, str) else list(dict.fromkeys(words or ()))


def _differs(value: Any, default: Any) -> bool:
    # A user's callable may define `!=` as it likes.
    return value is not None if default is None else value != default


DEFAULTS: dict[str, Any] = dict(zip(Options.__struct_fields__, Options.__struct_defaults__, strict=True))
TYPES: dict[str, Any] = Options.__annotations__
_ABOUT = {key: kind.__metadata__[-1].extra for key, kind in TYPES.items()}
assert all(facts["role"] for facts in _ABOUT.values()), "every option needs a role"


def keys_of(*roles: Role) -> tuple[str, ...]:
    return tuple(key for key, facts in _ABOUT.items() if facts["role"] in roles)


HAND_WRITTEN = keys_of("derivative")
SECOND_ORDER = ("hessian", "hessp")
FUNCTION_KEYS = keys_of("derivative", "function")
SETTING_KEYS = keys_of("setting")
WORDS: dict[str, str] = {key: facts["word"] for key, facts in _ABOUT.items() if facts["word"]}
