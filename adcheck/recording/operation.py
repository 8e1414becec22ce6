"""One recorded call of an operation that can be checked on its own, in any backend."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from adcheck.options import Order, ToleranceKeys
from adcheck.problem import Argument, Problem
from adcheck.results import Blame
from adcheck_engine.extend import Site, is_infrastructure, package_of, site_of
from adcheck_engine.structures import leaves, map_leaves, path_text


class Operation(NamedTuple):
    name: str
    target: Any  # what the user's code calls, or the class whose `apply` it calls
    function: Callable[..., Any]
    rule: Any  # or the function itself, if its rule is not written in Python
    args: Sequence[Any]  # as the backend's own values, without their derivatives
    parameters: Sequence[str]  # as many names for them as are known
    keywords: dict[str, Any]
    differentiated: Sequence[bool]  # for each leaf of `args`
    stack: Sequence[Site]
    is_used: bool = True
    has_a_forward_rule: bool = False  # from which the framework also makes the reverse mode

    def inputs(self) -> dict[str, Any]:
        """The differentiated leaves, by name."""
        names = [*self.parameters, *(f"arg{k}" for k in range(len(self.parameters), len(self.args)))]
        found = [
            (name + path_text(path), leaf)
            for name, arg in zip(names, self.args, strict=False)
            for path, leaf in leaves(arg)
        ]
        return dict(pair for pair, wanted in zip(found, self.differentiated, strict=True) if wanted)

    def called_with(self, *inputs: Any) -> Any:
        given, flags = iter(inputs), iter(self.differentiated)
        args = [
            map_leaves(lambda leaf: next(given) if next(flags) else _copied(leaf), arg) for arg in self.args
        ]
        return self.function(*args, **self.keywords)

    def alone(self, within: Problem, order: Order) -> Problem:
        arguments = [Argument(name=name, value=value) for name, value in self.inputs().items()]
        return _like(within, self.called_with, arguments, order)

    def with_constants(self, within: Problem, order: Order) -> Problem:
        """Like `alone`, but its constant numbers and functions are arguments too, and so can be varied."""
        everything = self._replace(args=[*self.args, self.keywords], parameters=(), keywords={})
        found = [leaf for arg in everything.args for _, leaf in leaves(arg)]
        flags = [*self.differentiated, *[False] * (len(found) - len(self.differentiated))]
        inputs = self.inputs()
        # A framework would turn a NumPy array among the arguments into one of its own.
        takes_numpy = all(
            isinstance(each, np.ndarray | np.generic | float | complex) for each in inputs.values()
        )
        # An option that is left at `None` is known only by its name.
        named = self._replace(differentiated=[True] * len(self.differentiated)).inputs()
        options = {at: name for at, (name, leaf) in enumerate(named.items()) if leaf is None}
        is_constant = [
            at in options
            or (
                not flag
                and (type(leaf) in (int, float, range, slice) or hasattr(leaf, "dtype") or callable(leaf))
                and (takes_numpy or not isinstance(leaf, np.ndarray | np.generic))
            )
            for at, (leaf, flag) in enumerate(zip(found, flags, strict=True))
        ]
        names = iter(inputs)
        arguments = [
            Argument(
                name=next(names) if flag else options.get(at, f"constant {at}"),
                value=leaf,
                differentiated=flag,
            )
            for at, (leaf, flag) in enumerate(zip(found, flags, strict=True))
            if flag or is_constant[at]
        ]
        everything = everything._replace(
            function=lambda *args: self.function(*args[:-1], **args[-1]),
            differentiated=[a or b for a, b in zip(flags, is_constant, strict=True)],
        )
        return _like(within, everything.called_with, arguments, order)

    def along(self, directions: Sequence[Any], zero: Any, within: Problem, order: Order) -> Problem:
        """The operation as a function of one number, which moves its inputs in the given directions."""
        pairs = list(zip(self.inputs().values(), directions, strict=True))

        def moved(t: Any) -> Any:
            return self.called_with(*(value + t * direction for value, direction in pairs))

        return _like(within, moved, [Argument(name="t", value=zero)], order)


def _like(within: Problem, function: Callable[..., Any], arguments: list[Argument], order: Order) -> Problem:
    # An `atol` is in the units of the whole function, which an operation need not share.
    tolerance = ToleranceKeys(rtol=within.rtol)
    return Problem(function=function, arguments=arguments, order=order, tolerance=tolerance, seed=within.seed)


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf.clone() if hasattr(leaf, "grad_fn") else leaf


def stack_outside(package: str) -> list[Site]:
    """The user's frames within the function under test, outermost first, less those of a framework."""
    sites = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        name = package_of(frame.f_globals)
        if frame.f_globals.get("__name__") == "adcheck.backends.framework":
            break
        if name != package and not is_infrastructure(name):
            sites.append(site_of(frame, line))
    return sites[::-1]


class Recorder(Protocol):
    """What blame needs from a backend. `values` are those of the backend's inputs."""

    def operations(self, values: Sequence[Any]) -> list[Operation]:
        """The calls of custom rules, in order. If the function raises, those before that."""

    def own_operations(self, values: Sequence[Any]) -> list[Operation]:
        """Likewise the calls of the framework's own operations, as far as they can be recorded."""
        return []

    def eagerly(self) -> contextlib.AbstractContextManager[Any]:
        """Within it, the Python code itself runs, in this thread, and not a program compiled from it."""
        return contextlib.nullcontext()

    def forget_traces(self) -> None:
        """Drops whatever the framework has kept of Python code, which may since have been changed."""
        return None

    def zero_like(self, value: Any) -> Any:
        """A real scalar zero that suits a recorded value."""

    def raising_rule(self, error: BaseException) -> Blame | None:
        """The rule that an error came from, where no check is needed to tell."""

    def singular_step(
        self, values: Sequence[Any], moved: Sequence[Any] | None, not_finite: bool
    ) -> Blame | None:
        """The step that makes the chain rule fail. `moved` has the wrong entries moved a little."""
