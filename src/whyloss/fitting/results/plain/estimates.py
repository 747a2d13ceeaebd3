"""An estimate as plain data, which is all that a predictor needs."""

from typing import Any

import numpy as np

from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.structure import structure_of
from whyloss.fitting.data.binding import Binding
from whyloss.fitting.data.coding import Coding, Kind
from whyloss.fitting.derived_model import DerivedModel
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.plain.models import plain_model
from whyloss.fitting.results.plain.numbers import by_name_from, plain_by_name, plain_numbers


def plain_estimate(estimate: Estimate) -> dict[str, Any]:
    parameters = estimate.parameters
    coding, binding = parameters.coding, parameters.coding.binding
    return {
        "model": plain_model(estimate.model),
        "estimates": plain_by_name(estimate.by_name(estimate.theta)),
        "intercept": parameters.asked_intercept,
        "classes": parameters.classes,
        "sizes": parameters.given_sizes,
        "decimal": estimate.decimal,
        "binding": {
            "designs": {row: list(columns) for row, columns in binding.designs.items()},
            "columns": dict(binding.columns),
            "numbers": plain_by_name(binding.numbers),
            "weights": binding.weights,
            "automatic": list(binding.automatic),
            "vectors": {name: list(columns) for name, columns in binding.vectors.items()},
        },
        "columns": {name: _plain_kind(kind) for name, kind in coding.kinds.items()},
        "outcomes": None if coding.outcomes is None else plain_numbers(coding.outcomes),
    }


def estimate_from(plain: dict[str, Any], model: DerivedModel) -> Estimate:
    structure, bound, intercept = structure_of(model), plain["binding"], plain["intercept"]
    numbers = by_name_from(bound["numbers"])
    coding = Coding(
        binding=Binding(
            bound["designs"], bound["columns"], numbers, bound["weights"], bound["automatic"], bound.get("vectors", {})
        ),
        kinds={name: _kind_from(kind) for name, kind in plain["columns"].items()},
        design_rows=tuple(structure.rows),
        response=structure.assumptions.response.name,
        outcomes=None if plain["outcomes"] is None else tuple(map(float, plain["outcomes"])),
        has_base=intercept or structure.has_cutpoints,
        based_rows=structure.based_rows,
        indices=structure.indices,
        classified=structure.classified,
    )
    with np.errstate(all="ignore"):
        parameters = Parameters(structure, coding, intercept, plain["classes"], plain.get("sizes"))
    theta = np.zeros(parameters.size)  # the weights of a base class are not shown, and are zero
    for name in parameters.spans:
        at = parameters.shown(name)
        theta[at] = np.array(plain["estimates"][name], float).reshape(at.shape)
    return Estimate(model, parameters, theta, plain["decimal"])


def _plain_kind(kind: Kind) -> dict[str, Any]:
    if kind.levels is None:
        return {"width": int(kind.width)}
    return {"levels": list(map(str, kind.levels)), "ordered": bool(kind.ordered), "truth": bool(kind.truth)}


def _kind_from(plain: dict[str, Any]) -> Kind:
    if "levels" not in plain:
        return Kind(width=plain["width"])
    return Kind(levels=tuple(plain["levels"]), ordered=plain["ordered"], truth=plain["truth"])
