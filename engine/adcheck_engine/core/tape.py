"""The record of operations that both modes sweep."""

import itertools
import weakref
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import registry
from .context import context
from .errors import DifferentiationError, HiddenValueError
from .frames import user_line
from .traced import Direct, Traced, make, peek, raw, set_class, top_tape

if TYPE_CHECKING:
    from .rule import Rule

# (rule, the node of each argument or None, the arguments' values, the result's value).
# A bare tuple, because making one is several times quicker than making any other record.
Node = tuple[Any, tuple[int | None, ...], tuple[Any, ...], Any]

_levels = itertools.count(1)
_new = object.__new__
# Nothing writes to these, so an enclosing trace need not copy them again.
_large_snapshots: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
_ALWAYS_COPY_BELOW = 4096
_NUMPY_VALUES = frozenset({np.ndarray, np.float64})
_OPTIONS = frozenset({int, float, bool, tuple, slice, str, type(None)})
_PYTHON_NUMBERS = (float, complex)


class Tape:
    differentiates = True
    compiles = False
    refusal: DifferentiationError | None = None
    sweep: Any = None  # forward mode's tangents so far
    running_rule = ""

    def __init__(self, mode: str) -> None:
        self.mode = mode
        self.level = next(_levels)
        # A counter and a dict, unlike a list's length, stay consistent when the function uses threads.
        self.nodes: dict[int, Node] = {}
        self.next_index = itertools.count().__next__
        self.traced_class = Traced if registry.overridden_numpy else Direct
        self.snapshots: dict[Any, np.ndarray] = {}

    def record(self, rule: "Rule", parents: tuple[Any, ...], args: tuple[Any, ...], out: Any) -> Any:
        index = self.next_index()
        self.nodes[index] = (rule, parents, args, out)
        traced = _new(self.traced_class)
        traced.value = out
        traced.node = index
        traced.tape = self
        traced.memory = None
        return traced

    def record_any(self, rule: "Rule", parents: tuple[Any, ...], args: tuple[Any, ...], out: Any) -> Any:
        """`record` for values that may be Python numbers, which rules must not see but users must."""
        for arg in args:
            if type(arg) in _PYTHON_NUMBERS or (type(arg) is Traced and _is_python_number(arg)):
                args = tuple(a if p is None else _as_numpy(a) for a, p in zip(args, parents, strict=True))
                break
        if type(out) in _NUMPY_VALUES or not _is_python_number(out):
            return self.record(rule, parents, args, out)
        return make(Traced, out, self.record(rule, parents, args, _as_numpy(out)).node, self)

    def apply(self, rule: "Rule", args: tuple[Any, ...]) -> Any:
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

    def snapshot(self, value: Any) -> Any:
        """A constant as it is now, since the function may overwrite it before the sweep reads it."""
        if type(value) is not np.ndarray:
            value = settled(value)
            if isinstance(value, Traced) or not isinstance(value, np.ndarray):
                return value
        if value.size < _ALWAYS_COPY_BELOW:
            return value.copy("K")
        owner = value if value.base is None else value.base
        if _large_snapshots.get(id(owner)) is owner:
            return value
        # A large matrix used in a loop is stored once.
        key = (value.__array_interface__["data"][0], value.shape, value.strides, value.dtype)
        saved = self.snapshots.get(key)
        if saved is None or not _same_bits(saved, value):
            saved = self.snapshots[key] = value.copy("K")
            _large_snapshots[id(saved)] = saved
        return saved

    def reveal(self, traced: Traced) -> Any:
        return traced.value

    def refuse(self, error: DifferentiationError) -> NoReturn:
        """Raises, and remembers: an `except` in NumPy or in the user's code must not hide a refusal."""
        self.refusal = self.refusal or error
        raise error

    def close(self) -> None:
        set_class(self, Closed)
        self.snapshots = {}


class Closed(Tape):
    """A finished trace. Its values, kept in a cache or an attribute, go on as constants."""

    differentiates = False

    def record(self, rule: "Rule", parents: tuple[Any, ...], args: tuple[Any, ...], out: Any) -> Any:
        return out

    def apply(self, rule: "Rule", args: tuple[Any, ...]) -> Any:
        return assignable(rule(*map(settled, args)))


class Suspended(Tape):
    """A tape whose custom rule is running, on values with the derivative taken off."""

    def record(self, rule: "Rule", parents: tuple[Any, ...], args: tuple[Any, ...], out: Any) -> NoReturn:
        self.refuse_hidden_value(f"uses a differentiated value at {user_line()}")

    def refuse_hidden_value(self, deed: str) -> NoReturn:
        self.refuse(
            HiddenValueError(
                f"the rule for {self.running_rule} {deed} that is not among its arguments, so that value's "
                "derivative would be dropped. Pass it as a positional argument or make it a field, or "
                "wrap it in adcheck.stop_gradient."
            )
        )


CONSTANTS = Closed("none")
CONSTANTS.level = 0


def constant(array: Any) -> Any:
    """An array with no derivative yet, into which differentiated values can be written."""
    return make(Traced, array, None, CONSTANTS)


def assignable(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype.kind in "fc" and context.tapes:
        return constant(value)
    return value


def settled(value: Any) -> Any:
    """The plain value of a constant, or a `Traced` that later writes to `value` will not change."""
    while isinstance(value, Traced):
        tape = value.tape
        if type(tape) is not Closed:
            inner = value.value
            is_direct = type(inner) in _NUMPY_VALUES or not _is_python_number(inner)
            return make(tape.traced_class if is_direct else Traced, inner, value.node, tape)
        value = value.value
    return value


def has_derivative(value: Any) -> bool:
    while isinstance(value, Traced):
        if value.tape.differentiates:
            return True
        value = peek(value)
    return False


def refuse(error: DifferentiationError, *values: Any) -> NoReturn:
    tape = top_tape(values) or (context.tapes[-1] if context.tapes else None)
    if tape is not None and type(tape) is not Closed:
        tape.refuse(error)
    raise error


def _same_bits(left: np.ndarray, right: np.ndarray) -> bool:
    """Unlike `==`, this tells -0.0 from 0.0, and finds NaN equal to itself."""
    if left.itemsize > 8 or left.dtype.kind not in "biufc":
        return left.tobytes() == right.tobytes()
    return bool((left.view(f"u{left.itemsize}") == right.view(f"u{left.itemsize}")).all())


def _is_python_number(value: Any) -> bool:
    return type(raw(value)) in _PYTHON_NUMBERS


def _as_numpy(value: Any) -> Any:
    if type(value) is float:
        return np.float64(value)
    return np.positive(value) if _is_python_number(value) else value
