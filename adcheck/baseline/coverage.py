"""The code, conditions and trials that a check no longer reaches."""

from collections.abc import Iterator

from adcheck.baseline.authors import lost_authors
from adcheck.baseline.bounds import narrowed
from adcheck.baseline.identity import lost
from adcheck.diff import counted
from adcheck.fingerprint import WITH_AUTHORS, WITH_LEADING_AXES, WITH_REACH, Fingerprint, Reach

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
    elif now.edition >= WITH_REACH and (gone := lost_authors(was, now)):
        yield f"no longer runs {', '.join(each.name for each in gone)}, so that is no longer checked"


def lost_coverage(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    if was.edition:
        for condition in now.refused:
            was_tried = was.edition >= WITH_LEADING_AXES or not condition.endswith("leading axes")
            if was_tried and condition not in was.refused:
                yield f"is no longer checked when {condition}, since the function raises"
    if now.zeros < (1 - _SHARE) * was.zeros - _FEW_ZEROS:
        yield f"is of a kernel that leaks: its value had {was.zeros:,} exact zeros, and has {now.zeros:,}"
    yield from narrowed(was.bounds, now.bounds)
    if was.reach and now.reach and (gone := _lost_trials(was.reach, now.reach)):
        others = f" (and {counted(len(gone) - 1, 'more trial')})" if len(gone) > 1 else ""
        yield f"is searched less: it is no longer checked when {gone[0]}{others}"
    else:
        yield from _fewer_trials(was, now)


def reaches_more(was: Fingerprint, now: Fingerprint) -> bool:
    """Not just by a trial that is decided on one machine and not on another."""
    if not (was.reach and now.reach):
        return False
    added = set(now.reach.keys) - set(was.reach.keys)
    return bool(added) and (
        len(added) > _SHARE * len(was.reach.keys)
        or now.trials.get("refused", 0) < was.trials.get("refused", 0)
        or now.reach.options != was.reach.options
    )


def _lost_trials(was: Reach, now: Reach) -> list[str]:
    missing = set(was.keys) - set(now.keys)
    return [words for key, words in now.refused.items() if key in missing]


def _fewer_trials(was: Fingerprint, now: Fingerprint) -> Iterator[str]:
    """For those that are no longer made at all, and for a record that does not name its trials."""
    # A search that ran out of time has no counts, and says so among what it left out.
    for kind, count in was.trials.items() if now.trials else ():
        left, spare = now.trials.get(kind, 0), _SHARE * count
        if kind == "value":
            # Some values come from the numbers in the code, so an edit alone may drop them.
            refused = now.trials.get("refused", 0) - was.trials.get("refused", 0)
            is_lost = min(count - left, refused) > max(spare, _FEW_VALUES)
        else:
            removed = _of_removed_options(was.reach, now.reach) if kind == "option" else 0
            is_lost = kind != "refused" and count - removed - left > spare
        if is_lost:
            before = counted(count, "change")
            yield f"is searched less: it was checked at {before} of {kind}, and now at {left:,}"


def _of_removed_options(was: Reach | None, now: Reach | None) -> int:
    """No caller can take the path of a parameter that is gone."""
    if not (was and now) or now.parameters is None:
        return 0
    return sum(count for name, count in was.options.items() if name not in now.parameters)
