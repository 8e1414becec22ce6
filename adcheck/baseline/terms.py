"""The options that a check is made under, and which changes to them weaken it.

Every field of `Options` is watched, and any change to one counts as weakening unless its direction is
listed here as stricter. So a new key is safe before this file has heard of it.
"""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from adcheck.fingerprint import Terms
from adcheck.options import DEFAULTS, FUNCTION_KEYS, HAND_WRITTEN, Options
from adcheck.scenarios.scenario import Named
from adcheck.verdicts import read_marks

RTOL = "tolerance.rtol"
LEFT_OUT = "left_out"  # no option: how many inputs, outputs and claims the result names as unchecked
# No option either: pytest's test went on past this failure. The calls that follow vouch for that.
GOES_ON = "goes_on"
THEN_RAISES = "then_raises"  # nor this: the class of the error that then ended it, and a digest of its line
# These show in which checks ran, and in their inputs.
_SEEN_ELSEWHERE = ("backends", "seed")
# Each with the keys below it. It is stricter to give one of these, to raise it or to add to its list.
_DEMANDS = (*HAND_WRITTEN, "order", "against", "search", "options")
_DEMANDS += ("expect.value", "expect.gradient", "expect.rules")
# It is stricter to drop one of these, to raise it or to add to its list.
_LIMITS = ("budget", "modes")
# It is stricter to drop one of these, or to lower it.
_ALLOWANCES = ("tolerance", "broken", "reference")


def terms_of(options: Options, left_out: int = 0) -> Terms:
    """Those that differ from their defaults. Names and wording are left out, so that editing them is free."""
    terms: Terms = {LEFT_OUT: left_out} if left_out else {}
    for key, default in DEFAULTS.items():
        value = getattr(options, key)
        if value is default or key in _SEEN_ELSEWHERE:
            continue
        if key in FUNCTION_KEYS:
            terms[key] = _function(key, value, getattr(options, "function", None))
        elif key == "broken":
            marks = read_marks(value)
            terms |= {f"{key}.{mark.scope}" if mark.scope else key: mark.raises or True for mark in marks}
        elif key == "expect":
            # The expected numbers are the function's own, which are watched.
            found = {
                "value": True if value.value is not None else None,
                "gradient": len(options.expected_gradient) or None,
                "rules": options.expected_rules or None,
            }
            terms |= _flattened(key, {name: getattr(value, name) for name in value.__struct_fields__} | found)
        else:
            terms |= dict(_flattened(key, value).items() if _plain(value) != _plain(default) else ())
    return {key: value for key, value in sorted(terms.items()) if (key, value) != ("tolerance.atol", 0)}


def changed_terms(old: Terms, new: Terms, usual_rtols: tuple[float, float]) -> Iterator[tuple[bool, str]]:
    """Whether each change weakens the check, and what it is. `usual_rtols` held where none was given."""
    for key in sorted(old.keys() | new.keys()):
        was, now = old.get(key), new.get(key)
        if was == now or key in (LEFT_OUT, GOES_ON, THEN_RAISES):
            continue
        if key == RTOL:
            weakens = new.get(key, usual_rtols[1]) > old.get(key, usual_rtols[0])
        else:
            weakens = not _is_stricter(key, was, now)
        if now is None:
            yield weakens, f"`{key}` was dropped" + ("" if was is True else f" (it was {_text(was)})")
        elif was is None:
            yield weakens, f"`{key}` was added" + ("" if now is True else f" ({_text(now)})")
        else:
            yield weakens, f"`{key}` was {_text(was)} and is {_text(now)}"


def _is_stricter(key: str, was: Any, now: Any) -> bool:
    def is_among(keys: tuple[str, ...]) -> bool:
        return any(key == each or key.startswith(f"{each}.") for each in keys)

    if was is None or now is None:
        return is_among(_DEMANDS) if was is None else is_among(_LIMITS + _ALLOWANCES)
    return (
        _exceeds(now, was) if is_among(_DEMANDS + _LIMITS) else is_among(_ALLOWANCES) and _exceeds(was, now)
    )


def _exceeds(one: Any, other: Any) -> bool:
    if isinstance(one, list):
        return all(item in one for item in (other if isinstance(other, list) else [other]))
    return all(type(each) in (int, float) for each in (one, other)) and one > other


def _function(key: str, value: Any, function: Any) -> Any:
    if key in HAND_WRITTEN:
        return True
    if isinstance(value, Named) and isinstance(function, Named):
        value, function = ((each.module, each.expression.text.strip()) for each in (value, function))
        return "the function itself" if value == function else True
    return value if isinstance(value, str) else "the function itself" if value is function else True


def _flattened(key: str, value: Any) -> Terms:
    plain = _plain(value)
    if not isinstance(plain, dict):
        return {} if plain is None else {key: plain}
    return {
        path: part for name, item in plain.items() for path, part in _flattened(f"{key}.{name}", item).items()
    }


def _plain(value: Any) -> Any:
    """As it will come back from JSON."""
    if isinstance(value, Struct):
        return {name: _plain(getattr(value, name)) for name in value.__struct_fields__}
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else type(value).__name__


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return "given" if value is True else f"{value:g}" if isinstance(value, float) else str(value)
