"""Read users' formulas into SymPy through `ast` and a list of allowed nodes. Nothing is evaluated as code."""

import ast
import keyword
import operator
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from itertools import accumulate

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import accumulated

MAX_LENGTH = 10_000
MAX_BRACKETS = 40
MAX_DEPTH = 100
MAX_NODES = 2_000
MAX_NUMBER_BITS = 1_100

RESERVED = {"pi": sp.pi, "inf": sp.oo}

# name: (number of arguments, or None for two and more; builder)
FUNCTIONS: dict[str, tuple[int | None, Callable[..., sp.Expr]]] = {
    **{name: (1, getattr(sp, name)) for name in ("exp", "log", "sqrt", "sign", "sin", "cos", "tan", "atan")},
    **{name: (1, getattr(sp, name)) for name in ("sinh", "cosh", "tanh", "asinh", "erf", "erfc")},
    **{name: (1, getattr(sp, name)) for name in ("gamma", "loggamma", "factorial")},
    **{name: (2, getattr(sp, name)) for name in ("beta", "binomial", "besseli", "besselk")},
    "zeta": (1, fn.zeta),
    "hurwitz_zeta": (2, fn.zeta),
    **{name: (1, getattr(fn, name)) for name in ("sigmoid", "softplus", "softmax", "Phi")},
    "log1p": (1, lambda x: sp.log(1 + x)),
    "expm1": (1, lambda x: sp.exp(x) - 1),
    "logit": (1, lambda p: sp.log(p / (1 - p))),
    "abs": (1, sp.Abs),
    "min": (None, sp.Min),
    "max": (None, sp.Max),
    "gammainc": (2, fn.gammainc),
    "betainc": (3, fn.betainc),
    "where": (3, fn.where),
}

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_COMPARISONS = {ast.Lt: sp.Lt, ast.LtE: sp.Le, ast.Gt: sp.Gt, ast.GtE: sp.Ge, ast.Eq: sp.Eq, ast.NotEq: sp.Ne}
_TYPOGRAPHY = str.maketrans({"^": "**", "−": "-", "·": "*", "×": "*", "²": "**2", "≤": "<=", "≥": ">=", "∞": "inf"})
_KEYWORD_MARK = "_ǂ"  # lets Python's parser take `lambda` as a name
_NUMBER_OR_NAME = re.compile(r"\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?|[^\W\d]\w*")


