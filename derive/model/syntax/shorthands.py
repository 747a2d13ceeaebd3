"""Shorthands whose meaning depends on the whole model, written out in its syntax trees."""

import ast
import re
from collections.abc import Callable, Collection
from dataclasses import replace

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.model.syntax.conventions import is_unspecified_function
from whyloss.derive.model.syntax.statements import Statement
from whyloss.derive.symbolic.expressions import FUNCTIONS

LINK_NAMES = ("logit", "probit", "cloglog")
_SYNONYMS = {"ln": "log", "Φ": "Phi", "Γ": "gamma", "σ": "sigma"} | dict.fromkeys(
    ("expit", "inv_logit", "invlogit", "ilogit", "Λ", "Lambda"), "sigmoid"
)
_PARAMETER_SUBSCRIPTS = ("theta", "θ", "w")


def written_out(statements: list[Statement], listed: Collection[str]) -> list[Statement]:
    """`listed` holds the names that the caller gave a role."""
    statements = _named_functions(rewritten(statements, _usual_function))
    if "e" not in listed and _is_only_a_base("e", statements):
        statements = rewritten(statements, _exponential)
    return _priors_on_elements(statements)


def rewritten(statements: list[Statement], rule: Callable[[ast.AST], ast.AST | None]) -> list[Statement]:
    """The statements with `rule` applied to each node, from the leaves up. It gives None to leave a node alone."""

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            node = self.generic_visit(node)
            changed = rule(node)
            return node if changed is None else ast.fix_missing_locations(ast.copy_location(changed, node))

    visit = Rewriter().visit
    return [replace(line, left=visit(line.left), tree=visit(line.tree)) for line in statements]  # type: ignore[arg-type]


def _usual_function(node: ast.AST) -> ast.AST | None:
    """ln is log, dot(w, x) is w @ x, and f_theta(x) is f(x, theta)."""
    match node:
        case ast.Call(func=ast.Name(id="dot"), args=[first, second], keywords=[]):
            return ast.BinOp(first, ast.MatMult(), second)
        case ast.Call(func=ast.Name(id=name)) if name in _SYNONYMS:
            return ast.Call(ast.Name(_SYNONYMS[name]), node.args, node.keywords)
        case ast.Call(func=ast.Name(id=name), args=[argument]) if is_unspecified_function(name):
            if name[2:] in _PARAMETER_SUBSCRIPTS:
                return ast.Call(ast.Name(name[0]), [argument, ast.Name(name[2:])], node.keywords)
    return None


def _is_only_a_base(name: str, statements: list[Statement]) -> bool:
    nodes = [node for line in statements for side in (line.left, line.tree) for node in ast.walk(side)]
    bases = {id(node.left) for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)}
    stated = any(line.name == name and line.random for line in statements)
    return not stated and all(id(node) in bases for node in nodes if isinstance(node, ast.Name) and node.id == name)


def _exponential(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.BinOp(left=ast.Name(id="e"), op=ast.Pow(), right=exponent):
            return ast.Call(ast.Name("exp"), [exponent], [])
    return None


def _named_functions(statements: list[Statement]) -> list[Statement]:
    """After `m(x) = formula`, m(x) is the named part m."""
    heads: dict[str, str] = {}
    for line in statements:
        match line.left:
            case ast.Call(func=ast.Name(id=name)) if name not in (*FUNCTIONS, *LINK_NAMES) and not line.random:
                head = ast.unparse(line.left)
                calls = (node for other in statements for node in ast.walk(other.tree) if isinstance(node, ast.Call))
                if head not in map(ast.unparse, calls):
                    raise WhylossError(
                        f"{quoted(line.text)} defines {head}, which no other statement uses. "
                        "For a link, name the function, as in log(mu) = w @ x."
                    )
                heads[head] = name

    def as_part(node: ast.AST) -> ast.AST | None:
        is_head = isinstance(node, ast.Call) and ast.unparse(node) in heads
        return ast.Name(heads[ast.unparse(node)]) if is_head else None

    if not heads:
        return statements
    return [
        replace(line, name=line.left.id) if isinstance(line.left, ast.Name) else line
        for line in rewritten(statements, as_part)
    ]


def _priors_on_elements(statements: list[Statement]) -> list[Statement]:
    """A prior on w_j is one on each element of w."""
    used = {name for line in statements for name in line.uses}

    def on_whole(line: Statement) -> Statement:
        element = re.fullmatch(r"(.+)_[ijk]", line.name)
        if element and line.random and line.is_plain and line.name not in used and element[1] in used:
            return replace(line, name=element[1], left=ast.copy_location(ast.Name(element[1]), line.left))
        return line

    return list(map(on_whole, statements))
