"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class WhylossError(ValueError):
    """Bad input. The message names the culprit and the remedy."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, led by a space, that offers the nearest known name; empty if none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""


def quoted(text: object, limit: int = 80) -> str:
    """Users' text for a message, cut short if it is long."""
    whole = " ".join(str(text).split())
    return f"`{whole}`" if len(whole) <= limit else f"`{whole[:limit]}...`"


def listed(words: Iterable[str]) -> str:
    """a, b and c."""
    *first, last = [*words] or [""]
    return f"{', '.join(first)} and {last}" if first else last
