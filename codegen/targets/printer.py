"""Kernels as Python source. `Printer` writes numpy; another target overrides how it spells calls and choices."""

import json
import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from itertools import count
from typing import Self

import sympy as sp

from whyloss.codegen.kernels.elementary import Decay
from whyloss.codegen.kernels.kernel import Branch, Kernel
from whyloss.codegen.kernels.totals import totals_in
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.primitives import Group
from whyloss.codegen.targets.wrapping import LINE_LENGTH, packed, wrapped
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.functions import Auxiliary, Literal

ORDER = Auxiliary("order")  # the highest order of derivative that the caller wants
_COMPARE, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
PRODUCT = _PRODUCT  # how tightly a factor must bind
_OPERATORS = {p.Less: " < ", p.LessEqual: " <= ", p.Equal: " == ", p.All: " & ", p.Either: " | "}
_CALLS = {
    **{getattr(sp, name): f"np.{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "sign", "floor")},
    **{getattr(sp, name): f"np.arc{name[1:]}" for name in ("atan", "asinh", "asin", "acos")},
    **{
        getattr(p, name): f"np.{name.lower()}"
        for name in ("Exp", "Expm1", "Log", "Log1p", "Tanh", "LogAddExp", "Where")
    },
    sp.Abs: "np.abs",
    p.Larger: "np.maximum",
    p.Smaller: "np.minimum",
    p.Not: "np.logical_not",
    p.Erf: "special.erf",
    p.LogGamma: "special.gammaln",
    p.Digamma: "special.digamma",
}


def text(words: str) -> str:
    """A string literal."""
    return json.dumps(words, ensure_ascii=False)


def signature(name: str, parameters: Sequence[str], returns: str) -> str:
    line = f"def {name}({', '.join(parameters)}) -> {returns}:"
    if len(line) <= LINE_LENGTH:
        return line
    keywords = parameters.index("*") if "*" in parameters else len(parameters)
    inner = packed(parameters, LINE_LENGTH - 4)
    if len(inner) > 1:
        inner = packed(parameters[:keywords], LINE_LENGTH - 4) + packed(parameters[keywords:], LINE_LENGTH - 4)
    return "\n".join([f"def {name}(", *(f"    {piece}" for piece in inner), f") -> {returns}:"])


class Printer:
    """`spell` gives a symbol's identifier. Arithmetic on symbols outside `varying` is done before it meets an array."""

    cuts_results = False  # whether a cheap staged kernel may compute every order, and return those asked for

    def __init__(self, spell: Callable[[sp.Symbol], str], varying: Collection[sp.Symbol] = ()) -> None:
        self.spell, self.varying = spell, set(varying)
        self._total_arguments: dict[type, list[str]] = {}  # what each total's routine takes by keyword

    def over(self, index: sp.Symbol) -> Self:
        """The printer for a function whose first argument holds the nodes of a sum or an integral."""
        printer = copy(self)
        printer.varying = self.varying | {index}
        return printer

    def call(self, function: str, *arguments: str) -> str:
        return f"{function}({', '.join(arguments)})"

    def parameter(self, symbol: sp.Symbol) -> str:
        return f"{self.spell(symbol)}: Values"

    def number(self, value: float) -> str:
        return {"nan": "np.nan", "inf": "np.inf", "-inf": "-np.inf"}.get(repr(value), repr(value))

    def branch(self, condition: str, if_true: str, if_false: str, arguments: Sequence[str]) -> str:
        return self.call("_branch", condition, if_true, if_false, *arguments)

    def __call__(self, expr: sp.Expr, within: int = _COMPARE) -> str:
        text, binding = self._text(expr)
        return f"({text})" if binding < within else text

    def _text(self, expr: sp.Expr) -> tuple[str, int]:
        if expr.is_number or isinstance(expr, Literal):
            exact = expr.evalf(30)
            value = float(exact if exact.is_Number else sp.nan)  # such as 1/0, in a case that no row reaches
            return self.number(value), _PRODUCT if value < 0 else _ATOM
        if expr.is_Symbol:
            return self.spell(expr), _ATOM
        if isinstance(expr, Group):
            return self._text(expr.args[0])
        if expr.is_Mul and len(expr.args) == 2 and expr.args[0] == -1 and type(expr.args[1]) is Group:
            return self._text(sp.Add(*(-term for term in sp.Add.make_args(expr.args[1].args[0]))))
        if expr.is_Add:
            return self._sum(expr), _SUM
        if expr.is_Mul or (expr.is_Pow and expr.exp.is_Number and expr.exp < 0):
            return self._product(expr), _PRODUCT
        if expr.is_Pow:
            if expr.exp == sp.S.Half:
                return self.call("np.sqrt", self(expr.base)), _ATOM
            exponent = str(expr.exp) if expr.exp.is_Integer else self(expr.exp, _ATOM)
            base = self(expr.base, _ATOM)
            return (
                f"{base}**{exponent}" if expr.base.is_Symbol and " " not in exponent else f"{base} ** {exponent}"
            ), _POWER
        if expr.func in _OPERATORS:
            if len(expr.args) == 1:
                return self._text(expr.args[0])
            if expr.args[0].is_number and expr.func in (p.Less, p.LessEqual):  # x > 0, not 0 < x
                return _OPERATORS[expr.func].replace("<", ">").join(
                    self(part, _SUM) for part in expr.args[::-1]
                ), _COMPARE
            return _OPERATORS[expr.func].join(self(part, _SUM) for part in expr.args), _COMPARE
        return self._function(expr), _ATOM

    def _function(self, expr: sp.Expr) -> str:
        if isinstance(expr, p.Entry):
            return f"{self(expr.args[0], _ATOM)}[{expr.args[1]}]"
        if isinstance(expr, p.Series):
            return self.call(expr.routine, self(expr.args[0]), f"({', '.join(map(self._fraction, expr.args[1:]))})")
        arguments = [*map(self, expr.args), *self._total_arguments.get(type(expr), ())]
        if isinstance(expr, Decay):
            return self.call("np.exp", "-" + self.call("np.abs", *arguments))
        if isinstance(expr, p.LogAbs):
            return self.call("np.log", self.call("np.abs", *arguments))
        if isinstance(expr, p.ArcCot):
            return self.call("np.arctan2", self.number(1.0), *arguments)
        return self.call(getattr(expr, "routine", "") or _CALLS[expr.func], *arguments)

    def _fraction(self, number: sp.Expr) -> str:
        is_short = number.is_Rational and not number.is_Integer and number.q < 10**9
        return f"{number.p} / {number.q}" if is_short else repr(float(number))

    def _varies(self, expr: sp.Expr) -> bool:
        return not self.varying.isdisjoint(symbols_of(expr))

    def _sum(self, expr: sp.Expr) -> str:
        terms = [term for term in expr.as_ordered_terms() if not term.is_number]
        terms += [number] if (number := sp.Add(*(term for term in expr.args if term.is_number))) != 0 else []
        fixed = [term for term in terms if not self._varies(term)]
        grouped = 1 < len(fixed) < len(terms)
        ordered = sorted((term for term in terms if not (grouped and term in fixed)), key=_is_negative)
        text = self(ordered[0], _PRODUCT)
        for term in ordered[1:]:
            text += f" - {self(-term, _PRODUCT)}" if _is_negative(term) else f" + {self(term, _PRODUCT)}"
        return f"{text} + ({self(sp.Add(*fixed))})" if grouped else text

    def _product(self, expr: sp.Expr) -> str:
        factors = sp.Mul.make_args(expr)
        number = sp.Mul(*(factor for factor in factors if factor.is_number))
        sign, number = ("-", -number) if number.is_extended_negative else ("", number)
        factors = sorted((factor for factor in factors if not factor.is_number), key=sp.default_sort_key)
        below = [1 / factor for factor in factors if factor.is_Pow and factor.exp.is_Number and factor.exp < 0]
        above = [number] * (number != 1) + [factor for factor in factors if 1 / factor not in below]
        # Left to right: every scalar first, so that each array costs one pass.
        steps = [(" * ", factor) for factor in above] + [(" / ", factor) for factor in below]
        steps.sort(key=lambda step: self._varies(step[1]))
        if steps[0][0] == " / ":
            lone = sum(not self._varies(factor) for _, factor in steps) == 1 and above and not sign
            lone = lone and not all(isinstance(factor, sp.sign) for factor in above)  # ±1 times a reciprocal is exact
            steps = [*steps[1:], steps[0]] if lone else [(" * ", sp.S.One), *steps]
        return sign + "".join(operator + self(factor, _POWER) for operator, factor in steps)[3:]

    def functions(
        self,
        name: str,
        kernel: Branch | Kernel,
        parameters: Sequence[sp.Symbol],
        doc: str,
        staged: bool = False,
        guard: Sequence[str] = (),
    ) -> list[str]:
        """The source of a kernel, after that of its cases. A staged kernel takes first the order at which to stop."""
        sources = self._functions_of_totals(f"_{name.lstrip('_')}", kernel)

        def define(title: str, node: Branch | Kernel, inputs: Sequence[sp.Symbol], about: str) -> str:
            if isinstance(node, Branch):
                test, used = self(node.condition), node.if_true.symbols | node.if_false.symbols
                passed = [symbol for symbol in inputs if symbol in used or symbol == inputs[0]]
                stem = f"_{name.lstrip('_')}"
                about_cases = [f"Where {test} holds.", f"Where {test} fails."]
                if node.regime:
                    about_cases = [node.regime.about, "For the other rows."]
                first, second = (
                    define(f"{stem}_{label}", case, passed, text)
                    for label, case, text in zip(node.names, (node.if_true, node.if_false), about_cases, strict=True)
                )
                body = [line for symbol, expr in node.statements for line in self.statement(symbol, expr)]
                arguments = ([self.spell(ORDER)] if staged else []) + [*map(self.spell, passed)]
                body += wrapped(f"return {self.branch(test, first, second, arguments)}")
            else:
                body = self._body(node, staged)
            body[:0] = [f"    {line}" for line in guard if title == name]
            typed = ([f"{self.spell(ORDER)}: int"] if staged else []) + [*map(self.parameter, inputs)]
            described = textwrap.fill(f'"""{about}"""', LINE_LENGTH, initial_indent="    ", subsequent_indent="    ")
            sources.append("\n".join([signature(title, typed, "tuple[Values, ...]"), described, *body]))
            return title

        define(name, kernel, parameters, doc)
        return sources

    def _functions_of_totals(self, stem: str, kernel: Branch | Kernel) -> list[str]:
        """The source of the terms of a kernel's sums and integrals."""
        sources = []
        for total, ordinal in zip(totals_in(kernel), _ordinals(), strict=False):
            printer = self.over(total.summand.index)
            index, noun = self.spell(total.summand.index), "sum" if total.summand.discrete else "integral"
            term, profile = (f"{stem}_{ordinal}{noun}_{part}" for part in ("term", "profile"))
            variables = ", ".join(map(self.spell, total.summand.variables))
            about = f"log({total.summand.term})" if tree_size(total.summand.term) < 40 else "The term's logarithm"
            about += f", and its derivatives in {variables}." if total.count else "."
            sources += printer.functions(term, total.term, total.parameters, about)
            slope = "" if total.summand.discrete else f" and its slope in {index}"
            about = f"The same logarithm{slope}, with which to find the peak."
            sources += printer.functions(profile, total.profile, total.parameters, about)
            self._total_arguments[total.jet] = [f"term={term}", f"profile={profile}", f"count={total.count}"]
        return sources

    def statement(self, symbol: sp.Symbol, expr: sp.Expr) -> list[str]:
        return wrapped(f"{self.spell(symbol)} = {self(expr)}", comment=getattr(symbol, "comment", ""))

    def _body(self, kernel: Kernel, staged: bool) -> list[str]:
        outer, lines, results = set(self.varying), [], list[str]()
        # Where stopping early would save no more than a product or two, the results are cut short instead.
        later = sp.Tuple(*(expr for stage in kernel.stages[1:] for _, expr in stage.statements))
        is_cut = staged and self.cuts_results and sp.count_ops(later) <= 2 and _has_one_result_each(kernel)
        for order, stage in enumerate(kernel.stages):
            for symbol, expr in stage.statements:
                lines += self.statement(symbol, expr)
                if self._varies(expr):
                    self.varying.add(symbol)
            results += map(self, stage.results)
            returned = f"return ({results[0]},)" if len(results) == 1 else f"return {', '.join(results)}"
            if order == len(kernel.stages) - 1:
                cut = f"return ({', '.join(results)})[: {self.spell(ORDER)} + 1]"
                lines += wrapped(cut if is_cut else returned)
            elif staged and not is_cut:
                lines += [f"    if {self.spell(ORDER)} == {order}:", *wrapped(returned, " " * 8)]
        self.varying = outer
        return lines


def _has_one_result_each(kernel: Kernel) -> bool:
    return len(kernel.stages) > 1 and all(len(stage.results) == 1 for stage in kernel.stages)


def _ordinals() -> Iterator[str]:
    """Prefixes that tell several of a kind apart."""
    yield from ("", "second_", "third_", "fourth_", "fifth_", "sixth_")
    yield from (f"further{number}_" for number in count(7))


def _is_negative(term: sp.Expr) -> bool:
    return bool(term.is_extended_negative if term.is_number else term.as_coeff_Mul()[0] < 0)
