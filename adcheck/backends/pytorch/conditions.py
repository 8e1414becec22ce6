"""What autograd will really do to a backward that has passed. Under each condition it must give the same."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from adcheck.backends.loss_scaling import LOSS_SCALE, loss_scale_in_float16
from adcheck.backends.pytorch.layouts import (
    CONSTANTS,
    expanded,
    has_leading_axes,
    is_strided,
    padded,
    sliced,
    swapped,
    transposed,
)
from adcheck.backends.pytorch.passes import Gradients, Layout, Pass, is_same
from adcheck.problem import BrokenCondition

# Up to this many outputs or inputs are each tried alone. More inputs are tried in as many groups.
_MOST_ALONE = 12
# Another layout may sum in another order. So results agree within this many roundings of their largest
# entry, or within this many times what they scatter by when the same numbers are rounded afresh.
_ROUNDINGS, _SCATTERS = 4, 10
# Long sums in single and double precision lose more than a few roundings, though less than these shares.
_LEAST_SHARES = {32: 1e-4, 64: 1e-9}
# The forward is rounded afresh this many times, since a score may keep its digits in one. A gradient that
# moves by more than this share of the largest has crossed a kink.
_FORWARD_DRAWS, _LARGEST_SCATTER = 4, 1e-3
_SINGLE_EPSILON = torch.finfo(torch.float32).eps
# Scales a cotangent. A power of two would round nothing afresh, and 1 would hide a backward that ignores it.
_FACTOR = 0.7
# Scales the inputs, so that a softmax which single precision can still tell from 1 is far from it.
_SHRUNK = 0.125
# With a larger cotangent, a clamp moves a gradient by this share of its largest entry. Underflow does less.
_CLAMPED = 0.1

_WORDS: dict[Layout, str] = {
    transposed: "transposed or strided",
    padded: "a slice with gaps between its rows",
    sliced: "a slice along one of its leading axes",
    swapped: "transposed in its leading axes",
    expanded: "expanded with strides of 0, as `sum` sends it",
}


class Forward(Protocol):
    def __call__(self, layouts: dict[int, Layout], alone: Sequence[int], scale: float = 1) -> Pass:
        """Runs the function afresh. The inputs at the positions in `alone` require grad, or else all do."""


class Condition(NamedTuple):
    """How a run differs from the one that passed."""

    inputs: tuple[tuple[int, Layout], ...] = ()  # by position
    cotangent: Layout = torch.clone
    alone: tuple[int, ...] = ()  # the inputs that require grad, unless all do
    loss_scale: int = 1  # of the cotangent

    def parts(self) -> Iterator["Condition"]:
        """Each of its differences on its own."""
        parts = [Condition(cotangent=self.cotangent), Condition(alone=self.alone)]
        parts += [Condition(inputs=(each,)) for each in self.inputs]
        return (each for each in parts if each != Condition())


class Fault(NamedTuple):
    what: str
    error: Exception | None = None
    is_refusal: bool = False  # the forward raised, so nothing is silently wrong


class Conditions:
    def __init__(
        self, base: Pass, forward: Forward, cotangents: Sequence[Tensor], found: Gradients | None = None
    ) -> None:
        """`found` is what `base` gave for `cotangents`, if it has been asked."""
        self.base, self.names, self.cotangents = base, base.names, cotangents
        self._forward, self._found, self._is_spent = forward, found, False
        self._part = base.breaches.of
        self.notes: list[str] = []
        self.refusals: list[tuple[str, str]] = []  # an input, or "" for the constants, and its layout
        self._copies = self._kept(self.found) if base.breaches.are_collected else None

    @functools.cached_property
    def found(self) -> Gradients:
        return self._found or self.base.pull(self.cotangents)

    @property
    def _expected(self) -> Gradients:
        return self._copies or self.found

    def _kept(self, found: Gradients) -> Gradients:
        """Past a backward that reuses its buffer, only a copy can show that another condition breaks."""
        if not self.base.breaches.are_collected:
            return found
        return [each if each is None else each.detach().clone() for each in found]

    def check(self, is_custom: bool, laid_out: Sequence[int]) -> None:
        """torch's own operations are only given absent cotangents. The inputs in `laid_out` change layout."""
        if is_custom:
            self.base.refuse_hidden_writes()
            with self._part("it runs a second time"):
                self._check_layouts_and_subsets(laid_out)
            with self._part("the function is called again"):
                self._check_after_another_call()
        self._check_absent_cotangents()

    def _check_after_another_call(self) -> None:
        """As when one layer is used twice. The cotangent is a sum's, which tries its strides of 0 as well."""
        cotangents = [torch.full_like(each, _FACTOR) for each in self.cotangents]
        results = [*self.base.outputs, *(each for each in self.found if each is not None)]
        copies = [each.detach().clone() for each in results]
        before = self._kept(self._again(lambda run: run.pull(cotangents)))
        self._call_elsewhere()
        if not all(map(is_same, results, copies)):
            with self._part("an earlier result is still in use"):
                raise BrokenCondition(
                    "a later call overwrites an earlier result; return a new tensor each time"
                )
        if not (fault := self._differences(None, cotangents, expanded, before)):
            return
        self._call_elsewhere()
        if again := self._differences(None, cotangents, torch.clone, before):
            with self._part("another call comes before its backward"):
                raise BrokenCondition(
                    f"in a second backward, after another call of the function, {again.what}. "
                    "Keep what it needs in `ctx`, unchanged"
                )
            fault = self._differences(self._forward({}, ()), cotangents, expanded, before)
        if fault:
            self._break(Condition(cotangent=expanded), fault)

    def _break(self, condition: Condition, fault: Fault) -> None:
        names, words = dict(enumerate(self.names)), self._described(condition)
        if len(list(condition.parts())) > 1:
            name, state = "", "several layouts come together"
        elif condition.inputs:
            position, layout = condition.inputs[0]
            name, state = (
                names.get(position, ""),
                f"{'a constant ' * (position == CONSTANTS)}is {_WORDS[layout]}",
            )
        elif condition.alone:
            name, state = names[condition.alone[0]], "alone requires grad"
        else:
            name, state = "", words
        with self._part(state, name):
            raise BrokenCondition(f"when {words}, {fault.what}") from fault.error

    def _call_elsewhere(self) -> None:
        with contextlib.suppress(Exception):  # that point may lie outside the domain
            self._forward({}, (), _FACTOR)

    def _again(self, pull: Callable[[Pass], Gradients]) -> Gradients:
        """A backward may use up what it saved, and then needs a fresh forward for each run."""
        if not self._is_spent:
            try:
                return pull(self.base)
            except BrokenCondition:
                raise
            except Exception:
                self._is_spent = True
        return pull(self._forward({}, ()))

    def _check_absent_cotangents(self) -> None:
        """As for an output that no loss uses."""
        attached = [k for k, each in enumerate(self.base.outputs) if each.requires_grad]
        for live in [None, *attached[:_MOST_ALONE]] if len(attached) > 1 else [None]:
            with self._part("no output is used" if live is None else f"only output {live} is used"):
                self._check_one_cotangent(live)

    def _check_one_cotangent(self, live: int | None) -> None:
        seeds = [each if k == live else torch.zeros_like(each) for k, each in enumerate(self.cotangents)]
        with_zeros = functools.partial(Pass.pull, cotangents=seeds)
        try:
            got = self._again(functools.partial(Pass.pull_undefined, live=live, cotangents=seeds))
        except BrokenCondition:
            raise
        except Exception as error:
            raise BrokenCondition(
                "the backward raises for an undefined cotangent, which torch sends for an output that is "
                "not used. Treat None as zero, or leave `ctx.set_materialize_grads` on"
            ) from error
        expected = [None] * len(got) if live is None else self._again(with_zeros)
        for k, name in enumerate(self.names):
            if not agree(got[k], expected[k]):
                raise BrokenCondition(
                    f"the gradient of {name} is not zero for a cotangent of zeros"
                    if live is None and not agree(self._again(with_zeros)[k], None)
                    else f"the gradient of {name} for an undefined cotangent differs from that for zeros"
                )

    def _check_layouts_and_subsets(self, laid_out: Sequence[int]) -> None:
        """Differences are tried together, and taken apart only if the result changes."""
        count = len(self.names)
        turn, pad = (transposed, padded) if any(map(is_strided, self.cotangents)) else (torch.clone,) * 2
        groups = [tuple(range(k, count, _MOST_ALONE)) for k in range(min(count, _MOST_ALONE))]
        turned = tuple((k, transposed) for k in laid_out)
        conditions = [Condition(turned, turn, group if count > 1 else ()) for group in groups]
        conditions.append(Condition(tuple((k, padded) for k in laid_out), pad, loss_scale=self._loss_scale()))
        refused: list[tuple[int, Layout]] = []
        self._check_each(conditions, refused)
        # One that refuses gaps wants contiguous memory. And a kernel that takes its rows for evenly spaced
        # must fail on a slice first, since a transpose would send it out of bounds.
        deep = [k for k in laid_out if k == CONSTANTS or has_leading_axes(self.base.primals[k])]
        deep = [k for k in deep if (k, padded) not in refused]
        is_deep = any(map(has_leading_axes, self.cotangents))
        if is_deep or any(map(has_leading_axes, self.base.primals)):
            for layout in (sliced, swapped):
                inputs = tuple((k, layout) for k in deep)
                known = len(self.base.breaches.found)
                self._check_each([Condition(inputs, layout if is_deep else torch.clone)], refused)
                if len(self.base.breaches.found) > known:
                    break

    def _check_each(self, conditions: Sequence[Condition], refused: list[tuple[int, Layout]]) -> None:
        """Adds to `refused`."""
        for each in conditions:
            condition = each._replace(inputs=tuple(part for part in each.inputs if part not in refused))
            if condition == Condition() or not self._fault(condition):
                continue
            if condition.loss_scale > 1:
                with self._part("its cotangent is large"):
                    self._refuse_a_clamp(condition.loss_scale)
                self._check_each([condition._replace(loss_scale=1)], refused)
            else:
                refused += self._take_apart(condition)

    def _loss_scale(self) -> int:
        if all(each.dtype is not torch.float16 for each in (*self.base.primals, *self.base.outputs)):
            return LOSS_SCALE
        return loss_scale_in_float16(max(_gap(each, None) for each in (*self.found, *self.cotangents)))

    def _refuse_a_clamp(self, scale: int) -> None:
        """An overflow on the way is none, nor is a backward that varies by itself."""
        try:
            got, again = (self._forward({}, ()).pull(self.cotangents, loss_scale=each) for each in (scale, 1))
        except Exception:
            return
        # A gradient that is zero but for rounding has no size of its own.
        residue = max(
            _share(each) * _gap(each, None) for each in (*self.found, torch.zeros(())) if each is not None
        )
        for name, larger, expected, repeated in zip(self.names, got, self._expected, again, strict=True):
            least = max(_CLAMPED * _gap(expected, None), residue)
            if agree(repeated, expected) and least < _gap(larger, expected) < math.inf:
                raise BrokenCondition(
                    f"when the cotangent is {scale} times larger, as with loss scaling, the gradient of "
                    f"{name} is not. A clamp would do that"
                )

    def _take_apart(self, whole: Condition) -> list[tuple[int, Layout]]:
        """Raises for the condition that fails. Returns the layouts that the function refuses outright."""
        if fault := self._differences(self._forward({}, ()), self.cotangents, torch.clone, self._expected):
            raise BrokenCondition(f"in a second run with the same inputs and cotangent, {fault.what}")
        refused: list[tuple[int, Layout]] = []
        broken = []
        for part in whole.parts():
            if (fault := self._fault(part)) and fault.is_refusal and part.inputs:
                refused += part.inputs
                names = dict(enumerate(self.names))
                self.refusals += [(names.get(k, ""), _WORDS[layout]) for k, layout in part.inputs]
                self.notes.append(f"not checked when {self._described(part)}, since {fault.what}")
            elif fault:
                self._break(part, fault)
                broken.append(part)
        rest = whole._replace(inputs=tuple(each for each in whole.inputs if each not in refused))
        if not broken and (fault := self._fault(rest)) and not fault.is_refusal:
            self._break(rest, fault)
        return refused

    def _fault(self, condition: Condition) -> Fault | None:
        run = None
        if condition.inputs or condition.alone:
            try:
                run = self._forward(dict(condition.inputs), condition.alone)
            except Exception as error:
                return Fault(f"the function raises {type(error).__name__}", error, is_refusal=True)
        fault = self._differences(
            run, self.cotangents, condition.cotangent, self._expected, condition.loss_scale
        )
        if condition.loss_scale > 1:
            return fault  # it is tried again without
        is_rounding = fault and run and not fault.error and self._is_lost_to_cancellation(condition, run)
        return None if is_rounding else fault

    def _is_lost_to_cancellation(self, condition: Condition, run: Pass) -> bool:
        """A result such as `lse - x[y]` rounds at the size of the inputs, and afresh in another layout.

        Such a gap ends when the inputs shrink. A wrong stride shows at any size.
        """
        with contextlib.suppress(Exception):  # that point may lie outside the domain
            largest = max(_gap(each.detach().nan_to_num(0, 0, 0), None) for each in self.base.primals)
            pairs: list[tuple[Tensor | None, Tensor | None]] = [
                *zip(run.outputs, self.base.outputs, strict=True)
            ]
            pulled = zip(
                run.primals, run.pull(self.cotangents, condition.cotangent), self._expected, strict=True
            )
            pairs += [(got, expected) for primal, got, expected in pulled if primal.requires_grad]
            if all(agree(*pair) or _gap(*pair) <= _SCATTERS * _SINGLE_EPSILON * largest for pair in pairs):

                def shrunk(layouts: dict[int, Layout], alone: Sequence[int], scale: float = 1) -> Pass:
                    return self._forward(layouts, alone, scale * _SHRUNK)

                calm = Conditions(shrunk({}, ()), shrunk, self.cotangents)
                again = shrunk(dict(condition.inputs), condition.alone)
                return not calm._differences(again, self.cotangents, condition.cotangent, calm.found)
        return False

    def _differences(
        self,
        run: Pass | None,
        cotangents: Sequence[Tensor],
        layout: Layout,
        expected: Gradients,
        loss_scale: int = 1,
    ) -> Fault | None:
        """`run` is a fresh forward, if there is one."""
        if run and not self._has_the_same_value(run):
            return Fault("the value changes")
        try:
            pull = functools.partial(Pass.pull, cotangents=cotangents, layout=layout, loss_scale=loss_scale)
            got = pull(run) if run else self._again(pull)
        except BrokenCondition:
            raise
        except Exception as error:
            return Fault(f"the backward raises {type(error).__name__}", error)
        scatters = functools.cache(lambda: self._scatters(cotangents, expected))
        for k, primal in enumerate((run or self.base).primals):
            if not primal.requires_grad or agree(got[k], expected[k]) or _is_a_residue(got[k], k, expected):
                continue
            if not _gap(got[k], expected[k]) <= _SCATTERS * scatters()[k] < math.inf:
                return Fault(f"the gradient of {self.names[k]} {'is None' if got[k] is None else 'changes'}")
        return None

    def _has_the_same_value(self, run: Pass) -> bool:
        """To single precision, in which a kernel may compute whatever it is given."""
        return len(run.outputs) == len(self.base.outputs) and all(
            agree(got, expected, _LEAST_SHARES[32])
            or _gap(got, expected) <= _ROUNDINGS * self._value_scatters[k] < math.inf
            for k, (got, expected) in enumerate(zip(run.outputs, self.base.outputs, strict=True))
        )

    @functools.cached_property
    def _value_scatters(self) -> list[float]:
        """How far one rounding of the inputs moves each output. A long product gathers many such."""
        outputs = self.base.outputs
        with contextlib.suppress(Exception):  # that point may lie outside the domain
            epsilon = max(torch.finfo(each.dtype).eps for each in self.base.primals)
            moved, again = (self._forward({}, (), scale).outputs for scale in (1 - epsilon, 1))
            # A function that varies by itself must not widen its own allowance.
            if all(map(agree, again, outputs)):
                return [_gap(*pair) for pair in zip(moved, outputs, strict=True)]
        return [0.0] * len(outputs)

    def _scatters(self, cotangents: Sequence[Tensor], expected: Gradients) -> list[float]:
        """Where terms cancel, a gradient is all rounding, and its own size says nothing of that.

        They are measured for these very cotangents, since a sum's terms add up where random ones cancel.
        """
        scaled = self._forward({}, ()).pull([_FACTOR * each for each in cotangents])
        gaps = [
            _gap(each if each is None else each / _FACTOR, found)
            for each, found in zip(scaled, expected, strict=True)
        ]
        gaps = list(map(max, gaps, self._forward_scatters(cotangents, expected)))
        # A backward that varies by itself must not widen its own allowance.
        again = self._forward({}, ()).pull(cotangents)
        return [
            gap * (_SCATTERS * _gap(one, other) <= gap)
            for gap, one, other in zip(gaps, again, expected, strict=True)
        ]

    def _forward_scatters(self, cotangents: Sequence[Tensor], expected: Gradients) -> list[float]:
        """Another layout also rounds the forward afresh, and large attention scores pass that on."""
        gaps, largest = [0.0] * len(expected), max(_gap(each, None) for each in expected)
        epsilon = min(max(torch.finfo(each.dtype).eps for each in self.base.primals), _SINGLE_EPSILON)
        with contextlib.suppress(Exception):  # those points may lie outside the domain
            for steps in range(1, _FORWARD_DRAWS + 1):
                moved = self._forward({}, (), 1 - steps * epsilon).pull(cotangents)
                found = (gap * (gap <= _LARGEST_SCATTER * largest) for gap in map(_gap, moved, expected))
                gaps = list(map(max, gaps, found))
        return gaps

    def _described(self, condition: Condition) -> str:
        names = dict(enumerate(self.names)) | {CONSTANTS: "a tensor that is not differentiated"}
        parts = [f"{names[k]} is {_WORDS[layout]}" for k, layout in condition.inputs]
        if condition.cotangent in _WORDS:
            parts.append(f"the cotangent is {_WORDS[condition.cotangent]}")
        if condition.alone:
            alone = ", ".join(names[k] for k in condition.alone)
            parts.append(f"only {alone} {'requires' if len(condition.alone) == 1 else 'require'} grad")
        return " and ".join(parts)


