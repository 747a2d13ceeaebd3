"""What verification asks of the functions of the whole data, in a model with vectors or labels."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.verify.arrays.expansion import Written
from whyloss.codegen.verify.arrays.trials import ArrayTrials, DataSet
from whyloss.codegen.verify.claims import Call, Caller, Claim
from whyloss.codegen.verify.reference import Array, Effort, Parts, Reference
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.precise import Point

_SOLVED_ROWS, _DATA_SETS = 48, 6


class ArrayData:
    """A module on one data set. With `repeats`, on those of its rows, unweighted."""

    def __init__(
        self, trials: ArrayTrials, module: Any, data: DataSet | None = None, repeats: Any = None, known: Any = None
    ) -> None:
        self.trials, self.plan, self.module, self.data = trials, trials.plan, module, data or trials.few_rows
        count = len(self.data.rows)
        self._rows = np.arange(count) if repeats is None else repeats
        self._counts = self.data.weights if repeats is None else np.bincount(repeats, minlength=count).astype(float)
        self._weights = self.data.weights if repeats is None else None
        self.region = "ordinary" if repeats is None else "many rows"
        self.point = f"{len(self._rows)} rows, {len(self.data.params)} unknowns"
        self._references: dict[Any, Reference] = {} if known is None else known

    def repeated(self, module: Any, count: int) -> "ArrayData":
        repeats = np.random.default_rng(2).integers(len(self.data.rows), size=count)
        return ArrayData(self.trials, module, self.data, repeats, self._references)

    # Calls

    @cached_property
    def _skipped(self) -> dict[sp.Symbol, Any]:
        """The first entry of the first array with a prior on each entry, and none on the whole, is unpenalized."""
        for unknown in self.plan.assumptions.unknowns:
            priors = [prior for prior in self.plan.assumptions.priors if prior.variable == unknown.symbol]
            is_free = unknown.plates and not (unknown.simplex or unknown.covariance or self.plan.layout.latent_class)
            if is_free and priors and all(prior.plates == unknown.plates for prior in priors):
                skipped = np.zeros(self.trials.shape(unknown.plates), dtype=bool)
                skipped.flat[0] = True
                return {unknown.symbol: skipped}
        return {}

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        plan, data, trials = self.plan, self.data, self.trials
        names = {symbol: plan.layout.designs.get(symbol) or plan.names(symbol) for symbol in trials.symbols}
        found: dict[str, Any] = {names[symbol]: values[()] for symbol, values in data.shared.items()}
        found |= {names[one]: np.array([row[one] for row in data.rows])[self._rows] for one in data.rows[0]}
        found |= {plan.unknowns: data.params, plan.weights: self._weights, plan.total_weight: self._counts.sum()}
        found[plan.unpenalized] = tuple(trials.coordinates.index(trials.flat[one].flat[0]) for one in self._skipped)
        found[plan.sizes_name] = {symbol.name: size for symbol, size in trials.sizes.items()}
        wanted = inspect.signature(self.module.penalty_weights).parameters
        return found | self.module.penalty_weights(**{name: found[name] for name in wanted})

    def _call(self, function: str, part: int | None = None, **changed: Any) -> Call:
        """A call with the arguments that the function names."""
        known = self._arguments | changed
        parameters = inspect.signature(getattr(self.module, function)).parameters.values()
        positional = [known[one.name] for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
        return Call(
            function,
            positional,
            {one.name: known[one.name] for one in parameters if one.kind is one.KEYWORD_ONLY},
            part,
        )

    def _run(self, function: str, **changed: Any) -> Any:
        call = self._call(function, **changed)
        return getattr(self.module, function)(*call.arguments, **call.options)

    # Exact values

    def _numbers(self, row: int | None = None) -> dict[sp.Symbol, float]:
        arrays = self.data.shared | ({} if row is None else self.data.rows[row])
        return self.trials.numbers(arrays) | dict(zip(self.trials.coordinates, self.data.params.tolist(), strict=True))

    def _jet(self, key: Any, written: Callable[[], Written], row: int | None, effort: Effort) -> tuple[Parts, Parts]:
        """Some densities' exact parts and their allowances, in the whole flat array."""
        coordinates = self.trials.coordinates
        if key not in self._references:
            moving = [symbol for symbol in coordinates if symbol in symbols_of(written().loss)]
            self._references[key] = self.trials.reference(written(), moving, self._numbers(row))
        reference = self._references[key]
        at = [position for position, symbol in enumerate(coordinates) if symbol in reference.formula.variables]

        def spread(parts: Parts) -> Parts:
            gradient, hessian = np.zeros(len(coordinates)), np.zeros((len(coordinates),) * 2)
            gradient[at], hessian[np.ix_(at, at)] = parts.gradient, parts.hessian
            return parts._replace(gradient=gradient, hessian=hessian)

        jet = reference.jet(effort)
        return spread(jet.exact), spread(jet.allowed)

    def claims(self, effort: Effort) -> Iterator[Claim]:
        plan, trials, claim, order = self.plan, self.trials, Caller(self.module), self.plan.names.ours("order")
        rows = [
            self._jet(at, lambda row=row: trials.written(row, by_operands=False), at, effort)  # type: ignore[misc]
            for at, row in enumerate(self.data.rows)
        ]
        data = [_added([row[side] for row in rows], self._counts) for side in (0, 1)]
        priors = self._jet("priors", lambda: self._priors, None, effort)
        whole = [_added([data[side], priors[side]], [1.0, 1.0]) for side in (0, 1)]
        unscaled, factor = self._factors
        value, gradient, hessian = ([factor * side[part] for side in whole] for part in (1, 2, 3))
        yield claim("neg_log_posterior", self._call("neg_log_posterior"), whole[0].value, whole[1].value)
        yield claim("objective", self._call("objective"), *value)
        yield claim("objective", self._call("value_and_gradient", 0), *value)
        yield claim("gradient", self._call("gradient"), *gradient)
        yield claim("gradient", self._call("value_and_gradient", 1), *gradient)
        yield claim("hessian", self._call("hessian"), *hessian)
        each = [np.array([row[side].value for row in rows])[self._rows] for side in (0, 1)]
        yield Claim("row_nll", lambda: self._run("row_nll"), each[0], each[1])
        pieces = [("data_term", data, unscaled)]
        pieces += [("penalty_term", list(priors), 1.0 if plan.layout.latent_class else factor)] if plan.priors else []
        for name, sides, scale in pieces:
            for part in range(3):
                call = self._call(name, part, **{order: 2})
                yield claim(name, call, *(scale * side[1 + part] for side in sides))._replace(call=None)
        yield from self._flat_array_claims()
        if plan.layout.latent_class:
            yield claim("e_step", self._call("e_step", 0), *each)
            shares = self._responsibilities[self._rows]
            yield claim("e_step", self._call("e_step", 1), shares, 1e-10 * shares + 1e-13)

    @cached_property
    def _priors(self) -> Written:
        written = self.trials.expansion({}, False).terms(self.plan.derivation.penalties, self._skipped)
        return Written(written.loss, sp.S.Zero, ()) if self.plan.layout.latent_class else written

    @property
    def _factors(self) -> tuple[float, float]:
        """What multiplies -log density, less what is dropped: in `data_term`, and in J."""
        total, term = self._counts.sum(), self.plan.derivation.data
        if self.plan.layout.latent_class:
            return 1.0, 1.0 / total if self.plan.is_mean else 1.0
        point = Point({symbol: float(x) for symbol, x in self.data.shared.items() if not x.ndim} | {ROW_COUNT: total})
        return 1.0 / float(point(term.weight)), float(point(term.coefficient / term.weight))

    @cached_property
    def _responsibilities(self) -> Array:
        shares = []
        for at, row in enumerate(self.data.rows):
            point, whole = Point(self._numbers(at)), self.trials.written(row, by_operands=False).loss
            gaps = (point(whole) - point(one.loss) for one in self.trials.expansion(row, False).classes())
            shares.append([np.exp(float(gap)) for gap in gaps])
        return np.array(shares)

    def _flat_array_claims(self) -> Iterator[Claim]:
        point, unknowns = Point(self._numbers()), self.trials.unknowns.values()
        exact = np.array([float(point(entry)) for entries in unknowns for entry in entries.ravel()])

        def twice_unpacked() -> Array:
            packed = self.module.pack(*self._run("unpack").values())
            return np.concatenate(
                [np.ravel(one) for one in self._run("unpack", **{self.plan.unknowns: packed}).values()]
            )

        yield Claim("pack and unpack", twice_unpacked, exact, np.full(len(exact), 1e-13 * np.abs(exact).max()))

    # Minimisers. They are judged by the functions above.

    def solved_claims(self) -> list[Claim]:
        """No small step from `solve` may lower J. The sizes are left to the module to find."""
        plan, derivation = self.plan, self.plan.derivation
        # A closed form can leave out only a prior that has a λ.
        has_weights = all(term.coefficient in derivation.lambdas for term in derivation.penalties)
        kept: dict[str, Any] = {} if has_weights else {plan.unpenalized: ()}
        best = self._run("solve", **{plan.sizes_name: None}, **kept)
        return [_is_least("solve", lambda params: self._run("objective", **{plan.unknowns: params}, **kept), best)]

    def em_claims(self) -> list[Claim]:
        """A step of EM must lower J. In closed form, no small step from it may lower the expected loss."""
        plan, params = self.plan, self.plan.unknowns
        start = dict(zip(plan.spelled(plan.assumptions.unknowns), self._run("unpack").values(), strict=True))
        after = self.module.pack(*self._run("em_step", **start).values())
        before, reached = self._run("objective"), self._run("objective", **{params: after})
        claims = [Claim("em_step", lambda: float(reached < before), 1.0, 0.0)]
        if not hasattr(self.module, "_solve_complete"):
            return claims
        shares = self._run("e_step")[1]

        def expected_loss(at: Array) -> float:
            """J, plus the divergence of the first responsibilities from those here, less a constant."""
            if not np.isfinite(value := self._run("neg_log_posterior", **{params: at})):
                return np.inf
            with np.errstate(all="ignore"):
                terms = np.where(shares > 0.0, shares * np.log(self._run("e_step", **{params: at})[1]), 0.0)
            return float(value - self._counts @ terms.sum(axis=1))

        return [*claims, _is_least("em_step", expected_loss, after)]


def on_many_levels(trials: ArrayTrials, module: Any) -> tuple[ArrayData, Callable[[], list[Claim]]]:
    """A data set for `solve` or `em_step`, with its claims. Those may refuse some data sets, but not every one."""
    for _ in range(_DATA_SETS):
        data = ArrayData(trials, module, trials.data_set(_SOLVED_ROWS))
        claims = data.em_claims if trials.plan.layout.latent_class else data.solved_claims
        try:
            found = claims()
        except Exception:  # the caller reports the last
            continue
        return data, found.copy
    return data, claims


def _is_least(quantity: str, loss: Callable[[Array], float], best: Array) -> Claim:
    least, steps = loss(best), np.diag(1e-5 * (np.abs(best) + 1e-3))
    lowest = min(least, *(loss(best + side * step) for step in steps for side in (1, -1)))
    return Claim(quantity, lambda: least if np.isfinite(least) else np.nan, lowest, 1e-13 * (abs(lowest) + 1.0))


def _added(parts: Sequence[Parts], weights: Any) -> Parts:
    return Parts(*(np.tensordot(weights, np.array(each), axes=1) for each in zip(*parts, strict=True)))
