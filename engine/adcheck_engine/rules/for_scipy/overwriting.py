"""`overwrite_a` and its like. SciPy works on copies, and what it does to one is then done to the argument."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.aliases import Function
from ...core.context import context
from ...core.errors import NoRuleError
from ...core.frames import user_line
from ...core.lost import lost
from ...core.records import raw
from ...core.snapshots import same_bits
from ...core.views import freeze, layout
from ..table import no_rule

_ADVICE = "Leave out the `overwrite_` option"


class Overwriting:
    """Calls a function that may overwrite its arguments, and keeps those."""

    def __init__(self, name: str, function: Function) -> None:
        self._name, self._function = name, function
        self._copies: Sequence[Any] = ()
        self._results: Sequence[Any] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._function(*args, **kwargs)
        self._copies = (*args, *kwargs.values())
        self._results = result if type(result) is tuple else (result,)
        return result

    def passed_on(self, arguments: Sequence[Any], result: Any) -> Any:
        """The result, once the arguments hold what they would in a plain call."""
        results = list(result) if type(result) is tuple else [result]
        for argument, copy in zip(arguments, self._copies, strict=True):
            # SciPy hands LAPACK a copy of an array that has gaps.
            if type(raw(argument)) is np.ndarray and layout(argument).flags.forc:
                self._pass_on(argument, copy, results)
        return tuple(results) if type(result) is tuple else results[0]

    def _pass_on(self, argument: Any, copy: np.ndarray, results: list[Any]) -> None:
        places = [k for k, each in enumerate(self._results) if _is_the_array(each, copy)]
        if not places and same_bits(copy, raw(argument)):
            return
        if context.tapes[0].compiles:
            context.tapes[0].refuse(NoRuleError(f"{self._name} overwrites an argument at {user_line()}"))
        if type(argument) is np.ndarray:
            no_rule(f"{self._name}, where it overwrites an array that is not being traced,", _ADVICE)
        if places:
            argument[...] = results[places[0]]
            results[places[0]] = argument
        else:
            reason = (
                f"{self._name} at {user_line()} overwrites an array, which is used afterwards. {_ADVICE}."
            )
            argument[...] = lost(copy, reason)
        others = (each for k, each in enumerate(self._results) if k not in places[:1])
        if any(type(each) is np.ndarray and np.may_share_memory(each, copy) for each in others):
            freeze(argument)  # a later write would change that result too


def _is_the_array(result: object, array: np.ndarray) -> bool:
    return type(result) is np.ndarray and result.__array_interface__ == array.__array_interface__
