"""The algebra behind the rules, on one row's or one element's term. Each rewrite is sound on the stated domains."""

from collections.abc import Callable, Iterable
from functools import reduce

import sympy as sp

from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.knowledge import Knowledge


class Algebra:
    """`variables` change with the unknowns; `varying` change from one term of a sum to the next."""

    def __init__(self, knowledge: Knowledge, variables: frozenset[sp.Symbol], varying: frozenset[sp.Symbol]) -> None:
        self.knowledge, self.variables, self.varying = knowledge, variables, varying

    def moves(self, expr: sp.Basic) -> bool:
        return bool(symbols_of(expr) & self.variables)

    def negative_log(self, density: sp.Expr) -> sp.Expr:
        """-log(density) as a sum, with like terms gathered."""
        spell_out = not density.has(*(1 - call for call in density.atoms(fn.sigmoid))) and not density.is_Add
        return fn.released(self._gather(-term for term in self._log_terms(density, spell_out)))

    def _log_terms(self, expr: sp.Expr, spell_out: bool) -> list[sp.Expr]:
        def log(inner: sp.Expr, times: sp.Expr = sp.S.One) -> list[sp.Expr]:
            return [sp.Mul(times, term) for term in self._log_terms(inner, spell_out)]

        nonnegative = self.knowledge.nonnegative
        if expr.is_Mul:
            apart = [factor for factor in expr.args if nonnegative(factor)]
            rest = sp.Mul(*(factor for factor in expr.args if factor not in apart))
            if len(apart) > 0:
                return [term for factor in (*apart, rest) if factor != 1 for term in log(factor)]
            if all(nonnegative(part) for part in expr.as_numer_denom()[1:]) and sp.denom(expr) != 1:
                return log(sp.numer(expr)) + log(sp.denom(expr), sp.S.NegativeOne)
        elif isinstance(expr, sp.exp):
            return self._spread(expr.args[0])
        elif expr.is_Pow and (nonnegative(expr.base) or not expr.exp.is_even):
            return log(expr.base, expr.exp)  # the density is real and positive, so the base is
        elif isinstance(expr, sp.Piecewise):
            return self._log_cases(expr, spell_out)
        elif expr.is_Rational and expr.q > 1:
            return [sp.log(expr.p), -sp.log(expr.q)]
        elif isinstance(expr, sp.gamma) and self.knowledge.positive(expr.args[0]):
            # φp + φ(1 - p) is free of p.
            expanded = sp.Add(*(sp.expand_mul(term, deep=False) for term in sp.Add.make_args(expr.args[0])))
            return [sp.loggamma(expr.args[0] if self.moves(expanded) else expanded)]
        elif isinstance(expr, (sp.beta, sp.binomial, sp.factorial)) and self.moves(expr):
            return log(expr.rewrite(sp.gamma, deep=False))
        elif isinstance(expr, fn.sigmoid) and spell_out:
            return [-sp.log(1 + sp.exp(-expr.args[0]))]
        elif expr.is_Add and self.moves(expr) and all(map(nonnegative, expr.args)):
            fixed = sp.Add(*(term for term in expr.args if not self.moves(term)))
            if fixed != 1 and self.knowledge.positive(fixed) and not symbols_of(fixed) & self.varying:
                return [*log(fixed), sp.log(1 + (expr - fixed) / fixed)]
        return [sp.log(expr)]

    def _log_cases(self, cases: sp.Piecewise, spell_out: bool) -> list[sp.Expr]:
        if cases.args[-1].expr == 0 and len(cases.args) == 2 and not self.moves(cases.args[0].cond):
            return [sp.log(cases)]
        branches = [self._log_terms(value, spell_out) if value != 0 else [-sp.oo] for value, _ in cases.args]
        common = [term for term in branches[0] if all(term in branch for branch in branches)]
        rests = [sp.Add(*branch) - sp.Add(*common) for branch in branches]
        return [*common, sp.Piecewise(*((rest, case.cond) for rest, case in zip(rests, cases.args, strict=True)))]

    def _spread(self, expr: sp.Expr) -> list[sp.Expr]:
        """The terms of an exponent. A residual such as (y - η)/s stays whole."""
        if expr.is_Add:
            return [term for argument in expr.args for term in self._spread(argument)]
        moving = [factor for factor in sp.Mul.make_args(expr) if self.moves(factor)]
        if (
            len(moving) == 1
            and moving[0].is_Add
            and not all(term.as_coeff_Mul()[1].is_Symbol for term in moving[0].args)
        ):
            return [piece for term in moving[0].args for piece in self._spread(term * (expr / moving[0]))]
        return [expr]

    def _split(self, term: sp.Expr, belongs: Callable[[sp.Expr], bool]) -> tuple[sp.Expr, sp.Expr]:
        factors = sp.Mul.make_args(term)
        return sp.Mul(*filter(belongs, factors)), sp.Mul(*(factor for factor in factors if not belongs(factor)))

    def _gather(self, terms: Iterable[sp.Expr]) -> sp.Expr:
        """a·f + b·f = (a + b)·f, where f is a logarithm or depends on the unknowns."""
        logs = (sp.log, sp.loggamma)
        gathered: dict[sp.Expr, list[sp.Expr]] = {}
        for term in (piece for whole in terms for piece in sp.Add.make_args(whole)):
            if isinstance(cases := term.as_coeff_Mul()[1], sp.Piecewise):
                sign = term.as_coeff_Mul()[0]
                term = sp.Piecewise(*((self._gather([sign * value]), condition) for value, condition in cases.args))
            has_log = any(isinstance(factor, logs) and self.moves(factor) for factor in sp.Mul.make_args(term))
            core, coefficient = self._split(
                term,
                lambda factor: isinstance(factor, logs) or (not has_log and self.moves(factor)),  # noqa: B023
            )
            gathered.setdefault(core, []).append(coefficient)
        return sp.Add(*(self._signed(sp.Add(*coefficients), core) for core, coefficients in gathered.items()))

    def drop_constants(self, expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """(the terms that depend on the unknowns, the rest)."""
        kept, dropped = [], []
        for term in sp.Add.make_args(expr):
            if not self.moves(term):
                dropped.append(term)
            elif isinstance(term, sp.Piecewise) and not any(self.moves(case.cond) for case in term.args):
                halves = [(self.drop_constants(value), condition) for value, condition in term.args]
                kept.append(sp.Piecewise(*((pair[0], condition) for pair, condition in halves)))
                dropped.append(sp.Piecewise(*((pair[1], condition) for pair, condition in halves)))
            else:
                kept.append(term)
        return sp.Add(*kept), sp.Add(*dropped)

    def _shared_positive(self, expr: sp.Expr) -> bool:
        return not symbols_of(expr) & (self.variables | self.varying) and self.knowledge.positive(expr)

    def factor_out(self, expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """(c, f) with expr = c·f, where c is positive, known, and the same in every term of the sum."""
        if expr.is_Add or isinstance(expr, sp.Piecewise):
            values = expr.args if expr.is_Add else [case.expr for case in expr.args]
            pairs = [self.factor_out(value) for value in values]
            common = reduce(_common_factor, [factor for factor, rest in pairs if rest != 0] or [sp.S.One])
            rests = [sp.Mul(factor / common, rest) for factor, rest in pairs]
            if common == 1:
                return common, expr
            if expr.is_Add:
                return common, sp.Add(*rests)
            return common, sp.Piecewise(*zip(rests, (case.cond for case in expr.args), strict=True))
        outside, inside = list[sp.Expr](), list[sp.Expr]()
        for factor in sp.Mul.make_args(expr):
            if not self.moves(factor) and not self._shared_positive(factor**2):
                inside.append(factor)
            elif not self.moves(factor):
                for part in sp.Mul.make_args(sp.factor_terms(factor, clear=True) if factor.is_Add else factor):
                    sign = -1 if self._shared_positive(-part) else 1
                    (outside if self._shared_positive(sign * part) else inside).append(sign * part)
                    inside.append(sign)
            elif factor.is_Pow and not self.moves(factor.exp) and (factor.base.is_Mul or factor.base.is_Add):
                scale, base = self.factor_out(factor.base)
                whole = factor.exp.is_Integer or base.has(sp.Abs)  # (y/λ)^k reads better than y^k/λ^k
                outside.append(scale**factor.exp if whole else 1)
                inside.append(base**factor.exp if whole else factor)
            elif factor.is_Add or isinstance(factor, sp.Piecewise):
                scale, rest = self.factor_out(factor)
                outside.append(scale)
                inside.append(rest)
            else:
                inside.append(factor)
        return sp.Mul(*outside), sp.Mul(*inside)

    def _signed(self, coefficient: sp.Expr, core: sp.Expr) -> sp.Expr:
        """coefficient·core, written -(n - k)·f and not (k - n)·f."""
        if coefficient.is_Add and core != 1 and not self.knowledge.nonnegative(coefficient):
            negative = [term.could_extract_minus_sign() for term in coefficient.args if term.free_symbols]
            if self.knowledge.nonnegative(-coefficient) or (negative and all(negative)):
                return sp.Mul(-1, -coefficient, core)
        return coefficient * core


def _common_factor(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return sp.Mul(*(factor for factor in sp.Mul.make_args(a) if factor in sp.Mul.make_args(b)))


def join_signs(density: sp.Expr, y: sp.Symbol, variables: frozenset[sp.Symbol]) -> sp.Expr | None:
    """h(y·t), if the density is h(t) at y = 1 and h(-t) at y = -1."""
    plus, minus = (density.xreplace({y: sign}) for sign in (sp.S.One, sp.S.NegativeOne))
    candidates = [call.args[0] for call in sorted(plus.atoms(sp.Function), key=sp.default_sort_key)]
    for t in (*candidates, *sorted(variables, key=str)):
        for argument in (t, -t):
            mirrored = plus.xreplace({argument: -argument})
            if mirrored != plus and (
                mirrored == minus or fn.complement(mirrored) == 1 - minus or _same(mirrored, minus)
            ):
                return plus.xreplace({argument: y * argument})
    return None


def _same(a: sp.Expr, b: sp.Expr) -> bool:
    return sp.count_ops(a) < 12 and sp.cancel(sp.together((a - b).rewrite(fn.sigmoid, sp.exp))) == 0
