"""SymPy expressions as people write them: y - wᵀx, and not -η + y."""

from functools import cached_property

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.cases import cases_on_the_line, stacked_cases
from whyloss.codegen.documents.typesetting.functions import FUNCTIONS
from whyloss.codegen.documents.typesetting.names import as_typed
from whyloss.codegen.documents.typesetting.notation import RESPONSE, Notation
from whyloss.codegen.documents.typesetting.products import between, decimal, integer, shares_denominator, split
from whyloss.codegen.documents.typesetting.typeset import Math, atom, bracketed, joined
from whyloss.codegen.documents.typesetting.vectors import OPERATIONS, ProductAlong, VectorPrinter
from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.forms import Determinant, Dot, Entry, SumAlong
from whyloss.derive.model.totals import MaxOver, MinOver, ProductOver, SumOver
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.named_functions import Indicator, LowerGamma

Signed = tuple[bool, Math]  # whether it is negated, and its magnitude
_OPERATORS = {sp.atan: "arctan"} | {call: call.__name__ for call in (sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh)}
_WORDS = {sp.asinh: "arsinh", sp.acosh: "arcosh", sp.atanh: "artanh"}
_EVEN = (sp.Abs, sp.cos, sp.cosh)
_BIG_OPERATORS = (SumOver, ProductOver, SumAlong, ProductAlong)
_OPEN_ENDED = (sp.log, sp.loggamma, Accumulated, *_BIG_OPERATORS, MaxOver, MinOver)  # they take in what follows
_RELATIONS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥"}
_THIN = atom(r"\,", "", 0.17)
_LOG = atom(r"\log", "log", 1.5)


def formula(expr: sp.Basic) -> Math:
    """One expression, as `.tex` and as `.text`. Symbols print by their names."""
    expr = sp.sympify(expr, strict=True)
    return Printer(Notation.of_symbols(expr.free_symbols), 1000.0)(expr)


