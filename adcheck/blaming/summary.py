"""The one line that `run` says about a failure: a quick look for the operation at fault."""

from typing import TYPE_CHECKING

from adcheck.backends import registry
from adcheck.checking.scene import Scene
from adcheck.options import BudgetKeys

if TYPE_CHECKING:
    from adcheck.blaming.blame import Culprit


def has_culprit(scene: Scene) -> bool:
    """Whether wrong entries were found that one of the function's operations may be to blame for."""
    check = scene.check
    if check.status != "fail" or check.failure or registry.get(check.backend).is_hand_written:
        return False
    return bool(scene.ledger and scene.ledger.wrong)


def name_the_culprit(scene: Scene) -> None:
    """The search calls the function again, so it is left to `explain` where the user has set a `budget`."""
    if not has_culprit(scene):
        return
    from adcheck.blaming.blame import Culprit, find_blame

    check = scene.check
    culprit = find_blame(scene, every_call=False) if scene.problem.budget == BudgetKeys() else Culprit()
    reword(scene, culprit)
    if culprit.blame is None and check.rules:
        check.notes.append(f"custom rules that ran: {', '.join(check.rules)}")


def reword(scene: Scene, culprit: "Culprit") -> None:
    """Puts the operation, and what it does wrong on its own, into the message of a failed check."""
    check, blame, alone = scene.check, culprit.blame, culprit.alone
    if blame is None:
        return
    if alone is None:
        check.message += f"; at {blame.file}:{blame.line}, {blame.why}"
        return
    rule = f"the rule for {blame.name} ({blame.file}:{blame.line})"
    if culprit.rule is None:
        rule = f"{check.backend}'s own derivative of {blame.name}"
    if alone.check.pattern or not check.pattern:
        check.pattern, check.message = alone.check.pattern, f"in {rule}, {alone.check.message}"
    else:
        check.message += f", because of {rule}"
