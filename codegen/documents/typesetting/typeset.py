"""A formula as LaTeX and as terminal text at once, with its width and the places where a line may break."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

SCRIPT = 0.78  # the width of a sub- or superscript, relative to the same formula on the line
FLAT, SCRIPTED, STACKED, TOWERING = range(4)  # heights; each has its size of bracket
_SIZES = (("", 0.39), (r"\big", 0.46), (r"\bigg", 0.74), (r"\Bigg", 0.8))
_DELIMITERS = {"|": (r"\lvert ", r"\rvert "), "‖": (r"\lVert ", r"\rVert "), "{": (r"\{", r"\}")}
_SUBSCRIPTS = dict(zip("0123456789+−=()aehijklmnoprstuvx,", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ,", strict=True))
_SUPERSCRIPTS = dict(zip("0123456789+−()ijkmn", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁱʲᵏᵐⁿ", strict=True))
# Widths in em, from Latin Modern's metrics, rounded up.
_WIDTHS = {" ": 0.34} | {
    char: width
    for chars, width in (
        ("ijlt,.!′", 0.42),
        ("0123456789bcegoqrszεθζξ/", 0.52),
        ("ABCDEFGHKLNOPQRTUVXYZw+−=<>ΓΦΣ∇", 0.9),
        ("mMW", 1.08),
    )
    for char in chars
}


@dataclass(frozen=True)
class Piece:
    """A run that never breaks. A line may break before it if it has a depth, and the shallowest is preferred."""

    source: str
    width: float
    depth: int | None = None
    opening: str | None = None  # what stands for it at the start of a line


@dataclass(frozen=True)
class Math:
    tex_pieces: tuple[Piece, ...] = ()
    text_pieces: tuple[Piece, ...] = ()
    height: int = FLAT

    @property
    def tex(self) -> str:
        return _source(self.tex_pieces)

    @property
    def text(self) -> str:
        return _source(self.text_pieces)

    @property
    def width(self) -> float:
        """In em."""
        return sum(piece.width for piece in self.tex_pieces)

    def __add__(self, other: Math) -> Math:
        return Math(
            self.tex_pieces + other.tex_pieces, self.text_pieces + other.text_pieces, max(self.height, other.height)
        )

    def __bool__(self) -> bool:
        return bool(self.tex_pieces)

    def deeper(self) -> Math:
        """The same formula, less willing to break."""
        tex, text = (
            tuple(piece if piece.depth is None else replace(piece, depth=piece.depth + 2) for piece in pieces)
            for pieces in (self.tex_pieces, self.text_pieces)
        )
        return Math(tex, text, self.height)

    def unbroken(self) -> Math:
        """The same formula as one piece. The braces keep TeX itself from breaking it within a sentence."""
        return atom(f"{{{self.tex}}}", self.text, self.width, self.height)

    def reading(self, other: Math) -> Math:
        """This LaTeX, with another formula's terminal text."""
        return replace(self, text_pieces=other.text_pieces)


def _source(pieces: Iterable[Piece]) -> str:
    # A control word such as \top brings a space of its own, which most of its neighbours do not need.
    return re.sub(r"(\\[A-Za-z]+) (?=[ _^),.])", r"\1", "".join(piece.source for piece in pieces).strip())


def text_width(text: str) -> float:
    return sum(_WIDTHS.get(char, 0.66) for char in text)


def atom(tex: str, text: str | None = None, width: float | None = None, height: int = FLAT) -> Math:
    text = tex if text is None else text
    columns = sum(not unicodedata.combining(char) for char in text)
    return Math((Piece(tex, text_width(text) if width is None else width),), (Piece(text, columns),), height)


def gap(tex: str, text: str, width: float, depth: int, openings: tuple[str, str] | None = None) -> Math:
    """An operator or a space, before which a line may break."""
    first, second = openings or (None, None)
    return Math((Piece(tex, width, depth, first),), (Piece(text, len(text), depth, second),))


