"""The checks of a scenario as they finish, so that running out of time loses none of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from adcheck.results import Check, Failure, Reason
from adcheck.scenarios.scenario import Scenario


class Step(NamedTuple):
    check: Check
    pending: Sequence[str] = ()  # the derivatives that follow it at the same point


class Trying(NamedTuple):
    """A search's trial is about to run, and may end the process. The words are empty once it is over."""

    backend: str
    words: str


def during(trying: Trying | None, checks: list[Check]) -> list[Check]:
    """Names the trial in the errors that a crash or a timeout has left."""
    for check in checks:
        if trying and trying.words and check.backend == trying.backend:
            check.trigger = f"fails when {trying.words}"
    return checks


Send = Callable[[Step | Trying], None]


class Progress:
    def __init__(self, scenario: Scenario, backends: Sequence[str]) -> None:
        self._scenario, self._backends = scenario, backends
        self._steps: dict[tuple[str, str, int], Step] = {}

    @property
    def checks(self) -> list[Check]:
        return [step.check for step in self._steps.values()]

    def add(self, step: Step) -> None:
        """A later version of a check replaces the earlier."""
        self._steps[step.check.backend, step.check.derivative, step.check.point] = step

    def stopped(
        self, backend: str, reason: Reason, failure: Failure | None, message: str = ""
    ) -> list[Check]:
        """An `error` for what the backend was to check next, or else for its last point."""
        places = self._next(backend) or [("gradient", self._scenario.points - 1)]
        error = Check(backend=backend, status="error", reason=reason, message=message, failure=failure)
        return [replace(error, derivative=derivative, point=point, notes=[]) for derivative, point in places]

    def timed_out(self, timeout: Failure, since: str | None = None) -> list[Check]:
        """An `error` for each backend that has not finished. `since` was running, if that is known."""
        backends = self.backends_from(since) if since else self._backends
        # Code that swallows the timeout may go on to finish, but may not pass for that.
        overran = None if any(check.status == "fail" for check in self.checks) else since
        unfinished = [backend for backend in backends if self._next(backend) or backend == overran]
        return [check for backend in unfinished for check in self.stopped(backend, "timeout", timeout)]

    def backends_from(self, backend: str) -> Sequence[str]:
        return self._backends[self._backends.index(backend) :]

    def _next(self, backend: str) -> list[tuple[str, int]]:
        """The derivatives that are due, with their point."""
        last = next((step for step in reversed(self._steps.values()) if step.check.backend == backend), None)
        if last and last.pending:
            return [(derivative, last.check.point) for derivative in last.pending]
        point = last.check.point + 1 if last else 0
        return [("gradient", point)] if point < self._scenario.points else []


class Relay:
    """Passes steps on to `send`, but only once a failure is possible: a plain pass is not worth the cost."""

    def __init__(self, send: Callable[[Step], None], *, from_the_start: bool) -> None:
        self._send, self._is_open = send, from_the_start
        self._held: list[Step] = []

    def __call__(self, step: Step) -> None:
        self._held.append(step)
        self._is_open |= step.check.status != "pass"
        while self._is_open and self._held:
            self._send(self._held.pop(0))
