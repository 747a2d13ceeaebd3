"""A formula of a torch or JAX module: its kernels, and the statements that hand them to the library's autodiff."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel
from whyloss.codegen.kernels.layout import LOG_DETERMINANT
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.kernels.row_validity import joint_conditions
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.targets.formulas import Formula
from whyloss.codegen.targets.networks.dialects import Dialect
from whyloss.codegen.targets.networks.float32 import Float32Trial, Interval
from whyloss.codegen.targets.networks.kernel_forms import is_smooth, special_forms, with_curvature_only_where
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import text
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Domain, Requirement

_LONGEST_BESIDE_A_TEST = 78  # characters


@dataclass(frozen=True)
class NamedKernel:
    name: str
    variables: Sequence[sp.Symbol]
    kernel: Branch | Kernel


class Term:
    """With `in_float32`, float32 is used wherever a trial finds it accurate. Otherwise all is float64."""

    def __init__(
        self, plan: Plan, formula: Formula, dialect: type[Dialect], in_float32: bool = True, name: str = ""
    ) -> None:
        self._for_curvature = [bound.condition() for bound in formula.bounds if bound.for_curvature]
        self.original, formula = (
            formula,
            replace(formula, bounds=tuple(b for b in formula.bounds if not b.for_curvature)),
        )
        self.plan, self.formula, self.dialect, self.in_float32 = plan, formula, dialect, in_float32
        self.name, self.inputs = name or f"_{formula.name}", plan.spelled(formula.inputs)
        own = (slot.symbol for slot in formula.factor.slots)
        self.slots = list(own if formula.variables is None else formula.variables)
        self.in_slots = NamedKernel(self.name, self.slots, formula.kernel((0, 1, 2)))
        self.trial = Float32Trial(formula, self.in_slots.kernel)

    def printer(self) -> Dialect:
        return self.dialect(self.plan, self.inputs[0])

    # Kernels

    @cached_property
    def kernels(self) -> list[NamedKernel]:
        """One in the slots, exactly as in numpy, and then one in every constant that allows it too."""

        def kernel(constants: Sequence[sp.Symbol]) -> Branch | Kernel | None:
            try:
                return self.formula.kernel((0, 1, 2), [*self.slots, *constants]) if constants else None
            except WhylossError:  # a primitive has no accurate derivative in one of its arguments
                return None

        constants = self.smooth_constants
        if (found := kernel(constants)) is None:
            constants = [constant for constant in constants if kernel([constant]) is not None]
            found = kernel(constants)
        if found is None:
            return [self.in_slots]
        return [self.in_slots, NamedKernel(f"{self.name}_in_constants", [*self.slots, *constants], found)]

    @cached_property
    def smooth_constants(self) -> list[sp.Symbol]:
        """Not counts or flags, not what sorts the rows into cases, and not what a missing factor depends on."""
        formula = self.formula
        real = {constant.symbol for constant in self.plan.assumptions.constants if not constant.domain.discrete}
        real |= {slot.symbol for slot in formula.factor.given if slot.map.inputs and not slot.map.per_row}
        barred = list(self._tests_of_data)
        for part in formula.factor.law.family():
            if isinstance(part, Applied) and formula.result == "loss":
                barred += [part.bindings[parameter] for parameter in part.distribution.unsafe_parameters]
        allowed = (real | {LOG_DETERMINANT}).difference(*map(symbols_of, barred))
        return [symbol for symbol in formula.inputs if symbol in allowed]

    @cached_property
    def _tests_of_data(self) -> list[sp.Basic]:
        conditions = [case.cond for node in self.formula.expr.atoms(sp.Piecewise) for case in node.args]
        tests = (test for condition in conditions for test in condition.atoms(sp.core.relational.Relational))
        return [test for test in tests if self.formula.factor.variables.isdisjoint(symbols_of(test))]

    @property
    def limits(self) -> list[str]:
        """The real constants that a real response is compared with, and so may equal."""
        assumptions = self.plan.assumptions
        tests = [symbols_of(test) for test in self._tests_of_data]
        tests += [frozenset(need.free_symbols) for need in self.formula.factor.data_checks]
        compared = set[sp.Symbol]().union(*(symbols for symbols in tests if assumptions.response in symbols))
        real = [one.symbol for one in assumptions.constants if not one.domain.discrete and one.symbol in compared]
        is_real = assumptions.response in self.formula.inputs and not assumptions.response_domain.discrete
        return self.plan.spelled(symbol for symbol in real if is_real and symbol in self.formula.inputs)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether the library's own autodiff can give every derivative that a kernel of slopes lacks."""
        formula, assumptions = self.formula, self.plan.assumptions
        if self.original.bounds or formula.factor.has_summaries or assumptions.response_domain.discrete:
            return False
        if len(self.smooth_constants) != len(assumptions.likelihood_constants):
            return False
        if not is_smooth(formula.kernel((0, 1)), self.dialect.smooth_functions):
            return False
        return self.dialect.is_eager or self.trial.is_accurate_throughout

    def definitions(self, brief: bool = False) -> list[str]:
        formula, show = self.formula, self.printer()
        if brief:
            slots = ", ".join(self.plan.spelled(self.slots))
            doc = f"{self.plan.about.formula(formula.expr)}, then its slopes in {slots}."
            return show.definitions(self.name, formula.kernel((0, 1)), formula.inputs, doc, staged=False)
        sources = []
        for one in self.kernels:
            doc = f"{formula.about}, then its derivatives in {', '.join(self.plan.spelled(one.variables))}"
            kernel = one.kernel
            if self._for_curvature:
                kernel = with_curvature_only_where(p.All(*self._for_curvature), kernel)
            sources += show.definitions(one.name, kernel, formula.inputs, f"{doc} up to `order`.", staged=True)
        return sources

    @property
    def _usual_name(self) -> str:
        """The kernel for ordinary rows. They need no special form, so the usual one serves if it takes every input."""
        choices = special_forms(self.in_slots.kernel)
        if not choices or not set(self.formula.inputs) <= choices[-1].if_true.symbols | choices[-1].if_false.symbols:
            return self.name
        return f"{self.name}_{choices[-1].names[1]}"

    # Statements

    def preparation(self, brief: bool = False) -> list[str]:
        """The statements that `call` needs, in a function that has the formula's inputs."""
        our, box = self.plan.names.ours, self._box
        lines = [f"{limit} = _as_limit({limit}, {self.plan.response})" for limit in self.limits]
        is_ordinary, head, valid = our("is_ordinary"), f"{our('valid')} =", self.printer()(self.formula.valid)
        first = self.name
        if box and self.dialect.is_eager:
            lines.append(f"{is_ordinary} = {' and '.join(self._tests_of_batch(box))}")
            if len(valid) > _LONGEST_BESIDE_A_TEST:
                lines += [f"{our('valid')} = None", f"if not {is_ordinary}:"]
                head = f"    {head}"
            else:
                valid = f"None if {is_ordinary} else {valid}"
            if self._usual_name != self.name:
                first = f"{self._usual_name} if {is_ordinary} else {self.name}"
        elif box:
            lines.append(f"{is_ordinary} = {' & '.join(self._within(*limits) for limits in box.items())}")
        lines.append(f"{head} {valid}")
        return lines if brief else [*lines, self.listing(first)]

    def listing(self, first: str) -> str:
        """The statement that lists each kernel under its variables. `first` is the code of the one in the slots."""
        keys = [_tuple([text(name) for name in self.plan.spelled(one.variables)]) for one in self.kernels]
        return f"{self.plan.names.ours('kernels')} = {_dict(keys, [first, *(one.name for one in self.kernels[1:])])}"

    def call(self, brief: bool = False) -> str:
        """The formula of each row, as the library's autodiff is to see it."""
        our = self.plan.names.ours
        if brief:
            passed = [self.name, f"[{', '.join(self.inputs)}]", str(len(self.slots)), our("valid")]
        else:
            passed = [our("kernels"), _dict(list(map(text, self.inputs)), self.inputs), our("valid")]
        if self.dialect.is_eager:
            passed.append(our("like"))
        elif self._box:
            passed += [self._usual_name, f"_all({our('is_ordinary')} | ~{our('valid')})"]
        elif self.may_overflow and not brief:
            passed.append(self.name)
        return f"_each_row({', '.join(passed)})"

    @property
    def may_overflow(self) -> bool:
        """Whether rows take float32 untested. An eager library always tests them, since that saves masking any."""
        return self.in_float32 and not self.dialect.is_eager and self.trial.is_accurate_throughout

    @property
    def takes_any_summaries(self) -> bool:
        """Whether float32 is accurate whatever the row's summaries are, with no further condition on them."""
        return self._box is not None and not self.formula.bounds and not self.formula.factor.requirements

    @property
    def _box(self) -> dict[sp.Symbol, Interval] | None:
        """The range that a batch is tested against, if there is one."""
        return self.trial.ordinary_range if self.in_float32 and not self.may_overflow else None

    def _within(self, symbol: sp.Symbol, interval: Interval) -> str:
        return f"_within({self.plan.names(symbol)}, {_short(interval.low)}, {_short(interval.high)})"

    def _tests_of_batch(self, box: dict[sp.Symbol, Interval]) -> list[str]:
        """That all rows are valid and lie in the box, in as few passes over them as can be."""
        formula, show, tests = self.formula, self.printer(), []
        for symbol, interval in box.items():
            domain, name = self.trial.domains[symbol], self.plan.names(symbol)
            if domain.values == (-1, 1):
                tests.append(f"_within({name}.abs(), 1, 1)")
                continue
            tests.append(self._within(symbol, interval))
            if _has_gaps(domain):
                tests.append(f"_holds({show(satisfied([Requirement(symbol, domain, '')]))})")
            elif domain.integer:
                tests.append(f"_is_whole({name})")
        joint = joint_conditions(self.plan.assumptions, formula.factor, formula.inputs, formula.bounds)
        return tests + [f"_holds({show(condition)})" for condition in joint]


def _has_gaps(domain: Domain) -> bool:
    """Whether it lacks some of the numbers, or of the whole numbers, between its ends."""
    is_run = domain.integer and len(domain.values) == domain.upper - domain.lower + 1
    return bool(domain.also) or (bool(domain.values) and not is_run)


def _short(number: float) -> str:
    """The shortest literal that is exactly this number."""
    mantissa, _, exponent = f"{number:.0e}".partition("e")
    forms = [repr(number).removesuffix(".0"), f"{mantissa}e{int(exponent)}"]
    return min((form for form in forms if float(form) == number), key=len)


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _dict(keys: Sequence[str], values: Sequence[str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in zip(keys, values, strict=True)) + "}"
