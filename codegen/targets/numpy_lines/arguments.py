"""The statements that convert and check the arguments of a module that takes numpy arrays."""

from collections.abc import Callable, Iterable, Sequence

import sympy as sp

from whyloss.codegen.targets.checks import Check
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer, text
from whyloss.derive.model.assumptions import Constant
from whyloss.derive.symbolic.domains import NON_NEGATIVE, REAL


class Arguments:
    """`convert` names the routine that takes (name, value, shape), and `spell` gives the code of a symbol's value."""

    def __init__(self, plan: Plan, convert: str = "_shaped", spell: Callable[[sp.Symbol], str] | None = None) -> None:
        self.plan, self._convert, self._spell = plan, convert, spell or plan.names

    def required(self, checks: Iterable[Check]) -> list[str]:
        show = Printer(self._spell)
        lines = []
        for check in checks:
            arguments = [show(check.holds), text(check.subject), show(check.value), text(check.wanted)]
            lines.append(f"_require({', '.join([*arguments, text(check.hint)] if check.hint else arguments)})")
        return lines

    def shaped(self, name: str, shape: str) -> str:
        return f"{name} = {self._convert}({text(name)}, {name}, {shape})"

    @staticmethod
    def finite(name: str) -> str:
        return f'_require(np.isfinite({name}), {text(name)}, {name}, "finite")'

    # The whole data

    @property
    def data(self) -> list[str]:
        """Only the shapes of the designs and the response. Their values are checked a block at a time."""
        plan, rows, lines = self.plan, "None", []
        for design in plan.designs:
            lines.append(self.shaped(design, f"({rows}, None)"))
            rows = f"len({plan.designs[0]})"
        return [*lines, self.shaped(plan.response, f"({rows},)")]

    @property
    def finite_designs(self) -> list[str]:
        return [self.finite(design) for design in self.plan.designs]

    @property
    def scanned_designs(self) -> list[str]:
        """The same check, with no array of the design's size unless it fails."""
        ends = "np.isfinite([{0}.min(initial=0.0), {0}.max(initial=0.0)]).all() or np.isfinite({0})"
        return [f'_require({ends.format(name)}, {text(name)}, {name}, "finite")' for name in self.plan.designs]

    @property
    def weights(self) -> list[str]:
        name = self.plan.weights
        shaped = f"{self._convert}({text(name)}, {name}, {self.plan.response}.shape)"
        return [f"{name} = None if {name} is None else {shaped}"]

    @property
    def weights_check(self) -> list[str]:
        name = self.plan.weights
        holds = f"{name} is None or ({name} >= 0.0) & ({name} < np.inf)"
        return [f'_require({holds}, {text(name)}, {name}, "in [0, inf)")']

    @property
    def unknowns(self) -> list[str]:
        plan = self.plan
        size = None if plan.several_unknowns else plan.sizes()[0]
        return [self.shaped(plan.unknowns, f"({size},)"), self.finite(plan.unknowns)]

    def constants(self, constants: Sequence[Constant], lambdas: bool = False) -> list[str]:
        """Shared constants are checked here. Those of each row are only converted."""
        plan, lines = self.plan, []
        for constant in constants:
            name = plan.names(constant.symbol)
            if constant.per_row:
                lines.append(f"{name} = _per_row({text(name)}, {name}, len({plan.response}))")
            elif constant.is_scalar:
                lines += [self.shaped(name, "()"), *self.required(plan.checks.of_constants([constant]))]
        lines += self.required(plan.checks.of_priors(constants))
        return lines + self.lambdas if lambdas else lines

    @property
    def lambdas(self) -> list[str]:
        plan, lines = self.plan, []
        for lam in plan.layout.lambdas:
            lines += [self.shaped(plan.names(lam), "()"), *self.required(plan.checks.in_domain(lam, NON_NEGATIVE))]
        return lines

    @property
    def data_checks(self) -> list[str]:
        """What J needs of each row."""
        return self.required(self.plan.checks.of_rows(self.plan.layout.data_constants, shared_too=False))

    # The per-row functions

    @staticmethod
    def rows_call(names: Sequence[str]) -> str:
        return f"_rows({', '.join(f'{name}={name}' for name in names)})"

    def rows(self, names: Sequence[str]) -> str:
        head = ", ".join(names) if len(names) > 1 else f"({names[0]},)"
        return f"{head} = {self.rows_call(names)}"

    def pair(self, response: bool = True) -> list[str]:
        """Convert the arguments of `nll`, or without the response, those of `mean`."""
        plan, y = self.plan, self.plan.response
        numbers = [operand.name for operand in plan.operands if not operand.is_vector]
        numbers += plan.spelled(plan.row_constants)
        if not plan.summaries:
            return [self.rows([y, *numbers] if response else numbers)]
        lines = [self.shaped(y, "(None,)"), *([self.rows([y, *numbers])] if numbers else [])]
        for operand in plan.operands:
            if operand.is_vector:
                lines.append(self.shaped(operand.name, f"(len({y}), None)" if operand.map.per_row else "(None,)"))
        return lines

    @property
    def divergence(self) -> list[str]:
        """Convert and check the arguments of `kl`."""
        plan, formula = self.plan, self.plan.divergence
        assert formula is not None
        names = plan.spelled(formula.inputs)
        lines = [f"{name} = _array({text(name)}, {name}, (None,) * np.ndim({name}))" for name in names]
        needs = [*formula.factor.requirements]
        lines += self.required(
            [*map(plan.checks.of, needs), *plan.checks.of_constants(plan.layout.among(formula.inputs))]
        )
        head = ", ".join(names) if len(names) > 1 else f"({names[0]},)"
        return [*lines, f"{head} = np.broadcast_arrays({', '.join(names)})"]

    @property
    def finite_operands(self) -> list[str]:
        return [self.finite(operand.name) for operand in self.plan.operands]

    @property
    def finite_constants(self) -> list[str]:
        plan = self.plan
        constants = plan.row_constants
        return self.required(check for one in constants for check in plan.checks.in_domain(one.symbol, REAL))
