"""`inbounds`: promises about indices, which the engine trusts and a check verifies."""

import contextlib
from typing import Any

import numpy as np

from ..core.context import Fault, FaultKind, context
from ..core.frames import user_line, user_stack


class inbounds(contextlib.ContextDecorator):
    """Promises that the indices inside are in range and, with `unique`, that none repeats."""

    def __init__(self, unique: bool = False) -> None:
        if callable(unique):
            raise TypeError("write @adcheck.inbounds(), with the parentheses")
        self.unique = unique

    def __enter__(self) -> None:
        # Kept by the thread, since a decorated function may run in several at once.
        context.enclosing_promises += (context.promise,)
        context.promise = self

    def __exit__(self, *exception: object) -> None:
        context.promise, context.enclosing_promises = (
            context.enclosing_promises[-1],
            context.enclosing_promises[:-1],
        )

    def vouch(self, shape: tuple[int, ...], index: object) -> bool:
        """Whether `index` may be taken to repeat no entry."""
        if context.audit is None:
            return self.unique
        breach = self._breach(shape, index)
        if breach:
            message = f"the inbounds promise is broken at {user_line()}: {breach}"
            context.audit.faults.append(Fault(FaultKind.BROKEN_PROMISE, message, user_stack()))
        return self.unique and not breach

    def _breach(self, shape: tuple[int, ...], index: Any) -> str:
        try:
            count = np.broadcast_to(0, shape)[index].size
        except IndexError as error:
            return str(error)
        if self.unique and count > 1:
            grids = np.indices(shape, sparse=True)
            chosen = [np.broadcast_to(grid, shape)[index].ravel() for grid in grids]
            entries, uses = np.unique(np.stack(chosen, axis=1), axis=0, return_counts=True)
            if uses.max() > 1:
                return (
                    f"entry {entries[uses.argmax()].tolist()} is indexed {uses.max()} times, but unique=True"
                )
        return ""
