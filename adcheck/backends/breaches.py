"""The conditions that a derivative breaks. A check ends at the first, and a baseline wants them all."""

import contextlib
from collections.abc import Iterator


class Breaches:
    def __init__(self) -> None:
        self.are_collected = False
        self.found: list[tuple[str, str]] = []  # each with the input that it is about, if any

    @contextlib.contextmanager
    def of(self, condition: str, name: str = "") -> Iterator[None]:
        """Encloses the test of one condition, which raises if it is broken.

        `condition` follows "fails when", and the input's `name`. A baseline knows it by those words.
        """
        try:
            yield
        except Exception:
            if not self.are_collected:
                raise
            self.found.append((name, condition))
