"""Model files: TOML that holds Model's arguments. The named models are entries of the same kind."""

import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.distributions.catalogue import by_key, read_toml

_LISTS = ("statements", "estimate", "per_row", "known", "latent", "distributions")
_KEYS = (*_LISTS, "scale", "name", "conventions")


@cache
def named_models() -> dict[str, dict[str, Any]]:
    return read_toml(str(files("whyloss.derive.model") / "named_models.toml"))


def is_statement(text: str) -> bool:
    """Whether some text is a statement, as opposed to the name of a model or of its file."""
    return bool(set(text) & set("~∼=(")) and not text.lower().endswith(".toml")


def model_arguments(source: str | os.PathLike[str]) -> dict[str, Any]:
    """Model's arguments, from the name of a named model or the path of a model file."""
    name, path = str(source).lower().replace("-", "_"), Path(source)
    if name in named_models():
        return {**named_models()[name], "name": name}
    if path.suffix.lower() != ".toml" and not os.path.isfile(path):
        raise WhylossError(
            f"{quoted(source)} is no statement, named model or model file.{did_you_mean(name, named_models())} "
            'A statement looks like "y ~ Normal(w @ x, sigma)", and `whyloss list` shows the named models.'
        )
    arguments: dict[str, Any] = {}
    for key, value in by_key(read_toml(path), _KEYS, path).items():
        items = value if isinstance(value, list) and key in _LISTS else [value]
        if key == "conventions":
            if not isinstance(value, bool):
                raise WhylossError(f"{path}: conventions must be true or false, without quotes.")
        elif not all(isinstance(item, str) for item in items):
            raise WhylossError(f"{path}: {key} must be {'a list of ' * (key in _LISTS)}text in quotes.")
        arguments[key] = items if key in _LISTS else value
    if "statements" not in arguments:
        raise WhylossError(f'{path} has no statements. Add a line such as statements = ["y ~ Normal(w @ x, sigma)"].')
    arguments["distributions"] = [path.parent / entry for entry in arguments.get("distributions", ())]
    return {"name": path.stem, **arguments}
