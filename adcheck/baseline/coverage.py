"""Conditions and trials that a check has lost, since the function now refuses them."""

from collections.abc import Iterator

from adcheck.fingerprint import Fingerprint

# Whether a singular matrix raises depends on the BLAS, so a search may lose this share of a kind's trials.
_SHARE = 0.1
_FEW_VALUES = 2


def lost_coverage(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    if was.edition:
        for condition in now.refused:
            if condition not in was.refused:
                yield f"is no longer checked when {condition}, since the function raises"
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
