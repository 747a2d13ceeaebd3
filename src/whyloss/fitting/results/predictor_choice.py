"""Which kind of predictor an estimate has."""

from whyloss.fitting.results.array_prediction import ArrayPredictor, array_predictor
from whyloss.fitting.results.effects_prediction import EffectsPredictor
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.latent_prediction import RowLatentPredictor
from whyloss.fitting.results.prediction import Predictor


def predictor_of(estimate: Estimate) -> Predictor:
    structure = estimate.parameters.structure
    if structure.effects:
        return EffectsPredictor.of(estimate)
    if not structure.has_arrays:
        return Predictor.of(estimate)
    is_latent = len(structure.assumptions.seen) < len(structure.assumptions.observed)
    return array_predictor(estimate, RowLatentPredictor if is_latent else ArrayPredictor)
