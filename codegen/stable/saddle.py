"""The saddle-point form of a log-density whose counts or shapes are huge.

Near the mode, terms of size a·log a cancel to almost nothing. Write log Γ(a) = a·log a - a + remainder for every
gamma function. What is left beside the remainders is a deviance, which is a sum of terms that are not negative:

    one count a with expected value m:     a·log(a/m) - a + m
    counts a and b that share a total:     a·log(a/(n·p)) + b·log(b/(n·q)), with n = a + b
    a table of four counts:                Σ a·log(a/m), with m what independence expects

The counts are the *cells*. Any gamma function of a sum of cells is a *margin*, as in a contingency table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, Mask, SpecialForm, has_logarithm, merged_logs, scaled
from whyloss.codegen.stable.gammas import HUGE_COUNT, log_of_size
from whyloss.codegen.stable.identities import is_identity
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size

_MOST_CELLS, _MOST_MASSES = 4, 5


class _SaddlePoint(p.Regime):
    label, about = "saddle_point", "For huge counts or shapes: a deviance, plus Stirling's remainders."


class _SaddlePointValue(_SaddlePoint):
    is_for_value_only = True


@dataclass(frozen=True)
class _Margin:
    cells: tuple[int, ...]
    count: sp.Expr  # of its log-gamma in the sum
    shift: int  # its argument, less the sum of its cells


def saddle_point(s: Context, flat: sp.Expr) -> SpecialForm | None:
    """`flat` may be a log-density or its negative."""
    for sign in (1, -1):
        if (found := _of_gammas(s, scaled(sign, flat)) or _of_bessel(s, scaled(sign, flat))) is not None:
            return found._replace(form=s.tidy(scaled(sign, found.form)))
    return None


def has_saddle_terms(expr: sp.Expr) -> bool:
    return bool(expr.has(p.GammaOf, p.AnyOrderBesselJet))


def _of_bessel(s: Context, loss: sp.Expr) -> SpecialForm | None:
    """I_k(2√(mn)) sums over two counts that differ by k. Beside m + n - (k/2)·log(m/n), it gives their deviance."""
    terms = sp.Add.make_args(loss)
    entry = next((-term for term in terms if isinstance(-term, p.Entry) and (-term).has(p.AnyOrderBesselJet)), None)
    plain = [term for term in terms if not has_logarithm(term)]
    masses = [term for term in plain if term.free_symbols and s.knowledge.nonnegative(term)]
    if entry is None or len(masses) > _MOST_MASSES:
        return None
    order, t = entry.args[0].args
    x = next((-term for term in plain if s.knowledge.nonnegative(-term) and is_identity(s, -term, p.Exp(t))), None)
    pair = next((two for two in combinations(masses, 2) if x and is_identity(s, 4 * two[0] * two[1], x**2)), None)
    if pair is None:
        return None
    logs, size = [s.tidy(s.log(mass)) for mass in pair], order.args[0] if isinstance(order, sp.Abs) else order
    rest = loss - sp.Add(*pair) + x + entry
    leftovers = {k: s.tidy(rest + scaled(k / 2, logs[0] - logs[1])) for k in (size, -size)}
    k = min(leftovers, key=lambda k: tree_size(leftovers[k]))
    form = p.Entry(p.DifferenceDevianceJet(*logs, k), 0) - p.Entry(p.BesselRemainderJet(order, t), 0) + leftovers[k]
    return SpecialForm(p.LessEqual(p.AnyOrderBesselJet.small_order, order), form, _SaddlePoint)


def _of_gammas(s: Context, loss: sp.Expr) -> SpecialForm | None:
    gammas = {
        call.args[0]: count for count, call in _terms(loss) if isinstance(call, p.GammaOf) and call.has(sp.Symbol)
    }
    rest = loss - sp.Add(*(count * p.GammaOf(argument) for argument, count in gammas.items()))
    candidates = [argument for argument, count in gammas.items() if count == 1]
    cells = [one for one in candidates if not _as_margin(one, 1, [other for other in candidates if other != one])]
    totals = {argument: count for argument, count in gammas.items() if argument not in cells}
    # A table's form serves tiny shapes too, so they are raised by 1: log Γ(a) = log Γ(a + 1) - log a.
    shapes = [cell for cell in cells if len(cells) == _MOST_CELLS and not s.knowledge.integer(cell)]
    cells = [cell + 1 if cell in shapes else cell for cell in cells]
    margins = [_as_margin(argument, count, cells) for argument, count in totals.items()]
    if len(cells) not in (1, 2, _MOST_CELLS) or not all(margins):
        return None
    if all(s.knowledge.range(cell).high.value <= HUGE_COUNT for cell in cells):
        return None
    found = _Table(s, cells, [margin for margin in margins if margin]).special_form(rest)
    return found and found._replace(form=reduce(partial(_less_log, s), shapes, found.form))


def _less_log(s: Context, form: sp.Expr, shape: sp.Expr) -> sp.Expr:
    """form - log a. Where the form has log(a + k) for a count k, the two join, so that they vanish at k = 0."""
    for term in sp.Add.make_args(form):
        count = term.args[0] - shape if isinstance(term, p.Log) else sp.S.One
        if s.knowledge.integer(count) and s.knowledge.range(count).low == (0, True):
            return form - term + p.Log1p(count / shape)
    return form - s.log(shape)


def _terms(total: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    return (term.as_coeff_Mul() for term in sp.Add.make_args(total))


def _as_margin(argument: sp.Expr, count: sp.Expr, cells: Sequence[sp.Expr]) -> _Margin | None:
    for size in range(2, len(cells) + 1) if len(cells) <= _MOST_CELLS + 1 else ():
        for chosen in combinations(range(len(cells)), size):
            shift = sp.expand_mul(argument - sp.Add(*(cells[at] for at in chosen)))
            if shift.is_Integer and abs(shift) <= _MOST_CELLS:
                return _Margin(chosen, count, int(shift))
    return None


class _Table:
    def __init__(self, s: Context, cells: Sequence[sp.Expr], margins: Sequence[_Margin]) -> None:
        self.s, self.cells, self.margins = s, cells, margins
        self.sizes = [s.value(cell) for cell in cells]
        self.logs = [
            p.Log(s.value(cell)) if cell.is_Add and not s.wide(cell) else s.tidy(s.log(cell)) for cell in cells
        ]

    def total(self, margin: _Margin) -> sp.Expr:
        return sp.expand_mul(sp.Add(*(self.cells[at] for at in margin.cells)))

    def special_form(self, rest: sp.Expr) -> SpecialForm | None:
        s, plain = self.s, [term for term in sp.Add.make_args(rest) if not has_logarithm(term)]
        masses = [term for term in plain if term.free_symbols and s.knowledge.nonnegative(term)]
        is_single = len(self.cells) == 1
        split = self._rates(rest - sp.Add(*masses if is_single else ()))
        if split is None:
            return None
        rates, leftover = split
        if is_single:
            found = self._one_cell(rates[0], masses)
        else:
            found = self._two_cells(rates) if len(self.cells) == 2 else self._four_cells(rates)
        if found is None:
            return None
        remainders = [p.Entry(p.GammaRemainderJet(log), 0) for log in self.logs]
        remainders += [scaled(margin.count, self._margin_remainder(margin)) for margin in self.margins]
        kind = _SaddlePoint if any(map(s.moves, self.cells)) else _SaddlePointValue
        return found._replace(form=sp.Add(found.form, leftover, *remainders), kind=kind)

    def _margin_remainder(self, margin: _Margin) -> sp.Expr:
        """log Γ(n + k) = log Γ(n) + log n + ... + log(n + k - 1), and likewise downwards."""
        s, total = self.s, self.total(margin)
        steps = sp.Add(*(log_of_size(s, total + k) for k in range(min(margin.shift, 0), max(margin.shift, 0))))
        return p.Entry(p.GammaRemainderJet(log_of_size(s, total)), 0) + scaled(sp.sign(margin.shift), steps)

    def _rates(self, terms: sp.Expr) -> tuple[list[sp.Expr], sp.Expr] | None:
        """Each cell's L, and the rest, such that the terms are rest - Σ cell·L. The rest has no multiple of a cell."""
        opened = [_one_way(size) for size in self.sizes]
        atoms = {
            factor for size in opened for _, core in _terms(sp.expand_mul(size)) for factor in sp.Mul.make_args(core)
        }
        atoms = {atom for atom in atoms if not atom.is_number}
        mask = Mask(lambda node: node.is_Mul or (node.is_Add and any(map(node.has, atoms))))
        sizes = [sp.expand(mask(size)) for size in opened]
        basis = list(dict.fromkeys(core for size in sizes for _, core in _terms(size) if core != 1))
        basis.sort(key=lambda core: -len(sp.Mul.make_args(core)))

        def by_basis(total: sp.Expr) -> dict[sp.Expr, sp.Expr]:
            found: dict[sp.Expr, sp.Expr] = dict.fromkeys([*basis, sp.S.One], sp.S.Zero)
            for term in sp.Add.make_args(sp.expand(total)):
                core = next((core for core in basis if _divides(core, term, mask)), sp.S.One)
                found[core] += term / core
            return found

        matrix = sp.Matrix([[size.as_coefficients_dict().get(one, 0) for one in basis] for size in sizes])
        pivots = list(matrix.rref()[1])
        if len(pivots) < len(sizes):
            return None
        given = sp.Add(*(mask(_one_way(term)) for term in sp.Add.make_args(terms)))
        multiples = by_basis(given)
        rates = -matrix[:, pivots].T.inv() * sp.Matrix([multiples[basis[at]] for at in pivots])
        left = by_basis(given + sp.Add(*(size * rate for size, rate in zip(sizes, rates, strict=True))))
        if any(left[core] != 0 for core in basis):
            return None
        return [mask.lifted(sp.expand(rate)) for rate in rates], mask.lifted(left[sp.S.One])

    def _one_cell(self, rate: sp.Expr, masses: Sequence[sp.Expr]) -> SpecialForm | None:
        """The expected value e^L must be among the terms."""
        s, size = self.s, self.sizes[0]
        for count in range(1, len(masses) + 1) if len(masses) <= _MOST_MASSES else ():
            for chosen in combinations(masses, count):
                if is_identity(s, sp.Add(*chosen), p.Exp(rate)):
                    u = merged_logs(s, s.tidy(rate - self.logs[0]))
                    near = p.All(p.Less(HUGE_COUNT, size), p.Less(sp.Abs(u, evaluate=False), 1))
                    return SpecialForm(near, size * p.ExpExcess(u) + sp.Add(*masses) - sp.Add(*chosen))
        return None

    def _is_closed(self) -> bool:
        """Whether the terms -a of Stirling's formula cancel among themselves."""
        return sp.expand_mul(sp.Add(*self.cells, *(one.count * self.total(one) for one in self.margins))) == 0

    def _two_cells(self, rates: Sequence[sp.Expr]) -> SpecialForm | None:
        """Their shares e^L must sum to 1."""
        s = self.s
        if len(self.margins) != 1 or not self._is_closed() or not is_identity(s, sum(map(p.Exp, rates)), sp.S.One):
            return None
        v = merged_logs(s, s.tidy(rates[0] - rates[1] - self.logs[0] + self.logs[1]))
        deviance, size = p.Entry(p.SplitDevianceJet(*self.logs, v), 0), sp.Abs(v, evaluate=False)
        if symbols_of(v) & symbols_of(sp.Tuple(*self.sizes)) & s.variables:
            # Far from the mode, the derivative through a cell would cancel against that through the log-odds.
            return SpecialForm(p.All(*(p.Less(HUGE_COUNT, one) for one in self.sizes), p.Less(size, 1)), deviance)
        # The usual form is exact for a count of 0, and for a share of 0.
        counts = [cell.as_coeff_Add()[1] for cell in self.cells if s.knowledge.integer(cell)]
        tests = [p.Less(0, count) for count in counts if s.knowledge.range(count).low == (0, True)]
        tests += [p.Less(size, sp.oo)] if s.may_be_infinite(v) else []
        return SpecialForm(p.All(p.Less(HUGE_COUNT, p.Larger(*self.sizes)), *tests), deviance, takes_all_large=True)

    def _four_cells(self, rates: Sequence[sp.Expr]) -> SpecialForm | None:
        """They must form a table with both its rows, both its columns and its total, and have no other terms."""
        lines = [set(margin.cells) for margin in self.margins if margin.count == -1 and len(margin.cells) == 2]
        if any(rates) or len(lines) != 4 or len(self.margins) != 5 or not self._is_closed():
            return None
        opposite = next((at for at in (1, 2, 3) if {0, at} not in lines), None)
        if opposite is None:
            return None
        a, b, c, d = (self.logs[at] for at in (0, *(at for at in (1, 2, 3) if at != opposite), opposite))
        deviance = p.Entry(p.TableDevianceJet(a, b, c, d, merged_logs(self.s, self.s.tidy(b + c - a - d))), 0)
        # The usual form steps by whole numbers where it can, and is exact for any shapes while those are small.
        steps = [size for cell, size in zip(self.cells, self.sizes, strict=True) if self.s.knowledge.integer(cell)]
        return SpecialForm(p.Less(HUGE_COUNT, sp.Add(*steps or self.sizes)), deviance, takes_all_large=True)


def _one_way(term: sp.Expr) -> sp.Expr:
    """With sigmoid(-t) as 1 - sigmoid(t), and expm1 written out, so that equal coefficients look alike."""
    if isinstance(term, p.Sigmoid) and term.args[0].could_extract_minus_sign():
        return 1 - p.Sigmoid(-term.args[0])
    if isinstance(term, p.Expm1):
        return p.Exp(term.args[0]) - 1
    return term.func(*map(_one_way, term.args)) if term.is_Add or term.is_Mul else term


def _divides(monomial: sp.Expr, term: sp.Expr, mask: Mask) -> bool:
    """Of a monomial such as d/p, what stands above the line is enough."""
    factors = sp.Mul.make_args(monomial)
    above = [factor for factor in factors if not mask.lifted(factor).as_base_exp()[1].is_negative] or factors
    return all(factor in sp.Mul.make_args(term) for factor in above)
