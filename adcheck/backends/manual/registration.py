import functools
from types import MappingProxyType

from adcheck.backends.base import Backend
from adcheck.backends.registration import Registration
from adcheck.problem import Problem


@functools.cache
def _backend_class() -> type[Backend]:
    """Once, since every import during a scenario is recorded."""
    from adcheck.backends.manual.backend import Manual

    return Manual


class _Manual(Registration):
    name = "manual"
    is_hand_written = True
    conditions = MappingProxyType(
        {"transposed": "the arrays are in Fortran order", "strided": "the arrays are slices with gaps"}
    )

    def backend_class(self) -> type[Backend]:
        return _backend_class()

    def open_under(self, problem: Problem) -> Backend:
        from adcheck.backends.manual.layouts import with_layout

        return self.backend_class()(self.name, with_layout(problem))


MANUAL = _Manual()
