"""What no number shows of a check's arrays: types, layouts in memory and places in tuples."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from adcheck.baseline.arguments import dtype_name
from adcheck.baseline.ordering import packed, unpacked
from adcheck.baseline.overwriting import SPARSE
from adcheck.fingerprint import WITH_AUTHORS, WITH_CONTAINERS, Fingerprint, Names
from adcheck.leaves import unusual_parts
from adcheck.problem import Problem
from adcheck_engine.structures import leaves, path_name

_USUAL = ("float64", "complex128", "int64", "contiguous")


def types_of(dtypes: Mapping[str, np.dtype]) -> Names:
    return _grouped({name: dtype_name(dtype) for name, dtype in dtypes.items()})


def layouts_of(problem: Problem) -> Names:
    return _grouped(
        {
            path_name(path, argument.name): layout
            for argument in problem.arguments
            # An object's arrays may be its caches.
            if argument.differentiated
            or not unusual_parts(argument.value)
            or hasattr(argument.value, "dtype")
            for path, leaf in leaves(argument.value)
            if (layout := _layout(leaf))
        }
    )


def tuples_in(value: Any) -> list[str]:
    """The fields of each kind of named tuple."""
    named = (part for _, part in unusual_parts(value) if isinstance(part, tuple))
    return sorted({" ".join(getattr(each, "_fields", ())) for each in named} - {""})


def layout_changes(was: Fingerprint, now: Fingerprint, at: str) -> Iterator[str]:
    if how := _change(was.layouts, now.layouts):
        yield f"the layout of the arguments{at} changed: {how}"


def output_changes(was: Fingerprint, now: Fingerprint, at: str) -> Iterator[str]:
    if how := _change(was.types, now.types):
        yield f"the type of the value{at} changed: {how}"
    if was.edition >= WITH_CONTAINERS and was.container != now.container:
        before, after = (each.container or "an array or number" for each in (was, now))
        yield f"the value{at} came as {before}, and comes as {after}"
    if was.tuples == now.tuples:
        return
    gone, added = set(was.tuples) - set(now.tuples), set(now.tuples) - set(was.tuples)
    for old, new in itertools.product(map(str.split, sorted(gone)), map(str.split, sorted(added))):
        if any(name in new and new.index(name) != place for place, name in enumerate(old)):
            yield f"a returned tuple{at} was ({', '.join(old)}) and is ({', '.join(new)})"


def new_overwrites(was: Fingerprint, now: Fingerprint, name: str) -> Iterator[str]:
    """`name` is the derivative's."""
    if min(was.edition, now.edition) < WITH_AUTHORS or (was.overwrites, was.claim_overwrites) == (
        now.overwrites,
        now.claim_overwrites,
    ):
        return
    # Code that raised may not have come as far as that.
    for who, has_run, before, after in (
        ("the function", was.value, was.overwrites, now.overwrites),
        (name, was.returned, was.claim_overwrites, now.claim_overwrites),
    ):
        after = [each for each in after if each != SPARSE or was.edition >= WITH_CONTAINERS]
        if has_run and (added := Counter(after) - Counter(before)):
            yield f"{who} now overwrites {' and '.join(added)}"


def _layout(leaf: Any) -> str:
    if isinstance(leaf, np.ndarray):
        if leaf.flags.c_contiguous:
            return "contiguous"
        strides, unit = leaf.strides, leaf.itemsize
    elif hasattr(type(leaf), "stride") and str(getattr(leaf, "layout", "")) == "torch.strided":
        strides, unit = leaf.stride(), 1
    else:
        return ""
    axes = [
        (step, size) for step, size in zip(strides, leaf.shape, strict=True) if size > 1 and all(leaf.shape)
    ]
    for step, size in sorted(axes):
        if step != unit:
            return "strided"
        unit *= size
    return "contiguous" if axes == sorted(axes, reverse=True) else "transposed"


def _grouped(kinds: Mapping[str, str]) -> Names:
    """The names of each kind, unless all are of the usual ones."""
    if all(kind in _USUAL for kind in kinds.values()):
        return {}
    return {
        kind: packed([name for name in kinds if kinds[name] == kind]) for kind in sorted({*kinds.values()})
    }


def _change(old: Names, new: Names) -> str:
    """By name, and what is left by count, so that renaming is free."""
    if old == new:
        return ""
    was, now = ({name: kind for kind in each for name in unpacked(each[kind])} for each in (old, new))
    for name, kind in was.items():
        if now.get(name, kind) != kind:
            return f"{name or 'it'} was {kind} and is {now[name]}"
    gone, added = _unusual(was, now), _unusual(now, was)
    for kinds, counts, words in ((was, gone - added, "is no longer"), (now, added - gone, "is now")):
        for name, kind in kinds.items():
            if kind in counts and not (name in was and name in now):
                return f"{name or 'it'} {words} {kind}"
    return ""


def _unusual(kinds: Mapping[str, str], matched: Collection[str]) -> Counter[str]:
    return Counter(kind for name, kind in kinds.items() if name not in matched and kind not in _USUAL)
