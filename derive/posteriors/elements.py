"""Posteriors that are a product over an unknown's elements: of shares, as the Dirichlet is, or level by level."""

from functools import lru_cache

import sympy as sp

from whyloss.derive.analysis.fisher import has_fixed_support
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions import catalogue
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.element_laws import AppliedToVectors
from whyloss.derive.distributions.vector_definitions import ElementProduct, Shape, shape_of
from whyloss.derive.expectations.families import applied
from whyloss.derive.expectations.matching import WORKING_DIGITS, Matcher
from whyloss.derive.expectations.splitting import CONSTANT, Splitter, Terms, added, joined
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.forms import Entry
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions, Factor, Unknown
from whyloss.derive.model.totals import SumOver
from whyloss.derive.posteriors.arrays import ArrayConjugate, ArrayPart
from whyloss.derive.posteriors.pieces import Piece, pieces_of
from whyloss.derive.posteriors.predictive import families_in
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.named_functions import Indicator
from whyloss.derive.symbolic.sampling import Values
from whyloss.derive.theory.instances import place_on, small_instance
from whyloss.derive.theory.row_totals import NamedTotals, by_statistic

_SHARE, _SETTINGS = Domain(sp.S.Zero, sp.S.One), 2


def by_elements(derivation: Derivation) -> ArrayConjugate:
    """It raises NoClosedForm unless the log-posterior is a sum of terms, each in one element of one unknown."""
    assumptions = derivation.assumptions
    plain = all(prior.law.subject(prior.variable) == prior.variable for prior in assumptions.priors)
    free = not any(one.covariance or one.increasing or one.anchored for one in assumptions.unknowns)
    if not (plain and free and all(map(has_fixed_support, assumptions.factors))):
        raise NoClosedForm
    found = [_terms(piece, term.factor, assumptions) for term in derivation.terms for piece in pieces_of(term)]
    posterior, kernels = ArrayConjugate(assumptions), added(found)
    for unknown in assumptions.unknowns:
        own = {function: value for function, value in kernels.items() if unknown.symbol in symbols_of(function)}
        posterior.parts.append(_part(unknown, joined(own), posterior))
    posterior.check()
    return posterior


def _terms(piece: Piece, factor: Factor, assumptions: Assumptions) -> Terms:
    """What a piece adds to the kernel of each typical element, summed over the rows that pick that element."""
    unknowns, forms = {one.symbol: one for one in assumptions.unknowns}, factor.forms
    slots, terms = factor.variables & symbols_of(piece.formula), list[Terms]()
    data = assumptions.per_row - factor.variables
    for function, value in Splitter(slots, assumptions.knowledge).terms(piece.formula).items():
        if function == CONSTANT:
            continue
        slot, *others = sorted(symbols_of(function) & (slots | data), key=str)
        form = forms.get(slot, slot)
        array, *picks = form.args if isinstance(form, (At, Entry)) else [form]
        if others or array not in unknowns or not set(piece.plates) <= {OVER_ROWS, *unknowns[array].plates}:
            raise NoClosedForm
        if symbols_of(value) & {one.symbol for one in factor.given}:
            raise NoClosedForm
        pairs = zip(picks, unknowns[array].plates, strict=False)
        picked = sp.Mul(*(Indicator(sp.Eq(label, place_on(plate))) for label, plate in pairs if label in data))
        if OVER_ROWS in piece.plates:
            statistics = ((picked * statistic, c) for statistic, c in by_statistic(value, data).items())
            value = sp.Add(*(c * (ROW_COUNT if body == 1 else SumOver(body, ROWS)) for body, c in statistics))
        terms.append({function.xreplace({slot: array}): value})
    return added(terms)


def _part(unknown: Unknown, kernel: sp.Expr, posterior: ArrayConjugate) -> ArrayPart:
    assumptions, x = posterior.assumptions, unknown.symbol
    priors = [prior.law for prior in assumptions.priors if prior.variable == x]
    first = [entry for law in priors for entry in families_in(law)]
    totals = NamedTotals([kernel], assumptions.knowledge)
    matcher = Matcher(totals.knowledge, assumptions.distributions, _settings(kernel, totals, assumptions))
    if unknown.simplex:
        entries = (*first, *assumptions.distributions, *catalogue.built_in_vectors())
        factors = {_one_factor(entry): entry for entry in entries if shape_of(entry.support) is Shape.SIMPLEX}
        match = matcher.among(filter(None, factors), totals.named(kernel), x, _SHARE)
    else:
        ends = (unknown.domain.lower, unknown.domain.upper)
        if any((law.support.lower, law.support.upper) != ends or law.support.discrete or law.atoms for law in priors):
            raise NoClosedForm
        match = matcher(totals.named(kernel), x, Domain(*ends), first)
    if match is None:
        raise NoClosedForm
    names = {}
    for parameter, value in match.law.bindings.items():
        names[parameter.name] = name = Auxiliary(f"{parameter}_of_{x}", **parameter.assumptions0)
        posterior.updated[name] = totals.spelt(value)
        posterior.plates[name] = unknown.plates
    for total in totals.symbols:
        posterior.plates[total] = _plates_of(total, unknown, assumptions)
    element = applied(match.law.distribution, names.values())
    if not unknown.simplex:
        mean = None if element.mean is None or element.mean.has(sp.Piecewise) else element.mean
        return ArrayPart(unknown, element, names, 0, mean, kernel)
    entry = factors[element.distribution]
    law = AppliedToVectors(entry.name, element.arguments, entry, element.values)
    return ArrayPart(unknown, law, names, 1, law.element_mean(x, unknown.plates[-1]), kernel)


def _plates_of(total: sp.Expr, unknown: Unknown, assumptions: Assumptions) -> tuple[Plate, ...]:
    """Those of the unknown's plates along which a total varies: by the level that it picks, or by its data."""
    inside = symbols_of(total)
    own = {
        plate
        for one in (*assumptions.observations, *assumptions.constants)
        if one.symbol in inside
        for plate in one.plates
    }
    return tuple(plate for plate in unknown.plates if plate in own or place_on(plate) in inside)


def _settings(kernel: sp.Expr, totals: NamedTotals, assumptions: Assumptions) -> list[Values]:
    """The values at the first element of a few small instances."""
    symbols = sorted(symbols_of(totals.named(kernel)), key=str)
    first = {plate.size: 0 for unknown in assumptions.unknowns for plate in unknown.plates}
    with mp.workdps(WORKING_DIGITS):
        instances = [small_instance(assumptions, seed) for seed in range(_SETTINGS)]
        return [{symbol: one.value(totals.spelt(symbol), first) for symbol in symbols} for one in instances]


@lru_cache(maxsize=64)
def _one_factor(entry: Distribution) -> Distribution | None:
    """A density on the simplex that is a product over the elements, as the factor of one element."""
    definition = entry.definition
    inside = sp.Mul(
        *(one.args[0] for one in sp.Mul.make_args(entry.unchecked_density) if isinstance(one, ElementProduct))
    )
    if definition.variable in symbols_of(_outside(entry.unchecked_density)):
        return None
    domains = {name.name: str(domain) for name, domain in definition.parameters.items()}
    variable = definition.variable.name
    return Distribution(entry.name, inside, "(0, 1)", domains, variable=variable, normalized=False, built_in=True)


def _outside(density: sp.Expr) -> sp.Expr:
    return sp.Mul(*(factor for factor in sp.Mul.make_args(density) if not isinstance(factor, ElementProduct)))
