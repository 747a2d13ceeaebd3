"""Load fits, predictors and models from their plain data.

Users' pickles call the `restore_` functions by name, so this file and those names must stay.
"""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from whyloss.fitting import Fit
from whyloss.fitting.results.plain.envelope import reading
from whyloss.fitting.results.plain.estimates import estimate_from
from whyloss.fitting.results.plain.files import read_json
from whyloss.fitting.results.plain.models import arguments_from
from whyloss.fitting.results.prediction import Predictor
from whyloss.fitting.results.predictor_choice import predictor_of
from whyloss.fitting.results.saved_fit import SavedFit
from whyloss.model import Model

_PICKLE = "This pickle"


def load(path: str | os.PathLike[str]) -> Fit:
    """The fit that `Fit.save` wrote. Its model is derived again, and nothing in the file is run as code."""
    return restore_fit(read_json(Path(path)), str(path))


def restore_fit(form: dict[str, Any], origin: str = _PICKLE) -> Fit:
    with reading(form, origin):
        return SavedFit(estimate_from(form, _model_of(form)), form["results"])


def restore_predictor(form: dict[str, Any]) -> Predictor:
    with reading(form, _PICKLE):
        return predictor_of(estimate_from(form, _model_of(form)))


def restore_model(form: dict[str, Any]) -> Model:
    with reading(form, _PICKLE):
        return _model_of(form)


def _model_of(form: dict[str, Any]) -> Model:
    return _derived(json.dumps(form["model"]))


@lru_cache(maxsize=64)
def _derived(text: str) -> Model:
    """A worker that is sent one predictor for each partition derives its model only once."""
    plain = json.loads(text)
    return Model(*plain["statements"], **arguments_from(plain))
