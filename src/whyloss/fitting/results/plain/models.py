"""A model as plain data: what its user wrote, with their own distributions in full."""

from collections.abc import Callable
from functools import partial
from typing import Any

import sympy as sp

from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.distribution import FORMULA_KEYS, Distribution, Formula
from whyloss.derive.symbolic.functions import Literal
from whyloss.derive.symbolic.precise import SUPPORTED
from whyloss.fitting.derived_model import DerivedModel

_FORMULAS = (*FORMULA_KEYS, "mean")
_CONSTANTS = {
    type(constant).__name__: constant
    for constant in (sp.pi, sp.E, sp.EulerGamma, sp.Catalan, sp.GoldenRatio, sp.oo, -sp.oo, sp.true, sp.false)
}
_OPERATIONS: dict[str, Callable[..., Any]] = {kind.__name__: kind for kind in SUPPORTED} | {
    "ExprCondPair": lambda value, condition: (value, condition)
}


def plain_model(model: DerivedModel) -> dict[str, Any]:
    arguments = model.arguments
    return {
        "statements": list(model.statements),
        "estimate": list(arguments["estimate"]),
        "per_row": list(arguments["per_row"]),
        "known": list(arguments["known"]),
        "latent": list(arguments["latent"]),
        "conventions": arguments["conventions"],
        "scale": arguments["scale"],
        "name": arguments["name"],
        "distributions": [_plain_distribution(entry) for entry in arguments["distributions"]],
    }


def arguments_from(plain: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments of the model, which go with its "statements"."""
    distributions = [_distribution_from(entry) for entry in plain["distributions"]]
    plain = {
        "known": [],
        "latent": [],
        "conventions": False,
    } | plain  # what was saved without these was read without them
    keys = ("estimate", "per_row", "known", "latent", "scale", "name", "conventions")
    return {key: plain[key] for key in keys} | {"distributions": distributions}


def _plain_distribution(entry: Distribution) -> dict[str, Any]:
    """`parameters` and `let` are lists of pairs, since their order has a meaning and that of JSON's keys has none."""
    try:
        formulas = {key: _plain_formula(getattr(entry, key)) for key in _FORMULAS if getattr(entry, key) is not None}
        let = [[name, _plain_formula(formula)] for name, formula in entry.let.items()]
    except WhylossError as error:
        raise entry.fault(error) from None
    return {
        "name": entry.name,
        "variable": str(entry.variable),
        "support": entry.support,
        "parameters": [[str(name), domain] for name, domain in entry.parameters.items()],
        "let": let,
        **formulas,
        "description": entry.description,
        "aliases": list(entry.aliases),
        "normalized": bool(entry.normalized),
        "missing_factor": None if entry.missing_factor is None else list(entry.missing_factor),
        "alternatives": dict(entry.alternatives),
        "atoms": {str(place): _plain_formula(mass) for place, mass in entry.atoms.items()},
    }


def _distribution_from(plain: dict[str, Any]) -> Distribution:
    settings = ("name", "variable", "support", "description", "aliases", "normalized", "missing_factor", "alternatives")
    given: dict[str, Any] = {key: plain[key] for key in settings}
    given |= {key: _formula_from(plain[key]) for key in _FORMULAS if key in plain}
    let = {name: _formula_from(formula) for name, formula in plain["let"]}
    given["atoms"] = {place: _formula_from(mass) for place, mass in plain.get("atoms", {}).items()}
    return Distribution(parameters=dict(plain["parameters"]), let=let, **given)


def _plain_formula(formula: Formula) -> Any:
    """Text stays text. A SymPy expression becomes a tree, because SymPy reads its own text by evaluating it."""
    return formula if isinstance(formula, str) else _tree(sp.sympify(formula, strict=True))


def _formula_from(plain: Any) -> Formula:
    return plain if isinstance(plain, str) else bounded(partial(_expression, plain), "Reading a distribution")


def _tree(expr: sp.Basic) -> list[Any]:
    name = type(expr).__name__
    if isinstance(expr, Literal):
        return ["Literal", str(expr.value.p), str(expr.value.q)]
    if isinstance(expr, sp.Symbol):
        return ["Symbol", expr.name, dict(expr.assumptions0)]
    if isinstance(expr, sp.Rational):
        return ["Rational", str(expr.p), str(expr.q)]
    if isinstance(expr, sp.Float):
        return ["Float", repr(float(expr))]
    if name in _CONSTANTS or name in _OPERATIONS:
        return [name, *map(_tree, expr.args)]
    raise WhylossError(f"{name} is not part of the notation, so it cannot be saved. Write the formula as text.")


def _expression(tree: Any) -> Any:
    """No text reaches SymPy, except as the name of a symbol."""
    match tree:
        case ["Literal", numerator, denominator]:
            return Literal(str(sp.Rational(int(numerator), int(denominator))), positive=True)
        case ["Symbol", str(name), dict(facts)]:
            return sp.Symbol(name, **facts)
        case ["Rational", numerator, denominator]:
            return sp.Rational(int(numerator), int(denominator))
        case ["Float", digits]:
            return sp.Float(float(digits))
        case [name] if name in _CONSTANTS:
            return _CONSTANTS[name]
        case [name, *branches] if name in _OPERATIONS:
            return _OPERATIONS[name](*map(_expression, branches))
    raise ValueError("a formula holds something that is not part of the notation")
