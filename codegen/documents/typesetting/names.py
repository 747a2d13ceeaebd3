"""How a name is printed: sigma_w as σ with a subscript w, and a long name as it was typed."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, replace

from whyloss.codegen.documents.typesetting.escaping import GREEK, tex_text
from whyloss.codegen.documents.typesetting.typeset import Math, atom, bracketed, joined, scripted, text_width
from whyloss.derive.base.errors import WhylossError, quoted

_SYNONYMS = {"epsilon": "varepsilon", "eps": "varepsilon", "lam": "lambda"} | {
    letter: name for name, letter in GREEK.items()
}
_OTHER_LETTERS = {"ell": "ℓ", "varphi": "φ", "vartheta": "θ"}


@dataclass(frozen=True)
class Name:
    head: Math
    subscripts: tuple[Math, ...] = ()

    def sub(self, *subscripts: Math) -> Name:
        return replace(self, subscripts=self.subscripts + subscripts)

    def hat(self) -> Name:
        return self._accented("hat", "widehat", "\u0302")

    def bar(self) -> Name:
        return self._accented("bar", "overline", "\u0304")

    def tilde(self) -> Name:
        return self._accented("tilde", "widetilde", "\u0303")

    def _accented(self, narrow: str, wide: str, mark: str) -> Name:
        tex = rf"\{narrow if len(self.head.text) == 1 else wide}{{{self.head.tex}}}"
        return replace(self, head=atom(tex, unicodedata.normalize("NFC", self.head.text + mark), self.head.width))

    def math(self, superscript: Math | None = None) -> Math:
        """`superscript` is a row's index, as in x⁽ⁱ⁾."""
        if not (self.subscripts or superscript):
            return self.head
        tight = all(len(part.text) == 1 and part.text.isalpha() for part in self.subscripts)
        below = joined(atom("" if tight else ","), self.subscripts)
        return scripted(self.head, below, bracketed(superscript) if superscript else None)


def as_typed(name: str) -> Math:
    if name.isascii():
        escaped = name.replace("_", r"\_")
        return atom(rf"\mathrm{{{escaped}}}", name, 0.9 * text_width(name) + 0.1 * name.count("_"))
    width = sum(0.8 if "U+" not in tex_text(char) else 5.2 for char in name)
    return atom(rf"\text{{{tex_text(name, breakable=False)}}}", name, width)


def _letter(name: str) -> Math | None:
    name = _SYNONYMS.get(name, name)
    if name in GREEK or name in _OTHER_LETTERS:
        return atom("\\" + name, (GREEK | _OTHER_LETTERS)[name])
    return atom(name) if name.isascii() and (len(name) == 1 and name.isalpha() or name.isdigit()) else None


def read_name(name: str) -> Name:
    parts = re.fullmatch(r"([^\W\d_]+)(?:_([^\W_]+)|(\d+))?", name)
    head = _letter(parts[1]) if parts else None
    if not parts or head is None:
        return Name(as_typed(name))
    below = parts[2] or parts[3]
    return Name(head, (_letter(below) or as_typed(below),) if below else ())


def given_name(key: str, tex: object, upright: bool = False) -> Name:
    """A name from `symbols`, which is LaTeX for one symbol. With `upright`, a plain word is set as a word."""
    source = tex.strip() if isinstance(tex, str) else ""
    if upright and len(source) > 1 and source.isalpha():
        return Name(as_typed(source))
    bare = source
    while (inner := re.sub(r"\{[^{}]*\}", "x", bare)) != bare:
        bare = inner
    if not source or re.search(r"[{}]|[_^]$", bare) or re.search(r"(?<!\\)[$%#&]|\\\\|\\$|[\n`]|\^\^", source):
        raise WhylossError(
            f"symbols gives {key} as {quoted(tex)}, which is not LaTeX for one symbol. "
            r"Write it without $ and with balanced braces, such as \boldsymbol\theta."
        )
    if source.isidentifier() and not (source.isascii() and len(source) > 1 and source.isalpha()):
        return read_name(source)
    if not source.isascii():
        raise WhylossError(rf"symbols gives {key} as {quoted(tex)}. Spell its letters in LaTeX, such as \theta.")
    text = re.sub(r"\\([A-Za-z]+) ?", lambda macro: found.text if (found := _letter(macro[1])) else "", source)
    text = re.sub(r"[{}\\]", "", text) or key
    plain = re.fullmatch(r"\\?[A-Za-z]+", source)
    return Name(atom(source if plain else f"{{{source}}}", text, 1.15 * text_width(text)))
