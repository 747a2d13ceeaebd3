"""Documents as LaTeX and as Markdown, through the templates."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate

from jinja2 import Environment, PackageLoader, StrictUndefined

from whyloss.codegen.documents.formats.line_breaks import Display, Line, laid_out
from whyloss.codegen.documents.formats.slides import frames
from whyloss.codegen.documents.options import Options
from whyloss.codegen.documents.typesetting.blocks import Code, Document, Inline, Paragraph, StepNumber, Table
from whyloss.codegen.documents.typesetting.escaping import markdown_text, tex_text
from whyloss.codegen.documents.typesetting.typeset import Math, break_lines

_INLINE_RUN = 9.0  # em; TeX may break a line between runs of an inline formula
_CELL_PADDING, _CHARACTER = 1.1, 0.56  # em


@cache
def environment() -> Environment:
    """TeX is full of braces and per cent signs, so the templates use << >> and <% %>."""
    found = Environment(
        "<%", "%>", "<<", ">>", "<#", "#>",
        loader=PackageLoader("whyloss.templates", "documents"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )  # fmt: skip
    found.filters |= {"kind": lambda block: type(block).__name__, "tex": tex_text, "md": markdown_text}
    return found


def _joined(paragraph: Paragraph | str, show: Callable[[Inline], str]) -> str:
    return "".join(map(show, [paragraph] if isinstance(paragraph, str) else paragraph.parts))


def _tex_inline(part: Inline, label: str | None) -> str:
    if isinstance(part, Math):
        runs = break_lines(part.tex_pieces, _INLINE_RUN, 0, openings=False)
        return "$" + r" \allowbreak ".join(source for source, _ in runs) + "$"
    if isinstance(part, StepNumber):
        return rf"\eqref{{{label}:{part.number}}}" if label else f"({part.number})"
    return rf"\texttt{{{tex_text(part.text)}}}" if isinstance(part, Code) else tex_text(part)


def is_numeric(table: Table, column: int) -> bool:
    return any(cells := [str(row[column]) for row in table.rows]) and all(
        re.fullmatch(r"[-−+<]? ?(\d[\d,]*\.?\d*|\.\d+|inf|nan)(e[-+]?\d+)?%?|\W?", cell) for cell in cells
    )


def _tex_columns(table: Table, width: float) -> list[str]:
    """Natural widths, but for the widest columns, which wrap if the table would not fit."""
    sizes = [
        _CHARACTER * max(len(str(cell)) for cell in cells) for cells in zip(table.header, *table.rows, strict=True)
    ]
    room = width - _CELL_PADDING * len(sizes)
    ordered = sorted(sizes)
    shares = ((room - used) / (len(sizes) - at) for at, used in enumerate([0.0, *accumulate(ordered)][:-1]))
    limit = next((share for share, size in zip(shares, ordered, strict=True) if size > share), room)
    return [f"p{{{limit:.1f}em}}" if size > limit else "lr"[is_numeric(table, at)] for at, size in enumerate(sizes)]


def latex(documents: Sequence[Document], options: Options, contents: bool = False) -> str:
    def paragraph(text: Paragraph | str, document: Document) -> str:
        return _joined(text, partial(_tex_inline, label=document.label if options.fragment else None))

    whole = "slides" if options.slides else "article"
    template = environment().get_template("fragment.tex.j2" if options.fragment else f"{whole}.tex.j2")
    blocks = [block for document in documents for section in document.sections for block in section.blocks]
    return template.render(
        documents=documents,
        contents=contents,
        options=options,
        kinds={type(block).__name__ for block in blocks},
        paragraph=paragraph,
        frames=partial(frames, width=options.line_width),
        laid_out=partial(laid_out, width=options.line_width, labelled=options.fragment),
        columns=partial(_tex_columns, width=options.line_width),
    )


def markdown_math(source: str) -> str:
    """On one line and without < and >, which Markdown would read before the mathematics is."""
    return " ".join(source.replace("<", r"\lt ").replace(">", r"\gt ").split())


def _by_lead(display: Display) -> list[list[Line]]:
    """Markdown has no text between aligned lines, so each sentence starts a new formula."""
    groups: list[list[Line]] = []
    for line in display.lines:
        if line.lead or not groups:
            groups.append([])
        groups[-1].append(line)
    return groups


def _markdown_formula(lines: list[Line], aligned: bool) -> str:
    sources = [line.source + (rf" \qquad ({line.number})" if line.number else "") for line in lines]
    sources[0] = f"{lines[0].left} {sources[0]}"
    body = r" \\ ".join(sources)
    return markdown_math(rf"\begin{{aligned}} {body} \end{{aligned}}" if aligned else body)


def markdown(documents: Sequence[Document], options: Options, contents: bool = False, jupyter: bool = False) -> str:
    return markdown_page("document.md.j2", options, jupyter, documents=documents, contents=contents)


def markdown_page(template: str, options: Options, jupyter: bool = False, **content: object) -> str:
    """GitHub keeps mathematics safe from Markdown only in $`...`$ and ```math; Jupyter knows only $ and $$."""

    def inline(part: Inline) -> str:
        if isinstance(part, Math):
            return f"${markdown_math(part.tex)}$" if jupyter else f"$`{markdown_math(part.tex)}`$"
        if isinstance(part, Code):
            fence = "`" * (1 + max(map(len, re.findall("`+", part.text)), default=0))
            return f"{fence} {part.text} {fence}" if len(fence) > 1 else f"`{part.text}`"
        return f"({part.number})" if isinstance(part, StepNumber) else markdown_text(part)

    return (
        environment()
        .get_template(template)
        .render(
            content,
            options=options,
            fences=("$$", "$$") if jupyter else ("```math", "```"),
            paragraph=partial(_joined, show=inline),
            laid_out=partial(laid_out, width=options.line_width),
            by_lead=_by_lead,
            formula=_markdown_formula,
            is_numeric=is_numeric,
        )
    )
