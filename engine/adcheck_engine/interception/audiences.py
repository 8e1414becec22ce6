"""Which stand-ins the code of each module gets."""

import enum

from ..core.packages import is_compiled_library, is_infrastructure


class Audience(enum.IntEnum):
    """Which stand-ins a module's code gets."""

    NONE = 0
    LIBRARY = 1  # those that keep a derivative from being dropped
    USER = 2  # also those that make new arrays assignable


class _Audiences(dict[object, Audience]):
    def __missing__(self, module: object) -> Audience:
        package = str(module).partition(".")[0]
        if is_compiled_library(package) or str(module).startswith("numpy.polynomial"):
            self[module] = Audience.LIBRARY
        else:
            self[module] = Audience.NONE if is_infrastructure(package) else Audience.USER
        return self[module]


AUDIENCES = _Audiences()  # by a module's name
