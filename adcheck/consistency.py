"""The rules for options that their types cannot state. Files and `adcheck.check` are held to the same."""

import re
from collections.abc import Mapping
from typing import Any

from adcheck.backends import registry
from adcheck.options import HAND_WRITTEN, ExceptionName, Options, as_list
from adcheck.spelling import suggest

_EXCEPTION_NAME = ExceptionName.__metadata__[0].pattern  # type: ignore[attr-defined]


class InvalidOption(ValueError):
    def __init__(self, message: str, *path: str) -> None:
        """`path` leads from the key to the part of its value that is at fault."""
        super().__init__(message)
        self.path = path


def check_options(options: Options) -> None:
    for name in as_list(options.backends):
        backend = registry.find(name)
        if backend is None:
            advice = suggest(name, registry.names())
            raise InvalidOption(f"`backends`: `{name}` is not valid; {advice}", "backends", name)
        if backend.is_hand_written and not options.derivatives:
            raise InvalidOption(f"the `{name}` backend needs one of {', '.join(HAND_WRITTEN)}", "backends")
    if isinstance(options.gradient, str) and isinstance(options.jacobian, str):
        raise InvalidOption("`gradient` and `jacobian` cannot both be `returned`", "jacobian")
    if options.against is not None and options.reference is not None:
        message = (
            "`against` and `reference` cannot go together: the value must match the one and not the other"
        )
        raise InvalidOption(message, "against")
    if options.search and isinstance(options.reference, str):
        raise InvalidOption("`search` needs finite differences, which `reference: none` turns off", "search")
    for name, axes in (options.shapes or {}).items():
        if axes.split().count("...") > 1 or not all(
            re.fullmatch(r"\w+|\.{3}", each) for each in axes.split()
        ):
            message = f'`shapes.{name}`: expected axis names such as "b n d" or "... d", got `{axes}`'
            raise InvalidOption(message, "shapes", name)
    if isinstance(options.broken, dict):
        _check_marks(options.broken)
    _check_expectations(options)


def _check_marks(marks: Mapping[str, Any]) -> None:
    one_mark = ("reason", "raises")
    for scope in marks:
        if scope not in one_mark and scope not in HAND_WRITTEN and registry.find(scope) is None:
            advice = suggest(scope, [*one_mark, *registry.names(), *HAND_WRITTEN])
            raise InvalidOption(f"unknown key `{scope}` in `broken`; {advice}", "broken", scope)
    if not marks.keys().isdisjoint(one_mark):
        if not isinstance(marks.get("reason"), str):
            raise InvalidOption("`broken` needs a reason", "broken")
        if marks.keys() - set(one_mark):
            raise InvalidOption(
                "`broken` takes one `reason`, or one for each backend or derivative", "broken"
            )
        raises = marks.get("raises")
        if raises is not None and not (isinstance(raises, str) and re.search(_EXCEPTION_NAME, raises)):
            message = (
                f"`broken.raises`: expected the name of an exception, such as ValueError, got `{raises}`"
            )
            raise InvalidOption(message, "broken", "raises")
    elif not marks or None in marks.values():
        raise InvalidOption("`broken` needs a reason", "broken")


def _check_expectations(options: Options) -> None:
    if isinstance(options.reference, str) and not options.expected_gradient:
        raise InvalidOption("`reference: none` needs `expect.gradient` to check against", "reference")
    if options.expect.raises and (
        options.expected_value is not None or options.expected_gradient or options.expected_rules
    ):
        message = "`expect.raises` cannot go with other expectations: none would be checked"
        raise InvalidOption(message, "expect")
