"""The state of one forward pass.

The pass computes on plain numbers and arrays. A value is differentiated if it *is* an input or the result of
a step, so it stays so through any variable, container, attribute or closure that merely holds it.
"""

import abc
from collections import deque
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..core.aliases import Function
from ..core.clues import Clues
from ..core.errors import DifferentiationError, SourceModeError
from ..core.frames import user_line
from ..core.indexing import ASSIGN, READ
from ..core.indices import prepared
from ..core.memories import Memories
from ..core.records import Loans, Node, Parents, Rule, Tape, make_node
from ..core.rule_kinds import Elementwise
from ..core.ties import EQUALITIES, TESTS, note_test
from ..core.views import are_outstanding
from ..structures import is_structure, leaves
from .generation import INTERRUPTED
from .views import index_in, root_of

# What an operation gives: its value, and None or a step. A step is an `Activation`, an `Overwritten`, a list
# of steps, or a `Node` or `Alike`, whose id keys its cotangent.
Outcome = tuple[Any, Any]

SCALARS = frozenset({float, int, bool, complex, np.float64, np.float32, np.int64, np.bool_})
NUMERIC = (np.ndarray, np.generic, float, int, complex)


class Alike:
    """An elementwise step that needs no `fit`: its differentiated operands have its shape and dtype.

    These are the bulk of most loops, so they hold their one or two operands without a `Node`'s tuples.
    """

    __slots__ = ("a", "b", "key_a", "key_b", "out", "rule")
    rule: Elementwise
    a: Any
    b: Any  # None if the rule has one operand, and then `key_b` is not set
    key_a: int | None
    key_b: int | None
    out: Any

    def as_node(self) -> Node:
        if self.b is None:
            return make_node(self.rule, (self.key_a,), (self.a,), self.out)
        return make_node(self.rule, (self.key_a, self.key_b), (self.a, self.b), self.out)


class Activation(NamedTuple):
    """One call of a transformed function."""

    function: Any  # a `Transformed`
    trail: list[list[Any]]


class Overwritten(NamedTuple):
    """Entries that the adjoint puts back, so that earlier steps see the array as they left it."""

    array: np.ndarray
    place: Any
    entries: Any


