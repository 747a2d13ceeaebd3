"""A latent number in each row is a random effect whose groups have one row each."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.model.assumptions import Assumptions
from whyloss.fitting.data.binding import Binding, is_vector
from whyloss.fitting.data.sources import LocalSource, Source
from whyloss.fitting.derived_model import DerivedModel

_LABEL, _COLUMN = "each_row", "(each row)"


def latent_numbers(assumptions: Assumptions) -> list[str]:
    """The latent variables that are one continuous number in each row."""
    latent = (one for one in assumptions.observations if one.symbol in assumptions.latent)
    return [one.symbol.name for one in latent if not (one.domain.discrete or one.levels or is_vector(one))]


def grouped_by_row(model: DerivedModel, source: Source, binding: Binding) -> tuple[DerivedModel, Source, Binding]:
    """The same fit, in which u has become u[each_row], and the table has gained that label."""
    name, *others = latent_numbers(model.assumptions)
    column = binding.columns.get(model.assumptions.response.name)
    if others or column is None or binding.weights is not None or not isinstance(source, LocalSource):
        raise WhylossError(
            "fit integrates out one latent number in each row, of one response in memory, with no weights. "
            "If model.marginal has a name, fit that distribution instead."
        )
    rows = np.arange(source.table.column(column).shape[0])
    labelled = replace(binding, columns=binding.columns | {_LABEL: _COLUMN})
    restated = _restated(model, name)  # type: ignore[arg-type]  # a Model is hashable
    return restated, LocalSource(source.table.extended({_COLUMN: rows})), labelled


@lru_cache(maxsize=16)
def _restated(model: Any, name: str) -> DerivedModel:
    # Wherever the name stands, except as the subject of its own statement.
    used = re.compile(rf"(?<![\w\\]){re.escape(name)}(?!\w)(?!\s*(~|\\sim))")
    statements = [used.sub(f"{name}[{_LABEL}]", statement) for statement in model.statements]
    per_row = [other for other in model.arguments["per_row"] if other != name]
    try:
        restated: DerivedModel = type(model)(*statements, **(model.arguments | {"per_row": per_row}))
        return restated
    except WhylossError:
        raise WhylossError(
            f"fit can integrate out {name} only where its distribution is the same in every row. "
            "Move the predictors into the response's distribution."
        ) from None
