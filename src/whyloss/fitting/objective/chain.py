"""The data term of one block of rows: generated kernels, carried to the unknowns by the modules' own chain rule."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyloss.codegen.runtime.chain_rule import _chain_rule, _Derivatives, _gradient, _named
from whyloss.codegen.runtime.summaries import _Jacobian
from whyloss.fitting.data.rows import Block, Totals, dense, with_intercept
from whyloss.fitting.objective.loss_traits import Formula
from whyloss.fitting.objective.regressors import Regressors, gram, linked, scattered

_ONES = Regressors(None, has_ones=True)


class Operand(NamedTuple):
    """What the per-row functions take in place of an unknown: theta[span], times a design matrix if it has one.

    With `labels`, theta[span] is a table with an axis for each of them, and a row takes the entries at its own levels.
    With a `partner`, those entries are multiplied by the partner's and summed, as in U[u] @ V[v].
    """

    span: slice
    design: int | None
    is_vector: bool  # whether each row has several entries, as it has class scores or cutpoints
    labels: tuple[tuple[str, int], ...] = ()  # each one's name and number of levels
    partner: Operand | None = None

    @property
    def width(self) -> int:
        """How many entries each level has."""
        return (self.span.stop - self.span.start) // math.prod(levels for _, levels in self.labels)

    def level_of(self, block: Block) -> np.ndarray:
        (name, _), *others = self.labels
        level = block.constants[name]
        for name, levels in others:
            level = level * levels + block.constants[name]
        return level

    def positions(self, block: Block) -> np.ndarray:
        """Where each row's entries lie within the span, with a column for each."""
        return self.level_of(block)[:, None] * self.width + np.arange(self.width)

    def entries(self, theta: np.ndarray, block: Block) -> np.ndarray:
        return theta[self.span].reshape(-1, self.width).take(self.level_of(block), axis=0)


