"""A loss on vectors and matrices as statements for any array library: from the operands, through the maps, to a term.

A target supplies the routines that the maps name, and these:

    _apply(kernel, *inputs)        a staged kernel on every entry
    _root(name, matrix)            the Cholesky factor of a covariance
    _sum_along(terms, size)        the sum over the last axis
    _positions(size)               0, 1, 2, ...
    _where_feasible(holds, loss)   inf where a constraint fails
    _value(array)                  its numbers, with no derivative

Rows, where an array has them, are its first axis. A covariance that is an operand or an unknown enters as its root.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import sympy as sp

from whyloss.codegen.kernels.layout import LOG_DETERMINANT, in_logs
from whyloss.codegen.kernels.ranges import LOSS, prior_key
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.targets.checks import Check
from whyloss.codegen.targets.formulas import Formula, Prior
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer, text
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.maps.forms import Determinant
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.maps.predictors import Map, Spelling
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.domains import Requirement


@dataclass
class Program:
    """After `lines`, and where `checks` hold, `result` is the loss. The lines call the kernels of `formulas`."""

    lines: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    formulas: list[Formula] = field(default_factory=list)
    result: str = ""
    share: str = "1.0"  # what multiplies exp(-result)


class Graph:
    """`printer` writes the constraints and the plain sums, for a library that spells them otherwise than numpy."""

    def __init__(self, plan: Plan, printer: Callable[[Spelling], Printer] = Printer) -> None:
        self.plan, self._printer = plan, printer

    def row_program(self, whole_density: bool = True, share_apart: bool = False) -> Program:
        """Each row's -log density with every observed variable given, or else its term of J over `plan.scale`.

        With `share_apart`, a latent class whose probability is simply an entry of a vector keeps that as `share`.
        """
        plan, program, losses = self.plan, Program(), []
        leaves = {operand.map: operand.name for operand in plan.operands}
        for term in plan.layout.observed:
            latent, factor = plan.layout.latent_class, term.factor
            if share_apart and latent and factor.variable == latent.symbol and factor.density in factor.variables:
                program.share = _Writer(plan, factor, program, leaves, self._printer).code(factor.density, ())
            elif whole_density or term.body != 0 or term.factor.constraints or term is plan.derivation.data:
                loss = _Writer(plan, term.factor, program, leaves, self._printer).loss(self.outer(term, whole_density))
                ratio = sp.S.One if whole_density else term.coefficient / plan.scale
                losses.append(loss if ratio == 1 else f"{plan.plain(ratio, as_factor=True)} * {loss}")
        program.result = " + ".join(losses)
        return program

    def prior_program(self, prior: Prior, whole_density: bool) -> Program:
        """The same for each of a prior's terms, from the unknowns in their own shapes."""
        plan, program, factor = self.plan, Program(), prior.term.factor
        leaves = {operand: operand.array_code((), plan.spell) for operand in factor.operands}
        writer = _Writer(plan, factor, program, leaves, self._printer)
        program.result = writer.loss(self.outer(prior.term, whole_density, prior), summed=False)
        return program

    def outer(self, term: Term, whole_density: bool, prior: Prior | None = None) -> Formula:
        """A factor's formula in its slots."""
        plan, factor, expr = self.plan, term.factor, term.nll if whole_density else term.body
        inner = {slot.symbol for slot in factor.inner_slots} - {slot.symbol for slot in factor.slots}
        if any(need.free_symbols & inner for need in factor.requirements):
            own = tuple(need for need in factor.requirements if not need.free_symbols & inner)
            factor = replace(factor, requirements=own)
        used = in_logs(expr).free_symbols.union(*(need.free_symbols for need in factor.constraints))
        slots, variable = [slot.symbol for slot in factor.slots], plan.names(factor.variable)
        key: str | None
        if prior:
            name = f"_prior_density{prior.number}" if whole_density else prior.loss.name
            about, key, first = (prior.nll if whole_density else prior.loss).about, prior_key(prior.number), []
        else:
            is_response = factor.variable == plan.layout.response
            name = "row_loss" if is_response else f"_loss_of_{variable}"
            name = f"_nll_of_{variable}" if whole_density else name
            about = f"-log of the density of {variable}" if whole_density else f"The term of J from {variable}"
            key = LOSS if is_response else None
            first = [factor.variable] if factor.variable in used or not factor.has_summaries else []
        others = [symbol for symbol in _in_order(plan, factor, used) if symbol not in (*first, *slots)]
        if plan.layout.scalar_rows and not (prior or whole_density):
            return plan.row_loss
        return plan.formula(name, about, expr, factor, [*first, *slots, *others], key)


