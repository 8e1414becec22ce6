"""How each kind of array is put back after a trial, wholly or not at all."""

import array
import copy
import gc
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

Restorer = Callable[[], None]


def is_mapped(value: Any) -> bool:
    """Whether a write to it reaches a file."""
    while isinstance(value, np.ndarray | memoryview):
        value = value.base if isinstance(value, np.ndarray) else value.obj
    return isinstance(value, mmap.mmap)


def of_ndarray(value: np.ndarray) -> Restorer:
    plain = np.ndarray.view(value, np.ndarray)
    saved = plain.copy() if plain.dtype.hasobject else None
    numbers = b"" if plain.dtype.hasobject else plain.tobytes()

    def restore() -> None:
        if value.shape != plain.shape:
            value.shape = plain.shape
        if saved is not None:
            plain[...] = saved
        elif plain.tobytes() != numbers:
            plain[...] = np.frombuffer(numbers, plain.dtype).reshape(plain.shape)

    return restore


def of_tensor(tensor: Any) -> Restorer:
    # Through `data`, so that the user's graph does not count it as a write.
    data, saved = tensor.data, tensor.detach().clone()

    def restore() -> None:
        if (tensor.shape, tensor.stride(), tensor.data_ptr()) != (data.shape, data.stride(), data.data_ptr()):
            tensor.data = data
        if not data.equal(saved):
            data.copy_(saved)

    return restore


def of_sparse_tensor(tensor: Any) -> Restorer:
    saved, version = tensor.detach().clone(), tensor._version

    def restore() -> None:
        nonlocal version
        if tensor._version != version:
            if tensor.is_sparse:
                tensor.data = saved.clone()
            else:
                tensor.resize_as_sparse_(saved).copy_(saved)
            version = tensor._version

    return restore


def of_buffer(value: Any) -> Restorer | None:
    """None unless it shows all its bytes, as `bytearray` and the arrays of `array` and `ctypes` do."""
    if isinstance(value, bytearray | array.array):  # a view would keep these from growing
        saved: Any = value[:]
        return lambda: None if bytes(value) == bytes(saved) else value.__setitem__(slice(None), saved)
    try:
        view = memoryview(value)
        if view.readonly:
            return lambda: None
        return None if is_mapped(view) else of_ndarray(np.asarray(view))
    except (TypeError, ValueError):
        return None


def insides_of(holder: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its attributes and its slots."""
    state: Any = object.__getstate__(holder)
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    return dict(attributes or {}), dict(slots or {})


def fill(holder: Any, attributes: dict[str, Any], slots: dict[str, Any]) -> None:
    own = getattr(holder, "__dict__", {})
    own.clear()
    own.update(attributes)
    for name, value in slots.items():
        object.__setattr__(holder, name, value)


class Loan:
    """Gives a library's table or matrix a copy of its insides for each trial, and its own back at the end.

    Some of them are compiled, and could not be put back. The `arrays` among them are not copied, since the
    user may hold views of them. They are put back like any other.
    """

    def __init__(self, holder: Any) -> None:
        self.holder = holder
        self._own = insides_of(holder)
        self._shared = [holder]
        if not (memo := self._copied(self._own)):
            # Where the entries can be copied, the rest is bookkeeping, as in a pandas index.
            insides = [each for part in self._own for each in part.values()]
            entries = (each for each in insides if getattr(each, "shape", None) == holder.shape)
            if not any(map(self._copied, entries)):
                raise TypeError("its entries cannot be copied")
            self._shared += [each for each in insides if not self._copied(each)]
            memo = self._copied(self._own)
        parts = (
            *memo.get(id(memo), ()),
            *gc.get_referents(holder),
        )  # a compiled base class has no attributes
        self.arrays = list({id(each): each for each in parts if isinstance(each, np.ndarray)}.values())

    def _copied(self, value: Any) -> dict[int, Any]:
        """The memo of a deep copy, which is empty if none can be made."""
        memo = {id(each): each for each in self._shared}
        try:
            copy.deepcopy(value, memo)
        except Exception:
            return {}
        return memo

    def renew(self) -> None:
        fill(self.holder, *copy.deepcopy(self._own, self._kept()))

    def renew_with(self, old: np.ndarray, new: np.ndarray) -> None:
        fill(self.holder, *copy.deepcopy(self._own, self._kept() | {id(old): new}))

    def imitate(self, twin: Any) -> None:
        """Until it is renewed, it has the entries of another of its class."""
        fill(self.holder, *copy.deepcopy(insides_of(twin), self._kept()))

    def _kept(self) -> dict[int, Any]:
        return {id(each): each for each in (*self._shared, *self.arrays)}

    def end(self) -> None:
        fill(self.holder, *self._own)
