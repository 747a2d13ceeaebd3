"""A kernel: the target-neutral straight-line form of a function, with common subexpressions shared."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, count

import sympy as sp

from whyloss.codegen.row_terms import SIGN, Cases, Derivatives
from whyloss.codegen.stable import primitives as p
from whyloss.derive.calculus import symbols_of
from whyloss.derive.functions import Auxiliary

_LONGEST_STATEMENT = 92  # in characters, roughly


class Local(Auxiliary):
    """A kernel's own variable."""


class Decay(p.Primitive):
    """exp(-|t|), which softplus and sigmoid of ±t all share."""


class Group(p.Primitive):
    """Brackets that SymPy cannot multiply out, so that 2·(y - η) and (y - η)² share their y - η."""


class SoftplusGroup(Group): ...


class SigmoidGroup(Group): ...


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
            _elementary(terms.condition, response),
            *(build(case, labels, response) for case in (terms.if_true, terms.if_false)),
        )
    wanted = [(stage, names) for stage, names in zip(terms.stages, labels, strict=False) if names]
    flat = [_elementary(entry, response) for stage, _ in wanted for entry in stage]
    if terms.sign is not None and terms.sign.is_Symbol:
        flat = [entry.xreplace({SIGN: terms.sign}) for entry in flat]
    shared, reduced = sp.cse(flat, symbols=(Local(f"shared{number}", real=True) for number in count()))
    program = _Program(dict(shared), response, {name for _, names in wanted for name in names})
    if terms.sign is not None:
        program.definitions[SIGN] = terms.sign
    results = iter(reduced)
    return Kernel(tuple(program.stage([(name, next(results)) for name in names]) for _, names in wanted))


def _elementary(expr: sp.Expr, response: sp.Symbol | None) -> sp.Expr:
    """Softplus and sigmoid through one shared exponential, and sums in one spelling. No derivative follows this."""

    def decay(t: sp.Expr) -> sp.Expr:
        factors = sp.Mul.make_args(visit(t))
        return Decay(sp.Mul(*(abs(factor) if factor.is_Number else factor for factor in factors if factor != SIGN)))

    @cache
    def visit(node: sp.Expr) -> sp.Expr:
        if not node.args or node.is_number:
            return node
        first = node.args[0]
        if isinstance(node, p.Softplus):
            return SoftplusGroup(p.Larger(visit(first), 0) + p.Log1p(decay(first)))
        if isinstance(node, p.Sigmoid):
            return SigmoidGroup(p.Larger(decay(first), p.Less(0, visit(first))) / Group(1 + decay(first)))
        if isinstance(node, p.LogAddExp):
            return p.LogAddExp(*map(visit, node.args[:2]))
        if isinstance(node, sp.Abs):
            return sp.Abs((inner := visit(first)) * (-1 if inner.could_extract_minus_sign() else 1), evaluate=False)
        if node.is_Add:
            multiple, total = _content(node, response)
            return multiple * Group(sp.Add(*map(visit, total.args)))
        sigmoids = [factor for factor in node.args if isinstance(factor, p.Sigmoid)] if node.is_Mul else []
        for one, other in combinations(sigmoids, 2):
            if (shared := decay(one.args[0])) == decay(other.args[0]):  # sigmoid(t)·sigmoid(-t)
                return visit(node / one / other) * shared / Group(1 + shared) ** 2
        if isinstance(node, sp.sign) or (node.is_Pow and not node.exp.is_Integer):
            return node.func(*map(visit, node.args), evaluate=False)
        return node.func(*map(visit, node.args))

    return visit(expr)


def _content(total: sp.Expr, response: sp.Symbol | None) -> tuple[sp.Expr, sp.Expr]:
    """(c, s) with total = c·s, and the same s for 2y - 2η as for η - y."""
    sizes = {abs(term.as_coeff_Mul()[0]) for term in total.args}
    multiple = sizes.pop() if len(sizes) == 1 and total.is_finite is not False else sp.S.One
    signs = {term.as_coeff_Mul()[1]: bool(term.as_coeff_Mul()[0] < 0) for term in total.args}
    if len(signs) == 2 and response in signs:
        negative = not signs[response] if len(set(signs.values())) == 2 else signs[response]  # η - y
    else:
        negative = (
            signs.get(sp.S.One, total.could_extract_minus_sign())
            if len(signs) == 2
            else total.could_extract_minus_sign()
        )
    multiple *= -1 if negative else 1
    return multiple, sp.Add(*(term / multiple for term in total.args))


def _width(expr: sp.Expr) -> int:
    """About how many characters `expr` takes to print."""
    if not expr.args or expr.is_number:
        return len(expr.name) if expr.is_Symbol else 3 if expr.is_Rational else 18
    call = len(getattr(expr, "routine", "")) or 9 if expr.is_Function and not isinstance(expr, Group) else 0
    return call + sum(_width(argument) + 2 for argument in expr.args)


