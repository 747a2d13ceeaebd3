"""Textbook spellings, rewritten as text that Python's parser takes: Unicode, LaTeX, transposes and implied products."""

import re
import unicodedata

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.model.syntax.conventions import is_greek

_NAME = r"[^\W\d]\w*"
_RAISED, _LOWERED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₙ"
_SIGNS = {"∼": "~", "∣": "|", "′": "'", "’": "'", "−": "-", "·": "*", "⋅": "*", "×": "*", "√": " sqrt ", "∈": " in "}
_IID = r"(?:i\.?i\.?d\b\.?|ind(?:ep(?:endent(?:ly)?)?)?\b\.?)"
_INDEX_RANGE = r"[ijnt]\s*(?:=|in\b)\s*[({\[]?\s*[01]\s*(?:,\s*2\s*)?,?\s*(?:\.{2,}|:|to\b)\s*,?\s*\w+\s*[)}\]]?"
_GROUP = r"\{((?:[^{}]|\{[^{}]*\})*)\}"

# Each table is applied in order. The brackets ⟨ ⟩ group a factor, and unlike ( ) they never make a call.
_UNICODE = (
    (r"\^?[ᵀ⊤]", "^T "),
    (r"⁽ⁱ⁾", "[i]"),
    (f"[{_RAISED}]+", r"^\g<0> "),
    (f"[{_LOWERED}]+", r"_\g<0> "),
    (r"(?<!\w)([αβγθ]\d?)(?=[xX](?![^\W\d_]))|(?<!\w)(X)(?=[αβγθ])", r"\1\2 "),  # βx and Xβ are products
    (r"[⟨<]\s*(\w+)\s*,\s*(\w+(?:\(\w+\))?)\s*[⟩>]", r"⟨\1 @ \2⟩"),
)
_LATEX = (
    (r"\\\\", ","),
    (r"\$|\\(?:left|right|big|Big|q?quad)\b|\\[,;! ]|&(?=\s*(?:=|\\sim))", " "),
    (r"\\(?:math[a-z]+|text[a-z]*|operatorname|boldsymbol|bm|vec)\s*\{([^{}]*)\}", r" \1"),
    (r"\\(?:math[a-z]+|boldsymbol|bm)(?![a-z])", " "),
    (r"\\(?:overset|stackrel)\{[^{}]*\}\{\s*\\sim\s*\}|\\sim(?![a-z])", "~"),
    (r"\^\s*(?:\{\s*(?:\\top|\\intercal|T)\s*\}|\\top|\\intercal)", "^T "),
    (r"\\mid(?![a-z])", "|"),
    (r"\\(?:cdot|times)(?![a-z])", "*"),
    (r"\\[lc]?dots", "..."),
    (r"\\infty", " inf"),
    (r"\\[dt]?frac" + _GROUP + _GROUP, r"⟨(\1)/(\2)⟩"),
    (r"\\(?=[{}])", ""),
    (r"_\\(?=[A-Za-z])", "_"),
    (r"\\(?=[A-Za-z])", " "),
    (r"_\{\s*(\w+)\s*,?\s*(\w*)\s*\}", r"_\1\2 "),
)
_PHRASES = (
    (r"\^\{?\(i\)\}?", "[i]"),
    (r"(?<=[^\W\d])\^(\d) ?_(\w+)", r"_\2^\1"),  # sigma^2_w
    (r"\b(?:Phi|Φ)\s*\^\s*[({]?-1[)}]?\s*\(", "probit("),
    (r"\bsoftmax\(\s*Wx\b", "softmax(W x"),
    (r"~\s*(?:χ|chi)\s*\^2\s*\(", "~ ChiSquared("),
    (r"\blogit\s*\^\s*[({]?-1[)}]?\s*\(", "sigmoid("),
    (r"^([^~=<]*)(?:<-|:=)", r"\1="),
    (rf"(?:^|[,\s])\s*\(?(?:for\s+)?{_INDEX_RANGE}\)?\s*(?=$|,)|[,\s]\s*(?:for\s*(?:all|each|every)|∀)\s*[ij]\s*$", ""),
    (rf"^\s*({_NAME}?)_?1\s*,(?:\s*\1_?2\s*,)?\s*\.{{2,}}\s*,?\s*\1_?[nNm]\b", r"\1[i]"),  # y_1, ..., y_n
    (rf"(?<=[\w\]])\s+(?:are\s+)?{_IID}\s*~|~\s*[_^]?[({{]?{_IID}[)}}]?(?=\s*[^\W\d]\w*\s*[(\[])", " ~ "),
    (rf"^([^~=]*[\w\]])\s+(?:are\s+)?{_IID}\s+(?={_NAME}\()", r"\1 ~ "),
    (rf"(?<=\))[,\s]*(?:{_IID}|\({_IID}\))[,\s]*$", ""),
    (r"(?<=[\w)\]]),?\s+(?:where|with)\s+(?=[^\W\d])", ", "),
    (rf"(~\s*{_NAME})\[([^\[\]]*,[^\[\]]*)\]\s*$", r"\1(\2)"),  # U[0, 1]
    (r"~\s*(Inv|Inverse|Half|Log|Student|Neg|Negative)[- ](?=[A-Za-z]+\s*\()", r"~ \1"),  # Inv-Gamma
    (r"(?<=\))\s*[.,]\s*$", ""),
)

