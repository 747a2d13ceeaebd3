"""A kernel: the target-neutral straight-line form of a function, with common subexpressions shared."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, count

import sympy as sp

from whyloss.codegen.kernels.elementary import Decay, LogisticGroup, SigmoidGroup, SoftplusGroup, Variance, elementary
from whyloss.codegen.kernels.local_names import LocalNames
from whyloss.codegen.kernels.row_terms import SIGN, Cases, Derivatives
from whyloss.codegen.kernels.spelling import spelled
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.primitives import Group, Regime
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.functions import Auxiliary


class Local(Auxiliary):
    """A kernel's own variable. `comment` goes beside the statement that assigns it."""

    comment: str

    def __new__(cls, name: str, comment: str = "", **assumptions: bool) -> "Local":
        local = sp.Symbol.__xnew__(cls, name, **assumptions)  # not from SymPy's cache, which knows only the name
        local.comment = comment
        return local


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
    names: tuple[str, str] = ("", "")  # of its two cases, such as y_at_zero; no others in the kernel share them

    @property
    def symbols(self) -> frozenset[sp.Symbol]:
        return symbols_of(sp.Tuple(self.condition, *self.statements)) | self.if_true.symbols | self.if_false.symbols


def build(
    terms: Cases | Derivatives, labels: Sequence[Sequence[str]], response: sp.Symbol | None = None
) -> Branch | Kernel:
    """`labels` names the results, stage by stage. A stage with no labels is left out."""
    taken: set[str] = set()

    def built(node: Cases | Derivatives, parent: str) -> Branch | Kernel:
        if isinstance(node, Derivatives):
            return _straight(node, labels, response)
        first, second = (_unused(name, parent, taken) for name in _case_names(node))
        cases = built(node.if_true, first), built(node.if_false, second)
        if node.regime is None:
            return Branch(elementary(node.condition, response), *cases, names=(first, second))
        (test,) = _straight(Derivatives(((node.condition,),)), [["is_special"]], response).stages
        return Branch(test.results[0], *cases, node.regime, test.statements, (first, second))

    return built(terms, "")


def result_names(value: str, variables: Sequence[sp.Symbol]) -> list[list[str]]:
    """What a kernel calls its value, its first derivatives and its second."""
    if len(variables) == 1:
        return [[value], ["slope"], ["curvature"]]
    short = [symbol.name.removeprefix("eta_") for symbol in variables]
    pairs = combinations_with_replacement(short, 2)
    return [[value], [f"slope_{name}" for name in short], [f"curvature_{a}_{b}" for a, b in pairs]]


def _case_names(cases: Cases) -> tuple[str, str]:
    if cases.regime is not None:
        return cases.regime.label, "usual"
    holds, fails = spelled(cases.condition), spelled(cases.condition, holds=False)
    return (holds, fails) if holds and fails else ("inside", "outside")


def _unused(name: str, parent: str, taken: set[str]) -> str:
    """A case that recurs is told apart by the case that it lies in."""
    name = f"{parent}_{name}" if name in taken else name
    taken.add(name)
    return name


def _straight(terms: Derivatives, labels: Sequence[Sequence[str]], response: sp.Symbol | None) -> Kernel:
    wanted = [(stage, names) for stage, names in zip(terms.stages, labels, strict=False) if names]
    flat, sign = [entry for stage, _ in wanted for entry in stage], terms.sign
    if sign is not None and not sign.is_Symbol and _always_negated(SIGN, flat[0]):
        flat, sign = [entry.xreplace({SIGN: -SIGN}) for entry in flat], -sign  # which saves negating it
    flat = [elementary(entry, response) for entry in flat]
    if sign is not None and sign.is_Symbol:
        flat = [entry.xreplace({SIGN: sign}) for entry in flat]
    unnamed = (Local(f"part{number:05}", real=True) for number in count())
    shared, reduced = sp.cse(flat, symbols=unnamed, order="none")
    program = _Program(dict(shared) | ({} if sign is None else {SIGN: sign}), reduced, unnamed)
    results = iter(reduced)
    stages = [program.stage([(name, next(results)) for name in names]) for _, names in wanted]
    return _named(stages, LocalNames(program.statements, program.serves, program.given, response))


def _always_negated(symbol: sp.Symbol, expr: sp.Expr) -> bool:
    return all(product.as_coeff_Mul()[0] < 0 for product in expr.atoms(sp.Mul) if symbol in product.args)


