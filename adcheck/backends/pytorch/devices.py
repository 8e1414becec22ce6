"""What a GPU adds: reduced precision inside float32, and random generators of its own."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Sequence

import torch

from adcheck.problem import InvalidProblem

_CUDNN_FLAGS = dict.fromkeys(inspect.signature(torch.backends.cudnn.flags).parameters)


def device_named(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InvalidProblem(f"torch cannot use `device: {name}` here: {cause}") from None


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """TF32 keeps 10 bits of a float32 product, and is on by default for convolutions."""
    backends = torch.backends
    with contextlib.ExitStack() as stack:
        try:
            products, convolutions = torch.get_float32_matmul_precision(), backends.cudnn.allow_tf32
        except RuntimeError:
            # torch refuses the older settings to a program that has used the newer ones.
            for each in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
                stack.callback(setattr, each, "fp32_precision", each.fp32_precision)
                each.fp32_precision = "ieee"
        else:
            if products != "highest":
                stack.callback(torch.set_float32_matmul_precision, products)
                torch.set_float32_matmul_precision("highest")
            if convolutions:
                # torch's own test tools forbid setting it directly. None leaves a flag as it is.
                stack.enter_context(backends.cudnn.flags(**_CUDNN_FLAGS | {"allow_tf32": False}))
        yield


class Generators:
    """Those of the CPU, of the inputs' devices and of every CUDA device, where the function may move data."""

    def __init__(self, accelerators: Sequence[torch.device]) -> None:
        self._has_cuda = torch.cuda.is_available()
        self._others = [(torch.get_device_module(each), each) for each in accelerators if each.type != "cuda"]

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self._has_cuda:
            torch.cuda.manual_seed_all(seed)  # it waits until CUDA is first used
        for module, device in self._others:
            module.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)

    def states(self) -> list[torch.Tensor]:
        on_cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return [torch.get_rng_state(), *on_cuda, *(module.get_rng_state(at) for module, at in self._others)]

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        restorers = [functools.partial(torch.set_rng_state, torch.get_rng_state())]
        for module, device in self._others:
            restorers.append(functools.partial(module.set_rng_state, module.get_rng_state(device), device))
        if torch.cuda.is_initialized():
            restorers.append(functools.partial(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all()))
        elif self._has_cuda:
            # Reading its state would start it. It has drawn nothing, and `torch.manual_seed` gave it this.
            restorers.append(functools.partial(torch.cuda.manual_seed_all, torch.initial_seed()))
        try:
            yield
        finally:
            for restore in restorers:
                restore()
