"""A kernel: the target-neutral straight-line form of a function, with common subexpressions shared."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import sympy as sp

from whyloss.codegen.kernels.elementary import elementary
from whyloss.codegen.kernels.local_names import describe
from whyloss.codegen.kernels.row_terms import SIGN, Cases, Derivatives
from whyloss.codegen.stable.primitives import Group, Regime
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.functions import Auxiliary

_LONGEST_STATEMENT = 92  # in characters, roughly


class Local(Auxiliary):
    """A kernel's own variable."""


@dataclass(frozen=True)
class Stage:
    """The statements that one more order of derivative needs, and the results of that order."""

    statements: tuple[tuple[sp.Symbol, sp.Expr], ...]
    results: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Kernel:
    stages: tuple[Stage, ...]

    @property
    def symbols(self) -> frozenset[sp.Symbol]:
        return symbols_of(sp.Tuple(*(part for stage in self.stages for part in (*stage.statements, *stage.results))))


@dataclass(frozen=True)
class Branch:
    condition: sp.Expr
    if_true: "Branch | Kernel"
    if_false: "Branch | Kernel"
    regime: type[Regime] | None = None
    statements: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()  # those that the condition needs

    @property
    def symbols(self) -> frozenset[sp.Symbol]:
        return symbols_of(sp.Tuple(self.condition, *self.statements)) | self.if_true.symbols | self.if_false.symbols


def build(
    terms: Cases | Derivatives, labels: Sequence[Sequence[str]], response: sp.Symbol | None = None
) -> Branch | Kernel:
    """`labels` names the results, stage by stage. A stage with no labels is left out."""
    if isinstance(terms, Cases):
        if_true, if_false = (build(case, labels, response) for case in (terms.if_true, terms.if_false))
        if terms.regime is None:
            return Branch(elementary(terms.condition, response), if_true, if_false)
        (test,) = _straight(Derivatives(((terms.condition,),)), [["is_special"]], response).stages
        return Branch(test.results[0], if_true, if_false, terms.regime, test.statements)
    return _straight(terms, labels, response)


def _straight(terms: Derivatives, labels: Sequence[Sequence[str]], response: sp.Symbol | None) -> Kernel:
    wanted = [(stage, names) for stage, names in zip(terms.stages, labels, strict=False) if names]
    flat, sign = [entry for stage, _ in wanted for entry in stage], terms.sign
    if sign is not None and not sign.is_Symbol and _always_negated(SIGN, flat[0]):
        flat, sign = [entry.xreplace({SIGN: -SIGN}) for entry in flat], -sign  # which saves negating it
    flat = [elementary(entry, response) for entry in flat]
    if sign is not None and sign.is_Symbol:
        flat = [entry.xreplace({SIGN: sign}) for entry in flat]
    shared, reduced = sp.cse(flat, symbols=(Local(f"shared{number}", real=True) for number in count()), order="none")
    program = _Program(dict(shared), reduced, response, {name for _, names in wanted for name in names})
    if sign is not None:
        program.definitions[SIGN] = sign
    results = iter(reduced)
    return Kernel(tuple(program.stage([(name, next(results)) for name in names]) for _, names in wanted))


def _always_negated(symbol: sp.Symbol, expr: sp.Expr) -> bool:
    return all(product.as_coeff_Mul()[0] < 0 for product in expr.atoms(sp.Mul) if symbol in product.args)


def _width(expr: sp.Expr) -> int:
    """About how many characters `expr` takes to print."""
    if not expr.args or expr.is_number:
        return len(expr.name) if expr.is_Symbol else 3 if expr.is_Rational else 18
    call = len(getattr(expr, "routine", "")) or 9 if expr.is_Function and not isinstance(expr, Group) else 0
    return call + sum(_width(argument) + 2 for argument in expr.args)


class _Program:
    """Orders the shared subexpressions by first need, and names them for what they are."""

    def __init__(
        self, definitions: dict[sp.Symbol, sp.Expr], results: list[sp.Expr], response: sp.Symbol | None, names: set[str]
    ) -> None:
        self.definitions, self.response, self.taken = definitions, response, set(names)
        calls = sp.Tuple(*definitions.values(), *results).atoms(sp.Function)
        self.times_passed = Counter(argument for call in calls for argument in call.args)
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
                given = "sign" if symbol == SIGN else name if symbol == expr else ""
                self.taken.discard(given)
                self.written[symbol] = self._named(definition, given, signed=self.times_passed[symbol] > 1)
        return _substituted(expr, self.written)

    def _named(self, expr: sp.Expr, name: str = "", signed: bool = False) -> sp.Expr:
        """What stands for `expr` from now on. Unless `signed`, a minus stays outside, since sums absorb it."""
        if expr.is_Mul and expr.args[0] == -1 and not (name or signed):
            return -self._named(-expr)
        # A reciprocal is no cheaper than a division, and a number needs no name.
        reciprocal = expr.is_Pow and expr.exp == -1 and expr.base.is_Symbol
        return expr if expr.is_number or reciprocal or expr.is_Symbol else self._assigned(expr, name)

    def _shortened(self, expr: sp.Expr) -> sp.Expr:
        while isinstance(expr, Group) and type(expr) is Group:
            expr = expr.args[0]
        while _width(expr) > _LONGEST_STATEMENT and expr.args and (largest := max(expr.args, key=_width)).args:
            if _width(largest) < 24:
                break
            if isinstance(expr, Group):
                return expr.func(self._shortened(largest))
            shorter = self._named(largest)
            expr = _substituted(expr, {largest: self._assigned(largest) if shorter == largest else shorter})
        return expr

    def _assigned(self, expr: sp.Expr, name: str = "") -> sp.Symbol:
        expr = self._shortened(expr)
        stem = name or describe(expr, self.response)
        name = next(
            name
            for name in (f"{stem}_{number}" if number > 1 else stem for number in count(1))
            if name not in self.taken
        )
        self.taken.add(name)
        self.statements.append((Local(name, real=True), expr))
        return self.statements[-1][0]


def _substituted(expr: sp.Expr, values: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """`xreplace`, except that |x| stays |x| whatever SymPy believes of x."""
    if expr in values or not expr.args:
        return values.get(expr, expr)
    arguments = [_substituted(argument, values) for argument in expr.args]
    if type(expr) is Group and arguments[0].is_Symbol:
        return arguments[0]
    inert = isinstance(expr, (sp.Abs, sp.sign, sp.floor)) or (expr.is_Pow and not expr.exp.is_Integer)
    return expr.func(*arguments, evaluate=False) if inert else expr.func(*arguments)
