"""What a search varies in a problem, and the problem that a set of changes makes of it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.backends.arrays import Arrays
from adcheck.backends.base import Backend
from adcheck.backends.detection import foreign_values
from adcheck.backends.framework import Framework
from adcheck.backends.variation import Variation, are_integers
from adcheck.options import ExpectKeys
from adcheck.problem import Argument, Problem
from adcheck.searching import limits
from adcheck.searching.signature import Signature, by_name
from adcheck.searching.slots import Slot
from adcheck_engine.structures import Field, Path, children, leaves, map_leaves, path_text

# In the order in which changes are applied.
Kind = Literal["option", "shape", "value", "condition"]
KINDS: tuple[Kind, ...] = ("option", "shape", "value", "condition")
NAMED = 3  # entries, in a sentence
BATCH = "batch"  # the subject of a change that adds a batch axis


@dataclass
class Point:
    arrays: dict[Slot, np.ndarray]
    options: dict[str, Any] = field(default_factory=dict)  # the function's own keywords
    keys: dict[str, Any] = field(default_factory=dict)  # the problem's, such as `order`


@dataclass(eq=False)
class Change:
    kind: Kind
    words: str  # they follow "fails when"
    apply: Callable[[Point], None]
    subject: Any = None  # two changes of one option, axis or key cannot go together
    simpler: Sequence["Change"] = ()  # what to try in its place once it has failed, the simplest first
    is_special: bool = False  # it makes values at which a function may have a kink, or lose digits
    is_supported: bool = False  # the user says that the function takes this, so its derivative may not raise
    is_tie: bool = False
    is_extreme: bool = False  # it makes an input large
    overflows_half: bool = False  # squares do, which a kernel should take in single precision
    scales: Slot | None = None  # as a whole; twice would go beyond the range that is meant
    is_a_factor: bool = False  # it scales a constant number
    is_an_array: bool = False  # as an option's value
    needs_a_witness: bool = False  # any derivative may overflow here, so only one that does not can convict
    size: int | None = None  # of an axis
    slot: Slot | None = None  # whose values it edits
    is_described: bool = False  # its words give the new numbers


Trial = tuple[Change, ...]


def words_of(trial: Trial) -> str:
    return " and ".join(each.words for each in sorted(trial, key=lambda each: KINDS.index(each.kind)))


def _is_free(slot: Slot, owner: Any, path: Path) -> bool:
    """Whether a constant can change alone. One that an object's code has set may be derived from others."""
    if slot.is_parameter:
        # Entries that are all equal are a start, as of a running variance, and no table.
        return (slot.is_float or slot.is_a_mask) and len(np.unique(slot.array)) == 1
    if not _is_in_records(owner, path):
        return False
    if not path:
        return not isinstance(slot.leaf, bool)  # that is an option
    # An integer without a name may be part of a shape.
    return slot.array.dtype.kind != "i" or slot.has_dtype or isinstance(path[-1], str)


def _at(value: Any, path: Path) -> Any:
    return _at(children(value)[path[0]], path[1:]) if path else value


def _is_in_records(value: Any, path: Path) -> bool:
    return all(_is_a_record(_at(value, path[:k])) for k, key in enumerate(path) if isinstance(key, Field))


def _is_a_record(value: Any) -> bool:
    """It holds only what it was given."""
    if is_dataclass(value):
        return not hasattr(value, "__post_init__") and all(each.init for each in fields(value))
    return isinstance(value, tuple | SimpleNamespace)


