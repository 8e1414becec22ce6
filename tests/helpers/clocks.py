"""A clock that moves only when it is told to."""

from adcheck.differences import budget


class Clock:
    """Takes the place of the budget's `time` module."""

    def __init__(self, monkeypatch):
        self.seconds = 0.0
        monkeypatch.setattr(budget, "time", self)

    def monotonic(self):
        return self.seconds

    def slowed(self, function, seconds):
        def slow(x):
            self.seconds += seconds
            return function(x)

        return slow
