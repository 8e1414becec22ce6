"""The code, conditions and trials that a check no longer reaches."""

from collections.abc import Iterator

from adcheck.baseline.bounds import narrowed
from adcheck.baseline.identity import lost
from adcheck.fingerprint import WITH_AUTHORS, WITH_LEADING_AXES, Fingerprint

# Whether a singular matrix raises depends on the BLAS, so a search may lose this share of a kind's trials.
_SHARE = 0.1
_FEW_VALUES = 2
_FEW_ZEROS = 2  # so many, and that share, may be zero by the luck of a rounding


def lost_code(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    """As when a dispatcher falls back to the plain version, whose numbers are the same."""
    before, after = (
        len(was.custom) or was.rules or was.is_custom,
        len(now.custom) or now.rules or now.is_custom,
    )
    if before and not after:
        yield "no longer runs any custom rule, so none is checked"
    elif now.custom and (gone := lost(was.custom, now.custom)):
        others = ", ".join(each.name for each in lost(now.custom, was.custom))
        names = ", ".join(each.name for each in gone)
        yield f"no longer runs the custom rule of {names}" + (f", but that of {others}" if others else "")
    elif after < before:
        yield f"ran {before} custom rules and runs {after:d}, so fewer are checked"
    is_known = min(was.edition, now.edition) >= WITH_AUTHORS
    if is_known and was.value and (added := lost(now.trusted, was.trusted)):
        names = ", ".join(each.name for each in added)
        yield f"is compared with a plain version that now runs {names}, so a fault there would be in both"
    # One that gave no numbers may have raised before it came to differentiate.
    if now.is_automatic and was.gradient and not was.is_automatic and is_known:
        yield "now comes from automatic differentiation, so hand-written code is no longer checked"


def lost_coverage(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    if was.edition:
        for condition in now.refused:
            was_tried = was.edition >= WITH_LEADING_AXES or not condition.endswith("leading axes")
            if was_tried and condition not in was.refused:
                yield f"is no longer checked when {condition}, since the function raises"
    if now.zeros < (1 - _SHARE) * was.zeros - _FEW_ZEROS:
        yield f"is of a kernel that leaks: its value had {was.zeros:,} exact zeros, and has {now.zeros:,}"
    yield from narrowed(was.bounds, now.bounds)
    # A search that ran out of time has no counts, and says so among what it left out.
    for kind, count in was.trials.items() if now.trials else ():
        left, spare = now.trials.get(kind, 0), _SHARE * count
        if kind == "value":
            # Some values come from the numbers in the code, so an edit alone may drop them.
            refused = now.trials.get("refused", 0) - was.trials.get("refused", 0)
            is_lost = min(count - left, refused) > max(spare, _FEW_VALUES)
        else:
            is_lost = kind != "refused" and count - left > spare
        if is_lost:
            yield f"is searched less: the function took {count:,} changes of {kind}, and takes {left:,}"
