"""The format's name, its version and a checksum, which surround the content in a file and in a pickle alike."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from whyloss.derive.base.errors import WhylossError

FORMAT, VERSION = "whyloss fit", 1


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    form = {"format": FORMAT, "version": VERSION, **content}
    return form | {"sha256": _checksum(form)}


def pickled(reader: str, content: dict[str, Any]) -> tuple[Any, ...]:
    """What `__reduce__` returns. The readers need `Model`, which imports fitting, so they are found by name."""
    return resolve_name(f"whyloss.saved:{reader}"), (sealed(content),)


def is_ours(form: Any) -> bool:
    return isinstance(form, dict) and form.get("format") == FORMAT


def damaged(origin: str, cause: object) -> WhylossError:
    return WhylossError(f"{origin} is damaged: {cause}. Restore it from a copy, or fit and save again.")


@contextmanager
def reading(form: Any, origin: str) -> Iterator[None]:
    """Check the envelope, and name `origin` in any error from reading what it holds."""
    if not is_ours(form):
        raise WhylossError(f"{origin} is not a saved fit. Write one with fit.save(path); to_dict is only a summary.")
    version = form.get("version")
    if isinstance(version, int) and version > VERSION:
        raise WhylossError(
            f"{origin} was saved by a newer whyloss, in version {version} of the format, and this one reads up to "
            f"version {VERSION}. Upgrade whyloss."
        )
    if form.get("sha256") != _checksum({key: value for key, value in form.items() if key != "sha256"}):
        raise damaged(origin, "its content does not match its checksum")
    try:
        yield
    except WhylossError as error:
        raise WhylossError(f"Cannot load {origin}: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(origin, f"an entry is missing or of the wrong kind ({error!r})") from error


def _checksum(form: dict[str, Any]) -> str:
    """It ignores what other JSON programs change: spacing, the order of keys, and whether 1.0 is written as 1."""
    uniform = json.loads(json.dumps(form), parse_int=float)
    return hashlib.sha256(json.dumps(uniform, sort_keys=True).encode()).hexdigest()
