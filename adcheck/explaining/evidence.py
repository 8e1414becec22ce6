"""What a reader needs to believe a verdict: a sweep of step sizes, and a map of the wrong entries."""

import math

import numpy as np

from adcheck.checking.comparison import compare
from adcheck.checking.examination import probe_of
from adcheck.checking.scene import Scene
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.slopes import measure_one_entry
from adcheck.differences.thresholds import FULL_STEP
from adcheck.results import ErrorMap, Sweep

_STEPS_PER_DECADE = 3
_MAP_ROWS, _MAP_COLUMNS = 12, 34


def _telling_entry(scene: Scene, rng: np.random.Generator) -> tuple[int, int | None]:
    """The worst entry; without one, an entry in doubt, or else the one that moves the output most."""
    subject, ledger = scene.subject, scene.ledger
    assert subject is not None and ledger is not None
    places = {
        (m.input, m.index, m.part, m.output, m.output_index, m.output_part)
        for m in scene.check.mismatches[:1]
    }
    for each in ledger.wrong:
        if (
            each.output is None
            or (*subject.inputs.place(each.entry), *subject.outputs.place(each.output)) in places
        ):
            return each.entry, each.output
    if ledger.doubts or subject.linear.pull is None:
        return min(ledger.doubts, default=0), None
    effects = np.abs(subject.linear.pull(np.isfinite(subject.value) * rng.uniform(1, 2, len(subject.value))))
    return int(np.argmax(np.nan_to_num(effects * np.abs(subject.inputs.point)))), None


def sweep(scene: Scene) -> Sweep | None:
    subject, rng = scene.subject, np.random.default_rng(0)
    if (
        subject is None
        or scene.check.reason == "broken condition"  # finite differences agreed
        or scene.ledger is None
        or scene.tolerance is None
        or not np.isfinite(subject.value).any()
    ):
        return None
    epsilon = subject.epsilon
    probe = probe_of(subject)
    entry, output = _telling_entry(scene, rng)
    entries, length = np.array([entry]), float(probe.lengths[entry])
    slope = measure_one_entry(Line(probe, entries, np.array([length]), probe.first_step), Goal(FULL_STEP))
    if output is None:
        output = int(np.argmax(np.nan_to_num(np.abs(slope.value))))
    pull, push = subject.linear
    weights, tangent = np.eye(1, len(subject.value), output)[0], np.eye(1, len(probe.point), entry)[0]
    got = float(pull(weights)[entry] if pull else push(tangent)[output] if push else math.nan)
    claimed = next(
        (f.got for f in scene.ledger.wrong if (f.entry, f.output, f.note) == (entry, output, "")), got
    )
    measured, known_good = float(slope.value[output]) / length, float(slope.step[output]) * length
    decades = -math.log10(epsilon)
    largest = float(np.clip(length, 10 * known_good, 10 ** (0.5 * decades) * known_good))
    result = Sweep(
        entry=str(subject.inputs.place(entry)),
        steps=[],
        errors=[],
        noise=[],
        tolerance=float(scene.tolerance.rtol * max(abs(claimed), abs(measured)) + scene.tolerance.atol),
    )
    if len(weights) > 1:
        result.entry += f", output {subject.outputs.place(output)}"
    for step in largest * np.logspace(2 - decades, 0, round(_STEPS_PER_DECADE * (decades - 2)) + 1):
        taken = float(probe.exact_step(entries, np.array([step]))[0])
        sides = [
            sign * change - claimed * taken
            for sign in (1, -1)
            if taken and math.isfinite(change := probe.change(entries, np.array([sign * taken]))[output])
        ]
        if sides and math.isfinite(claimed):
            result.steps.append(taken)
            result.errors.append(float(abs(sum(sides))) / len(sides) / taken)
            result.noise.append(float(probe.noise[output]) / taken + epsilon * abs(measured))
    return result if result.steps else None


def error_map(scene: Scene) -> ErrorMap | None:
    """Of the first wrong input that is a matrix, or else of the Jacobian."""
    if scene.drawing:
        return _of_tensor(*scene.drawing)
    subject, ledger = scene.subject, scene.ledger
    if subject is None or ledger is None or scene.tolerance is None or not ledger.wrong:
        return None
    first = min(each.entry for each in ledger.wrong)
    block = next(block for block in subject.inputs.blocks if first < block.stop)
    table = compare(subject, ledger, scene.tolerance.rtol)
    wrong = np.zeros(subject.inputs.size, bool)
    wrong[[each.entry for each in ledger.wrong]] = True
    marks = np.where(wrong, 2, ledger.is_owed)[block.start : block.stop]
    if len(block.shape) > 1 and scene.check.derivative != "hessian":
        whole = np.zeros(block.base.size, int)
        whole[slice(None) if block.free is None else block.free] = marks.reshape(block.entries, -1).max(1)
        return _drawn(f"wrong entries of {block.name}", whole.reshape(-1, block.shape[-1]))
    if table is None or min(table.got.shape[0], len(marks)) < 2:
        return None
    part = table.columns(block.start, block.stop)
    rows = "inputs" if scene.check.derivative == "hessian" else "outputs"
    return _drawn(f"wrong entries, {rows} down and {block.name} across", np.where(part.wrong, 2, ~part.known))


def _of_tensor(name: str, is_wrong: np.ndarray) -> ErrorMap:
    """Its last two axes. A mark stands for that place in any of the matrices that it stacks."""
    matrices = np.atleast_2d(is_wrong)
    marks = np.where(matrices.reshape(-1, *matrices.shape[-2:]).any(0), 2, 0)
    return _drawn(f"wrong entries of {name}" + ("[..., row, column]" if is_wrong.ndim > 2 else ""), marks)


def _drawn(title: str, marks: np.ndarray) -> ErrorMap:
    block = math.ceil(marks.shape[0] / _MAP_ROWS), math.ceil(marks.shape[1] / _MAP_COLUMNS)
    for axis, size in enumerate(block):
        marks = np.maximum.reduceat(marks, np.arange(0, marks.shape[axis], size), axis)
    return ErrorMap(title=title, rows=["".join(".?#"[mark] for mark in row) for row in marks], block=block)
