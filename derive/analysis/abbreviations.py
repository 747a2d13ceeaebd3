"""Names for the parts of a row's term: the user's own, then means, residuals, and whatever else is long."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from whyloss.derive.distributions.laws import Applied, Shifted
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.named_functions import NormalCDF
from whyloss.derive.symbolic.tidying import (
    distributed,
    familiar,
    for_differentiating,
    in_notation,
    reading_cost,
    rebuilt,
    tidied,
)

Kind = Literal["part", "link", "residual", "standardized", "long"]
_SHORT = 14
_LINKS = (sp.exp, fn.sigmoid, fn.softplus, fn.Phi)


@dataclass(frozen=True)
class Abbreviation:
    symbol: sp.Symbol
    value: sp.Expr  # in the abbreviations before it
    kind: Kind
    hint: str = ""  # the user's name for it, or that of the parameter which it supplies


class Abbreviations:
    """Each symbol stands for a formula. `kinds` says which are looked for in the model."""

    def __init__(self, derivation: Derivation, kinds: Iterable[Kind]) -> None:
        self.assumptions = assumptions = derivation.assumptions
        wanted = set(kinds)
        self.entries: dict[sp.Symbol, Abbreviation] = {}
        self._meanings: dict[sp.Symbol, sp.Expr] = {}
        self._slopes: dict[tuple[sp.Symbol, sp.Symbol], sp.Expr] = {}
        if "part" in wanted:
            for name, value in sorted(assumptions.parts, key=lambda part: reading_cost(part[1])):
                if not (value.is_Atom or value.has(fn.softmax) or (assumptions.noise and value.has(assumptions.noise))):
                    self.add(self.shortened(value), "part", name)
        if "link" in wanted:
            self._find_links()
        if "residual" in wanted:
            self._find_residuals(derivation.data.body, "standardized" in wanted)
        if "long" in wanted:
            self._find_repeated_cases(derivation.data.body)
            self._find_mixtures(derivation.data.nll)

    def add(self, value: sp.Expr, kind: Kind, hint: str = "") -> sp.Symbol:
        meaning = self.written_out(value)
        sign = {"positive": True} if self.assumptions.knowledge.positive(meaning) else {"real": True}
        symbol = fn.Auxiliary(f"{kind}{len(self.entries):02}", **sign)
        self.entries[symbol], self._meanings[symbol] = Abbreviation(symbol, value, kind, hint), meaning
        return symbol

    def written_out(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._meanings)

    def depends_on(self, expr: sp.Basic) -> frozenset[sp.Symbol]:
        """The model's own symbols that `expr` depends on."""
        return frozenset().union(*(symbols_of(self._meanings.get(symbol, symbol)) for symbol in symbols_of(expr)))

    def nonnegative(self, expr: sp.Expr) -> bool:
        return self.assumptions.knowledge.nonnegative(self.written_out(expr))

    def shortened(self, expr: sp.Expr, kinds: Container[Kind] | None = None) -> sp.Expr:
        expr = familiar(expr)
        for entry in self.entries.values():
            if kinds is None or entry.kind in kinds:
                expr = _substituted(expr, entry, self)
        return expr

    def tidied(self, expr: sp.Expr, by_terms: bool = False) -> sp.Expr:
        y, labels = self.assumptions.response, self.assumptions.response_domain.values
        if labels == (-1, 1):
            expr = rebuilt(expr, lambda node: y ** (node.exp % 2) if _whole_power(node, y) else node)
        best = tidied(expr, self.nonnegative, by_terms)
        if labels == (0, 1) and y in symbols_of(expr) and reading_cost(best) > _SHORT:
            at_zero, at_one = (tidied(expr.xreplace({y: label}), self.nonnegative) for label in labels)
            if reading_cost(at_zero) + reading_cost(at_one) < reading_cost(best):
                best = y * at_one + (1 - y) * at_zero
        return self._with_sums_cancelled(best)

    def _with_sums_cancelled(self, expr: sp.Expr) -> sp.Expr:
        """A named sum may cancel against its own terms: write it out, tidy, and find it again."""
        named = (entry for entry in self.entries.values() if entry.kind == "long" and entry.value.is_Add)
        sums = {entry.symbol: entry.value for entry in named if reading_cost(entry.value) <= _SHORT}
        if not sums.keys() & symbols_of(expr):
            return expr
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self._with_sums_cancelled(value), test) for value, test in expr.args))
        opened = {sp.Add(*distributed(sign * value)): sign * name for name, value in sums.items() for sign in (1, -1)}

        def found_again(node: sp.Basic) -> sp.Basic:
            return (
                opened.get(sp.Add(*distributed(node)), node)
                if node.is_Add and reading_cost(node) < 3 * _SHORT
                else node
            )

        other = rebuilt(tidied(expr.xreplace(sums), self.nonnegative), found_again)
        return min(expr, other, key=reading_cost)

    def derivative(self, expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """The total derivative, through the abbreviations."""
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self.derivative(value, x), test) for value, test in expr.args))
        through = [symbol for symbol in self.entries if symbol in symbols_of(expr) and x in self.depends_on(symbol)]
        return sp.Add(derivative(expr, x), *(derivative(expr, symbol) * self._slope(symbol, x) for symbol in through))

    def _slope(self, symbol: sp.Symbol, x: sp.Symbol) -> sp.Expr:
        if (symbol, x) not in self._slopes:
            entry = self.entries[symbol]
            value = entry.value if entry.kind != "link" else entry.value.replace(fn.Phi, NormalCDF)
            slope = self.derivative(for_differentiating(value), x)
            if slope.has(sp.Derivative, sp.Subs):  # it has no closed form, so there is nothing to shorten
                return slope
            slope = self.shortened(slope)
            if value.is_Mul or value.is_Pow or isinstance(value, sp.exp):
                # The slope of a product is shortest as a multiple of the product itself.
                parts = (factor.as_base_exp() for factor in sp.Mul.make_args(for_differentiating(value)))
                logs = [self.derivative(power * sp.log(base), x) for base, power in parts]
                multiple = self.tidied(symbol * self.shortened(sp.Add(*logs)))
                slope = min(slope, multiple, key=reading_cost)
            self._slopes[symbol, x] = slope
        return self._slopes[symbol, x]

    def _arguments(self) -> Iterator[tuple[str, sp.Expr]]:
        """(parameter, value) for all that the likelihood is built from."""
        for law in self.assumptions.likelihood.law.family():
            if isinstance(law, Applied):
                yield from ((parameter.name, value) for parameter, value in law.bindings.items())
            elif isinstance(law, Shifted):
                yield from (("mu", law.signal), ("", law.factor))
            else:
                yield from (("", value) for _, value in law.arguments if isinstance(value, sp.Expr))

    def _find_links(self) -> None:
        linear = {slot.symbol for slot in self.assumptions.likelihood.slots if slot.is_predictor}
        means = [law.mean for law in self.assumptions.likelihood.law.family()]
        for parameter, argument in self._arguments():
            for call in sp.postorder_traversal(argument):
                inner = self.shortened(call).args[0] if isinstance(self.shortened(call), _LINKS) else sp.S.Zero
                if not symbols_of(inner) & linear or inner.atoms(*_LINKS):
                    continue
                if isinstance(call, sp.exp) and inner.could_extract_minus_sign() and argument != call:
                    call = 1 / call
                value = argument if argument in means and not symbols_of(argument / call) & linear else call
                finite = (mean for mean in means if mean is not None and not mean.has(sp.oo, -sp.oo))
                is_mean = any(tidied(mean - value, self.nonnegative) == 0 for mean in finite)
                hint = "mu" if is_mean else parameter if value == argument else ""
                self.add(self.shortened(value), "link", hint)

    def _find_repeated_cases(self, body: sp.Expr) -> None:
        """A list of cases takes too much room to be written twice."""
        short = self.shortened(body)
        counts = Counter(node for node in sp.preorder_traversal(short) if isinstance(node, sp.Piecewise))
        for cases in (cases for cases, count in counts.items() if count > 1 and not short.is_Piecewise):
            self.add(self.shortened(cases), "long")

    def _find_mixtures(self, body: sp.Expr) -> None:
        """A long sum in a logarithm comes back in every derivative: name its terms if they are long, else itself."""
        for call in sp.preorder_traversal(self.shortened(body)):
            total = self.shortened(call.args[0]) if isinstance(call, sp.log) else sp.S.One
            moving = [term for term in sp.Add.make_args(total) if self.depends_on(term) & self.assumptions.variables]
            if total.is_Add and not moving and reading_cost(total) > _SHORT:
                self.add(total, "long")
            elif len(moving) > 1 and reading_cost(total) >= 8:
                long = all(reading_cost(term) > _SHORT or term.as_coeff_Mul()[1].is_Function for term in moving)
                for part in sorted(moving, key=sp.default_sort_key) if long else [total]:
                    self.add(-part if long and part.could_extract_minus_sign() else part, "long")

    def _find_residuals(self, body: sp.Expr, standardize: bool) -> None:
        likelihood = self.assumptions.likelihood
        y, values = likelihood.variable, [self.shortened(value) for _, value in self._arguments()]
        density = self.shortened(likelihood.density)
        sums, body = density.atoms(sp.Add), self.shortened(body)
        gaps = (side - value for value in values for side in (y, sp.log(y)))
        for gap in dict.fromkeys(gap for gap in gaps if gap in sums or -gap in sums):
            if not self.depends_on(gap) & likelihood.variables or likelihood.law.support.discrete:
                continue
            trial = sp.Dummy(real=True)
            scales = [value for value in values if standardize and value.is_positive and not value.is_number]
            scales = [scale for scale in scales if not gap.has(scale)]
            scale = min(
                [sp.S.One, *scales],
                key=lambda scale: reading_cost(body.xreplace({gap: scale * trial, -gap: -scale * trial})),
            )
            self.add(gap / scale, "residual" if scale == 1 else "standardized")

    def name_long_parts(self, formulas: list[sp.Expr], longest: int) -> list[sp.Expr]:
        """The formulas, with repeated parts named until none costs more than `longest` to read."""
        while max(map(reading_cost, formulas), default=0) > longest:
            counts = Counter(node for formula in formulas for node in _nameable(formula))
            savings = {node: (count - 1) * (reading_cost(node) - 1) - 4 for node, count in counts.items()}
            worthwhile = [node for node in counts if savings[node] > 8 and reading_cost(node) >= 7]
            if not worthwhile:
                break
            best = max(worthwhile, key=savings.__getitem__)
            symbol = self.add(best, "long")
            formulas = [formula.xreplace({best: symbol}) for formula in formulas]
        return formulas

    def evaluable(self, expr: sp.Expr) -> sp.Expr:
        return in_notation(self.written_out(expr))


