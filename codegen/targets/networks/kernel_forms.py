"""What the network targets ask about a kernel, and the ways in which they change it."""

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp

from whyloss.codegen.kernels.elementary import SigmoidGroup, SoftplusGroup
from whyloss.codegen.kernels.kernel import Branch, Kernel, Local, Stage
from whyloss.codegen.kernels.local_names import LocalNames
from whyloss.codegen.stable import primitives as p
from whyloss.derive.symbolic.calculus import symbols_of


def formulas_in(kernel: Branch | Kernel) -> Iterator[sp.Expr]:
    if isinstance(kernel, Branch):
        yield from (kernel.condition, *(expr for _, expr in kernel.statements))
        yield from (*formulas_in(kernel.if_true), *formulas_in(kernel.if_false))
    else:
        for stage in kernel.stages:
            yield from (*(expr for _, expr in stage.statements), *stage.results)


def functions_in(kernel: Branch | Kernel) -> set[type]:
    calls = (call for expr in formulas_in(kernel) for call in expr.atoms(sp.Function))
    return {type(call) for call in calls if not call.is_number} - {p.Group}


def is_smooth(kernel: Branch | Kernel, functions: set[type]) -> bool:
    """Whether it has only whole powers and these functions: no case, kink or root that would mislead autodiff."""
    if isinstance(kernel, Branch) or any(result.is_number for stage in kernel.stages for result in stage.results):
        return False
    powers = (power for expr in formulas_in(kernel) for power in expr.atoms(sp.Pow) if not power.is_number)
    return functions_in(kernel) <= functions and all(power.exp.is_Integer for power in powers)


def special_forms(kernel: Branch | Kernel) -> list[Branch]:
    """The choices that a row passes on its way to the usual form, outermost first."""
    return [kernel, *special_forms(kernel.if_false)] if isinstance(kernel, Branch) and kernel.regime else []


def with_curvature_only_where(holds: sp.Expr, kernel: Branch | Kernel) -> Branch | Kernel:
    """NaN for each second derivative where a condition fails."""
    if isinstance(kernel, Branch):
        cases = [with_curvature_only_where(holds, case) for case in (kernel.if_true, kernel.if_false)]
        return replace(kernel, if_true=cases[0], if_false=cases[1])
    *lower, last = kernel.stages
    is_confirmed = Local("is_confirmed", "second derivatives were not verified elsewhere", real=True)
    results = tuple(p.Where(is_confirmed, result, sp.nan) for result in last.results)
    return Kernel((*lower, Stage((*last.statements, (is_confirmed, holds)), results)))


def with_whole_sigmoids(kernel: Branch | Kernel) -> Branch | Kernel:
    """Each softplus and sigmoid as one call, for a library that has them and pays for every operation."""
    if isinstance(kernel, Branch):
        cases = with_whole_sigmoids(kernel.if_true), with_whole_sigmoids(kernel.if_false)
        return replace(kernel, if_true=cases[0], if_false=cases[1])
    definitions = dict(statement for stage in kernel.stages for statement in stage.statements)
    names = LocalNames(definitions, {}, {symbol: symbol.name for symbol in definitions}, None)
    functions = {SoftplusGroup: p.Softplus, SigmoidGroup: p.Sigmoid}
    waiting = {}
    for symbol, expr in definitions.items():
        if type(expr) in functions:
            waiting[Local(symbol.name, real=True)] = functions[type(expr)](names.logit_of(expr))  # with no comment
        else:
            waiting[symbol] = expr
    stages = []
    for stage in kernel.stages:
        needed = set(symbols_of(sp.Tuple(*stage.results)))
        for symbol, expr in reversed(waiting.items()):
            needed |= symbols_of(expr) if symbol in needed else set()
        statements = tuple((symbol, waiting.pop(symbol)) for symbol in list(waiting) if symbol in needed)
        stages.append(Stage(statements, stage.results))
    return Kernel(tuple(stages))
