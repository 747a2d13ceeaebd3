"""The closing note, on how each claim of the document was established."""

from itertools import groupby

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting.blocks import Code, Paragraph, StepNumber, in_words, say
from whyloss.derive.steps.step_checks import DIGITS


def checks_note(page: Page) -> Paragraph:
    wordings = {"assumed": "{} assumed", "symbolic": "{} proved symbolically"}
    clauses = [say(wording, steps) for method, wording in wordings.items() if (steps := _steps(page, method))]
    if subjects := list(filter(None, [_steps(page, "numeric"), *map(say, dict.fromkeys(page.checked))])):
        clauses.append(say(f"{{}} checked numerically at {DIGITS} digits", in_words(subjects)))
    return say("Checks: {}.", say("; ".join(["{}"] * len(clauses)), *clauses)) + _unreached(page) + page.remarks


def _steps(page: Page, method: str) -> Paragraph:
    """The steps that were established by one method: their numbers if they are shown, and otherwise how many."""
    if not page.line_methods:
        count = sum(step.check.method == method for step in page.derivation.steps)
        whose = "the complete-data model's" if page.assumptions.latent else "the derivation's"
        return say(f"{count} of {whose} {len(page.derivation.steps)} steps") if count else Paragraph()
    numbers = [number for number, own in enumerate(page.line_methods, 1) if own == method]
    if not numbers:
        return Paragraph()
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    spans = (say("{}–{}", StepNumber(run[0]), StepNumber(run[-1])) if run[1:] else StepNumber(run[0]) for run in runs)
    return say("steps {}" if numbers[1:] else "step {}", in_words(spans))


def _unreached(page: Page) -> Paragraph:
    cases = dict.fromkeys(case for step in page.derivation.steps for case in step.check.unreached)
    return say("No test point was found where {}.", in_words(map(Code, cases), " or ")) if cases else Paragraph()
