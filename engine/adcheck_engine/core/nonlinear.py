"""The kind of rule that is stated forward, and whose reverse follows by transposition."""

from collections.abc import Sequence
from typing import Any

from .aliases import Function
from .records import Parents, Rule, Tape
from .reverse import transpose
from .rule_kinds import record_several


class Nonlinear(Rule):
    """Given by `push(tangents, out, *args)`. Without `pulls`, the reverse rule is its transpose.

    If `compute` returns a tuple, `push` returns one too, and a cotangent has None for unused items.
    """

    def __init__(self, compute: Function, push: Function, *pulls: Function | None) -> None:
        super().__init__(compute)
        self._push, self.pulls = push, pulls

    def record(self, tape: Tape, parents: Parents, args: tuple[Any, ...], out: Any) -> Any:
        if isinstance(out, tuple):
            return record_several(tape, self, parents, args, tuple(out))
        return tape.record_any(self, parents, args, out)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return self._push(tangents, out, *args)

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        if self.pulls:
            return super().pull(g, out, args, wanted)
        return transpose(lambda tangents: self.push(tangents, out, args), args, wanted, g)
