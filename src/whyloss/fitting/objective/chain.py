"""The data term of one block of rows: generated kernels, carried to the unknowns by the chain rule.

The intercept is kept out of the design matrix here, so that the caller's array is read in place.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import combinations_with_replacement
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from whyloss.fitting.analysis.formulas import Formula
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.rows import Block, Matrix, Totals, dense, with_intercept

_add = np.add.reduce


class Link(NamedTuple):
    """slot = theta[constant] + designs[design] @ theta[slopes], where either part may be absent."""

    constant: int | None
    design: int | None
    slopes: slice


class Chain:
    """The way from the unknowns to each row's slots, and back. It pickles, so that workers can run it."""

    def __init__(self, structure: Structure, parameters: Parameters, numbers: Mapping[str, Any]) -> None:
        self.module: ModuleType = structure.module
        self.kernels = self.module  # or its compiled twin
        self.size, self.intercept, self.elementwise = parameters.size, parameters.intercept, structure.elementwise
        self.data_constants, self.likelihood_constants = structure.data_constants, structure.likelihood_constants
        self.numbers = {name: np.float64(numbers[name]) for name in self.likelihood_constants if name in numbers}
        self.links: list[Link] = []
        self.moving = self.links
        self.main_loss: Formula | None = None
        self.kinds = [slot.kind for slot in structure.slots if slot.kind not in ("others", "cut_above")]
        for slot in structure.slots:
            span = parameters.spans[slot.unknown.name]
            if slot.is_shared:
                self.links.append(Link(span.start, None, slice(0)))
            elif slot.is_predictor and slot.row is not None:
                slopes = slice(span.start + self.intercept, span.stop)
                self.links.append(
                    Link(span.start if self.intercept else None, structure.rows.index(slot.row.name), slopes)
                )
            elif slot.kind in ("chosen", "cut_below"):
                self.links.append(Link(None, None, span))

    def constants(self, block: Block, names: Sequence[str]) -> list[Any]:
        return [block.constants[name] if name in block.constants else self.numbers[name] for name in names]

    def slots(self, theta: np.ndarray, block: Block) -> list[Any]:
        """What `nll` takes after the response. For classes, that is the scores or the cutpoints."""
        values = []
        for kind, (constant, design, slopes) in zip(self.kinds, self.links, strict=True):
            if kind == "linear":
                value = block.designs[design] @ theta[slopes]  # type: ignore[index]
                if constant is not None:
                    value += theta[constant]
            elif kind == "chosen":
                matrix = self._whole(block.designs[0])
                value = matrix @ theta[slopes].reshape(-1, matrix.shape[1]).T
            else:
                value = theta[slopes if constant is None else constant]
            values.append(value)
        return values

    def _whole(self, design: Matrix) -> Matrix:
        return with_intercept(design) if self.intercept else design

    def row_terms(self, order: int, y: np.ndarray, slots: Sequence[Any], block: Block) -> tuple[Any, ...]:
        return self.module.row_loss(order, y, *slots, *self.constants(block, self.data_constants))

    def formula(self, formula: Formula, y: np.ndarray, slots: Sequence[Any], block: Block) -> tuple[Any, ...]:
        return formula(y, *slots, *self.constants(block, self.likelihood_constants))

    def holding(self, structure: Structure) -> Chain:
        """This chain without derivatives in the factors, which saves most of the work while they are held."""
        chain = copy(self)
        chain.main_loss = structure.main_loss
        slots = zip(structure.slots, self.links, strict=True)
        chain.moving = [link for slot, link in slots if slot.symbol.name not in structure.factors]
        return chain

    def data_term(self, order: int, theta: np.ndarray, block: Block, single: bool = False) -> Totals:
        """`single` lets a wide Hessian be summed in single precision, which is twice as fast."""
        if not self.elementwise:
            constants, designs = self.constants(block, self.data_constants), map(self._whole, block.designs)
            return self.module.data_term(order, theta, *designs, block.y, *constants, block.weights)
        return self.summed(self._kernel(order, self.slots(theta, block), block), block, self.moving, single)

    def _kernel(self, order: int, slots: Sequence[Any], block: Block) -> tuple[Any, ...]:
        if self.main_loss is None:
            return self.kernels.row_loss(order, block.y, *slots, *self.constants(block, self.data_constants))
        return self.main_loss(order, block.y, *slots, *self.constants(block, self.likelihood_constants))

    def columns(self, block: Block) -> np.ndarray | None:
        """One dense predictor's design, with a row for each unknown. A small copy costs less than more numpy calls."""
        constant, design, slopes = self.moving[0]
        if (
            len(self.moving) > 1
            or not self.elementwise
            or design is None
            or not isinstance(block.designs[design], np.ndarray)
        ):
            return None
        columns = np.zeros((2, self.size, len(block.y)))  # the second is room to work in
        columns[0, slopes] = block.designs[design].T
        if constant is not None:
            columns[0, constant] = 1
        return columns

    def small_data_term(self, order: int, theta: np.ndarray, block: Block, both: np.ndarray) -> Totals:
        columns = both[0]
        slots = [theta.dot(columns), *(theta[link.constant] for link in self.links[1:])]
        loss, *derivatives = (weighted(term, block) for term in self._kernel(order, slots, block))
        totals = [_add(loss)]
        if order:
            totals.append(columns.dot(derivatives[0]))
        if order == 2:
            totals.append(np.multiply(columns, derivatives[1], out=both[1]).dot(columns.T))
        return totals

    def nll(self, theta: np.ndarray, block: Block) -> np.ndarray:
        return self.module.nll(block.y, *self.slots(theta, block), *self.constants(block, self.likelihood_constants))

    def total_nll(self, theta: np.ndarray, block: Block) -> Totals:
        return [_add(weighted(self.nll(theta, block), block))]

    def summed(
        self, terms: Sequence[Any], block: Block, links: list[Link] | None = None, single: bool = False
    ) -> Totals:
        """The total of a kernel's value, then of its gradient and Hessian if it has them."""
        links = links or self.links
        count, totals = len(links), [_add(weighted(terms[0], block))]
        if len(terms) > 1:
            totals.append(self.gradient(terms[1 : 1 + count], block, links))
        if len(terms) > 1 + count:
            totals.append(self._hessian(terms[1 + count :], block, links, single))
        return totals

    def gradient(self, slopes: Sequence[Any], block: Block, links: list[Link] | None = None) -> np.ndarray:
        gradient = np.zeros(self.size)
        for (constant, design, at), slope in zip(links or self.links, slopes, strict=True):
            slope = weighted(slope, block)
            if constant is not None:
                gradient[constant] += _add(slope)
            if design is not None:
                gradient[at] += slope @ block.designs[design]
        return gradient

    def _hessian(self, curvatures: Sequence[Any], block: Block, links: list[Link], single: bool) -> np.ndarray:
        hessian = np.zeros((self.size, self.size))
        for (a, b), curvature in zip(combinations_with_replacement(links, 2), curvatures, strict=True):
            part = hessian if len(links) == 1 else np.zeros((self.size, self.size))
            middle = weighted(curvature, block)
            if a.constant is not None and b.constant is not None:
                part[a.constant, b.constant] = _add(middle)
            if a.design is not None and b.constant is not None:
                part[a.slopes, b.constant] = middle @ block.designs[a.design]
            if a.constant is not None and b.design is not None:
                part[a.constant, b.slopes] = part[a.slopes, a.constant] if a is b else middle @ block.designs[b.design]
            if a.design is not None and b.design is not None:
                left, right = block.designs[a.design], block.designs[b.design]
                even = block.weights is None and middle is not curvature
                part[a.slopes, b.slopes] = (
                    curvature * dense(left.T @ right) if even else _gram(left, middle, right, single)
                )
            if part is not hessian:
                hessian += part if a is b else part + part.T
        return hessian

    def jacobian(self, slopes: Sequence[Any], block: Block) -> np.ndarray:
        """Each row's gradient, without its weight."""
        jacobian = np.zeros((len(block.y), self.size))
        for (constant, design, at), slope in zip(self.links, slopes, strict=True):
            if constant is not None:
                jacobian[:, constant] += slope
            if design is not None:
                jacobian[:, at] += dense(block.designs[design]) * np.reshape(slope, (-1, 1))
        return jacobian


def weighted(term: Any, block: Block) -> np.ndarray:
    if block.weights is not None:
        return term * block.weights
    return term if type(term) is np.ndarray and term.ndim else np.full(len(block.y), term)


def _gram(left: Matrix, middle: np.ndarray, right: Matrix, single: bool) -> np.ndarray:
    if type(left) is not np.ndarray or type(right) is not np.ndarray:
        return dense(left.T @ (right * middle[:, None]))
    if left is not right or left.shape[1] < 12:
        return (left.T * middle) @ right
    # BLAS sees the symmetry of rootᵀ·root, and does half the work.
    root = left.astype(np.float32 if single else float)
    root *= np.sqrt(np.abs(middle)).astype(root.dtype, copy=False)[:, None]
    gram = (root.T @ root).astype(float, copy=False)
    if middle.min() < 0:
        root = root[middle < 0]
        gram -= 2 * (root.T @ root)
    return gram
