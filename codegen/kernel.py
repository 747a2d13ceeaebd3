"""A kernel: the target-neutral straight-line form of a function, with common subexpressions shared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import sympy as sp

from whyloss.codegen.row_terms import SIGN, Cases, Derivatives
from whyloss.codegen.stable import primitives as p
from whyloss.derive.calculus import symbols_of
from whyloss.derive.expressions import tree_size
from whyloss.derive.functions import Auxiliary

_LONGEST_STATEMENT = 24  # in nodes


class Local(Auxiliary):
    """A kernel's own variable."""


class Decay(p.Primitive):
    """exp(-|t|), which softplus and sigmoid of ±t all share."""


@dataclass(frozen=True)
class Stage:
    """The statements that one more order of derivative needs, and the results of that order."""

    statements: tuple[tuple[sp.Symbol, sp.Expr], ...]
    results: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Kernel:
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class Branch:
    condition: sp.Expr
    if_true: "Branch | Kernel"
    if_false: "Branch | Kernel"


def build(
    terms: Cases | Derivatives, labels: Sequence[Sequence[str]], response: sp.Symbol | None = None
) -> Branch | Kernel:
    """`labels` names the results, stage by stage. A stage with no labels is left out."""
    if isinstance(terms, Cases):
        return Branch(
            _elementary(terms.condition), *(build(case, labels, response) for case in (terms.if_true, terms.if_false))
        )
    wanted = [(stage, names) for stage, names in zip(terms.stages, labels, strict=False) if names]
    flat = [_elementary(entry) for stage, _ in wanted for entry in stage]
    if terms.sign is not None and terms.sign.is_Symbol:
        flat = [entry.xreplace({SIGN: terms.sign}) for entry in flat]
    shared, reduced = sp.cse(flat, symbols=(Local(f"shared{number}", real=True) for number in count()))
    program = _Program(dict(shared), response, {name for _, names in wanted for name in names})
    if terms.sign is not None:
        program.definitions[SIGN] = terms.sign
    results = iter(reduced)
    return Kernel(tuple(program.stage([(name, next(results)) for name in names]) for _, names in wanted))


def _elementary(expr: sp.Expr) -> sp.Expr:
    """Softplus and sigmoid through one shared exponential. No derivative is taken after this."""
    done: dict[sp.Expr, sp.Expr] = {}

    def decay(t: sp.Expr) -> sp.Expr:
        t = sp.Mul(*(factor for factor in sp.Mul.make_args(visit(t)) if factor != SIGN))
        return Decay(
            min(
                _signs_outside(t),
                _signs_outside(-t),
                key=lambda e: (e.could_extract_minus_sign(), sp.default_sort_key(e)),
            )
        )

    def visit(node: sp.Expr) -> sp.Expr:
        if node not in done:
            done[node] = rewrite(node) if node.args and not node.is_number else node
        return done[node]

    def rewrite(node: sp.Expr) -> sp.Expr:
        if isinstance(node, p.Softplus):
            return p.Larger(visit(node.args[0]), 0) + p.Log1p(decay(node.args[0]))
        if isinstance(node, p.Sigmoid):
            return p.Larger(decay(node.args[0]), p.Less(0, visit(node.args[0]))) / (1 + decay(node.args[0]))
        if isinstance(node, p.LogAddExp):
            return p.LogAddExp(*map(visit, node.args[:2]))
        if node.is_Mul:
            sigmoids = [factor for factor in node.args if isinstance(factor, p.Sigmoid)]
            for position, first in enumerate(sigmoids):
                for second in sigmoids[:position]:
                    if (shared := decay(first.args[0])) == decay(second.args[0]):
                        return visit(node / first / second) * shared / (1 + shared) ** 2
        return _signs_outside(node.func(*map(visit, node.args)))

    return visit(expr)


def _signs_outside(expr: sp.Expr) -> sp.Expr:
    """One spelling for y - η and η - y in a product, so that they are seen to be shared."""
    if not expr.is_Mul:
        return expr
    flipped = [factor.is_Add and factor.could_extract_minus_sign() for factor in expr.args]
    return sp.Mul(
        (-1) ** sum(flipped), *(-factor if flip else factor for factor, flip in zip(expr.args, flipped, strict=True))
    )


