"""Running modules on other tensors, and leaving the user's as they were."""

import contextlib
import copy
import functools
import threading
import types
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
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


class CapturedModules:
    """The modules that the function reaches by itself, as `lambda x: model(x)` does. They cannot be copied.

    Each call gets stand-ins for their buffers, or a batch norm would learn from the checker's steps.
    """

    def __init__(self, function: Any) -> None:
        owner = getattr(function, "__self__", None)
        self._modules = dict.fromkeys(owner.modules()) if isinstance(owner, Module) else {}

    @contextlib.contextmanager
    def protected(
        self, renew: Callable[[Tensor], Tensor], parameters_too: bool, copies: Collection[Module]
    ) -> Iterator[None]:
        """`copies` need no protection. It is read as modules run, so it may grow inside the block."""
        replaced: list[tuple[Any, str, Tensor]] = []
        thread = threading.get_ident()

        def protect(module: Module) -> None:
            for store in (module._buffers, module._parameters) if parameters_too else (module._buffers,):
                for name, tensor in list(store.items()):
                    if tensor is not None:
                        replaced.append((store, name, tensor))
                        store[name] = renew(tensor)

        def notice(module: Module, _: Any) -> None:
            if module not in copies and module not in self._modules and threading.get_ident() == thread:
                for each in module.modules():
                    if each not in copies and each not in self._modules:
                        self._modules[each] = None
                        protect(each)

        hook = torch.nn.modules.module.register_module_forward_pre_hook(notice)
        try:
            for module in self._modules:
                protect(module)
            yield
        finally:
            hook.remove()
            for store, name, tensor in reversed(replaced):
                store[name] = tensor
