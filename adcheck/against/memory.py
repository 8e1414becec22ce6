"""Lets the runs of a check reuse one another's memory."""

import functools

import numpy as np

# Just under the largest block by which glibc still adjusts itself; see M_MMAP_THRESHOLD in mallopt(3).
_BYTES = 31 << 20


@functools.cache
def keep_freed_memory() -> None:
    """glibc gives freed memory back to the system, and the next run then pays for each page again.

    It keeps twice the largest block that it has seen freed. This one is never touched, and so costs nothing.
    """
    np.empty(_BYTES, np.uint8)
