"""How a derivative is wrong, where the numbers prove it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adcheck.checking.comparison import Comparison, compare
from adcheck.checking.layout import Block
from adcheck.checking.ledger import Ledger, WrongEntry
from adcheck.checking.subject import Subject

_SIMPLE_FACTORS = (*range(2, 13), *(1 / k for k in range(2, 13)), 3 / 2, 2 / 3, 4 / 3, 3 / 4)


class Pattern(NamedTuple):
    kind: str
    words: str  # what follows "the gradient of x"


class Evidence(NamedTuple):
    """One input's part of the Jacobian."""

    table: Comparison
    block: Block
    subject: Subject

    def predicts(self, expected: np.ndarray, where: np.ndarray | bool = True) -> bool:
        """Whether a rearrangement of the claim gives the measured entries."""
        table = self.table
        slack = table.slack + 1e-6 * np.abs(expected) + table.slack.max(initial=0) * (table.expected == 0)
        # A wrong entry may lie within that slack as it is, and is explained only by one that comes closer.
        closer = np.maximum(table.slack, np.abs(table.got - table.expected) / 2)
        slack = np.where(table.wrong, np.minimum(slack, closer), slack)
        return bool(
            (np.abs(expected - table.expected) <= slack)[table.known & where & (slack == slack)].all()
        )

    @property
    def shape(self) -> tuple[int, ...] | None:
        return _plain_shape(self.block)

    @property
    def output_shape(self) -> tuple[int, ...] | None:
        blocks = self.subject.outputs.blocks
        return _plain_shape(blocks[0]) if len(blocks) == 1 else None


def _plain_shape(block: Block) -> tuple[int, ...] | None:
    """If its coordinates are simply its entries."""
    return block.shape if block.free is None and not block.is_complex else None


def _all_zero(evidence: Evidence) -> Pattern | None:
    if evidence.table.got.any():
        return None
    if any(mark in evidence.block.name for mark in ".["):
        return Pattern("dropped field", "is zero, though the function moves with it: the field is dropped")
    return Pattern("all zero", "is all zero, though the function moves: it is missing or dropped")


def _conjugate(evidence: Evidence) -> Pattern | None:
    got, outputs = evidence.table.got, evidence.subject.outputs.blocks
    columns = np.resize([1, -1], got.shape[1]) if evidence.block.is_complex else 1
    rows = np.concatenate(
        [np.resize([1, -1] if each.is_complex else [1], each.stop - each.start) for each in outputs]
    )
    for signs in (columns, rows[:, None], rows[:, None] * columns):
        if np.min(signs) < 0 and evidence.predicts(got * signs) and not evidence.predicts(-got):
            return Pattern("conjugate", "is the conjugate of what it should be (the gradient of |z|² is 2z)")
    return None


def _transpose(evidence: Evidence) -> Pattern | None:
    got, shape, rows = evidence.table.got, evidence.shape, evidence.output_shape
    candidates = []
    for layout, axis in ((shape, 1), (rows, 0)):
        if layout is not None and len(layout) > 1:
            order = np.arange(got.shape[axis]).reshape(layout).mT.ravel()
            candidates += [got.take(order, axis), got.take(np.argsort(order), axis)]
    if any(map(evidence.predicts, candidates)):
        return Pattern("transpose", "is transposed")
    if got.shape[0] == got.shape[1] and shape is not None and evidence.predicts(got.T):
        return Pattern("transpose", "is what a transposed Jacobian gives")
    return None


def _shifted(evidence: Evidence) -> Pattern | None:
    got, shape = evidence.table.got, evidence.shape
    for layout, axis in ((shape, 1), (evidence.output_shape, 0)):
        if not layout or got.shape[axis] < 3:
            continue
        order = np.arange(got.shape[axis]).reshape(layout)
        for along, length in enumerate(layout):
            place = f" along axis {along}" if len(layout) > 1 else ""
            for step in (each for each in (1, -1, 2, -2, 3, -3) if abs(each) < length - 1):
                # Whatever was shifted past the end may have been lost or wrapped around.
                kept = np.indices(layout)[along].ravel() + step
                kept = np.expand_dims((kept >= 0) & (kept < length), 1 - axis)
                moved = got.take(np.roll(order, -step, along).ravel(), axis)
                witnesses = (moved != 0) & kept & evidence.table.known & evidence.table.wrong
                if witnesses.sum() > 1 and evidence.predicts(moved, kept):
                    return Pattern("shift", f"has its entries shifted by {abs(step)}{place}")
            if length > 2 and evidence.predicts(got.take(np.flip(order, along).ravel(), axis)):
                return Pattern("shift", f"has its entries in reverse order{place}")
    return None


