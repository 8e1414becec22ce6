"""Triton kernels with hand-written backward passes, each with the slips that such code gets.

`slip` names a planted fault, or is empty. Every kernel computes in float32 and stores in its input's type.
"""

import torch
import triton
import triton.language as tl
from torch.autograd.function import once_differentiable


@triton.jit
def _norm_forward(x_at, w_at, y_at, stats_at, n, centred: tl.constexpr, width: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, width)
    inside = columns < n
    x = tl.load(x_at + row * n + columns, inside, 0).to(tl.float32)
    mean = tl.sum(x) / n * centred
    x = tl.where(inside, x - mean, 0)
    scale = 1 / tl.sqrt(tl.sum(x * x) / n + 1e-5)
    tl.store(stats_at + 2 * row, mean)
    tl.store(stats_at + 2 * row + 1, scale)
    tl.store(y_at + row * n + columns, x * scale * tl.load(w_at + columns, inside, 0), inside)


@triton.jit
def _norm_backward(
    x_at,
    w_at,
    dy_at,
    stats_at,
    dx_at,
    dw_at,
    n,
    centred: tl.constexpr,
    width: tl.constexpr,
    slip: tl.constexpr,
):
    row, columns = tl.program_id(0), tl.arange(0, width)
    inside = columns < n
    x = tl.load(x_at + row * n + columns, inside, 0).to(tl.float32)
    dy = tl.load(dy_at + row * n + columns, inside, 0).to(tl.float32)
    scale = tl.load(stats_at + 2 * row + 1)
    unit = tl.where(inside, (x - tl.load(stats_at + 2 * row)) * scale, 0)
    pulled = dy * tl.load(w_at + columns, inside, 0)
    count = width if slip == "padded width" else n
    along = tl.sum(pulled * unit) / count
    mean = tl.sum(pulled) / count * (centred and slip != "no mean")
    tl.store(dx_at + row * n + columns, scale * (pulled - mean - unit * along), inside)
    if slip == "race":
        tl.store(dw_at + columns, tl.load(dw_at + columns, inside, 0) + dy * unit, inside)
    elif slip == "last row":
        tl.atomic_add(dw_at + columns, dy * unit, inside & (row + 1 < tl.num_programs(0)))
    else:
        tl.atomic_add(dw_at + columns, dy * unit, inside)


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, centred, slip):
        x, w, n = x.contiguous(), w.contiguous(), x.shape[-1]
        y, stats = torch.empty_like(x), x.new_empty((x.numel() // n, 2), dtype=torch.float32)
        _norm_forward[(len(stats),)](x, w, y, stats, n, centred, triton.next_power_of_2(n))
        ctx.save_for_backward(x, w, stats)
        ctx.centred, ctx.slip = centred, slip
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        x, w, stats = ctx.saved_tensors
        dy, n = dy if ctx.slip == "strides" else dy.contiguous(), len(w)
        dx, dw = torch.empty_like(x), torch.zeros_like(w, dtype=torch.float32)
        _norm_backward[(len(stats),)](
            x, w, dy, stats, dx, dw, n, ctx.centred, triton.next_power_of_2(n), ctx.slip
        )
        return dx, dw.to(w.dtype), None, None


@triton.jit
def _swiglu(a_at, b_at, dy_at, out_at, db_at, n, backward: tl.constexpr, slip: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    inside = at < n
    a, b = tl.load(a_at + at, inside, 0).to(tl.float32), tl.load(b_at + at, inside, 0).to(tl.float32)
    gate = tl.sigmoid(a)
    if backward:
        dy = tl.load(dy_at + at, inside, 0).to(tl.float32)
        rest = 1 - gate * gate if slip == "slope of tanh" else 1 - gate
        tl.store(out_at + at, dy * b * gate * (1 + a * rest), inside)
        tl.store(db_at + at, dy * a * gate, inside)
    else:
        tl.store(out_at + at, a * gate * b, inside)


class Swiglu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b, slip):
        a, b, ctx.slip = a.contiguous(), b.contiguous(), slip
        y = torch.empty_like(a)
        _swiglu[(triton.cdiv(a.numel(), 1024),)](a, b, y, y, y, a.numel(), False, "")
        ctx.save_for_backward(a, b)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        (a, b), dy = ctx.saved_tensors, dy.contiguous()
        da = dy if ctx.slip == "overwrites the cotangent" else torch.zeros_like(a)
        db = torch.zeros_like(b)
        tiles = a.numel() // 1024 if ctx.slip == "whole tiles" else triton.cdiv(a.numel(), 1024)
        _swiglu[(tiles,)](a, b, dy, da, db, a.numel(), True, ctx.slip)
        return da, db, None


@triton.jit
def _cross_entropy(x_at, labels_at, loss_at, dx_at, n, width: tl.constexpr, slip: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, width)
    inside, label = columns < n, tl.load(labels_at + row)
    x = tl.load(x_at + row * n + columns, inside, -float("inf")).to(tl.float32)
    top = tl.max(x)
    lse = top + tl.log(tl.sum(tl.exp(x - top)))
    tl.store(loss_at + row, tl.where(label >= 0, lse - tl.sum(tl.where(columns == label, x, 0)), 0))
    dx = tl.exp(x - lse) - tl.where(columns == label, 1.0, 0.0)
    if slip != "ignored rows":
        dx = tl.where(label >= 0, dx, 0)
    tl.store(dx_at + row * n + columns, dx, inside)


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, labels, slip):
        x, labels, (rows, n) = x.contiguous(), labels.contiguous(), x.shape
        loss, dx = x.new_empty(rows, dtype=torch.float32), torch.empty_like(x)
        _cross_entropy[(rows,)](x, labels, loss, dx, n, triton.next_power_of_2(n), slip)
        ctx.save_for_backward(dx)
        ctx.slip = slip
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx, seed):
        (dx,) = ctx.saved_tensors
        return (dx * (seed[0] if ctx.slip == "one cotangent" else seed[:, None])).to(dx.dtype), None, None


