"""The one line that `run` says about a failure: a quick look for the operation at fault."""

from adcheck.checking.scene import Scene
from adcheck.explaining.blame import Finding, find_blame
from adcheck_engine.extend import ShapeHint


def reword(scene: Scene, finding: Finding | None = None) -> None:
    """Puts the operation, and what it does wrong on its own, into the message of a failed check."""
    check = scene.check
    if check.failure and check.message.endswith((ShapeHint.MISSING_SUM.value, "transposed")):
        check.pattern = "transpose" if check.message.endswith("transposed") else "missing sum"
    if check.failure or check.backend == "manual" or not (scene.review and scene.review.findings):
        return
    blame, _, _, alone = finding or find_blame(scene, every_call=False)
    if blame is None:
        if check.rules:
            check.notes.append(f"custom rules that ran: {', '.join(check.rules)}")
    elif alone is None:
        check.message += f"; at {blame.file}:{blame.line}, {blame.why}"
    else:
        rule = f"the rule for {blame.name} ({blame.file}:{blame.line})"
        if alone.check.pattern or not check.pattern:
            check.pattern, check.message = alone.check.pattern, f"in {rule}, {alone.check.message}"
        else:
            check.message += f", because of {rule}"
