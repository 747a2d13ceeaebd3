"""The posterior of scalar unknowns, where its kernel is that of a known distribution."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.expectations.expectation import Expectation, Provisos
from whyloss.derive.expectations.families import applied
from whyloss.derive.expectations.matching import WORKING_DIGITS, Match, Matcher, agrees
from whyloss.derive.expectations.quadrature import Quadrature, confirms
from whyloss.derive.expectations.splitting import CONSTANT, Splitter, added, joined
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.posteriors.coordinates import Coordinates
from whyloss.derive.posteriors.predictive import Predictive, integrated, new_density, predictive
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values
from whyloss.derive.symbolic.tidying import rebuilt
from whyloss.derive.theory.properties import Moment
from whyloss.derive.theory.row_totals import NamedTotals, centred, has_plain_rows, over_rows, small_data_set

_MOST_UNKNOWNS, _SIZES = 3, (3, 4, 2)  # the sizes are those of the data sets on which everything is checked


@dataclass(frozen=True)
class Part:
    """The distribution of one coordinate, given those of the later parts."""

    variable: sp.Symbol
    law: Applied  # in the names of `Conjugate.updated`
    prior: Applied | None  # as stated, if it is one distribution


class Conjugate:
    """It raises NoClosedForm if the kernel is none that is known.

    Each parameter of a part has a name, such as aₙ, whose formula in the data's totals is in `updated`.
    """

    def __init__(self, assumptions: Assumptions) -> None:
        if len(assumptions.unknowns) > _MOST_UNKNOWNS or not all(one.is_scalar for one in assumptions.unknowns):
            raise NoClosedForm
        if not has_plain_rows(assumptions):
            raise NoClosedForm
        self.assumptions, self.coordinates = assumptions, Coordinates(assumptions)
        terms, supports = self._joint_terms(), self.coordinates.supports(self._prior_supports(), all_rows=True)
        self.log_kernel = joined({function: value for function, value in terms.items() if function != CONSTANT})
        log_joint = joined(terms) if len(supports) == 1 else centred(joined(terms))
        ends = [end for support in supports.values() for end in (support.lower, support.upper)]
        self._totals = totals = NamedTotals([log_joint, *ends], self.coordinates.knowledge)
        self._data_sets = [small_data_set(assumptions, seed, size) for seed, size in enumerate(_SIZES)]
        with mp.workdps(WORKING_DIGITS):
            self._settings = [self.coordinates.values(totals.setting(rows)) for rows in self._data_sets]
        matches = integrated(
            totals.named(log_joint),
            {x: support.substituted(totals.symbols) for x, support in supports.items()},
            {x: [law.distribution for law in self._stated_priors(x) if isinstance(law, Applied)] for x in supports},
            Matcher(totals.knowledge, assumptions.distributions, self._settings),
        )
        if matches is None:
            raise NoClosedForm
        self.updated: dict[sp.Symbol, sp.Expr] = {}
        self._domains: dict[sp.Symbol, Domain] = {}
        self.parts = [self._part(x, match) for x, match in matches.items()]
        self.log_evidence = totals.spelt([*matches.values()][-1].log_total_at(self.parts[-1].law.values))
        self._check()

    def _stated_priors(self, x: sp.Symbol) -> list[Law]:
        own = symbols_of(self.coordinates.subjects[x])
        return [prior.law.stated for prior in self.assumptions.priors if prior.variable in own]

    def _prior_supports(self) -> dict[sp.Symbol, Domain]:
        found = {}
        for x in self.coordinates.subjects:
            supports = {law.support for law in self._stated_priors(x)} or {REAL}
            if len(supports) > 1 or any(law.atoms or law.support.discrete for law in self._stated_priors(x)):
                raise NoClosedForm
            (support,) = supports
            found[x] = replace(
                support, lower=self.coordinates.written(support.lower), upper=self.coordinates.written(support.upper)
            )
        return found

    def _joint_terms(self) -> dict[sp.Expr, sp.Expr]:
        """log p(data | θ) + log p(θ), with the data in totals. So no function of θ may hold a row's data."""
        coordinates, per_row = self.coordinates, self.assumptions.per_row
        splitter = Splitter(coordinates.subjects, coordinates.knowledge)
        row, *priors = (splitter.log_terms(coordinates.written(factor.density)) for factor in self.assumptions.factors)
        if any(symbols_of(function) & per_row for function in row):
            raise NoClosedForm
        return added([{function: over_rows(value, per_row) for function, value in row.items()}, *priors])

    def _part(self, x: sp.Symbol, match: Match) -> Part:
        """A name stands for a parameter, less any factor that holds another unknown."""
        named = []
        for (parameter, domain), value in zip(
            match.law.distribution.definition.parameters.items(), match.law.values, strict=True
        ):
            known, moving = value.as_independent(*self.coordinates.subjects, as_Add=False)
            if known.is_Atom and known not in self._totals.symbols.values():
                named.append(value)
                continue
            name = Auxiliary(f"updated{len(self.updated)}_{parameter.name}", **parameter.assumptions0)
            self.updated[name] = self._totals.spelt(known)
            self._domains[name] = domain.numeric_part() if moving == 1 else REAL
            named.append(name * moving)
        priors = self._stated_priors(x)
        prior = priors[0] if len(priors) == 1 and isinstance(priors[0], Applied) else None
        return Part(x, applied(match.law.distribution, named), prior)

    def spelt(self, expr: sp.Expr) -> sp.Expr:
        """A formula with the totals written in place of the parameters' names."""
        return expr.xreplace(self.updated)

    @cached_property
    def settings(self) -> list[Values]:
        """The values of every symbol, the parameters' names among them, for each small data set."""
        with mp.workdps(WORKING_DIGITS):
            return [
                setting | {name: Point(setting)(self._totals.named(value)) for name, value in self.updated.items()}
                for setting in self._settings
            ]

    def _check(self) -> None:
        """Bayes' rule, in the densities as they were defined: likelihood·prior = evidence·posterior."""
        likelihood, priors = self.assumptions.likelihood, self.assumptions.priors
        with mp.workdps(WORKING_DIGITS):
            for rows, setting in zip(self._data_sets, self.settings, strict=True):
                point = Point(setting)
                joint = [Point(row)(likelihood.density) for row in rows] + [point(prior.density) for prior in priors]
                posterior = mp.fprod(point(part.law.density(part.variable)) for part in self.parts)
                if not agrees(point(self._totals.named(self.log_evidence)), mp.log(mp.fprod(joint) / posterior)):
                    raise FailedStep("The posterior failed its check against Bayes' rule. Please report the model.")

    @cached_property
    def _matcher(self) -> Matcher:
        needs = [Requirement(name, domain, "") for name, domain in self._domains.items()]
        return Matcher(self._totals.knowledge.given(*needs), self.assumptions.distributions, self.settings)

    def mean(self, part: Part) -> Moment | None:
        """The stated mean or else a derived one, given the later parts. It is confirmed by quadrature."""
        law, x = part.law, part.variable
        provisos = Provisos(self._matcher.knowledge)
        try:
            mean = _where_finite(Expectation(law, x, self._matcher.knowledge, provisos)(x), provisos.granted)
        except NoClosedForm:
            return None
        for setting in self.settings:
            with suppress(Undefined):
                point, rule = Point(setting), Quadrature(law, x, setting)
                if all(point(gap) > 0 for gap in mean.provisos) and confirms(rule(x), point(mean.value), rule(abs(x))):
                    return mean
        return None

    @cached_property
    def predictive(self) -> Predictive | None:
        factor, laws = self.assumptions.likelihood, {part.variable: part.law for part in self.parts}
        if (density := new_density(factor)) is None:
            return None
        supports = self.coordinates.supports({x: law.support for x, law in laws.items()}, all_rows=False)
        return predictive(factor, self.coordinates.written(density), laws, supports, self._matcher)


def _where_finite(mean: sp.Expr, provisos: list[sp.Expr]) -> Moment:
    """A mean that is stated as infinite but for one inequality, as its finite case with that proviso."""
    gaps = list(provisos)

    def finite(node: sp.Basic) -> sp.Basic:
        if isinstance(node, sp.Piecewise) and len(node.args) == 2 and node.args[1].expr.is_infinite:
            value, test = node.args[0]
            if isinstance(test, (sp.Lt, sp.Gt)):
                gaps.append(test.gts - test.lts)
                return value
        return node

    return Moment(rebuilt(mean, finite), tuple(gaps))
