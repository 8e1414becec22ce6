"""Every number that a verdict under `against` depends on, with its reason.

Sizes are root mean squares over a *block*: the tensor, one row, one slice along an axis, or one entry.
"""

from typing import NamedTuple


class Limits(NamedTuple):
    """A tensor has many rows and more entries, and all of a row's roundings may come from one number."""

    whole: float
    block: float
    entry: float  # and any block with fewer than `FEW`


FEW = 8
# In this many entries, no rounding looks like one factor by chance. In fewer, each entry is a block.
MANY = 32
# The limit for a whole tensor grows by this share over the square root of its entries.
CHANCE = 1.5
# One sample of the noise may be small by chance, so no block is held below this share of the tensor's.
POOLED = 0.5

# The first look

# An error within this many times that of merely storing the truth needs no further look.
CLEAR = Limits(3.0, 3.7, 8.0)
# Half precision has an epsilon above this. In finer ones every step rounds, so the noise is the unit.
HALF_PRECISION = 1e-5
# No fault is finer than this, and two right algorithms in float64 may differ by nearly as much.
FINEST_EPSILON = 1e-13


# Conviction

# An error that stays when the roundings change is a fault beyond this many times the kernel's own scatter.
PERSISTENT = Limits(2.5, 2.8, 8.0)
# So is a block's factor, if the same at every look, beyond this many epsilons. A rounded constant gives 0.5.
FACTOR = 0.6
# A factor drifts with the inputs if a line leaves this many times less scatter, which is seldom chance.
DRIFT = 2.0
# So do a tensor's errors, at this many times less. If they hang on one rounding, chance does that 1 in 1,000.
SMOOTH = 2.5
# Scatter is a fault beyond this many times the plain version's, with its inputs moved by one rounding. A row
# may hang on one large product, whose own rounding is several times what its small terms pass on.
SCATTER = Limits(2.0, 6.0, 12.0)
# In the median row, chance plays little part, so the limit is near that of the whole.
USUAL_SCATTER = 3.0
# The plain version's own error in half precision counts as noise if it is at most this many times that. A
# larger one says nothing: on a CPU, or across a kink, it can be 70 times a good kernel's. A kernel's
# material error passes if it is at most this many times the plain version's.
LIKE_PLAIN = 3.0
# In single and double precision, the order of a long sum alone may make this many times more. The next
# coarser format makes thousands.
OTHER_ORDER = 100.0
# Of the noise that ill conditioning adds, only as many times count as the longest array's sum could make.
# A sum inside may be longer than any array, so it is at least this, which is for about 800 terms.
LEAST_OTHER_ORDER = 16.0
# And another formula for a constant or an angle may leave this many times the plain version's own error.
OTHER_FORMULA = 4.0
# A score that sums n products of one sign rounds by sqrt(n) times what their own roundings pass on, and by
# no more than the square of that in epsilons, if each is large. This is for n = 256.
ALIGNED = 16.0
# A result that is computed anew is off by at most this many epsilons, as exp(s - lse) is for scores of 2,000.
LARGEST_ARGUMENT = 1000.0
# The digits that the plain version loses are measured with its inputs shrunk by these shares. Less would not
# round 1 + exp(-15) afresh, and more would change what saturates.
SHRUNK_BY = (0.002, 0.005, 0.009, 0.014)

# Further looks

# The kernel is run at up to this many points, each with other roundings, and convicted after no fewer.
MOST_LOOKS, FEWEST_LOOKS = 8, 3
# A tensor of fewer than `MANY` entries has few samples at each look, so while in doubt it gets this many.
MOST_TINY_LOOKS = 64
# Such a derivative is also tried with this many more seeds. A fault that half of all seeds hide then passes
# once in 250 times.
MORE_SEEDS = 7
# A tensor is left alone once every block is within this share of its limit, or one is this far beyond it.
ACQUITTED, CONVICTED = 0.75, 4.0
# From one look to the next, the inputs shrink by about this many units in their last place, unevenly.
SHRINK = 1.6
# Before a conviction, the noise is drawn this many more times. A kink is crossed only now and then.
EXTRA_DRAWS = 12
# This many more draws move each row of a saved result by up to this many epsilons, which is one rounding.
ROW_DRAWS, ROW_ROUNDING = 4, 0.4
# A tensor is sensitive to its inputs if its noise is this many times the error of storing it.
SENSITIVE = 2.0
# A backward may have this many roundings for each that is measured, or that most of its rows show.
UNMODELLED = 3.0

# A calmer point

# It is sought for a tensor whose noise is beyond this many epsilons. Less hides little, and is not worth
# another run of the kernel.
ILL_CONDITIONED = 1.5
# An input is halved until its size is below this. A sigmoid or a softmax of such numbers does not saturate.
CALM_SIZE = 1.25
# That point speaks for a tensor whose noise is this many times less there. Any other is only a second chance
# of a false alarm.
CALMER = 2.0
# A fault found there is followed back to the given point, at these shares of the way. Any nearer to that, a
# fault that only dwindles could not be told from one that has ended.
WAY_BACK = (1 / 2, 3 / 4, 1 / 4, 7 / 8, 1 / 8, 1 / 16)
# It has ended where its error is this many times less. A steady fault varies by less with the inputs.
ENDED = 4.0
# An input is not reversed if that would move zeros or infinities into this share of it. They are a mask.
MASKED = 0.05

# A later call

# A tensor is off there if its error is material, and this many times what it was at the given point.
STALE = 10.0

# What a pass leaves open

# An error is material beyond 1% and this many epsilons. A block in which one could hide is unresolved.
# One that stays from look to look is material at 1%, since roundings seldom do.
RESOLVED_EPSILONS = 4.0
# Where a few rows dominate, one seed may show this many times less than a derivative's usual error. So from
# there on it is measured over all seeds.
BY_SEED = 3.0
# But not beyond this many entries, where that takes much memory and one seed has many samples.
MOST_POOLED = 100_000
# A tensor is rounded once if this share of its large entries is right to the last digit. One more rounding
# spoils twice as many. It is told from a sample of about this many entries.
ONCE_ROUNDED, MOST_SAMPLED = 0.9, 10_000
# An error stays if another run has this share of it.
STAYING = 0.5
# A smaller error is still told if it is this many times that of storing the truth, in the whole tensor or in
# a row or column. Storing alone leaves up to 2.4 times. In fine precision both are `OTHER_ORDER`.
TOLD_WHOLE, TOLD_LINE = 3.0, 8.0

# Naming the block

# A slice is wrong where its error is this many times its noise.
WRONG_SLICE = 3.0
# A wrong block is a multiple of the truth if that leaves no more than this share of its error.
FITS = 0.3
# A run of small slices that look right ends a block only if it has odds below this of being chance.
GAP_ODDS = 1e-3
