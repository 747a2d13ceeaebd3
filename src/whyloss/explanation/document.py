"""The derivation of the noise from the loss, in words and formulas."""

import sympy as sp

from whyloss.codegen.documents.options import DEFAULT_SECTIONS, Options
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Code,
    Document,
    Equations,
    Paragraph,
    Row,
    Section,
    in_words,
    say,
)
from whyloss.codegen.documents.typesetting.conditions import membership
from whyloss.codegen.documents.typesetting.notation import MOVING, Notation
from whyloss.codegen.documents.typesetting.printer import Printer
from whyloss.codegen.documents.typesetting.typeset import EQUALS, Math, atom
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.sampling import Values
from whyloss.explanation.existence import Obstacle
from whyloss.explanation.families import Match
from whyloss.explanation.loss import Loss, R
from whyloss.explanation.normaliser import Normaliser

_MARGIN = 8.0  # em kept for the left side of an equation
_LOSS = ts.called(atom(r"\rho", "ρ"), atom("r"))


def statement(match: Match) -> str | None:
    if match.formulas is None:
        return None
    arguments = ", ".join(str(value).replace("**", "^").replace("Abs(", "abs(") for value in match.formulas.values())
    return f"r ~ {match.distribution.name}({arguments})"


def compose(
    loss: Loss, obstacle: Obstacle | None, total: Normaliser | None, match: Match | None, options: Options
) -> Document:
    if options.sections != DEFAULT_SECTIONS:
        raise WhylossError("sections chooses among the parts of a model's document. An explanation is shown whole.")
    page = _Page(loss, options)
    sections = [Section("", page.premise())]
    if obstacle is not None:
        sections.append(Section("There is no density", page.no_density(obstacle)))
        checks = say("The growth of the loss was read in mpmath, at distances of up to 1e180.")
    else:
        assert total is not None
        sections += [Section("The density", page.density(total)), Section("The family", page.family(match, total))]
        checks = page.checks(total, match)
    title = options.title or "The noise that a loss assumes"
    return Document(title, "noise", (*sections, *options.appended), checks)


def _shown(left: Math, right: Math, end: str = ".", boxed: bool = False) -> Equations:
    return Equations((Row(left, right, end=end, boxed=boxed),))


def _decimal(value: object, digits: int) -> Math:
    mantissa, _, exponent = mp.nstr(mp.mpf(value), digits).partition("e")
    shown = atom(mantissa.removesuffix(".0"))
    return shown + ts.DOT + ts.scripted(atom("10"), above=atom(exponent.lstrip("+"))) if exponent else shown


def _decay(power: float) -> Math:
    return ts.scripted(ts.bracketed(atom("r"), "||"), above=ts.NEGATIVE + _decimal(power, 3))


