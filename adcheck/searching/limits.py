"""The numbers that bound a search, and those that a finding depends on."""

# Effort

MOST_TRIALS, SECONDS = 400, 60.0  # unless `search` says
# These follow the single changes, unless `trials` asks for more. A framework's calls cost several times more.
PAIRS, PAIRS_IN_NUMPY = 80, 200
PAIRS_PER_OPTION = 20  # more, since each runs other code
UNLIKELY_PAIRS = 8  # of each kind, on a framework
COST_OF_COMPILING = 13  # in pairs
SHARE_OF_SINGLES = 0.75  # so that a function of many arguments still gets pairs
# At special values, a trial that needs more calls sits on many kinks or in noise, and seldom decides.
CALLS, CALLS_PER_FIRST_CALL = 200, 4
# More, to compare the claims on many faces at a tie, or to find one wrong entry along a long axis.
PATIENT_CALLS = 2_000
CALLS_FOR_A_SUSPECT = 20_000  # more, where a look at a tie or another seed has already shown a gap
CALLS_TO_LIST = 100  # more, for the one failure that is reported
SECONDS_TO_SHRINK = 20.0
OVERTIME = 0.25  # as a share of the search's time. It ends before a scenario's `timeout` strikes.
SIZES_TO_TELL_RULES = 14  # trials, after a bisection, that put a trigger's rule to the test
TRIALS_TO_NARROW = 40  # a failure down to the entries that it needs
MOST_PROBES = 200  # calls that find out which axes go together
# Calls that find the parts of refused changes. Two entries among a thousand take about 60.
PROBES_TO_SPLIT, PROBES_TO_SPLIT_ONE = 600, 80
SHORT = 16  # up to this many entries, each gets its own turn
TURNS, TURNS_IN_NUMPY = 48, 200  # of those and of parts, beyond `MOST_TRIALS`
# Trials that put the entries in another order, to tell a fault of the values from one of a size.
ORDERS_AT_A_SIZE, ORDERS_AT_THE_GIVEN_SIZE = 4, 24
# A resized input has at most this many entries, or this many times those given.
MOST_ENTRIES, MOST_GROWTH = 2_000, 4.5
MOST_OUTPUTS = 5_000

# Findings

# An entry must be wrong by this share of itself. Less is a formula that loses digits at an extreme value.
MATERIAL = 1e-3
# And the error, over the input's usual size, must come to this share of the output. The slope of softplus at
# -40 is not 0, but nobody is harmed by that.
NEGLIGIBLE = 1e-6
ROUNDINGS = 30  # or else to this many roundings, which in single precision is more
# Under `against`, noise must be this many times what the precision explains. So must any error in a half
# precision that the user did not ask about. At special values terms cancel, which makes more rounding.
MULTIPLE, MULTIPLE_AT_SPECIAL_VALUES = 4, 20
MATERIAL_IN_HALF_PRECISION = 0.03  # four roundings of bfloat16
CONFIRMATIONS = 2  # other seeds, with one of which the failure must show again, and calm points
ROUNDINGS_TO_A_KINK = 4  # of the inputs. A kink within these may be crossed by the rounding of a result.
# At a calm point the inputs are this many times smaller, which undoes the growth of a sum of 257 terms.
CALMER = 16
STILL_OFF = MULTIPLE / 2  # there, where chance may have made the error smaller
