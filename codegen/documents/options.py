"""The choices that a reader has about a document."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from whyloss.codegen.documents.typesetting.blocks import Section
from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted

PAGE_WIDTH, FRAGMENT_WIDTH = 42.9, 32.5  # in em: our own page, and the narrowest of LaTeX's standard articles
SLIDE_WIDTH = 39.0
INDEX_STYLES, GOALS = ("subscript", "superscript"), ("minimise", "maximise")
SECTIONS = (
    "result", "assumptions", "derivation", "derivatives", "solution", "posterior",
    "properties", "updates", "scikit-learn", "checks",
)  # fmt: skip
_ON_REQUEST = ("properties", "updates")
DEFAULT_SECTIONS = tuple(name for name in SECTIONS if name not in _ON_REQUEST)


@dataclass(frozen=True)
class Options:
    symbols: Mapping[str, str] = field(default_factory=dict)
    index: str = "subscript"
    goal: str = "minimise"
    halves: bool = False
    title: str | None = None
    headings: bool = True
    fragment: bool = False
    slides: bool = False
    prefix: str | None = None
    width: float | None = None
    figure: str | None = None
    sections: tuple[str, ...] = DEFAULT_SECTIONS
    appended: tuple[Section, ...] = ()  # written elsewhere, as the summary of a fit is

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "Options":
        known = [option.name for option in fields(cls) if option.name != "appended"]
        for key in given:
            if key not in known:
                raise WhylossError(
                    f"A document has no option {key}.{did_you_mean(key, known)} It has: {', '.join(known)}."
                )
        chosen = {key: value for key, value in given.items() if value is not None}
        chosen["goal"] = str(chosen.get("goal", GOALS[0])).replace("ize", "ise")
        if "sections" in chosen:
            chosen["sections"], chosen["appended"] = _read_sections(chosen["sections"])
        options = cls(**chosen)
        for key, allowed in (("index", INDEX_STYLES), ("goal", GOALS)):
            if getattr(options, key) not in allowed:
                raise WhylossError(f"{key} must be {' or '.join(allowed)}; got {given[key]!r}.")
        for key in ("halves", "headings"):
            if not isinstance(getattr(options, key), bool):
                raise WhylossError(f"{key} must be True or False; got {given[key]!r}.")
        if options.slides and options.fragment:
            raise WhylossError("Slides are a whole document, so they cannot be a fragment. Leave out one of the two.")
        if not isinstance(options.symbols, Mapping):
            raise WhylossError(r'symbols maps names to LaTeX, such as symbols={"w": r"\theta"}.')
        if not (isinstance(options.line_width, (int, float)) and 24 <= options.line_width <= 200):
            raise WhylossError(f"width is the width of a line in em, from 24 to 200; got {options.width!r}.")
        if not isinstance(options.figure, (str, type(None))):
            raise WhylossError("figure is the name of an image file here. save(path, figure=True) also draws it.")
        if options.figure and "result" not in options.sections:
            raise WhylossError("The figure is part of the section result. Add that to sections, or leave it out.")
        return options

    @property
    def line_width(self) -> float:
        if self.width is not None:
            return self.width
        if self.slides:
            return SLIDE_WIDTH
        return FRAGMENT_WIDTH if self.fragment else PAGE_WIDTH


def _read_sections(given: object) -> tuple[tuple[str, ...], tuple[Section, ...]]:
    """The parts that are named, in the document's order, and any ready-made sections to put after them."""
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    appended = tuple(item for item in items if isinstance(item, Section))
    words = " ".join(str(item) for item in items if not isinstance(item, Section)).replace(",", " ").lower().split()
    groups = {"all": SECTIONS, "default": DEFAULT_SECTIONS}
    names = [name for word in words for name in groups.get(word, [word.replace("_", "-")])]
    choices = f"Choose from {', '.join(SECTIONS)}; or default, or all."
    if strays := [name for name in names if name not in SECTIONS]:
        raise WhylossError(
            f"A document has no section {quoted(strays[0])}.{did_you_mean(strays[0], SECTIONS)} {choices}"
        )
    if not names and not appended:
        raise WhylossError(f"sections is empty. {choices}")
    return tuple(name for name in SECTIONS if name in names) or DEFAULT_SECTIONS, appended
