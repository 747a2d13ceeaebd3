"""The body of a numpy module's `solve`."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.kernels.kernel import Local
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.targets.numpy_chain import Chain
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer, call_lines, text, wrapped
from whyloss.derive.analysis.closed_form import Estimate, NormalEquations, closed_form
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.symbolic.domains import REAL, Requirement

_REDUCTIONS = {SumOver: "sum", MaxOver: "max", MinOver: "min"}


def solve_lines(m: Plan) -> list[str]:
    """Empty where there is no closed form."""
    found = closed_form(m.derivation)
    if found is None:
        return []
    lines = _normal_equations(m, found) if isinstance(found, NormalEquations) else _estimates(m, found)
    counted = m.is_mean or (isinstance(found, tuple) and any(map(_counts_rows, found)))
    return [f"{m.total_weight} = _total_weight({m.weights}, len({m.response}))"] * counted + lines


def _normal_equations(m: Plan, equations: NormalEquations) -> list[str]:
    design, lines, priors = m.designs[0], [], []
    size, covered, row_weights = f"{design}.shape[1]", m.names.ours("covered"), m.names.ours("row_weights")
    if equations.penalties:
        lines.append(f"{covered} = _penalized({m.unpenalized}, {size})")
    for penalty in equations.penalties:
        root, center = m.plain(sp.sqrt(penalty.curvature / 2)), m.plain(penalty.target)
        prior = next(prior for prior in m.priors if prior.term is penalty.term)
        if prior.summary:
            whitener, center = m.names.ours(f"whitener{prior.number}"), m.plain(prior.summary.arguments[0])
            lines += Chain(m).array_constants(prior)
            lines.append(f"_, {whitener} = {prior.summary.transform_code(f'np.zeros(len({covered}))', m.plain)}")
            root = f"{root} * {whitener}"
        priors.append(f"_prior_rows({size}, {covered}, {root}, {center})")
    curvature = m.plain(equations.data.curvature / 2)
    lines.append(f"({row_weights},) = _weighted([{curvature}], {m.weights}, len({m.response}))")
    return lines + call_lines(
        "return _least_squares", [text(design), design, m.plain(equations.data.target), row_weights, *priors]
    )


def _counts_rows(estimate: Estimate) -> bool:
    return any(expr.has(ROW_COUNT) for expr in (estimate.value, *(need.expr for need in estimate.conditions)))


def _estimates(m: Plan, estimates: tuple[Estimate, ...]) -> list[str]:
    lines, totals = [], dict[sp.Expr, sp.Symbol]()
    if m.derivation.penalties:
        lines += [
            f"if len(list({m.unpenalized})):",
            '    raise ValueError("This closed form holds only with every prior in place.")',
        ]

    def in_totals(expr: sp.Expr) -> sp.Expr:
        """`expr` in local names, once lines for those that are new have been added."""
        for node in sorted(expr.atoms(SumOver, MaxOver, MinOver) - totals.keys(), key=sp.default_sort_key):
            body, word = node.args[0], _REDUCTIONS[node.func]
            totals[node] = Local(
                f"{word}_{m.names(body)}" if body.is_Symbol else f"{word}_{len(totals) + 1}", real=True
            )
            reduced = (
                f"_total({m.plain(body)}, {m.weights}, len({m.response}))"
                if word == "sum"
                else f"_present({m.plain(body)}, {m.weights}).{word}()"
            )
            lines.extend(wrapped(f"{totals[node]} = {reduced}", ""))
        return expr.xreplace(totals)

    def require(need: Requirement) -> None:
        expr = in_totals(need.expr)
        test = Printer(m.names)(satisfied([replace(need, expr=expr)]))
        named = {node: sp.Function(_REDUCTIONS[node.func])(node.args[0]) for node in totals}
        in_words = need.expr.xreplace(named)
        what = text(f"For the closed form, {m.about.formula(in_words)}")
        lines.extend(call_lines("_require", [test, what, m.plain(expr), text(need.domain.phrase)]))

    for estimate in estimates:
        unknown, value = estimate.unknown, in_totals(estimate.value)
        needs = [replace(n, expr=unknown) if n.expr == estimate.value else n for n in estimate.conditions]
        needs = [need for need in needs if need.domain != REAL]
        # A condition on the data alone comes first, since the formula may have no value without it.
        for need in needs:
            if not need.expr.has(unknown):
                require(need)
        lines += wrapped(f"{m.names(unknown)} = {m.plain(value)}", "")
        for need in needs:
            if need.expr.has(unknown):
                require(need)
    values = ", ".join(m.names(unknown.symbol) for unknown in m.assumptions.unknowns)
    return [*lines, f'return _array("The estimate", [{values}], (None,))']
