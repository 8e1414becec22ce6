from types import MappingProxyType
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.backends.base import Backend
from adcheck.backends.built_in.backend import BuiltIn
from adcheck.backends.registration import Registration
from adcheck.problem import Problem
from adcheck.recording.operation import Recorder
from adcheck_engine.structures import map_leaves


class _Mode(Registration):
    uses_engine = True
    conditions = MappingProxyType({"transposed": "the arrays are in Fortran order"})

    def __init__(self, name: str, *, lists_adjoint: bool = False, has_second_order: bool = True) -> None:
        self.name, self.lists_adjoint, self.has_second_order = name, lists_adjoint, has_second_order

    def backend_class(self) -> type[Backend]:
        return BuiltIn

    def open_under(self, problem: Problem) -> Backend:
        def turned(leaf: Any) -> Any:
            return leaf.copy("F") if type(leaf) is np.ndarray else leaf

        arguments = [replace(each, value=map_leaves(turned, each.value)) for each in problem.arguments]
        return BuiltIn(self.name, replace(problem, arguments=arguments))

    def recorder(self, backend: Backend, derivative: str) -> Recorder:
        from adcheck.backends.built_in.recorder import BuiltInRecorder

        return BuiltInRecorder(backend, derivative)


REVERSE = _Mode("reverse")
FORWARD = _Mode("forward")
COMPILED = _Mode("compiled")
SOURCE = _Mode("source", lists_adjoint=True, has_second_order=False)
