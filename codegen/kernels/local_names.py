"""Names for a kernel's own variables, from what each one holds."""

import sympy as sp

from whyloss.codegen.kernels.elementary import Decay, SigmoidGroup, SoftplusGroup
from whyloss.codegen.kernels.row_terms import SIGN
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.primitives import Group
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.functions import Auxiliary

_NOUNS = {"Exp": "exponential", "Log": "logarithm", "Log1p": "logarithm", "LogGamma": "log_gamma", "Abs": "size"}


def describe(expr: sp.Expr, response: sp.Symbol | None) -> str:
    if isinstance(expr, (p.Condition, Decay, Group)):
        return {Decay: "decay", SoftplusGroup: "softplus", SigmoidGroup: "sigmoid"}.get(expr.func, "holds")
    if expr.is_Add:
        if expr.as_coeff_Add()[0] == 1:
            return _named(expr - 1, "one_plus_{}", _named(1 - expr, "one_minus_{}", "denominator"))
        differs = len({term.could_extract_minus_sign() for term in expr.args}) == 2
        observed = any(response in (term, -term) for term in expr.args) and len(symbols_of(expr)) > 1
        return "residual" if differs and observed else "difference" if differs else "total"
    if expr.is_Pow:
        patterns = {2: "{}_squared", -1: "inverse_{}", -2: "inverse_{}_squared", sp.S.Half: "root_{}"}
        return _named(
            expr.base, patterns.get(expr.exp, "{}_power"), {2: "square", -1: "inverse"}.get(expr.exp, "power")
        )
    if expr.is_Mul:
        return _product_name(expr, response)
    if isinstance(expr, p.Entry):
        return "entry"
    kind = type(expr).__name__
    stem = getattr(expr, "routine", "").strip("_") or {"Where": "chosen"}.get(kind)
    return stem or _named(expr.args[0], kind.lower() + "_{}", _NOUNS.get(kind, kind.lower()))


def _product_name(expr: sp.Expr, response: sp.Symbol | None) -> str:
    if (-expr).is_Symbol:
        return _named(-expr, "minus_{}", "negated")
    names = sorted(symbol.name for symbol in symbols_of(expr))
    if len(names) == 2 and names[0].startswith("eta") and names[1] in ("sign", str(response)):
        return "margin"
    ours = [
        factor for factor in sp.Mul.make_args(expr) if any(isinstance(part, Auxiliary) for part in symbols_of(factor))
    ]
    ours = [factor for factor in ours if not str(factor).startswith("factor")]
    if len(ours) == 1:
        inner = ours[0].args[0] if type(ours[0]) is Group else ours[0]
        return _named(inner, "scaled_{}", "product") if inner.is_Symbol else f"scaled_{describe(inner, response)}"
    return "product" if ours or expr.has(response or SIGN) else "factor"


def _named(part: sp.Expr, pattern: str, otherwise: str) -> str:
    usable = part.is_Symbol and part.name.isidentifier() and len(part.name) <= 16
    return pattern.format(part.name) if usable else otherwise
