"""From runs to a verdict on each tensor. A first look clears most, and the others get further looks."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

from adcheck.against.allowances import Allowances
from adcheck.against.blocks import Means, Squares, squared, squared_gap
from adcheck.against.errors import Glance, Storage, glance, storage_of
from adcheck.against.resolving import parts_off
from adcheck.against.runs import Key, Point, Runs, Tensors
from adcheck.against.tally import Tally
from adcheck.against.thresholds import (
    ACQUITTED,
    CLEAR,
    CONVICTED,
    FEW,
    FEWEST_LOOKS,
    FITS,
    MANY,
    MOST_LOOKS,
    MOST_TINY_LOOKS,
    OTHER_ORDER,
)
from adcheck.backends.arrays import Array
from adcheck.precision import EPSILONS, Precision

# What is wrong with a tensor. It is "undefined" where the truth is NaN, and "undecided" where it has a
# material error that a rounding would make too.
Fault = Literal["", "not finite", "persistent", "scatter", "undefined", "undecided"]
GRAVEST: tuple[Fault, ...] = ("not finite", "persistent", "scatter")

_LARGEST: dict[Precision, float] = {
    "float16": 65504,
    "bfloat16": 3.38e38,
    "float32": 3.4e38,
    "float64": math.inf,
}
# Mean squares beyond this range leave no room for those of the errors.
_RANGE = (1e-200, 1e200)


class Judged(NamedTuple):
    key: Key
    got: Array
    truth: Array
    glance: Glance
    errors: Means
    truths: Means
    scale: float = 1.0  # that the tensor was divided by
    fault: Fault = ""
    excess: float = 0.0  # as a share of the limit
    error: Array = None  # squared, for each entry
    unit: Array = None  # likewise, what the precision explains
    stays: bool = False  # its error does from look to look, and only a rounded saved result excuses that
    strays: Array = None  # the entries for which it is undecided, if not for all

    @property
    def size(self) -> float:
        return math.sqrt(self.glance.truth) * self.scale


class Judge:
    def __init__(self, runs: Runs) -> None:
        self.runs, self.arrays, self.xp = runs, runs.arrays, runs.arrays.xp
        self.truth, self._noisy = runs.truth(runs.origin), runs.noisy(runs.origin)
        self.judged: dict[Key, Judged] = {}
        self._scales: dict[Key, float] = {}
        self._residues: dict[Key, float] = {}
        self._allowances = Allowances(runs, self.truth, self._gap)

    def look_once(self) -> list[Judged]:
        with self.arrays.context():
            for key in self.runs.first:
                if key in self.truth and math.prod(self.truth[key].shape):
                    self.judged[key] = self._first_look(key, self._noisy[key])
        return list(self.judged.values())

    def noise_share(self, key: Key) -> float:
        """The mean square of the noise over that of the truth, or NaN. It takes no run of the kernel."""
        with self.arrays.context():
            noise = float(squared_gap(self.arrays, self._noisy[key], self.truth[key]).mean())
            return noise / (float(squared(self.xp, self.truth[key]).mean()) or math.nan)

    def conclude(self, keys: Collection[Key]) -> list[Judged]:
        """After `look_once`, the verdicts on these tensors."""
        self._allow_for_residues(self._noisy)
        in_doubt = [key for key in self._in_doubt() if key in keys]
        if in_doubt and not any(each.fault == "not finite" for each in self.judged.values()):
            self._look_further(in_doubt, self._noisy)
        return [each for key, each in self.judged.items() if key in keys]

    def run(self) -> list[Judged]:
        return self.conclude([each.key for each in self.look_once()])

    def _allow_for_residues(self, noisy: Tensors) -> None:
        """Terms that cancel exactly in the plain version leave no trace of their size. The others tell it."""
        runs, derivatives = self.runs, {key: each for key, each in self.judged.items() if not key[0]}
        lost = {key for key, each in derivatives.items() if each.glance.truth <= each.glance.noise}
        if not (keys := [key for key in self._in_doubt() if key in lost]):
            return
        # A derivative that single precision resolves is merely small, whatever half precision does to it.
        single = runs.unrounded(runs.origin) if runs.is_half else noisy
        largest = max(each.size for each in derivatives.values())
        with self.arrays.context():
            for key in keys:
                error = float(squared(self.xp, self._gap(key, single[key], self.truth[key])).mean())
                if derivatives[key].glance.truth <= error and not self._follows_the_truth(key):
                    self._residues[key] = (
                        (CLEAR.whole if runs.is_half else OTHER_ORDER) * EPSILONS[runs.precision] * largest
                    )
                    self.judged[key] = self._first_look(key, noisy[key])

    def _follows_the_truth(self, key: Key) -> bool:
        """In many entries, up to a factor. The kernel's tensor is then no residue of terms that cancel."""
        got, truth = (
            self._gap(key, self.arrays.cast(self.runs.first[key], "float64")),
            self._gap(key, self.truth[key]),
        )
        along = float(self.xp.abs((self.xp.conj(truth) * got).sum())) ** 2
        sizes = math.prod(float(squared(self.xp, each).sum()) for each in (got, truth))
        return math.prod(truth.shape) >= MANY and along > (1 - FITS**2) * sizes

    def _in_doubt(self) -> list[Key]:
        return [
            key
            for key, each in self.judged.items()
            if not each.fault and (each.glance.doubt > 1 or self._is_partly_off(each))
        ]

    def _is_partly_off(self, judged: Judged) -> bool:
        """Before a derivative is called unresolved, it gets further looks in case a fault shows."""
        if judged.key[0] or not self.runs.is_half:
            return False
        parts = parts_off(judged.errors, judged.truths, self.runs.material)
        return parts is not None or self._is_material(judged.key, judged.glance.error)

    def _is_material(self, key: Key, error: float) -> bool:
        """Of the mean square of a whole derivative's errors."""
        return not key[0] and error > self.runs.material**2 * self.judged[key].glance.truth > 0

    def _storage(self, key: Key) -> Storage:
        runs, arrays, got = self.runs, self.arrays, self.runs.first[key]
        precision = arrays.precision(got)
        if (
            precision != runs.precision
            and (arrays.cast(arrays.cast(got, runs.precision), precision) == got).all()
        ):
            precision = runs.precision  # it was stored in that, and cast afterwards
        atol = max(runs.problem.atol, self._residues.get(key, 0))
        return storage_of(precision, runs.problem.rtol or 0, atol, self._scales.get(key, 1))

    def _gap(self, key: Key, array: Array, truth: Array = 0) -> Array:
        """0 wherever either is not finite."""
        gap = (array - truth) / self._scales.get(key, 1)
        return self.xp.where(self.xp.isfinite(gap), gap, 0)

    def _first_look(self, key: Key, noisy: Array) -> Judged:
        arrays, xp, got, truth = self.arrays, self.xp, self.runs.first[key], self.truth[key]

        def look(*squares: Array) -> Judged:
            error, size, noise = (Squares(arrays, each) for each in squares)
            seen = glance(error, size, noise, self._storage(key), self.runs.is_half)
            scale = self._scales.get(key, 1.0)
            return Judged(key, got, truth, seen, error.means, size.means, scale, excess=math.sqrt(seen.doubt))

        if key not in self._scales:
            judged = look(
                squared_gap(arrays, got, truth), squared(xp, truth), squared_gap(arrays, noisy, truth)
            )
            if all(map(math.isfinite, judged.glance)) and _RANGE[0] < judged.glance.truth < _RANGE[1]:
                return judged
            self._scales[key] = float(xp.abs(self._gap(key, truth)).max()) or 1.0
        judged = look(
            *(squared(xp, self._gap(key, *pair)) for pair in ((got, truth), (truth, 0), (noisy, truth)))
        )
        # Beyond the range of its type, a number is rightly stored as infinity.
        is_beyond = xp.abs(truth) >= _LARGEST[self.arrays.precision(got)]
        is_beyond = is_beyond & xp.isinf(got) & (xp.real(got * truth) > 0)
        is_wrong = ~(xp.isfinite(got) & xp.isfinite(truth)) & ~is_beyond & ~xp.isnan(truth)
        faults: tuple[tuple[Fault, Array], ...] = (("not finite", is_wrong), ("undefined", xp.isnan(truth)))
        for fault, where in faults:
            if where.any():
                error, unit = xp.where(where, math.inf, 0.0), xp.ones_like(xp.real(truth))
                return judged._replace(fault=fault, excess=math.inf, error=error, unit=unit)
        return judged

    def _look_further(self, keys: list[Key], noisy: Tensors) -> None:
        runs, truth = self.runs, self.truth
        unmoved = runs.unmoved(runs.origin)
        with self.arrays.context():
            tallies = {
                key: Tally(
                    self.arrays,
                    self._storage(key),
                    runs.precision,
                    self._gap(key, truth[key]),
                    self._gap(key, unmoved[key], truth[key]),
                    terms=max(math.prod(each.shape) for each in (*truth.values(), *runs.origin.primals)),
                )
                for key in keys
            }
        worst: dict[Key, tuple[float, Point]] = {}
        point, got, open_keys = runs.origin, runs.first, keys
        for look in range(1, MOST_TINY_LOOKS + 1):
            with self.arrays.context():
                for key in open_keys:
                    error = self._gap(key, got[key], truth[key])
                    tallies[key].add(
                        error, self._gap(key, noisy[key], truth[key]), self._gap(key, truth[key])
                    )
                    if (size := float(self.xp.abs(error).max())) >= worst.get(key, (0, point))[0]:
                        worst[key] = size, point
                open_keys = [key for key in open_keys if not self._is_acquitted(key, tallies[key])]
            open_keys = [key for key in open_keys if self._needs_a_look(key, tallies[key])]
            if not open_keys:
                break
            point = runs.beside(look)
            try:
                got, truth, noisy = runs.of_kernel(point), runs.truth(point), runs.noisy(point)
            except Exception:
                break  # that point lies outside the function's domain
        worst_points = {key: point for key, (_, point) in worst.items()}
        self._allowances.draw_more_noise(tallies, worst_points)
        with self.arrays.context():
            verdicts = self.judged | {key: self._verdict(key, tally) for key, tally in tallies.items()}
        # One tensor may show how far another's noise counts, but not if it is wrong itself.
        if not any(each.fault for each in verdicts.values()):
            self._allowances.discount_sensitivity(
                tallies, {key: each.glance for key, each in verdicts.items()}, worst_points
            )
        for key in keys if runs.is_half else ():
            self._allowances.allow_for_cancellation(key, tallies[key])
            self._allowances.allow_for_plain(key, tallies[key])
        with self.arrays.context():
            for key in keys:
                self.judged[key] = self._verdict(key, tallies[key])

    def _needs_a_look(self, key: Key, tally: Tally) -> bool:
        if tally.looks < MOST_LOOKS:
            return not self._is_beyond_doubt(key, tally)
        excess = self._allowances.excess(tally)
        is_close = max(excess.worst, excess.prospect) > ACQUITTED and excess.worst < CONVICTED
        return self._is_tiny(key) and is_close and tally.looks < MOST_TINY_LOOKS

    def _is_beyond_doubt(self, key: Key, tally: Tally) -> bool:
        """A few errors of a loss, or of another tiny tensor, may be alike by chance."""
        if tally.looks < FEWEST_LOOKS or math.prod(self.truth[key].shape) < FEW:
            return False
        if self._allowances.excess(tally).worst > CONVICTED:
            self._allowances.allow_for_saved_results(key, tally)
        return self._allowances.excess(tally).worst > CONVICTED

    def _is_acquitted(self, key: Key, tally: Tally) -> bool:
        if tally.looks < 2 or tally.excess.worst > ACQUITTED or tally.may_be_drifting:
            return False
        if key[0] or not self.runs.is_half:
            return True
        # Only every look can tell whether an error stays that is material, or that few entries sample.
        error = float(tally.error.mean())
        is_off = error > CLEAR.whole**2 * self.judged[key].glance.stored or tally.excess.prospect > ACQUITTED
        return not ((is_off and self._is_tiny(key)) or self._is_material(key, error))

    def _is_tiny(self, key: Key) -> bool:
        return math.prod(self.truth[key].shape) < MANY

    def _verdict(self, key: Key, tally: Tally) -> Judged:
        judged, excess = self.judged[key], tally.excess
        if excess.worst <= 1:
            errors = Squares(self.arrays, tally.error).means
            seen = judged.glance._replace(error=errors.whole, noise=float(tally.noise.mean()))
            stays = excess.unexcused > 1
            fault: Fault = "undecided" if stays and self._is_material(key, seen.error) else ""
            return judged._replace(glance=seen, errors=errors, fault=fault, excess=excess.worst, stays=stays)
        is_persistent = excess.persistent > 1
        return judged._replace(
            fault="persistent" if is_persistent else "scatter",
            excess=excess.persistent if is_persistent else excess.scatter,
            error=tally.error,
            unit=tally.unit(is_persistent),
        )
