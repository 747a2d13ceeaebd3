"""The data term of one block of rows: generated kernels, carried to the unknowns by the modules' own chain rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from whyloss.codegen.runtime.chain_rule import _chain_rule, _Derivatives, _gradient, _Link, _named
from whyloss.codegen.runtime.summaries import _Jacobian
from whyloss.fitting.data.rows import Block, Totals, with_intercept
from whyloss.fitting.objective.loss_traits import Formula
from whyloss.fitting.objective.regressors import Regressors, gram

_ONES = Regressors(None, has_ones=True)


class Operand(NamedTuple):
    """What the per-row functions take in place of an unknown: theta[span], times a design matrix if it has one."""

    span: slice
    design: int | None
    is_vector: bool  # whether each row has several entries, as it has class scores or cutpoints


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
        span, design, is_vector = self.operands[slot]
        return span.start if not is_vector and (design is None or self.intercept) else None

    def slopes(self, slot: int) -> slice:
        """The positions that multiply the stored columns of a predictor's design."""
        span, design, _ = self.operands[slot]
        return slice(0) if design is None else slice(span.start + self.intercept, span.stop)

    def constants(self, block: Block, names: Sequence[str]) -> list[Any]:
        return [block.constants[name] if name in block.constants else self.numbers[name] for name in names]

    def regressors(self, design: int | None, block: Block) -> Regressors:
        return _ONES if design is None else Regressors(block.designs[design], self.intercept)

    def links(self, block: Block, slots: Sequence[int]) -> list[_Link]:
        return [_Link(self.operands[at].span, self.regressors(self.operands[at].design, block)) for at in slots]

    def slots(self, theta: np.ndarray, block: Block) -> list[Any]:
        """What `nll` takes after the response. For classes, that is the scores or the cutpoints."""
        values = []
        for span, design, is_vector in self.operands:
            regressors = self.regressors(design, block)
            if not is_vector:
                values.append(regressors @ theta[span])
            elif design is None:
                values.append(theta[span])
            else:
                values.append(regressors.by_entry(theta[span]).T)
        return values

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
        return self.summed(self.moving_derivatives(order, theta, block), self.links(block, self.moving), rough)

    def summed(self, rows: _Derivatives, links: list[_Link], rough: bool = False) -> Totals:
        """The total of the rows' values, then the gradient and the Hessian if they have the derivatives for those."""
        return _chain_rule(rows, links, self.size, partial(gram, rough=rough) if rough else gram)

    def gradient(self, slopes: Sequence[np.ndarray], block: Block) -> np.ndarray:
        """The gradient of a sum over the rows, given each row's slopes in all the slots."""
        return _gradient(_Derivatives(0.0, list(slopes), {}), self.links(block, range(len(slopes))), self.size)

    def jacobian(self, slopes: Sequence[Any], block: Block) -> np.ndarray:
        """The same for each row apart."""
        jacobian = np.zeros((len(block.y), self.size))
        for (span, design, _), slope in zip(self.operands, slopes, strict=True):
            self.regressors(design, block).scaled(slope, jacobian[:, span])
        return jacobian

    def scores(self, theta: np.ndarray, block: Block) -> np.ndarray:
        """Each row's gradient of the data term, times its weight, with a column for each position of `theta`."""
        slots = self.slots(theta, block)
        if self.elementwise:
            return self.jacobian(self.row_derivatives(1, block.y, slots, block).first, block)
        slopes, _ = self.module.nll_derivatives(block.y, *slots, *self.constants(block, self.likelihood_constants))
        scores, columns = np.zeros((len(block.y), self.size)), iter(slopes.T)
        for span, design, _ in self.operands:
            regressors = self.regressors(design, block)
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
