"""From statements to assumptions: which symbol is the response, which are unknown, and which are known."""

from collections.abc import Callable, Iterable, Mapping

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions import vector_laws as vectors
from whyloss.derive.distributions.catalogue import by_name
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Applied, Law, Shifted
from whyloss.derive.maps.plates import OVER_ROWS, Plate, over_columns
from whyloss.derive.maps.predictors import Identity, Linear
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Constant, Factor, Unknown
from whyloss.derive.model.domain_inference import implied_requirements, infer_domains, undecided
from whyloss.derive.model.outline import Outline
from whyloss.derive.model.statements import LawReader, read_statements
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.domains import POSITIVE, REAL, Domain, Requirement
from whyloss.derive.symbolic.expressions import Reader, real_symbol

MAX_SLOTS = 24
_NOISE_NAMES = {"eps", "epsilon", "varepsilon", "xi", "e", "u", "noise", "err", "error", "ε", "ξ"}


def read_model(
    texts: Iterable[str],
    estimate: Iterable[str] = (),
    per_row: Iterable[str] = (),
    distributions: Iterable[Distribution] = (),
) -> Assumptions:
    outline = Outline(read_statements(texts), list(estimate), list(per_row), by_name(distributions))
    # Domains come from the laws, and the laws simplify once their symbols have domains: so read twice.
    domains = _Reading(outline, real_symbol).infer_domains()
    return _Reading(outline, lambda name: domains.get(name, REAL).symbol(name)).assumptions(domains)