# What textbooks write and the notation does not have, each with its remedy.
_UNREADABLE = (
    (
        r"\b\w+(?:_[{(]|\[)\s*[a-z]\s*[-−]\s*\d+\s*[})\]]",
        "is another row's value. Give the lagged values a column of their own, as in y ~ Normal(phi * lag_i, sigma).",
    ),
    (r"\\sum(?![a-z])|∑", "is not part of the notation. Write a sum of weights times features as w @ x."),
    (
        r"^\w+\^?\*\s*(?=[=~∼])",
        "is never observed. State what is, as in y ~ Censored(Normal(w @ x, sigma), lower=0) or "
        "y ~ Bernoulli(Phi(w @ x)).",
    ),
    (
        r"∝|\\propto",
        "gives a density without a name. Define it as a distribution of your own, with normalized = false, and use ~.",
    ),
    (
        r"(?<=[\w²] )(?:is |are )?(?:un)?known\b",
        "is not part of a statement. List such names in known (--known) or in estimate (--estimate).",
    ),
)

_FUNCTION = r"log|ln|logit|probit|exp|sqrt|sin|cos|tanh|sigmoid"  # those that are written without brackets
_VECTOR = rf"{_NAME}(?:\[[\w, ]+\])?(?:\([^()]*\))?"
_TRANSPOSED = re.compile(
    rf"(?<![\w.])({_VECTOR})\s*(?:(?:\^|\.)T(?:\s*@|\s|(?=x(?:_i)?\b))|'\s*[@*]?)\s*(?!(?:and|or)\b)({_VECTOR})"
)
_MATRIX_TIMES_VECTOR = re.compile(rf"(?<![\w.])(?:(X)\s+(?!(?:and|or)\b)({_NAME})|(W)\s+(x(?:_i)?))(?![\w(])")
_TOKEN = re.compile(rf"\s*(?:(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>{_NAME})|\*\*|\S)")


def refuse_swallowed_backslashes(text: str) -> None:
    r"""In a Python string that is not raw, \beta and \tau start with control characters."""
    if re.search(r"[\a\b\v]|\frac|\t(?:au|heta|op|imes|ext)(?![a-z])|\r(?:ho|ight)", text):
        raise WhylossError(f'{text[:80]!r} has lost a backslash to Python. Write LaTeX in a raw string: r"\\beta".')


