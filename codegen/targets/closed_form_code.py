"""The body of a numpy module's `solve`."""

from whyloss.codegen.targets.closed_forms.arrays import ArrayWriter
from whyloss.codegen.targets.closed_forms.plain import PlainWriter
from whyloss.codegen.targets.plan import Plan
from whyloss.derive.solutions.solver import solution_of


def solve_lines(plan: Plan) -> list[str]:
    """Empty unless every unknown has a closed form."""
    solution = solution_of(plan.derivation)
    if not solution.complete:
        return []
    writer = PlainWriter if all(stage.scope is None for stage in solution.stages) else ArrayWriter
    return writer(plan, solution).body()
