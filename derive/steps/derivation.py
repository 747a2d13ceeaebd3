"""A derivation: plain immutable data, of which documents and code are two views."""

from dataclasses import dataclass, field
from typing import Literal

import sympy as sp

from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.model.indexing import indexed
from whyloss.derive.model.totals import total

Relation = Literal["equal", "equal up to a constant", "same minimiser", "lower bound"]
SCALES = {"sum": sp.S.One, "half": sp.S.Half, "mean": 1 / ROW_COUNT, "half-mean": 1 / (2 * ROW_COUNT)}


@dataclass(frozen=True)
class Check:
    """How a step's claim was confirmed."""

    relation: Relation
    method: Literal["symbolic", "numeric", "assumed"]
    ok: bool
    detail: str
    unreached: tuple[str, ...] = ()  # the cases of the formulas in which no test point was found

    def __str__(self) -> str:
        return f"{self.relation}: {self.detail}"


@dataclass(frozen=True)
class Move:
    """What a rule claims: `form` stands in `relation` to the form before it."""

    rule: str
    reason: str
    form: sp.Expr  # in SumOver, ProductOver and Probability
    relation: Relation = "equal"
    goal: Literal["density", "maximise", "minimise"] = "minimise"  # "density": of one row, before any product
    factor: sp.Expr = sp.S.One  # what the form before was multiplied by
    dropped: sp.Expr = sp.S.Zero  # what was taken from the form before
    assumed: bool = False  # a premise of the model, of which only the form can be checked


@dataclass(frozen=True, kw_only=True)
class Step(Move):
    check: Check
    assumptions: Assumptions = field(repr=False)
    densities: dict[sp.Symbol, sp.Expr] = field(repr=False, compare=False)

    @property
    def expression(self) -> sp.Expr:
        """The form in SymPy's own Sum, Product and Indexed."""
        return indexed(self.form, self.assumptions, self.densities)


@dataclass(frozen=True)
class Term:
    """One factor's part of the objective: coefficient · Σ body, where -log(density) = weight·body + dropped."""

    factor: Factor
    index: sp.Symbol | None
    symbol: sp.Symbol  # stands for the density in early steps
    density: sp.Expr  # as inserted, which may join the cases of `factor.density`
    nll: sp.Expr = sp.S.Zero
    body: sp.Expr = sp.S.Zero
    weight: sp.Expr = sp.S.Zero
    dropped: sp.Expr = sp.S.Zero
    coefficient: sp.Expr = sp.S.Zero  # the scale for the data; for a prior, its λ or a formula in the constants

    @property
    def form(self) -> sp.Expr:
        return self.coefficient * total(self.body, self.index)


@dataclass(frozen=True)
class Derivation:
    assumptions: Assumptions
    scale: str
    steps: tuple[Step, ...]
    observed: tuple[Term, ...]  # one for each observed variable
    penalties: tuple[Term, ...]  # one for each prior; a flat prior's body is 0
    lambdas: dict[sp.Symbol, sp.Expr]  # in the constants and, for a mean, ROW_COUNT

    @property
    def data(self) -> Term:
        """The term of the response."""
        return next(term for term in self.observed if term.factor.variable == self.assumptions.response)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.observed, *self.penalties)

    @property
    def objective(self) -> sp.Expr:
        return sp.Add(*(term.form for term in self.terms))

    @property
    def log_likelihood(self) -> sp.Expr:
        return sp.Add(*(total(-term.nll, term.index) for term in self.observed))