def word(name: str) -> Math:
    return atom(rf"\mathrm{{{name}}}", name, 0.56 * len(name))


def prose(text: str) -> Math:
    """Words of ours inside a formula."""
    return atom(rf"\text{{{text}}}", text, 0.5 * len(text))


_RELATIONS = {
    "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "∈": r"\in", "~": r"\sim", "∝": r"\propto", "→": r"\to", "×": r"\times",
}  # fmt: skip


def relation(text: str) -> Math:
    return gap(f" {_RELATIONS.get(text, text)} ", f" {text} ", 1.36, -2)


PLUS, MINUS, EQUALS = gap(" + ", " + ", 1.24, 0), gap(" - ", " − ", 1.24, 0), relation("=")
NEGATIVE = atom("-", "−", 0.8)
TIMES = gap(" ", " ", 0.0, 1, (r"\times ", "× "))
SPACED = gap(r"\, ", " ", 0.17, 1, (r"\times ", "× "))
TIGHT = gap(" ", "", 0.0, 1, (r"\times ", "× "))
DOT = gap(r" \cdot ", " · ", 0.75, 1, (r"\times ", "× "))
COMMA = atom(",") + gap(" ", " ", 0.1, 0)
WIDE_COMMA = atom(",") + gap(r" \quad ", "  ", 1.1, -4, ("", ""))
ZERO, ONE = atom("0"), atom("1")
DOTS = atom(r"\dots", "…", 1.4)
INDICATOR = atom(r"\mathbf{1}", "𝟙", 0.6)  # its width tells it from the vector of ones
SLOT = atom(r"\,\cdot\,", "·")  # the place of an argument
ONES = atom(r"\mathbf{1}", "𝟙")


def joined(separator: Math, parts: Iterable[Math]) -> Math:
    whole = Math()
    for part in filter(None, parts):
        whole += (separator if whole else Math()) + part
    return whole


def signed_sum(terms: Iterable[tuple[bool, Math]]) -> Math:
    """Terms, each with whether it is subtracted."""
    whole = Math()
    for negative, term in terms:
        if whole:
            whole = _with_cases_closed(whole) + (MINUS if negative else PLUS) + term
        else:
            whole = NEGATIVE + term if negative else term
    return whole or ZERO


def _with_cases_closed(formula: Math) -> Math:
    """A right brace after a final list of cases, so that what follows is not read as part of it."""
    *pieces, last = formula.tex_pieces
    if not last.source.endswith(r"\end{cases}"):
        return formula
    return replace(formula, tex_pieces=(*pieces, Piece(rf"\left.{last.source}\right\}}", last.width + 1.1)))


def bracketed(inner: Math, pair: str = "()") -> Math:
    """Brackets have explicit sizes, since a line cannot break between \\left and \\right."""
    size, width = _SIZES[inner.height]
    left, right = _DELIMITERS.get(pair[0], (pair[0], pair[1]))
    left, right = (f"{size}l{left}", f"{size}r{right}") if size else (left, right)
    return atom(left, pair[0], width) + inner.deeper() + atom(right, pair[1], width, SCRIPTED)


def called(name: Math, *arguments: Math) -> Math:
    return name + bracketed(joined(COMMA, arguments))


def with_first_argument(call: Math, argument: Math) -> Math:
    """A call whose name is one piece, with something put just inside its opening bracket."""
    tex, text, added = call.tex_pieces, call.text_pieces, argument.deeper()
    return Math((*tex[:2], *added.tex_pieces, *tex[2:]), (*text[:2], *added.text_pieces, *text[2:]), call.height)


def _script_text(text: str, table: dict[str, str], mark: str) -> str:
    tight = text.replace(" ", "")
    if all(char in table for char in tight) and not (" " in text and tight.isalnum()):
        return "".join(table[char] for char in tight)
    return mark + (text if len(text) == 1 or (text.isalpha() and mark == "_") else f"({text})")