class _Page:
    def __init__(self, loss: Loss, options: Options) -> None:
        notation = Notation.of_symbols(loss.domains)
        notation.ranks[R] = MOVING
        self.loss, self.math = loss, Printer(notation, options.line_width - _MARGIN)
        taken = {symbol.name for symbol in loss.domains}
        self.z = atom(next(name for name in "ZCKMNAB" if name not in taken))
        self.p = ts.called(atom(next(name for name in "pfghquv" if name not in taken)), atom("r"))
        self.rho = ts.called(atom(r"\ell", "ℓ"), atom("r")) if taken & {"rho", "ρ"} else _LOSS
        self.kernel = ts.called(atom(r"\exp", "exp", 1.75), ts.NEGATIVE + self.rho)
        lower, upper = (self.math.inline(end) for end in (loss.support.lower, loss.support.upper))
        sign = atom(rf"\int_{{{lower.tex}}}^{{{upper.tex}}} ", "∫ ", 2.6, ts.STACKED)
        self.integral = sign + self.kernel + atom(r"\,dr", " dr")

    def _at(self, values: Values) -> Paragraph:
        return in_words(self.math(symbol) + EQUALS + _decimal(value, 6) for symbol, value in values.items())

    def premise(self) -> list[Block]:
        loss = self.loss
        domains = loss.domains | ({} if loss.support == REAL else {R: loss.support})
        ranges = in_words(membership(self.math, self.math(symbol), domain) for symbol, domain in domains.items())
        return [
            say("The loss of a residual {} is", atom("r")),
            _shown(self.rho, EQUALS + self.math(loss.expr), "," if domains else "."),
            say("taking {}." if domains else "{}", ranges)
            + say("Minimising its sum maximises the product of {} over the rows.", self.kernel)
            + say("That is a likelihood if the residuals are independent, with density"),
            _shown(self.p, EQUALS + self.kernel + atom("/") + self.z + ts.WIDE_COMMA + self.z + EQUALS + self.integral),
        ]

    def no_density(self, obstacle: Obstacle) -> list[Block]:
        approach = atom("r") + atom(r" \to ", " → ", 1.6) + self.math.inline(obstacle.where)
        if obstacle.kind == "bounded":
            level = say("stays below a fixed level")
            if obstacle.limit is not None:
                level = say("levels off at {}", self.math.inline(obstacle.limit))
            cause = say("The loss is bounded: as {} it {}, so {} does not fall to 0.", approach, level, self.kernel)
        elif obstacle.kind == "falls":
            cause = say("As {} the loss keeps falling, so {} grows.", approach, self.kernel)
        elif obstacle.kind == "slow":
            rate = (
                say(", but falls only as {}", _decay(obstacle.power)) if 0.01 < obstacle.power < 1.02 else Paragraph()
            )
            cause = say(
                "The loss grows too slowly. As {}, {} must fall faster than {}{}.",
                approach,
                self.kernel,
                _decay(1),
                rate,
            )
        else:
            cause = say("As {} the loss falls to −∞, and {} grows as 1/distance or faster.", approach, self.kernel)
        if obstacle.values and obstacle.limit is None:
            cause += say(
                "That is at {}, and no other values that were tried give a density.", self._at(obstacle.values)
            )
        ending = say("The integral {} is infinite, so no distribution of the noise gives this loss.", self.z)
        if obstacle.kind in ("bounded", "slow"):
            ending += say("Minimising it can still be a sound, robust estimator, but it is not maximum likelihood.")
        return [cause + ending]

    def density(self, total: Normaliser) -> list[Block]:
        number = ts.gap(r" \approx ", " ≈ ", 1.36, -2) + _decimal(total.numeric.value, total.numeric.digits)
        if total.kind == "closed":
            return [
                say("The integral has a closed form,"),
                _shown(self.z, EQUALS + self.math(total.expr), ","),
                say("so the density is"),
                _shown(self.p, EQUALS + self.math(total.density), boxed=True),
            ]
        if total.kind == "number":
            lead = say("The integral is finite. No closed form was found, and quadrature gives")
        else:
            lead = say(
                "The integral is finite, and no closed form was found. At {}, for example,", self._at(total.values)
            )
        return [
            lead,
            _shown(self.z, number, ","),
            say("and the density is"),
            _shown(self.p, EQUALS + self.math(self.loss.kernel / sp.Symbol(self.z.text)), boxed=True),
        ]

    def family(self, match: Match | None, total: Normaliser) -> list[Block]:
        if match is None:
            return [say("No known distribution has this density. To use it in a model, define it as a distribution.")]
        name = match.distribution.name
        exact = match.formulas if match.density is not None else None
        values = {key: _decimal(value, 8) for key, value in match.numbers.items()}
        values |= {key: self.math.inline(value) for key, value in (exact or {}).items()}
        settings = in_words(say("{} = {}", Code(key), value) for key, value in values.items())
        text = say("This is the {} distribution{}{}", name, ", with " * bool(values), settings)
        text = say("{} at {}.", text, self._at(total.values)) if match.formulas is None else say("{}.", text)
        text += say("A multiple of the loss has the same minimiser, but assumes other noise.")
        written = statement(match)
        return [text, *([say("As a model: {} and {}.", Code("y = w @ x + r"), Code(written))] if written else [])]

    def checks(self, total: Normaliser, match: Match | None) -> Paragraph:
        sets = ", for three sets of the parameters" * bool(self.loss.domains)
        text = say("The closed form agrees with quadrature{}.", sets) if total.kind == "closed" else Paragraph()
        if total.kind != "closed":
            text += say("Quadrature estimates that {} digits are right.", str(total.numeric.digits))
        if match is not None and match.density is not None:
            text += say("The two densities agree to 40 digits from the centre to the far tails.")
        elif match is not None:
            text += say("The family was fitted numerically, and agrees to 8 digits{}.", sets)
        return text
