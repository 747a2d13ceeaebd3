"""The section on the scikit-learn estimator that has the same minimiser."""

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Code, Row, Section, display, equation, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.equivalents import scikit_learn_equivalent
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.symbolic.tidying import with_indicators


def _typewriter(name: str) -> Math:
    escaped = name.replace("_", r"\_")
    return atom(rf"\mathtt{{{escaped}}}", name, 0.54 * len(name))


def scikit_learn_sections(page: Page) -> list[Section]:
    found = scikit_learn_equivalent(page.derivation, page.recogniser)
    if found is None:
        return []
    unknown = page.assumptions.unknowns[0]
    size = ts.bracketed(page.notation.name(unknown.symbol).math(), "‖‖")
    matrix = len(unknown.plates) > 1
    parts = {
        "data": SumOver(with_indicators(found.loss, page.assumptions.knowledge), ROWS),
        "l1": page.stand_in(ts.scripted(size, atom("1,1" if matrix else "1"))),
        "l2": page.stand_in(ts.scripted(size, ts.word("F") if matrix else atom("2"), atom("2"))),
    }
    # The estimator's parameters may share their names with the user's symbols.
    own = {symbol: page.stand_in(_typewriter(symbol.name), trailing=False) for symbol in found.parameters}
    with page.looking(dict(page.predictors), products=True):
        terms = [
            part for key, weight in found.weights.items() for part in page.terms(weight.xreplace(own) * parts[key])
        ]
    options = "".join(f'{key}="{value}", ' for key, value in found.options.items())
    call = Code(f"{found.estimator}({options}fit_intercept=False)")
    settings = [equation(_typewriter(name), page.math(value)) for name, value in found.settings.items()]
    page.checked.append("the scikit-learn settings")
    blocks: list[Block] = [
        say(("With three or more classes, and up" if matrix else "Up") + " to a constant, {} minimises", call),
        display([Row(Math(), ts.signed_sum(terms))]),
        say("This is a multiple of {}, and so gives the same estimate, when", page.notation.own("J").math()),
        *page.explained(settings),
    ]
    if found.reciprocal_before:
        inverse = _typewriter("C") + ts.EQUALS + page.inline(found.inverse_strength)
        blocks.append(
            say(f"Versions before {found.reciprocal_before} take {{}} in place of {{}}.", inverse, Code("alpha"))
        )
    if "solver" in found.options:
        blocks.append(say("Versions before 1.8 also need {}.", Code('penalty="elasticnet"')))
    return [Section("In scikit-learn", blocks)]
