"""The named models, each derived and compiled once."""

import tomllib
from functools import cache
from importlib.resources import files

from whyloss import Model

NAMES = list(tomllib.loads((files("whyloss.derive.model") / "named_models.toml").read_text(encoding="utf-8")))

model = cache(Model.load)


@cache
def module(name):
    return model(name).compile()