def syntax_tree(text: str) -> ast.expr:
    """The syntax tree of one formula, in which numbers are exact and any identifier is a name."""
    if len(text) > MAX_LENGTH:
        raise WhylossError(f"{quoted(text)} has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Shorten it.")
    if max(accumulate((char in "([{") - (char in ")]}") for char in text), default=0) > MAX_BRACKETS:
        raise WhylossError(f"{quoted(text)} nests brackets more than {MAX_BRACKETS} deep. Write it more simply.")
    source = _NUMBER_OR_NAME.sub(_mark_keyword, " ".join(text.translate(_TYPOGRAPHY).split()))
    too_deep = WhylossError(f"{quoted(text)} chains more than {MAX_DEPTH} operations. Write it more simply.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        cause = getattr(error, "msg", str(error)).split(". ")[0]
        raise WhylossError(
            f"Cannot read {quoted(text)}: {cause}. Check the brackets, and write each product with *, as in 2*x."
        ) from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    encoded = source.encode()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = node.id.removesuffix(_KEYWORD_MARK)
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = node.arg.removesuffix(_KEYWORD_MARK)
        elif isinstance(node, ast.Constant):
            node.kind = encoded[node.col_offset : node.end_col_offset].decode()  # 0.1 as typed, not as a float
    return tree


def _mark_keyword(match: re.Match[str]) -> str:
    before = match.string[: match.start()].rstrip()[-1:]
    connective = match[0] in ("and", "or") and (before.isalnum() or before in (")", "_", "."))
    return match[0] + _KEYWORD_MARK if keyword.iskeyword(match[0]) and not connective else match[0]


def names_in(tree: ast.AST, reserved: Collection[str] = tuple(RESERVED)) -> list[str]:
    """The symbols of a formula, in order of appearance."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    found = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in called]
    ordered = (node.id for node in sorted(found, key=lambda node: node.col_offset))
    return [name for name in dict.fromkeys(ordered) if name not in reserved]


def real_symbol(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


def read_expression(text: str, lookup: Callable[[str], sp.Expr] = real_symbol) -> sp.Expr:
    """The SymPy form of a formula. `lookup` gives the meaning of each name."""
    return Reader(lookup).number_valued(syntax_tree(text))


@lru_cache(maxsize=4096)
def tree_size(expr: sp.Basic) -> int:
    """The number of nodes when shared parts are written out, counted without writing them out."""
    return 1 + sum(map(tree_size, expr.args))


class Reader:
    """Turns the allowed nodes of a syntax tree into SymPy."""

    def __init__(
        self,
        lookup: Callable[[str], sp.Expr],
        dot: Callable[[str, str], sp.Expr] | None = None,
        reserved: Mapping[str, sp.Expr] = RESERVED,
    ) -> None:
        self.lookup, self.dot, self.reserved = lookup, dot, reserved

    def number_valued(self, node: ast.expr) -> sp.Expr:
        try:
            expr = self._build(node)
        except WhylossError:
            raise
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise WhylossError(f"{_shown(node)} has no real value ({error}). Check its arguments.") from None
        if tree_size(expr) > MAX_NODES:
            raise WhylossError(f"{_shown(node)} grows past {MAX_NODES:,} operations when written out. Simplify it.")
        coefficient = expr.as_coeff_Mul()[0]
        if coefficient.is_Rational and max(abs(coefficient.p), coefficient.q).bit_length() > MAX_NUMBER_BITS:
            raise _out_of_range(node)
        if not expr.free_symbols and not expr.is_Rational and expr not in (sp.oo, -sp.oo):
            value = expr.xreplace({held: sp.Float(held.value) for held in expr.atoms(fn.Literal)}).evalf(5)
            if not value.is_real:
                raise WhylossError(f"{_shown(node)} is not a finite real number. Check its arguments.")
            if value != 0 and abs(sp.log(abs(value), 2)) > MAX_NUMBER_BITS:
                raise _out_of_range(node)
        if expr.has(sp.zoo, sp.nan, sp.I):
            raise WhylossError(f"{_shown(node)} has no real value. Look for a division by 0 or a negative root.")
        return expr

    def _build(self, node: ast.expr) -> sp.Expr:
        match node:
            case ast.Constant(value=int() | float(), kind=str(typed)):
                if len(typed) > 400 or re.search(r"[eE][-+]?0*[1-9]\d{3}", typed):
                    raise _out_of_range(node)
                return sp.Integer(node.value) if isinstance(node.value, int) else sp.Rational(typed.replace("_", ""))
            case ast.Name(id=name):
                return self.reserved[name] if name in self.reserved else self.lookup(name)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return self.number_valued(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(op=ast.MatMult()):
                return self._predictor(node)
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                base, exponent = self.number_valued(left), self.number_valued(right)
                small = base.is_Rational and exponent.is_Integer and abs(exponent) <= MAX_NUMBER_BITS
                return base ** (exponent if small else fn.held(exponent))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self.number_valued(left), self.number_valued(right))
            case ast.Call(func=ast.Name(id=name)):
                return self.call(name, node)
            case ast.Compare():
                raise WhylossError(f"{_shown(node)} is a condition, not a number. Write where(condition, 1, 0).")
        raise WhylossError(
            f"{_shown(node)} is not part of the notation. Use numbers, names, + - * / ^ @ and the listed functions."
        )

    def call(self, name: str, node: ast.Call) -> sp.Expr:
        if name == "sum" and len(node.args) > 1:
            return self._series(node)
        if name not in FUNCTIONS:
            hint = did_you_mean(name, FUNCTIONS) or f" For a product, write {name}*(...)."
            raise WhylossError(f"Unknown function {quoted(name)}.{hint} The functions are: {' '.join(FUNCTIONS)}.")
        arity, build = FUNCTIONS[name]
        if node.keywords or (len(node.args) != arity if arity else len(node.args) < 2):
            raise WhylossError(f"{name} takes {arity or '2 or more'} argument(s), by position; got {_shown(node)}.")
        if name == "where":
            return build(self.condition(node.args[0]), *map(self.number_valued, node.args[1:]))
        arguments = [self.number_valued(argument) for argument in node.args]
        return build(*(map(fn.held, arguments) if build in fn.GAMMA_FAMILY else arguments))

    def _series(self, node: ast.Call) -> sp.Expr:
        match node:
            case ast.Call(args=[term, ast.Name(id=name), first, last], keywords=[]):
                lower, upper = self.number_valued(first), self.number_valued(last)
                signs = [sign for sign in ("nonnegative", "positive") if getattr(lower, f"is_{sign}")]
                index = sp.Dummy(name, real=True, **dict.fromkeys(signs, True))
                inner = Reader(lambda other: index if other == name else self.lookup(other), self.dot, self.reserved)
                return accumulated(inner.number_valued(term), index, lower, upper, discrete=True)
        raise WhylossError(f"{_shown(node)}: write sum(term, k, first, last), as in sum(a^k/factorial(k), k, 0, inf).")

    def condition(self, node: ast.expr) -> sp.Basic:
        match node:
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.number_valued(side) for side in (left, *rest)]
                return sp.And(*(_COMPARISONS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops)))
            case ast.BoolOp(op=op, values=values):
                return (sp.And if isinstance(op, ast.And) else sp.Or)(*map(self.condition, values))
            case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr() as op, right=right):
                return (sp.And if isinstance(op, ast.BitAnd) else sp.Or)(self.condition(left), self.condition(right))
        raise WhylossError(f"where needs a comparison first, such as y < 0; got {_shown(node)}.")

    def _predictor(self, node: ast.BinOp) -> sp.Expr:
        # Python reads `t * w @ x` as `(t * w) @ x`; a statistician means `t * (w @ x)`.
        match node.left:
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
                return self._build(ast.BinOp(left, op, ast.BinOp(right, node.op, node.right)))
            case ast.UnaryOp(op=sign, operand=operand):
                return self._build(ast.UnaryOp(sign, ast.BinOp(operand, node.op, node.right)))
        match [side.value if getattr(side, "attr", "") == "T" else side for side in (node.left, node.right)]:  # type: ignore[attr-defined]
            case [ast.Name(id=first), ast.Name(id=second)] if self.dot:
                return self.dot(first, second)
        raise WhylossError(f"{_shown(node)}: @ belongs in a model statement, between two names, as in w @ x.")


def _shown(node: ast.expr) -> str:
    return quoted(ast.unparse(node))


def _out_of_range(node: ast.expr) -> WhylossError:
    return WhylossError(f"{_shown(node)} is outside the range of floating-point numbers. Rescale it.")
