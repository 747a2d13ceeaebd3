"""The unknowns that a search over random effects moves, and the rows and the law that it integrates."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np
from scipy import sparse

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.effects import NormalPrior, effects_of
from whyloss.fitting.analysis.formulas import generated
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.problems import chain_of
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.coding import Kind
from whyloss.fitting.data.rows import dense, with_intercept
from whyloss.fitting.latent.effects.compression import compressed
from whyloss.fitting.latent.effects.groups import FixedSlot, GroupedRows
from whyloss.fitting.latent.effects.laws import EffectLaw, Loading, NormalEffects, OtherEffects
from whyloss.fitting.latent.effects.quadrature import Marginal
from whyloss.fitting.latent.priors import PriorKernel
from whyloss.fitting.latent.task import Task, refuse_kinks
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.loss_traits import Formula
from whyloss.fitting.objective.protocol import Derivatives
from whyloss.fitting.objective.regressors import Regressors

_MOST_UNKNOWNS = 1_000
_USE_A_SMOOTH_ONE = "Use a smooth one, such as Normal or StudentT."


class Layout:
    """The search sees `pooled`: the unknowns of the same model with a single group, whose effects lie at `own`.

    At the positions `scales` it holds the entries of the root of a normal covariance, in place of the unknown that
    users named.
    """

    def __init__(self, task: Task) -> None:
        parameters, self.task = task.parameters, task
        self.structure = structure = parameters.structure
        self.model = model = effects_of(structure)
        refuse_kinks(structure.derivation.data, "The likelihood", _USE_A_SMOOTH_ONE)
        self.pooled = pooled = self._with_one_group(parameters)
        self.numbers = pooled.coding.binding.numbers
        self.own = pooled.positions(model.name).ravel()
        self.free = np.setdiff1d(pooled.free, self.own)
        # Where each of the pooled unknowns lies among those of all the groups.
        self.places = np.concatenate(
            [parameters.spans[name].start + np.arange(span.stop - span.start) for name, span in pooled.spans.items()]
        )
        self.priors = [PriorKernel(pooled, term) for term in structure.derivation.penalties if term is not model.prior]
        for prior in self.priors:
            refuse_kinks(prior.term, f"The prior on {prior.name}", _USE_A_SMOOTH_ONE)
        self.law = self._other_law() if model.normal is None else self._normal_law(model.normal)
        self.root = [loading for loading in self.law.loadings if loading.coordinate is not None]
        self.scales = sorted({loading.position for loading in self.root})
        self.ends = pooled.ends.copy()
        self.ends[:, self.scales] = [[-np.inf], [np.inf]]

    def _with_one_group(self, parameters: Parameters) -> Parameters:
        coding, label = parameters.coding, self.model.label
        if len(coding.levels(label)) < 2:
            raise WhylossError(f"{label} has one level, and random effects need several groups. Check its column.")
        if any(label in map(str, slot.map.labels) for slot in self.model.fixed):
            raise WhylossError(f"Only the latent unknown may have an entry for each {label}. Join the others to it.")
        one_group = replace(coding, kinds=coding.kinds | {coding.binding.columns[label]: Kind(levels=("all",))})
        pooled = Parameters(self.structure, one_group, parameters.asked_intercept, parameters.classes)
        if pooled.size > _MOST_UNKNOWNS:
            raise WhylossError(f"Beside random effects, the limit is {_MOST_UNKNOWNS:,} unknowns. Bind fewer columns.")
        return pooled

    def _other_law(self) -> EffectLaw:
        name = self.model.name
        if len(self.own) > 1:
            raise WhylossError(
                f"Several effects in each group need a normal distribution, such as {name} ~ MultivariateNormal(0, S), "
                "whose covariance has no prior."
            )
        refuse_kinks(self.model.prior, f"The distribution of {name}", _USE_A_SMOOTH_ONE)
        kernel = PriorKernel(self.pooled, self.model.prior)
        return OtherEffects(kernel, kernel.positions, self.pooled.ends[:, self.own])

    def _normal_law(self, normal: NormalPrior) -> EffectLaw:
        pooled, size = self.pooled, len(self.own)
        centre, root, loadings = np.zeros(size), np.zeros((size, size)), []
        if normal.centre_unknown is None:
            centre = normal.centre_at(self.numbers, size)
        else:
            positions = np.broadcast_to(pooled.positions(normal.centre_unknown), size)
            loadings += [Loading(int(position), entry, None) for entry, position in enumerate(positions)]
        if normal.spread_unknown is None:
            root = normal.root_at(self.numbers, size)
        elif normal.is_matrix:
            lower = zip(pooled.positions(normal.spread_unknown), *np.tril_indices(size), strict=True)
            loadings += [Loading(int(position), int(row), int(column)) for position, row, column in lower]
        else:
            loadings += [Loading(pooled.spans[normal.spread_unknown].start, entry, entry) for entry in range(size)]
        return NormalEffects(centre, root, loadings)

    @property
    def scalar_normal(self) -> NormalPrior | None:
        """The normal law, if one scalar unknown sets its scale."""
        normal = self.model.normal
        return normal if normal and self.scales and not normal.is_matrix else None

    def chain(self) -> Chain:
        """One group's effects are ordinary weights, or a scalar."""
        chain = chain_of(self.pooled, self.structure.module)
        operands = zip(self.structure.slots, chain.operands, strict=True)
        unlabelled = tuple(one._replace(labels=()) if slot == self.model.slot else one for slot, one in operands)
        return replace(chain, operands=unlabelled)

    def marginal(self) -> Marginal:
        chain, block, model = self.chain(), self.task.data.whole, self.model
        operands = dict(zip(self.structure.slots, chain.operands, strict=True))
        designs = {slot: _stored(chain.regressors(operand, block), len(block.y)) for slot, operand in operands.items()}
        rows = GroupedRows(
            groups=block.constants[model.label],
            y=block.y,
            fixed=[FixedSlot(np.arange(chain.size)[operands[slot].span], designs[slot]) for slot in model.fixed],
            z=dense(designs[model.slot]),
            constants=chain.constants(block, chain.likelihood_constants),
            weights=block.weights,
        )
        rows = rows if model.added is None else compressed(rows, model.added)
        return Marginal(rows, _kernel(self.structure).__call__, self.law, chain.size)

    def penalty(self, theta: np.ndarray) -> Derivatives:
        """-log of the priors of all but the effects."""
        return reduce(Derivatives.plus, (prior.total(theta) for prior in self.priors), Derivatives(0.0, 0.0, 0.0))


@lru_cache(maxsize=32)
def _kernel(structure: Structure) -> Formula:
    """-log of a row's density less its constant terms, with the effects' slot last."""
    model, assumptions = effects_of(structure), structure.assumptions
    slots = [slot.symbol for slot in (*model.fixed, model.slot)]
    inputs = [assumptions.response, *slots, *(constant.symbol for constant in assumptions.likelihood_constants)]
    term = structure.derivation.data
    return generated(structure.derivation, term.weight * term.body, 2, slots, term.factor.constraints, inputs=inputs)


def _stored(regressors: Regressors, rows: int) -> np.ndarray | sparse.csr_array:
    """The whole design, with any column of ones."""
    if regressors.matrix is None:
        return np.ones((rows, 1))
    matrix = with_intercept(regressors.matrix) if regressors.has_ones else regressors.matrix
    return np.ascontiguousarray(matrix, float) if isinstance(matrix, np.ndarray) else sparse.csr_array(matrix)
