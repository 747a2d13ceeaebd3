"""A distribution, defined by one formula."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TypeAlias

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.distributions.completion import accumulated_tails, density_from, search_tails, survival_from_hazard
from whyloss.derive.distributions.definition import Definition
from whyloss.derive.distributions.definition_checks import check_definition, parameters_in_missing_factor
from whyloss.derive.distributions.supports import interval_where, is_condition
from whyloss.derive.distributions.vector_definitions import (
    VectorDefinition,
    of_one_number,
    read_vector_definition,
    shape_of,
)
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.domains import read_domain
from whyloss.derive.symbolic.expressions import RESERVED, read_expression, real_symbol
from whyloss.derive.symbolic.precise import SUPPORTED

Formula: TypeAlias = str | sp.Expr
FORMULA_KEYS = ("density", "cdf", "survival", "hazard", "loss")


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """One entry of a distribution file. Formulas are text in the model notation, or SymPy expressions."""

    __module__ = "whyloss"  # pickles then hold the public name, and this file can move

    name: str
    density: Formula | None = None
    support: str = ""
    parameters: Mapping[str, str] = field(default_factory=dict)
    cdf: Formula | None = None
    survival: Formula | None = None
    hazard: Formula | None = None
    variable: str = "y"
    mean: Formula | None = None
    description: str = ""
    aliases: Iterable[str] = ()
    normalized: bool = True
    missing_factor: Iterable[str] | None = None  # the parameters that an omitted factor depends on
    let: Mapping[str, Formula] = field(default_factory=dict)  # abbreviations, such as z = "(y - mu)/s"
    alternatives: Mapping[str, str] = field(default_factory=dict)  # variance = "sigma = sqrt(variance)"
    atoms: Mapping[str | float, Formula] = field(default_factory=dict)  # point masses, such as 0 = "exp(-rate)"
    origin: str = ""  # the file, for messages
    built_in: bool = False  # the test suite runs a built-in entry's checks, so that no user waits for them
    loss: Formula | None = None  # in place of a density, where the loss is no likelihood

    def __post_init__(self) -> None:
        if self.loss is not None:  # exp(-loss) stands in for the density, and every parameter may be estimated
            vars(self).update(normalized=False, missing_factor=())

    def __repr__(self) -> str:
        return f"<Distribution {self.name}({', '.join(map(str, self.parameters))})>"

    def __getstate__(self) -> dict[str, object]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # not what has been cached

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"atoms": {}} | state)  # version 0.1.0 stored none

    def fault(self, cause: object) -> WhylossError:
        return WhylossError(f"{self.origin + ', ' if self.origin else ''}[{self.name}]: {cause}")

    @property
    def has_mass_at_infinity(self) -> bool:
        """Whether the support ends in `inf]`, and a tail or a hazard says how much mass lies there."""
        has_tail = any(formula is not None for formula in (self.cdf, self.survival, self.hazard))
        return has_tail and "".join(self.support.split()).endswith(("inf]", "∞]"))

    @property
    def is_vector(self) -> bool:
        """Whether its variable is a vector. Its density then holds sums and products over the elements."""
        return shape_of(self.support) is not None

    @cached_property
    def definition(self) -> Definition:
        try:
            return self._read()
        except WhylossError as error:
            raise self.fault(error) from None

    @cached_property
    def _given_tails(self) -> tuple[sp.Expr, sp.Expr] | None:
        formulas = self.definition.formulas
        cdf, survival = formulas.get("cdf"), formulas.get("survival")
        if cdf is None and survival is None:
            if "density" in formulas:
                return None
            try:
                survival = survival_from_hazard(self.definition)
            except WhylossError as error:
                raise self.fault(error) from None
        return fn.complement(survival) if cdf is None else cdf, fn.complement(cdf) if survival is None else survival

    @cached_property
    def unchecked_density(self) -> sp.Expr:
        if "loss" in self.definition.formulas:
            return sp.exp(-self.definition.formulas["loss"])
        if "density" in self.definition.formulas:
            return self.definition.formulas["density"]
        assert self._given_tails is not None
        return density_from(self.definition, *self._given_tails)

    def check(self) -> None:
        """Refuse a density that is negative, has the wrong total, or disagrees with the other formulas."""
        definition, density = self.definition, self.unchecked_density
        if self.loss is not None:
            return  # it claims nothing
        if isinstance(definition, VectorDefinition):
            definition = of_one_number(definition)
            density = definition.formulas["density"]
        try:
            check_definition(definition, density, self.normalized, self.has_mass_at_infinity)
        except WhylossError as error:
            raise self.fault(error) from None

    @cached_property
    def checked_density(self) -> sp.Expr:
        if not self.built_in:
            self.check()
        return self.unchecked_density

    @cached_property
    def tails(self) -> tuple[sp.Expr, sp.Expr]:
        """P(Y ≤ y) and P(Y > y), inside the support."""
        if self._given_tails is not None:
            return self._given_tails
        density = self.checked_density
        found = None if density.has(Accumulated) else search_tails(self.definition, density)
        try:
            return found or accumulated_tails(self.definition, density)
        except WhylossError as error:
            raise self.fault(error) from None

    @cached_property
    def unsafe_parameters(self) -> frozenset[sp.Symbol]:
        """The parameters that the omitted normalising factor depends on."""
        if self.normalized:
            return frozenset()
        if self.missing_factor is not None:
            return frozenset(symbol for symbol in self.definition.parameters if symbol.name in self.missing_factor)
        return parameters_in_missing_factor(self.definition, self.checked_density)

    def _read(self) -> Definition:
        given = {key: getattr(self, key) for key in FORMULA_KEYS if getattr(self, key) is not None}
        if not given:
            raise WhylossError('give one of density, cdf, survival or hazard, such as density = "exp(-y)".')
        if not self.support:
            raise WhylossError('give the support, such as support = "[0, inf)".')
        if "loss" in given and len(given) > 1:
            raise WhylossError("a loss stands in place of a density. Remove the other formulas.")
        if not self.normalized and set(given) not in ({"density"}, {"loss"}):
            raise WhylossError("normalized = false goes with a density alone. Remove the other formulas.")
        listed = {str(name): domain for name, domain in self.parameters.items()}
        names = [str(self.variable), *listed, *self.let]
        for name in (self.name, *self.aliases, *names):
            if not name.isidentifier() or name in RESERVED:
                raise WhylossError(f"{quoted(name)} cannot be a name. Use letters, digits and underscores.")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise WhylossError(f"{repeated[0]} has two meanings. Rename one; the variable is not a parameter.")
        if strays := set(self.missing_factor or ()) - set(listed):
            raise WhylossError(f"missing_factor lists {min(strays)}, which is not a parameter.")

        if self.is_vector:
            texts = all(isinstance(formula, str) for formula in (self.density, self.mean or "", *self.let.values()))
            if set(given) != {"density"} or not texts or not self.normalized or self.alternatives or self.atoms:
                raise WhylossError("a vector's distribution takes a whole density and a mean, as text, and no more.")
            let = {name: str(formula) for name, formula in self.let.items()}
            expected = None if self.mean is None else str(self.mean)
            return read_vector_definition(str(self.density), expected, self.support, listed, names[0], let)
        meanings: dict[str, sp.Expr] = {name: read_domain(text).symbol(name) for name, text in listed.items()}

        def lookup(name: str) -> sp.Expr:
            if name not in meanings:
                raise WhylossError(
                    f"{name} is neither the variable {self.variable} nor a parameter.{did_you_mean(name, meanings)} "
                    f'List it in parameters, or set variable = "{name}".'
                )
            return meanings[name]

        def read(formula: Formula) -> sp.Expr:
            if isinstance(formula, str):
                return read_expression(formula, lookup)
            expr = sp.sympify(formula, strict=True)
            if missing := {call.func for call in expr.atoms(sp.Function)} - SUPPORTED:
                raise WhylossError(f"{min(map(str, missing))} is not among the notation's functions. Rewrite it.")
            exact = {number: fn.held(sp.Rational(repr(float(number)))) for number in expr.atoms(sp.Float)}
            return expr.xreplace(exact | {symbol: lookup(symbol.name) for symbol in expr.free_symbols})

        parameters = {meanings[name]: read_domain(text, lookup) for name, text in listed.items()}

        def read_in(variable: sp.Symbol) -> None:
            meanings[names[0]] = variable
            for name, formula in self.let.items():
                meanings[name] = read(formula)

        alternatives = {}
        for keyword, equation in self.alternatives.items():
            target, _, value = equation.partition("=")
            alternatives[keyword] = lookup(target.strip()), read_expression(value, real_symbol)
        if is_condition(self.support):  # which may use the abbreviations, before the variable's sign is known
            read_in(real_symbol(names[0]))
            support = interval_where(self.support, meanings[names[0]], lookup, parameters)
        else:
            support = read_domain(self.support, lookup)
        read_in(variable := support.symbol(names[0]))
        mean = None if self.mean is None else read(self.mean)
        if mean is not None and mean.has(variable):
            raise WhylossError(f"mean depends on the variable {variable}. Write it in the parameters alone.")
        formulas = {key: read(formula) for key, formula in given.items()}
        if any(formula.has(fn.softmax) for formula in formulas.values()):
            raise WhylossError("softmax is for Categorical alone. Write the probability of one value.")
        atoms = {read_expression(str(place), lookup): read(mass) for place, mass in self.atoms.items()}
        if atoms and (support.discrete or "density" not in given):
            raise WhylossError("atoms go beside a continuous density. Give that density, and an interval as support.")
        for place, mass in atoms.items():
            if not place.is_Rational or support.contains(place) is sp.false or mass.has(variable):
                raise WhylossError(f"the atom at {place} must be a number in the support, its mass free of {variable}.")
        return Definition(variable, support, parameters, formulas, mean, alternatives, atoms)
