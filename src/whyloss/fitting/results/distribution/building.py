"""From a fitted model and blocks of rows to their distributions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.combinators import Censored, RightCensored, Truncated
from whyloss.derive.distributions.laws import Law
from whyloss.derive.distributions.responses import IntervalCensored
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.rows import Block
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.results.distribution.fitted import FittedDistribution
from whyloss.fitting.results.distribution.row_laws import GeneratedLaw, Table, TabledLaw

CENSORING = (Censored, RightCensored, IntervalCensored)


def response_law(structure: Structure, truncated: bool = True) -> Law:
    """The law of the response itself: without any censoring, and without any truncation unless `truncated`."""
    assumptions = structure.assumptions
    law = assumptions.likelihood.law
    if len(assumptions.observed) > 1 or law.variable_shape is not None or len(assumptions.likelihood.plates) > 1:
        raise WhylossError("A fitted distribution needs one response that is a single number in each row. Use predict.")
    if not (law.normalized and law.is_likelihood):
        raise WhylossError(f"{law.name} is not a normalised density, so it has no probabilities. Use predict.")
    return _without(law, CENSORING if truncated else (*CENSORING, Truncated))


def _without(law: Law, layers: tuple[type[Law], ...]) -> Law:
    if not isinstance(base := getattr(law, "base", None), Law):
        return law
    inner = _without(base, layers)
    if isinstance(law, layers):
        return inner
    arguments = tuple((keyword, inner if value is base else value) for keyword, value in law.arguments)
    return replace(law, base=inner, arguments=arguments)  # type: ignore[call-arg]


@lru_cache(maxsize=32)
def generated_law(structure: Structure, law: Law) -> GeneratedLaw:
    return GeneratedLaw(structure.derivation, law)


def parameter_table(chain: Chain, theta: np.ndarray, blocks: Iterable[Block]) -> Table:
    """Each row's slots, and then its constants."""
    parts = []
    for block in blocks:
        values = [*chain.slots(theta, block), *chain.constants(block, chain.likelihood_constants)]
        parts.append([np.broadcast_to(value, len(block.y)) for value in values])
    return np.hstack(parts, dtype=float)


def of_parameters(structure: Structure, law: Law, table: Table, by_row: bool) -> FittedDistribution:
    row_law = generated_law(structure, law)
    with np.errstate(all="ignore"):
        row_law.refuse_invalid(table)
    return FittedDistribution(law.name, row_law, table, table.shape[1:] if by_row else ())


def of_classes(law: Law, outcomes: tuple[float, ...], probabilities: np.ndarray, by_row: bool) -> FittedDistribution:
    return FittedDistribution(law.name, TabledLaw(outcomes), probabilities.T, probabilities.shape[:1] if by_row else ())