class Run(abc.ABC):
    def __init__(self) -> None:
        self.keys: dict[int, int] = {}  # for the id of each differentiated value, its cotangent's key
        self.kept: list[Any] = []  # values whose ids must not be used again, and that no step holds
        self.written: dict[int, np.ndarray] = {}
        self.loans: dict[int, Loans] = {}  # by the id of the array that owns the memory
        self.views: dict[int, list[np.ndarray]] = {}  # by the id of the array that owns their memory
        self.iterators: set[int] = set()  # made here, from parts that are followed
        self.functions: dict[Any, Any] = {}
        self.trail: list[list[Any]] = []
        self.steps: list[Any] = []
        self.factors: dict[float, np.ndarray] = {}
        self.refusal: DifferentiationError | None = None
        self.lost: list[tuple[Node, str]] = []  # see `core/lost.py`
        self.memories: Memories | None = None
        self.clues = Clues()
        self.constants = Tape("reverse")  # only for its copies of constants

    @abc.abstractmethod
    def invoke(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls anything. Every operation may run the user's code, which in turn needs every operation."""

    def collecting(self, operation: Function, /, *args: object) -> Outcome:
        """Runs an operation that adds any number of steps to `steps`."""
        outer, trail = self.steps, self.trail
        steps = self.steps = []
        try:
            return operation(self, *args), steps or None
        except BaseException:
            # What it did before it raised may live on, in an array or a list.
            trail.append([INTERRUPTED, steps])
            raise
        finally:
            self.steps, self.trail = outer, trail

    def taken(self, outcome: Outcome) -> Any:
        """The value of an operation that is part of a larger one."""
        if outcome[1] is not None:
            self.steps.append(outcome[1])
        return outcome[0]

    def step(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: object) -> int:
        self.steps.append(node := make_node(rule, parents, args, out))
        return id(node)

    def adopt(self, value: object, key: int) -> Any:
        self.keys[id(value)] = key
        self.kept.append(value)
        if type(value) is np.ndarray and value.base is not None:
            self.views.setdefault(id(root_of(value)), []).append(value)
        return value

    def factor(self, number: float) -> np.ndarray:
        """NumPy is quicker with a 0-d array than with a Python number. Equal zeros may differ in sign."""
        array = np.array(number, float)
        return self.factors.setdefault(number, array) if number else array

    def is_differentiated(self, value: object) -> bool:
        if id(value) in self.keys:
            return True
        if not (self.written and issubclass(type(value), np.ndarray)):
            return False
        root = root_of(value)
        if root.base is None:
            return id(root) in self.written
        # Its memory belongs to something that does not show where that came from, such as a DLPack capsule.
        return any(np.may_share_memory(root, each) for each in self.written.values())

    def key_of(self, value: Any) -> int | None:
        """None for a constant. A view whose memory has been written to is read from its owner again."""
        if id(value) not in self.keys and self.is_differentiated(value):
            root, index = self.owner_of(value)
            self.adopt(value, self.step(READ, (self.keys[id(root)], None, None), (root, index, False), value))
        return self.keys.get(id(value))

    def owner_of(self, view: np.ndarray) -> tuple[np.ndarray, Any]:
        root = root_of(view)
        if type(root) is not np.ndarray or type(view) is not np.ndarray or root.base is not None:
            self.refuse("memory that is shared with something other than a plain array")
        if root.dtype != view.dtype or not root.shape:
            self.refuse("a write to memory that is also viewed as another dtype, or as a single number")
        return root, index_in(root, view)

    def write(self, array: np.ndarray, index: object, value: object) -> None:
        """Writes in place, as the plain call does, and gives the memory's owner a new cotangent."""
        key = self.key_of(value)
        index, _, unique = prepared(array, index)  # type: ignore[arg-type]
        root, place = array, index
        if array.base is not None:
            root, places = self.owner_of(array)
            place = tuple(np.asarray(each[index]) for each in places)
            unique = not place[0].shape  # windows that overlap reach one entry by several indices
        if self.loans and are_outstanding(self.loans.get(id(root), [])):
            self.refuse("a write to an array that SciPy overwrites, or that a sparse matrix holds")
        before = fresh(array[index])
        array[index] = value
        self.steps.append(Overwritten(root, place, before))
        args = (root, place, value if hasattr(value, "shape") else np.array(value), unique, False)
        self.keys[id(root)] = self.step(ASSIGN, (self.keys.get(id(root)), None, key, None, None), args, root)
        self.written[id(root)] = root
        for view in self.views.pop(id(root), ()):
            self.keys.pop(id(view), None)

    def note_decision(self, function: Function, *args: object) -> None:
        """Refuses where a comparison recognises an earlier point, and notes a tie."""
        if self.memories is not None:
            holders = (each if isinstance(each, list | tuple) else [each] for each in args)
            moving = [any(map(self.is_differentiated, each)) for each in holders]
            if any(moving) and (error := self.memories.objection(function, args, moving)):
                self.fail(error)
        if function in TESTS:
            self.note_test(function, *args)

    def note_test(self, function: Function, *args: object) -> None:
        """Notes a tie. Containers and dataclasses are compared part by part."""
        if any(moving := list(map(self.is_differentiated, args))):
            note_test(self.clues, function, args, {}, moving)
        elif function in EQUALITIES and len(args) > 1 and any(map(is_structure, args[:2])):
            for parts in zip(*map(_parts, args[:2]), strict=False):
                self.note_test(function, *parts)

    def note_search(self, container: object, member: object) -> None:
        if isinstance(container, list | tuple | deque) and any(map(self.is_differentiated, _parts(member))):
            for item in container:
                self.note_test(np.equal, member, item)
        elif type(container) is np.ndarray:
            self.note_test(np.equal, member, container)

    def refuse(self, what: str) -> NoReturn:
        self.fail(
            SourceModeError(f"source mode cannot follow {what} (at {user_line()}). Use `reverse` mode.")
        )

    def fail(self, error: DifferentiationError) -> NoReturn:
        self.refusal = self.refusal or error
        raise error

    def catches(self, error: BaseException, kinds: Any) -> bool:
        """Whether an `except` clause applies. None may hide a refusal."""
        return self.refusal is None and (kinds is None or isinstance(error, kinds))


def _parts(value: object) -> list[Any]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, NUMERIC)]


def python_method(value: object, name: str) -> Function | None:
    """The special method of the value's class, if it is written in Python."""
    method = getattr(type(value), name, None)
    return method if type(method) is FunctionType else None


def fresh(value: object) -> Any:
    """An equal number or array that is no other object, since identity is what marks it as differentiated."""
    if isinstance(value, np.ndarray):
        return value.copy("K")
    return np.array(value)[()] if isinstance(value, np.generic) else np.array(value).item()
