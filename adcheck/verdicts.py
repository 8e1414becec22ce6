"""From the checks of one scenario to its result: expected errors, missing rules and known failures."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.options import SECOND_ORDER, Broken, MarkKeys, Options, as_list
from adcheck.results import STATUSES, Check, NotChecked, Result


class Mark(NamedTuple):
    """One known failure."""

    scope: str | None  # a backend or a derivative; None for the whole scenario
    reason: str
    raises: str | None

    def covers(self, check: Check) -> bool:
        return self.scope in (None, check.backend, check.derivative)

    def excuses(self, check: Check) -> bool:
        return _raised(check, self.raises) if self.raises else check.status == "fail"


def unchecked_claims(options: Options) -> list[NotChecked]:
    """A hand-written derivative that none of the named backends looks at."""
    named = as_list(options.backends)
    if not named or not options.derivatives or any(registry.get(each).is_hand_written for each in named):
        return []
    reason = "`backends` leaves out the hand-written derivative"
    return [NotChecked(backend, reason) for backend in registry.defaults(has_derivative=True)]


def conclude(
    id: str,
    name: str,
    checks: Sequence[Check],
    *,
    defaulted: bool,
    broken: Broken | None = None,
    raises: str | None = None,
    needs_every_mode: bool = False,
) -> Result:
    """Judge a scenario by its checks. `defaulted` says that the user did not choose the backends."""
    judged, not_checked = list(checks), list[NotChecked]()
    if not needs_every_mode:
        judged, not_checked = _set_aside_missing_rules(judged, raises, defaulted)
    if any(check.idle_rules for check in judged) and (
        not defaulted or all(registry.get(check.backend).is_hand_written for check in judged)
    ):
        judged = _require_idle_rules(judged)
    if raises:
        judged = _expect_error(judged, raises)
    if broken:
        judged = _apply_marks(judged, read_marks(broken))
    judged, unfinished = _set_aside_timeouts(judged)
    not_checked += unfinished
    if not judged:
        return Result(id=id, name=name, status="error", message="nothing was checked")
    deciding = max(judged, key=lambda check: STATUSES.index(check.status))
    return Result(
        id=id,
        name=name,
        status=deciding.status,
        message=summarize(deciding) if deciding.known else in_brief(deciding),
        trigger=next((check.trigger for check in (deciding, *judged) if check.trigger), ""),
        checks=judged,
        not_checked=not_checked,
        left_out=list(
            dict.fromkeys(note for each in judged if each.searched for note in each.searched.left_out)
        ),
    )


def read_marks(broken: Broken | MarkKeys, scope: str | None = None) -> list[Mark]:
    """The marks in a `broken` value: a reason, `{reason, raises}`, or either of those by scope."""
    if isinstance(broken, str):
        return [Mark(scope, broken, None)]
    if isinstance(broken, MarkKeys):
        return [Mark(scope, broken.reason, broken.raises)]
    if "reason" in broken:
        return read_marks(msgspec.convert(broken, MarkKeys), scope)
    return [mark for key, value in broken.items() if value for mark in read_marks(value, key)]


def summarize(check: Check) -> str:
    """What to say about a check where there is room for one message."""
    if check.status == "fixed":
        return f"now passes, so remove its `broken` mark ({check.known})"
    if check.status == "broken":
        return check.known
    return check.message or (check.failure.headline if check.failure else "")


def in_brief(check: Check) -> str:
    """`summarize`, after what a search had to change."""
    return ": ".join(filter(None, (check.trigger, summarize(check))))


def _raised(check: Check, name: str) -> bool:
    kinds = check.failure.kinds if check.status == "error" and check.failure else ()
    if check.reason in ("timeout", "crash"):
        kinds = kinds[:1]  # the function did not raise these, so no base class covers them
    return name.rpartition(".")[2] in kinds


def mode_label(backend: str, derivative: str) -> str:
    """Such as `torch`, `torch jvp` or `manual hessian`."""
    return backend if derivative == "gradient" else f"{backend} {derivative}"


def _set_aside_missing_rules(
    checks: list[Check], raises: str | None, defaulted: bool
) -> tuple[list[Check], list[NotChecked]]:
    """A mode that nobody asked for by name may be missing, provided that the other mode ran."""
    if not any(check.failure for check in checks):
        return checks, []

    def pair(check: Check) -> tuple[str, int] | None:
        backend = registry.get(check.backend)
        if backend.is_framework:
            return None if check.derivative in SECOND_ORDER else (check.backend, check.point)
        return (check.derivative, check.point) if defaulted and backend.uses_engine else None

    def lacks_rule(check: Check) -> bool:
        expected = raises is not None and _raised(check, raises)
        return pair(check) is not None and _raised(check, "MissingRuleError") and not expected

    ran = {pair(check) for check in checks if not lacks_rule(check)}
    kept = []
    missing: dict[str, NotChecked] = {}
    for check in checks:
        if lacks_rule(check) and check.failure and pair(check) in ran:
            is_framework = registry.get(check.backend).is_framework
            label = mode_label(check.backend, check.derivative) if is_framework else check.backend
            lacks_jvp = is_framework and check.derivative == "jvp" and check.reason == "missing rule"
            missing.setdefault(label, NotChecked(label, check.failure.message, lacks_jvp=lacks_jvp))
        else:
            kept.append(check)
    return kept, list(missing.values())


def _set_aside_timeouts(checks: list[Check]) -> tuple[list[Check], list[NotChecked]]:
    """Time may limit the detail of a failure, but a failure that was proved stays one."""
    late = [check for check in checks if check.status == "error" and check.reason == "timeout"]
    if not late:
        return checks, []
    unfinished = {(check.backend, check.point) for check in late}

    def is_proved(check: Check) -> bool:
        might_yet_raise = check.reason == "did not raise" and (check.backend, check.point) in unfinished
        return check.status == "fail" and not might_yet_raise

    def not_checked(check: Check) -> NotChecked:
        reason = check.failure.message if check.failure else check.message
        reason = f"from point {check.point} on: {reason}" if check.point else reason
        return NotChecked(mode_label(check.backend, check.derivative), reason, True, check.point)

    if not any(map(is_proved, checks)):
        return checks, []
    return [check for check in checks if check not in late], [not_checked(check) for check in late]


def _require_idle_rules(checks: list[Check]) -> list[Check]:
    """An expected rule may be for another backend, but it must run in one of them."""
    firsts = [check for check in checks if check.derivative not in SECOND_ORDER] or checks
    idle = [name for check in firsts[:1] for name in check.idle_rules]
    never = [name for name in idle if all(name in check.idle_rules for check in firsts)]
    if not never:
        return checks
    message = f"the custom rule for {never[0]} did not run, since it is for another backend"
    failed = {"status": "fail", "reason": "rule did not run", "message": message}
    return [replace(check, **failed) if check.status == "pass" else check for check in checks]


def _expect_error(checks: list[Check], name: str) -> list[Check]:
    """Each backend must raise at each point, in any one of its derivatives."""
    satisfied = {(check.backend, check.point) for check in checks if _raised(check, name)}

    def judge(check: Check) -> Check:
        if _raised(check, name):
            return replace(
                check, status="pass", reason="raised as expected", message=f"raised {name}, as expected"
            )
        if (check.backend, check.point) in satisfied:
            return check
        if check.status == "error":
            return replace(check, message=f"expected {name}, but got {summarize(check)}")
        message = f"expected {name}, but nothing was raised"
        if satisfied:
            message += f"; if only {_join(backend for backend, _ in satisfied)} should raise, set `backends`"
        return replace(check, status="fail", reason="did not raise", message=message)

    return [judge(check) for check in checks]


def _apply_marks(checks: list[Check], marks: list[Mark]) -> list[Check]:
    stale = [mark for mark in marks if all(check.status == "pass" for check in checks if mark.covers(check))]

    def judge(check: Check) -> Check:
        for mark in marks:
            if mark.covers(check) and mark.excuses(check):
                return replace(check, status="broken", known=mark.reason)
            if mark.covers(check) and mark in stale:
                return replace(check, status="fixed", known=mark.reason)
        return check

    return [judge(check) for check in checks]


def _join(names: Iterable[str]) -> str:
    return " and ".join(sorted(set(names)))
