"""The engine's core records: a traced value, the tape that it is on, the tape's nodes, and their rules.

They share a file because each refers to the next: a value knows its tape, a tape holds nodes, a node names
its rule, and a rule is called with values.
"""

from __future__ import annotations

import copy
import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, NoReturn, Protocol, Self

import numpy as np

from . import registry
from .aliases import Function
from .clues import Clues
from .errors import DifferentiationError
from .fitting import fit
from .frames import name_of
from .snapshots import ALWAYS_COPY_BELOW, Snapshots, shared_snapshot
from .tangents import NotImplementedTangent

Parents = tuple[int | None, ...]  # the node of each argument, or None for a constant
Lens = Callable[[Any], Any]  # derives a view from the array that it views
Loans = list[Callable[[], object]]  # each is true while code that cannot be traced holds the memory

set_class: Callable[[object, type], None] = object.__dict__["__class__"].__set__

_levels = itertools.count(1)
_NUMPY_VALUES = frozenset({np.ndarray, np.float64})
_OPTIONS = frozenset({int, float, bool, tuple, slice, str, type(None), FunctionType})
_PYTHON_NUMBERS = (float, complex)


class Traced:
    """Stands in for an array or number that is being differentiated. `arrays/` gives it its operators.

    A `Traced` changes class as its state changes, so that the common state pays for no checks.
    """

    __slots__ = ("__weakref__", "memory", "node", "tape", "value")
    value: Any  # what plain NumPy would hold, or a `Traced` of an enclosing trace
    node: int | None  # its place on the tape, or None for a constant
    tape: Tape
    memory: Root | View | None  # its relation to the arrays that share its memory; see `views.py`

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance(x, np.ndarray)` must take the branch that it takes in a plain call.
        return type(raw(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(peek(self), "shape", ())

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(peek(self))

    @property
    def ndim(self) -> int:
        return getattr(peek(self), "ndim", 0)

    @property
    def size(self) -> int:
        return getattr(peek(self), "size", 1)


class Direct(Traced):
    """The common state: a NumPy value on an open tape. Operators go straight to their rules."""

    __slots__ = ()


for _name in ("shape", "dtype", "ndim", "size"):
    setattr(Direct, _name, property(operator.attrgetter(f"value.{_name}")))

peek = Traced.__dict__["value"].__get__  # reads `value` without the side effects of any state


class Root:
    """The memory of an array that has views, or has been written to."""

    __slots__ = ("layout", "loans", "positions", "views", "written")

    def __init__(self, layout: np.ndarray) -> None:
        self.layout, self.written = layout, False
        self.positions: np.ndarray | None = None  # see `views.positions_in_root`
        self.loans: Loans = []
        self.views: list[weakref.ref[Traced]] = []


class View:
    """The memory of an array that is `lens` of another, and so lies in that of `root`."""

    __slots__ = ("index", "lens", "parent", "positions", "root", "shared")

    def __init__(
        self, root: Traced, shared: Root, parent: Root | View, lens: Lens, index: Sequence[object]
    ) -> None:
        self.root, self.shared = root, shared  # the array that owns the memory, and its `memory`
        self.parent, self.lens = parent, lens
        self.index = index  # holds the index, if the lens is one
        self.positions: np.ndarray | None = None  # see `views.positions_in_root`


class Node:
    """One application of a rule. It has no `__init__`, so that hot code can fill the slots without a call."""

    __slots__ = ("args", "out", "parents", "rule")
    rule: Rule
    parents: Parents
    args: tuple[Any, ...]  # their values, without this tape's derivative
    out: Any  # likewise; a tuple if the rule has several results

    @property
    def wanted(self) -> list[bool]:
        """Which arguments are differentiated."""
        return [parent is not None for parent in self.parents]


def make_node(rule: Rule, parents: Parents, args: tuple[Any, ...], out: object) -> Node:
    node = Node()
    node.rule = rule
    node.parents = parents
    node.args = args
    node.out = out
    return node


class Missing(NamedTuple):
    """The entries of a node whose derivative a user's rule has marked `not_implemented`."""

    node: int
    entries: Any  # a mask, or one for each result of the node
    marker: NotImplementedTangent
    rule: str


class CotangentStore(Protocol):
    """What a rule may do with the state of a reverse sweep, which is `cotangents.Cotangents`."""

    known: dict[int, Any]
    owned: set[int]
    missing: list[Missing]
    pop: Callable[[int], Any]

    def add(self, node: int, part: Any) -> None: ...
    def add_at(self, node: int, primal: Any, index: object, part: Any, unique: bool) -> None: ...
    def writable(self, node: int, primal: Any) -> Any: ...


class TangentStore(Protocol):
    """What a rule may do with the state of a forward sweep, which is `forward.ForwardSweep`."""

    tangents: dict[int | None, Any]
    missing: list[Missing]

    def advance(self) -> None: ...


class Rule:
    """An operation and its derivative. `rule_kinds.py` has the usual ways to state one.

    Rules are written in NumPy calls, so they nest and compile. A rule's arguments are positional.
    A pull may return a broadcast or complex form of the cotangent: `fit` brings it back.
    Cotangents pair with tangents as Re(g * t), so rules for analytic functions need no conjugates.
    """

    # `pull(g, out, *args)` for each argument. Without them, the reverse sweep calls `accumulate`.
    pulls: Sequence[Function | None] = ()
    reads_constants = True  # False saves a copy of each constant operand
    selects = False  # True where the values only choose which entries are used
    template = ""  # how compiled code writes the call, where an operator is quicker

    def __init__(self, compute: Function) -> None:
        self.compute = compute

    @property
    def name(self) -> str:
        return name_of(self.compute).lstrip("_")

    def __call__(self, *args: Any) -> Any:
        tape = None
        for arg in args:  # `top_tape`, without its call
            if isinstance(arg, Traced) and (tape is None or arg.tape.level > tape.level):
                tape = arg.tape
        return self.compute(*args) if tape is None else tape.apply(self, args)

    def computed_by(self, compute: Function, template: str = "") -> Self:
        """The same derivative for another spelling of the operation, such as `math.sin` or `*`."""
        twin = copy.copy(self)
        twin.compute, twin.template = compute, template
        return twin

    def record(self, tape: Tape, parents: Parents, args: tuple[Any, ...], out: Any) -> Any:
        return tape.record_any(self, parents, args, out)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        """The result's tangent, from those of the arguments (None where there is none)."""
        raise NotImplementedError

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        """A cotangent for each wanted argument, and None for the rest."""
        pairs = zip(self.pulls, wanted, strict=False)
        return [pull(g, out, *args) if pull and want else None for pull, want in pairs]

    def accumulate(self, cotangents: CotangentStore, index: int, node: Node) -> None:
        """Passes on the cotangent of node `index`. The reverse sweep inlines this where it can."""
        parts = self.pull(cotangents.pop(index), node.out, node.args, node.wanted)
        for parent, arg, part in zip(node.parents, node.args, parts, strict=False):
            if parent is not None and part is not None:
                fits = part.dtype is arg.dtype and part.shape == arg.shape
                cotangents.add(parent, part if fits else fit(part, arg))


class Tape:
    """The record of one trace, which both modes sweep. Like a `Traced`, it changes class with its state."""

    differentiates = True
    compiles = False
    is_closed = False
    refusal: DifferentiationError | None = None
    sweep: TangentStore | None = None  # forward mode's tangents so far
    running_rule = ""
    singular_steps = 0  # that have no derivative at some of their entries
    lasts_one_call = False  # as those of source mode do, whose values must not reach the user's code
    has_written_input = False  # whether a trace inside this one wrote to an argument that it had from here

    def __init__(self, mode: str) -> None:
        self.mode = mode
        self.level = next(_levels)  # an inner trace has a higher one
        # A counter and a dict, unlike a list's length, stay consistent when the function uses threads.
        self.nodes: dict[int, Node] = {}
        self.indices = itertools.count()
        self.traced_class: type[Traced] = Traced if registry.overridden_numpy else Direct
        self.snapshots: Snapshots = {}
        self.lost: dict[Any, str] = {}  # by node, why the result must not depend on it; see `lost.py`
        self.clues = Clues()

    def record(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: Any) -> Any:
        """Adds a node, and returns its traced result. Every operation comes here, so it calls no helper."""
        node = Node()
        node.rule = rule
        node.parents = parents
        node.args = args
        node.out = out
        index = next(self.indices)
        self.nodes[index] = node
        cls = self.traced_class  # Python is slow to call an attribute that is no method
        traced = cls()
        traced.value = out
        traced.node = index
        traced.tape = self
        traced.memory = None
        return traced

    def record_any(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: Any) -> Any:
        """`record` for values that may be Python numbers, which rules must not see but users must."""
        for arg in args:
            if type(arg) in _PYTHON_NUMBERS or (type(arg) is Traced and _is_python_number(arg)):
                args = tuple(a if p is None else as_numpy(a) for a, p in zip(args, parents, strict=True))
                break
        if type(out) in _NUMPY_VALUES or not _is_python_number(out):
            return self.record(rule, parents, args, out)
        return make(Traced, out, self.record(rule, parents, args, as_numpy(out)).node, self)

    def apply(self, rule: Rule, args: tuple[Any, ...]) -> Any:
        first = args[0]
        if (
            type(first) is Direct
            and _OPTIONS.issuperset(map(type, options := args[1:]))
            and type(x := first.value) in _NUMPY_VALUES
        ):
            # One array and its options, as most rules take.
            first_parents, out = (first.node,) + (None,) * len(options), rule.compute(x, *options)
            if type(out) in _NUMPY_VALUES:
                return self.record(rule, first_parents, (x, *options), out)
            return rule.record(self, first_parents, (x, *options), out)
        parents: list[int | None] = []
        values, only_arrays = [], True
        for arg in args:
            if type(arg) in _OPTIONS:
                parents.append(None)
                values.append(arg)
                continue
            if isinstance(arg, Traced) and arg.tape is self:
                parents.append(arg.node)
                arg = arg.value
            else:
                parents.append(None)
                arg = self.snapshot(arg) if rule.reads_constants or self.compiles else settled(arg)
            values.append(arg)
            if type(arg) not in _NUMPY_VALUES:
                only_arrays = False
        out = rule.compute(*values) if only_arrays else rule(*values)
        if only_arrays and type(out) in _NUMPY_VALUES and not self.compiles:
            return self.record(rule, tuple(parents), tuple(values), out)
        return rule.record(self, tuple(parents), tuple(values), out)

    def snapshot(self, value: object) -> Any:
        """A constant as it is now, since the function may overwrite it before the sweep reads it."""
        if type(value) is not np.ndarray:
            value = settled(value)
            if isinstance(value, Traced) or not isinstance(value, np.ndarray):
                return value
        return value.copy("K") if value.size < ALWAYS_COPY_BELOW else shared_snapshot(value, self.snapshots)

    def leading_to(self, results: Iterable[object]) -> set[int | None]:
        """The nodes that the results were computed from."""
        needed = {each.node for each in results if isinstance(each, Traced) and each.tape is self}
        for index in sorted(self.nodes, reverse=True):
            if index in needed:
                needed.update(self.nodes[index].parents)
        return needed - {None}

    def reveal(self, traced: Traced) -> Any:
        """The value, for a decision to be based on."""
        return traced.value

    def refuse(self, error: DifferentiationError) -> NoReturn:
        """Raises, and remembers: an `except` in NumPy or in the user's code must not hide a refusal."""
        self.refusal = self.refusal or error
        raise error

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """On a tape that `compiles`, records a function that needs no rule."""
        raise NotImplementedError

    def give_up(self, reason: str) -> None:
        """On a tape that `compiles`, rules out a replay."""
        raise NotImplementedError

    def has_nan(self, traced: Traced) -> bool:
        """On a tape that `compiles`, looks for NaN and guards the answer."""
        raise NotImplementedError


def make(cls: type[Traced], value: object, node: int | None, tape: Tape) -> Traced:
    traced = cls()
    traced.value, traced.node, traced.tape, traced.memory = value, node, tape, None
    return traced


def raw(value: object) -> Any:
    """The plain value, to read its type or layout. To read its numbers, use `concrete`."""
    while isinstance(value, Traced):
        value = value.value if type(value) is Direct else peek(value)
    return value


def settled(value: object) -> Any:
    """The plain value of a constant, or a `Traced` that later writes to `value` will not change."""
    while isinstance(value, Traced):
        tape = value.tape
        if not tape.is_closed:
            inner = value.value
            is_direct = type(inner) in _NUMPY_VALUES or not _is_python_number(inner)
            return make(tape.traced_class if is_direct else Traced, inner, value.node, tape)
        value = value.value
    return value


def top_tape(values: Iterable[object]) -> Tape | None:
    """The tape of the innermost trace that any of the values belongs to, or None."""
    top: Tape | None = None
    for value in values:
        if isinstance(value, Traced) and (top is None or value.tape.level > top.level):
            top = value.tape
    return top


def dtype_of(value: object) -> np.dtype:
    return value.dtype if hasattr(value, "dtype") else np.dtype(type(value))


def as_numpy(value: Any) -> Any:
    """Rules must not see Python's numbers, which have no shape."""
    kind = type(value)
    if kind is float:
        return np.float64(value)
    return np.positive(value) if kind is complex or (kind is Traced and _is_python_number(value)) else value


def _is_python_number(value: object) -> bool:
    return type(raw(value)) in _PYTHON_NUMBERS
