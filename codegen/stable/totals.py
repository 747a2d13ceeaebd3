"""The logarithm of a sum or an integral that has no closed form."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, in_order
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Domain, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge, Range


@dataclass(frozen=True)
class Summand:
    """A positive term in an index and some inputs, of which the `variables` need derivatives."""

    term: sp.Expr
    index: sp.Symbol
    inputs: tuple[sp.Symbol, ...]
    variables: tuple[sp.Symbol, ...]
    discrete: bool
    knowledge: Knowledge = field(compare=False)


class TotalJet(p.Jet):
    """The log of a total, of (lower, upper, *inputs). Each summand has a subclass, and kernels of its own."""

    summand: ClassVar[Summand]


def log_total(s: Context, call: Accumulated) -> sp.Expr:
    if any(map(s.moves, call.limits)):
        raise WhylossError(
            f"The limits of {call} depend on what is estimated. Make them known, or give the formula in closed form."
        )
    lower, upper = call.limits
    inputs = tuple(in_order(symbols_of(call.body) - {call.index}))
    within = Requirement(call.index, Domain(lower, upper, call.discrete, call.discrete), "")
    variables = tuple(symbol for symbol in inputs if symbol in s.variables)
    summand = Summand(call.body, call.index, inputs, variables, call.discrete, s.knowledge.given(within))
    known = tuple(map(summand.knowledge.range, (call.index, *inputs)))
    return p.Entry(_jet(summand, known)(s.value(lower), s.value(upper), *inputs), 0)


@lru_cache(maxsize=256)
def _jet(summand: Summand, known: tuple[Range, ...]) -> type[TotalJet]:
    """Equal totals share a class, and so are computed once, unless more is `known` of the inputs of one."""
    # SymPy orders calls by their classes' names, so each needs its own, and the same one in every run.
    digest = hashlib.sha256(f"{sp.srepr(summand.term)}{summand.variables}{known}".encode()).hexdigest()[:12]
    facts = {
        "summand": summand,
        "routine": "_log_sum" if summand.discrete else "_log_integral",
        "smooth": tuple(2 + summand.inputs.index(symbol) for symbol in summand.variables),
        "roles": ("lower", "upper", *(symbol.name for symbol in summand.inputs)),
    }
    return type(f"TotalJet{digest}", (TotalJet,), facts)
