"""The parts of a product: its number, what stands above and below its line, and what separates its factors."""

import re

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.notation import Notation
from whyloss.codegen.documents.typesetting.typeset import Math, atom, joined


def integer(number: int) -> Math:
    digits = str(number)
    zeros = len(digits) - len(digits.rstrip("0"))
    if zeros < 6:
        return joined(ts.gap("", "", 0, 9), (atom(digits[at : at + 20]) for at in range(0, len(digits), 20)))
    power = ts.scripted(atom("10"), above=atom(str(zeros)))
    return power if digits[:-zeros] == "1" else integer(int(digits[:-zeros])) + ts.DOT + power


def decimal(number: sp.Rational, shortest_denominator: int = 25) -> Math | None:
    """A fraction with a long denominator as the decimal that it was typed as, if it is one."""
    digits = f"{float(number):.15g}" if number.q >= shortest_denominator and 1e-5 < number < 1e15 else ""
    return atom(digits) if digits and "e" not in digits and sp.Rational(digits) == number else None


def between(left: Math, right: Math) -> Math:
    """What separates two factors."""
    if right.text[0] in "0123456789½":
        return ts.DOT
    spelt = re.match("[A-Za-z]{2}", right.text)
    if re.fullmatch(r"[\d.]+", left.text) and not spelt and not right.text.startswith("Σ"):
        return ts.TIGHT
    upright = (r"\mathrm", r"\text", r"\mathbf", r"\mathtt")
    cramped = right.tex.startswith(upright) or left.tex_pieces[-1].source.startswith((*upright, r"\sqrt", "!"))
    named = len(left.tex_pieces) > 1 and left.tex_pieces[-2].source.startswith(upright)
    return ts.SPACED if cramped or named or left.text.endswith(")") and right.tex[0].isalpha() else ts.TIMES


def shares_denominator(total: sp.Expr) -> bool:
    """Whether a short sum reads better as one fraction, as (ν + 1)/2 does."""
    pairs = [term.as_coeff_Mul(rational=True) for term in total.args]
    denominators = {number.q for number, _ in pairs}
    return len(denominators) == 1 and denominators != {1} and all(rest.is_Atom for _, rest in pairs)


def split(expr: sp.Expr, notation: Notation) -> tuple[sp.Rational, list[sp.Expr], list[sp.Expr]]:
    """A product's number, and the factors above and below its line. Square roots join: √2/(2√π) is 1/√(2π)."""
    number, sides, roots = sp.S.One, ([], []), ([], [])  # type: ignore[var-annotated]
    for factor in sp.Mul.make_args(expr):
        if factor.is_Number and not factor.is_Rational and factor.is_extended_negative:
            number, factor = -number, -factor
        base, exponent = factor.args if factor.is_Pow and not notation.has(factor) else (factor, sp.S.One)
        if base.is_Add and exponent.is_Integer and shares_denominator(base):
            denominator = base.args[0].as_coeff_Mul()[0].q
            number, base = number / denominator**exponent, base * denominator
            factor = base**exponent
        elif base.is_Add and exponent == 1 and expr.is_Mul and (content := base.primitive()[0]).is_Integer:
            number, factor = number * content, base / content
        below = bool(exponent.is_Rational and exponent < 0)
        if factor.is_Rational:
            number *= factor
        elif exponent in (sp.S.Half, -sp.S.Half):
            roots[below].append(base)
        else:
            sides[below].append(
                factor if not below else base if exponent == -1 else sp.Pow(base, -exponent, evaluate=False)
            )
    for base in [base for base in roots[0] if base.is_Integer and number.q % base == 0]:
        number *= base
        roots[0].remove(base)
        roots[1].append(base)
    for side, bases in zip(sides, roots, strict=True):
        if bases:
            side.append(sp.Pow(sp.Mul(*bases, evaluate=False), sp.S.Half, evaluate=False))
    return number, *sides
