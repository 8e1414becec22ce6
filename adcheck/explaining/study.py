"""What is found out about each check while its function is still at hand."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.backends.base import nothing
from adcheck.blaming.blame import SECONDS_FOR_RULES, Culprit, find_blame
from adcheck.blaming.pace import quickest
from adcheck.blaming.summary import has_culprit, reword
from adcheck.checking.scene import Scene
from adcheck.explaining import evidence
from adcheck.explaining.arrays import to_numpy
from adcheck.explaining.mending import limits
from adcheck.explaining.mending.mend import Case, Mended, mend
from adcheck.options import ExpectKeys
from adcheck.problem import Problem
from adcheck.recording.places import code_of
from adcheck.results import STATUSES, Blame, Check, Explanation, Result
from adcheck_engine.structures import leaves

SECONDS_TO_STUDY = SECONDS_FOR_RULES + limits.SECONDS_IN_ALL

_MENDABLE = (
    "wrong entries",
    "not linear",
    "invalid tangent",
    "raised",
    "value differs",
    "broken contract",
    "differs from plain",
)


class _Study(NamedTuple):
    status: str
    blame: Blame | None
    explanation: Explanation
    drafts: list[Any]


def _key(check: Check) -> tuple[str, str, int]:
    return check.backend, check.derivative, check.point


class Studies:
    """Of the first check of each kind. `draft` says what a reproduction of a failure would hold."""

    def __init__(self, draft: Callable[[Scene, Culprit], list[Any]], tries_edits: bool = True) -> None:
        self._draft, self._tries_edits = draft, tries_edits
        self._studies: dict[tuple[str, str, int], _Study] = {}

    def add(self, scene: Scene) -> None:
        check = scene.check
        if scene.backend:
            scene.backend.on_call = nothing  # the check is over, and so is its budget
        alike = [key for key, study in self._studies.items() if study.status == check.status]
        if not any(key[:2] == _key(check)[:2] for key in alike):
            # Of the checks that end alike, the first is the one shown, unless a mark sets them apart.
            self._studies[_key(check)] = self._study(
                scene, not alike or isinstance(scene.problem.broken, dict)
            )

    def _study(self, scene: Scene, may_be_shown: bool) -> _Study:
        check, has_passed = scene.check, scene.check.status == "pass"
        culprit = Culprit() if has_passed else find_blame(scene, every_call=True)
        drafts = [] if has_passed else self._draft(dataclasses.replace(scene, check=replace(check)), culprit)
        what = check.message
        if has_culprit(scene):
            reword(scene, culprit)
        shown = culprit.alone if culprit.alone and culprit.alone.ledger else scene
        with quickest(scene):
            sweep, error_map = evidence.sweep(shown), evidence.error_map(shown)
        blame = _with_its_line(scene, culprit) if may_be_shown and self._tries_edits else culprit.blame
        explanation = Explanation(
            check=0,
            where="" if blame else culprit.where,
            what=what,
            alone=culprit.alone.check if culprit.alone else None,
            sweep=sweep,
            error_map=error_map,
        )
        return _Study(check.status, blame, explanation, drafts)

    def fill_in(self, result: Result) -> tuple[list[Any], str]:
        """Explains the worst check. Returns the drafts of a reproduction, or why there can be none."""
        studied = [
            position
            for position, check in enumerate(result.checks)
            if _key(check) in self._studies and check.status == result.status
        ]
        if not studied:
            return [], "no check ran as far as the function"
        study = self._studies[_key(result.checks[studied[0]])]
        result.explanation = replace(study.explanation, check=studied[0])
        if STATUSES.index(result.status) < STATUSES.index("broken"):
            result.explanation.where, result.explanation.alone = "", None
            return [], "nothing fails"
        result.blame = study.blame
        return study.drafts, "only `expect` fails" if study.status == "pass" else ""


def _with_its_line(scene: Scene, culprit: Culprit) -> Blame | None:
    blame, check = culprit.blame, scene.check
    is_a_derivative = culprit.may_be_a_rule or (blame and blame.kind in ("rule", "hand-written"))
    if culprit.operation and culprit.rule is None:  # the framework's own
        return blame
    if not is_a_derivative or check.reason not in _MENDABLE or scene.problem.expect.raises:
        return blame
    mended = _mended(scene, culprit)
    if mended.edits:
        first = mended.edits[0]
        why = f"the derivative is wrong in {first.function}"
        return replace(
            blame or Blame(name=first.function, file="", line=0, kind="rule", why=why),
            file=first.file,
            line=first.line,
            source=[line.strip() for line in first.old.splitlines()[:1]],
            fix=first.new if len(mended.edits) == 1 and first.is_one_line else "",
            edits=list(mended.edits),
            points=mended.points,
            fails_with=list(mended.fails_with),
            unmended=mended.remark,
        )
    if blame and (proved := mended.narrowed.proved):
        blame = replace(blame, file=proved.file, line=proved.line, source=[proved.source])
    return blame and replace(blame, suspects=mended.narrowed.lines, unmended=mended.remark)


def _mended(scene: Scene, culprit: Culprit) -> Mended:
    assert scene.backend is not None
    check, problem, whole = scene.check, scene.problem, None
    if culprit.operation and culprit.alone:
        # The program may give a rule only special values, such as a cotangent of 1. So it is mended alone.
        problem = culprit.operation.with_constants(scene.problem, culprit.alone.problem.order)
        whole = None if culprit.blame and culprit.blame.others else scene.problem
    if scene.backend.engine_rules == "reverse":
        # The modes that keep a program would not see an edit, and they run the same rules as the plain one.
        check = replace(check, backend=registry.defaults(has_derivative=False)[0])
    recorder = registry.get(check.backend).recorder(scene.backend, check.derivative)
    ledger = (culprit.alone or scene).ledger
    # Under a gradient, a rule for the forward mode is only traced, and so shows no values.
    is_transposed = (
        check.derivative == "gradient" and culprit.operation and culprit.operation.has_a_forward_rule
    )
    searched = "jvp" if is_transposed else check.derivative
    blamed = code_of(culprit.rule) if culprit.rule else None
    where = culprit.blame.why if culprit.blame else check.message
    others = list(_other_inputs(scene, culprit))
    return mend(Case(problem, whole, check, searched, blamed, ledger, recorder, others, where))


def _other_inputs(scene: Scene, culprit: Culprit) -> Iterator[Problem]:
    """The blamed rule as a function of each real constant that it is given. Failing that, the program."""
    problem, operation = scene.problem, culprit.operation
    if operation and culprit.alone:
        given = [leaf for arg in operation.args for _, leaf in leaves(arg)]
        for at, (leaf, is_input) in enumerate(zip(given, operation.differentiated, strict=True)):
            if not is_input and _is_real(leaf):
                only = operation._replace(differentiated=[each == at for each in range(len(given))])
                yield only.alone(problem, culprit.alone.problem.order)
    elif not problem.derivatives:
        for constant in problem.arguments:
            if not constant.differentiated and _is_real(constant.value):
                arguments = [replace(each, differentiated=each is constant) for each in problem.arguments]
                yield replace(problem, arguments=arguments, expect=ExpectKeys())


def _is_real(value: Any) -> bool:
    numbers = to_numpy(value)
    return numbers is not None and numbers.dtype.kind in "fc"