def in_plain_text(line: str) -> str:
    """A line without LaTeX, raised or lowered letters, and remarks such as "iid" and "i = 1..n"."""
    for pattern, remedy in _UNREADABLE:
        if found := re.search(pattern, line):
            raise WhylossError(f"{quoted(found[0])} {remedy}")
    line = unicodedata.normalize("NFKC", _rewritten(line, _UNICODE)).translate(str.maketrans(_SIGNS))
    if "\\" in line or "{" in line or "$" in line:
        line = _rewritten(line, _LATEX)
    return _rewritten(line, _PHRASES).replace("{", "(").replace("}", ")")


def as_name(typed: str) -> str:
    """The name that a statement gives to this spelling: β_0 for β₀."""
    if typed.isascii():
        return typed
    return unicodedata.normalize("NFKC", re.sub(f"[{_LOWERED}]+", r"_\g<0>", typed))


def _rewritten(text: str, table: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in table:
        text = " ".join(re.sub(pattern, replacement, text).split())
    return text


def with_products_written(formula: str) -> str:
    """A formula in which `w^T x` has become `w @ x`, and `2x` has become `2*x`."""
    written = _TRANSPOSED.sub(_inner_product, formula)
    written = _MATRIX_TIMES_VECTOR.sub(lambda found: "⟨{} @ {}⟩".format(*filter(None, found.groups())), written)
    written = re.sub(
        rf"\b({_FUNCTION})\s+(\w+(?:\[i\])?(?:\s*\^\d)?|⟨[^⟨⟩]*⟩)(?=\s*(?:$|[-+*/,)]))", r"\1(\2)", written
    )
    tokens = list(_TOKEN.finditer(written))
    pieces = []
    unclear = [False]  # for each open bracket, whether a further factor could belong to a divisor or an exponent
    for before, token in zip([None, *tokens], tokens, strict=False):
        sign, previous = token[0].strip(), before[0].strip() if before else ""
        if before and _are_factors(before, token):
            if unclear[-1] or re.fullmatch(_FUNCTION, previous):
                raise WhylossError(
                    f"In {quoted(formula)}, it is unclear what the factor after {previous} belongs to. "
                    "Add brackets, as in 1/(2*x), (1/2)*x or exp(2*x)."
                )
            pieces.append("*")
        pieces.append(token[0])
        if sign in "(⟨":
            unclear.append(False)
        elif sign in ")⟩" and len(unclear) > 1:
            unclear.pop()
            unclear[-1] = unclear[-1] and _is_divisor(tokens, token)
        elif sign == "/" or (sign == "^" and previous == "e"):
            unclear[-1] = True
        elif sign in "+-*,=<>" and previous != "^":
            unclear[-1] = False
    return "".join(pieces).replace("⟨", "(").replace("⟩", ")")


def _is_divisor(tokens: list[re.Match[str]], closing: re.Match[str]) -> bool:
    """Whether the bracket that closes here is no exponent. An exponent in brackets has a clear end."""
    depth = 0
    for token in reversed(tokens[: tokens.index(closing) + 1]):
        if depth == 0 and token is not closing:
            return token[0].strip() != "^"
        depth += (token[0].strip() in ")⟩") - (token[0].strip() in "(⟨")
    return True


def _are_factors(left: re.Match[str], right: re.Match[str]) -> bool:
    """Whether two neighbouring tokens multiply. A name before a round bracket is a call."""
    first, second = left[0].strip(), right[0].strip()
    if {first, second} & {"and", "or"}:
        return False
    closed = bool(left["number"]) or first in ")]⟩"
    if right["name"] or second == "⟨":
        return closed or bool(left["name"])
    return closed and second == "("


def _inner_product(found: re.Match[str]) -> str:
    """Weights stand first beside @, whereas z'γ has them second."""
    first, second = found.groups()
    swapped = "@" not in found[0] and is_greek(second) and not is_greek(first) and "(" not in second
    return f"⟨{second} @ {first}⟩" if swapped else f"⟨{first} @ {second}⟩"
