"""The predictors that statements hold: which side of each `@` is the weights, and each function's parameters."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.model.syntax.conventions import is_unspecified_function
from whyloss.derive.model.syntax.shorthands import rewritten
from whyloss.derive.model.syntax.statements import Statement
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.expressions import FUNCTIONS, Reader, real_symbol

Pair = tuple[str, str]


@dataclass(frozen=True)
class FunctionCall:
    """A call of an unspecified function, such as f(x, theta)."""

    function: str
    arguments: tuple[str, ...]
    parameters: str  # one of the arguments, or a name that is made up
    indices: tuple[str, ...] = ()  # of its output


def _nodes(statements: Sequence[Statement]) -> Iterator[ast.expr]:
    """The nodes of the right sides, in order of appearance."""
    for line in statements:
        found = [node for node in ast.walk(line.tree) if isinstance(node, ast.expr)]
        yield from sorted(found, key=lambda node: node.col_offset)


def _argument_names(call: ast.Call) -> tuple[str, ...]:
    names = tuple(argument.id for argument in call.args if isinstance(argument, ast.Name))
    if any(keyword.arg != "at" for keyword in call.keywords) or not names or len(names) < len(call.args):
        raise WhylossError(
            f"{quoted(ast.unparse(call))} calls a function that has no formula, so it takes only names, as in "
            "f(x, theta). Write the formula out, or for a product use *."
        )
    return names


def name_bases(statements: list[Statement]) -> tuple[list[Statement], dict[str, tuple[str, ...]]]:
    """The statements with `w @ phi` for `w @ phi(x)`, and the arguments of each such design row."""
    bases: dict[str, tuple[str, ...]] = {}

    def as_row(side: ast.expr) -> ast.expr:
        match side:
            case ast.Attribute(value=inner, attr="T"):
                return as_row(inner)
            case ast.Call(func=ast.Name(id=name)) if name not in FUNCTIONS or name == "Phi":
                if bases.setdefault(name, _argument_names(side)) != _argument_names(side):
                    raise WhylossError(f"{name}(...) names two design rows. Give one of them another name.")
                return ast.copy_location(ast.Name(name), side)
        return side

    def product(left: ast.expr, right: ast.expr) -> ast.expr:
        """u @ (a - b) is u @ a - u @ b."""
        match left, right:
            case ast.Name(), ast.BinOp(left=one, op=ast.Add() | ast.Sub() as sign, right=other):
                return ast.BinOp(product(left, one), sign, product(left, other))
            case ast.BinOp(left=one, op=ast.Add() | ast.Sub() as sign, right=other), ast.Name():
                return ast.BinOp(product(one, right), sign, product(other, right))
        return ast.BinOp(as_row(left), ast.MatMult(), as_row(right))

    def rule(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            return product(node.left, node.right)
        return None

    return rewritten(statements, rule), bases


def typed_products(statements: Sequence[Statement]) -> list[Pair]:
    """The names on the two sides of each `@`."""
    pairs = []
    for node in _nodes(statements):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            left = node.left
            while isinstance(left, ast.UnaryOp) or isinstance(getattr(left, "op", None), (ast.Mult, ast.Div)):
                left = left.operand if isinstance(left, ast.UnaryOp) else left.right  # type: ignore[attr-defined]
            product = Reader(real_symbol, _dot, reserved={}).number_valued(ast.BinOp(left, node.op, node.right))
            pairs.append((product.args[0].name, product.args[1].name))
    return list(dict.fromkeys(pairs))


def _dot(first: str, second: str) -> sp.Expr:
    return fn.Dot(real_symbol(first), real_symbol(second))


def orient(pairs: Sequence[Pair], unknown: set[str], data: set[str], likely_data: set[str]) -> dict[Pair, Pair]:
    """(weights, design row) for each `a @ b`. `likely_data` counts only where nothing else decides."""
    rows, weights = data - unknown, unknown | {side for pair in pairs for side in pair if "[" in side}
    found: dict[Pair, Pair] = {}
    for pair in sorted(pairs, key=lambda pair: not set(pair) & (rows | weights)):
        left, right = pair
        if "[" in left and "[" in right:  # two unknowns
            found[pair] = pair
            continue
        hinted = left in likely_data and right not in likely_data and left not in weights and right not in rows
        first, second = (right, left) if right in weights or left in rows or hinted else pair
        if first in rows or second in weights or first == second:
            raise WhylossError(
                f"In {left} @ {right}, one side must be unknown weights and the other a row of data, "
                "and each name keeps its side. Rename one, or remove the prior on the data."
            )
        weights.add(first)
        rows.add(second)
        found[pair] = first, second
    return found


def function_calls(
    statements: Sequence[Statement], data: Collection[str], taken: Collection[str]
) -> Mapping[str, FunctionCall]:
    """The unspecified functions, by name. An argument that is not data stands for all of a function's parameters."""
    laws = {id(line.tree) for line in statements if line.random}
    typed: dict[str, tuple[str, ...]] = {}
    indices: dict[str, tuple[str, ...]] = {}
    for node in _nodes(statements):
        match node:
            case ast.Call(func=ast.Name(id=name)) if is_unspecified_function(name) and id(node) not in laws:
                if name in taken:
                    raise WhylossError(f"{name} is both a name and a function. For a product, write {name}*(...).")
                arguments, at = _argument_names(node), tuple(ast.unparse(keyword.value) for keyword in node.keywords)
                if (typed.setdefault(name, arguments), indices.setdefault(name, at)) != (arguments, at):
                    raise WhylossError(f"{name} is called with different arguments. Use two names, such as f and g.")
    calls: dict[str, FunctionCall] = {}
    for name, arguments in typed.items():
        inputs = [argument for argument in arguments if argument in data] or arguments[:1]
        others = [argument for argument in arguments if argument not in inputs]
        if len(others) > 1:
            raise WhylossError(
                f"{name}({', '.join(arguments)}) takes its data and one name for all its parameters, as in "
                f"{name}({inputs[0]}, theta). List further data in per_row."
            )
        made_up = "theta" if len(typed) == 1 and "theta" not in taken else f"theta_{name.split('_')[-1]}"
        while made_up in taken or made_up in (call.parameters for call in calls.values()):
            made_up += "_"
        calls[name] = FunctionCall(name, arguments, others[0] if others else made_up, indices[name])
    return calls
