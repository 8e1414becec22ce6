"""Functions and layers of torch and JAX whose derivatives are taken to be right.

A case is a function and a description of its inputs: for each, a shape and optionally a domain.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

VECTOR, MATRIX, SQUARE = (7,), (3, 5), (4, 4)
SEQUENCE, IMAGE, VOLUME = (2, 4, 6), (2, 4, 5, 5), (1, 2, 4, 4, 4)
LABELS = [1, 0, 4]


class Input(NamedTuple):
    shape: tuple[int, ...]
    domain: str = "real"

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        normal = rng.normal(size=self.shape)
        match self.domain:
            case "positive":
                return rng.uniform(0.2, 3, self.shape)
            case "above one":
                return rng.uniform(1.1, 4, self.shape)
            case "unit":
                return rng.uniform(0.05, 0.95, self.shape)
            case "definite":
                return normal @ normal.T + np.eye(len(normal))
            case "complex":
                return normal + 1j * rng.normal(size=self.shape)
        return normal


class Case(NamedTuple):
    name: str
    function: Callable[..., Any]
    inputs: tuple[Input, ...]


REAL, POSITIVE, UNIT = Input(VECTOR), Input(VECTOR, "positive"), Input(VECTOR, "unit")
ROWS, GENERAL, DEFINITE = Input(MATRIX), Input(SQUARE), Input(SQUARE, "definite")
COMPLEX = Input(VECTOR, "complex")


def _named(module: Any, names: str, *inputs: Input) -> list[Case]:
    return [Case(f"{module.__name__}.{name}", getattr(module, name), inputs) for name in names.split()]


def _written(prefix: str, inputs: tuple[Input, ...], **functions: Callable[..., Any]) -> list[Case]:
    return [Case(f"{prefix}.{name}", function, inputs) for name, function in functions.items()]


def _shared(xp: Any) -> list[Case]:
    """What both libraries spell alike."""
    linalg, prefix = xp.linalg, xp.__name__
    return [
        *_named(xp, "sin cos tan sinh cosh tanh arctan arcsinh exp exp2 expm1 abs square sinc i0", REAL),
        *_named(xp, "log log2 log10 log1p sqrt reciprocal", POSITIVE),
        *_named(xp, "arcsin arccos arctanh", UNIT),
        *_named(xp, "arccosh", Input(VECTOR, "above one")),
        *_named(xp, "arctan2 hypot logaddexp maximum minimum multiply dot outer kron", REAL, REAL),
        *_named(xp, "pow divide fmod", POSITIVE, POSITIVE),
        *_named(xp, "sum mean prod std var amax median diff trapezoid tril", ROWS),
        *_named(xp, "cov corrcoef", ROWS),
        *_named(xp, "angle", COMPLEX),
        *_named(xp.fft, "fft ifft", COMPLEX),
        *_named(xp.fft, "rfft", REAL),
        *_named(linalg, "det inv pinv qr svdvals norm", GENERAL),
        *_named(linalg, "solve matmul", DEFINITE, GENERAL),
        *_written(
            prefix,
            (ROWS,),
            cumsum=lambda x: xp.cumsum(x, 1),
            cumprod=lambda x: xp.cumprod(x, 1),
            clip=lambda x: xp.clip(x, -0.5, 0.5),
            einsum=lambda x: xp.einsum("ij,kj->ik", x, x),
            quantile=lambda x: xp.quantile(x, 0.3),
            where=lambda x: xp.where(x > 0, x, x**3),
        ),
        *_written(
            linalg.__name__,
            (DEFINITE,),
            cholesky=lambda a: linalg.cholesky((a + a.T) / 2),
            eigvalsh=lambda a: linalg.eigvalsh((a + a.T) / 2),
            eigh=lambda a: linalg.eigh((a + a.T) / 2)[1] ** 2,
            slogdet=lambda a: linalg.slogdet(a)[1],
            matrix_power=lambda a: linalg.matrix_power(a, 3),
        ),
    ]


def torch_cases() -> list[Case]:
    import torch
    from torch import nn
    from torch.nn import functional

    torch.manual_seed(0)
    labels = torch.tensor(LABELS)
    layers = {
        MATRIX: [
            nn.Linear(5, 4),
            nn.LayerNorm(5),
            nn.RMSNorm(5),
            nn.PReLU(),
            nn.Dropout(0.3),
            nn.GRUCell(5, 3),
        ],
        SEQUENCE: [
            *(nn.Conv1d(4, 3, 3), nn.BatchNorm1d(4), nn.InstanceNorm1d(4), nn.AdaptiveAvgPool1d(4)),
            *(nn.RNN(6, 3), nn.GRU(6, 3), nn.LSTM(6, 3), nn.TransformerEncoderLayer(6, 2, 8)),
        ],
        IMAGE: [
            *(nn.Conv2d(4, 2, 3), nn.ConvTranspose2d(4, 2, 2), nn.BatchNorm2d(4), nn.GroupNorm(2, 4)),
            *(nn.MaxPool2d(2), nn.AvgPool2d(2), nn.LPPool2d(2, 2), nn.LocalResponseNorm(2)),
            *(nn.Upsample(scale_factor=1.5, mode="bicubic"), nn.ReflectionPad2d(1), nn.PixelShuffle(2)),
        ],
        VOLUME: [nn.Conv3d(2, 2, 2), nn.MaxPool3d(2)],
    }
    return [
        *_shared(torch),
        *_named(torch, "erf erfc sigmoid sort", REAL),
        *_named(torch, "lgamma digamma rsqrt", POSITIVE),
        *_named(torch, "erfinv logit", UNIT),
        *_named(torch, "cdist", ROWS, ROWS),
        *_named(torch.special, "erfcx log_ndtr i1e", REAL),
        *_named(torch.linalg, "matrix_exp", GENERAL),
        *_named(functional, "relu relu6 elu selu celu gelu silu mish softplus softsign hardswish", REAL),
        *_named(functional, "leaky_relu logsigmoid tanhshrink softshrink hardtanh", REAL),
        *_named(functional, "normalize pdist", ROWS),
        *_named(functional, "mse_loss l1_loss huber_loss cosine_similarity pairwise_distance", ROWS, ROWS),
        *_named(functional, "binary_cross_entropy", UNIT, UNIT),
        *_named(functional, "scaled_dot_product_attention", *[Input(IMAGE)] * 3),
        *_written(
            "torch",
            (ROWS,),
            softmax=lambda x: x.softmax(1),
            log_softmax=lambda x: x.log_softmax(1),
            logsumexp=lambda x: x.logsumexp(1),
            logcumsumexp=lambda x: x.logcumsumexp(1),
            topk=lambda x: x.topk(2),
            cross_entropy=lambda x: functional.cross_entropy(x, labels),
        ),
        *_written(
            "torch",
            (Input(IMAGE), Input((2, 3, 3, 2), "unit")),
            grid_sample=lambda image, grid: functional.grid_sample(image, grid, align_corners=True),
        ),
        *(
            Case(f"torch.nn.{type(layer).__name__}", layer, (Input(shape),))
            for shape, group in layers.items()
            for layer in group
        ),
    ]


def jax_cases() -> list[Case]:
    import jax
    import jax.numpy as jnp
    from jax import nn
    from jax.scipy import linalg, special

    return [
        *_shared(jnp),
        *_named(jnp, "sort cbrt gradient", REAL),
        *_named(jnp, "convolve polyval", REAL, REAL),
        *_named(nn, "relu relu6 elu selu celu gelu silu mish softplus soft_sign sigmoid log_sigmoid", REAL),
        *_named(nn, "leaky_relu hard_tanh hard_swish squareplus", REAL),
        *_named(nn, "softmax log_softmax logsumexp standardize", ROWS),
        *_named(nn, "glu", GENERAL),
        *_named(nn, "dot_product_attention", *[Input((1, 3, 2, 4))] * 3),
        *_named(special, "erf log_ndtr", REAL),
        *_named(special, "gammaln digamma", POSITIVE),
        *_named(special, "erfinv logit", UNIT),
        *_named(linalg, "expm", GENERAL),
        *_written(
            "jax.lax", (REAL,), scan=lambda x: jax.lax.scan(lambda c, y: (jnp.tanh(c + y), c), x[0], x)
        ),
    ]
