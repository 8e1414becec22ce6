"""What a baseline keeps of a check: its numbers, and the options that it was made under."""

import sys
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
# A label, with a number and how far that may move.
Readings = dict[str, tuple[Finite, Finite]]
# The options that a check was made under, such as {"order": 2, "tolerance.rtol": 0.01}.
Terms = dict[str, Any]
# Which products of a Jacobian its readings come from, once it is too large to list.
Form = Literal["rows", "columns", "row sums", "column sums"]
# For "inputs", "value" and other parts with several arrays: their names, in the order of the readings.
Names = dict[str, list[str]]
# For each input, its lower and its upper bounds. A side that is open has none.
Bounds = dict[str, tuple[list[Finite], list[Finite]]]

# Raised when more is looked for, so that an empty part tells "there was none" from "nobody looked".
EDITION = 6
WITH_AUTHORS = 3  # the first that looked at whose code runs, at overwrites, and only at an object's switches
WITH_CONTAINERS = 4  # and at the value's containers, and at what a sparse array means
WITH_LEADING_AXES = 5  # and at the layouts of those
WITH_REACH = 6  # and at all that a run or a search reaches, and at texts with a digit or a slash
DOUBLE_RTOL = 1e-6


class Identity(NamedTuple):
    """Of a custom rule or an error. It is still the same one while either part is."""

    name: str  # or an error's words
    code: int  # a digest


class Checksums(Struct, array_like=True):
    """Weighted sums of a Jacobian's entries, which come out the same in either mode."""

    sums: Annotated[list[Finite], Meta(min_length=2)]
    slack: Finite  # how far all of them may move
    lone_slack: Finite  # how far a few may, while the others stay
    noise: Finite


class Finding(Struct, array_like=True):
    """A search's trial that fails. It has one reading of its inputs, and one of the wrong derivative."""

    words: str
    reason: str
    inputs: tuple[Finite, Finite] = (0.0, 0.0)
    claim: tuple[Finite, Finite] = (0.0, 0.0)
    broken: list[str] = []  # the conditions that it breaks there


class Survey(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Of one derivative's search, past its first finding. A trial goes by a digest of its words."""

    failing: dict[str, Finding] = {}
    undecided: str = ""
    is_cut_short: bool = False


class Pins(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The parts of a check that its failure at the given point kept from being judged."""

    broken: list[str] = []  # the conditions that it breaks
    products: dict[str, Readings] = {}  # those that are other code than the one in `gradient`
    trials: Readings = {}  # the claim at each trial of its search, by a digest of what that changed
    broken_in: dict[str, list[str]] = {}  # the further conditions that it breaks at those
    is_cut_short: bool = False
    # Only in a report: the products and trials that are right, and so may have moved; the trials in words.
    right: list[str] = []
    words: dict[str, str] = {}


class Reach(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Of a search. A trial goes by a digest of what it changed, in four letters."""

    passed: str = ""
    options: dict[str, int] = {}  # how many other values of each the function took
    # Only in a report: the trials that were refused, in words, and the function's parameters if known.
    refused: dict[str, str] = {}
    parameters: list[str] | None = None

    @property
    def keys(self) -> list[str]:
        return [self.passed[start : start + 4] for start in range(0, len(self.passed), 4)]


class Fingerprint(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Enough of a check's arguments, value and derivative for a baseline to notice that they moved."""

    value: Readings = {}
    gradient: Readings = {}  # of whichever derivative was checked
    shapes: str = ""  # of the value's arrays, where there are too many entries for `value` to name each
    form: Form = "rows"
    checksums: Checksums | None = None
    matrix: Readings = {}  # the derivative whole and by rows, where `gradient` is not that
    outside: Readings = {}  # its entries for those of an input that are not stepped, as under `structure`
    returned: str = ""  # the containers, dtypes and shapes of a hand-written one
    faint: Finite = 0.0  # the derivative's small entries feel a drift as much as one of this size would
    bits: int = 0  # a digest of its large entries
    is_slow: bool = False  # a slower machine might not afford `matrix`, so a baseline leaves that out
    integers: Readings = {}  # the outputs that are integer, boolean or text
    texts: Readings = {}  # the words of those that hold a number or a path too
    auxiliary: Readings = {}  # those that are marked as not differentiable
    objects: Readings = {}  # the floats inside returned objects that no backend opens
    choices: Readings = {}  # the rest of what those hold, such as an `Enum`'s member
    sparse: Readings = {}  # the sparse arrays among the outputs, by their entries' places
    container: str = ""  # what holds the value's arrays, unless it is one
    options: dict[str, Readings] = {}  # the value under each entry of `options`
    option_extras: "dict[str, Fingerprint]" = {}  # its other outputs there, from `integers` to `sparse`
    survey: Survey | None = None  # of a check that passed at the given point, beside any that failed
    pins: Pins | None = None  # of one that did not
    misfit: Readings = {}  # a derivative of the wrong shape, as it was returned
    errors: Readings = {}  # of each array of a kernel that is known to fail under `against`
    refused: list[str] = []  # the conditions that went unchecked, since the function raises under them
    trials: dict[str, int] = {}  # a search's `taken`
    reach: Reach | None = None
    bounds: Bounds = {}  # that a search kept within
    names: Names = {}
    types: Names = {}  # the outputs of each dtype, unless all have 64 bits
    tuples: list[str] = []  # the fields of the named tuples among them
    layouts: Names = {}  # the arguments' arrays by their layout in memory, unless all are contiguous
    edition: int = 0
    is_half: bool = False  # in float16 or bfloat16
    inputs: Readings = {}
    constants: Readings = {}
    overrides: list[str] = []  # the constants that stand in place of another default
    rtol: Finite = DOUBLE_RTOL  # that the check was held to
    unresolved: int = 0  # the check's `too_small`, less the entries that are only rounding error
    zeros: int = 0  # of a kernel's value, as far as the plain version has them too
    custom: list[Identity] = []  # the custom rules and operations that had a part in the derivative
    trusted: list[Identity] = []  # those that the plain version runs, and the kernel if it calls that
    authors: list[Identity] = []  # the functions that a hand-written derivative is, or wraps
    helpers: list[Identity] = []  # only in a report: the others that it runs
    overwrites: list[str] = []  # the arguments that the function overwrites
    claim_overwrites: list[str] = []  # those that a hand-written derivative does
    is_automatic: bool = False  # the derivative that was given as hand-written differentiates something
    raised: list[Identity] = []  # the error that met `expect.raises`
    # Only in a report: `integers` and `types` with how sparse outputs are stored, as up to edition 3.
    former: "Fingerprint | None" = None
    # Up to edition 2, in place of `custom`: whether any rule ran, and how many if several.
    is_custom: bool = False
    rules: int = 0