class _Program:
    """Puts statements in the order of their first need, and decides which parts get one of their own."""

    def __init__(self, shared: dict[sp.Symbol, sp.Expr], results: list[sp.Expr], unnamed: Iterator[Local]) -> None:
        self.shared, self.unnamed = shared, unnamed
        everything = sp.Tuple(*shared.values(), *results)
        calls = everything.atoms(sp.Function, sp.Pow)
        self.times_passed = Counter(argument for call in calls for argument in call.args)
        self.written: dict[sp.Expr, sp.Expr] = {}
        self.statements: dict[sp.Symbol, sp.Expr] = {}
        self.given: dict[sp.Symbol, str] = {}  # the names of the results, and of the sign
        self.serves: dict[sp.Symbol, str] = {}  # the first result that needs each variable
        self._result = ""

    def stage(self, outputs: Iterable[tuple[str, sp.Expr]]) -> Stage:
        start, results = len(self.statements), []
        for self._result, expr in outputs:
            is_new = expr not in self.written and (expr in self.shared or bool(expr.args) and not expr.is_number)
            value = self._visited(self.shared.get(expr, expr), whole=True) if is_new else self._visited(expr)
            if value.args and not value.is_number:
                value = self.written[expr] = self._assigned(value, self._result)
            results.append(value)
        return Stage(tuple(self.statements.items())[start:], tuple(results))

    def _visited(self, expr: sp.Expr, whole: bool = False) -> sp.Expr:
        """`expr` after the statements that it needs. A `whole` one is about to get a statement of its own."""
        if expr in self.written:
            return self.written[expr]
        if expr in self.shared:
            self.written[expr] = self._shared(expr)
            return self.written[expr]
        if not expr.args or expr.is_number:
            return expr
        value = self._with_named_constant(_rebuilt(expr, [self._visited(argument) for argument in expr.args]))
        # These stand alone so that each can have a comment, or a name that says which entry it is.
        if isinstance(value, (Decay, LogisticGroup, p.Entry, p.Jet)) and not whole:
            value = self.written[expr] = self._assigned(value)
        return value

    def _shared(self, symbol: sp.Symbol) -> sp.Expr:
        value = _without_brackets(self._visited(self.shared[symbol], whole=True))
        if symbol == SIGN:
            self.statements[SIGN], self.given[SIGN] = value, "sign"
            return SIGN
        # Unless it is passed to several functions, a minus stays outside, since sums absorb it.
        sign = -1 if value.is_Mul and value.args[0] == -1 and self.times_passed[symbol] < 2 else 1
        value *= sign
        is_reciprocal = value.is_Pow and value.exp == -1 and value.base.is_Symbol  # no cheaper than a division
        is_pair = value.is_Mul and len(value.args) == 2 and all(part.is_Atom for part in value.args)
        if value.is_number or value.is_Symbol or is_reciprocal or (is_pair and not self.times_passed[symbol]):
            return sign * value  # these are clearer than any name
        return sign * self._assigned(value)

    def _with_named_constant(self, expr: sp.Expr) -> sp.Expr:
        """An irrational term or factor, such as log(2π)/2, gets a name."""
        number = expr.func(*(part for part in expr.args if part.is_number)) if expr.is_Add or expr.is_Mul else sp.S.One
        if number.is_Number or not number.is_finite or number.has(sp.Float) or expr.is_number:
            return expr
        sign = -1 if number.is_negative else 1
        if sign * number not in self.written:
            shortest = min(sign * number, sp.logcombine(2 * sign * number) / 2, key=sp.count_ops)  # log(2π)/2
            self.written[sign * number] = self._assigned(shortest)
        return expr.func(sign * self.written[sign * number], *(part for part in expr.args if not part.is_number))

    def _assigned(self, expr: sp.Expr, name: str = "") -> sp.Symbol:
        symbol = next(self.unnamed)
        self.statements[symbol], self.serves[symbol] = _without_brackets(expr), self._result
        if name:
            self.given[symbol] = name
        return symbol


def _without_brackets(expr: sp.Expr) -> sp.Expr:
    return _without_brackets(expr.args[0]) if type(expr) is Group else expr


def _named(stages: Sequence[Stage], names: LocalNames) -> Kernel:
    final = {symbol: Local(name, _comment(symbol, names), real=True) for symbol, name in names.names.items()}
    return Kernel(
        tuple(
            Stage(
                tuple((final[symbol], _substituted(expr, final)) for symbol, expr in stage.statements),
                tuple(_substituted(result, final) for result in stage.results),
            )
            for stage in stages
        )
    )


def _comment(symbol: sp.Symbol, names: LocalNames) -> str:
    """The identity behind a statement whose form is chosen for accuracy."""
    expr = names.definitions[symbol]

    def shown(formula: sp.Expr) -> str:
        plain = {part: sp.Symbol(names.name_of(part)) for part in symbols_of(formula)}
        return "..." if formula.has(p.Primitive) else str(formula.xreplace(plain))

    if symbol == SIGN:
        return "1 for the larger label, and -1 for the smaller"
    if expr.is_number:
        return str(expr)
    if isinstance(expr, Decay):
        return "at most 1, so nothing overflows"
    if isinstance(expr, SoftplusGroup):
        return f"log(1 + exp({shown(names.logit_of(expr))}))"
    if isinstance(expr, SigmoidGroup):
        return f"1/(1 + exp({shown(-names.logit_of(expr))}))"
    if isinstance(expr, Variance):
        return f"sigmoid({shown(names.logit_of(expr))})*sigmoid({shown(-names.logit_of(expr))})"
    if isinstance(expr, p.Exp) and any(map(_is_logarithm, map(names.defined, symbols_of(expr)))):
        return "a product, formed in logarithms so that no factor overflows"
    return ""


def _is_logarithm(expr: sp.Expr) -> bool:
    return isinstance(expr, (p.Logarithm, SoftplusGroup))


def _substituted(expr: sp.Expr, values: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """`xreplace`, except that |x| stays |x| whatever SymPy believes of x."""
    if expr in values or not expr.args:
        return values.get(expr, expr)
    return _rebuilt(expr, [_substituted(argument, values) for argument in expr.args])


def _rebuilt(expr: sp.Expr, arguments: Sequence[sp.Expr]) -> sp.Expr:
    if type(expr) is Group and arguments[0].is_Symbol:
        return arguments[0]
    inert = isinstance(expr, (sp.Abs, sp.sign, sp.floor)) or (expr.is_Pow and not expr.exp.is_Integer)
    return expr.func(*arguments, evaluate=False) if inert else expr.func(*arguments)
