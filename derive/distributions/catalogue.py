"""Distribution files, and the look-up of a distribution by name."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.distributions.distribution import FORMULA_KEYS, Distribution

MAX_FILE_BYTES = 1_000_000
Source = str | os.PathLike[str] | Distribution

_TEXT, _FORMULA, _LIST, _TABLE = "text in quotes", "a formula in quotes", "a list of names", "a table"
_KEYS = {
    **dict.fromkeys((*FORMULA_KEYS, "mean"), _FORMULA),
    **dict.fromkeys(("support", "variable", "description"), _TEXT),
    **dict.fromkeys(("aliases", "missing_factor"), _LIST),
    **dict.fromkeys(("parameters", "let", "alternatives", "atoms"), _TABLE),
    "normalized": "true or false",
}


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    return _parse(_read(path), str(path))


def _read(path: str | os.PathLike[str]) -> str:
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise WhylossError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Is it the TOML file that you meant?")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise WhylossError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise WhylossError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _parse(text: str, origin: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        number = re.search(r"line (\d+)", str(error))
        # As a repr, which shows an invisible culprit such as a no-break space.
        line = f" The line reads {text.split(chr(10))[int(number[1]) - 1][:80]!r}." if number else ""
        raise WhylossError(
            f'{origin} is not valid TOML: {error}.{line} Write key = "value", with plain spaces and straight quotes.'
        ) from None


@lru_cache(maxsize=64)
def _entries(text: str, origin: str, built_in: bool = False) -> tuple[Distribution, ...]:
    """Keyed by content, so that a file's checks run once in a process and an edit is seen."""
    tables = _parse(text, origin)
    if not tables:
        raise WhylossError(f"{origin} defines no distribution. Start one with a line such as [Pareto].")
    return tuple(
        Distribution(name, **_settings(name, table, origin), origin="" if built_in else origin, built_in=built_in)
        for name, table in tables.items()
    )


def by_key(table: Mapping[str, Any], keys: Collection[str], origin: object) -> dict[str, Any]:
    """A TOML table under its lower-cased keys, each of which must be one of `keys`."""
    found: dict[str, Any] = {}
    for typed, value in table.items():
        key = typed.lower()
        if key not in keys or key in found:
            cause = f"repeats {key}." if key in found else f"is unknown.{did_you_mean(key, keys)}"
            raise WhylossError(f"{origin}: the key {quoted(typed)} {cause} The keys are: {', '.join(keys)}.")
        found[key] = value
    return found


def _settings(name: str, table: object, origin: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise WhylossError(f"{origin}: {quoted(name)} stands outside any entry. Put a line such as [Pareto] above it.")
    settings: dict[str, Any] = {}
    for key, value in by_key(table, _KEYS, f"{origin}, [{name}]").items():
        if _KEYS[key] == _FORMULA and type(value) in (int, float):
            value = repr(value)
        container = {_TEXT: str, _FORMULA: str, _LIST: list, _TABLE: dict}.get(_KEYS[key], bool)
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not isinstance(value, container) or not all(isinstance(item, str) for item in items):
            raise WhylossError(f"{origin}, [{name}]: {key} must be {_KEYS[key]}, with any entries in quotes.")
        settings[key] = value
    return settings


@lru_cache(maxsize=1)
def built_in() -> tuple[Distribution, ...]:
    return _entries(_read(Path(__file__).with_name("catalogue.toml")), "catalogue.toml", True)


@lru_cache(maxsize=1)
def built_in_vectors() -> tuple[Distribution, ...]:
    return _entries(_read(Path(__file__).with_name("vector_catalogue.toml")), "vector_catalogue.toml", True)


@lru_cache(maxsize=1)
def built_in_losses() -> tuple[Distribution, ...]:
    return _entries(_read(Path(__file__).with_name("loss_catalogue.toml")), "loss_catalogue.toml", True)


def load(sources: Iterable[Source] | Source) -> tuple[Distribution, ...]:
    """Users' distributions, from TOML paths and Distribution objects."""
    listed = [sources] if isinstance(sources, (str, os.PathLike, Distribution)) else sources
    found: list[Distribution] = []
    for source in listed:
        if not isinstance(source, (str, os.PathLike, Distribution)):
            raise WhylossError(f"distributions takes TOML paths and Distribution objects, not {quoted(source)}.")
        found += [source] if isinstance(source, Distribution) else _entries(_read(source), str(source))
    return tuple(dict.fromkeys(found))


def by_name(own: Iterable[Distribution] = ()) -> dict[str, Distribution]:
    """Every distribution under its lower-cased names. A user's entry replaces a built-in one of that name."""
    users: dict[str, Distribution] = {}
    for entry in own:
        for name in (entry.name, *entry.aliases):
            if (other := users.setdefault(name.lower(), entry)) is not entry:
                raise entry.fault(f"{name} is also defined by {other.origin or 'another entry'}. Rename one of them.")
    return {name.lower(): entry for entry in built_in() for name in (entry.name, *entry.aliases)} | users