class _Program:
    """Orders the shared subexpressions by first need, and names them for what they are."""

    def __init__(self, definitions: dict[sp.Symbol, sp.Expr], response: sp.Symbol | None, reserved: set[str]) -> None:
        self.definitions, self.response, self.taken = definitions, response, set(reserved)
        self.written: dict[sp.Symbol, sp.Expr] = {}
        self.statements: list[tuple[sp.Symbol, sp.Expr]] = []

    def stage(self, outputs: Iterable[tuple[str, sp.Expr]]) -> Stage:
        self.statements, results = [], []
        for name, expr in outputs:
            expr = self._resolved(expr)
            if expr.args and not expr.is_number:
                self.statements.append((Local(name, real=True), self._shortened(expr)))
                expr = self.statements[-1][0]
            results.append(expr)
        return Stage(tuple(self.statements), tuple(results))

    def _resolved(self, expr: sp.Expr) -> sp.Expr:
        for symbol in (node for node in sp.preorder_traversal(expr) if node in self.definitions):
            if symbol not in self.written:
                definition = self._resolved(self.definitions[symbol])
                # A reciprocal is no cheaper than a division, and a number needs no name.
                reciprocal = definition.is_Pow and definition.exp == -1 and definition.base.is_Symbol
                inline = definition.is_number or reciprocal or definition.is_Symbol
                self.written[symbol] = (
                    definition if inline else self._assigned(definition, "sign" if symbol == SIGN else "")
                )
        return _substituted(expr, self.written)

    def _shortened(self, expr: sp.Expr) -> sp.Expr:
        while tree_size(expr) > _LONGEST_STATEMENT and tree_size(largest := max(expr.args, key=tree_size)) > 5:
            expr = _substituted(expr, {largest: self._assigned(largest)})
        return expr

    def _assigned(self, expr: sp.Expr, name: str = "") -> sp.Symbol:
        expr = self._shortened(expr)
        stem = name or self._description(expr)
        name = next(
            name
            for name in (f"{stem}_{number}" if number > 1 else stem for number in count(1))
            if name not in self.taken
        )
        self.taken.add(name)
        self.statements.append((Local(name, real=True), expr))
        return self.statements[-1][0]

    def _description(self, expr: sp.Expr) -> str:
        def named(part: sp.Expr, pattern: str, otherwise: str) -> str:
            usable = part.is_Symbol and part.name.isidentifier() and len(part.name) <= 16
            return pattern.format(part.name) if usable else otherwise

        symbols = [part for part in sp.Mul.make_args(expr) if isinstance(part, Auxiliary)]
        if isinstance(expr, p.Condition):
            return "holds"
        if isinstance(expr, Decay):
            return "decay"
        if expr.is_Add:
            if expr.as_coeff_Add()[0] == 1:
                return named(expr - 1, "one_plus_{}", named(1 - expr, "one_minus_{}", "one_plus_term"))
            differs = len({term.could_extract_minus_sign() for term in expr.args}) == 2
            observed = any(self.response in (term, -term) for term in expr.args) and len(symbols_of(expr)) > 1
            return "residual" if differs and observed else "difference" if differs else "total"
        if expr.is_Pow:
            patterns = {2: "{}_squared", -1: "inverse_{}", -2: "inverse_{}_squared", sp.S.Half: "root_{}"}
            return named(
                expr.base,
                patterns.get(expr.exp, "{}_power"),
                "square" if expr.exp == 2 else "inverse" if expr.exp == -1 else "power",
            )
        if expr.is_Mul:
            if (-expr).is_Symbol:
                return named(-expr, "minus_{}", "negated")
            if len(expr.as_coeff_Mul()[1].args) == 2 and (
                expr.has(self.response or SIGN) or "sign" in map(str, symbols)
            ):
                if any(symbol.name.startswith("eta") for symbol in symbols):
                    return "margin"
            return (
                named(symbols[0], "scaled_{}", "product")
                if len(symbols) == 1
                else "ratio"
                if sp.denom(expr) != 1
                else "product"
            )
        stem = getattr(expr, "routine", "").strip("_") or {"Where": "chosen", "Larger": "larger"}.get(
            type(expr).__name__, type(expr).__name__.lower()
        )
        return named(expr.args[0], stem + "_{}", stem + "_term")


def _substituted(expr: sp.Expr, values: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """`xreplace`, except that |x| stays |x| whatever SymPy believes of x."""
    if expr in values or not expr.args:
        return values.get(expr, expr)
    arguments = [_substituted(argument, values) for argument in expr.args]
    return (
        expr.func(*arguments, evaluate=False)
        if isinstance(expr, (sp.Abs, sp.sign, sp.floor))
        else expr.func(*arguments)
    )
