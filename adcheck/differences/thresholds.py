"""Every number that a verdict depends on, with its reason.

An input's *length* is the distance over which it is expected to act, and steps are given as shares of it.
An output's *floor* is the least noise that it can have: its rounding, or more where more was measured.
"""

# Steps

# Between neighbouring steps. Not a whole number, or rounding errors would line up and pass for a slope.
RATIO = 1.87
# The first step is this many times the fifth root of the noise, where truncation and noise balance.
FIRST_STEP = 2.0
# No first step is longer, or it would often cross zero, where many domains end.
LONGEST_FIRST_STEP = 0.2
# A step of this share leaves a plain central difference nothing to add.
FULL_STEP = 0.03
# Steps range this far from a length, since an input of zero says nothing of its units.
SHORTEST_STEP, LONGEST_STEP = 1e-40, 1e24
# An output that has not moved within this many lengths never does. It leaves room for products to be taken.
FAR = 1e12
# A step spans at least this many floats, so that it can be divided into a stencil's nodes.
FEWEST_FLOATS = 8
# An input below this is an underflow or a residue, and no hint of a length.
RESIDUE = 1e-42
# The search for a step strides over this many at a time, and makes no move for fewer than this many.
STRIDE, LEAST_GAIN = 5, 2
# A kink that is still there after this many ever longer strides is at the point, for all that shows.
KINKED_DESCENTS = 3
# Outputs may each need steps of their own. This bounds what one line spends on them.
MOST_WINDOWS = 24

# Error bars

# An error bar allows for this many floors, and this many misfits. The misfit is only two samples.
FLOORS, MISFITS = 2.0, 5.0
# Up to this many floors, a misfit is rounding, and shorter steps have nothing more to show.
CLEAN = 20.0
# The terms of a smooth function fall off faster than this. Those of noise, kinks and jumps do not.
ROUGH = 0.1
# Intervals are taken to disagree only beyond this many error bars, which chance almost never reaches.
MARGIN = 3.0

# Telling rounding from steps that are meant

# Rounding this many times coarser than expected is no chance: that has odds of one in as many.
COARSE = 1e3
# Roughness this small beside the output is noise, whatever it looks like. Long sums in float64 make it.
FAINTEST_FEATURE = 1e-13
# Jumps this small beside the output are rounding. Single precision inside a function makes them.
ROUNDING_OF_VALUE = 1e-6
# So are jumps this small beside the move over a length. Half precision makes them; 8-bit grids are coarser.
ROUNDING_OF_MOVE = 5e-4
# Terms that cancel, as in exp(x) - 1, leave no trace of their size. They are taken to be near 1 within
# steps up to this long.
CANCELLATION_STEP = 1e-2
# Scatter between neighbouring floats is noise up to this share of the output. More may be a fast wave.
LOUDEST_NOISE = 3e-3
# One measurement stands out from another, or from the noise, when it is this many times larger.
DISTINCT = 10.0
# The spacing of twin points grows by this factor, up to this share of the step.
TWIN_GROWTH, WIDEST_TWIN = 300.0, 3e-2
# Twins further apart than this share of the step scatter across kinks too.
CLOSE_TWIN = 1e-3
# Halving a range of steps this often leaves a millionth of a step, in which only a jump can move far.
HALVINGS = 24
# A solver changes its steps somewhere between these multiples of a length. The range gets this many parts.
SWITCH_RANGE, SWITCH_SAMPLES = (-1.0, 3.0), 16
# Stairs give out where they are finer by this power of the epsilon: 50,000 in float64, 120 in float32.
# Grids that are meant seldom vary as much, and the input's own floats leave room for little more.
GIVING_OUT = 0.3
# A jump, or its reciprocal, with no more digits than this was chosen by someone.
ROUND_DIGITS = 3
# Before a conviction, steps of these many lengths look for stairs whose treads are wider than all others.
LONG_STEPS = (0.125, 100.0)
# Stairs around a point show within this share of a length, which leaves most inputs their sign.
HALF_STEP = 0.5
# Up to this many groups of flat entries are tried for stairs: enough to reach two entries among a million.
MOST_HALVES = 80
# With this many places in a length, sixth differences leave about 1e-10 of a smooth function.
JUMP_GRID = 128
# A line looks for noise this many times. Each look costs 5 calls or more.
MOST_NOISE_TESTS = 3

# What an entry is owed

