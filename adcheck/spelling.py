"""What a misspelt word may have meant."""

from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    import difflib

    return difflib.get_close_matches(word, list(choices), count, cutoff)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    choices = list(choices)
    close = nearest(word, choices) or nearest(word.lower(), choices)
    return f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(choices) or 'none'}"