class _Program:
    """Orders the shared subexpressions by first need, and names them for what they are."""

    def __init__(self, definitions: dict[sp.Symbol, sp.Expr], response: sp.Symbol | None, reserved: set[str]) -> None:
        self.definitions, self.response, self.taken = definitions, response, set(reserved)
        self.written: dict[sp.Symbol, sp.Expr] = {}
        self.statements: list[tuple[sp.Symbol, sp.Expr]] = []

    def stage(self, outputs: Iterable[tuple[str, sp.Expr]]) -> Stage:
        self.statements, results = [], []
        for name, expr in outputs:
            expr = self._resolved(expr, name)
            if expr.args and not expr.is_number:
                expr = self._shortened(expr)
                self.statements.append((Local(name, real=True), expr))
                expr = self.statements[-1][0]
            results.append(expr)
        return Stage(tuple(self.statements), tuple(results))

    def _resolved(self, expr: sp.Expr, name: str = "") -> sp.Expr:
        """`expr` with its shared parts written out first. If it is itself one, that one takes `name`."""
        for symbol in (node for node in sp.preorder_traversal(expr) if node in self.definitions):
            if symbol not in self.written:
                definition = self._resolved(self.definitions[symbol])
                # A reciprocal is no cheaper than a division, and a number needs no name.
                reciprocal = definition.is_Pow and definition.exp == -1 and definition.base.is_Symbol
                inline = definition.is_number or reciprocal or definition.is_Symbol
                given = "sign" if symbol == SIGN else name if symbol == expr else ""
                self.taken.discard(given)
                self.written[symbol] = definition if inline else self._assigned(definition, given)
        return _substituted(expr, self.written)

    def _shortened(self, expr: sp.Expr) -> sp.Expr:
        while isinstance(expr, Group) and type(expr) is Group:
            expr = expr.args[0]
        while _width(expr) > _LONGEST_STATEMENT and expr.args and (largest := max(expr.args, key=_width)).args:
            if _width(largest) < 24:
                break
            if isinstance(expr, Group):
                return expr.func(self._shortened(largest))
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

        if isinstance(expr, (p.Condition, Decay, Group)):
            return {Decay: "decay", SoftplusGroup: "softplus", SigmoidGroup: "sigmoid"}.get(expr.func, "holds")
        if expr.is_Add:
            if expr.as_coeff_Add()[0] == 1:
                return named(expr - 1, "one_plus_{}", named(1 - expr, "one_minus_{}", "denominator"))
            differs = len({term.could_extract_minus_sign() for term in expr.args}) == 2
            observed = any(self.response in (term, -term) for term in expr.args) and len(symbols_of(expr)) > 1
            return "residual" if differs and observed else "difference" if differs else "total"
        if expr.is_Pow:
            patterns = {2: "{}_squared", -1: "inverse_{}", -2: "inverse_{}_squared", sp.S.Half: "root_{}"}
            return named(
                expr.base, patterns.get(expr.exp, "{}_power"), {2: "square", -1: "inverse"}.get(expr.exp, "power")
            )
        if expr.is_Mul:
            return self._product_name(expr, named)
        if isinstance(expr, p.Entry):
            return "entry"
        stem = getattr(expr, "routine", "").strip("_")
        return (
            stem
            or {"Where": "chosen"}.get(kind := type(expr).__name__)
            or named(expr.args[0], kind.lower() + "_{}", kind.lower() + "_term")
        )

    def _product_name(self, expr: sp.Expr, named: Callable[[sp.Expr, str, str], str]) -> str:
        if (-expr).is_Symbol:
            return named(-expr, "minus_{}", "negated")
        names = sorted(symbol.name for symbol in symbols_of(expr))
        if len(names) == 2 and names[0].startswith("eta") and names[1] in ("sign", str(self.response)):
            return "margin"
        ours = [
            factor
            for factor in sp.Mul.make_args(expr)
            if any(isinstance(part, Auxiliary) for part in symbols_of(factor))
        ]
        ours = [factor for factor in ours if not str(factor).startswith("factor")]
        if len(ours) == 1:
            inner = ours[0].args[0] if type(ours[0]) is Group else ours[0]
            return named(inner, "scaled_{}", "product") if inner.is_Symbol else f"scaled_{self._description(inner)}"
        return "product" if ours or expr.has(self.response or SIGN) else "factor"


def _substituted(expr: sp.Expr, values: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """`xreplace`, except that |x| stays |x| whatever SymPy believes of x."""
    if expr in values or not expr.args:
        return values.get(expr, expr)
    arguments = [_substituted(argument, values) for argument in expr.args]
    if type(expr) is Group and arguments[0].is_Symbol:
        return arguments[0]
    inert = isinstance(expr, (sp.Abs, sp.sign, sp.floor)) or (expr.is_Pow and not expr.exp.is_Integer)
    return expr.func(*arguments, evaluate=False) if inert else expr.func(*arguments)
