"""The choices that a reader has about a document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from whyloss.codegen.documents.typesetting.blocks import Section
from whyloss.derive.base.errors import WhylossError, did_you_mean

PAGE_WIDTH, FRAGMENT_WIDTH = 42.9, 32.5  # in em: our own page, and the narrowest of LaTeX's standard articles
INDEX_STYLES, GOALS = ("subscript", "superscript"), ("minimise", "maximise")


@dataclass(frozen=True)
class Options:
    symbols: Mapping[str, str] = field(default_factory=dict)
    index: str = "subscript"
    goal: str = "minimise"
    title: str | None = None
    fragment: bool = False
    prefix: str | None = None
    width: float | None = None
    figure: str | None = None
    sections: Sequence[Section] = ()

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "Options":
        known = [option.name for option in fields(cls)]
        for key in given:
            if key not in known:
                raise WhylossError(
                    f"A document has no option {key}.{did_you_mean(key, known)} It has: {', '.join(known)}."
                )
        chosen = {key: value for key, value in given.items() if value is not None}
        chosen["goal"] = str(chosen.get("goal", GOALS[0])).replace("ize", "ise")
        options = cls(**chosen)
        for key, allowed in (("index", INDEX_STYLES), ("goal", GOALS)):
            if getattr(options, key) not in allowed:
                raise WhylossError(f"{key} must be {' or '.join(allowed)}; got {given[key]!r}.")
        if not isinstance(options.symbols, Mapping):
            raise WhylossError(r'symbols maps names to LaTeX, such as symbols={"w": r"\theta"}.')
        if not (isinstance(options.line_width, (int, float)) and 24 <= options.line_width <= 200):
            raise WhylossError(f"width is the width of a line in em, from 24 to 200; got {options.width!r}.")
        if not isinstance(options.figure, (str, type(None))):
            raise WhylossError("figure is the name of an image file here. save(path, figure=True) also draws it.")
        return options

    @property
    def line_width(self) -> float:
        return (FRAGMENT_WIDTH if self.fragment else PAGE_WIDTH) if self.width is None else self.width