class Printer:
    """Nothing that cannot break is wider than `room` em. `inline` keeps fractions on the line.

    An array stands for its typical element, or with `whole` for all of it.
    """

    def __init__(self, notation: Notation, room: float, inline: bool = False, whole: bool = False) -> None:
        self.notation, self.room, self.is_inline, self.is_whole = notation, room, inline, whole
        self._printed: dict[sp.Basic, Signed] = {}

    @cached_property
    def inline(self) -> "Printer":
        return self if self.is_inline else Printer(self.notation, self.room, True, self.is_whole)

    @cached_property
    def vectors(self) -> VectorPrinter:
        number, whole = (Printer(self.notation, self.room, True, whole) for whole in (False, True))
        return VectorPrinter(self.notation, number, whole)

    def __call__(self, expr: sp.Basic) -> Math:
        return ts.signed_sum(self.terms(expr))

    def terms(self, expr: sp.Basic) -> list[Signed]:
        if not expr.is_Add or self.notation.has(expr) or shares_denominator(expr):
            return [self.signed(expr)]
        ordered = sorted(expr.args, key=self._term_order)
        if self.is_whole:  # Wx + b
            ordered.sort(key=lambda term: not isinstance(term, Dot))
        if len(ordered) == 2 and ordered[1] == 1 and not ordered[0].as_coeff_Mul()[1].is_Symbol:
            ordered.reverse()
        terms = [self.signed(term) for term in ordered]
        first = next((at for at, (negative, _) in enumerate(terms) if not negative), 0)
        # A positive term leads, unless that would put a constant before what matters.
        alike = self.notation.rank(ordered[first]) == self.notation.rank(ordered[0])
        if len(terms) == 2 or ordered[first].is_Atom or alike:
            terms.insert(0, terms.pop(first))
        return terms

    def _term_order(self, term: sp.Expr) -> tuple[list[int], int, bool, str]:
        rest = term.as_coeff_Mul()[1]
        return self.notation.roles(term), tree_size(rest), rest not in self.notation.leading, self.signed(term)[1].text

    def signed(self, expr: sp.Basic) -> Signed:
        if expr not in self._printed:
            product = isinstance(expr, sp.Expr) and not self.notation.has(expr)
            self._printed[expr] = self._product(expr) if product else (False, self._single(expr))
        return self._printed[expr]

    def factor(self, expr: sp.Expr) -> Math:
        """`expr` as it stands before or after another factor."""
        terms = self.terms(expr)
        return terms[0][1] if len(terms) == 1 and not terms[0][0] else bracketed(ts.signed_sum(terms))

    def summand(self, expr: sp.Expr) -> Signed:
        """`expr` as it stands after Σ, with a sign that all of its terms share taken out."""
        terms = self.terms(expr)
        if len(terms) == 1:
            return terms[0]
        negative = all(sign for sign, _ in terms)
        inner = ts.signed_sum((sign != negative, term) for sign, term in terms)
        return negative, bracketed(inner, "[]" if "(" in inner.text or inner.height >= ts.STACKED else "()")

    def _product(self, expr: sp.Expr) -> Signed:
        number, above, below = split(expr, self.notation)
        negative, sums = bool(number < 0), [factor for factor in above if isinstance(factor, SumOver)]
        negative ^= sum(self.summand(factor.args[0])[0] for factor in sums) % 2 == 1
        flippable = [factor for factor in above if factor.is_Add and self._leads_negative(factor)]
        for factor in flippable:
            above[above.index(factor)], negative = -factor, not negative
        above, below = (sorted(side, key=self._factor_order) for side in (above, below))
        if (typed := decimal(abs(number))) and not below:
            rest = self._run(1, above)
            return negative, typed + between(typed, rest) + rest if above else typed
        top, bottom = abs(number.p), number.q
        if bottom == 1 and not below:
            return negative, self._run(top, above)
        apart = [factor for factor in above if self._stands_apart(factor, below)]
        on_top = [factor for factor in above if factor not in apart]
        ratio = self._ratio(top, on_top, bottom, below)
        if not apart:
            return negative, ratio
        rest = self._run(1, apart)
        dotted = atom("½ ") + rest if ratio.text == "1/2" else ratio + ts.DOT + rest
        if self.is_inline:
            small = ts.fraction(self._run(top, on_top, True), self._run(bottom, below, True))
            if small.width > 3:
                return negative, dotted
            ratio = atom(small.tex.replace(r"\frac", r"\tfrac", 1), "", small.width, ts.SCRIPTED)
        return negative, (ratio + ts.TIMES + rest).reading(dotted) if "frac" in ratio.tex[:6] else dotted

    def _leads_negative(self, total: sp.Expr) -> bool:
        return all(negative for negative, _ in self.terms(total))

    def _stands_apart(self, factor: sp.Expr, below: list[sp.Expr]) -> bool:
        """Whether a factor goes after the fraction, and not on top of it."""
        if factor in self.notation.trailing or isinstance(factor, ProductAlong):
            return True
        if isinstance(factor, SumOver):
            return not any(part.has(SumOver) for part in below)
        plain = not any(part.atoms(sp.Function) for part in below)
        if isinstance(factor, (sp.log, sp.loggamma, sp.Piecewise)):
            return plain or isinstance(factor, sp.Piecewise)
        width = self.inline._single(factor).width
        if self._single(factor).height >= ts.STACKED:
            return width > 8 or (plain and isinstance(factor, sp.exp))
        narrow = sum(self.inline._single(part).width for part in below) < 6
        return plain and narrow and (width > 11 or (not below and width > 4 and factor.has(sp.Function)))

    def _factor_order(self, factor: sp.Expr) -> tuple[object, ...]:
        base = factor.base if factor.is_Pow else factor
        kinds = (
            isinstance(base, sp.binomial) or (factor.is_Pow and factor.exp == sp.S.Half and not symbols_of(base)),
            base.is_Atom and not self.notation.is_compound(base) or self.notation.has(base) and not base.is_Atom,
            base.is_Add or base.is_Mul or bool(factor.is_Pow and symbols_of(factor.exp)),
            base.is_Atom,
            not isinstance(base, (sp.exp, sp.log, sp.Piecewise, *_BIG_OPERATORS)),
            isinstance(base, sp.exp),
            not isinstance(base, _BIG_OPERATORS),
            True,
        )
        return (
            kinds.index(True) + 10 * (base in self.notation.trailing),
            self.notation.places.get(base, -self.notation.rank(base)),
            tree_size(base),
            self._single(factor).text,
        )

    def _run(self, number: int, factors: list[sp.Expr], alone: bool = False, followed: bool = False) -> Math:
        """Factors side by side. If `alone`, a lone sum needs no brackets; if `followed`, the last factor is closed."""
        if alone and number == 1 and len(factors) == 1 and factors[0].is_Add:
            return self(factors[0])
        whole = integer(number) if number != 1 or not factors else Math()
        for at, factor in enumerate(factors):
            part = self._single(factor)
            open_ended = isinstance(factor, _OPEN_ENDED) and (followed or at + 1 < len(factors))
            if open_ended and isinstance(factor, sp.log):
                part = _LOG + bracketed(self(factor.args[0]))
            elif open_ended or (factor.is_Add and not self.notation.has(factor)):
                part = bracketed(part)
            whole += between(whole, part) + part if whole else part
        return whole

    def _ratio(self, top: int, above: list[sp.Expr], bottom: int, below: list[sp.Expr]) -> Math:
        flat = self.inline
        under = flat._run(bottom, below, followed=True)
        several = len(below) + (bottom != 1) > 1 or any(map(self.notation.is_compound, below))
        line = (
            flat._run(top, above, followed=True) + ts.gap("/", "/", 0.5, 1) + (bracketed(under) if several else under)
        )
        if self.is_inline:
            return line
        sides = [self._run(top, above, True), self._run(bottom, below, True)]
        if max(side.height for side in sides) >= ts.STACKED:
            sides = [flat._run(top, above, True), flat._run(bottom, below, True)]
        stacked = ts.fraction(*sides)
        return stacked.reading(line) if stacked.width <= self.room else line

    def _single(self, expr: sp.Basic) -> Math:
        """Anything but a product. A sum comes without brackets."""
        if self.is_whole and isinstance(expr, (sp.Symbol, *OPERATIONS)) and not isinstance(expr, fn.Literal):
            return self.vectors(expr)
        if (known := self.notation.lookup(expr)) is not None:
            return known
        if expr.is_Add or expr.is_Mul or expr.is_Rational:
            return self(expr)
        if expr.is_Pow:
            return self._power(*expr.args)
        if isinstance(expr, (SumOver, ProductOver)):
            operator, (body, index) = "Σ" if isinstance(expr, SumOver) else "Π", expr.args
            inner = self.summand(body)[1] if operator == "Σ" else self.factor(body)
            return (
                self.notation.over(operator, index, self.is_inline)
                + (_THIN if inner.tex.startswith((r"\big", r"\Big", r"\lvert")) else Math())
                + inner.deeper()
            )
        if isinstance(expr, Accumulated):
            return self._accumulated(expr)
        if isinstance(expr, sp.Piecewise):
            return self._cases(expr)
        if isinstance(expr, OPERATIONS):
            return self.vectors.element(expr)
        if isinstance(expr, sp.Function):
            return self._call(expr)
        return self._other(expr)

    def _accumulated(self, total: Accumulated) -> Math:
        """A series or an integral, whose index has a letter that stands for nothing else."""
        letter = self.notation.dummy("kmrt" if total.discrete else "tuvs")
        index, (lower, upper) = self(letter), map(self.inline, total.limits)
        body = self.summand(total.body.xreplace({total.index: letter}))[1].deeper()
        limits = atom("[") + lower + atom(", ") + upper + atom("] ")
        if total.discrete:
            return ts.big("Σ", index, lower, upper).reading(ts.scripted(atom("Σ"), index) + limits) + body
        width = 1.2 + ts.SCRIPT * max(lower.width, upper.width)
        sign = atom(rf"\int_{{{lower.tex}}}^{{{upper.tex}}} ", "", width, ts.TOWERING).reading(atom("∫") + limits)
        return sign + body + atom(r"\,\mathrm{d}", " d", 0.75) + index

    def _cases(self, cases: sp.Piecewise) -> Math:
        values = [self(value) for value, _ in cases.args]
        tests = [ts.prose("otherwise") if test == sp.true else ts.prose("if ") + self(test) for _, test in cases.args]
        stacked = None if self.is_inline else stacked_cases(values, tests, self.room)
        return (stacked or self._by_indicators(cases)).reading(cases_on_the_line(values, tests))

    def _by_indicators(self, cases: sp.Piecewise) -> Math:
        """Cases as a sum, which can break between any two factors."""
        terms, earlier = [], sp.true
        for value, test in cases.args:
            terms.append(self._indicator(sp.And(earlier, test)) + ts.SPACED + self.factor(value))
            earlier = sp.And(earlier, sp.Not(test))
        return bracketed(joined(ts.PLUS, terms))

    def _indicator(self, condition: sp.Basic) -> Math:
        """No line breaks inside it, unless it is longer than a line."""
        whole = self.notation.function_name(Indicator) + bracketed(self(condition), "[]")
        return whole.unbroken() if whole.width <= self.room else whole

    def _other(self, expr: sp.Basic) -> Math:
        if expr == fn.INFINITE:
            return self.inline(sp.oo)
        if isinstance(expr, fn.Literal):
            value = decimal(expr.value, shortest_denominator=2) or self.inline(expr.value)
            return bracketed(value) if "/" in value.text or "·" in value.text else value
        if expr.is_Relational:
            flip = self._side_order(expr.rhs) < self._side_order(expr.lhs)
            left, right, operator = (shown := expr.reversed if flip else expr).lhs, shown.rhs, shown.rel_op
            return self.inline(left) + ts.relation(_RELATIONS.get(operator, operator)) + self.inline(right)
        if isinstance(expr, (sp.And, sp.Or)):
            parts = [bracketed(self(part)) if isinstance(part, (sp.And, sp.Or)) else self(part) for part in expr.args]
            name = " and " if isinstance(expr, sp.And) else " or "
            return joined(ts.gap(rf"\text{{{name}}}", name, 2.4, -3), sorted(parts, key=lambda part: part.text))
        if isinstance(expr, (sp.Max, sp.Min)):
            name = expr.func.__name__.lower()
            return ts.called(atom("\\" + name, name, 2.1), *sorted(map(self, expr.args), key=lambda part: part.text))
        if isinstance(expr, (sp.Not, sp.ITE)):
            return self(expr.to_nnf(simplify=False))
        constants = {sp.pi: (r"\pi", "π"), sp.oo: (r"\infty", "∞"), sp.EulerGamma: (r"\gamma_{\mathrm{E}}", "γ_E")}
        if expr is sp.E:
            return self._call(sp.exp(1, evaluate=False))
        return atom(*constants[expr]) if expr in constants else atom(sp.latex(expr), str(expr))

    def _side_order(self, side: sp.Expr) -> tuple[bool, int]:
        return not any(self.notation.ranks.get(name) == RESPONSE for name in symbols_of(side)), self.notation.rank(side)

    def _even(self, argument: sp.Expr) -> Math:
        """The argument of an even function, with the response first."""
        lead = [term for term in sp.Add.make_args(argument) if not self._side_order(term)[0]]
        return self(-argument if lead and all(self.signed(term)[0] for term in lead) else argument)

    def _is_bare(self, expr: sp.Expr) -> bool:
        """Whether it is one symbol or one run of digits, which needs no brackets."""
        if expr.is_Number:
            return bool(expr.is_Integer and 0 <= expr < 10**6)
        single = expr.is_Atom or self.notation.has(expr) or isinstance(expr, (At, Entry))
        return bool(single) and not self.notation.is_compound(expr)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Math:
        if exponent == sp.S.Half and (inner := self(base)).width + 1 <= self.room:
            flat = self.inline(base)
            text = atom("√") + (flat if self._is_bare(base) else bracketed(flat))
            return atom(rf"\sqrt{{{inner.tex}}}", "", inner.width + 0.9, max(inner.height, ts.SCRIPTED)).reading(text)
        above = self.inline(exponent)
        if above.width * ts.SCRIPT > self.room - 3:
            return ts.called(ts.word("pow"), self(base), above)
        inner = self._even(base) if exponent.is_even and base.is_Add else self(base)
        closed = isinstance(
            base, (sp.Abs, fn.RealFunction, sp.gamma, sp.polygamma, sp.besseli, sp.besselk, *_OPERATORS)
        )
        closed = closed and not isinstance(base, Accumulated)
        simple = self._is_bare(base) and "^" not in inner.tex
        return ts.scripted(inner if simple or closed else bracketed(inner), above=above)

    def _call(self, call: sp.Function) -> Math:
        kind, first = call.func, call.args[0]
        if kind is sp.exp:
            return self._exp(first)
        if kind is Indicator:
            return self._indicator(first)
        if kind is fn.gammainc:
            return bracketed(self(LowerGamma(*call.args) / sp.gamma(first)))
        if kind in (MaxOver, MinOver):
            name = "max" if kind is MaxOver else "min"
            return ts.scripted(atom("\\" + name, name, 2.1), self.notation.i) + atom(" ") + self.factor(first)
        inner = self._even(first) if kind in _EVEN else self(first)
        bare = self._is_bare(first)
        if kind is sp.Abs:
            return bracketed(inner, "||")
        if kind is sp.factorial:
            return (inner if bare else bracketed(inner)) + atom("!")
        if kind is sp.binomial and (stack := ts.fraction(*map(self.inline, call.args))).width + 1.5 <= self.room:
            tex = stack.tex.replace(r"\frac", r"\binom", 1)
            return atom(tex, "", stack.width + 1.5, ts.STACKED).reading(ts.called(atom("C"), *map(self, call.args)))
        if kind is sp.loggamma:
            return _LOG + atom(" ", width=0) + self._call(sp.gamma(first, evaluate=False))
        if kind is sp.log:
            named = isinstance(first, sp.Function) and not isinstance(first, (sp.Piecewise, sp.exp, *OPERATIONS))
            named = named or isinstance(first, Determinant)
            return _LOG + (atom(" ", width=0) + inner if bare or named else bracketed(inner))
        if kind in _OPERATORS:
            return ts.called(atom("\\" + _OPERATORS[kind], _OPERATORS[kind], 0.55 * len(_OPERATORS[kind]) + 0.2), inner)
        return self._special(call)

    def _special(self, call: sp.Function) -> Math:
        kind, (first, *rest) = call.func, call.args
        if kind not in FUNCTIONS:
            return ts.called(as_typed(_WORDS.get(kind, kind.__name__.lower())), *map(self, call.args))
        name = self.notation.function_name(kind)
        if kind is sp.polygamma:
            return ts.called(name + atom("'" * int(first), "′" * int(first)), *map(self, rest))
        if kind is fn.betainc:
            return ts.called(name, self(rest[1]) + atom(";") + ts.gap(" ", " ", 0.1, 0) + self(first), self(rest[0]))
        if FUNCTIONS[kind].subscripted:
            self.notation.orders.setdefault(kind, self.inline(first))
            return ts.called(ts.scripted(name, self.inline(first)), *map(self, rest))
        return ts.called(name, *map(self, call.args))

    def _exp(self, power: sp.Expr) -> Math:
        spelt = ts.called(atom(r"\exp", "exp", 1.75), self(power))
        above = self.inline(power)
        if above.width < 3.4 and "^" not in above.tex and "/" not in above.tex and self.notation.reserve("e"):
            return ts.scripted(atom("e"), above=above).reading(spelt)
        return spelt
