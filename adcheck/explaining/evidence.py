"""What a reader needs to believe a verdict: a sweep of step sizes, and a map of the wrong entries."""

import math

import numpy as np

from adcheck.checking.comparison import compare
from adcheck.checking.scene import Scene
from adcheck.reference.claims import column
from adcheck.reference.gauge import Gauge
from adcheck.reference.probe import Budget, Probe
from adcheck.results import ErrorMap, Sweep

_STEPS_PER_DECADE = 3
_MAP_ROWS, _MAP_COLUMNS = 12, 34


def _telling_entry(scene: Scene, rng: np.random.Generator) -> tuple[int, int | None]:
    """The worst entry; without one, an entry in doubt, or else the one that moves the output most."""
    subject, review = scene.subject, scene.review
    assert subject is not None and review is not None
    places = {
        (m.input, m.index, m.part, m.output, m.output_index, m.output_part)
        for m in scene.check.mismatches[:1]
    }
    for finding in review.findings:
        if (
            finding.output is None
            or (*subject.inputs.place(finding.entry), *subject.outputs.place(finding.output)) in places
        ):
            return finding.entry, finding.output
    if review.doubts or subject.linear.pull is None:
        return min(review.doubts, default=0), None
    effects = np.abs(subject.linear.pull(np.isfinite(subject.value) * rng.uniform(1, 2, len(subject.value))))
    return int(np.argmax(np.nan_to_num(effects * np.abs(subject.inputs.point)))), None


def sweep(scene: Scene) -> Sweep | None:
    subject, rng = scene.subject, np.random.default_rng(0)
    if (
        subject is None
        or scene.review is None
        or scene.tolerance is None
        or not np.isfinite(subject.value).any()
    ):
        return None
    epsilon = subject.epsilon
    probe = Probe(subject.evaluate, subject.inputs, subject.inputs.point, subject.value, epsilon, Budget())
    entry, output = _telling_entry(scene, rng)
    entries = np.array([entry])
    if output is None:
        change = probe.change(entries, 1e-3 * probe.lengths[entries])
        output = 0 if change is None else int(np.argmax(np.nan_to_num(np.abs(change))))
    weights = np.eye(1, len(subject.value), output)[0]
    pull = subject.linear.pull
    got = pull(weights)[entry] if pull else column(subject.linear, probe, entry, rng)[output]
    claimed = next(
        (f.got for f in scene.review.findings if (f.entry, f.output, f.note) == (entry, output, "")), got
    )
    whole = Gauge(probe, subject.linearize, subject.linear, weights, scene.tolerance, rng)
    gauge = whole.for_one_output(output, entry, claimed)
    reading = gauge.read(entries)
    best, unit = reading.slope.best, abs(float(reading.ray.direction[0]))
    known_good = best.window.step * unit if best and best.window.movement else 1e-6 * probe.lengths[entry]
    measured = claimed + best.slope / float(reading.ray.direction[0]) if best else 0.0
    decades = -math.log10(epsilon)
    largest = float(np.clip(probe.lengths[entry], 100 * known_good, 10 ** (0.5 * decades) * known_good))
    ray = gauge.ray(entries, np.ones(1))
    result = Sweep(
        entry=str(subject.inputs.place(entry)),
        steps=[],
        errors=[],
        noise=[],
        tolerance=scene.tolerance.of(max(abs(claimed), abs(measured))),
    )
    if len(weights) > 1:
        result.entry += f", output {subject.outputs.place(output)}"
    for step in largest * np.logspace(2 - decades, 0, round(_STEPS_PER_DECADE * (decades - 2)) + 1):
        taken = float(probe.exact_step(entries, np.array([step]))[0])
        sides = [
            sign * residual
            for sign in (1, -1)
            if taken and (residual := ray.residual(sign * taken)) is not None
        ]
        if sides and math.isfinite(claimed):
            result.steps.append(taken)
            result.errors.append(abs(sum(sides)) / len(sides) / taken)
            result.noise.append(epsilon * ray.magnitude / taken)
    return result if result.steps else None


def error_map(scene: Scene) -> ErrorMap | None:
    """Of the first wrong input that is a matrix, or else of the Jacobian."""
    subject, review = scene.subject, scene.review
    if subject is None or review is None or scene.tolerance is None or not review.findings:
        return None
    first = min(finding.entry for finding in review.findings)
    block = next(block for block in subject.inputs.blocks if first < block.stop)
    table = compare(subject, review, scene.tolerance.rtol)
    wrong = np.zeros(subject.inputs.size, bool)
    wrong[[finding.entry for finding in review.findings]] = True
    marks = np.where(wrong, 2, int(bool(review.unchecked)))[block.start : block.stop]
    if len(block.shape) > 1 and scene.check.derivative != "hessian":
        whole = np.zeros(block.base.size, int)
        whole[slice(None) if block.free is None else block.free] = marks.reshape(block.entries, -1).max(1)
        return _drawn(f"wrong entries of {block.name}", whole.reshape(-1, block.shape[-1]))
    if table is None or min(table.got.shape[0], len(marks)) < 2:
        return None
    part = table.columns(block.start, block.stop)
    rows = "inputs" if scene.check.derivative == "hessian" else "outputs"
    return _drawn(f"wrong entries, {rows} down and {block.name} across", np.where(part.wrong, 2, ~part.known))


def _drawn(title: str, marks: np.ndarray) -> ErrorMap:
    block = math.ceil(marks.shape[0] / _MAP_ROWS), math.ceil(marks.shape[1] / _MAP_COLUMNS)
    for axis, size in enumerate(block):
        marks = np.maximum.reduceat(marks, np.arange(0, marks.shape[axis], size), axis)
    return ErrorMap(title=title, rows=["".join(".?#"[mark] for mark in row) for row in marks], block=block)
