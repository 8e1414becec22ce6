"""How many times larger a seed is made. A random one lies near 1, where no clamp on it shows."""

import math

# A power of two, so that a linear map gives the same digits.
LOSS_SCALE = 1024
# Terms on the way may be far larger than a result, and float16 ends at 65,504.
_MOST_IN_FLOAT16 = 1024.0


def loss_scale_in_float16(largest: float) -> int:
    """Given the largest entry of any derivative. It is 1 if there is no room."""
    room = min(_MOST_IN_FLOAT16 / largest, LOSS_SCALE) if largest else LOSS_SCALE
    return 2 ** int(math.log2(room)) if room > 1 else 1
