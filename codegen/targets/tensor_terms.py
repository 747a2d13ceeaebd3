"""The elementwise functions of a jax or torch module, with derivatives in the predictors and in the constants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel
from whyloss.codegen.kernels.layout import LOG_DETERMINANT, Layout
from whyloss.codegen.kernels.ranges import LOSS
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.symbolic.calculus import symbols_of


@dataclass(frozen=True)
class TensorTerm:
    name: str
    expr: sp.Expr
    factor: Factor
    inputs: Sequence[sp.Symbol]
    about: str
    range_key: str = LOSS
    result: str = "loss"

    def kernels(self, layout: Layout) -> Iterator[tuple[list[sp.Symbol], Branch | Kernel]]:
        """(variables, kernel): in the slots, exactly as in numpy, and then in every constant that allows it too."""
        slots = [slot.symbol for slot in self.factor.slots]

        def kernel(constants: Sequence[sp.Symbol]) -> Branch | Kernel | None:
            try:
                return layout.kernel(self.expr, self.factor, (0, 1, 2), [*slots, *constants], self.result)
            except WhylossError:  # a primitive has no accurate derivative in one of its arguments
                return None

        yield slots, layout.kernel(self.expr, self.factor, (0, 1, 2), slots, self.result)
        constants = self.smooth_constants(layout)
        found = kernel(constants) if constants else None
        if found is None:
            constants = [constant for constant in constants if kernel([constant]) is not None]
            found = kernel(constants) if constants else None
        if found is not None:
            yield [*slots, *constants], found

    def smooth_constants(self, layout: Layout) -> list[sp.Symbol]:
        """Not counts or flags, not what sorts the rows into cases, and not what a missing factor depends on."""
        real = {constant.symbol for constant in layout.assumptions.constants if not constant.domain.discrete}
        conditions = [case.cond for node in self.expr.atoms(sp.Piecewise) for case in node.args]
        tests = (test for condition in conditions for test in condition.atoms(sp.core.relational.Relational))
        barred = [test for test in tests if self.factor.variables.isdisjoint(symbols_of(test))]
        for part in self.factor.law.family():
            if isinstance(part, Applied) and self.result == "loss":
                barred += [part.bindings[parameter] for parameter in part.distribution.unsafe_parameters]
        allowed = (real | {LOG_DETERMINANT}).difference(*map(symbols_of, barred))
        return [symbol for symbol in self.inputs if symbol in allowed]