def _mask_as_positions(evidence: Evidence) -> Pattern | None:
    """The entries that move give the mask, and from that the fault predicts the whole claim."""
    table, shape = evidence.table, evidence.shape
    if not shape or not table.known.all():
        return None
    for length in {shape[0], table.got.shape[1]}:  # a mask of the rows, or of the entries
        got, expected, slack = (part.reshape(len(part), length, -1) for part in table[:3])
        mask = (np.abs(expected) > slack).any((0, 2))
        if got[:, 2:].any() or not got.any() or not mask[2:].any():
            continue
        # The cotangent has an item for each entry that is picked, as in `x[mask]`, or for each entry.
        for items in (expected[:, mask], expected):
            groups = [items[:, mask[: items.shape[1]] == position] for position in (0, 1)]
            # Items that land together add up, or else the last one stays.
            for kept in (slice(None), slice(-1, None)):
                landed = np.stack([group[:, kept].sum(1) for group in groups], 1)
                if (np.abs(landed - got[:, :2]) <= slack.sum(1, keepdims=True) + 1e-6 * np.abs(landed)).all():
                    words = "lands at positions 0 and 1 only: a mask is used as positions"
                    return Pattern("mask as positions", words)
    return None


def _not_accumulated(evidence: Evidence) -> Pattern | None:
    table, shape, rows = evidence.table, evidence.shape, evidence.output_shape
    if shape is None or not table.known.all():
        return None
    claimed, moving = (np.abs(part) > table.slack for part in (table.got, table.expected))
    wrong = np.asarray(table.wrong.any(0))
    repeated = Pattern("not accumulated", "counts a repeated index once, instead of adding up its uses")
    if len(table.got) == 1:
        times = table.expected[0, wrong] / table.got[0, wrong]
        whole = (np.abs(times - np.rint(times)) < 1e-4) & (times > 1.5) & (times < 1e3)
        some_right = (moving[0] & ~wrong).any() or len(set(np.rint(times).tolist())) > 1
        return repeated if whole.all() and some_right and _has_repeats(evidence, wrong) else None
    kept_one = (claimed[:, wrong].sum(0) == 1).all() and not (table.wrong & claimed).any()
    if not (kept_one and (moving.sum(1) <= 1).all() and (wrong == (moving.sum(0) > 1)).all()):
        return None
    if (
        rows is not None
        and len(shape) <= len(rows)
        and all(a in (1, b) for a, b in zip(shape[::-1], rows[::-1], strict=False))
    ):
        source = np.broadcast_to(np.arange(len(wrong)).reshape(shape), rows).ravel()
        if (moving.argmax(1) == source)[moving.any(1)].all():
            return Pattern(
                "missing sum", "takes one entry along a broadcast axis, instead of summing over it"
            )
    return repeated


def _has_repeats(evidence: Evidence, wrong: np.ndarray) -> bool:
    """Whole-number ratios prove little alone, so an integer argument must repeat just those entries."""
    length = evidence.block.shape[0] if evidence.block.shape else 0
    for indices in evidence.subject.index_arrays:
        if length and indices.size and -length <= indices.min() and indices.max() < length:
            counts = np.bincount(indices.ravel() % length, minlength=length)
            if ((counts > 1) == wrong.reshape(length, -1).any(1)).all():
                return True
    return False


def _term_in_the_input(evidence: Evidence) -> Pattern | None:
    table, block = evidence.table, evidence.block
    if len(table.got) != 1 or table.wrong.sum() < 3:
        return None
    x = evidence.subject.inputs.point[block.start : block.stop]
    if len(set(x[table.wrong[0]].tolist())) < 3:
        return None
    gaps, at = (table.got - table.expected)[table.wrong], x[table.wrong[0]]
    slope = float(gaps @ at / (at @ at))
    if (
        not evidence.predicts(table.got - slope * x)
        or np.ptp(table.got[table.wrong] / table.expected[table.wrong]) < 1e-4
    ):
        return None
    term = f"{abs(slope):.4g} * {block.name}"
    return Pattern("term", f"has an extra term {term}" if slope > 0 else f"is missing a term {term}")


_REARRANGEMENTS: list[Callable[[Evidence], Pattern | None]] = [
    _all_zero,
    _conjugate,
    _mask_as_positions,
    _not_accumulated,
    _transpose,
    _shifted,
    _term_in_the_input,
]


