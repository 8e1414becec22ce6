"""The numbers that a baseline keeps of a check."""

import sys
from typing import Annotated

from msgspec import Meta, Struct

_Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
# A label, with a number and how far that may move.
Readings = dict[str, tuple[_Finite, _Finite]]


class Fingerprint(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Enough of a value and its derivative for a baseline to notice that they moved."""

    value: Readings
    gradient: Readings = {}