def _gap(got: Tensor | None, expected: Tensor | None) -> float:
    """The largest. None stands for zeros, and an entry that is NaN in both counts as equal."""
    if got is None or expected is None:
        present = expected if got is None else got
        return 0.0 if present is None or not present.count_nonzero() else float(present.abs().max())
    if is_same(got, expected):
        return 0.0
    if got.shape != expected.shape:
        return math.inf
    is_equal = (got == expected) | (got.isnan() & expected.isnan())
    return float((got - expected).detach().abs().masked_fill(is_equal, 0).max())


def _is_a_residue(got: Tensor | None, position: int, expected: Gradients) -> bool:
    """Terms that cancel exactly in one order of summing do not in another. The other gradients size them."""
    if got is None or _gap(expected[position], None):
        return False
    return _gap(got, None) <= _share(got) * max(_gap(each, None) for each in expected) < math.inf


def _share(tensor: Tensor) -> float:
    """Of its size, that another order of summing may move it by."""
    form = torch.finfo(tensor.dtype)
    return max(_ROUNDINGS * form.eps, _LEAST_SHARES.get(form.bits, 0))


def agree(got: Tensor | None, expected: Tensor | None, least: float = 0) -> bool:
    gap = _gap(got, expected)
    if not gap or expected is None:
        return not gap
    form, share = torch.finfo(expected.dtype), max(_share(expected), least)
    # Below the least normal number, a rounding gets no smaller.
    return gap <= share * max(float(expected.detach().abs().nan_to_num(0, 0, 0).max()), form.tiny)
