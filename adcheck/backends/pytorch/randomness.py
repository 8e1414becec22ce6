"""The same random numbers in every call, without disturbing the user's."""

import contextlib
from collections.abc import Iterable, Iterator

import torch


@contextlib.contextmanager
def seeded(seed: int, accelerators: Iterable[torch.device]) -> Iterator[None]:
    generator = torch.default_generator
    state = generator.get_state()
    others = [(torch.get_device_module(device), device) for device in accelerators]
    states = [module.get_rng_state(device) for module, device in others]
    try:
        generator.manual_seed(seed)
        for module, device in others:
            module.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield
    finally:
        generator.set_state(state)
        for (module, device), old in zip(others, states, strict=True):
            module.set_rng_state(old, device)