def _script_tex(script: Math) -> str:
    return script.tex if len(script.tex) == 1 else f"{{{script.tex}}}"


def scripted(base: Math, below: Math | None = None, above: Math | None = None) -> Math:
    tex = (f"_{_script_tex(below)}" if below else "") + (f"^{_script_tex(above)}" if above else "")
    text = (_script_text(below.text, _SUBSCRIPTS, "_") if below else "") + (
        _script_text(above.text, _SUPERSCRIPTS, "^") if above else ""
    )
    width = max(script.width for script in (below, above) if script) * SCRIPT + 0.05
    return base + atom(tex, text, width, SCRIPTED if above and above.width > 0.7 else FLAT)


def transposed(base: Math) -> Math:
    return base + atom(r"^\top ", "ᵀ", 0.68)


def fraction(top: Math, bottom: Math) -> Math:
    """Stacked. The caller gives it a one-line text with `reading`."""
    height = TOWERING if max(top.height, bottom.height) >= STACKED else STACKED
    return atom(rf"\frac{{{top.tex}}}{{{bottom.tex}}}", "", max(top.width, bottom.width) + 0.25, height)


def partial(top: Math, *bottoms: Math) -> Math:
    d = atom(r"\partial ", "∂")
    above = (scripted(atom(r"\partial", "∂"), above=atom("2")) if len(bottoms) == 2 else d) + top
    if len(bottoms) == 2 and bottoms[0] == bottoms[1]:
        below = d + scripted(bracketed(bottoms[0]) if "^" in bottoms[0].tex else bottoms[0], above=atom("2"))
    else:
        below = joined(atom(r"\,", ""), (d + bottom for bottom in bottoms))
    return fraction(above, below).reading(above + atom("/") + below)


def big(operator: str, index: Math, first: Math, last: Math, inline: bool = False) -> Math:
    """Σ or Π with its limits."""
    tex = {"Σ": r"\sum", "Π": r"\prod"}[operator]
    text = scripted(atom(operator), index).text + " "
    if inline:
        return atom(f"{tex}_{_script_tex(index)} ", text, 1.3 + SCRIPT * index.width, SCRIPTED)
    width = max(1.5, SCRIPT * (index.width + first.width + 0.8), SCRIPT * last.width) + 0.34
    return atom(f"{tex}_{{{index.tex}={first.tex}}}^{{{last.tex}}} ", text, width, TOWERING)


def break_lines(
    pieces: tuple[Piece, ...], room: float, indent: float, openings: bool = True
) -> list[tuple[str, float]]:
    """(source, width) of each line. Lines after the first lose `indent` of their room, and may open with ×."""
    ends = [0.0, *accumulate(piece.width for piece in pieces)]
    if ends[-1] <= room:
        return [(_source(pieces), ends[-1])]
    stops = [0, *(at for at, piece in enumerate(pieces) if at and piece.depth is not None), len(pieces)]

    def width(start: int, stop: int) -> float:
        return ends[stop] - ends[start] + (indent + 1.3 * bool(pieces[start].opening) if start else 0)

    # The cheapest set of breaks: few lines, shallow breaks, even lengths.
    best: dict[int, tuple[float, int]] = {0: (0.0, 0)}
    for number, stop in enumerate(stops[1:], 1):
        choices: list[tuple[float, int]] = []
        for start in reversed(stops[:number]):
            spare = 1 - width(start, stop) / room
            if spare < 0 and choices:
                break
            depth = (pieces[start].depth or 0) if start else 0
            choices.append((best[start][0] + max(10 + 6 * depth + 3 * (depth % 2), 4) + 4 * spare**2, start))
        best[stop] = min(choices)
    lines, stop = [], len(pieces)
    while stop:
        start = best[stop][1]
        head = pieces[start]
        opening = replace(head, source=head.opening) if start and openings and head.opening is not None else head
        lines.append((_source((opening, *pieces[start + 1 : stop])), width(start, stop)))
        stop = start
    return lines[::-1]
