"""The part of a document that solves a model: by formulas where it can, and by EM where something is not seen."""

from whyloss.codegen.documents.sections.em.classes import class_m_step
from whyloss.codegen.documents.sections.em.components import component_sections
from whyloss.codegen.documents.sections.em.factors import factor_sections
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.section import solution_sections
from whyloss.codegen.documents.typesetting.blocks import Section


def solving_sections(page: Page) -> list[Section]:
    if page.assumptions.latent:
        return class_m_step(page) or factor_sections(page)
    return solution_sections(page) or component_sections(page)