class Space:
    def __init__(self, problem: Problem, backend: Backend) -> None:
        self.given, self.backend = problem, backend
        self.registration = registry.get(backend.name)
        self.is_an_objective = bool({"gradient", "hessian", "hessp"} & set(problem.derivatives))
        own = [each.framework for each in foreign_values(each.value for each in problem.arguments)]
        self.variation = (own[0] if own else self.registration).variation()
        self._slots: dict[tuple[str, str], Slot] = {}
        self._shared: dict[int, Slot] = {}
        self._listed: dict[str, tuple[Slot, int]] = {}  # integers in a list within an argument, by name
        for argument in self._arguments():
            self._find_slots(argument)
        self._has_a_twin = self._find_shared_state()
        self.signature = Signature(problem)
        self._defaults = {each.name: (each, self._new_slots(each)) for each in self.signature.defaults()}
        self.slots = list(dict.fromkeys(self._slots.values()))

    def _arguments(self) -> list[Argument]:
        """With the function, if it has fields that are checked and that nothing else has a copy of."""
        given = self.given
        is_alone = not (self.registration.is_hand_written or given.against or given.reference)
        varied = [each for each in given.arguments if each.name not in (given.options or {})]
        return [Argument(name="self", value=given.function)] * is_alone + varied

    def _find_shared_state(self) -> bool:
        """A model's parameters and buffers can vary where the plain model has the same by the same names."""
        variation, given = self.registration.variation(), self.given
        theirs = variation.parameters(given.against) if not given.reference else {}
        if not (theirs and variation.parameters(given.function)):
            return False
        before = set(self._slots)
        self._find_slots(Argument(name="self", value=given.function))
        for name, key in set(self._slots) - before:
            twin = variation.to_numpy(theirs[key]) if key in theirs else None
            if twin is None or not np.array_equal(twin, self._slots[name, key].array):
                del self._slots[name, key]
        return True

    def _new_slots(self, argument: Argument) -> list[Slot]:
        before = set(self._slots)
        self._find_slots(argument)
        return [slot for key, slot in self._slots.items() if key not in before]

    def _find_slots(self, argument: Argument) -> None:
        if are_integers(argument.value):  # indices, axes or a shape, which change together
            array = np.array(argument.value)
            self._slots[argument.name, ""] = Slot(
                argument.name, argument.value, array, Variation(), is_input=False, bounds=argument.bounds
            )
            return
        for path, leaf in leaves(argument.value):
            name = argument.name + path_text(path)
            if type(leaf) is int and path and (whole := self._list_of(argument, path)):
                self._listed[name] = whole, path[-1]
                continue
            parameters = self.registration.variation().parameters(leaf)
            for key, part in list(parameters.items()) or [("", leaf)]:
                slot = self._slot(f"{name}.{key}" if key else name, part, argument, bool(key))
                if slot and (slot.is_input or _is_free(slot, argument.value, path)):
                    self._slots[name, key] = slot

    def _list_of(self, argument: Argument, path: Path) -> Slot | None:
        """`path` may lead into a list of integers. They change together, and keep their number."""
        name = argument.name + path_text(path[:-1])
        if (name, "") not in self._slots and _is_in_records(argument.value, path):
            whole = _at(argument.value, path[:-1])
            if are_integers(whole):
                slot = Slot(name, whole, np.array(whole), Variation(), is_input=False, is_parameter=True)
                self._slots[name, ""] = slot
        return self._slots.get((name, ""))

    def _slot(self, name: str, leaf: Any, argument: Argument, is_parameter: bool) -> Slot | None:
        variation = self.registration.variation() if is_parameter else self.variation
        array = np.array(leaf) if isinstance(leaf, bool) else variation.to_numpy(leaf)
        if (
            array is None
            or array.dtype.kind not in "biufc"
            or array.dtype.itemsize > 8 << (array.dtype.kind == "c")
        ):
            return None
        is_input = argument.differentiated and array.dtype.kind in "fc"
        if isinstance(self.backend, Framework):
            is_input &= any(leaf is each for each in self.backend.originals)
        structure = argument.structure if array.ndim > 1 else None
        slot = Slot(name, leaf, array, variation, is_input, is_parameter, argument.bounds, structure)
        # One tensor in two places is one input to its framework.
        is_foreign = hasattr(leaf, "dtype") and not isinstance(leaf, np.ndarray | np.generic)
        return self._shared.setdefault(id(leaf), slot) if is_foreign else slot

    def may_overrun(self, index: int, size: int) -> bool:
        """Whether an integer that could be an index might pass an axis of this size unnoticed."""
        return not self.variation.refuses_bad_indices and not -size <= index < size

    def rng(self, *names: object) -> np.random.Generator:
        """A change draws the same numbers whatever it is tried with, so that others can be dropped."""
        return np.random.default_rng([self.given.seed, zlib.crc32(repr(names).encode())])

    def point(self, trial: Trial) -> Point | None:
        """None if one of the changes has nothing to change, or together they make the arrays too large."""
        point = Point({slot: slot.array for slot in self.slots})
        for change in sorted(trial, key=lambda each: KINDS.index(each.kind)):
            before = dict(point.arrays)
            try:
                change.apply(point)
            except (IndexError, ValueError):  # too few entries are left, or a constant lost a habit
                return None
            if change.kind == "value" and all(
                np.array_equal(before[each], point.arrays[each], True) for each in before
            ):
                return None
        given, now = (
            sum(each.size for each in arrays)
            for arrays in ([s.array for s in self.slots], point.arrays.values())
        )
        return point if now <= limits.MOST_GROWTH * max(given, limits.MOST_ENTRIES) else None

    def changed_entries(self, trial: Trial) -> str:
        """Such as `p[1] = 0`, where they are few. A trigger says only that p has a zero."""
        point, found = self.point(trial), []
        if all(each.is_described for each in trial if each.kind == "value") and any(
            each.slot for each in trial
        ):
            return ""
        for slot, array in point.arrays.items() if point else ():
            if array.ndim and array.shape == slot.array.shape and array.dtype == slot.array.dtype:
                changed = np.argwhere((array != slot.array) & (array == array))
                found += [
                    f"{slot.name}{index.tolist()} = {array[tuple(index)].item():g}"
                    for index in changed[: NAMED + 1]
                ]
        return ", ".join(found) if len(found) <= NAMED else ""

    def problem(self, point: Point) -> Problem:
        given, options = self.given, dict(point.options)
        made = {
            slot: slot.leaf if array is slot.array else slot.variation.like(array, slot.leaf)
            for slot, array in point.arrays.items()
        }
        options |= {
            name: self._remade(each, made)
            for name, (each, slots) in self._defaults.items()
            if any(made[slot] is not slot.leaf for slot in slots)
        }
        arguments = [
            replace(each, value=options.pop(each.name) if each.name in options else self._remade(each, made))
            for each in given.arguments
        ]
        arguments += [by_name(name, value) for name, value in options.items()]
        function = self._remade(Argument(name="self", value=given.function), made)
        keys = {"search": False, "shapes": None, "options": None, "expect": ExpectKeys()} | point.keys
        if keys.get("against") is given.function:
            keys["against"] = function
        elif self._has_a_twin:
            keys["against"] = self._remade(Argument(name="self", value=given.against), made)
        return replace(given, function=function, arguments=arguments, **keys)

    def _remade(self, argument: Argument, made: dict[Slot, Any]) -> Any:
        if are_integers(argument.value):
            return made[self._slots[argument.name, ""]]
        names: Iterator[str] = (argument.name + path_text(path) for path, _ in leaves(argument.value))

        def remade(leaf: Any) -> Any:
            name, variation = next(names), self.registration.variation()

            if name in self._listed:
                slot, place = self._listed[name]
                return made[slot][place]

            def part(key: str, old: Any) -> Any:
                return made[self._slots[name, key]] if (name, key) in self._slots else old

            old = variation.parameters(leaf)
            new = {key: part(key, each) for key, each in old.items()}
            is_changed = any(new[key] is not old[key] for key in old)
            return variation.with_parameters(leaf, new) if is_changed else part("", leaf)

        return map_leaves(remade, argument.value)

    def cast(self, point: Point, precision: Any) -> None:
        """Constants follow where they had the inputs' precision. A kernel keeps its others as they are."""
        for slot in self.slots:
            if slot.is_float and slot.has_dtype and slot.precision == self.precision:
                point.arrays[slot] = Arrays().cast(point.arrays[slot], precision)

    @property
    def precision(self) -> Any:
        """That of the first input array, if there is one."""
        arrays = [slot for slot in self.slots if slot.is_input and slot.has_dtype]
        return (
            min(arrays, key=lambda slot: (slot.is_parameter, not slot.array.ndim)).precision
            if arrays
            else None
        )
