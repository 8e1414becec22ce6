"""Which traced arrays share memory.

A view remembers how to derive itself from its root, and does so again when the root has been written to.
"""

import gc
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from .aliases import Array, Function
from .constants import CONSTANTS, Closed, constant
from .context import context
from .records import Lens, Loans, Root, Traced, View, dtype_of, raw, set_class
from .rule_kinds import Linear
from .values import concrete


class Exclusive(Traced):
    """An array whose memory no node has read, so that the next write need not copy it."""

    __slots__ = ()

    @property
    def value(self) -> Array:
        set_class(self, self.tape.traced_class)
        return self.value


def _refreshed(name: str) -> Any:
    def read(view: Traced) -> Any:
        memory = view.memory
        assert type(memory) is View
        fresh = memory.root
        for step in _steps(memory)[1:]:
            fresh = step.lens(fresh)
        set_class(view, Traced)
        become(view, fresh)
        memory.shared.views.append(weakref.ref(view))
        return getattr(view, name)

    return property(read)


class Stale(Traced):
    """A view whose root has been written to since it was last read."""

    __slots__ = ()
    value, node, tape = _refreshed("value"), _refreshed("node"), _refreshed("tape")


def _steps(memory: Root | View, until_known: bool = False) -> list[Any]:
    steps = [memory]
    while type(memory) is View and not (until_known and memory.positions is not None):
        memory = memory.parent
        steps.append(memory)
    return steps[::-1]


def positions_in_root(memory: Root | View) -> Any:
    """Where each entry lies in the flattened root. It has the layout that plain NumPy's array has."""
    first, *views = _steps(memory, until_known=True)
    if first.positions is None:
        first.positions = np.empty_like(first.layout, np.intp)
        first.positions[...] = np.arange(first.layout.size).reshape(first.layout.shape)
    for view in views:
        outer = view.parent.positions
        view.positions = outer if isinstance(view.lens, Part) else view.lens(outer)
    return memory.positions


def is_written(array: object) -> bool:
    return isinstance(array, Traced) and type(array.memory) is Root and array.memory.written


def layout(array: object) -> np.ndarray:
    """An array that is contiguous, and has its axes in memory, as plain NumPy's would be."""
    memory = array.memory if isinstance(array, Traced) else None
    if type(memory) is View and memory.shared.written:
        return positions_in_root(memory)
    return np.asarray(raw(array))


def become(target: Traced, source: Any) -> None:
    if not isinstance(source, Traced):
        source = constant(source)
    value, tape = source.value, source.tape
    set_class(target, tape.traced_class if type(tape) is not Closed else Traced)
    target.value, target.node, target.tape = value, source.node, tape


def owner_of(array: Traced) -> tuple[Traced, Root]:
    """The array that owns this one's memory, which is itself unless it is a view, and that memory."""
    if isinstance(array.memory, View):
        return array.memory.root, array.memory.shared
    if array.memory is None:
        array.memory = Root(raw(array))
    return array, array.memory


def linked(
    result: object, source: object, lens: Lens, always: bool = False, index: Sequence[Any] = ()
) -> Any:
    """Makes `result`, which is `lens(source)`, a view of `source` if it is one in plain NumPy."""
    if not (isinstance(result, Traced) and isinstance(source, Traced)):
        return result
    viewed, original = raw(result), raw(source)
    if type(viewed) is not np.ndarray or type(original) is not np.ndarray or result is source:
        return result
    if not always:
        memory = source.memory
        if memory is not None and (memory.shared if isinstance(memory, View) else memory).written:
            original = positions_in_root(memory)
            viewed = lens(original)
        if viewed.base is not original and not np.may_share_memory(viewed, original):
            return result
    return as_view(result, source, lens, index)


def as_view(result: Traced, source: Traced, lens: Lens, index: Sequence[Any] = ()) -> Any:
    """Makes `result`, which is `lens(source)`, a view of `source`."""
    memory = source.memory
    if memory is None:
        memory = source.memory = Root(raw(source))
    root, shared = (memory.root, memory.shared) if isinstance(memory, View) else (source, memory)
    result.memory = View(root, shared, memory, lens, index)
    shared.views.append(weakref.ref(result))
    return result


class Viewing(Linear):
    """A linear operation on one array whose result may share that array's memory."""

    def __call__(self, x: Any, *options: Any) -> Any:
        if not isinstance(x, Traced):
            return self.compute(x, *options)
        return linked(x.tape.apply(self, (x, *options)), x, lambda source: self(source, *options))


class Part(Linear):
    """`np.real` or `np.imag`. Of a complex array it is a view, whose entries have the same positions."""

    def __call__(self, x: Any) -> Any:
        result = super().__call__(x)
        return linked(result, x, self, always=True) if dtype_of(x).kind == "c" else result


def part_of(view: View) -> Function:
    """`np.real` or `np.imag`, for a view that holds only that part of its root."""
    return next(step.lens.compute for step in _steps(view)[1:] if isinstance(step.lens, Part))


class _Loan:
    """Lives as long as any array that was made from it."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


def lend(array: Traced) -> Any:
    """The plain array, for code that may keep it. While that does, no differentiated value can be written."""
    loan = _Loan(concrete(array))
    loans = owner_of(array)[1].loans
    loans[:] = [*(each for each in loans if each()), weakref.ref(loan)]
    return np.asarray(loan)


def freeze(array: Traced) -> None:
    """For a copy of what a library holds, which would miss any write to it."""
    owner_of(array)[1].loans.append(lambda: True)


def lent(array: Traced) -> Any:
    """The plain value of a constant, for code that cannot be traced."""
    return lend(array) if array.tape is CONSTANTS and context.tapes else concrete(array)


def loans_of(array: Traced) -> Loans:
    memory = array.memory
    return [] if memory is None else (memory.shared if isinstance(memory, View) else memory).loans


def are_outstanding(loans: Loans) -> bool:
    """Whether a plain array shares this memory, and would miss a differentiated value written to it."""
    if any(loan() for loan in loans):
        gc.collect()  # a solver's leftovers may hold it in a cycle
    return any(loan() for loan in loans)


def invalidate_views(root: Traced) -> None:
    _, memory = owner_of(root)
    memory.written = True
    for reference in memory.views:
        view = reference()
        if view is not None:
            set_class(view, Stale)
    memory.views.clear()
