"""Names for a kernel's own variables: the part that each plays, or its formula in words. None is numbered."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, combinations_with_replacement, count

import sympy as sp

from whyloss.codegen.kernels.elementary import Decay, LogisticGroup, SigmoidGroup, SoftplusGroup, Variance
from whyloss.codegen.kernels.row_terms import SIGN
from whyloss.codegen.kernels.spelling import spelled
from whyloss.codegen.stable import primitives as p
from whyloss.derive.symbolic.calculus import symbols_of

_LONGEST_NAME = 32
_LONGEST_BESIDE_A_NOUN = 17  # where a noun says as much
_ORDINALS = ("other", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_NOUNS = {
    Decay: "decay",
    SoftplusGroup: "softplus",
    SigmoidGroup: "sigmoid",
    Variance: "sigmoid_slope",
    p.Exp: "exponential",
    p.Log: "logarithm",
    p.Log1p: "logarithm",
    p.LogAddExp: "log_sum",
    p.LogGamma: "log_gamma",
    p.Where: "selected",
    sp.Abs: "size",
}


class LocalNames:
    """Names the variables of a straight-line program, whose `definitions` are in the order of their statements.

    `serves` gives the first result that needs each variable, and `given` the names that are settled already.
    """

    def __init__(
        self,
        definitions: Mapping[sp.Symbol, sp.Expr],
        serves: Mapping[sp.Symbol, str],
        given: Mapping[sp.Symbol, str],
        response: sp.Symbol | None,
    ) -> None:
        self.definitions, self.serves, self.response = definitions, serves, response
        self.inputs: dict[sp.Symbol, frozenset[str]] = {}
        for symbol, expr in definitions.items():
            sources = (self.inputs.get(part, {part.name}) for part in symbols_of(expr))
            self.inputs[symbol] = frozenset().union(*sources)
        self.roles = {symbol: role for symbol, role in self._roles() if symbol in definitions and symbol not in given}
        self.nouns = {symbol: self.roles.get(symbol) or self._noun(expr) for symbol, expr in definitions.items()}
        self.namesakes = Counter(noun for symbol, noun in self.nouns.items() if symbol not in given)
        self.names = dict(given)
        taken = {*given.values(), *chain(*self.inputs.values())}
        for symbol in (symbol for symbol in definitions if symbol not in given):
            self.names[symbol] = next(name for name in self._candidates(symbol) if name not in taken)
            taken.add(self.names[symbol])

    def name_of(self, symbol: sp.Symbol) -> str:
        return self.names.get(symbol, symbol.name)

    def defined(self, expr: sp.Expr) -> sp.Expr:
        return self.definitions.get(expr, expr)

    def logit_of(self, group: LogisticGroup) -> sp.Expr:
        """The t of softplus(t) or sigmoid(t), read from the part that tests its sign. A variance is even in t."""
        waiting = [group.args[0]]
        while True:
            node = self.defined(waiting.pop(0))
            if isinstance(node, (p.Larger, p.Smaller, p.Less)) and 0 in node.args:
                other = next(part for part in node.args if part != 0)
                is_positive = isinstance(node, p.Larger) or (isinstance(node, p.Less) and node.args[0] == 0)
                return other if is_positive else -other
            if isinstance(node, Decay) and isinstance(group, Variance):
                return node.args[0]
            waiting += [] if isinstance(node, Decay) else node.args

    def _roles(self) -> Iterator[tuple[sp.Expr, str]]:
        """A sum or a product is named for the function that it is passed to, or for what it does to the response."""
        calls = (node for expr in reversed([*self.definitions.values()]) for node in sp.preorder_traversal(expr))
        for call in calls:
            if isinstance(call, p.Where) and call.args[2] in (sp.oo, sp.nan):
                yield call.args[0], "is_feasible"
            for argument, role in zip(call.args, getattr(call, "roles", ()), strict=False):
                symbol = argument if argument.is_Symbol else -argument
                if self.defined(symbol).is_Add or self.defined(symbol).is_Mul:
                    yield symbol, role
        for symbol, expr in self.definitions.items():
            parts = [part.as_coeff_Mul()[1] for part in expr.args]
            predictors = [part for part in parts if part.is_Symbol and part.name.startswith("eta")]
            signs = [part for part in parts if part in (self.response, SIGN)]
            if expr.is_Mul and len(parts) == 2 and predictors and signs:
                yield symbol, "margin"
            elif expr.is_Add and self.response in parts and _is_difference(expr) and len(symbols_of(expr)) > 1:
                yield symbol, "residual"

    def _noun(self, expr: sp.Expr) -> str:
        if expr.is_number:
            return "constant"
        if isinstance(expr, p.Condition):
            return _test_noun(expr)
        if expr.is_Add:
            if expr.as_coeff_Add()[0] == 1:
                return "one_plus"
            return "gap" if _is_difference(expr) else "total"
        if expr.is_Pow:
            return {2: "square", -1: "inverse", -2: "inverse_square", sp.S.Half: "root"}.get(expr.exp, "power")
        if expr.is_Mul:
            return "factor"
        if isinstance(expr, p.Entry):
            return "entry"
        return _NOUNS.get(expr.func) or getattr(expr, "routine", "").strip("_") or type(expr).__name__.lower()

    def _in_words(self, expr: sp.Expr) -> str | None:
        if isinstance(expr, LogisticGroup):
            return _prefixed(_NOUNS[expr.func], spelled(self.logit_of(expr), self.name_of))
        return spelled(expr, self.name_of)

    def _as_multiple(self, product: sp.Expr) -> str | None:
        """Such as scaled_residual_squared, where only one factor changes with the predictors."""
        moving = [
            factor
            for factor in product.args
            if any(name.startswith("eta") for part in symbols_of(factor) for name in self.inputs.get(part, [part.name]))
        ]
        return _prefixed("scaled", spelled(moving[0], self.name_of)) if len(moving) == 1 else None

    def _entry_name(self, entry: p.Entry) -> str:
        """Such as beta_tail_slope_log_a."""
        holder, position = entry.args
        jet = self.defined(holder)
        roles = [""] if len(jet.smooth) == 1 else [f"_{jet.roles[at]}" for at in jet.smooth]
        pairs = (one if one == other else one + other for one, other in combinations_with_replacement(roles, 2))
        parts = ["value", *(f"slope{role}" for role in roles), *(f"curvature{pair}" for pair in pairs)]
        return f"{self.name_of(holder)}_{parts[position]}"

    def _candidates(self, symbol: sp.Symbol) -> Iterator[str]:
        expr, noun = self.definitions[symbol], self.nouns[symbol]
        alone, in_words = self.namesakes[noun] == 1, self._in_words(expr)
        if isinstance(expr, p.Entry):
            yield self._entry_name(expr)
        is_distinctive = bool(getattr(expr, "routine", "")) or isinstance(expr, (Decay, Variance))
        if alone and (symbol in self.roles or is_distinctive):
            yield noun
        longest = _LONGEST_BESIDE_A_NOUN if symbol in self.roles or noun == "one_plus" else _LONGEST_NAME
        descriptions = [in_words, self._as_multiple(expr) if expr.is_Mul and symbol not in self.roles else None]
        yield from (words for words in descriptions if words and len(words) <= longest)
        noun = "denominator" if noun == "one_plus" else noun
        if noun in ("factor", "total", "gap", "selected") and self.serves[symbol] != "is_special":
            noun = f"{self.serves[symbol].partition('_')[0]}_{noun}"
        rivals = [self.inputs[other] for other in self.definitions if self.nouns[other] == self.nouns[symbol]]
        own = _shortest_first(self.inputs[symbol] - frozenset.intersection(*rivals))
        if alone or not own:
            yield noun
        yield from (f"{noun}_{name}" for name in own)
        yield noun
        yield from (f"{noun}_{one}_{other}" for at, one in enumerate(own) for other in own[at + 1 :])
        yield from (f"{ordinal}_{noun}" for ordinal in _ORDINALS)
        yield from (f"{noun}_{_letters(number)}" for number in count())


def _is_difference(total: sp.Expr) -> bool:
    return len({term.could_extract_minus_sign() for term in total.args}) == 2


def _test_noun(test: p.Condition) -> str:
    if isinstance(test, (p.Less, p.LessEqual)):
        return "is_large" if test.args[0].is_number else "is_small"
    return "is_equal" if isinstance(test, p.Equal) else "applies"


def _prefixed(function: str, argument: str | None) -> str | None:
    return argument and f"{function}_{argument}"


def _shortest_first(names: Collection[str]) -> list[str]:
    return sorted(names, key=lambda name: (not name.startswith("eta"), len(name), name))


def _letters(number: int) -> str:
    """a, b, ..., z, aa, ab, ..."""
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("a") + number % 26)
