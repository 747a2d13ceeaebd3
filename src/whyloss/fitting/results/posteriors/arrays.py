"""A named posterior of vectors or matrices, in numbers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import Plate
from whyloss.derive.model.totals import SumOver
from whyloss.derive.posteriors.arrays import ArrayConjugate, Moment
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.named_functions import Indicator
from whyloss.derive.symbolic.tidying import rebuilt
from whyloss.derive.theory.instances import ArrayInstance, place_on
from whyloss.fitting.data.rows import Block, Data

_INSET = mp.mpf(10) ** -30


def _array_formula(expr: sp.Expr, arrays: Mapping[sp.Basic, Any]) -> Any:
    """A formula in the typical element, for all elements at once. A sum runs along the last axis."""
    sums = {total: _array_formula(total.args[0], arrays).sum(-1, keepdims=True) for total in expr.atoms(SumAlong)}
    given = {node: value for node, value in {**arrays, **sums}.items() if expr.has(node)}
    names = {node: sp.Dummy() for node in given}
    plain = rebuilt(
        fn.released(expr.xreplace(names)),
        lambda node: node.rewrite(sp.exp) if isinstance(node, fn.RealFunction) else node,
    )
    return np.asarray(sp.lambdify(list(names.values()), plain, ["scipy", "numpy"])(*given.values()), float)


def aligned(instance: ArrayInstance, plates: tuple[Plate, ...]) -> dict[sp.Basic, Any]:
    """The instance's arrays that broadcast against one with these plates."""
    found: dict[sp.Basic, Any] = dict(instance.lengths)
    for symbol, array in instance.arrays.items():
        if set(instance.plates[symbol]) <= set(plates) and array.ndim == len(set(instance.plates[symbol])):
            found[symbol] = array.reshape(
                [instance.length(one.size) if one in instance.plates[symbol] else 1 for one in plates]
            )
    return found


def elementwise(expr: sp.Expr, instance: ArrayInstance, plates: tuple[Plate, ...]) -> Any:
    shape = [instance.length(plate.size) for plate in plates]
    with np.errstate(all="ignore"):
        values = np.broadcast_to(_array_formula(expr, aligned(instance, plates)), shape)
    return values.copy() if shape else float(values)


def _tallied(total: SumOver, plates: tuple[Plate, ...], instance: ArrayInstance, block: Block) -> list[np.ndarray]:
    """One block's part of a total, for every element. A row adds to the level that its labels pick."""
    tests, rest = sp.sift(sp.Mul.make_args(total.args[0]), lambda factor: isinstance(factor, Indicator), binary=True)
    columns = {instance.assumptions.response.name: block.y, **block.constants}
    arrays = {symbol: array for symbol, array in instance.arrays.items() if array.ndim < 2} | {
        symbol: columns[symbol.name].reshape(len(block.y), -1)
        for symbol in instance.variables
        if symbol.name in columns
    }
    labels = {test.args[0].rhs: arrays[test.args[0].lhs].astype(np.intp) for test in tests}
    found = np.zeros([instance.length(plate.size) for plate in plates])
    places = [
        labels.get(place_on(plate), np.arange(length)[None, :])
        for plate, length in zip(plates, found.shape, strict=True)
    ]
    values = _array_formula(sp.Mul(*rest), arrays) * np.ones((len(block.y), 1))
    if block.weights is not None:
        values = np.where(block.weights[:, None] > 0, values * block.weights[:, None], 0)
    if not labels:
        return [values.sum(axis=0).reshape(found.shape)]
    np.add.at(found, tuple(places), values)
    return [found]


def _moment(moment: Moment, centre: Any, block: Block) -> list[np.ndarray]:
    return [moment.of(block.y, np.ones(len(block.y)) if block.weights is None else block.weights, centre)]


def _tallies(form: ArrayConjugate) -> list[SumOver]:
    return [node for node in form.plates if isinstance(node, SumOver)]


def measured_arrays(form: ArrayConjugate, instance: ArrayInstance, data: Data) -> dict[str, Any]:
    """Each total and moment that the posterior needs, by the text of its formula."""
    found, moments = {}, dict[sp.MatrixSymbol, Any]()
    with np.errstate(all="ignore"):
        for total in _tallies(form):
            (found[str(total)],) = data.total(partial(_tallied, total, form.plates[total], instance))
    for symbol, moment in form.moments.items():
        centre = None if moment.centre is None else form.matrix(moment.centre, instance, moments)
        (whole,) = data.total(partial(_moment, moment, centre))
        found[str(symbol)] = moments[symbol] = whole / data.total_weight if centre is None else whole
    return {key: np.asarray(array).tolist() for key, array in found.items()}


def put_parameters(form: ArrayConjugate, instance: ArrayInstance, totals: Mapping[str, Any]) -> None:
    """Give the instance the posterior's named parameters, and refuse any that lie outside their domains."""
    if not {*map(str, _tallies(form)), *map(str, form.moments)} <= totals.keys():
        raise WhylossError("This fit was saved without the totals that its posterior needs. Fit again.")
    for total in _tallies(form):
        instance.put(total, np.array(totals[str(total)]), form.plates[total])
    moments = {symbol: np.array(totals[str(symbol)]) for symbol in form.moments}
    for name, formula in form.updated.items():
        if formula.is_Matrix:
            form.put_matrix(name, instance, moments)
        else:
            instance.put(name, elementwise(formula, instance, form.plates[name]), form.plates[name])
    for part in form.parts:
        for need in part.law.requirements(part.unknown.symbol):
            if need.expr in form.updated and not _is_inside(need, form, instance):
                raise WhylossError(
                    f"These data give no proper posterior: {need.label} is not {need.domain.phrase}. "
                    "Give every unknown a proper prior."
                )


def _is_inside(need: Requirement, form: ArrayConjugate, instance: ArrayInstance) -> bool:
    sizes = {
        symbol: sp.S(instance.length(form.parts[0].unknown.plates[-1].size)) for symbol in need.domain.free_symbols
    }
    values, domain = instance.arrays[need.expr], need.domain.substituted(sizes)
    return bool(np.all((values > float(domain.lower)) & (values < float(domain.upper))))


def log_prior_over_posterior(form: ArrayConjugate, instance: ArrayInstance) -> float:
    """At the mode. On an end of a domain both densities may hold 0·log 0, so there their ratio is taken as a limit."""
    for part in form.parts:
        symbol, domain = part.unknown.symbol, part.unknown.domain
        if not part.unknown.covariance:
            lower, upper = (mp.mpf(float(end)) for end in (domain.lower, domain.upper))
            inside = [min(max(mp.mpf(value), lower + _INSET), upper - _INSET) for value in instance.arrays[symbol].flat]
            instance.put(symbol, np.array(inside, object).reshape(instance.arrays[symbol].shape))
    posterior = mp.fsum(part.log_density(instance) for part in form.parts)
    return float(instance.log_density(form.assumptions.priors) - posterior)
