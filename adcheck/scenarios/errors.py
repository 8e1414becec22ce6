"""The two ways in which a scenario itself, rather than its gradient, can be wrong."""

from collections.abc import Iterable


class FileError(Exception):
    """The file is invalid, which is known without running any of its code."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class ScenarioError(Exception):
    """A key turned out to be wrong once the code had run. `expect.raises` and `broken` never excuse it."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


def nearest(word: str, choices: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    import difflib

    return difflib.get_close_matches(word, list(choices), count, cutoff)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    choices = list(choices)
    close = nearest(word, choices) or nearest(word.lower(), choices)
    return f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(choices) or 'none'}"
