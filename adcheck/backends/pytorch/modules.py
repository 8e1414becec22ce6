"""Copies of a module that hold other tensors."""

import copy
import functools
import types
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from adcheck_engine.structures import cell_contents, map_leaves

_ATOMS = frozenset({bool, int, float, str, type(None)})
_CONTAINERS = frozenset({dict, OrderedDict, list, set})


def copy_module(module: Module, twins: dict[int, Any], renew: Callable[[Tensor], Tensor]) -> Module:
    """A copy whose tensors come from `twins`, by id, or else from `renew`. What is copied joins `twins`.

    `deepcopy` is too slow for every call, and would leave a stored lambda pointing at the original.
    """
    return _Copier(twins, renew).twin(module)


class _Copier:
    def __init__(self, twins: dict[int, Any], renew: Callable[[Tensor], Tensor]) -> None:
        self.twins, self.renew = twins, renew

    def twin(self, leaf: Any) -> Any:
        if id(leaf) in self.twins:
            return self.twins[id(leaf)]
        if isinstance(leaf, Tensor):
            return self.twins.setdefault(id(leaf), self.renew(leaf))
        if isinstance(leaf, Module):
            return self._scripted(leaf) if isinstance(leaf, torch.jit.ScriptModule) else self._module(leaf)
        if type(leaf) is types.MethodType and isinstance(leaf.__self__, Module):
            return types.MethodType(leaf.__func__, self.twin(leaf.__self__))
        if type(leaf) is functools.partial:
            function, arguments, keywords = map_leaves(self.twin, (leaf.func, leaf.args, leaf.keywords))
            return functools.partial(function, *arguments, **keywords)
        if type(leaf) is types.FunctionType and leaf.__closure__:
            return self._closure(leaf, leaf.__closure__)
        return leaf

    def _module(self, module: Module) -> Module:
        twin = self.twins[id(module)] = object.__new__(type(module))
        state = vars(twin)
        for name, value in vars(module).items():
            kind = type(value)
            if kind in _ATOMS:
                state[name] = value
            elif kind in _CONTAINERS and not value:
                state[name] = kind()
            elif name in ("_parameters", "_buffers", "_modules"):
                state[name] = {key: self.twin(item) for key, item in value.items()}
            else:
                state[name] = map_leaves(self.twin, value.copy() if kind in _CONTAINERS else value)
        # What `torch.compile` made is bound to the original.
        if state.get("_compiled_call_impl"):
            twin._compiled_call_impl = None
        if "_orig_mod" in state["_modules"]:
            twin._initialize()
        return twin

    def _scripted(self, module: Module) -> Module:
        """Its tensors are kept in compiled code."""
        twin = self.twins[id(module)] = copy.deepcopy(module)
        for old, new in zip(module.modules(), twin.modules(), strict=True):
            for store in ("_parameters", "_buffers"):
                for name, tensor in getattr(old, store).items():
                    getattr(new, store)[name] = self.twin(tensor)
        return twin

    def _closure(self, function: types.FunctionType, cells: tuple[types.CellType, ...]) -> types.FunctionType:
        def cell_twin(cell: types.CellType) -> types.CellType:
            old = cell_contents(cell)
            return types.CellType(self.twin(old)) if isinstance(old, Module | Tensor) else cell

        twin = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, tuple(map(cell_twin, cells))
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        return functools.update_wrapper(twin, function)  # type: ignore[return-value]
