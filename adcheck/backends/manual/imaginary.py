"""Complex numbers where the derivative is real, as after an FFT whose `.real` was forgotten."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends.base import Backend, Derivative, Leaves
from adcheck.backends.manual.calls import exact_copy
from adcheck.backends.manual.margins import SAFETY, Margin, generic
from adcheck.backends.manual.reading import arrays_of
from adcheck.leaves import is_subclassed, with_numbers
from adcheck.options import SECOND_ORDER
from adcheck.problem import Argument
from adcheck_engine import InvalidTangentError
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import leaves, map_leaves, path_name

_NUDGES = ((3, 7, 13), (-2, -5, -11))  # on each side, since the other may lie across a jump
_MOST_UNIT_SEEDS, _MIXED_SEEDS = 32, 4
# An entry of these may be complex if its input or its output is. The others give a real leaf real numbers.
_MATRICES = ("derivative", "jacobian")


class Claim(NamedTuple):
    """One hand-written derivative at one point, whose products keep their imaginary parts."""

    key: str
    values: Sequence[Any]
    output: Any
    linearize: Callable[[Sequence[Any]], Derivative]

    def ends(self, product: str) -> tuple[Any, Any]:
        """What the product's seeds are like, and what its results are like."""
        return (self.output, self.values) if product == "pull" else (self.values, self.output)


