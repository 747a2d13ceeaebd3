"""The document methods of Model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whyloss.codegen.output_files import write_files
from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.steps.derivation import Derivation

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Console, ConsoleOptions, RenderResult

    from whyloss.codegen.documents.options import Options
    from whyloss.codegen.documents.typesetting.blocks import Document

Files = dict[Path, str | bytes]
SUFFIXES = (".tex", ".pdf", ".md")
STYLES = {"title": "bold", "heading": "bold", "result": "bold green", "formula": "cyan", "note": "dim"}


class Writing:
    """The formats of a document. Every method takes the options that docs/documents.md lists:

    `symbols` (LaTeX for any name), `index` ("subscript" or "superscript"), `goal` ("minimise" or "maximise"),
    `halves`, `title`, `headings`, `prefix` (of a fragment's labels), `width` (of a line, in em) and
    `sections` (the parts to show).
    """

    _has_contents = False

    def documents(self, options: Options) -> list[Document]:
        """The content, before it has a format."""
        raise NotImplementedError

    def figure(self, constants: Mapping[str, float] | None = None) -> Figure:
        raise WhylossError("A figure shows one model. Leave it out, or write each model's document by itself.")

    def _composed(self, options: Mapping[str, Any]) -> tuple[list[Document], Options]:
        from whyloss.codegen.documents.options import Options

        chosen = Options.read(options)
        return self.documents(chosen), chosen

    def latex(self, fragment: bool = False, symbols: Mapping[str, str] | None = None, **options: Any) -> str:
        r"""A LaTeX article; or a `fragment` for \input, which needs only amsmath and amssymb."""
        from whyloss.codegen.documents.formats.markup import latex

        return latex(*self._composed({"fragment": fragment, "symbols": symbols, **options}), self._has_contents)

    def slides(self, **options: Any) -> str:
        """A beamer deck."""
        return self.latex(slides=True, **options)

    def markdown(self, jupyter: bool = False, **options: Any) -> str:
        """Markdown that renders on GitHub; with `jupyter`, in plain $ and $$ for notebooks and most other tools."""
        from whyloss.codegen.documents.formats.markup import markdown

        return markdown(*self._composed(options), self._has_contents, jupyter)

    def styled_lines(self, columns: int = 100, **options: Any) -> list[tuple[str, str]]:
        """The lines of `text`, each with its style for rich."""
        from whyloss.codegen.documents.formats.terminal import lines

        documents, chosen = self._composed(options)
        shown = [[*lines(document, max(columns, 40), chosen.headings), ("", "text")] for document in documents]
        return [(line, STYLES.get(role, "")) for document in shown for line, role in document][:-1]

    def text(self, columns: int = 100, **options: Any) -> str:
        """The derivation as Unicode text, for a terminal."""
        return "\n".join(line for line, _ in self.styled_lines(columns, **options))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from rich.text import Text

        return [Text(line, style) for line, style in self.styled_lines(min(options.max_width, 120))]

    def _repr_markdown_(self) -> str:
        return self.markdown(jupyter=True)

    def document_files(
        self,
        path: str | os.PathLike[str],
        figure: bool = False,
        images: Mapping[str, bytes] | None = None,
        **options: Any,
    ) -> tuple[Files, str]:
        """What `save` would write, and a notice for the user if a PDF had to give way to its .tex file.

        `images` are the files, by name, that appended sections show.
        """
        from whyloss.codegen.documents.formats import pdf

        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in SUFFIXES:
            raise WhylossError(f"Cannot tell the format of {path}. End its name with {', '.join(SUFFIXES)}.")
        if suffix != ".tex" and options.get("fragment"):
            raise WhylossError(f"A fragment is for \\input, so it cannot be a {suffix} file. Write it as .tex.")
        if suffix == ".md" and options.get("slides"):
            raise WhylossError(
                "Slides are written with beamer, so they cannot be a .md file. Write them as .tex or .pdf."
            )
        images = dict(images or {})
        if figure:
            from whyloss.codegen.documents.figure import image, image_name

            options["figure"] = name = image_name(path, "figure")
            images[name] = image(self.figure(), name.rpartition(".")[2])
        source = self.markdown(**options) if suffix == ".md" else self.latex(**options)
        if suffix == ".pdf" and (engine := pdf.find_engine()):
            return {path: pdf.typeset(source, engine, images)[0]}, ""
        files: Files = {path.with_suffix(".tex") if suffix == ".pdf" else path: source}
        return files | {path.with_name(name): content for name, content in images.items()}, (
            pdf.HOW_TO_GET_TEX if suffix == ".pdf" else ""
        )

    def save(self, path: str | os.PathLike[str], force: bool = False, **options: Any) -> list[Path]:
        """Write the document as .tex, .pdf or .md, by the suffix.

        `figure=True` adds the figure, and `slides=True` makes it a beamer deck.
        """
        files, notice = self.document_files(path, **options)
        write_files(files, force)
        if notice:
            warnings.warn(notice, stacklevel=2)
        return list(files)


class Documents(Writing):
    name: str | None
    _last_document: tuple[object, Document] | None = None

    @property
    def derivation(self) -> Derivation:
        raise NotImplementedError

    def documents(self, options: Options) -> list[Document]:
        from whyloss.codegen.documents.compose import compose

        # The terminal and each file show the same document, so the last one is kept.
        key = repr(
            (
                self.name,
                replace(options, fragment=False, slides=False, headings=True, width=options.line_width, appended=()),
            )
        )
        if self._last_document is None or self._last_document[0] != key:
            composed = bounded(lambda: compose(self.derivation, self.name, options), "Typesetting this model")
            self._last_document = key, composed
        document = self._last_document[1]
        return [replace(document, sections=(*document.sections, *options.appended))]

    def figure(self, constants: Mapping[str, float] | None = None) -> Figure:
        """A matplotlib figure: the density beside its loss, and each prior beside its penalty."""
        from whyloss.codegen.documents.figure import draw

        return draw(self.derivation, constants or {})
