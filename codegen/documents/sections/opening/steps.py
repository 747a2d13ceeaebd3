"""The Derivation section: the checked steps, each with a sentence on what happened in this model."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.opening.censoring import hidden_value_blocks
from whyloss.codegen.documents.sections.page import SHORT_INLINE, Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Equations,
    Paragraph,
    Row,
    Section,
    display,
    equation,
    in_words,
    say,
)
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.codegen.documents.typesetting.vectors import with_products
from whyloss.derive.distributions.laws import Shifted
from whyloss.derive.distributions.responses import Transformed
from whyloss.derive.model.totals import EVIDENCE, total
from whyloss.derive.steps.derivation import SCALES
from whyloss.derive.symbolic import functions as fn

_LOG = atom(r"\log ", "log ", 1.5)


def derivation_sections(page: Page) -> list[Section]:
    return [Steps(page).section()]


class Steps:
    """The numbered lines of a derivation. A line may show several steps."""

    def __init__(self, page: Page) -> None:
        self.page, self.derivation, self.notation = page, page.derivation, page.notation
        self.waiting = {step.rule: step for step in page.derivation.steps}
        self.by_rule = dict(self.waiting)
        self.methods = page.line_methods
        self.blocks: list[Block] = []
        self.likelihood = ts.called(self.notation.own("L").math(), self.notation.unknowns)
        self.maximising = page.options.goal == "maximise"

    def section(self) -> Section:
        self.blocks += hidden_value_blocks(self.page)
        self._densities()
        if all(term.factor.law.is_likelihood for term in self.derivation.observed):
            self._likelihood()
            rows = self._maximise() if self.maximising else [*self._negative_log(), *self._tidying()]
        else:
            rows = [self._sum_of_losses(), *self._tidying()]
        if self.waiting:
            raise NotImplementedError(f"no sentence for the step '{next(iter(self.waiting))}'")
        self._chain(rows)
        return Section("Derivation", self.blocks)

    def _line(self, lead: Paragraph, left: Math, right: Math, *rules: str, end: str = ".") -> Row:
        steps = [self.waiting.pop(rule) for rule in rules if rule in self.waiting]
        used = {step.check.method for step in steps}
        self.methods.append(next((method for method in ("assumed", "numeric") if method in used), "symbolic"))
        return Row(left, ts.EQUALS + right, lead, len(self.methods), end=end)

    def _chain(self, rows: list[Row]) -> None:
        self.blocks += [rows[0].lead, Equations((replace(rows[0], lead=Paragraph()), *rows[1:]))]
        self.blocks += [*self.page.defined("In these lines,"), self.page.glossary()]

    def _densities(self) -> None:
        page, assumptions = self.page, self.page.assumptions
        y, law, name = (
            assumptions.response,
            assumptions.likelihood.law,
            self.notation.looks[self.derivation.data.symbol],
        )
        if isinstance(law, Shifted):
            residual = page.inline(page.names.shortened(law.standardized(y), ["part"]))
            noise = self.notation.looks[assumptions.noise]
            which = (
                say("is {}", noise + ts.EQUALS + residual) if residual.width < SHORT_INLINE else say("is the residual")
            )
            scaled = Paragraph() if abs(law.factor) == 1 else say(", divided by the size of its factor")
            lead = say(
                "The noise {}, so the density of {} is that of the noise at this value{}:", which, page.math(y), scaled
            )
            density = page.math(page.readable(self.by_rule["additive noise"].form))
            self._chain([self._line(lead, name, density, "additive noise")])
        if "change of variable" in self.waiting and isinstance(law, Transformed):
            subject = page.inline(page.noted(law.subject(y)))
            lead = say(
                "The distribution is that of {}. By the change of variable, the density of {} is its density times "
                "the Jacobian, the size {} of its derivative in {}:",
                subject,
                page.math(y),
                page.inline(page.noted(law.jacobian(y))),
                page.math(y),
            )
            density = page.math(page.readable(self.by_rule["change of variable"].form))
            self._chain([self._line(lead, name, density, "change of variable")])
        if "join cases" in self.waiting:
            joined, cases = self.by_rule["join cases"].form, []
            for label in (sp.S.One, sp.S.NegativeOne):
                event = page.math(y) + ts.EQUALS + page.math(label) + self.notation.conditions
                forms = (formula.xreplace({y: label}) for formula in (assumptions.likelihood.density, joined))
                shown = dict.fromkeys(page.math(page.readable(form)) for form in forms)
                cases.append(equation(self.notation.probability + ts.bracketed(event), ts.joined(ts.EQUALS, shown)))
            self.blocks += [say("The two labels have the probabilities"), display(cases)]
            lead = say("They differ only in a sign, which is that of {}, so one formula serves both:", page.math(y))
            self._chain([self._line(lead, name, page.math(page.readable(joined)), "join cases")])

    def _joint(self) -> Math:
        return self.page.joint(self.derivation.terms)

    def _likelihood(self) -> None:
        page, data = self.page, self.derivation.data
        observed = self.derivation.observed
        kind = "probabilities" if data.factor.law.support.discrete else "densities"
        independent = f"The rows are independent, so the likelihood is the product of their {kind}"
        if len(observed) > 1:
            independent = (
                "A row's joint distribution is the product of its factors, and the rows are independent, so the"
            )
            independent += " likelihood is the product of them all"
        elif len(data.factor.plates) > 1:
            independent = independent.replace("The rows", "The rows and their elements")
        if data.index is None:
            lead = say(
                "Read as a function of {}, the probability of the observed {} is the likelihood:",
                page.unknowns_in_words(),
                page.math(data.factor.variable),
            )
            self._chain([self._line(lead, self.likelihood, page.joint([data], True), "independence")])
        elif self.maximising or not self.derivation.penalties:
            right = page.joint(observed)
            if self.maximising and all(term.factor.law.normalized for term in observed):
                inserted = page.joint(observed, inserted=True)
                right += ts.EQUALS + inserted if inserted.width < page.printer.room else Math()
            self._chain([self._line(say(f"{independent}:"), self.likelihood, right, "independence")])
        if self.derivation.penalties:
            lead = say(
                "By Bayes' rule, the posterior given the data {} is likelihood times prior over the evidence {}"
                + (f". {independent}." if "independence" in self.waiting else ":"),
                self.notation.own("D").math(),
                page.math(EVIDENCE),
            )
            posterior = page.math(1 / EVIDENCE) + ts.SPACED.reading(ts.DOT) + self._joint()
            self._chain([self._line(lead, self.notation.posterior, posterior, "independence", "bayes rule")])

    def _argmin(self, terms: list[Signed] | Math) -> Math:
        unknowns = self.notation.unknowns
        tex = rf"\mathop{{\mathrm{{arg\,min}}}}\limits_{{{unknowns.tex}}} \; "
        operator = atom(tex, f"argmin[{unknowns.text}] ", max(3.6, ts.SCRIPT * unknowns.width) + 0.6)
        body = terms if isinstance(terms, Math) else ts.signed_sum(terms)
        return operator + ts.gap("", "", 0, 3) + body

    def _negative_log(self) -> list[Row]:
        page, terms, estimates = self.page, self.derivation.terms, self.page.estimates()
        logs = [part for term in terms for part in page.terms(-total(sp.log(term.symbol), term.index))]
        if self.derivation.penalties:
            lead = say(
                "The evidence does not depend on {}, and the logarithm is increasing, so", page.unknowns_in_words()
            )
            start = ts.NEGATIVE + _LOG + ts.bracketed(self._joint(), "[]")
        else:
            lead = say(
                "The logarithm is increasing, so the likelihood is greatest where its negative logarithm is least:"
            )
            start = ts.NEGATIVE + _LOG + self.likelihood
        rows = [self._line(lead, estimates, self._argmin(start), "negative log")]
        if "product to sum" in self.waiting:
            lead = say("The logarithm of a product is the sum of the logarithms:")
            rows.append(self._line(lead, Math(), self._argmin(logs), "product to sum"))
        return [*rows, self._line(self._insertion(), Math(), self._expanded(), "insert densities", "expand logs")]

    def _expanded(self) -> Math:
        page, terms = self.page, (term for term in self.derivation.terms if term.nll != 0)
        return self._argmin([part for term in terms for part in page.terms(total(page.readable(term.nll), term.index))])

    def _sum_of_losses(self) -> Row:
        """With no likelihood, the objective is a definition."""
        lead = "We minimise the sum of the rows' losses"
        lead += ", and the negative logarithm of the prior:" if self.derivation.penalties else ":"
        rules = [rule for rule in self.waiting if rule not in ("drop constants", "rescale", "name lambda")]
        return self._line(say(lead), self.page.estimates(), self._expanded(), *rules)

    def _tidying(self) -> list[Row]:
        page, terms, rows = self.page, self.derivation.terms, []
        last = not {"rescale", "name lambda"} & self.waiting.keys()
        if "drop constants" in self.waiting:
            kept = [part for term in terms for part in page.term(term, term.weight, norms=last)]
            rows.append(self._line(self._dropping(), Math(), self._argmin(kept), "drop constants"))
        if not last:
            factor = self.by_rule["rescale"].factor if "rescale" in self.waiting else None
            clauses = []
            if factor is not None:
                positive = page.inline(factor) + (Math() if factor.is_number else ts.relation(">") + ts.ZERO)
                clauses.append(say("Multiply by {}, which leaves the minimiser where it is", positive))
            lead = say("{}:", in_words([*clauses, *self._naming(first=not clauses)], ", and "))
            rows.append(self._line(lead, Math(), self._argmin(page.objective()), "rescale", "name lambda"))
        return rows

    def _familiar(self, density: sp.Expr) -> sp.Expr:
        return with_products(density.xreplace(self.notation.formulas))

    def _insertion(self) -> Paragraph:
        """Which laws of logarithms the densities call on."""
        terms = self.derivation.terms
        factors = [
            factor
            for term in terms
            for case in _cases(self._familiar(term.density))
            for factor in sp.Mul.make_args(case)
        ]
        exponentials = sum(isinstance(factor, sp.exp) for factor in factors)
        effects = [
            ("cancels each exponential" if exponentials > 1 else "cancels the exponential", exponentials),
            ("brings down the exponents", any(factor.is_Pow and not factor.exp.is_number for factor in factors)),
        ]
        said = [say(effect) for effect, applies in effects if applies]
        discrete = self.derivation.data.factor.law.support.discrete
        noun = "the probability" if discrete else "the density"
        if len(terms) > 1:
            noun = "the densities"
        if not all(term.factor.law.normalized for term in terms):
            noun += ", without the constant factor that is left out"
        if any(isinstance(term.density, sp.Piecewise) for term in terms):
            return say(f"Insert {noun}, and take the logarithm of each case:")
        if any(term.density.has(fn.sigmoid) and not term.nll.has(fn.sigmoid) for term in terms):
            t = self.notation.dummy()
            sides = (-sp.log(fn.sigmoid(t)), sp.log(1 + sp.exp(-t)))
            return say(f"Insert {noun}, and use {{}}:", ts.joined(ts.EQUALS, map(self.page.inline, sides)))
        if said:
            return say(f"Insert {noun}; the logarithm {{}}:", in_words(said))
        return say(
            f"Insert {noun}, and expand the logarithm:" if any(term.nll.is_Add for term in terms) else f"Insert {noun}:"
        )

    def _dropping(self) -> Paragraph:
        page, terms = self.page, self.derivation.terms
        if not any(term.dropped.has(sp.Piecewise) for term in terms):
            with page.on_the_line():
                dropped = ts.signed_sum(part for term in terms for part in page.constant(term))
            if dropped.width < 1.6 * SHORT_INLINE:
                return say("Drop {}, which does not depend on {}:", dropped, self._any_unknown())
        return say("Drop the terms that do not depend on {}:", self._any_unknown())

    def _any_unknown(self) -> Paragraph:
        return in_words((self.notation.name(symbol).math() for symbol in self.notation.unknown_symbols), " or ")

    def _naming(self, first: bool) -> list[Paragraph]:
        inline = self.page.inline
        names = [inline(lam) + ts.EQUALS + inline(value) for lam, value in self.derivation.lambdas.items()]
        return [say("Write {}" if first else "write {}", in_words(names))] if names else []

    def _maximise(self) -> list[Row]:
        page, data, scale = self.page, self.derivation.data, SCALES[self.derivation.scale]
        name = ts.called(self.notation.own("ell").math(), self.notation.unknowns)
        logs = []
        for term in self.derivation.observed:
            density = term.symbol if term.density.has(sp.Piecewise) else page.density(term.density)
            logs += page.terms(total(sp.log(page.noted(density), evaluate=False), term.index))
        inserted = ts.signed_sum(logs)
        lead = say("The logarithm is increasing, so we may work with the log-likelihood instead")
        lead = say("{}:" if data.index is None else "{}, which turns the product into a sum:", lead)
        right = _LOG + self.likelihood + ts.EQUALS + inserted
        if not data.factor.law.normalized:
            lead += say("(Here and below, the factor that the density leaves out is ignored.)")
        rows = [self._line(lead, name, right, "negative log", "product to sum", "insert densities")]
        # The scale stands apart, so that J can be read off: -(1/σ²)·½Σ(...)².
        weight = data.weight / scale
        kept = page.term(data, -data.weight)
        if scale != 1 and weight != 1 and len(scaled := page.term(data, scale)) == 1:
            kept = [(not scaled[0][0], page.printer.factor(weight) + ts.DOT + scaled[0][1])]
        others = [term for term in self.derivation.observed if term is not data]
        kept += [part for term in others for part in page.term(term, -term.weight)]
        constants = [part for term in self.derivation.observed for part in page.constant(term, -1)]
        if constants or "expand logs" in self.waiting:
            lead = say("Expand the logarithm, and set apart what does not depend on {}:", self._any_unknown())
            lead = lead if constants else say("Expand the logarithm:")
            rows.append(self._line(lead, Math(), ts.signed_sum(constants + kept), *self._shared("expand logs")))
        for term in self.derivation.penalties:
            prior = page.math(total(sp.log(term.symbol), term.index))
            right = ts.signed_sum(page.constant(term, -1) + page.term(term, -term.weight))
            lead = say("In the same way, the prior on {} gives", self.notation.name(term.factor.variable).math())
            rows.append(self._line(lead, prior, right, *self._shared("expand logs")))
        flip = say(
            "multiplying by {} turns the maximum into a minimum",
            page.inline(-1 / weight) + (Math() if weight.is_number else ts.relation("<") + ts.ZERO),
        )
        dropping = any(term.dropped != 0 for term in self.derivation.terms)
        lead = (
            say("The terms without {} do not move the maximum, and {}.", self._any_unknown(), flip)
            if dropping
            else say("Now {}.", flip)
        )
        if self.derivation.penalties:
            lead = say("The log-posterior is the sum of these, less {}.", _LOG + page.math(EVIDENCE)) + lead
            lead += say("{}:", *self._naming(first=True)) if self.derivation.lambdas else say("Hence")
        else:
            lead += say("Hence maximising {} is the same as minimising", name)
        return [
            *rows,
            self._line(lead, page.objective_name, page.objective(), "drop constants", "rescale", "name lambda"),
        ]

    def _shared(self, rule: str) -> list[str]:
        """A step that several lines rest on."""
        if rule in self.by_rule:
            self.waiting[rule] = self.by_rule[rule]
        return [rule]


def _cases(density: sp.Expr) -> list[sp.Expr]:
    return [value for value, _ in density.args] if isinstance(density, sp.Piecewise) else [density]
