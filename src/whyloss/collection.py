"""Several models in one document."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from whyloss.derive.base.errors import WhylossError
from whyloss.documents import Documents, Writing
from whyloss.model import Model

if TYPE_CHECKING:
    from whyloss.codegen.documents.options import Options
    from whyloss.codegen.documents.typesetting.blocks import Document


class Collection(Writing):
    """Several models in one document, with a table of contents. A model may be given by its name or its file."""

    _has_contents = True

    def __init__(self, *models: Documents | str | os.PathLike[str] | Iterable[Documents | str]) -> None:
        groups = ([item] if isinstance(item, (Documents, str, os.PathLike)) else item for item in models)
        self.models: Sequence[Documents] = [
            item if isinstance(item, Documents) else Model.load(item) for group in groups for item in group
        ]
        if not self.models:
            raise WhylossError('A collection needs at least one model, as in Collection("ridge", "lasso").')

    def documents(self, options: Options) -> list[Document]:
        from whyloss.codegen.documents.typesetting.letters import refuse_unknown_symbols, symbol_keys

        keys = [symbol_keys(model.derivation.assumptions) for model in self.models]
        refuse_unknown_symbols(options.symbols, [key for own in keys for key in own])
        documents: list[Document] = []
        for number, (model, own) in enumerate(zip(self.models, keys, strict=True), 1):
            symbols = {key: tex for key, tex in options.symbols.items() if key in own}
            appended = options.appended if number == len(self.models) else ()
            (document,) = model.documents(replace(options, symbols=symbols, title=None, appended=appended))
            repeated = any(other.label == document.label for other in documents)
            documents.append(replace(document, label=f"{document.label}-{number}") if repeated else document)
        return documents
