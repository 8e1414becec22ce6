"""What a check found, as plain data that every renderer shares."""

import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, get_args

from msgspec import Struct

from adcheck.fingerprint import Fingerprint, Reach, Terms

# From best to worst.
Status = Literal["pass", "fixed", "skipped", "broken", "inconclusive", "fail", "error"]
STATUSES: tuple[Status, ...] = get_args(Status)

# Why a check has its status. Code decides on this, and never on a message.
Reason = Literal[
    "",  # an ordinary pass, or a check in a report from before there were reasons
    # The check could not be made.
    "raised",
    "missing rule",
    "invalid problem",
    "wrong backend",
    "timeout",
    "crash",
    "out of budget",
    # Finite differences refute the claim.
    "wrong entries",
    "not linear",
    # Finite differences cannot decide.
    "not finite",
    "random",
    "noise",
    "jump",
    "undefined",
    "unbounded",
    "unsteady",
    "staircase",
    "lost digits",
    "cancels",
    "departs",
    # The claim is wrong, with no need of finite differences.
    "invalid tangent",
    "broken contract",
    "broken promise",
    "value differs",
    "cotangent not differentiable",
    "broken condition",
    # It is not what `against` gives.
    "differs from plain",
    "less precise than plain",
    # `expect`
    "unexpected value",
    "unexpected gradient",
    "rule did not run",
    "did not raise",
    "raised as expected",
]


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=STATUSES.index)


class Mismatch(Struct, kw_only=True):
    """One entry of a derivative (or, where `derivative` is "value", of the output) that is wrong."""

    input: str
    index: tuple[int, ...]
    got: float
    expected: float
    uncertainty: float = 0.0  # the reference's error bar on `expected`
    derivative: str = "gradient"
    output: str = ""  # the path within a structured output; for a Hessian, the row's input
    output_index: tuple[int, ...] = ()
    point: int = 0
    part: Literal["", "real", "imag"] = ""  # of a complex input
    output_part: Literal["", "real", "imag"] = ""
    note: str = ""


class Frame(Struct):
    file: str
    line: int
    function: str
    source: str
    repeats: int = 1  # a recursive call is listed once, with its count


class Failure(Struct, kw_only=True):
    """An exception, with the user's frames only."""

    kinds: list[str]  # the names of its class and of that class's bases
    message: str
    frames: list[Frame] = []
    forward_frames: list[Frame] = []  # for an error in a pullback, the call it belongs to
    cause: "Failure | None" = None  # the exception that led to this one

    @property
    def headline(self) -> str:
        return f"{self.kinds[0]}: {self.message}" if self.message else self.kinds[0]


class Searched(Struct, kw_only=True):
    """What a search that found nothing has tried."""

    passed: dict[str, int] = {}  # trials, by kind: "value", "shape", "option", "condition" or "pair"
    refused: int = 0  # trials that the function does not take
    unsupported: int = 0  # trials that it takes, and its derivative does not
    undecided: int = 0  # trials that are no evidence, as at a kink or in noise
    # The single changes that the function took, by kind, and those "refused". Empty if time ran out.
    taken: dict[str, int] = {}
    left_out: list[str] = []  # what was asked for or is usual, and went untried
    reach: Reach | None = None  # for a baseline

    @property
    def count(self) -> int:
        return sum(self.passed.values()) + self.refused + self.unsupported + self.undecided


class Check(Struct, kw_only=True):
    """The verdict on one derivative from one backend at one point."""

    backend: str
    status: Status
    derivative: str = "gradient"
    point: int = 0
    reason: Reason = ""
    message: str = ""
    pattern: str = ""  # how it is wrong, where the numbers prove that: "sign", "factor", "transpose"...
    mismatches: list[Mismatch] = []  # worst first; a sample when many are wrong
    entries: int = 0  # how many input entries there are
    outputs: int = 1  # with more than one, an input entry is a column of the Jacobian
    wrong: int = 0  # how many of them have a wrong derivative
    wrong_is_estimate: bool = False
    resolution: float | None = None  # the relative error that could hide in a typical entry
    too_small: int = 0  # entries that were not resolved: an error of 1% could hide in them
    kinks: int = 0
    multiple: float | None = None  # with `against`: the error, as a multiple of what the precision explains
    block: str = ""  # and where it lies, as in `k[..., 192:200, :]`
    calls: int = 0
    rules: list[str] = []  # the primitives whose custom rule ran
    idle_rules: list[str] = []  # expected to run, but they have no rule for this backend
    notes: list[str] = []
    failure: Failure | None = None
    trigger: str = ""  # for a search's finding, what had to change: "fails when x has a zero"
    searched: Searched | None = None  # on a backend's first check, after a search that found nothing
    known: str = ""  # the reason on the `broken` mark that made this check `broken` or `fixed`
    fingerprint: Fingerprint | None = None  # taken only for a baseline or a JSON report


