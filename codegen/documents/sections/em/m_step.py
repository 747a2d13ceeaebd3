"""The M step: the closed forms of complete data, with each total replaced by its expectation."""

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.sections.solution.section import Writer
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, equation, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.results import Scope, Solution


def weighted_objective(page: Page) -> list[Block]:
    """J, with its sums weighted by what the E step gave."""
    formulas, derivation, terms = Formulas(page, ()), page.derivation, []
    for term in (term for term in derivation.observed if term.body != 0):
        with formulas.within(Scope(term.factor.plates)):
            body = page.noted(term.body.xreplace(term.factor.forms))
            terms += page.terms(term.coefficient * formulas.written(SumOver(body, ROWS)))
    terms += [part for term in derivation.penalties for part in page.term(term, term.coefficient, norms=True)]
    lambdas = [equation(page.math(lam), page.math(value)) for lam, value in derivation.lambdas.items()]
    return page.explained([equation(page.objective_name, ts.signed_sum(terms)), *lambdas])


def m_step(page: Page, solution: Solution, objective: Math | None = None) -> list[Block]:
    """`objective` names what is minimised, if J already means something else."""
    writer, blocks = Writer(page, solution), list[Block]()
    writer.formulas.objective = objective or writer.formulas.objective
    if solution.found:
        blocks += [*writer.arguments(), *writer.results("update")]
        if solution.checked:
            page.checked.append("the closed forms behind the updates")
    if solution.unsolved:
        names = in_words(page.notation.name(name).math() for name in solution.unsolved)
        words = "For {} there is no formula here. Any step that lowers {}, such as a damped Newton step, will serve."
        blocks.append(say(words, names, writer.formulas.objective))
    return blocks


def closing(page: Page) -> Paragraph:
    aim = "log-posterior" if page.derivation.penalties else "log-likelihood"
    return say(
        f"The bound touched the {aim} before the M step, and that step can only raise the bound. So alternating the "
        f"two steps never lowers the {aim}. It may stop at a local maximum, so try several starts."
    )
