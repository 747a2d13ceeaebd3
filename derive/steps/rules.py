"""The named rules, in the order in which they apply. A rule's docstring is the reason that its step gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.model.totals import EVIDENCE, Probability, ProductOver, total
from whyloss.derive.steps.algebra import Algebra, join_signs
from whyloss.derive.steps.derivation import SCALES, Derivation, Move, Step, Term
from whyloss.derive.steps.step_checks import StepChecker
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import Domain


class FailedStep(RuntimeError):
    """A rule gave something that its check refutes. This is a fault in whyloss, not in the input."""


@dataclass
class Working:
    """The derivation so far. A rule updates the terms and returns its claim, or None if it does not apply."""

    assumptions: Assumptions
    scale: str
    terms: list[Term]
    lambdas: dict[sp.Symbol, sp.Expr]
    form: sp.Expr

    @property
    def observed(self) -> list[Term]:
        return [term for term in self.terms if term.factor in self.assumptions.observed]

    @property
    def priors(self) -> list[Term]:
        return [term for term in self.terms if term.factor not in self.assumptions.observed]

    @property
    def objective(self) -> sp.Expr:
        return sp.Add(*(term.form for term in self.terms))

    def term_of(self, variable: sp.Symbol) -> Term:
        return next(term for term in self.observed if term.factor.variable == variable)

    def update(self, term: Term, **changes: sp.Expr) -> None:
        self.terms = [replace(other, **changes) if other.symbol == term.symbol else other for other in self.terms]

    def algebra(self, term: Term) -> Algebra:
        assumptions = self.assumptions
        varying = assumptions.per_row if term.factor in assumptions.observed else frozenset()
        varying |= {slot.symbol for slot in term.factor.given if slot.map.plates}
        return Algebra(assumptions.knowledge, assumptions.variables, varying)

    def summed(self, body: Callable[[Term], sp.Expr]) -> sp.Expr:
        return sp.Add(*(total(body(term), term.index) for term in self.terms))


Claim = dict[str, Any] | None  # the fields of a Move, less its rule and reason


def additive_noise(work: Working) -> Claim:
    """The response is the noise shifted by the signal, so its density is the noise's density at the residual."""
    if work.assumptions.noise is None or _is_transformed(work.assumptions.likelihood):
        return None
    return {"form": work.term_of(work.assumptions.response).density, "goal": "density"}


def change_of_variable(work: Working) -> Claim:
    """g(y) has the stated distribution, so the density of y is that density at g(y), times the Jacobian |g′(y)|."""
    if not _is_transformed(work.assumptions.likelihood):
        return None
    return {"form": work.term_of(work.assumptions.response).density, "goal": "density"}


def _is_transformed(factor: Factor) -> bool:
    return factor.law.subject(factor.variable) != factor.variable


def join_cases(work: Working) -> Claim:
    """The two labels have probabilities h(t) and h(-t), so one formula, h(y·t), serves both."""
    assumptions, data = work.assumptions, work.term_of(work.assumptions.response)
    if assumptions.response_domain != Domain.of(-1, 1):
        return None
    joined = join_signs(data.density, assumptions.response, assumptions.variables)
    if joined is None:
        return None
    work.update(data, density=joined)
    return {"form": joined, "goal": "density"}


def _product(term: Term) -> sp.Expr:
    return term.symbol if term.index is None else ProductOver(term.symbol, term.index)


def independence(work: Working) -> Claim:
    """The rows are independent given the unknowns, so the likelihood is the product of their densities."""
    return {"form": sp.Mul(*map(_product, work.observed)), "goal": "maximise", "assumed": True}


def bayes_rule(work: Working) -> Claim:
    """The posterior is the likelihood times the prior, over an evidence that is free of the unknowns."""
    if not work.priors:
        return None
    return {"form": sp.Mul(*map(_product, work.terms)) / EVIDENCE, "goal": "maximise", "assumed": True}


def negative_log(work: Working) -> Claim:
    """The logarithm is increasing, so the maximum is where the negative logarithm is least."""
    return {"form": -sp.log(work.form.xreplace({EVIDENCE: 1})), "relation": "same minimiser"}


def product_to_sum(work: Working) -> Claim:
    """The logarithm of a product is the sum of the logarithms."""
    return {"form": -work.summed(lambda term: sp.log(term.symbol))}


def insert_densities(work: Working) -> Claim:
    """Insert the densities."""
    return {"form": -work.summed(lambda term: sp.log(term.density, evaluate=False))}