class _Reading:
    """The statements in SymPy, for one choice of symbols."""

    def __init__(self, outline: Outline, symbol: Callable[[str], sp.Symbol]) -> None:
        self.outline, self.symbol = outline, symbol
        products = list(dict.fromkeys(outline.sides[pair] for pair in sorted(outline.sides, key=self._appearance)))
        self.weights = list(dict.fromkeys(weights for weights, _ in products))
        # X @ w means w @ x, unless x is taken.
        row_names = {row: "x" if row == "X" and "x" not in outline.order else row for _, row in products}
        self.predictors = {
            (weights, row): Slot(
                fn.Auxiliary(_predictor_name(weights, row, products), real=True),
                Linear(symbol(weights), real_symbol(row_names[row])),
            )
            for weights, row in products
        }
        self.vector_names = set(self.weights) | set(row_names)
        self.parts: dict[str, sp.Expr] = {}
        reader = Reader(self._meaning, lambda *pair: self.predictors[outline.sides[pair]].symbol)
        for name in outline.bottom_up:
            if name in outline.definitions:
                self.parts[name] = reader.number_valued(outline.definitions[name].tree)
        read_law = LawReader(reader, outline.catalogue).law
        self.priors = [(symbol(line.name), read_law(line.tree)) for line in outline.random]
        self.response = symbol(outline.response)
        self.noise = self._find_noise() if outline.response in self.parts else None
        self.law = next(law for variable, law in self.priors if variable == (self.noise or self.response))
        self.priors = [prior for prior in self.priors if prior[0] != (self.noise or self.response)]
        if self.noise is not None:
            total = self.parts.pop(outline.response)
            signal, factor = total.xreplace({self.noise: 0}), derivative(total, self.noise)
            self.law = Shifted("Shifted", ((None, self.law), (None, signal), (None, factor)), self.law, signal, factor)
        self._refuse_misplaced_laws()
        self.unknowns = self._unknown_names()

    def _appearance(self, pair: tuple[str, str]) -> list[int]:
        return [self.outline.order.index(name) for name in self.outline.sides[pair]]

    def _meaning(self, name: str) -> sp.Expr:
        if name in self.vector_names:
            raise WhylossError(f"{name} is a vector, since it stands beside @. Give the single number another name.")
        return self.parts[name] if name in self.parts else self.symbol(name)

    def _find_noise(self) -> sp.Symbol:
        total, outline = self.parts[self.outline.response], self.outline
        candidates = [
            variable
            for variable, _ in self.priors
            if total.has(variable) and variable.name not in outline.estimate
            if (slope := derivative(total, variable)) != 0 and not slope.has(variable)
        ]
        if len(candidates) > 1:
            candidates = [variable for variable in candidates if variable.name in _NOISE_NAMES] or candidates
        if len(candidates) != 1:
            raise WhylossError(
                f"{outline.response} = ... needs exactly one noise term, added once and with one distribution, as in "
                f"y = w @ x + eps with eps ~ Normal(0, sigma). List any other random terms in estimate."
            )
        law = next(law for variable, law in self.priors if variable == candidates[0])
        if law.support.discrete or law.atoms:
            raise WhylossError(
                f"Additive noise must be continuous, and {law.name} is not. Write {outline.response} ~ ... instead."
            )
        return candidates[0]

    def _refuse_misplaced_laws(self) -> None:
        if isinstance(self.law, vectors.MultivariateNormal):
            raise WhylossError("MultivariateNormal is a prior on weights. For the response, use Normal.")
        for variable, law in self.priors:
            if law.support.discrete or law.atoms:
                raise WhylossError(
                    f"The prior on {variable} must be continuous, and {law.name} is not. Choose another."
                )
            if isinstance(law, vectors.MultivariateNormal) and variable.name not in self.weights:
                raise WhylossError(
                    f"MultivariateNormal is a prior on weights, and {variable} is not beside @. Use Normal."
                )
            if any(
                isinstance(symbol, fn.Auxiliary) or symbol.name in self.outline.per_row for symbol in law.free_symbols
            ):
                raise WhylossError(f"The prior on {variable} cannot depend on a row of data. Use shared constants.")
        for law in (self.law, *(law for _, law in self.priors)):
            if not isinstance(law, vectors.Categorical) and any(expr.has(fn.softmax) for expr in law.expressions):
                raise WhylossError("softmax belongs in Categorical(softmax(W @ x)). For two classes, use sigmoid.")

    def _needs(self, variable: sp.Symbol, law: Law) -> list[Requirement]:
        supports = [law.support]
        if law.support.free_symbols and not law.support.discrete:
            # A limit may rest on an open end of the support, which the variable itself may not.
            supports.append(law.unlimited_support.numeric_part())
        return [
            *implied_requirements(law.expressions),
            *law.requirements(variable),
            *(Requirement(variable, support, f"{variable} under {law.name}") for support in supports),
        ]

    def _all_needs(self) -> list[Requirement]:
        return [need for factor in ((self.response, self.law), *self.priors) for need in self._needs(*factor)]

    def _per_row(self) -> set[str]:
        natural = {symbol.name for law in self.law.family() for symbol in law.own_per_row}
        return (natural | set(self.outline.per_row)) - self.vector_names - {self.outline.response}

    def _scalars(self, law: Law) -> set[str]:
        return {symbol.name for symbol in law.free_symbols if not isinstance(symbol, fn.Auxiliary)}

    def _unknown_names(self) -> list[str]:
        names = {*self.weights, *self.outline.estimate, *(variable.name for variable, _ in self.priors)}
        whole = {symbol.name for symbol, domain in infer_domains(self._all_needs()).items() if domain.discrete}
        names |= {symbol.name for symbol in self.law.increasing}
        if not names:
            limits = {symbol.name for law in self.law.family() for end in law.own_limits for symbol in end.free_symbols}
            names = self._scalars(self.law) - whole - self._per_row() - limits
        if not names:
            raise WhylossError(
                "The model has nothing to estimate. Put a symbol or a predictor w @ x in the distribution."
            )
        if clash := names & (whole | self._per_row() | set(self.outline.per_row)):
            raise WhylossError(
                f"{min(clash)} is whole-numbered or per-row, so it cannot be estimated. Give its values as data."
            )
        used = set(self.weights).union(self._scalars(self.law), *(self._scalars(law) for _, law in self.priors))
        if lost := names - used:
            raise WhylossError(f"{min(lost)} cancels out of the model, so it cannot be estimated. Remove it.")
        return sorted(names, key=self.outline.order.index)

    def infer_domains(self) -> dict[str, Domain]:
        # `variance=sigma^2` has become |sigma|; a root of a square is a scale.
        laws = [law for whole in (self.law, *(law for _, law in self.priors)) for law in whole.family()]
        scales = [
            Requirement(size.args[0], POSITIVE, "a scale")
            for law in laws
            if isinstance(law, Applied)
            for value in law.values
            for size in value.atoms(sp.Abs)
            if not any(typed.has(size) for typed in law.expressions)
        ]
        found = infer_domains([*scales, *self._all_needs()], [self.symbol(name) for name in self.unknowns])
        return {symbol.name: domain for symbol, domain in found.items()}

    def _vector_slots(self, variable: Identity, law: Law) -> list[Slot]:
        return law.slots(variable, [slot for slot in self.predictors.values() if slot.symbol in law.free_symbols])

    def _unknown(self, name: str, domain: Domain) -> Unknown:
        symbol = self.symbol(name)
        for slot in self._vector_slots(Identity(self.response), self.law):
            if slot.unknown == symbol:
                along, row = slot.map.operand.along, slot.row
                plates = (*([along] if along else []), *([over_columns(row)] if row else []))
                return Unknown(symbol, domain, plates, increasing=symbol in self.law.increasing)
        return Unknown(symbol, domain)

    def _constant(self, name: str, domain: Domain, unknowns: list[Unknown]) -> Constant:
        symbol = self.symbol(name)
        for variable, law in self.priors:
            if symbol in law.array_constants:
                columns = next(unknown.plates[-1] for unknown in unknowns if unknown.symbol == variable)
                return Constant(symbol, REAL, (columns,) * law.array_constants[symbol])
        return Constant(symbol, domain, (OVER_ROWS,) if name in self._per_row() else ())

    def _slots(self, variable: sp.Symbol, law: Law, unknowns: list[Unknown]) -> tuple[Slot, ...]:
        if any(unknown.symbol in law.array_constants for unknown in unknowns):
            raise WhylossError(f"The mean and covariance of {law.name} must be known. Take them out of estimate.")
        plates = next((unknown.plates for unknown in unknowns if unknown.symbol == variable), ())
        slots = self._vector_slots(Identity(variable, plates), law)
        summarised = {slot.unknown for slot in slots if slot.is_summary}
        for unknown in unknowns:
            used = unknown.symbol == variable or (unknown.is_scalar and unknown.symbol in law.free_symbols)
            if used and unknown.symbol not in summarised:
                slots.append(Slot(unknown.symbol, Identity(unknown.symbol, unknown.plates)))
        if len(slots) > MAX_SLOTS:
            raise WhylossError(
                f"The model has more than {MAX_SLOTS} predictors and scalar unknowns. Gather them in w @ x."
            )
        return tuple(slots)

    def _plates(self, variable: sp.Symbol, slots: tuple[Slot, ...]) -> tuple[Plate, ...]:
        """What a factor is repeated over. A count with no predictor is already a total over the rows."""
        if variable != self.response:
            return next((slot.map.plates for slot in slots if slot.is_element), ())
        support = self.law.support
        count = isinstance(self.law, Applied) and support.integer and support.upper.is_finite and not support.values
        return () if count and not (self.predictors or self.outline.per_row) else (OVER_ROWS,)

    def assumptions(self, domains: Mapping[str, Domain]) -> Assumptions:
        unknowns = [self._unknown(name, domains.get(name, REAL)) for name in self.unknowns]
        unknowns.sort(key=lambda unknown: (unknown.is_scalar, unknown.increasing))  # weights, cutpoints, scalars
        used = self._scalars(self.law).union(*(self._scalars(law) for _, law in self.priors)) - set(self.unknowns)
        constants = [
            self._constant(name, domains.get(name, REAL), unknowns) for name in self.outline.order if name in used
        ]
        response_domain = domains.get(self.outline.response, REAL)
        known = {constant.symbol: constant.domain for constant in constants} | {self.response: response_domain}

        def factor(variable: sp.Symbol, law: Law) -> Factor:
            slots = self._slots(variable, law, unknowns)
            _refuse_missing_factor(law, {slot.symbol for slot in slots})
            moving = {slot.symbol for slot in slots}
            own = [
                Requirement(item.symbol, item.domain, str(item.symbol)) for item in unknowns if item.symbol in moving
            ]
            needs = undecided([*own, *self._needs(variable, law)], known)
            return Factor(variable, law, law.density(variable), slots, needs, self._plates(variable, slots))

        likelihood = factor(self.response, self.law)
        if lost := [slot for slot in self.predictors.values() if slot.symbol not in self.law.free_symbols]:
            raise WhylossError(f"{lost[0].unknown} @ {lost[0].row} cancels out of the model. Remove it.")
        return Assumptions(
            statements=tuple(line.text for line in self.outline.statements),
            likelihood=likelihood,
            priors=tuple(factor(*prior) for prior in self.priors),
            unknowns=tuple(unknowns),
            constants=tuple(constants),
            rows=tuple(dict.fromkeys(slot.row for slot in self.predictors.values())),
            response_domain=response_domain,
            noise=self.noise,
            parts=tuple((name, self.parts[name]) for name in self.outline.order if name in self.parts),
        )


def _predictor_name(weights: str, row: str, products: list[tuple[str, str]]) -> str:
    if len(products) == 1:
        return "eta"
    return f"eta_{weights}" if sum(other == weights for other, _ in products) == 1 else f"eta_{weights}_{row}"


def _refuse_missing_factor(law: Law, variables: set[sp.Symbol]) -> None:
    for part in law.family():
        if isinstance(part, Applied):
            for parameter in sorted(part.distribution.unsafe_parameters, key=str):
                if part.bindings[parameter].free_symbols & variables:
                    raise WhylossError(
                        f"{part.name} leaves out a factor that depends on {parameter} (normalized = false), so "
                        f"{parameter} cannot be estimated. Give it a known value, or complete the density."
                    )
