"""Why each scalar estimate is the minimiser, in the words that suit its rule."""

import sympy as sp

from whyloss.codegen.documents.sections.matrices import NABLA
from whyloss.codegen.documents.sections.solution.covariances import covariance_look, quadratic_rule
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, equation, in_words, say
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.results import Direction, Edge, Estimate, Lagrange, Level, Quantile, Stationary, Threshold
from whyloss.derive.solutions.separation import digammas_cancelled
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.tidying import Indicator, as_polynomials, reading_cost


class Argument:
    def __init__(self, formulas: Formulas, estimate: Estimate, is_eliminated: bool) -> None:
        """An eliminated estimate is put into J before the next unknown is solved."""
        self.formulas, self.estimate, self.is_eliminated = formulas, estimate, is_eliminated
        self.objective, self.unknown = formulas.objective, formulas.page.math(estimate.unknown)
        self.slope = ts.partial(self.objective, self.unknown)

    def blocks(self) -> list[Block]:
        match self.estimate.argument:
            case Stationary() as argument:
                blocks = self._stationary(argument)
            case Lagrange() as argument:
                return self._lagrange(argument)
            case Direction() as argument:
                blocks = self._direction(argument)
            case Edge() as argument:
                return self._edge(argument)
            case Level() as argument:
                return self._level(argument)
            case Quantile() as argument:
                blocks = self._quantile(argument)
            case Threshold() as argument:
                blocks = self._threshold(argument)
        return blocks + self._clipping()

    def _tidy(self, score: sp.Expr) -> ts.Math:
        shown = self.formulas.shown(score, means=False)
        return self.formulas.page.math(min(shown, as_polynomials(shown, sp.factor_terms), key=reading_cost))

    def _set_to_zero(self, score: sp.Expr) -> list[Block]:
        lead = say("Set the derivative of {} in {} to zero:", self.objective, self.unknown)
        if self.estimate.eliminated:
            lead = say("Put that into {}, and set the derivative in {} to zero:", self.objective, self.unknown)
        vanishing = equation(self.slope, self._tidy(score) + ts.EQUALS + ts.ZERO)
        return [self._gamma_ratio(), lead, *self.formulas.explained([vanishing])]

    def _gamma_ratio(self) -> Paragraph:
        page, x = self.formulas.page, self.estimate.unknown
        slopes = [derivative(term.body, x) for term in page.derivation.terms]
        if all(digammas_cancelled(slope) == slope for slope in slopes):
            return Paragraph()
        recurrence = page.inline(sp.gamma(x + 1)) + ts.EQUALS + page.inline(x * sp.gamma(x))
        return say("The gamma functions cancel, by {}.", recurrence)

    def _stationary(self, argument: Stationary) -> list[Block]:
        formulas, x = self.formulas, self.estimate.unknown
        scope = self.estimate.scope
        blocks = (
            self._set_to_zero(argument.score) if not (scope and scope.metric) else self._in_a_metric(argument.score)
        )
        if self.is_eliminated:
            return [
                *blocks,
                say("So"),
                *formulas.explained([equation(self.unknown, formulas.math(self.estimate.value))]),
            ]
        cleared = formulas.shown(argument.cleared, means=False)
        own, rest = sp.sift(sp.Add.make_args(cleared), lambda term: x in symbols_of(term), binary=True)
        left, right = as_polynomials(sp.Add(*own), lambda part: sp.collect(part, x)), -sp.Add(*rest)
        if left.could_extract_minus_sign() and right.could_extract_minus_sign():
            left, right = -left, -right
        if left != x:
            blocks += [say("That is,"), *formulas.explained([equation(*map(formulas.page.math, (left, right)))])]
        if argument.among_several and left.as_independent(x)[1] != x**2:
            blocks.append(say("Only one of its roots is an allowed value of {}.", self.unknown))
        return blocks

    def _in_a_metric(self, score: sp.Expr) -> list[Block]:
        formulas = self.formulas
        inverse = formulas.notation.inverse(covariance_look(formulas))
        gradient = ts.scripted(NABLA, self.unknown) + self.objective
        vanishing = equation(gradient, inverse + ts.bracketed(self._tidy(score)) + ts.EQUALS + ts.ZERO)
        return [
            *quadratic_rule(formulas),
            say("So we set"),
            *formulas.explained([vanishing]),
            say("Multiplying by {} removes it.", covariance_look(formulas)),
        ]

    def _lagrange(self, argument: Lagrange) -> list[Block]:
        formulas, notation, over = self.formulas, self.formulas.notation, argument.over
        page, x = formulas.page, self.estimate.unknown
        multiplier = page.stand_in(
            formulas.sums.indexed(formulas.sums.name("multiplier", "nu mu alpha"), without=over), False
        )
        across = notation.over_plates("Σ", [over]) + self.unknown
        constraint = page.math(multiplier) + ts.bracketed(across + ts.MINUS + ts.ONE)
        lagrangian = formulas.sums.name("lagrangian", "Lambda F H").math()
        opening = [
            say("The shares {} must sum to 1, so add a Lagrange multiplier {}:", self.unknown, page.math(multiplier)),
            *formulas.explained([equation(lagrangian, self.objective + ts.PLUS + constraint)]),
        ]
        (count, definition), factor = share_count(formulas, argument), formulas.written(argument.factor)
        slope = ts.signed_sum(page.terms(multiplier - factor * count / x))
        return [
            *opening,
            say("Set its derivative to zero:"),
            *formulas.explained(
                [equation(ts.partial(lagrangian, self.unknown), slope + ts.EQUALS + ts.ZERO), *definition]
            ),
            say(
                "So {}, and summing over {} gives {}.",
                self.unknown + ts.EQUALS + page.inline(factor * count / multiplier),
                notation.index(over),
                page.inline(multiplier) + ts.EQUALS + page.inline(factor * share_total(formulas, argument)),
            ),
        ]

    def _direction(self, argument: Direction) -> list[Block]:
        point = ts.bracketed(
            ts.joined(ts.COMMA, (self.formulas.inline(part, False) for part in (argument.cosine, argument.sine)))
        )
        why = "It vanishes where {} is the angle of the point {}. There {} is least, and opposite it is greatest."
        angle = self.formulas.inline(argument.turns * self.estimate.unknown)
        return [*self._set_to_zero(argument.score), say(why, angle, point, self.objective)]

    def _limits(self) -> list[ts.Math]:
        """Each with the unknown on the left."""
        found, x = [], self.estimate.unknown
        for need in self.estimate.limits:
            rest, own = need.expr.as_independent(x, as_Add=True)
            sign = -1 if own.could_extract_minus_sign() else 1
            relation = {1: "≥", -1: "≤"}[sign] if need.domain.lower_closed else {1: ">", -1: "<"}[sign]
            found.append(self.formulas.inline(sign * own) + ts.relation(relation) + self.formulas.inline(-sign * rest))
        return found

    def _edge(self, argument: Edge) -> list[Block]:
        sign = ts.relation(">" if argument.inwards > 0 else "<") + ts.ZERO
        end = "smallest" if argument.inwards > 0 else "largest"
        blocks: list[Block] = [
            say("The support requires {} in every row. Where that holds,", in_words(self._limits())),
            *self.formulas.explained([equation(self.slope, self._tidy(argument.score) + sign)]),
            say(
                f"So {{}} has no stationary point in {{}}, and is least at the {end} value that the data allow.",
                self.objective,
                self.unknown,
            ),
        ]
        if not argument.attained:
            blocks.append(
                say("The support leaves that end out, so the value is only approached. Close it to attain it.")
            )
        return blocks

    def _level(self, argument: Level) -> list[Block]:
        formulas = self.formulas
        ends = [formulas.math(end) for end in (argument.lower, argument.upper)]
        between = Row(ends[0], ts.relation("≤") + self.unknown + ts.relation("≤") + ends[1])
        choice = "an end" if self.estimate.value in (argument.lower, argument.upper) else "the middle"
        return [
            say(
                "{} does not depend on {}, which need only keep every row inside the support:",
                self.objective,
                self.unknown,
            ),
            *formulas.explained([between]),
            say(f"Every value in that range is equally good, and we take {choice}."),
        ]

    def _quantile(self, argument: Quantile) -> list[Block]:
        formulas, x, kink = self.formulas, self.estimate.unknown, argument.kink
        per_row = formulas.page.assumptions.per_row
        total = sp.S.Zero
        for slope, test in ((argument.above, sp.Lt), (argument.below, sp.Gt)):
            shared, own = slope.as_independent(*per_row, as_Add=False)
            total += shared * SumOver(own * Indicator(test(kink, x, evaluate=False)), ROWS)
        share = "the rows" if argument.weight == 1 else "the weight"
        name = "median" if argument.level == sp.S.Half else "quantile"
        return [
            say(
                "Each row's term has a kink at {}. Between the kinks,", self.unknown + ts.EQUALS + formulas.inline(kink)
            ),
            *formulas.explained([equation(self.slope, formulas.math(total, means=False))]),
            say(
                f"This turns positive where the share of {share} below {{}} passes {{}}, which is at the {name}.",
                self.unknown,
                formulas.inline(argument.level),
            ),
            say("If it is zero between two rows, every value between them is as good, and we take the middle."),
        ]

    def _threshold(self, argument: Threshold) -> list[Block]:
        formulas, x = self.formulas, self.estimate.unknown
        cases = sp.Piecewise(
            (formulas.shown(argument.above), sp.Gt(x, argument.kink)),
            (formulas.shown(argument.below), sp.Lt(x, argument.kink)),
            evaluate=False,
        )
        kink, width = formulas.inline(argument.kink), formulas.inline(argument.width)
        return [
            say("The penalty has a kink at {}. On each side of it,", self.unknown + ts.EQUALS + kink),
            *formulas.explained([equation(self.slope, formulas.page.math(cases))]),
            say(
                "If {} is further than {} from {}, one side has a zero, which lies nearer by that much.",
                formulas.inline(argument.center),
                width,
                kink,
            ),
            say("Otherwise the derivative jumps over zero at the kink, so the minimum is there: soft thresholding."),
        ]

    def _clipping(self) -> list[Block]:
        if self.estimate.unclipped is None:
            return []
        free = equation(self.unknown, self.formulas.math(self.estimate.unclipped))
        words = "{} grows with the distance from there. We need {}, so the best is the nearest value that is allowed."
        return [
            say("Without bounds, the minimum would be at"),
            *self.formulas.explained([free]),
            say(words, self.objective, in_words(self._limits())),
        ]


def share_count(formulas: Formulas, argument: Lagrange) -> tuple[sp.Expr, list[Row]]:
    """A symbol for what a share is proportional to, with its definition unless it simply counts rows."""
    if argument.count == ROW_COUNT:
        return formulas.shown(ROW_COUNT), []
    key = f"count {argument.count} {formulas.sums.key}"
    symbol, look = Auxiliary(key, positive=True), formulas.sums.indexed(formulas.sums.name(key, "N C c a"))
    formulas.notation.looks[symbol] = look
    return symbol, [equation(look, formulas.math(argument.count, means=False))]


def share_total(formulas: Formulas, argument: Lagrange) -> sp.Expr:
    """The sum of the counts, under a second index."""
    sums, notation, over = formulas.sums, formulas.notation, argument.over
    if argument.count == ROW_COUNT and sums.scope and len(sums.scope.plates) == 1:
        return ROW_COUNT
    with formulas.page.looking({over.index: notation.second_index}):
        name = (
            sums.count_name
            if argument.count == ROW_COUNT
            else sums.name(f"count {argument.count} {sums.key}", "N C c a")
        )
        return formulas.page.stand_in(notation.over_plates("Σ", [over], inline=True) + sums.indexed(name), False)
