"""The keywords of `adcheck.check`, held to the types that a scenario file's keys have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from adcheck.consistency import check_options
from adcheck.options import FUNCTION_KEYS, TYPES, WORDS, Options
from adcheck.spelling import suggest
from adcheck_engine.extend import name_of


def read_keywords(keywords: Mapping[str, Any], inputs: Sequence[str]) -> Options:
    """`inputs` are the names of the arguments that are differentiated. None counts as left out.

    So does a mark whose condition is false, as in `broken=is_old and "why"`.
    """
    written = {}
    for key, value in keywords.items():
        if key not in TYPES:
            raise TypeError(f"check has no keyword `{key}`; {suggest(key, TYPES)}")
        if value is None or (key == "broken" and value is False):
            continue
        if key in FUNCTION_KEYS:
            written[key] = _function(key, value)
        elif key == "options" and isinstance(value, Mapping):
            written[key] = {name: _as_a_list(values) for name, values in value.items()}
        else:
            written[key] = _expectations(value, inputs) if key == "expect" else _as_in_a_file(value)
    try:
        options = msgspec.convert(written, Options)
    except msgspec.ValidationError:
        raise _refusal(written) from None
    check_options(options)
    return options


def _function(key: str, value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and value == WORDS.get(key)):
        return value
    word = f', or "{WORDS[key]}"' if key in WORDS else ""
    raise TypeError(f"{key} must be a function of the same arguments{word}; got a {type(value).__name__}")


def _as_a_list(values: Any) -> Any:
    """Its items are for the function, so they stay as they are."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | Mapping) else values


def _as_in_a_file(value: Any) -> Any:
    """A file has no NumPy scalars or tuples, and gives a class or a function by its name."""
    if isinstance(value, Mapping):
        return {key: _as_in_a_file(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | np.ndarray | type):
        return [_as_in_a_file(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return name_of(value) if callable(value) else value


def _expectations(expect: Any, inputs: Sequence[str]) -> Any:
    if not isinstance(expect, Mapping):
        return expect
    found = {
        key: item if key in ("value", "gradient") else _as_in_a_file(item) for key, item in expect.items()
    }
    gradient = found.get("gradient")
    if gradient is not None and not isinstance(gradient, Mapping):
        parts = list(gradient) if len(inputs) > 1 else [gradient]
        if len(parts) != len(inputs):
            raise ValueError(f"`expect.gradient` needs one part for each input: {', '.join(inputs)}")
        found["gradient"] = dict(zip(inputs, parts, strict=True))
    return found


def _refusal(written: Mapping[str, Any]) -> ValueError:
    causes = []
    for key, value in written.items():
        try:
            msgspec.convert(value, TYPES[key])
        except msgspec.ValidationError as error:
            causes.append(f"{key}={value!r} is not valid: {error}")
    return ValueError("; ".join(causes))
