"""Which trials a search makes, and in what order: single changes, those of single entries, and then pairs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, islice, product, zip_longest

import numpy as np

from adcheck.options import SearchKeys
from adcheck.searching import limits
from adcheck.searching.axes import Axis, Prober, fresh_size, stated_axes
from adcheck.searching.entries import Splitter
from adcheck.searching.normalising import mark_free_scales
from adcheck.searching.quantities import mark_quantities
from adcheck.searching.settings import condition_trials, option_trials
from adcheck.searching.shapes import longest, shape_trials
from adcheck.searching.slots import Slot
from adcheck.searching.space import BATCH, Change, Space, Trial
from adcheck.searching.trials import Trials
from adcheck.searching.values import Values, entry_changes, nearby, value_trials


def _in_turns(*streams: Iterable[Trial]) -> Iterator[Trial]:
    return (trial for row in zip_longest(*streams) for trial in row if trial)


def _go_together(trial: Trial) -> bool:
    subjects = [each.subject for each in trial if each.subject is not None]
    subjects += [("scale", each.scales) for each in trial if each.scales]
    conditions = [each.subject for each in trial if each.kind == "condition"]
    is_special = any(each.is_special for each in trial)
    # Special values are often kinks of the gradient, and half precision has no digits to lose at them.
    is_delicate = is_special and bool({"order", "half"} & set(conditions))
    axes = [set(each.members) for each in subjects if isinstance(each, Axis)]
    shapes = [each for each in trial if each.kind == "shape" and each.subject != BATCH]
    # A broadcast was seen to be one only at the given shapes.
    shapes_clash = (
        bool(axes[0] & axes[1])
        if len(axes) > 1
        else len(shapes) > len(axes) and sum(each.kind == "shape" for each in trial) > 1
    )
    return len(set(subjects)) == len(subjects) and len(conditions) < 2 and not (is_delicate or shapes_clash)


class Plan:
    def __init__(self, space: Space, trials: Trials, keys: SearchKeys) -> None:
        """Raises `InvalidProblem` if `options` or `shapes` do not fit the function."""
        self._space, self._trials, self._asked = space, trials, keys.trials
        self._options, self._stated = option_trials(space), stated_axes(space)
        # Its caller adds to these.
        self.passed: list[Trial] = []
        self.refused: list[Trial] = []
        self.notes = [
            f"the search did not vary {name}, since its annotation cannot be resolved; list it in `options`"
            for name in space.signature.unread
        ]
        self.slots: list[Slot] = []
        self.is_past_singles = False

    def __iter__(self) -> Iterator[Trial]:
        most, count = self._asked or limits.MOST_TRIALS, 0
        mark_quantities(self._space, self._trials.forward, self._trials.start)
        mark_free_scales(self._space, self._trials.forward, self._trials.start)
        self.slots = self._free_slots()
        singles = self._singles()
        for trial in islice(singles, max(round(most * limits.SHARE_OF_SINGLES), 1)):
            count += 1
            yield trial
        self.is_past_singles = True
        splitter = Splitter(self._space, self._takes)
        parts = (part for trial in self.refused for part in splitter.parts(trial))
        turns = splitter.turns(entry_changes(self._space, self.slots))
        if self._asked:
            yield from islice(_in_turns(self._paired(), chain(parts, turns), singles), most - count)
            return
        spare = limits.TURNS if self._space.registration.is_framework else limits.TURNS_IN_NUMPY
        for trial in islice(parts, spare // 2):
            spare -= 1
            yield trial
        pairs = self._affordable(self._paired())  # a part stands in for its change, and a turn for none
        yield from islice(turns, spare)
        yield from islice(_in_turns(pairs, singles), most - count)

    def _takes(self, trial: Trial) -> bool:
        found = self._trials.forward(trial)
        return found is not None and found.is_in_range(self._trials.start)

    def _paired(self) -> Iterator[Trial]:
        """Of what has passed so far."""
        return filter(_go_together, self._pairs([each[0] for each in self.passed if len(each) == 1]))

    def _affordable(self, pairs: Iterator[Trial]) -> Iterator[Trial]:
        registration = self._space.registration
        compiles = registration.variation().compiles
        left = limits.PAIRS if registration.is_framework else limits.PAIRS_IN_NUMPY
        left += limits.PAIRS_PER_OPTION * len(self._options)
        for trial in pairs:
            if left <= 0:
                return
            is_new = any(each.subject == "under" for each in trial) or all(
                each.kind != "value" for each in trial
            )
            left -= limits.COST_OF_COMPILING if compiles and is_new else 1
            yield trial

    def _free_slots(self) -> list[Slot]:
        """An array that only a hand-written derivative reads was likely computed from the other constants."""
        space = self._space
        constants = [
            each for each in space.slots if each.is_float and not each.is_input and each.array.size > 1
        ]
        elsewhere = nearby(space, [each for each in space.slots if each.is_input])  # zeros hide a factor
        for slot in constants if space.registration.is_hand_written and len(constants) > 1 else ():
            if self._trials.moves_only_the_claim(elsewhere, Values(space, slot).nearby()):
                self.notes.append(
                    f"the search kept the constant arrays, since only the derivative reads {slot.name}"
                )
                return [each for each in space.slots if each not in constants]
        return space.slots

    def _singles(self) -> Iterator[Trial]:
        space = self._space
        yield from filter(None, [nearby(space, self.slots)])
        # There are several times as many changes of value as of any other kind.
        values = value_trials(space, self.slots)
        yield from _in_turns(
            self._options,
            values,
            condition_trials(space),
            values,
            values,
            self._shapes(),
            self._overflowing(()),
        )

    def _shapes(self) -> Iterator[Trial]:
        space, trials = self._space, self._trials
        prober = Prober(space, lambda trial: trials.forward(trial) is not None)
        axes = self._stated if space.given.shapes else prober.axes(self.slots)
        yield from shape_trials(space, self.slots, axes, trials.forward, trials.start)

    def _pairs(self, passed: Sequence[Change]) -> Iterator[Trial]:
        """Those that have most often hidden a fault come first."""
        space = self._space
        options, shapes, values, conditions = (
            [each for each in passed if each.kind == kind]
            for kind in ("option", "shape", "value", "condition")
        )
        # Changes of all the inputs at once, which try a switch with each of them in one trial.
        broad = dict.fromkeys([nearby(space, self.slots), *(each for each in self.passed if len(each) > 1)])
        sizes = [(each, each.subject) for each in shapes if isinstance(each.subject, Axis)]
        long = [each for each, axis in sizes if each.size == longest(axis)]
        halves, transforms = (
            [each for each in conditions if each.subject == key] for key in ("half", "under")
        )
        huge = [Values(space, slot).huge() for slot in self.slots if slot.is_input and slot.array.size > 2]
        switches = options + [each for each in values if each.subject]
        twice = [each for each in conditions if each.subject == "order"]
        factors = [each for each in values if each.is_a_factor]
        arguments = [slot for slot in self.slots if slot.is_input and not slot.is_parameter]
        seen: set[frozenset[Change]] = set()
        for trial in _in_turns(
            combinations(switches + twice, 2),
            # Flags often pick one of several routines between them, as in a triangular solve.
            combinations(options, 3),
            ((switch, *changes) for changes in broad for switch in switches),
            # An option's own code has its own tiles, and a long axis also leaves one of them partly filled.
            ((option, size) for size in long for option in options),
            ((switch, other) for other in self._mixed(shapes, conditions) for switch in switches),
            ((switch, other) for other in values for switch in switches),
            # A threshold on an input may lack the factor that the input has.
            ((factor, other) for other in values if other.is_extreme for factor in factors),
            # A sum that is kept in half precision shows along a long axis.
            ((half, size) for size, half in product(long, halves)),
            (trial for half in zip(halves) for trial in self._overflowing(half)),
            # Under a transform, code cannot branch on values, and so takes a path with fewer guards.
            ((transform, value) for value in [*huge, *values[: 2 * len(huge)]] for transform in transforms),
            # Another branch has a second derivative of its own.
            ((each, far) for slot in arguments for far in Values(space, slot).far() for each in twice),
            self._some((each, *other) for other in [*broad, *zip(shapes)] for each in twice),
            # Two axes often meet in one offset, which a batch of one or a whole tile hides.
            combinations([each for each, axis in sizes if each.size == fresh_size(space, axis.size)], 2),
            self._some(self._drawn(shapes)),
            self._some(self._drawn([each for each in passed if each.is_special or each.kind != "value"])),
        ):
            if frozenset(trial) not in seen:
                seen.add(frozenset(trial))
                yield trial

    def _some(self, pairs: Iterable[Trial]) -> Iterable[Trial]:
        """Of a kind that seldom finds anything, unless trials are cheap or were asked for."""
        is_dear = self._space.registration.is_framework and not self._asked
        return islice(filter(_go_together, pairs), limits.UNLIKELY_PAIRS if is_dear else None)

    def _overflowing(self, half: Trial) -> Iterator[Trial]:
        """Only for a kernel: a framework's own operations overflow float16 too, as everyone expects."""
        point, space = self._space.point(half), self._space
        is_narrow = point and any(each.dtype == np.float16 for each in point.arrays.values())
        if is_narrow and (space.given.against or space.given.derivatives or self._trials.is_custom):
            for slot in self.slots:
                if slot.is_input and slot.array.size > 1:
                    yield from ((*half, each) for each in Values(space, slot).overflowing_half())

    @staticmethod
    def _mixed(*groups: Sequence[Change]) -> list[Change]:
        return [each for row in zip_longest(*groups) for each in row if each]

    def _drawn(self, changes: Sequence[Change]) -> Iterator[Trial]:
        pairs = list(combinations(changes, 2))
        return (pairs[k] for k in self._space.rng("pairs").permutation(len(pairs)))