def _in_order(plan: Plan, factor: Factor, symbols: Iterable[sp.Symbol]) -> list[sp.Symbol]:
    """Observed variables, then summaries that do not move, then constants, then anything else."""
    assumptions = plan.assumptions
    known = [one.symbol for one in assumptions.observations] + [slot.symbol for slot in factor.given]
    known += [one.symbol for one in assumptions.constants]
    return sorted(symbols, key=lambda symbol: (known.index(symbol) if symbol in known else len(known), symbol.name))


def aligned(code: str, own: Sequence[Plate], wanted: Sequence[Plate]) -> str:
    """An array over some plates, with axes added so that it meets one over more of them."""
    index = [":" if plate in own else "None" for plate in wanted if plate != OVER_ROWS]
    return f"{code}[..., {', '.join(index)}]" if "None" in index else code


class _Writer:
    """Adds the statements of one factor to a program."""

    def __init__(
        self,
        plan: Plan,
        factor: Factor,
        program: Program,
        leaves: dict[Map, str],
        printer: Callable[[Spelling], Printer],
    ) -> None:
        self.printer = printer
        self.plan, self.factor, self.program, self.known = plan, factor, program, dict(leaves)
        assumptions, slots = plan.assumptions, (*factor.slots, *factor.given, *factor.inner_slots)
        self.slots = {slot.symbol: slot for slot in slots}
        self.plates = {one.symbol: one.plates for one in (*assumptions.observations, *assumptions.constants)}
        self.plates |= {slot.symbol: slot.map.plates for slot in slots}
        self.moving = factor.variables
        self.uses = Counter(one for slot in factor.slots for one in slot.map.inputs)
        self.covariances = {one.symbol for one in assumptions.unknowns if one.covariance}

    def loss(self, formula: Formula, summed: bool = True) -> str:
        factor, names = self.factor, self.plan.names
        self._define_sizes(formula)
        loss = self._applied(formula, factor.plates)
        for need in factor.constraints:
            if need not in formula.factor.requirements:
                loss = f"_where_feasible({self._holds(need)}, {loss})"
        for plate in reversed(factor.plates) if summed else ():
            loss = loss if plate == OVER_ROWS else f"_sum_along({loss}, {self.plan.size(plate)})"
        given = {slot.symbol for slot in factor.given}
        for need in factor.data_checks:
            if need.free_symbols & given and need.free_symbols <= set(formula.inputs):
                self.program.checks.append(self.plan.checks.of(need))
        if not summed or len(self.plan.layout.observed) == 1:
            return loss
        name = names.ours(f"loss_of_{names(factor.variable)}")
        self.program.lines.append(f"{name} = {loss}")
        return name

    def _define_sizes(self, formula: Formula) -> None:
        """The determinant and the dimension of a covariance that is known by name."""
        for symbol, form in self.factor.forms.items():
            if symbol in self.slots:
                continue
            if isinstance(form, Determinant):
                matrix = self.plan.names(form.args[0])
                symbol, value = LOG_DETERMINANT, f"_log_det(_root({text(matrix)}, {matrix}))"
            else:
                value = self.plan.spell(form)
            if symbol in formula.inputs:
                self.program.lines.append(f"{self.plan.names(symbol)} = {value}")

    def _applied(self, formula: Formula, plates: Sequence[Plate]) -> str:
        inputs = [self.code(symbol, plates) for symbol in formula.inputs]
        self.program.formulas.append(formula)
        return f"_apply({', '.join([formula.name, *inputs])})"

    def code(self, symbol: sp.Symbol, plates: Sequence[Plate]) -> str:
        """The code of a symbol's values, ready to meet an array over these plates."""
        own, code = self.plates.get(symbol, ()), None
        if symbol in self.slots:
            code = self._slot(self.slots[symbol])
        elif symbol not in self.plates and (plate := next((one for one in plates if one.index == symbol), None)):
            own, code = (plate,), f"_positions({self.plan.size(plate)})"
        code = code or self.plan.names(symbol)
        is_number = not own and symbol not in self.moving
        return code if is_number else aligned(code, own, plates)

    def _slot(self, slot: Slot) -> str:
        if slot.map not in self.known:
            self._assign(slot.map, self.plan.names(slot.symbol), self._value(slot.map, slot.symbol.name))
        elif not slot.map.inputs and slot.map.unknown in self.covariances:
            raise WhylossError(f"A module cannot use the entries of the covariance {slot.map.unknown} one by one.")
        return self.known[slot.map]

    def _assign(self, map_: Map, name: str, value: str) -> None:
        self.program.lines.append(f"{name} = {value}")
        self.known[map_] = name

    def _value(self, map_: Map, purpose: str) -> str:
        if map_ in self.known:
            return self.known[map_]
        if (formula := map_.entry_formula) is None:
            inputs = [self._root(one) if one in map_.covariances else self._value(one, purpose) for one in map_.inputs]
            return map_.array_code(inputs, self.plan.spell)
        value = self._of_entries(map_, formula, purpose)
        if self.uses[map_] > 1:
            self._assign(map_, self.plan.names.ours(f"scores_of_{self.factor.variable}"), value)
        return self.known.get(map_, value)

    def _root(self, covariance: Map) -> str:
        if covariance in self.known and covariance.unknown in self.covariances:
            return self.known[covariance]
        return f"_root({text(self.plan.about.formula(covariance.form))}, {self._value(covariance, 'covariance')})"

    def _of_entries(self, map_: Map, formula: sp.Expr, purpose: str) -> str:
        """A sum of multiples of symbols is written out. Any other formula gets a kernel."""
        if all(part.is_Number or part.as_coeff_Mul()[1].is_Symbol for part in sp.Add.make_args(formula)):
            return self.printer(lambda symbol: self.code(symbol, map_.plates))(formula)
        variables = tuple(symbol for symbol in self.slots if symbol in formula.free_symbols & self.moving)
        others = _in_order(self.plan, self.factor, formula.free_symbols - set(variables))
        factor, about = replace(self.factor, requirements=()), f"Each entry's part of {purpose}"
        own = self.plan.formula(f"_term_of_{purpose}", about, formula, factor, [*variables, *others], result="term")
        is_observed = self.factor in self.plan.assumptions.observed and formula.has(factor.variable)
        return self._applied(
            replace(own, variables=variables, response=factor.variable if is_observed else None), map_.plates
        )

    def _holds(self, need: Requirement) -> str:
        """Whether a constraint on the entries of vectors holds for all of them."""
        outer = list(self.factor.plates)
        inner = [plate for symbol in sorted(need.free_symbols, key=str) for plate in self.plates.get(symbol, ())]
        plates = list(dict.fromkeys([*outer, *inner]))

        def spell(symbol: sp.Symbol) -> str:
            code = self.code(symbol, plates)
            return f"_value({code})" if symbol in self.moving else code

        extra = [plate for plate in plates[len(outer) :] if plate != OVER_ROWS]
        return f"({self.printer(spell)(satisfied([need]))})" + "".join(".all(-1)" for _ in extra)
