"""The kinds of rule. Each states a derivative once, and both modes follow from it.

`Nonlinear` needs the reverse sweep, so it has a file of its own.
"""

from collections.abc import Sequence
from typing import Any

from .aliases import Function
from .records import CotangentStore, Missing, Node, Parents, Rule, Tape


class Elementwise(Rule):
    """`partial(t, out, *args)` multiplies `t` by one partial derivative, and serves both modes.

    With `selects`, a zero partial means that the entry was not used, as in `maximum`.
    """

    keeps_zero = False  # True for a quotient, in which a constant zero leaves the divisor unused

    def __init__(
        self,
        compute: Function,
        *partials: Function | None,
        selects: bool = False,
        reads_constants: bool = True,
    ) -> None:
        super().__init__(compute)
        self.partials = self.pulls = partials  # `pulls` may be replaced by quicker ones that also `fit`
        self.selects, self.reads_constants = selects, reads_constants

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        total = None
        for partial, tangent in zip(self.partials, tangents, strict=False):
            if tangent is not None and partial is not None:
                term = partial(tangent, out, *args)
                total = term if total is None else total + term
        return total


class Linear(Rule):
    """Linear in each of its leading arguments while the others are held; one transpose for each."""

    def __init__(self, compute: Function, *transposes: Function) -> None:
        super().__init__(compute)
        self.pulls = transposes

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        total = None
        for position, tangent in enumerate(tangents):
            if tangent is not None:
                term = self(*args[:position], tangent, *args[position + 1 :])
                total = term if total is None else total + term
        return total


class Opaque(Rule):
    """A user's rule. It has several results, and only running it shows which entries depend on which."""

    def used_by(self, masks: Sequence[Any]) -> list[Any]:
        """The entries of each argument that the marked entries of the results depend on."""
        raise NotImplementedError

    def moved_by(self, masks: Sequence[Any]) -> list[Any]:
        """The entries of each result that depend on the marked entries of the arguments."""
        raise NotImplementedError

    def push_noting_missing(self, tangents: Sequence[Any], index: int, missing: list[Missing]) -> Any:
        """`push` for node `index`, which adds to `missing` what the rule marks as not implemented."""
        raise NotImplementedError


class _Item(Rule):
    """One of the results of an operation that has several."""

    template = "{0}[{1}]"

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return tangents[0][args[1]]

    def accumulate(self, cotangents: CotangentStore, index: int, node: Node) -> None:
        self.gather(cotangents.known, index, node)

    def gather(self, known: dict[int, Any], index: int, node: Node) -> None:
        """Moves what is known of this result into the list that is known of them all."""
        (whole, _), (results, position) = node.parents, node.args
        assert whole is not None
        known.setdefault(whole, [None] * len(results))[position] = known.pop(index)


ITEM = _Item(tuple.__getitem__)
INPUT = Rule(lambda value: value)


def record_several(
    tape: Tape, rule: Rule, parents: Parents, args: tuple[Any, ...], results: tuple[Any, ...]
) -> tuple[Any, ...]:
    whole = tape.record_any(rule, parents, args, results).node
    return tuple(tape.record_any(ITEM, (whole, None), (results, k), item) for k, item in enumerate(results))