class RealParts:
    """Hands the checker real numbers, once it has seen that the rest is negligible."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # The point that is checked. A step from it may leave the domain, where any number may be complex.
        self._points: dict[str, Sequence[Any]] = {}
        self._cleared: set[tuple[str, str]] = set()

    def of(self, claim: Claim) -> Derivative:
        self._points.setdefault(claim.key, claim.values)
        found = claim.linearize(claim.values)
        pull, push = found.pull, found.push
        return Derivative(
            pull and (lambda seeds: self._real(claim, "pull", pull(seeds))),
            push and (lambda seeds: self._real(claim, "push", push(seeds))),
            *found[2:],
        )

    def _real(self, claim: Claim, product: str, parts: Leaves) -> Leaves:
        if not any(map(_is_complex, parts)):
            return parts
        likes = arrays_of(claim.ends(product)[1])
        are_strays = [_is_complex(part) > _is_complex(like) for part, like in zip(parts, likes, strict=True)]
        if any(are_strays) and (claim.key, product) not in self._cleared and self._is_at_the_point(claim):
            self._clear(claim, product)
        return [part.real if is_stray else part for part, is_stray in zip(parts, are_strays, strict=True)]

    def _is_at_the_point(self, claim: Claim) -> bool:
        return bool(exact_copy(claim.values) == exact_copy(self._points.get(claim.key, claim.values)))

    def _clear(self, claim: Claim, product: str) -> None:
        try:
            has_any = _Inspection(claim, product, self._backend).run()
        except InvalidTangentError:
            # A baseline wants what it returns at nearby points too.
            self._points.pop(claim.key, None)
            self._backend.latest_claim = None
            raise
        self._cleared.add((claim.key, product))
        note = f"the {claim.key} is complex, but its imaginary part is negligible here; return its `.real`"
        if has_any and note not in self._backend.notes:
            self._backend.notes.append(note)


class _Inspection:
    def __init__(self, claim: Claim, product: str, backend: Backend) -> None:
        self._claim, self._product, self._backend = claim, product, backend
        self._seeded, self._likes = map(arrays_of, claim.ends(product))
        self._seeds = _seeds(self._seeded, only_real=claim.key in _MATRICES)

    def run(self) -> bool:
        """Whether there is an imaginary part, though a negligible one. Raises for any other."""
        if not self._seeds:
            return False
        derivative = self._claim.linearize(self._claim.values)
        found, arrays = self._results(derivative, 1.0), (*self._seeded, *self._likes)
        margin = Margin.of(self._backend.problem, [*derivative.dtypes, *(each.dtype for each in arrays)])
        real = [leaf for leaf, like in enumerate(self._likes) if not _is_complex(like)]
        for leaf in real:
            numbers = found[leaf]
            sizes = np.nan_to_num(np.abs(numbers.imag), nan=np.inf, posinf=np.inf)
            excess = np.where(sizes > margin.beside(np.abs(numbers.real)), sizes, 0)
            if excess.max(initial=0) > 0 and excess.max() > SAFETY * self._noise(leaf, numbers, margin):
                error = InvalidTangentError(self._message(leaf, numbers.flat[excess.argmax()]))
                error.given = found
                raise error
        if any(np.isnan(found[leaf]).any() for leaf in real):
            return False  # the checker has more to say of that
        return not any(map(_is_complex, arrays)) or any(found[leaf].imag.any() for leaf in real)

    def _results(self, derivative: Derivative, factor: float) -> list[np.ndarray]:
        """For each leaf, with a row for each seed."""
        product = getattr(derivative, self._product)
        rows = [product([(part * factor)[()] for part in seed]) for seed in self._seeds]
        return [
            np.array([np.zeros(like.shape) if row[leaf] is None else row[leaf] for row in rows], complex)
            for leaf, like in enumerate(self._likes)
        ]

    def _noise(self, leaf: int, numbers: np.ndarray, margin: Margin) -> float:
        """At a minimum the real part is only rounding error too. How fast it moves shows what cancelled."""
        sides = []
        for nudges in _NUDGES:
            gaps = []
            for factor in (1 + nudge * margin.nudge for nudge in nudges):
                pairs = zip(self._backend.inputs, self._claim.values, strict=True)
                with suppress(Exception):  # the point may be on the edge of the domain
                    derivative = self._claim.linearize([_scaled(*pair, factor) for pair in pairs])
                    move = self._results(derivative, factor)[leaf] / factor - numbers
                    cancelled = _largest(move.real) / abs(factor - 1)
                    gaps.append(max(_largest(move.imag), margin.floor * cancelled / SAFETY))
            sides += [max(gaps)] if gaps else []
        return min(sides, default=0.0)

    def _message(self, leaf: int, number: complex) -> str:
        claim = self._claim
        named = [(each.name, value) for each, value in zip(self._backend.inputs, claim.values, strict=True)]
        if self._product == "push" and claim.key not in SECOND_ORDER:
            named = [("the value", claim.output)]
        names = [
            path_name(path, name)
            for name, value in named
            for path, x in leaves(value)
            if is_differentiable(x)
        ]
        return (
            f"the {claim.key} is complex, but must be real for {names[leaf]}: it has an imaginary part of "
            f"{number.imag:.3g} beside a real part of {number.real:.3g}. Is a `.real` missing?"
        )


def _is_complex(part: Any) -> bool:
    return part is not None and part.dtype.kind == "c"


def _largest(numbers: np.ndarray) -> float:
    return float(np.abs(numbers).max(initial=0, where=np.isfinite(numbers)))


def _seeds(likes: Sequence[np.ndarray], only_real: bool) -> list[list[np.ndarray]]:
    """One for each entry if they are few, so that a large entry cannot hide a small one."""
    rng = np.random.default_rng(0)
    seeded = [leaf for leaf, like in enumerate(likes) if not (only_real and _is_complex(like))]
    is_each = sum(likes[leaf].size for leaf in seeded) <= _MOST_UNIT_SEEDS
    choices: list[dict[int, Any]] = [dict.fromkeys(seeded, slice(None))] * _MIXED_SEEDS
    if is_each:
        choices = [{leaf: entry} for leaf in seeded for entry in range(likes[leaf].size)]
    seeds = [[np.zeros(like.shape, like.dtype) for like in likes] for _ in choices]
    for seed, choice in zip(seeds, choices, strict=True):
        for leaf, entries in choice.items():
            like = likes[leaf]
            is_one = is_each and not _is_complex(like)
            seed[leaf].flat[entries] = 1 if is_one else generic((like.size,), like.dtype, rng)[entries]
    return seeds


def _scaled(argument: Argument, value: Any, factor: float) -> Any:
    """That keeps zeros, ties and any `structure`."""
    low, high = argument.bounds or (None, None)

    def scaled(leaf: Any) -> Any:
        if not is_differentiable(leaf) or (argument.bounds and np.iscomplexobj(leaf)):
            return leaf
        given = np.asarray(leaf)
        moved = np.asarray(given * factor)
        is_outside = (low is not None and moved < low) | (high is not None and moved > high)
        moved = np.where(is_outside, given, moved)
        if is_subclassed(leaf):
            return with_numbers(leaf, moved)
        return moved if isinstance(leaf, np.ndarray) else type(leaf)(moved[()])

    return map_leaves(scaled, value, copy_all=True)
