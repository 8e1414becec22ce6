from adcheck.backends.base import Backend
from adcheck.backends.registration import Registration


class _Manual(Registration):
    name = "manual"
    is_hand_written = True

    def backend_class(self) -> type[Backend]:
        from adcheck.backends.manual.backend import Manual

        return Manual


MANUAL = _Manual()
