from adcheck.backends.base import Backend
from adcheck.backends.built_in.backend import BuiltIn
from adcheck.backends.registration import Registration
from adcheck.recording.operation import Recorder


class _Mode(Registration):
    uses_engine = True

    def __init__(self, name: str, *, lists_adjoint: bool = False) -> None:
        self.name, self.lists_adjoint = name, lists_adjoint

    def backend_class(self) -> type[Backend]:
        return BuiltIn

    def recorder(self, backend: Backend, derivative: str) -> Recorder:
        from adcheck.backends.built_in.recorder import BuiltInRecorder

        return BuiltInRecorder(backend, derivative)


REVERSE = _Mode("reverse")
FORWARD = _Mode("forward")
COMPILED = _Mode("compiled")
SOURCE = _Mode("source", lists_adjoint=True)
