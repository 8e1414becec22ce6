"""The two ways in which a scenario itself, rather than its gradient, can be wrong."""


class FileError(Exception):
    """The file is invalid, which is known without running any of its code."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class ScenarioError(Exception):
    """A key turned out to be wrong once the code had run. `expect.raises` and `broken` never excuse it."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")
