"""The named models, each derived and compiled once."""

from functools import cache

from handwritten import arrays

from whyloss import Model
from whyloss.model_files import named_models

WITH_ARRAYS = [name for name in named_models() if hasattr(arrays, name)]
NAMES = [name for name in named_models() if name not in WITH_ARRAYS]

model = cache(Model.load)


@cache
def module(name):
    return model(name).compile()
