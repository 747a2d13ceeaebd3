"""The syntax of a model: statements, the sides of each `@`, and calls of distributions."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.distributions.combinators import COMBINATORS
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.distributions.vector_laws import VECTOR_LAWS, VectorLaw
from whyloss.derive.symbolic.domains import POSITIVE
from whyloss.derive.symbolic.expressions import MAX_LENGTH, RESERVED, Reader, names_in, real_symbol, syntax_tree

MAX_STATEMENTS = 100
BUILT_IN_CODE = COMBINATORS | VECTOR_LAWS


@dataclass(frozen=True)
class Statement:
    text: str
    name: str
    random: bool  # `name ~ law`, not `name = formula`
    tree: ast.expr

    @property
    def uses(self) -> list[str]:
        return names_in(self.tree)


def read_statements(texts: Iterable[str]) -> list[Statement]:
    """Each text holds one statement, or several that `;` or line ends separate. `#` starts a comment."""
    lines: list[str] = []
    for text in texts:
        if not isinstance(text, str):
            raise WhylossError(f'A statement is text, such as "y ~ Normal(w @ x, sigma)"; got {quoted(text)}.')
        if len(text) > MAX_LENGTH:
            raise WhylossError(f"{quoted(text)} has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Shorten it.")
        start = len(lines)
        for piece in re.split(r"[;\n]", re.sub(r"#.*", "", text)):
            if len(lines) > start and lines[-1].count("(") > lines[-1].count(")"):
                lines[-1] += " " + piece.strip()
            elif piece.strip():
                lines.append(piece.strip())
    if not 0 < len(lines) <= MAX_STATEMENTS:
        raise WhylossError(f'A model has 1 to {MAX_STATEMENTS} statements, such as "y ~ Normal(w @ x, sigma)".')
    return [_statement(line) for line in lines]


def _statement(text: str) -> Statement:
    parts = re.fullmatch(r"([^~∼=]*)([~∼=])(.*)", text, re.DOTALL)
    if not parts or not parts[1].strip() or not parts[3].strip():
        raise WhylossError(f"{quoted(text)} is not a statement. Write `name ~ Distribution(...)` or `name = formula`.")
    left = syntax_tree(parts[1])
    if not isinstance(left, ast.Name) or left.id in RESERVED:
        raise WhylossError(
            f"The left side of {quoted(text)} must be one name, other than pi and inf. "
            "For a transformed response, use its own distribution (LogNormal for log(y)) or a transformed column."
        )
    return Statement(" ".join(text.split()), left.id, parts[2] != "=", syntax_tree(parts[3]))


def orient(pairs: Sequence[tuple[str, str]], certain: set[str]) -> dict[tuple[str, str], tuple[str, str]]:
    """(weights, design row) for each `a @ b`. `certain` holds the names known to be unknown."""
    rows = {"x", "X"} - certain
    weights = set(certain)
    found: dict[tuple[str, str], tuple[str, str]] = {}
    for pair in sorted(pairs, key=lambda pair: not set(pair) & (rows | weights)):
        first, second = pair[::-1] if pair[1] in weights or pair[0] in rows else pair
        if first in rows or second in weights or first == second:
            raise WhylossError(
                f"In {pair[0]} @ {pair[1]}, one side must be unknown weights and the other a row of data, "
                "and each name keeps its side. Rename one, or remove the prior on the data."
            )
        weights.add(first)
        rows.add(second)
        found[pair] = first, second
    return found


class LawReader:
    """Reads `Name(arguments)` into a Law."""

    def __init__(self, reader: Reader, catalogue: Mapping[str, Distribution]) -> None:
        self.reader, self.catalogue = reader, catalogue

    def law(self, node: ast.expr) -> Law:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            raise WhylossError(f"Expected a distribution, such as Normal(0, sigma); got {quoted(ast.unparse(node))}.")
        typed = node.func.id
        if typed.lower() in self.catalogue:
            return self._applied(self.catalogue[typed.lower()], node)
        for name, (build, parameters, required, _) in BUILT_IN_CODE.items():
            if name.lower() == typed.lower():
                return self._built(name, build, parameters, required, node)
        known = [*(entry.name for entry in self.catalogue.values()), *BUILT_IN_CODE]
        raise WhylossError(
            f"Unknown distribution {quoted(typed)}.{did_you_mean(typed, known)} "
            "`whyloss list` shows them all, and --distributions adds your own."
        )

    def _built(
        self, name: str, build: Callable[..., Law], parameters: Sequence[str], required: int, node: ast.Call
    ) -> Law:
        given = _match(name, parameters, required, {}, node)
        values = {
            key: (self._part(name, value) if key[0] == "D" else self.reader.number_valued(value))
            for key, (_, value) in given.items()
        }
        shown = tuple((key if key in ("lower", "upper") else None, values[key]) for key in parameters if key in values)
        leading = [values[key] for key in parameters[:required]]
        return build(name, shown, *leading, **{key: values[key] for key in parameters[required:] if key in values})

    def _part(self, whole: str, node: ast.expr) -> Law:
        law = self.law(node)
        if isinstance(law, VectorLaw):
            raise WhylossError(f"{whole} takes a distribution of one number, and {law.name} is vector-valued.")
        if not law.normalized:
            raise WhylossError(
                f"{whole} needs the factor that {law.name} leaves out (normalized = false). "
                "Use a distribution whose density is complete."
            )
        return law

    def _applied(self, entry: Distribution, node: ast.Call) -> Law:
        definition = entry.definition
        names = [parameter.name for parameter in definition.parameters]
        synonyms = {keyword: parameter.name for keyword, (parameter, _) in definition.alternatives.items()}
        given = _match(entry.name, names, len(names), synonyms, node)
        shown: list[tuple[str | None, sp.Expr]] = []
        values = []
        for name in names:
            keyword, value = given[name][0], self.reader.number_valued(given[name][1])
            shown.append((keyword if keyword in synonyms else None, value))
            if keyword is None:
                _refuse_ambiguous_square(entry, name, value)
            if keyword in synonyms:
                value = definition.alternatives[keyword][1].xreplace({real_symbol(keyword): value})
                if value.has(sp.I, sp.zoo):
                    raise WhylossError(f"{keyword} of {entry.name} must be {POSITIVE}, and {shown[-1][1]} never is.")
            values.append(value)
        return Applied(entry.name, tuple(shown), entry, tuple(values))


def _match(
    name: str, parameters: Sequence[str], required: int, synonyms: Mapping[str, str], node: ast.Call
) -> dict[str, tuple[str | None, ast.expr]]:
    """(keyword used, argument) for each parameter."""
    usage = f"Write {name}({', '.join(parameters)})."
    count = len(node.args) + len(node.keywords)
    given: dict[str, tuple[str | None, ast.expr]] = {
        key: (None, value) for key, value in zip(parameters, node.args, strict=False)
    }
    for item in node.keywords:
        key = synonyms.get(item.arg or "", item.arg or "")
        if key not in parameters:
            raise WhylossError(
                f"{name} has no argument {quoted(key)}.{did_you_mean(key, [*parameters, *synonyms])} {usage}"
            )
        if key in given:
            raise WhylossError(f"{name} got {key} twice. {usage}")
        given[key] = item.arg, item.value
    if count > len(parameters):
        raise WhylossError(f"{name} takes {len(parameters)} argument(s), and got {count}. {usage}")
    if missing := [key for key in parameters[:required] if key not in given]:
        raise WhylossError(f"{name} takes {len(parameters)} argument(s), and lacks {', '.join(missing)}. {usage}")
    return given


def _refuse_ambiguous_square(entry: Distribution, name: str, value: sp.Expr) -> None:
    """Half the textbooks write N(0, sigma^2), so a square by position may mean either."""
    squares = [factor.base for factor in sp.Mul.make_args(value) if factor.is_Pow and factor.exp == 2]
    if not any(base.is_Symbol for base in squares):
        return
    for keyword, (parameter, formula) in entry.definition.alternatives.items():
        if parameter.name == name and formula == sp.sqrt(real_symbol(keyword)):
            square = str(value).replace("**", "^")
            root = sp.powdenest(sp.sqrt(value), force=True).replace(sp.Abs, lambda inner: inner)
            raise WhylossError(
                f"{entry.name} takes {name}, not its square, by position, so {square} is ambiguous. "
                f"Write {entry.name}(..., {root}) or {entry.name}(..., {keyword}={square}). "
                f"If {name} really is {square}, write {name}={square}."
            )
