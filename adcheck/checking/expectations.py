"""Comparisons that need no finite differences: `expect`, a backend's value, and inputs that cannot move."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adcheck.backends.base import Backend, Derivative
from adcheck.checking.claim import LinearMap
from adcheck.checking.layout import Block, Layout
from adcheck.checking.ledger import Tolerance
from adcheck.checking.subject import FirstOrder, Subject
from adcheck.differences.thresholds import CLEAN, MOST_COUNTED, MOST_LISTED
from adcheck.differences.vectors import Vector, random_weights
from adcheck.leaves import refuse_units
from adcheck.problem import InvalidProblem, Problem
from adcheck.results import Check, Mismatch, Reason
from adcheck_engine import InvalidTangentError
from adcheck_engine.extend import Audit, name_of, registry
from adcheck_engine.structures import children, is_structure, path_text


def _differing(got: Vector, expected: Vector, tolerance: Tolerance, floor: Any) -> np.ndarray:
    return np.flatnonzero(~np.isclose(got, expected, tolerance.rtol, tolerance.atol + floor, equal_nan=True))


def _largest(values: Vector) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def value_mismatches(
    first: FirstOrder, got: Vector, expected: Vector, tolerance: Tolerance
) -> list[Mismatch]:
    if np.array_equal(got, expected):
        return []
    outputs = first.output.layout
    # A value that should be zero keeps the rounding of the terms that cancelled.
    floor = 100 * outputs.epsilon * np.where(expected == 0, _largest(first.inputs.point), 0)
    floor = floor + 16 * outputs.epsilon * _largest(expected)
    found = []
    for coordinate in _differing(got, expected, tolerance, floor)[:MOST_LISTED]:
        name, index, part = outputs.place(coordinate)
        found.append(
            Mismatch(
                input="",
                index=(),
                got=float(got[coordinate]),
                expected=float(expected[coordinate]),
                derivative="value",
                output=name,
                output_index=index,
                output_part=part,
            )
        )
    return found


def _named_arrays(name: str, value: Any, blocks: dict[str, Block]) -> Iterator[tuple[Block, np.ndarray]]:
    """Matches what the user wrote to leaves by name, since it may cover only some of them."""
    refuse_units("what `expect` gives", value)
    block = blocks.get(name.lstrip("."))
    if block is not None and not isinstance(value, dict):
        array = np.asarray(value)
        if array.shape != block.shape or array.dtype.kind not in "biufc":
            raise InvalidTangentError(
                f"`expect` gives {name or 'the value'} shape {array.shape}, but it has shape {block.shape}"
            )
        if np.iscomplexobj(array) and not block.is_complex:
            raise InvalidTangentError(f"`expect` gives {name or 'the value'} complex numbers, but it is real")
        yield block, array
    elif is_structure(value) or np.ndim(value):
        for key, item in children(value).items() if is_structure(value) else enumerate(value):
            yield from _named_arrays(name + path_text((key,)), item, blocks)
    else:
        raise InvalidProblem(f"`expect` names {name or 'one value'}, but there is only {', '.join(blocks)}")


def expected_value_mismatches(first: FirstOrder, expected: Any, tolerance: Tolerance) -> list[Mismatch]:
    vector = first.value.copy()
    for block, array in _named_arrays(
        "", expected, {block.name: block for block in first.output.layout.blocks}
    ):
        vector[block.start : block.stop] = block.coordinates(array)
    return value_mismatches(first, first.value, vector, tolerance)


def expected_gradient_mismatches(
    first: FirstOrder, derivative: Derivative, expected: Any, tolerance: Tolerance
) -> list[Mismatch]:
    """For several outputs, the gradient is that of their sum."""
    inputs, outputs = Layout(first.inputs.arguments, steppable_only=False), first.output.layout
    pull, push = first.output.linear_map(inputs, derivative)
    ones = outputs.vector(np.ones(block.shape) for block in outputs.blocks)
    blocks = {block.name: block for block in inputs.blocks}
    gradient, found = pull(ones) if pull else None, []
    for block, array in (pair for name in expected for pair in _named_arrays(name, expected[name], blocks)):
        coordinates, wanted = range(block.start, block.stop), block.coordinates(array)
        if gradient is not None:
            got = gradient[block.start : block.stop]
        else:
            assert push is not None
            got = np.array([ones @ push(np.eye(1, inputs.size, k)[0]) for k in coordinates])
        natural = _largest(first.value) / (_largest(inputs.point) or 1.0)
        floor = 100 * max(inputs.epsilon, outputs.epsilon) * (_largest(wanted) or natural or 1.0)
        for offset in _differing(got, wanted, tolerance, floor)[:MOST_LISTED]:
            name, index, part = inputs.place(coordinates[offset])
            found.append(
                Mismatch(
                    input=name,
                    index=index,
                    part=part,
                    got=float(got[offset]),
                    expected=float(wanted[offset]),
                    note="against `expect.gradient`",
                )
            )
    return found


def claims_at_fixed_entries(
    first: FirstOrder,
    claim: Callable[[Layout], tuple[LinearMap, Layout]],
    tolerance: Tolerance,
    rng: np.random.Generator,
) -> list[Mismatch]:
    """No step moves an input that is NaN or infinite, so while the outputs are finite, its slope is 0.

    `claim` gives the derivative for some layout of the inputs, and the layout of its outputs.
    """
    if all(block.free is None for block in first.inputs.blocks) or not np.isfinite(first.value).all():
        return []
    inputs = Layout(first.inputs.arguments, steppable_only=False)
    (pull, push), outputs = claim(inputs)
    is_fixed = ~inputs.vector(
        np.isfinite(block.base) * (1 + 1j * block.is_complex if block.is_complex else 1)
        for block in inputs.blocks
    ).astype(bool)
    weights = outputs.rounded(random_weights(rng, outputs.size), slice(None))
    weights = weights if outputs.size > 1 else np.ones(1)
    if pull:
        claims = pull(weights)
    else:
        assert push
        claims = np.zeros(inputs.size)
        if push(is_fixed * np.abs(random_weights(rng, inputs.size))).any():
            for entry in np.flatnonzero(is_fixed)[:MOST_COUNTED]:
                claims[entry] = weights @ push(np.eye(1, inputs.size, entry)[0])
    allowed = tolerance.atol + CLEAN * outputs.epsilon * _largest(claims[~is_fixed])
    places = [
        (inputs.place(entry), entry)
        for entry in np.flatnonzero(is_fixed & ~(np.abs(claims) <= allowed))[:MOST_LISTED]
    ]
    return [
        Mismatch(input=name, index=index, part=part, got=float(claims[entry]), expected=0.0)
        for (name, index, part), entry in places
    ]


def check_empty(subject: Subject, check: Check) -> None:
    """With no input or no output entry, the derivative has only to run and to give zeros."""
    pull, push = subject.linear
    product, space = (pull, subject.outputs) if pull else (push, subject.inputs)
    assert product
    if product(np.ones(space.size)).any():
        check.status, check.reason = "fail", "wrong entries"
        check.message = f"the {check.derivative} is not zero, though an input or the value is empty"
    else:
        check.message = "there is no entry to check"


def check_value_and_rules(
    problem: Problem, first: FirstOrder, check: Check, audit: Audit, tolerance: Tolerance
) -> None:
    if problem.expected_value is not None:
        found = expected_value_mismatches(first, problem.expected_value, tolerance)
        fail_if(found, check, "unexpected value", "the value differs from `expect.value`")
    idle = [name for name in problem.expected_rules if not any(_names(name, ran) for ran in audit.rules)]
    for name in idle:
        if _belongs_to_another_backend(name, first.backend):
            check.idle_rules.append(name)
        elif check.status != "fail":
            ran = f"those that ran: {', '.join(audit.rules)}" if audit.rules else "none ran"
            check.status, check.reason, check.resolution = "fail", "rule did not run", None
            check.message = f"the custom rule for {name} did not run ({ran})"


def _belongs_to_another_backend(name: str, backend: Backend) -> bool:
    """In a mode that it has no rule for, a primitive's body is rightly differentiated."""
    modes = {
        mode for target, rules in registry.rules.items() if _names(name, name_of(target)) for mode in rules
    }
    return bool(modes) and backend.engine_rules not in modes


def _names(written: str, primitive: str) -> bool:
    """`sin` and `numpy.sin` name `np.sin`, and `Scale` names `Scale.__call__`."""
    written = written.replace("numpy.", "np.")
    return f".{primitive}".endswith((f".{written}", f".{written}.__call__"))


def fail_if(mismatches: list[Mismatch], check: Check, reason: Reason, message: str) -> None:
    if not mismatches:
        return
    for mismatch in mismatches:
        mismatch.point = check.point
    if check.status != "fail":
        check.status, check.reason, check.message, check.resolution = "fail", reason, message, None
    listed = {(each.input, each.index, each.part, each.derivative) for each in check.mismatches}
    check.mismatches += [
        each
        for each in mismatches
        if each.derivative == "value" or (each.input, each.index, each.part, each.derivative) not in listed
    ]