@dataclass(frozen=True)
class Chain:
    """The way from the unknowns to each row's slots, and back. It pickles, so that workers can run it."""

    module: ModuleType
    kernels: ModuleType  # the same, or its compiled twin
    size: int
    intercept: bool  # whether each design has a first column of ones, which is not stored
    operands: tuple[Operand, ...]
    elementwise: bool  # whether the operands are the slots themselves
    numbers: Mapping[str, Any]
    data_constants: Sequence[str]
    likelihood_constants: Sequence[str]
    moving: tuple[int, ...]  # the operands in which `data_term` takes derivatives
    moving_loss: Formula | None = None  # the kernel that does so, where they are not all

    def level(self, slot: int) -> int | None:
        """The one position that moves a slot alike in every row: a scalar's, or a predictor's intercept."""
        operand = self.operands[slot]
        alike = not (operand.is_vector or operand.labels) and (operand.design is None or self.intercept)
        return operand.span.start if alike else None

    def slopes(self, slot: int) -> slice:
        """The positions that multiply the stored columns of a predictor's design."""
        operand = self.operands[slot]
        return slice(0) if operand.design is None else slice(operand.span.start + self.intercept, operand.span.stop)

    def constants(self, block: Block, names: Sequence[str]) -> list[Any]:
        return [block.constants[name] if name in block.constants else self.numbers[name] for name in names]

    def regressors(self, operand: Operand, block: Block) -> Regressors:
        """What multiplies theta[span] in an operand that is linear."""
        if not operand.labels:
            return _ONES if operand.design is None else Regressors(block.designs[operand.design], self.intercept)
        values = np.ones((len(block.y), 1)) if operand.design is None else dense(block.designs[operand.design])
        if operand.design is not None and self.intercept:
            values = with_intercept(values)
        return scattered(values, operand.positions(block), operand.span.stop - operand.span.start)

    def links(self, block: Block, slots: Sequence[int], theta: np.ndarray | None = None) -> list[Any]:
        """Each slot's slopes in the unknowns. Only those of a product of unknowns depend on `theta`."""
        links = []
        for operand in (self.operands[at] for at in slots):
            if operand.partner is None:
                links.append(linked(operand.span, self.regressors(operand, block)))
                continue
            assert theta is not None
            factors = operand, operand.partner
            positions = np.hstack([one.span.start + one.positions(block) for one in factors])
            values = np.hstack([one.entries(theta, block) for one in reversed(factors)])
            links.append(linked(slice(0, self.size), scattered(values, positions, self.size)))
        return links

    def couplings(self, rows: _Derivatives, block: Block) -> Any:
        """What products of unknowns add to the Hessian is this sparse matrix plus its transpose. None without any."""
        found = None
        for slope, operand in zip(rows.first, (self.operands[at] for at in self.moving), strict=True):
            if operand.partner is not None:
                at = tuple((one.span.start + one.positions(block)).ravel() for one in (operand, operand.partner))
                own = sparse.coo_array((slope.repeat(operand.width), at), (self.size, self.size))
                found = own if found is None else found + own
        return found

    def slots(self, theta: np.ndarray, block: Block) -> list[Any]:
        """What `nll` takes after the response. For classes, that is the scores or the cutpoints."""
        return [self._value(operand, theta, block) for operand in self.operands]

    def _value(self, operand: Operand, theta: np.ndarray, block: Block) -> Any:
        own = theta[operand.span]
        if operand.is_vector:
            return own if operand.design is None else self.regressors(operand, block).by_entry(own).T
        if operand.partner is not None:
            return np.einsum("ij,ij->i", operand.entries(theta, block), operand.partner.entries(theta, block))
        if operand.labels and operand.design is None:
            return own.take(operand.level_of(block))
        return self.regressors(operand, block) @ own

    def row_losses(self, y: np.ndarray, slots: Sequence[Any], block: Block) -> Any:
        return self.module.row_loss(0, y, *slots, *self.constants(block, self.data_constants))[0]

    def loss_table(self, slots: Sequence[Any], block: Block) -> np.ndarray:
        """Each row's loss, for each line of those slots that are matrices with a column for each row."""
        shape = np.broadcast_shapes(block.y.shape, *map(np.shape, slots))

        def flat(values: Any) -> Any:
            if np.ndim(values) == 0:
                return values
            whole = np.empty(shape)
            whole[:] = values
            return whole.ravel()

        repeated = block._replace(constants={name: flat(values) for name, values in block.constants.items()})
        losses = self.row_losses(flat(block.y), list(map(flat, slots)), repeated)
        return losses.reshape(shape) if np.ndim(losses) else np.full(shape, losses)

    def row_derivatives(self, order: int, y: np.ndarray, slots: Sequence[Any], block: Block) -> _Derivatives:
        """Each row's loss and its derivatives in all the slots, times the row's weight."""
        terms = self.module.row_loss(order, y, *slots, *self.constants(block, self.data_constants))
        return _named([weighted(term, block) for term in terms], len(slots))

    def moving_derivatives(self, order: int, theta: np.ndarray, block: Block) -> _Derivatives:
        """The same in the `moving` slots alone."""
        kernel, names = self.kernels.row_loss, self.data_constants
        if self.moving_loss is not None:
            kernel, names = self.moving_loss, self.likelihood_constants
        terms = kernel(order, block.y, *self.slots(theta, block), *self.constants(block, names))
        return _named([weighted(term, block) for term in terms], len(self.moving))

    def through_summaries(self, order: int, theta: np.ndarray, block: Block) -> tuple[_Derivatives, list[_Jacobian]]:
        """The rows' derivatives in the summaries of their one vector, and how those change with its entries."""
        (vector,) = self.slots(theta, block)
        summaries = self.module._summaries(block.y, vector)
        return self.row_derivatives(order, block.y, summaries, block), self.module._jacobians(
            block.y, vector, *summaries
        )

    def formula(self, formula: Formula, y: np.ndarray, slots: Sequence[Any], block: Block) -> tuple[Any, ...]:
        return formula(y, *slots, *self.constants(block, self.likelihood_constants))

    def data_term(self, order: int, theta: np.ndarray, block: Block, rough: bool = False) -> Totals:
        """`rough` lets a wide Hessian be summed in single precision."""
        if not self.elementwise:
            designs = map(with_intercept, block.designs) if self.intercept else block.designs
            constants = self.constants(block, self.data_constants)
            return self.module.data_term(order, theta, *designs, block.y, *constants, block.weights)
        rows = self.moving_derivatives(order, theta, block)
        totals = self.summed(rows, self.links(block, self.moving, theta) if order else [], rough)
        if order == 2 and (couplings := self.couplings(rows, block)) is not None:
            totals[2] += (couplings + couplings.T).toarray()
        return totals

    def summed(self, rows: _Derivatives, links: list[Any], rough: bool = False) -> Totals:
        """The total of the rows' values, then the gradient and the Hessian if they have the derivatives for those."""
        return _chain_rule(rows, links, self.size, partial(gram, rough=rough) if rough else gram)

    def gradient(self, slopes: Sequence[np.ndarray], block: Block) -> np.ndarray:
        """The gradient of a sum over the rows, given each row's slopes in all the slots."""
        return _gradient(_Derivatives(np.zeros(0), list(slopes), {}), self.links(block, range(len(slopes))), self.size)

    def jacobian(self, slopes: Sequence[Any], block: Block) -> np.ndarray:
        """The same for each row apart."""
        jacobian = np.zeros((len(block.y), self.size))
        for operand, slope in zip(self.operands, slopes, strict=True):
            self.regressors(operand, block).scaled(slope, jacobian[:, operand.span])
        return jacobian

    def scores(self, theta: np.ndarray, block: Block) -> np.ndarray:
        """Each row's gradient of the data term, times its weight, with a column for each position of `theta`."""
        slots = self.slots(theta, block)
        if self.elementwise:
            return self.jacobian(self.row_derivatives(1, block.y, slots, block).first, block)
        slopes, _ = self.module.nll_derivatives(block.y, *slots, *self.constants(block, self.likelihood_constants))
        scores, columns = np.zeros((len(block.y), self.size)), iter(slopes.T)
        for operand in self.operands:
            span, regressors = operand.span, self.regressors(operand, block)
            for start in range(span.start, span.stop, regressors.width):
                regressors.scaled(weighted(next(columns), block), scores[:, start : start + regressors.width])
        return scores

    def nll(self, theta: np.ndarray, block: Block) -> np.ndarray:
        return self.module.nll(block.y, *self.slots(theta, block), *self.constants(block, self.likelihood_constants))

    def total_nll(self, theta: np.ndarray, block: Block) -> Totals:
        return [np.add.reduce(weighted(self.nll(theta, block), block))]


def weighted(term: Any, block: Block) -> np.ndarray:
    """A term for each row, times its weight. A fit has no row of weight 0."""
    if block.weights is not None:
        return term * block.weights
    return term if type(term) is np.ndarray and term.ndim else np.full(len(block.y), term)
