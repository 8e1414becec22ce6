import numpy as np
import torch
from torch import Tensor

from adcheck.backends.arrays import Arrays
from adcheck.backends.pytorch import tensors
from adcheck.precision import Precision


class Tensors(Arrays):
    xp = torch

    def precision(self, array: Tensor) -> Precision:
        return str(array.dtype.to_real()).removeprefix("torch.")  # type: ignore[return-value]

    def cast(self, array: Tensor, precision: Precision) -> Tensor:
        return tensors.in_precision(array, getattr(torch, precision))

    def random(self, like: Tensor, seed: int) -> Tensor:
        generator = torch.Generator(like.device).manual_seed(seed)
        return torch.empty(like.shape, dtype=torch.float32, device=like.device).uniform_(
            -1, 1, generator=generator
        )

    def on_host(self, array: Tensor) -> np.ndarray:
        return array.numpy(force=True)