def _entry_by_entry(got: np.ndarray, expected: np.ndarray, slack: np.ndarray) -> Pattern | None:
    """Patterns that the wrong entries prove without the rest."""
    if not got.any():
        return Pattern("missing", "is zero where the function moves, so a term is missing")
    if (np.abs(got + expected) <= slack).all():
        return Pattern("sign", "has the wrong sign")
    # Entries that are all alike, as in a Jacobian of zeros and ones, are no more evidence than one.
    are_varied = bool(np.ptp(np.abs(expected)) > 2 * slack.max())
    if (np.abs(expected) > slack).all():
        sharpest = np.argmax(np.abs(expected) / slack)
        factor = float(got[sharpest] / expected[sharpest])
        simple = min(_SIMPLE_FACTORS, key=lambda each: abs(abs(factor) - each)) * np.sign(factor)
        # Any one entry is some multiple of the right one.
        is_simple = abs(factor - simple) * abs(expected[0]) <= slack[0] < 1e-3 * abs(expected[0])
        fits = (np.abs(got - factor * expected) <= 2 * max(abs(factor), 1) * slack).all()
        if (are_varied or is_simple) and fits and _is_clear(got - expected, slack):
            digits = _digits(factor, float(slack[sharpest] / abs(expected[sharpest])))
            return Pattern("factor", f"is {factor:.{digits}g} times what it should be")
    gap = got - expected
    if are_varied and np.ptp(gap) <= 2 * slack.max() and _is_clear(gap, slack):
        known_digits = int(np.clip(np.log10(abs(gap.mean()) / slack.min()), 2, 5))
        term = f"constant term of {abs(gap.mean()):.{known_digits}g}"
        return Pattern("term", f"has an extra {term}" if gap.mean() > 0 else f"is missing a {term}")
    return None


def _is_clear(gap: np.ndarray, slack: np.ndarray) -> bool:
    """Whether errors stand so far above the slack that their agreeing with each other means something."""
    return bool(np.abs(gap).max() > 10 * slack[np.abs(gap).argmax()])


def _digits(factor: float, error: float) -> int:
    """As many as the relative `error` supports, up to 5, but enough to tell the factor from 1."""
    supported = int(-np.log10(max(error, 1e-5)))
    return max(supported, 2 - int(np.log10(min(abs(factor - 1), 1) or 1)))


def _of_wrong_entries(wrong: Sequence[WrongEntry], rtol: float) -> Pattern | None:
    got, expected, uncertainty = np.array([(each.got, each.expected, each.uncertainty) for each in wrong]).T
    if not np.isfinite(got).all():
        return Pattern("not finite", "is NaN or infinite where the function has a finite slope")
    return _entry_by_entry(got, expected, uncertainty + rtol * np.abs(expected) + 1e-300)


def _of_block(evidence: Evidence) -> Pattern | None:
    table = evidence.table
    wrong = table.wrong
    if not wrong.any() or not np.isfinite(table.got).all():
        return None
    simple = _entry_by_entry(table.got[wrong], table.expected[wrong], table.slack[wrong] + 1e-300)
    everywhere = not (table.got[~wrong & table.known]).any()
    if simple and everywhere and simple.kind in ("sign", "factor"):
        return simple
    found = next(filter(None, (test(evidence) for test in _REARRANGEMENTS)), None)
    if found or not simple or everywhere or simple.kind == "missing":
        return found or simple
    is_diagonal = len(wrong) == wrong.shape[1] and wrong.sum() == wrong.trace() > 1
    where = (
        "on the diagonal" if is_diagonal and table.expected[~wrong & table.known].any() else "in some entries"
    )
    return simple._replace(words=f"{simple.words} {where}")


def _by_input(subject: Subject, ledger: Ledger, rtol: float) -> Iterator[tuple[str, Pattern | None]]:
    table = compare(subject, ledger, rtol)
    for block in subject.inputs.blocks:
        wrong = [each for each in ledger.wrong if block.start <= each.entry < block.stop]
        if not wrong:
            continue
        if table is None or not np.isfinite([each.got for each in wrong]).all():
            yield block.name, _of_wrong_entries(wrong, rtol)
        else:
            yield block.name, _of_block(Evidence(table.columns(block.start, block.stop), block, subject))


def _is_misplaced(ledger: Ledger, rtol: float) -> bool:
    got, expected = np.sort([(each.got, each.expected) for each in ledger.wrong], axis=0).T
    slack = max(each.uncertainty for each in ledger.wrong)
    is_symmetric = np.allclose(got, -got[::-1], rtol, slack)  # then a wrong sign looks the same
    return not ledger.is_owed.any() and not is_symmetric and np.allclose(got, expected, rtol, slack)


def describe(derivative: str, subject: Subject, ledger: Ledger, rtol: float) -> Pattern:
    """One line on the inputs that are wrong in the same way as the first one with a pattern."""
    found = list(_by_input(subject, ledger, rtol))
    if (len(found) > 1 or not found[0][1]) and _is_misplaced(ledger, rtol):
        found = [
            (name, Pattern("misplaced", "has the right numbers in the wrong entries")) for name, _ in found
        ]
    pattern = next((pattern for _, pattern in found if pattern), None)
    names = [name for name, each in found if each == pattern]
    listed = ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
    kind, words = pattern or Pattern("", "differs from finite differences")
    others = len(found) - len(names)
    rest = (
        f"; {others} more {'input is' if others == 1 else 'inputs are'} wrong in another way"
        if others
        else ""
    )
    return Pattern(kind, f"the {derivative} of {listed} {words}{rest}")