@triton.jit
def _tile(at, rows, n, d: tl.constexpr):
    return tl.load(at + rows[:, None] * d + tl.arange(0, d)[None, :], rows[:, None] < n, 0)


@triton.jit
def _attention_forward(q_at, k_at, v_at, o_at, lse_at, n, scale, d: tl.constexpr):
    rows, head = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * n
    q = _tile(q_at + head * d, rows, n, d)
    top, total = tl.full([32], -float("inf"), tl.float32), tl.zeros([32], tl.float32)
    o = tl.zeros([32, d], tl.float32)
    for start in range(0, n, 32):
        keys = start + tl.arange(0, 32)
        k, v = _tile(k_at + head * d, keys, n, d), _tile(v_at + head * d, keys, n, d)
        s = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
        s = tl.where(keys[None, :] <= rows[:, None], s, -float("inf"))
        higher = tl.maximum(top, tl.max(s, 1))
        p, kept = tl.exp(s - higher[:, None]), tl.exp(top - higher)
        o = o * kept[:, None] + tl.dot(p.to(v.dtype), v, input_precision="ieee")
        top, total = higher, total * kept + tl.sum(p, 1)
    tl.store(lse_at + head + rows, top + tl.log(total), rows < n)
    tl.store(
        o_at + (head + rows[:, None]) * d + tl.arange(0, d)[None, :], o / total[:, None], rows[:, None] < n
    )


@triton.jit
def _attention_backward(
    q_at,
    k_at,
    v_at,
    do_at,
    lse_at,
    delta_at,
    dq_at,
    dk_at,
    dv_at,
    n,
    scale,
    d: tl.constexpr,
    slip: tl.constexpr,
):
    keys, head = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * n
    k, v = _tile(k_at + head * d, keys, n, d), _tile(v_at + head * d, keys, n, d)
    dk, dv, channels = tl.zeros([32, d], tl.float32), tl.zeros([32, d], tl.float32), tl.arange(0, d)[None, :]
    products: tl.constexpr = "tf32" if slip == "TF32" else "ieee"
    end = n // 32 * 32 if slip == "whole tiles" else n
    for start in range(0, end, 32):
        rows = start + tl.arange(0, 32)
        q, do = _tile(q_at + head * d, rows, n, d), _tile(do_at + head * d, rows, n, d)
        lse, delta = tl.load(lse_at + head + rows, rows < n, 0), tl.load(delta_at + head + rows, rows < n, 0)
        if slip == "coarse logsumexp":
            lse = lse.to(tl.bfloat16).to(tl.float32)
        s = tl.dot(q, tl.trans(k), input_precision=products) * scale
        seen = keys[None, :] + (slip == "no diagonal") <= rows[:, None]
        p = tl.where(seen & (rows[:, None] < n), tl.exp(s - lse[:, None]), 0)
        dp = tl.dot(do, tl.trans(v), input_precision=products)
        ds = (p * (dp - delta[:, None]) * scale).to(q.dtype)
        dv += tl.dot(tl.trans(p.to(do.dtype)), do, input_precision=products)
        dk += tl.dot(tl.trans(ds), q, input_precision=products)
        dq = tl.dot(ds, k, input_precision=products)
        tl.atomic_add(dq_at + (head + rows[:, None]) * d + channels, dq, rows[:, None] < n)
    if slip == "factor":
        dk *= 1.03
    tl.store(dk_at + (head + keys[:, None]) * d + channels, dk, keys[:, None] < n)
    tl.store(dv_at + (head + keys[:, None]) * d + channels, dv, keys[:, None] < n)


class CausalAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, slip):
        q, k, v, (*_, n, d) = q.contiguous(), k.contiguous(), v.contiguous(), q.shape
        o, lse = torch.empty_like(q), q.new_empty(q.shape[:-1], dtype=torch.float32)
        ctx.grid, ctx.slip = (triton.cdiv(n, 32), lse.numel() // n), slip
        _attention_forward[ctx.grid](q, k, v, o, lse, n, d**-0.5, d)
        ctx.save_for_backward(q, k, v, o, lse)
        return o

    @staticmethod
    @once_differentiable
    def backward(ctx, do):
        (q, k, v, o, lse), do = ctx.saved_tensors, do.contiguous()
        *_, n, d = q.shape
        delta = (o.float() * do.float()).sum(-1)
        dq, dk, dv = torch.zeros_like(q, dtype=torch.float32), torch.empty_like(k), torch.empty_like(v)
        _attention_backward[ctx.grid](q, k, v, do, lse, delta, dq, dk, dv, n, d**-0.5, d, ctx.slip)
        return dq.to(q.dtype), dk, dv, None
