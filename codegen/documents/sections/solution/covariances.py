"""The steps to a covariance's estimate, by the rules of matrix calculus."""

from collections.abc import Mapping

import sympy as sp

from whyloss.codegen.documents.sections.matrices import NABLA, chain
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Row, equation, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.arrays import matrix_calculus as calculus
from whyloss.derive.solutions.arrays.matrix_calculus import (
    COUNT,
    COVARIANCE,
    SCATTER,
    VECTOR,
    LogDet,
    Trace,
    Transposed,
)
from whyloss.derive.solutions.results import Scatter, Spread

_DISTANCE = Transposed(VECTOR) * COVARIANCE**-1 * VECTOR
_CHECKED = "the matrix calculus"


def matrix_math(expr: sp.Expr, looks: Mapping[sp.Basic, Math]) -> Math:
    """A formula of `matrix_calculus`."""
    if expr.is_Atom:
        return looks.get(expr) or atom(str(expr))
    if expr.is_Add or expr.could_extract_minus_sign():
        terms = sorted(sp.Add.make_args(expr), key=lambda term: not term.has(COUNT))
        signs = [term.could_extract_minus_sign() for term in terms]
        sizes = (matrix_math(-term if sign else term, looks) for sign, term in zip(signs, terms, strict=True))
        return ts.signed_sum(zip(signs, sizes, strict=True))
    if expr.is_Mul:
        return ts.joined(ts.TIMES, (matrix_math(factor, looks) for factor in expr.args))
    inner = matrix_math(expr.args[0], looks)
    if expr.is_Pow:
        return ts.scripted(inner, above=atom("-1", "−1"))
    if isinstance(expr, Transposed):
        return ts.transposed(inner)
    return ts.called(ts.word("tr"), inner) if isinstance(expr, Trace) else atom(r"\log\det ", "log det ", 3.3) + inner


def _step(step: calculus.MatrixStep, looks: Mapping[sp.Basic, Math]) -> Row:
    before = matrix_math(step.before, looks)
    if step.variable is not None:
        before = ts.scripted(NABLA, looks[step.variable]) + ts.SPACED + before
    return equation(before, matrix_math(step.after, looks))


def _note_checked(formulas: Formulas) -> None:
    if _CHECKED not in formulas.page.checked:
        formulas.page.checked.append(_CHECKED)


def covariance_look(formulas: Formulas) -> Math:
    """The covariance that weighs the elements in the present scope."""
    notation, scope = formulas.notation, formulas.sums.scope
    assert scope is not None and scope.metric is not None
    return notation.typical(notation.name(scope.metric), notation.repeats[scope.metric][:-2])


def _vector(formulas: Formulas) -> Math:
    return formulas.sums.name("any vector", "v u a").math()


def quadratic_rule(formulas: Formulas) -> list[Block]:
    looks = {VECTOR: _vector(formulas), COVARIANCE: covariance_look(formulas)}
    _note_checked(formulas)
    row = _step(calculus.gradient(_DISTANCE, VECTOR)[0], looks)
    return [say("For any vector {}, the gradient of a quadratic form is {}.", looks[VECTOR], row.left + row.right)]


class Covariance:
    """Use it within the stage's scope."""

    def __init__(self, formulas: Formulas, stage: Scatter) -> None:
        self.formulas, self.stage, sums = formulas, stage, formulas.sums
        count = formulas.shown(stage.count)
        self.looks = {
            COVARIANCE: sums.entry(formulas.notation.name(stage.unknown)),
            SCATTER: sums.entry(sums.name(f"scatter of {stage.unknown}", "S B R")),
            VECTOR: _vector(formulas),
            COUNT: formulas.page.printer.factor(count)
            if not count.is_Add
            else ts.bracketed(formulas.page.inline(count)),
        }

    def blocks(self) -> list[Block]:
        formulas, looks = self.formulas, self.looks
        _note_checked(formulas)
        objective = COUNT * LogDet(COVARIANCE) + Trace(COVARIANCE**-1 * SCATTER)
        *rules, whole = calculus.gradient(objective, COVARIANCE)
        trick = _step(calculus.as_trace(_DISTANCE), looks)
        gradient = ts.scripted(NABLA, looks[COVARIANCE]) + formulas.objective
        terms = (
            formulas.objective + ts.EQUALS + self._scaled(matrix_math(objective, looks)) + ts.PLUS + ts.word("const")
        )
        balance = looks[COUNT] + ts.TIMES + looks[COVARIANCE] + ts.EQUALS + looks[SCATTER]
        return [
            say(
                "A number is its own trace, and a trace is cyclic. So {} for any vector {}.",
                trick.left + trick.right,
                looks[VECTOR],
            ),
            say("That gathers the rows into one matrix,"),
            *formulas.explained([equation(looks[SCATTER], self._scatter())]),
            say("As a function of {} alone,", looks[COVARIANCE]),
            *formulas.explained([Row(Math(), terms)]),
            say("The gradients of a log-determinant and of the trace of an inverse are"),
            *formulas.explained(_step(rule, looks) for rule in sorted(rules, key=lambda rule: rule.rule)),
            say("So we set"),
            *formulas.explained(
                [equation(gradient, self._scaled(matrix_math(whole.after, looks)) + ts.EQUALS + ts.ZERO)]
            ),
            say("Multiplying by {} on both sides gives {}.", looks[COVARIANCE], balance),
            say(
                "{} is strictly convex in {}, so this is its minimum if {} is not singular.",
                formulas.objective,
                formulas.notation.inverse(looks[COVARIANCE]),
                looks[SCATTER],
            ),
        ]

    def result(self) -> Row:
        formulas = self.formulas
        inner = self._scatter()
        whole = formulas.page.stand_in(ts.bracketed(inner) if self.stage.priors else inner)
        return equation(self.looks[COVARIANCE], formulas.page.math(whole / formulas.shown(self.stage.count)))

    def _scaled(self, terms: Math) -> Math:
        factor = self.formulas.written(self.stage.factor)
        return (
            terms if factor == 1 else self.formulas.page.math(factor * self.formulas.page.stand_in(ts.bracketed(terms)))
        )

    def _scatter(self) -> Math:
        formulas, rows = self.formulas, self.stage.rows
        gap = formulas.written(rows.gap)
        index = formulas.written(SumOver(rows.gap, ROWS)).args[1]
        total = SumOver(formulas.written(rows.weight) * self._outer(gap), index)
        priors = [term for prior in self.stage.priors for term in formulas.page.terms(self._prior(prior))]
        return ts.signed_sum([*formulas.page.terms(total), *priors])

    def _outer(self, gap: sp.Expr) -> sp.Symbol:
        vectors = self.formulas.page.printer.vectors
        return self.formulas.page.stand_in(chain(vectors.factor(gap), ts.transposed(vectors.closed(gap))))

    def _prior(self, prior: Spread) -> sp.Expr:
        formulas, notation = self.formulas, self.formulas.notation
        if prior.gap is not None:
            return formulas.written(prior.weight) * self._outer(prior.gap)
        matrix = notation.own("I").math() if prior.matrix == 1 else notation.whole(prior.matrix)
        return formulas.written(prior.weight) * formulas.page.stand_in(matrix)
