"""The body of a numpy module's `solve`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import sympy as sp

from whyloss.codegen.input_checks import call_lines, text
from whyloss.codegen.kernel import Local
from whyloss.codegen.printer import Printer, wrapped
from whyloss.codegen.prior_code import whitening_lines
from whyloss.codegen.row_terms import satisfied
from whyloss.derive.closed_form import Estimate, MaxOver, MinOver, NormalEquations, closed_form
from whyloss.derive.domains import REAL, Requirement
from whyloss.derive.totals import ROW_COUNT, SumOver
from whyloss.derive.vector_laws import MultivariateNormal

if TYPE_CHECKING:
    from whyloss.codegen.numpy_target import NumpyModule


def solve_lines(m: NumpyModule) -> list[str]:
    """Empty where there is no closed form."""
    found = closed_form(m.derivation)
    if found is None:
        return []
    lines = _normal_equations(m, found) if isinstance(found, NormalEquations) else _estimates(m, found)
    counted = m.is_mean or (isinstance(found, tuple) and any(estimate.value.has(ROW_COUNT) for estimate in found))
    return [f"{m.n} = _total_weight({m.weights}, {m.rows})"] * counted + lines


def _normal_equations(m: NumpyModule, equations: NormalEquations) -> list[str]:
    design, lines, priors = m.designs[0], [], []
    size = f"{design}.shape[1]"
    if equations.penalties:
        lines.append(
            f"covered = _penalized(slice(None), {size}, _positions({text(m.unpenalized)}, {m.unpenalized}, {size}))"
        )
    for number, penalty in enumerate(equations.penalties, 1):
        root, center = m.plain(sp.sqrt(penalty.curvature / 2)), m.plain(penalty.target)
        if isinstance(law := penalty.term.factor.law, MultivariateNormal):
            lines += whitening_lines(m, law, f"len(np.empty({size})[covered])")
            root, center = f"{root} * whitener", "center"
        priors.append("prior" + str(number) * (len(equations.penalties) > 1))
        lines += call_lines(f"{priors[-1]} = _prior_rows", [size, "covered", root, center])
    lines.append(f"row_weights = _weighted({m.plain(equations.data.curvature / 2)}, {m.weights}, {m.rows})")
    return lines + call_lines(
        "return _least_squares", [text(design), design, m.plain(equations.data.target), "row_weights", *priors]
    )


def _estimates(m: NumpyModule, estimates: tuple[Estimate, ...]) -> list[str]:
    lines, totals = [], dict[sp.Expr, sp.Symbol]()
    if m.derivation.penalties:
        lines += [
            f"if len(list({m.unpenalized})):",
            '    raise ValueError("This closed form holds only with every prior in place.")',
        ]
    for estimate in estimates:
        needed = sp.Tuple(estimate.value, *(need.expr for need in estimate.conditions)).atoms(SumOver, MaxOver, MinOver)
        for node in sorted(needed - totals.keys(), key=sp.default_sort_key):
            body, word = node.args[0], {SumOver: "sum", MaxOver: "max", MinOver: "min"}[node.func]
            totals[node] = Local(
                f"{word}_{m.names.shown(body)}" if body.is_Symbol else f"{word}_{len(totals) + 1}", real=True
            )
            reduced = (
                f"_total({m.plain(body)}, {m.weights}, {m.rows})"
                if word == "sum"
                else f"_present({m.plain(body)}, {m.weights}).{word}()"
            )
            lines += wrapped(f"{totals[node]} = {reduced}", "")
        name = m.names(estimate.unknown)
        lines += wrapped(f"{name} = {m.plain(estimate.value.xreplace(totals))}", "")
        for need in estimate.conditions:
            expr = estimate.unknown if need.expr == estimate.value else need.expr.xreplace(totals)
            if need.domain != REAL:
                test = Printer(m.names)(satisfied([Requirement(expr, need.domain, "")]))
                shown = m.about.formula(need.expr.replace(SumOver, lambda body, _: sp.Function("sum")(body)))
                what = text(
                    f"For the closed form, {m.names.shown(estimate.unknown) if expr == estimate.unknown else shown}"
                )
                lines += call_lines("_require", [test, what, m.plain(expr), text(need.domain.phrase)])
    values = ", ".join(m.names(unknown.symbol) for unknown in m.assumptions.unknowns)
    return [*lines, f'return _unknowns("The estimate", [{values}])']
