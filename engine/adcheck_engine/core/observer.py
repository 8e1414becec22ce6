"""The hook through which a tool follows a trace as it runs. A trace without one pays nothing per node."""

from collections.abc import Sequence
from typing import Any

from .aliases import Function
from .records import Node, Parents, Rule, Tape


class Observer:
    """Hears of each step of `Trace(..., observer=...)`. Override what you need.

    The methods run in the midst of the user's function, so `user_stack()` gives the lines that led there.
    """

    def recorded(self, index: int, node: Node) -> None:
        """A node was added to the trace's own tape."""

    def entered(self, function: Function) -> None:
        """NumPy handed over a call, which may take several nodes. The simplest calls skip this."""

    def left(self, function: Function) -> None:
        """That call returned or raised."""

    def decided(self, function: Function, args: Sequence[Any], moving: Sequence[bool]) -> None:
        """A comparison or other piecewise-constant function met the `moving` differentiated values."""

    def stopped(self) -> None:
        """`stop_gradient` took the derivative off a value."""


class ObservedTape(Tape):
    def __init__(self, mode: str, observer: Observer) -> None:
        super().__init__(mode)
        self.observer = observer

    def record(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: Any) -> Any:
        traced = super().record(rule, parents, args, out)
        self.observer.recorded(traced.node, self.nodes[traced.node])
        return traced
