"""Kernels that need a GPU, with their plain implementations: Triton's, torch's own and JAX's own."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton_kernels import CausalAttention, CrossEntropy, Norm, Swiglu

HALF = ("float16", "bfloat16")
ALL = ("float32", *HALF)


@dataclass
class Case:
    name: str
    kernel: Callable[..., Any]  # one with slips takes `slip` too
    plain: Callable[..., Any]
    inputs: Callable[..., list[Any]]  # from `normal(*shape)`, and a length
    slips: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with the precisions that show each
    precisions: tuple[str, ...] = ALL
    is_jax: bool = False


def rms_norm(x, w):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype) * w


def layer_norm(x, w):
    wide = x.float()
    return rms_norm(wide - wide.mean(-1, keepdim=True), w).to(x.dtype)


def attention(q, k, v):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    is_later = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
    return scores.masked_fill(is_later, -torch.inf).softmax(-1) @ v


def cross_entropy(x, labels):
    return F.cross_entropy(x.float(), labels, reduction="none")


def swiglu(a, b):
    return F.silu(a) * b


def mlp(x, w, b):
    return F.gelu(F.linear(x, w, b))


def convolution(x, w):
    return F.conv2d(x, w, padding=1)


def fused_attention(backend):
    def kernel(q, k, v):
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    return kernel


def rows(normal, n):
    return [normal(4 * n, 1000), 1 + normal(1000) / 4]


def offset_rows(normal, n):
    return [8 + normal(4 * n, 1000), 1 + normal(1000) / 4]


def gated(normal, n):
    return [2 * normal(4 * n, 1000), normal(4 * n, 1000)]


def heads(normal, n, size=1):
    return [size * normal(2, 4, n, 64), size * normal(2, 4, n, 64), normal(2, 4, n, 64)]


def sharp_heads(normal, n):
    return heads(normal, n, size=3)


def scores(normal, n):
    x = 3 * normal(n, 5000)
    labels = (x + 3 * normal(n, 5000)).argmax(-1)
    return [x, labels.where(labels % 7 > 0, -100)]


def _always(*slips):
    return dict.fromkeys(slips, ALL)


def _layer_norm(x, w, slip=""):
    return Norm.apply(x, w, True, slip)


def _attention(q, k, v, slip=""):
    return CausalAttention.apply(q, k, v, slip)


_OF_NORMS = _always("last row", "race", "strides") | {"padded width": ("float32", "float16")}
_OF_ATTENTION = _always("whole tiles", "no diagonal", "factor")
_OF_ATTENTION |= {"TF32": ("float32",), "coarse logsumexp": ("float32", "float16")}

CASES = [
    Case("Triton RMS norm", lambda x, w, slip="": Norm.apply(x, w, False, slip), rms_norm, rows, _OF_NORMS),
    Case("Triton layer norm", _layer_norm, layer_norm, rows, _OF_NORMS | _always("no mean")),
    Case("Triton layer norm, offset", _layer_norm, layer_norm, offset_rows, _always("no mean", "last row")),
    Case(
        "Triton SwiGLU",
        lambda a, b, slip="": Swiglu.apply(a, b, slip),
        swiglu,
        gated,
        _always("slope of tanh", "whole tiles", "overwrites the cotangent"),
    ),
    Case(
        "Triton cross entropy",
        lambda x, labels, slip="": CrossEntropy.apply(x, labels, slip),
        cross_entropy,
        scores,
        _always("ignored rows", "one cotangent"),
    ),
    Case("Triton attention", _attention, attention, heads, _OF_ATTENTION),
    Case("Triton attention, sharp", _attention, attention, sharp_heads, _OF_ATTENTION),
    *(
        Case(f"{name} attention{kind}", fused_attention(backend), attention, inputs, precisions=precisions)
        for name, backend, precisions in (
            ("flash", SDPBackend.FLASH_ATTENTION, HALF),
            ("efficient", SDPBackend.EFFICIENT_ATTENTION, ALL),
            ("cuDNN", SDPBackend.CUDNN_ATTENTION, HALF),
        )
        for kind, inputs in (("", heads), (", sharp", sharp_heads))
    ),
    Case("torch layer norm", lambda x, w: F.layer_norm(x, w.shape, w), layer_norm, offset_rows),
    Case("torch RMS norm", lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), rms_norm, rows),
    Case("compiled layer norm", torch.compile(layer_norm), layer_norm, rows),
    Case("compiled cross entropy", torch.compile(cross_entropy), cross_entropy, scores),
    Case(
        "cuBLAS layer", mlp, mlp, lambda normal, n: [normal(4 * n, 512), normal(384, 512) / 20, normal(384)]
    ),
    Case(
        "cuDNN convolution",
        convolution,
        convolution,
        lambda normal, n: [normal(4, 32, n // 2, 28), normal(48, 32, 3, 3) / 17],
    ),
]


def jax_cases():
    import jax
    from jax.experimental.pallas.ops.gpu import layer_norm, rms_norm

    def plain_norm(centred, x, w, b):
        wide = x.astype(jax.numpy.promote_types(x.dtype, "float32"))
        wide = wide - centred * wide.mean(-1, keepdims=True)
        return (wide * jax.lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-5) * w + b).astype(x.dtype)

    def plain_attention(q, k, v):
        scores = jax.numpy.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
        p = jax.nn.softmax(scores, where=jax.numpy.tri(q.shape[1], dtype=bool))
        return jax.numpy.einsum("bhqk,bkhd->bqhd", p, v)

    def cudnn_attention(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation="cudnn")

    def batches(normal, n):
        return [normal(2, n, 1000), 1 + normal(1000) / 4, normal(1000)]

    def sequences(normal, n):
        return [normal(2, n, 4, 64) for _ in "qkv"]

    case = functools.partial(Case, is_jax=True)
    return [
        case("Pallas layer norm", layer_norm.layer_norm, functools.partial(plain_norm, True), batches),
        case("Pallas RMS norm", rms_norm.rms_norm, functools.partial(plain_norm, False), batches),
        case("JAX cuDNN attention", cudnn_attention, plain_attention, sequences, precisions=HALF),
    ]