# An entry is resolved when an error of this share would have shown in it.
RESOLVED = 1e-2
# Groups are split until their entries are known this well, so that errors of 1% cannot cancel unseen.
ADEQUATE = 1e-3
# Down to the tolerance, they are also split while the bound is this many times what the noise allows.
WASTED = 1e6
# A central difference with a full step gets within about this many floors of the move over a length. A
# group that does no worse is not split.
BLUNT = 3000.0
# A bound this small beside an output needs no splitting: it is near what float64 can show at all.
NEGLIGIBLE = 3e-9
# Errors cancel along a random direction to 1/k of their size with a chance of about 1/k. So a group
# needs no second direction if it is this many times sharper than is owed.
ONE_DIRECTION = 100.0
# The verdict rests on the entries that move the output by at least this share of the most that any does.
SIGNIFICANT = 1e-2
# Lengths that differ by more than this factor may be in different units, or one may be tiny by chance.
OTHER_UNITS = 100.0
# A steep entry may take steps that move the output this many times as far as a typical entry does.
STEEPEST = 10.0
# Up to this many entries are measured one by one, sooner than in smaller groups.
FEW = 6
# Beyond this many entries, a sample must first show that splitting their group would help.
MANY = 256
# The size of such a sample, and the gain in it that is worth the splitting.
SAMPLE, WORTHWHILE = 3, 3.0

# Convicting

# A gap must exceed this many error bars, at each of two or three sets of steps.
CONVICTING = 2.0
# A gap of this many error bars is beyond any misjudged noise. A smaller one is measured once more.
BEYOND_DOUBT = 100.0
# A conviction needs steps at which the gap adds up to this many rounding jumps, where steps can be that long.
TREADS = 30.0
# Plain differences bear a claim out at this many steps in a row. Those across one jump can match it at two.
AGREEING_STEPS = 3
# A tread of up to this many floats may be the rounding of a sum or a mean of as many inputs.
NARROW_TREAD = 1e4
# A solver's error is allowed up to this share of the gradient's norm, where the large entries show it too.
SOLVER_ERROR = 1e-7
# In lower precision a solver cannot get that far, and is usually stopped at 1e-5 or 1e-6.
SINGLE_SOLVER_ERROR = 1e-4
# A claim that swings about the slope stays on one side of it this many times by a chance of 1 in 4,000.
STEADINESS_SAMPLES = 12
# Where kinks cross, this many points around them miss a face of 3% by a chance of 1 in 2,000.
FACES_TRIED = 250
# This many random patterns of signs miss a tie between opposite entries by a chance of 1 in 4,000.
TIE_TRIALS = 12
# Mixed-precision training makes cotangents this large, which brings out a pullback that clips them.
LARGE_COTANGENT = 2.0**16
# Nudges of the point, in units of rounding, that roll the claim's own rounding errors afresh.
NUDGES = (3.0, 7.0, 13.0, 22.0, 31.0)
# Between these many floats from a tie, its rounding has faded. The first is short of the usual guard, 1e-12.
BESIDE_A_TIE = (300.0, 30_000.0)

# Cost

MOST_CALLS = 400_000
MOST_SECONDS = 60.0
# By default, a slow function still gets the calls that an ordinary verdict takes.
CALLS_BEFORE_THE_CLOCK_COUNTS = 300
# A call has stalled once it takes this many times as long as usual, and these seconds:
# enough to compile a new branch the first time, and less once the function is known to stall.
STALLED, STALLED_SECONDS = 100.0, (3.0, 0.3)
# Calls that take fewer seconds than this are watched only far from the point, since an alarm would slow them.
SLOW_CALL = 1e-3
# A rough function is called at its own point up to this many times, in case it is random now and then.
MOST_REPEATS = 20
# Once a failure is proved, more wrong entries are listed for this long, and up to this many.
SECONDS_TO_LIST, MOST_LISTED = 2.0, 32
# Nothing more is listed if that time would not cover the calls that one entry takes.
CALLS_TO_LIST_ONE = 25
# Up to this many inputs, all wrong entries are counted. Beyond it, their number is estimated.
MOST_COUNTED = 128
# The claimed Jacobian is built whole from up to this many products, each of which may cost a call.
MOST_PRODUCTS, MOST_ENTRIES = 10, 2_000_000
# A claim that has both products is a matrix already, and its columns cost no calls.
MOST_FREE_COLUMNS = 64
# Without a pullback, only the columns tell how large the entries are. This many of each input stand for the
# rest, and all are asked for, up to a limit, if that leaves entries unresolved.
SAMPLED_COLUMNS, MOST_COLUMNS_WHEN_UNCLEAR = 6, 10_000
# All are also asked for if that takes no longer than this, since only they can show one entry to be tiny.
SPARE_SECONDS = 3.0

# Low precision

# A function is tried in float64 if its value there differs by at most this share.
MOST_DIFFERENT = 0.05
# Four roundings of bfloat16.
BFLOAT16_RTOL = 2.0**-5
# In half precision, steps between these shares of a length refute a claim that is off by this share.
GROSS_STEPS, GROSS = (0.08, 0.25), 0.1
# A claim this many tolerances from its own formula in float64 cannot pass unless differences confirm it.
FAR_FROM_FORMULA = 5.0
