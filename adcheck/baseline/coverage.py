"""The conditions, trials and hand-written derivatives that a check no longer reaches."""

from collections.abc import Iterator

from adcheck.baseline.bounds import narrowed
from adcheck.fingerprint import Fingerprint

# Whether a singular matrix raises depends on the BLAS, so a search may lose this share of a kind's trials.
_SHARE = 0.1
_FEW_VALUES = 2


def lost_coverage(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    if was.edition:
        for condition in now.refused:
            if condition not in was.refused:
                yield f"is no longer checked when {condition}, since the function raises"
    # As when a dispatcher falls back to the plain version, whose numbers are the same.
    if was.is_custom and not now.is_custom:
        yield "no longer runs any custom rule, so none is checked"
    elif now.rules < was.rules:
        yield f"ran {was.rules} custom rules and runs {now.rules or 1}, so fewer are checked"
    if now.is_automatic and not was.is_automatic and was.edition == now.edition:
        yield "is now made by adcheck, so the hand-written one is no longer checked"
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
