"""The lines of a numpy module that add its priors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whyloss.codegen.kernels.layout import LOG_DETERMINANT
from whyloss.codegen.targets.input_checks import call_lines, text
from whyloss.derive.distributions import vector_laws as vectors

if TYPE_CHECKING:
    from whyloss.codegen.targets.former_numpy import NumpyModule


def prior_lines(m: NumpyModule, whole_density: bool) -> list[str]:
    """Add each prior to `totals`: its term of J, or all of its negative log-density."""
    lines: list[str] = []
    for number, term in m.layout.numbered_priors:
        variable, slots = term.factor.variable, term.factor.slots
        covered = f"covered = _penalized({m.span(variable)}, len({m.w}), {m.unpenalized})"
        if covered != next((line for line in reversed(lines) if line.startswith("covered =")), None):
            lines.append(covered)
        values = {slot.symbol: m.part(slot.unknown) for slot in slots} | {variable: f"{m.w}[covered]"}
        factor = "1.0" if whole_density else m.plain(term.coefficient)
        if isinstance(law := term.factor.law, vectors.MultivariateNormal):
            lines += [
                *whitening_lines(m, law, f"len({m.w}[covered])"),
                f"gap = whitener @ ({m.w}[covered] - center)",
            ]
            values = {
                vectors.DISTANCE: "gap @ gap",
                LOG_DETERMINANT: "-2.0 * np.log(whitener.diagonal()).sum()",
                vectors.DIMENSION: "len(gap)",
            }
            add = "_add_distance_prior", ["covered", "gap", "whitener"]
        elif len(slots) == 1:
            add = "_add_prior", [m.w, "covered"]
        else:
            add = (
                "_add_joint_prior",
                [
                    f"len({m.w})",
                    *("covered" if slot.unknown == variable else m.span(slot.unknown) for slot in slots),
                ],
            )
        arguments = [
            values.get(symbol) or m.names(symbol)
            for symbol in m.layout.prior_arguments(term, term.nll if whole_density else term.body)
        ]
        lines += (
            call_lines(f"terms = _prior_nll{number}", arguments)
            if whole_density
            else call_lines(f"terms = prior_loss{number}", ["order", *arguments])
        )
        lines += call_lines(add[0], ["totals", factor, "terms", *add[1]])
    return lines


def whitening_lines(m: NumpyModule, law: vectors.MultivariateNormal, size: str) -> list[str]:
    center, covariance = m.plain(law.center), m.names(law.covariance)
    return call_lines(
        "center, whitener = _whitened", [f"({text(center)}, {text(covariance)})", center, covariance, size]
    )
