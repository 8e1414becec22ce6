from types import MappingProxyType

from adcheck.backends.base import Backend
from adcheck.backends.registration import Registration
from adcheck.problem import Problem


class _Manual(Registration):
    name = "manual"
    is_hand_written = True
    conditions = MappingProxyType(
        {"transposed": "the arrays are in Fortran order", "strided": "the arrays are slices with gaps"}
    )

    def backend_class(self) -> type[Backend]:
        from adcheck.backends.manual.backend import Manual

        return Manual

    def open_under(self, problem: Problem) -> Backend:
        from adcheck.backends.manual.layouts import with_layout

        return self.backend_class()(self.name, with_layout(problem))


MANUAL = _Manual()
