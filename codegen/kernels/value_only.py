"""Where no derivative is wanted, cheaper routines give the same value, and a module need not carry the others."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.kernels.row_terms import Cases, Derivatives
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.gammas import HUGE_COUNT


class _GammaRemainder(p.Logarithm):
    routine, roles = "_gamma_remainder_value", p.GammaRemainderJet.roles


class _SplitDeviance(p.Logarithm):
    routine, roles = "_split_deviance_value", p.SplitDevianceJet.roles


_VALUES = {p.GammaRemainderJet: _GammaRemainder, p.SplitDevianceJet: _SplitDeviance}


def value_only(terms: Cases | Derivatives, failed: sp.Expr | None = None) -> Cases | Derivatives:
    """`failed` is a condition that is known to be false."""
    if isinstance(terms, Cases):
        if_true, if_false = value_only(terms.if_true, failed), value_only(terms.if_false, terms.condition)
        return replace(terms, if_true=if_true, if_false=if_false)
    ((value,),) = terms.stages
    cheaper = {
        entry: _VALUES[entry.args[0].func](*entry.args[0].args)
        for entry in value.atoms(p.Entry)
        if entry.args[0].func in _VALUES and entry.args[1] == 0
    }
    for rising in value.atoms(p.LogRising):
        log_shape, step = rising.args
        if isinstance(log_shape, p.Log) and _keeps_small(failed, shape := log_shape.args[0], step):
            cheaper[rising] = p.Group(p.LogGamma(shape + step) - p.LogGamma(shape)) - step * log_shape
    return replace(terms, stages=((value.xreplace(cheaper),),))


def _keeps_small(failed: sp.Expr | None, shape: sp.Expr, step: sp.Expr) -> bool:
    """Whether the shape is small or the step is 0, so that log Γ(shape + step) - log Γ(shape) keeps its digits."""
    if not isinstance(failed, p.All) or len(failed.args) != 2 or failed.args[1] != p.Less(0, step):
        return False
    is_huge = failed.args[0]
    sizes = is_huge.args[-1]
    return is_huge == p.Less(HUGE_COUNT, sizes) and isinstance(sizes, p.Larger) and shape in sizes.args
