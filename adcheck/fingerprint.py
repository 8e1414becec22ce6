"""The numbers that a baseline keeps of a check."""

import sys
from typing import Annotated, Any

from msgspec import Meta, Struct

_Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
# A label, with a number and how far that may move.
Readings = dict[str, tuple[_Finite, _Finite]]


class Fingerprint(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Enough of a value and its derivative for a baseline to notice that they moved."""

    value: Readings
    gradient: Readings = {}


# The options that a check was made under, such as {"order": 2, "tolerance.rtol": 0.01}.
Terms = dict[str, Any]
