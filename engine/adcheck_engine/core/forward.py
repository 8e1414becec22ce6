"""The forward sweep. It follows the same tape as the reverse one, so one trace serves many tangents."""

from collections.abc import Sequence
from typing import Any

from . import dependence
from .context import quietly
from .fitting import spread
from .records import Missing, Tape, settled
from .rule_kinds import Opaque


class ForwardSweep:
    def __init__(self, tape: Tape, seeds: dict[int, Any]) -> None:
        self.tape, self.seeds = tape, seeds
        self.tangents: dict[int | None, Any] = dict(seeds.items())
        self.missing: list[Missing] = []
        self.position = 0

    def advance(self) -> None:
        """Catches up with the tape. A custom rule needs its arguments' tangents during the trace."""
        quietly(self._advance)

    def _advance(self) -> None:
        nodes, known = self.tape.nodes, self.tangents
        for index in range(self.position, len(nodes)):
            node = nodes[index]
            tangents = [known.get(parent) for parent in node.parents]
            for tangent in tangents:
                if tangent is not None:
                    break
            else:
                continue
            rule, out = node.rule, node.out
            if type(out) is tuple and isinstance(rule, Opaque):
                if index not in known:
                    known[index] = rule.push_noting_missing(tangents, index, self.missing)
                continue
            tangent = rule.push(tangents, out, node.args)
            if tangent is None or type(out) is tuple:
                known[index] = tangent
            else:
                fits = tangent.shape == out.shape and tangent.dtype is out.dtype
                known[index] = tangent if fits else spread(tangent, out)
        self.position = len(nodes)

    def finish(self, outputs: Sequence[int | None]) -> list[Any]:
        """The tangent of each output node (None for zero)."""
        return quietly(self._finish, outputs)

    def _finish(self, outputs: Sequence[int | None]) -> list[Any]:
        self._advance()
        known = self.tangents
        if self.missing:
            dependence.refuse_if_missing_forward(self.tape, self.missing, outputs)
        if any(dependence.has_nan(known.get(node)) for node in outputs):
            known = dependence.sweep_used_entries_forward(self.tape, self.seeds)
        return [settled(known.get(node)) for node in outputs]
