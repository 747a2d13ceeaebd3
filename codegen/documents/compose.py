"""From a derivation to a document."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from whyloss.codegen.documents.options import SECTIONS, Options
from whyloss.codegen.documents.sections.chain_rule import ChainRule, has_matrix_forms
from whyloss.codegen.documents.sections.checks import checks_note
from whyloss.codegen.documents.sections.em.classes import class_sections
from whyloss.codegen.documents.sections.em.section import solving_sections
from whyloss.codegen.documents.sections.gradients import gradient_sections
from whyloss.codegen.documents.sections.least_squares import least_squares_section
from whyloss.codegen.documents.sections.marginal.section import marginal_sections
from whyloss.codegen.documents.sections.opening.headline import result_sections
from whyloss.codegen.documents.sections.opening.premises import assumptions_sections
from whyloss.codegen.documents.sections.opening.steps import derivation_sections
from whyloss.codegen.documents.sections.opening.titles import Titles
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.posterior.section import posterior_sections
from whyloss.codegen.documents.sections.scalar_calculus import Scalars
from whyloss.codegen.documents.sections.scikit_learn import scikit_learn_sections
from whyloss.codegen.documents.sections.theory.properties import properties_sections
from whyloss.codegen.documents.sections.theory.updates import updates_sections
from whyloss.codegen.documents.typesetting.blocks import Block, Code, Document, Equations, Paragraph, Section, say
from whyloss.derive.base.errors import WhylossError, listed
from whyloss.derive.steps.derivation import Derivation


def _derivatives_sections(page: Page) -> list[Section]:
    has_score = page.scalars_only and page.assumptions.likelihood.law.is_likelihood
    if not (has_score or (has_matrix_forms(page) and not page.scalars_only)):
        return gradient_sections(page)
    page.checked.append("the derivatives of each term")
    if page.scalars_only:
        return [Scalars(page).section()]
    return [least_squares_section(page) or ChainRule(page).section()]


# A builder gives no section where its part does not apply to the model. They run in the order of SECTIONS.
BUILDERS: dict[str, Callable[[Page], list[Section]]] = {
    "result": result_sections,
    "assumptions": assumptions_sections,
    "derivation": derivation_sections,
    "derivatives": _derivatives_sections,
    "solution": solving_sections,
    "posterior": posterior_sections,
    "properties": properties_sections,
    "updates": updates_sections,
    "scikit-learn": scikit_learn_sections,
}
# With latent variables J is that of the complete data, of which the other builders would say what is not so.
LATENT_BUILDERS: dict[str, Callable[[Page], list[Section]]] = {
    "result": result_sections,
    "assumptions": assumptions_sections,
    "derivation": lambda page: [*class_sections(page), *marginal_sections(page)],
    "solution": solving_sections,
}


def compose(derivation: Derivation, name: str | None, options: Options) -> Document:
    page = Page(derivation, options)
    table = LATENT_BUILDERS if derivation.assumptions.latent else BUILDERS
    builders = {part: table[part] for part in SECTIONS if part in table and page.shows(part)}
    sections = tuple(section for part, build in builders.items() for section in _finished(page, part, build(page)))
    if not sections and not page.shows("checks"):
        raise WhylossError(f"This model has no {listed(options.sections)} to show. Choose other sections.")
    # A name that is more than a file's name is meant as the title.
    titled = name is not None and not re.fullmatch(r"[\w.-]+", name)
    title = options.title or (name if name and titled else Titles(page).title())
    checks = Paragraph()
    if page.shows("checks"):
        checks = checks_note(page) + (say("Model: {}.", Code(name)) if name and name != title else Paragraph())
    return Document(title, _label(options.prefix or name, derivation), sections, checks)


def _label(name: str | None, derivation: Derivation) -> str:
    digest = hashlib.sha256(repr((derivation.assumptions.statements, derivation.scale)).encode()).hexdigest()
    return re.sub(r"[^A-Za-z0-9:]+", "-", name or "").strip("-") or f"model-{digest[:6]}"


def _finished(page: Page, part: str, sections: list[Section]) -> list[Section]:
    """The sections of one part, with whatever they left undefined, and with the part's name on its first box."""
    if not sections:
        return []
    *first, last = sections
    last = replace(last, blocks=[*last.blocks, *page.defined("Here"), page.glossary()])
    label: str | None = part
    finished = []
    for section in (*first, last):
        blocks = _merged(section.blocks)
        for at, block in enumerate(blocks):
            if isinstance(block, Equations) and block.rows[0].boxed:
                blocks[at], label = replace(block, label=label), None
        finished.append(replace(section, blocks=blocks))
    return finished


def _merged(blocks: Iterable[Block]) -> list[Block]:
    """Neighbouring sentences as one paragraph, and none that is empty."""
    merged: list[Block] = []
    for block in filter(None, blocks):
        if merged and isinstance(before := merged[-1], Paragraph) and isinstance(block, Paragraph):
            merged[-1] = before + block
        else:
            merged.append(block)
    return merged
