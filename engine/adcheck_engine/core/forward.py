"""The forward sweep. It follows the same tape as the reverse one, so one trace serves many tangents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..custom.calls import ForwardCall
from . import used_entries
from .rule import spread
from .tape import Tape, settled


class ForwardSweep:
    def __init__(self, tape: Tape, seeds: dict[int, Any]) -> None:
        self.tape, self.seeds = tape, seeds
        self.tangents: dict[int | None, Any] = dict(seeds.items())
        self.missing: list[used_entries.Missing] = []
        self.position = 0

    def advance(self) -> None:
        """Catches up with the tape. A custom rule needs its arguments' tangents during the trace."""
        nodes, known = self.tape.nodes, self.tangents
        with np.errstate(all="ignore"):
            for index in range(self.position, len(nodes)):
                rule, parents, args, out = nodes[index]
                tangents = [known.get(parent) for parent in parents]
                for tangent in tangents:
                    if tangent is not None:
                        break
                else:
                    continue
                if type(rule) is ForwardCall:
                    if index not in known:
                        known[index] = rule.push_noting_missing(tangents, index, self.missing)
                    continue
                tangent = rule.push(tangents, out, args)
                if tangent is None or type(out) is tuple:
                    known[index] = tangent
                else:
                    fits = tangent.shape == out.shape and tangent.dtype is out.dtype
                    known[index] = tangent if fits else spread(tangent, out)
        self.position = len(nodes)

    def finish(self, outputs: Sequence[int | None]) -> list[Any]:
        """The tangent of each output node (None for zero)."""
        self.advance()
        known = self.tangents
        with np.errstate(all="ignore"):
            if self.missing:
                used_entries.refuse_if_missing_forward(self.tape, self.missing, outputs)
            if any(used_entries.has_nan(known.get(node)) for node in outputs):
                known = used_entries.sweep_used_entries_forward(self.tape, self.seeds)
        return [settled(known.get(node)) for node in outputs]