def expand_logs(work: Working) -> Claim:
    """log(ab) = log a + log b, log(a^c) = c·log a, and log(exp t) = t."""
    work.terms = [replace(term, nll=work.algebra(term).negative_log(term.density)) for term in work.terms]
    return {"form": work.summed(lambda term: term.nll)}


def drop_constants(work: Working) -> Claim:
    """Terms that are free of the unknowns do not move the minimum."""
    halves = [work.algebra(term).drop_constants(term.nll) for term in work.terms]
    work.terms = [replace(term, body=kept, dropped=rest) for term, (kept, rest) in zip(work.terms, halves, strict=True)]
    if all(term.body == 0 and not term.factor.constraints for term in work.observed):
        raise WhylossError("The likelihood does not depend on the unknowns. Put one in the response's distribution.")
    dropped = work.summed(lambda term: term.dropped)
    for term in work.terms:
        weight, body = work.algebra(term).factor_out(term.body) if term.body != 0 else (sp.S.One, term.body)
        work.update(term, body=body, weight=weight, coefficient=weight)
    if dropped == 0:
        return None
    return {"form": work.objective, "relation": "equal up to a constant", "dropped": dropped}


def rescale(work: Working) -> Claim:
    """A positive factor does not move the minimum."""
    factor = SCALES[work.scale] / work.term_of(work.assumptions.response).weight
    work.terms = [replace(term, coefficient=factor * term.weight) for term in work.terms]
    if factor == 1:
        return None
    return {"form": work.objective, "relation": "same minimiser", "factor": factor}


def name_lambda(work: Working) -> Claim:
    """Each penalty's positive factor is called λ."""
    named = [term for term in work.priors if term.body != 0 and (term.weight != 1 or not term.body.is_Add)]
    named = [term for term in named if not (term.factor.given and term.coefficient.is_number)]  # a vector's density
    for number, term in enumerate(named, 1):
        lam = fn.Auxiliary(f"lam{number}" if len(named) > 1 else "lam", positive=True)
        work.lambdas[lam] = term.coefficient
        work.update(term, coefficient=lam)
    return {"form": work.objective} if named else None


RULES: tuple[Callable[[Working], Claim], ...] = (
    additive_noise,
    change_of_variable,
    join_cases,
    independence,
    bayes_rule,
    negative_log,
    product_to_sum,
    insert_densities,
    expand_logs,
    drop_constants,
    rescale,
    name_lambda,
)


def _named_factors(assumptions: Assumptions) -> dict[str, Factor]:
    observed = {
        "likelihood" if factor.variable == assumptions.response else f"likelihood_{factor.variable}": factor
        for factor in assumptions.observed
    }
    return observed | {f"prior{number}": factor for number, factor in enumerate(assumptions.priors, 1)}


def _term(factor: Factor, name: str, assumptions: Assumptions) -> Term:
    return Term(factor, factor.index, Probability(name, positive=True), assumptions.knowledge.settled(factor.density))


def derive(assumptions: Assumptions, scale: str = "sum") -> Derivation:
    """Apply the rules in order, and check each claim before going on."""
    if scale not in SCALES:
        raise WhylossError(
            f"scale must be one of {', '.join(SCALES)}; got {scale!r}.{did_you_mean(str(scale), SCALES)}"
        )
    terms = [_term(factor, name, assumptions) for name, factor in _named_factors(assumptions).items()]
    work = Working(assumptions, scale, terms, {}, sp.S.Zero)
    checker = StepChecker(assumptions, {term.symbol: term.factor for term in terms}, work.lambdas)
    steps: list[Step] = []
    for rule in RULES:
        claim = rule(work)
        if claim is None or (steps and claim["form"] == work.form):
            continue
        move = Move(rule.__name__.replace("_", " "), str(rule.__doc__), **claim)
        check = checker.check(steps[-1] if steps else None, move)
        if not check.ok:
            raise FailedStep(f"The step '{move.rule}' failed its check ({check}). Please report the model.")
        densities = {term.symbol: term.density for term in work.terms}
        steps.append(Step(**vars(move), check=check, assumptions=assumptions, densities=densities))
        work.form = move.form
    derivation = Derivation(assumptions, scale, tuple(steps), tuple(work.observed), tuple(work.priors), work.lambdas)
    if derivation.objective != work.form and not checker.check(steps[-1], Move("", "", derivation.objective)).ok:
        raise FailedStep("The objective is not what the last step reached. Please report the model.")
    return derivation
