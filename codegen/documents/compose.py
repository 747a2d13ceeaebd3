"""From a derivation to a document."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from whyloss.codegen.documents.options import Options
from whyloss.codegen.documents.sections.chain_rule import ChainRule
from whyloss.codegen.documents.sections.class_calculus import class_section
from whyloss.codegen.documents.sections.headline import Headline
from whyloss.codegen.documents.sections.normal_equations import LeastSquares
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.premises import assumptions_section
from whyloss.codegen.documents.sections.scalar_calculus import Scalars
from whyloss.codegen.documents.sections.scikit_learn import scikit_learn_section
from whyloss.codegen.documents.sections.steps import Steps
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Code,
    Document,
    Figure,
    Paragraph,
    Section,
    StepNumber,
    in_words,
    say,
)
from whyloss.derive.analysis.closed_form import NormalEquations, closed_form
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.steps.step_checks import DIGITS


def compose(derivation: Derivation, name: str | None, options: Options) -> Document:
    page = Page(derivation, options)
    headline, steps = Headline(page), Steps(page)
    opening = headline.blocks()
    if options.figure:
        caption = "Left: the density of the response. Right: a row's loss."
        opening.append(
            Figure(options.figure, caption + " Below: each prior and its penalty." * bool(derivation.penalties))
        )
    sections = [Section("", opening), assumptions_section(page), steps.section(), *_calculus(page)]
    sections += filter(None, [scikit_learn_section(page)])
    # A name that is more than a file's name is meant as the title.
    titled = name is not None and not re.fullmatch(r"[\w.-]+", name)
    title = options.title or (name if name and titled else headline.title())
    checks = _checks(steps.methods, page.checked) + _unreached(derivation) + page.remarks
    if name and name != title:
        checks += say("Model: {}.", Code(name))
    tidy = tuple(replace(section, blocks=_merged(section.blocks)) for section in sections)
    return Document(title, _label(options.prefix or name, derivation), tidy, checks)


def _calculus(page: Page) -> list[Section]:
    page.checked.append("the derivatives of each term")
    if page.scalars_only:
        return Scalars(page).sections()
    if "class_weights" in page.notation.kinds.values():
        return [class_section(page)]
    alone = closed_form(replace(page.derivation, penalties=()))
    return [(LeastSquares(page, alone.data) if isinstance(alone, NormalEquations) else ChainRule(page)).section()]


def _label(name: str | None, derivation: Derivation) -> str:
    digest = hashlib.sha256(repr((derivation.assumptions.statements, derivation.scale)).encode()).hexdigest()
    return re.sub(r"[^A-Za-z0-9:]+", "-", name or "").strip("-") or f"model-{digest[:6]}"


def _merged(blocks: Iterable[Block]) -> list[Block]:
    """Neighbouring sentences as one paragraph, and none that is empty."""
    merged: list[Block] = []
    for block in filter(None, blocks):
        if merged and isinstance(before := merged[-1], Paragraph) and isinstance(block, Paragraph):
            merged[-1] = before + block
        else:
            merged.append(block)
    return merged


def _steps_in_words(numbers: list[int]) -> Paragraph:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    spans = (say("{}–{}", StepNumber(run[0]), StepNumber(run[-1])) if run[1:] else StepNumber(run[0]) for run in runs)
    return say("steps {}" if numbers[1:] else "step {}", in_words(spans))


def _unreached(derivation: Derivation) -> Paragraph:
    cases = dict.fromkeys(case for step in derivation.steps for case in step.check.unreached)
    return say("No test point was found where {}.", in_words(map(Code, cases), " or ")) if cases else Paragraph()


def _checks(methods: list[str], also_checked: list[str]) -> Paragraph:
    def lines(method: str) -> list[int]:
        return [number for number, own in enumerate(methods, 1) if own == method]

    wordings = {"assumed": "{} assumed", "symbolic": "{} proved symbolically"}
    clauses = [say(wording, _steps_in_words(lines(method))) for method, wording in wordings.items() if lines(method)]
    numeric = lines("numeric")
    subjects: list[Paragraph | str] = [*([_steps_in_words(numeric)] if numeric else []), *also_checked]
    clauses.append(say(f"{{}} checked numerically at {DIGITS} digits", in_words(subjects)))
    return say("Checks: {}.", say("; ".join(["{}"] * len(clauses)), *clauses))
