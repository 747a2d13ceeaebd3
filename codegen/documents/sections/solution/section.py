"""The argument for each unknown in turn, then the boxed estimates, their conditions, and what is left to solve."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.arguments import Argument, share_count, share_total
from whyloss.codegen.documents.sections.solution.covariances import Covariance, covariance_look, quadratic_rule
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.sections.solution.normal_equations import EntryEquations, NormalEquations
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.solutions.results import Estimate, Lagrange, LeastSquares, Scatter, Solution, Stationary
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.symbolic.tidying import as_polynomials, reading_cost


def solution_sections(page: Page) -> list[Section]:
    solution = solution_of(page.derivation)
    if not (solution.found or solution.alternating):
        return []
    if solution.checked:
        page.checked.append("the solution")
    writer = Writer(page, solution)
    if solution.alternating:
        return [Section("Alternating least squares", [*writer.opening(), *writer.alternation()])]
    return [Section("Solution", [*writer.opening(), *writer.arguments(), *writer.results(), *writer.remainder()])]


class Writer:
    def __init__(self, page: Page, solution: Solution) -> None:
        self.page, self.solution = page, solution
        self.formulas = Formulas(page, (formula for stage in solution.stages for formula in stage.formulas))
        self.solved = [name for stage in solution.found for name in stage.unknowns]
        self.blocks = {
            stage: NormalEquations(self.formulas, stage)
            if stage.scope is None
            else EntryEquations(self.formulas, stage)
            for stage in (*solution.found, *solution.alternating)
            if isinstance(stage, LeastSquares)
        }

    def alternation(self) -> list[Block]:
        formulas, rows = self.formulas, []
        blocks: list[Block] = [say("The two factors cannot be solved together, but each can with the other held.")]
        for block in self.solution.alternating:
            with formulas.with_hats(()), formulas.within(block.scope):
                blocks += self.blocks[block].blocks()
                rows += [replace(row, boxed=True) for row in self.blocks[block].results()]
        closing = "Each update is the minimum of {} in its factor, so {} never rises. It may stop at a local minimum."
        return [
            *blocks,
            say("So alternate between the updates"),
            *formulas.explained(rows, 1),
            say(closing, formulas.objective, formulas.objective),
        ]

    def opening(self) -> list[Block]:
        page = self.page
        if page.shows("result") or page.shows("derivation"):
            return []
        rows = [equation(page.math(lam), page.math(value)) for lam, value in page.derivation.lambdas.items()]
        return [say("We minimise"), *page.explained([equation(page.objective_name, page.objective()), *rows])]

    def arguments(self) -> list[Block]:
        blocks: list[Block] = []
        done: list[sp.Symbol] = []
        eliminated = {name for estimate in self.solution.estimates for name in estimate.eliminated}
        for stage in self.solution.found:
            with self.formulas.with_hats(done), self.formulas.within(stage.scope):
                if isinstance(stage, Estimate):
                    blocks += Argument(self.formulas, stage, stage.unknown in eliminated).blocks()
                elif isinstance(stage, Scatter):
                    blocks += Covariance(self.formulas, stage).blocks()
                else:
                    blocks += self._metric(stage) + self.blocks[stage].blocks()
            done += stage.unknowns
        return blocks

    def _metric(self, block: LeastSquares) -> list[Block]:
        if block.scope is None or block.scope.metric is None:
            return []
        words = (
            "So the gradient is {} times that of a plain sum of squares, and each element is a regression of its own."
        )
        inverse = self.page.notation.inverse(covariance_look(self.formulas))
        return [*quadratic_rule(self.formulas), say(words, inverse)]

    def results(self, noun: str = "estimate") -> list[Block]:
        formulas, solution, rows, needs = self.formulas, self.solution, [], []
        for stage in solution.stages:
            with formulas.with_hats(self.solved), formulas.within(stage.scope):
                if isinstance(stage, Estimate):
                    rows.append(self._result(stage))
                elif isinstance(stage, Scatter):
                    rows.append(Covariance(formulas, stage).result())
                else:
                    rows += self.blocks[stage].results()
        lead = f"The {noun}s are" if len(self.solved) > 1 else f"The {noun} is"
        blocks: list[Block] = [say(lead), *formulas.explained(replace(row, boxed=True) for row in rows)]
        for estimate in solution.estimates:
            with formulas.with_hats(self.solved), formulas.within(estimate.scope):
                needs += [formulas.condition(need) for need in estimate.conditions if not need.expr.has(SumAlong)]
        conditions = list(dict.fromkeys(filter(None, needs)))
        proviso = say(", provided that {}", in_words(conditions)) if conditions else say("")
        smooth = [one for one in solution.estimates if isinstance(one.argument, Stationary)]
        if not smooth and not conditions:
            return blocks
        given = say(" for any given {}", self._names(solution.unsolved)) if solution.unsolved else say("")
        reason = ""
        if smooth and len(smooth) == len(solution.stages) and all(one.unclipped is None for one in smooth):
            subject = "Each derivative" if len(smooth) > 1 else "The derivative"
            has_pole = any(isinstance(one.argument, Stationary) and one.argument.has_pole for one in smooth)
            aside = ", apart from where the objective is infinite" if has_pole else ""
            reason = f"{subject} changes sign just once{aside}, from negative to positive. So "
        claim = f"{reason}{'this' if reason else 'This'} is the minimum of {{}}{{}}{{}}."
        return [*blocks, say(claim, formulas.objective, given, proviso)]

    def _result(self, estimate: Estimate) -> Row:
        """A standard deviation is given as its square."""
        if isinstance(argument := estimate.argument, Lagrange):
            share = share_count(self.formulas, argument)[0] / share_total(self.formulas, argument)
            return equation(self.page.math(estimate.unknown), self.page.math(share))
        factors = sp.Mul.make_args(estimate.value)
        rooted = [abs(factor.as_base_exp()[1]) == sp.S.Half for factor in factors if not factor.is_number]
        power = 2 if rooted and all(rooted) else 1
        return equation(self.page.math(estimate.unknown**power), self.formulas.math(estimate.value**power))

    def _names(self, unknowns: tuple[sp.Symbol, ...]) -> Paragraph:
        return in_words(self.page.notation.name(name).math() for name in unknowns)

    def remainder(self) -> list[Block]:
        formulas, solution = self.formulas, self.solution
        if not solution.unsolved:
            return []
        names = self._names(solution.unsolved)
        if len(solution.profile) < len(solution.unsolved):
            words = "With that put in, {} is a function of {} alone, the profile, which is minimised numerically."
            return [say(words, formulas.objective, names)]
        with formulas.with_hats(self.solved), formulas.within(solution.profile[0].scope):
            rows = [equation(self._per_row(one.score), ts.ZERO) for one in solution.profile]
            lead = (
                "That leaves {}, to be found numerically. At a minimum the derivative is zero, which gives the profile "
            )
            lead += "equations" if rows[1:] else "equation"
            return [say(lead, names), *formulas.explained(rows, 1)]

    def _per_row(self, score: sp.Expr) -> ts.Math:
        """The score, divided by the number of rows where that is shorter."""
        forms = [score, as_polynomials(score / ROW_COUNT, sp.expand_mul)]
        return self.formulas.math(min(forms, key=lambda form: reading_cost(self.formulas.statistics.named(form))))
