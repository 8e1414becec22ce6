"""The kinds of built-in rule. Each states a derivative once, and both modes follow from it.

Rules are written in NumPy calls, so they nest and compile. A rule's arguments are positional.
`pull(g, out, *args)` may return a broadcast or complex form of the cotangent: `fit` brings it back.
Cotangents pair with tangents as Re(g * t), so rules for analytic functions need no conjugates.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from .frames import name_of
from .tape import Node, Tape
from .traced import Traced, top_tape

Function = Callable[..., Any]


class Rule:
    pulls: Sequence[Function | None] = ()  # without them, the reverse sweep calls `accumulate`
    reads_constants = True  # False saves a copy of each constant operand
    selects = False  # True where the values only choose which entries are used
    template = ""  # how compiled code writes the call, where an operator is quicker

    def __init__(self, compute: Function) -> None:
        self.compute = compute

    @property
    def name(self) -> str:
        return name_of(self.compute).lstrip("_")

    def __call__(self, *args: Any) -> Any:
        for arg in args:
            if isinstance(arg, Traced):
                return top_tape(args).apply(self, args)
        return self.compute(*args)

    def computed_by(self, compute: Function, template: str = "") -> Self:
        """The same derivative for another spelling of the operation, such as `math.sin` or `*`."""
        twin = copy.copy(self)
        twin.compute, twin.template = compute, template
        return twin

    def record(self, tape: Tape, parents: tuple[Any, ...], args: tuple[Any, ...], out: Any) -> Any:
        return tape.record_any(self, parents, args, out)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        """The result's tangent, from those of the arguments (None where there is none)."""
        raise NotImplementedError

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        """A cotangent for each wanted argument, and None for the rest."""
        pairs = zip(self.pulls, wanted, strict=False)
        return [pull(g, out, *args) if pull and want else None for pull, want in pairs]

    def accumulate(self, cotangents: Any, index: int, node: Node) -> None:
        """Passes on the cotangent of node `index`. The reverse sweep inlines this where it can."""
        _, parents, args, out = node
        parts = self.pull(cotangents.pop(index), out, args, [parent is not None for parent in parents])
        for parent, arg, part in zip(parents, args, parts, strict=False):
            if parent is not None and part is not None:
                cotangents.add(parent, fit(part, arg))


class Elementwise(Rule):
    """`partial(t, out, *args)` multiplies `t` by one partial derivative, and serves both modes.

    With `selects`, a zero partial means that the entry was not used, as in `maximum`.
    """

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


class Nonlinear(Rule):
    """Given by `push(tangents, out, *args)`. Without `pulls`, the reverse rule is its transpose.

    If `compute` returns a tuple, `push` returns one too, and a cotangent has None for unused items.
    """

    def __init__(self, compute: Function, push: Function, *pulls: Function | None) -> None:
        super().__init__(compute)
        self._push, self.pulls = push, pulls

    def record(self, tape: Tape, parents: tuple[Any, ...], args: tuple[Any, ...], out: Any) -> Any:
        if isinstance(out, tuple):
            return record_several(tape, self, parents, args, tuple(out))
        return tape.record_any(self, parents, args, out)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return self._push(tangents, out, *args)

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        if self.pulls:
            return super().pull(g, out, args, wanted)
        from .reverse import transpose

        return transpose(lambda tangents: self.push(tangents, out, args), args, wanted, g)


class _Item(Rule):
    """One of the results of an operation that has several."""

    template = "{0}[{1}]"

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        return tangents[0][args[1]]

    def accumulate(self, cotangents: Any, index: int, node: Node) -> None:
        self.gather(cotangents.known, index, node)

    def gather(self, known: dict[int, Any], index: int, node: Node) -> None:
        """Moves what is known of this result into the list that is known of them all."""
        parents: Any = node[1]
        results, position = node[2]
        known.setdefault(parents[0], [None] * len(results))[position] = known.pop(index)


ITEM = _Item(tuple.__getitem__)
INPUT = Rule(lambda value: value)


def record_several(
    tape: Tape, rule: Rule, parents: tuple[Any, ...], args: tuple[Any, ...], results: tuple[Any, ...]
) -> tuple[Any, ...]:
    whole = tape.record_any(rule, parents, args, results).node
    return tuple(tape.record_any(ITEM, (whole, None), (results, k), item) for k, item in enumerate(results))


def fit(cotangent: Any, primal: Any) -> Any:
    """Sums over the axes that `primal` was broadcast along, and restores its dtype."""
    shape = primal.shape
    if cotangent.shape != shape:
        extra = cotangent.ndim - len(shape)
        if not shape:
            cotangent = cotangent.sum()
        elif extra > 0 and cotangent.shape[extra:] == shape:
            cotangent = cotangent.sum(tuple(range(extra)))
        else:
            # An assigned value may have more axes, of length 1, than the place it is written to.
            padded = ((1,) * extra + shape)[max(-extra, 0) :]
            axes = tuple(axis for axis, length in enumerate(padded) if length != cotangent.shape[axis])
            cotangent = cotangent.sum(axes).reshape(shape)
    return with_dtype(cotangent, primal.dtype)


def spread(tangent: Any, primal: Any) -> Any:
    """Gives a tangent the shape and dtype of `primal`."""
    tangent = with_dtype(tangent, primal.dtype)
    return tangent if tangent.shape == primal.shape else np.broadcast_to(tangent, primal.shape)


def with_dtype(value: Any, dtype: np.dtype[Any]) -> Any:
    if value.dtype.kind == "c" and dtype.kind != "c":
        value = value.real
    return value if value.dtype == dtype else value.astype(dtype)
