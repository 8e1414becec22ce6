"""What adcheck knows of a backend before it opens one."""

import contextlib
import importlib
import sys
from collections.abc import Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import Any

from adcheck.backends.base import Backend, Context, Function
from adcheck.backends.variation import Variation
from adcheck.problem import InvalidProblem, Problem
from adcheck.recording.operation import Recorder
from adcheck.spelling import suggest


class Registration:
    """A subclass gives `name` and `backend_class`; the rest is optional.

    Every run reads it, so its module must not import the framework.
    """

    name: str
    array_module = "numpy"  # what a scenario's code knows as `xp`
    packages: Sequence[str] = ()  # the framework's own top-level packages, the main one first
    is_framework = False  # it checks a reverse and a forward mode, of which either may be undefined
    is_hand_written = False  # its claims are the user's own functions
    uses_engine = False  # such backends run the same plain function, so each can stand in for another
    has_second_order = True  # without it, a mode that stands in is compared in its first derivatives alone
    lists_adjoint = False  # `explain --adjoint` can print its generated code
    starts_threads = False  # so a process that has imported it must not fork
    # How the full names of its functions that differentiate begin. A hand-written derivative runs none.
    differentiators: Sequence[str] = ()
    # The values of `under` that it takes, each with the words that follow "fails when".
    conditions: Mapping[str, str] = MappingProxyType({})

    def backend_class(self) -> type[Backend]:
        raise NotImplementedError

    def recorder(self, backend: Backend, derivative: str) -> Recorder | None:
        """What `explain` finds the operation at fault with."""
        return None

    def open_under(self, problem: Problem) -> Backend:
        """For a problem whose `under` is one of `conditions`."""
        raise NotImplementedError

    def variation(self) -> Variation:
        """What a search makes other arguments with."""
        return Variation()

    # Detection. These are asked only once the framework is imported.

    def own_values(self, value: Any) -> list[Any]:
        """The value, if it is the framework's array or model; or those in a container that only it opens."""
        return []

    def is_array(self, value: Any) -> bool:
        """For one of `own_values`. The others are models, which may hold floats."""
        return True

    def with_real_parameters(self, function: Function) -> Function | None:
        """If the framework hides the function's parameters behind `*args`, a function that shows them."""
        return None

    def name_of(self, function: Function) -> str | None:
        """If the framework's wrapper hides the name that the user gave the function."""
        return None

    def may_have_raised(self, error: BaseException) -> bool:
        """Whether the error could come from its compiled code, which leaves no frame."""
        return False

    # Settings and seeding, which keep one scenario from affecting the next.

    def is_imported(self) -> bool:
        return bool(self.packages) and self.packages[0] in sys.modules

    def read_settings(self) -> dict[str, Any]:
        """The framework's process-wide settings."""
        return {}

    def write_setting(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def seed(self, seed: int) -> None:
        """Seeds the framework's global random generator, if it has one."""

    def scenario_context(self, stated: set[str]) -> Context:
        """The settings for a scenario's code, given its inputs' dtypes. That of an `expr` is "unknown"."""
        return contextlib.nullcontext()

    def on_device(self, name: str) -> Context:
        """Under which new arrays are made on that device."""
        if name != "cpu":
            raise InvalidProblem(
                f"the {self.name} backend runs on the CPU alone, so it cannot use `device: {name}`"
            )
        return contextlib.nullcontext()

    def breakdown(self) -> str:
        """Why a device can run nothing more in this process, if that is so."""
        return ""

    def prepare_worker(self) -> None:
        """Runs as a worker process starts, before the framework is imported."""

    # For adcheck's own use.

    def open(self, problem: Problem) -> Backend:
        if self.packages:
            self.import_arrays()
        if not problem.under:
            return self.backend_class()(self.name, problem)
        if problem.under not in self.conditions:
            advice = f"; {suggest(problem.under, self.conditions)}" if self.conditions else ""
            raise InvalidProblem(f"the {self.name} backend cannot check `under: {problem.under}`{advice}")
        return self.open_under(problem)

    def import_arrays(self) -> ModuleType:
        try:
            return importlib.import_module(self.array_module)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in self.packages:
                raise
            raise InvalidProblem(
                f"{self.name} is not installed: run `pip install {self._requirement()}`, or list it under "
                "`requires` to skip the scenario"
            ) from None

    def _requirement(self) -> str:
        is_shipped = type(self).__module__.startswith("adcheck.")
        return f"'adcheck[{self.name}]'" if is_shipped else self.packages[0]


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing the class's module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