def _whole_power(node: sp.Basic, base: sp.Expr) -> bool:
    return bool(node.is_Pow and node.base == base and node.exp.is_Integer)


def _nameable(expr: sp.Basic) -> Iterator[sp.Expr]:
    """Subexpressions in a fixed order, less reciprocals and what stands in a condition."""
    for argument in (case.expr for case in expr.args) if isinstance(expr, sp.Piecewise) else expr.args:
        if isinstance(argument, sp.Expr) and argument.args:
            reciprocal = argument.is_Pow and argument.exp.is_Rational
            if not (reciprocal or argument.could_extract_minus_sign() and argument.is_Mul):
                yield argument
            yield from _nameable(argument)


def _substituted(expr: sp.Expr, entry: Abbreviation, known: Abbreviations) -> sp.Expr:
    """`expr` with one abbreviation put in. Of t·exp(η), it is exp(η) that is sought, in any power."""
    symbol, value = entry.symbol, entry.value
    if entry.kind == "long" or value.has(sp.Piecewise):
        return expr.xreplace({-value: -symbol, value: symbol})
    factors = sp.Mul.make_args(value)
    moving = [factor for factor in factors if known.depends_on(factor) & known.assumptions.variables]
    if entry.kind == "standardized":
        moving = [factor for factor in factors if factor.is_Add and factor.has(known.assumptions.response)]
    core = moving[0] if len(moving) == 1 else value
    stand_in = symbol if core == value else symbol / sp.Mul(*(factor for factor in factors if factor != core))

    def rule(node: sp.Basic) -> sp.Basic:
        if node in (core, value):
            return stand_in if node == core else symbol
        if core.is_Add and node.is_Add and node == -core:
            return -stand_in
        if entry.kind in ("residual", "standardized") and node.is_Relational and node.lhs - node.rhs in (core, -core):
            return (node if node.lhs - node.rhs == core else node.reversed).func(symbol, 0)
        if isinstance(core, sp.exp) and isinstance(node, sp.exp):
            power = node.args[0] / core.args[0]
            return node if known.depends_on(power) & known.depends_on(core) else stand_in**power
        return node

    shorter = rebuilt(expr, rule)
    always = core == value or entry.kind == "standardized"
    return shorter if always or reading_cost(shorter) <= reading_cost(expr) else expr.xreplace({value: symbol})
