"""Formulas print as people write them, and what is printed has the value of what was given."""

import math
import random
import re

import pytest
import sympy as sp

from whyloss.codegen.documents.typesetting.notation import Notation
from whyloss.codegen.documents.typesetting.printer import Printer, formula
from whyloss.codegen.documents.typesetting.typeset import break_lines
from whyloss.derive.symbolic.expressions import read_expression


@pytest.mark.parametrize(
    ("typed", "tex", "text"),
    [
        ("-eta + y", r"y - \eta", "y − η"),
        ("1/(sqrt(2*pi)*s)", r"\frac{1}{\sqrt{2 \pi}\, s}", "1/(√(2π) s)"),
        ("(nu + 1)/2", r"\frac{\nu + 1}{2}", "(ν + 1)/2"),
        ("log(1 + exp(-t))", r"\log\bigl(1 + e^{-t}\bigr)", "log(1 + exp(−t))"),
        ("sigma_w^2", r"\sigma_w^2", "σ_w²"),
        ("y_obs_2", r"\mathrm{y\_obs\_2}", "y_obs_2"),
        ("b1*Phi(z)", r"b_1 \Phi(z)", "b₁ Φ(z)"),
        ("0.01*x", "0.01 x", "0.01x"),
        ("6e16", r"6 \cdot 10^{16}", "6 · 10¹⁶"),
    ],
)
def test_formulas_read_as_people_write_them(typed, tex, text):
    printed = formula(read_expression(typed))
    assert (" ".join(printed.tex.split()), printed.text) == (tex, text)


class TexReader:
    """Evaluates the LaTeX that the printer gives, by the rules that a reader would apply."""

    def __init__(self, tex, values):
        plain = re.sub(r"\\[Bb]igg?[lr]|\\,", " ", tex).replace(r"\tfrac", r"\frac")
        self.tokens, self.values = [*re.findall(r"\\[a-zA-Z]+|(?<=\^)\d|[\d.]+|\S", plain), "end"], values

    def take(self, *wanted):
        return self.tokens.pop(0) if self.tokens[0] in wanted else None

    def sum(self):
        total = -self.product() if self.take("-") else self.product()
        while sign := self.take("+", "-"):
            total += self.product() * (1 if sign == "+" else -1)
        return total

    def product(self):
        value = self.run()
        while operator := self.take("/", r"\cdot"):
            if operator == "/":
                value /= self.power()
                assert self.tokens[0] in ("+", "-", ")", "}", r"\rvert", r"\cdot", "end"), "a/b c is ambiguous"
            else:
                value *= self.run()
        return value

    def run(self):
        value = self.power()
        while self.tokens[0] not in ("+", "-", ")", "}", "/", r"\rvert", r"\cdot", "end"):
            value *= self.power()
        return value

    def power(self):
        base = self.atom()
        return base ** self.atom() if self.take("^") else base

    def atom(self):
        token = self.tokens.pop(0)
        if closing := {"(": ")", "{": "}", r"\lvert": r"\rvert"}.get(token):
            value = self.sum()
            assert self.take(closing)
            return abs(value) if token == r"\lvert" else value
        if token == r"\frac":
            return self.atom() / self.atom()
        if token in (r"\sqrt", r"\log", r"\exp", r"\tanh", r"\cosh"):
            return getattr(math, token[1:])(self.atom())
        return (self.values | {"e": math.e, r"\pi": math.pi}).get(token) or float(token)


def random_expression(rng, symbols, depth):
    if depth == 0:
        return rng.choice([*symbols, *symbols, sp.Rational(rng.randint(1, 6), rng.choice([1, 1, 2, 3])), sp.pi])
    a, b = (random_expression(rng, symbols, rng.randint(max(depth - 2, 0), depth - 1)) for _ in range(2))
    builders = [
        *(lambda: a + b, lambda: a - b, lambda: a * b, lambda: -a * b, lambda: a / (b**2 + 1), lambda: a / 2 - b / 2),
        *(lambda: a ** rng.choice([2, 3]), lambda: b * sp.sqrt(2 + a**2), lambda: a * sp.log(1 + b**2) * symbols[0]),
        *(lambda: sp.exp(-sp.tanh(a)) * b, lambda: sp.Abs(a - symbols[1]), lambda: b / sp.sqrt(2 * symbols[2])),
        lambda: (1 + symbols[0]) ** -sp.tanh(a),
    ]
    return rng.choice(builders)()


@pytest.mark.parametrize(("room", "inline"), [(1000, False), (6, False), (1000, True)])
def test_the_printed_formula_has_the_value_of_the_expression(room, inline):
    rng, symbols = random.Random(room + inline), sp.symbols("a b c", positive=True)
    values = {"a": 0.7, "b": 1.3, "c": 0.4}
    for _ in range(60):
        expr = random_expression(rng, symbols, 3)
        tex = Printer(Notation(), room, inline)(expr).tex
        if "pow" not in tex:
            reader = TexReader(tex, values)
            exact = float(expr.xreplace({symbol: values[symbol.name] for symbol in symbols}))
            assert reader.sum() == pytest.approx(exact, rel=1e-9, abs=1e-12), tex
            assert reader.tokens == ["end"]


def test_a_long_sum_breaks_between_its_terms_and_loses_nothing():
    printed = formula(sum(sp.log(1 + sp.Symbol(f"x{number}") ** 2) for number in range(12)))
    lines = break_lines(printed.tex_pieces, 25, 2)
    assert len(lines) > 2
    assert all(width <= 25 for _, width in lines)
    assert all(source.startswith(r"+ \log") for source, _ in lines[1:])
    assert " ".join(source for source, _ in lines) == printed.tex
