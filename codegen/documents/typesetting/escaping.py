"""Users' text stays text in LaTeX, in Markdown and in the terminal."""

import re
import unicodedata

_SMALL = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega"  # noqa: E501
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
GREEK = dict(zip(f"{_SMALL} {_CAPITAL}".split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))
_MATH = {letter: "\\" + name for name, letter in GREEK.items()} | {
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "≈": r"\approx",
    "∞": r"\infty",
    "−": "-",
    "ℓ": r"\ell",
    "→": r"\to",
    "√": r"\surd",
    "ᵀ": r"{}^\top",
    "<": "<",
    ">": ">",
    "|": "|",
    "‖": r"\|",
    **{chr(0x2080 + digit): f"{{}}_{digit}" for digit in range(10)},
}
_SPECIAL = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",  # after \\, these would be read as options
    "Ĳ": "IJ",  # the typewriter font has no such ligature
    "ĳ": "ij",
}
_NOT_IN_T1 = "ĦħĸĿŀŉŦŧſ"
_LONGEST_WORD = 22


def printable(text: str) -> str:
    """On one line, and without control characters."""
    return "".join(char if char.isprintable() else " " for char in text)


def _tex_character(char: str) -> str:
    if char in _SPECIAL:
        return _SPECIAL[char]
    if char in _MATH:
        return f"${_MATH[char]}$"
    if (ord(char) < 0x180 and char not in _NOT_IN_T1) or char in "ȘșȚț–—‘’“”…€":
        return char
    return f"{{[}}U+{ord(char):04X}{{]}}"  # pdfLaTeX has no glyph for it


def tex_text(text: str, breakable: bool = True) -> str:
    def escaped(found: re.Match[str]) -> str:
        characters = [_tex_character(char) for char in found[0]]
        long = breakable and (len(characters) > _LONGEST_WORD or "U+" in "".join(characters))
        source = (r"\allowbreak{}" if long else "").join(characters)
        return re.sub(r"([-,'])(?=\1)", r"\1{}", source)  # no ligatures

    source = re.sub(r"\S+", escaped, printable(unicodedata.normalize("NFC", text)))
    return re.sub(r"\bL\$\{\}_", "$L_", source)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|#~&])", r"\\\1", printable(text)).replace("$", "<span>$</span>")
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+] ))", r"\1\\", escaped)  # not the start of a list
