"""What a torch function depends on besides its arguments. Each call, and the user, finds it unchanged."""

import contextlib
import inspect
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from adcheck.backends.framework import Wide
from adcheck.backends.pytorch.devices import Generators, without_tf32
from adcheck.backends.pytorch.rehearsal import Rehearsal
from adcheck.backends.pytorch.widening import Widening
from adcheck.precision import Precision


@contextlib.contextmanager
def default_dtype(dtype: torch.dtype | None) -> Iterator[None]:
    previous = torch.get_default_dtype()
    try:
        torch.set_default_dtype(dtype or previous)
        yield
    finally:
        torch.set_default_dtype(previous)


def _unseen_by_hooks(function: Any) -> list[Module]:
    """A method such as `model.forward` runs no hook, and compiled code cannot run ours."""
    reached = [getattr(function, "__self__", None)]
    if inspect.isfunction(wrapped := getattr(function, "__wrapped__", None)):
        names = inspect.getclosurevars(wrapped)
        reached += [*names.nonlocals.values(), *names.globals.values()]
    return [each for each in reached if isinstance(each, Module)]


class Surroundings:
    """The random state, the grad mode, and the modules that the function reaches by itself.

    Those, as in `lambda x: model(x)`, cannot be copied. Each call gets stand-ins for their buffers instead,
    or a batch norm would learn from the checker's steps.
    """

    def __init__(
        self,
        function: Any,
        seed: int,
        accelerators: Sequence[torch.device],
        renew: Callable[[Tensor, Wide], Tensor],
        own: torch.dtype,
    ) -> None:
        self.copies: weakref.WeakSet[Module] = weakref.WeakSet()  # adcheck's own, which need no protection
        self.seed, self._renew = seed, renew
        self.generators, self._own = Generators(accelerators), own
        self.casts_inside: dict[Wide, bool] = {}
        self._captured = dict.fromkeys(
            each for module in _unseen_by_hooks(function) for each in module.modules()
        )
        self.has_custom_backward = False
        self._rehearsal: Rehearsal | None = Rehearsal()
        self._backward_runs = itertools.count(1)
        self._thread: int | None = None  # while a session is open
        self._wide: Wide = None
        self._replaced: list[tuple[dict[str, Tensor], str, Tensor]] | None = None  # during a call

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """What need not be set up again for each call."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.generators.restored())
            stack.enter_context(without_tf32())
            if torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            # On a GPU, a backward would run in another thread, where it cannot be watched or interrupted.
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
            stack.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(self._notice))
            stack.callback(setattr, self, "_thread", self._thread)
            self._thread = threading.get_ident()
            yield

    @contextlib.contextmanager
    def call(self, wide: Wide, backward: bool) -> Iterator[None]:
        if self._thread is None:
            with self.session(), self.call(wide, backward):
                yield
            return
        # A backward gets other numbers in each run, so that one which draws any is seen to vary.
        self.generators.seed(self.seed + (next(self._backward_runs) << 20 if backward else 0))
        outer = self._wide, self._replaced
        self._wide, self._replaced = wide, []
        try:
            for module in self._captured:
                self._protect(module)
            if wide:
                with self._widened(wide, backward):
                    yield
            else:
                yield
        finally:
            for store, name, tensor in reversed(self._replaced):
                store[name] = tensor
            self._wide, self._replaced = outer

    @property
    def is_wide(self) -> bool:
        return bool(self._wide)

    @property
    def widens_backward(self) -> bool:
        return self.is_wide and self.has_custom_backward

    @contextlib.contextmanager
    def _widened(self, wide: Precision, backward: bool) -> Iterator[None]:
        """The mode slows every operation, so it is dropped for a function that it does nothing for."""
        mode = Widening(getattr(torch, wide), self._own)
        is_needed = self.casts_inside.get(wide, True) or (backward and self.widens_backward)
        default = torch.float64 if wide == "float64" else None
        with default_dtype(default), mode if is_needed else contextlib.nullcontext():
            yield
        self.casts_inside.setdefault(wide, mode.has_acted)

    def rehearsing(self, call: Callable[[], Any]) -> Any:
        """The mode slows every operation, so it is dropped for a function that it does nothing for."""
        if not (self._rehearsal and torch.cuda.is_initialized()):
            return call()
        with self._rehearsal:
            returned = call()
        self._rehearsal = self._rehearsal if self._rehearsal.has_acted else None
        return returned

    def has_drawn(self) -> bool:
        """Whether the call that is running has drawn random numbers. It ends that call's draws."""
        drawn = self.generators.states()
        self.generators.seed(self.seed)
        return not all(map(torch.equal, drawn, self.generators.states()))

    def _notice(self, module: Module, _: Any) -> None:
        if torch.compiler.is_compiling() or module in self.copies or module in self._captured:
            return
        if self._replaced is not None and threading.get_ident() == self._thread:
            for each in module.modules():
                if each not in self.copies and each not in self._captured:
                    self._captured[each] = None
                    self._protect(each)

    def _protect(self, module: Module) -> None:
        assert self._replaced is not None
        for store in (module._buffers, module._parameters) if self._wide else (module._buffers,):
            for name, tensor in list(store.items()):
                if tensor is not None:
                    self._replaced.append((store, name, tensor))
                    store[name] = self._renew(tensor, self._wide)
