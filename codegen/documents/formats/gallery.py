"""The gallery page: each named model's assumptions beside its objective."""

from collections.abc import Mapping

from whyloss.codegen.documents.formats.markup import markdown_page
from whyloss.codegen.documents.options import Options
from whyloss.codegen.documents.typesetting.blocks import Document, Equations, Paragraph


def gallery(documents: Mapping[str, Document], statements: Mapping[str, tuple[str, ...]]) -> str:
    """Each entry shows its document's opening, which holds the objective and λ."""
    openings: dict[str, list[Paragraph | Equations]] = {
        name: [block for block in document.sections[0].blocks if isinstance(block, (Paragraph, Equations))]
        for name, document in documents.items()
    }
    return markdown_page("gallery.md.j2", Options(), documents=documents, openings=openings, statements=statements)