class NotChecked(Struct):
    backend: str  # with the derivative unless that is the gradient, as in `torch jvp`
    reason: str
    timed_out: bool = False  # after another check had failed
    point: int = 0  # the first that time did not allow
    lacks_jvp: bool = False  # as most custom operations do


class Edit(Struct, kw_only=True):
    """One line as it is and as it should read, each with its indentation."""

    file: str
    line: int
    function: str
    old: str
    new: str
    # False where they are several lines, or only the code that a folded or escaped YAML string stands for.
    is_one_line: bool = True


class Blame(Struct, kw_only=True):
    """The operation at fault.

    The place is the wrong line where one is proved, else the rule's `def`; or, if no rule is wrong, the call.
    """

    name: str
    file: str
    line: int
    kind: Literal["rule", "hand-written", "not finite", "kink", "branch", "stopped", "promise"]
    why: str
    source: list[str] = []  # from `line` on
    call: list[Frame] = []  # outermost first
    others: list[str] = []  # further operations that are wrong or singular too
    fix: str = ""  # `line` as it should read, where an edit of that line alone passes
    edits: list[Edit] = []  # that edit, or two that pass only together
    points: int = 0  # at how many other points the edits passed
    fails_with: list[str] = []  # what the function takes and the edits do not hold for, such as one more axis
    suspects: list[Frame] = []  # where no edit passes, the lines that feed wrong entries and no others
    unmended: str = ""  # why there is no edit, if one was looked for


class Sweep(Struct, kw_only=True):
    """How far central differences lie from the claim, in one entry, over a range of steps."""

    entry: str
    steps: list[float]
    errors: list[float]
    noise: list[float]  # what rounding alone would put there
    tolerance: float


class ErrorMap(Struct, kw_only=True):
    title: str
    rows: list[str]  # "#" is wrong, "." is right and "?" was not reached
    block: tuple[int, int] = (1, 1)  # the rows and columns that one mark stands for


class Explanation(Struct, kw_only=True):
    check: int  # the position of the check that is explained
    where: str = ""  # why nothing is blamed
    what: str = ""  # the check's message, without the blame that is added to it
    alone: Check | None = None  # the blamed operation, checked on its own
    sweep: Sweep | None = None
    error_map: ErrorMap | None = None
    repro: str = ""  # the file that a reproduction was written to
    repro_summary: str = ""  # what that holds, or why none was written


class Result(Struct, kw_only=True, dict=True):
    """The verdict on one scenario, or on one call of `adcheck.check`.

    Its fields are all that is compared, pickled or stored. `check` also leaves a `rerun` beside them.
    """

    id: str
    name: str
    status: Status
    message: str = ""
    trigger: str = ""  # after a search that failed, what had to change
    checks: list[Check] = []
    not_checked: list[NotChecked] = []
    file: str = ""
    line: int = 0
    description: str = ""
    tags: list[str] = []
    backends: list[str] = []  # the scenario's own, whichever of them ran
    definition: str = ""  # only in the reports of release 0.1: a digest of what it computes
    terms: Terms | None = None  # the options that it was checked under; taken with the fingerprints
    left_out: list[str] = []  # those of the checks' notes that name an input or a claim which went unchecked
    output: str = ""  # the end of what the scenario printed
    duration: float = 0.0  # in seconds
    blame: Blame | None = None  # from `explain` only, as is the next
    explanation: Explanation | None = None

    # Wording and explaining build on this module, so they hand their functions in.
    formatter: ClassVar[Callable[["Result"], str]]
    explainer: ClassVar[Callable[[], Any]]

    @property
    def acceptable(self) -> bool:
        """Whether a run may succeed with this result. A stale mark counts even beside a `broken` check."""
        return self.status in ("pass", "broken", "skipped") and all(
            check.status != "fixed" for check in self.checks
        )

    @property
    def notably_not_checked(self) -> list[NotChecked]:
        """Few operations have a jvp, so its absence is no news beside a pass."""
        return [each for each in self.not_checked if not (each.lacks_jvp and self.status == "pass")]

    @property
    def mismatches(self) -> list[Mismatch]:
        """The wrong entries of every check, the worst check's first."""
        ranked = sorted(self.checks, key=lambda check: -STATUSES.index(check.status))
        return [mismatch for check in ranked for mismatch in check.mismatches]

    def explain(self, *, repro: "str | os.PathLike[str] | None" = None, force: bool = False) -> "Result":
        """Reruns the check, and gives its result with the `blame` and `explanation` of `adcheck explain`.

        `repro` names a scenario file to write, which fails the same way. Only `force` lets it replace a file.
        """
        return Result.explainer().explain_result(self, repro, force)

    def __str__(self) -> str:
        return Result.explainer().format_explanation(self) if self.explanation else Result.formatter(self)
