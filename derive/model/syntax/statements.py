"""Statements: `name ~ law` and `name = formula`, each with a syntax tree for its two sides."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.model.syntax.spelling import in_plain_text, refuse_swallowed_backslashes, with_products_written
from whyloss.derive.symbolic.expressions import MAX_LENGTH, names_in, syntax_tree

MAX_STATEMENTS = 100
_HOW_MANY = f'A model has 1 to {MAX_STATEMENTS} statements, such as "y ~ Normal(w @ x, sigma)".'


@dataclass(frozen=True)
class Subscripted:
    """A name with its indices. In a syntax tree it is one Name, whose text is `theta[y,j]`."""

    name: str
    indices: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}[{','.join(self.indices)}]" if self.indices else self.name

    @property
    def identifier(self) -> str:
        return "_".join((self.name, *self.indices))


def subscripted(text: str) -> Subscripted:
    name, _, indices = text.removesuffix("]").partition("[")
    return Subscripted(name, tuple(indices.split(",")) if indices else ())


@dataclass(frozen=True)
class Statement:
    text: str
    name: str  # the first name on the left
    random: bool  # `name ~ law`, not `name = formula`
    left: ast.expr  # the name, or a function of it
    tree: ast.expr
    given: tuple[str, ...] = ()  # the names after the bar of `y | x`
    indexed: frozenset[str] = frozenset()  # the names that were typed with [i]
    indices: tuple[str, ...] = ()  # those on the left, other than i
    variational: bool = False  # whether it is `q(name) ~ law`

    @property
    def is_plain(self) -> bool:
        """Whether the left side is the name alone."""
        return isinstance(self.left, ast.Name)

    @property
    def uses(self) -> list[str]:
        beside = [name for name in names_in(self.left, reserved=()) if name != self.name]
        arrays = map(subscripted, (*beside, *names_in(self.tree, reserved=())))
        return list(dict.fromkeys(name for array in arrays for name in (array.name, *array.indices)))


def split_lines(texts: Iterable[str]) -> list[str]:
    """Each text holds one line, or several that `;` or line ends separate outside brackets. `#` starts a comment."""
    lines: list[str] = []
    for text in texts:
        if not isinstance(text, str):
            raise WhylossError(f'A statement is text, such as "y ~ Normal(w @ x, sigma)"; got {quoted(text)}.')
        if len(text) > MAX_LENGTH:
            raise WhylossError(f"{quoted(text)} has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Shorten it.")
        refuse_swallowed_backslashes(text)
        bare = re.sub(r"(?m)^([\w ]+\|[\w ,]+);", r"\1,", re.sub(r"#.*", "", text))  # y | x; theta ~ ...
        pieces = _split_outside_brackets(bare, r"(?<!\\);|\n")
        lines += [" ".join(piece.split()) for piece in pieces if piece.strip()]
    if not 0 < len(lines) <= MAX_STATEMENTS:
        raise WhylossError(_HOW_MANY)
    return lines


def read_statements(lines: Iterable[str], conventions: bool = True) -> list[Statement]:
    read = (
        statement
        for line in lines
        for clause in _clauses(in_plain_text(line) if conventions else line)
        for statement in _statements(line, clause)
    )
    statements = list(islice(read, MAX_STATEMENTS + 1))
    if not 0 < len(statements) <= MAX_STATEMENTS:
        raise WhylossError(_HOW_MANY)
    return statements


def _split_outside_brackets(text: str, separator: str) -> list[str]:
    depths = list(accumulate((char in "([{") - (char in ")]}") for char in text))
    pieces, start = [], 0
    for found in re.finditer(separator, text):
        if depths[found.start()] <= 0:
            pieces.append(text[start : found.start()])
            start = found.end()
    return [*pieces, text[start:]]


def _clauses(line: str) -> Iterator[str]:
    """A comma ends a statement once that has its ~ or =, as in `y = m + e, e ~ N(0, 1)`."""
    pending: list[str] = []
    for piece in filter(str.strip, _split_outside_brackets(line, ",")):
        pending.append(piece)
        if _split_outside_brackets(piece, "[~∼]" if "|" in "".join(pending) else "[~∼=]")[1:]:
            yield ",".join(pending)
            pending = []
    if pending:
        yield ",".join(pending)


def _statements(text: str, clause: str) -> list[Statement]:
    """One statement, or one for each name in `a, b ~ law`."""
    sides = _split_outside_brackets(clause, "[~∼]")
    random = len(sides) > 1
    sides = sides if random else _split_outside_brackets(clause, "=")
    if len(sides) != 2 or not all(map(str.strip, sides)):
        raise WhylossError(
            f"{quoted(clause)} is not a statement. Write `name ~ Distribution(...)` or `name = formula`. "
            "A symbol's domain needs no statement, since it comes from its use."
        )
    if re.match(r"\s*(?:(?:P|Pr|E|Var)\s*[(\[]|[pf]\s*\(.*\|)", sides[0]):
        raise WhylossError(
            f"{quoted(text)} gives a probability or a moment. State the distribution itself, as in "
            "y ~ Bernoulli(sigmoid(w @ x)) or y ~ Normal(w @ x, sigma)."
        )
    variational = re.fullmatch(r"\s*q(?:_\w+)?\s*\((\w+)\s*(?:\|.*)?\)\s*", sides[0]) if random else None
    if variational:
        return [Statement(text, variational[1], True, _tree(variational[1]), _tree(sides[1]), variational=True)]
    names_side, *conditions = _split_outside_brackets(sides[0], r"\|")
    subjects = _split_outside_brackets(names_side, ",")
    if len(subjects) > MAX_STATEMENTS:
        raise WhylossError(_HOW_MANY)
    given = re.findall(r"(?<![\w\[])[^\W\d]\w*", " ".join(conditions))
    statements = []
    for subject in subjects:
        indices = _Indices(text)
        left, tree = indices.visit(_tree(subject)), indices.visit(_tree(sides[1]))
        names = names_in(left, reserved=("inf",))
        if not names:
            raise WhylossError(f"The left side of {quoted(text)} must hold a name, other than inf.")
        first = subscripted(names[0])
        for node in ast.walk(left):
            if isinstance(node, ast.Name) and node.id == names[0]:
                node.id = first.name
        per_row = frozenset(indices.per_row)
        statements.append(Statement(text, first.name, random, left, tree, tuple(given), per_row, first.indices))
    return statements


def _tree(side: str) -> ast.expr:
    return syntax_tree(with_products_written(side.replace(";", ",")))  # f(x; theta)


class _Indices(ast.NodeTransformer):
    """Joins each name and its indices into one Name, and notes those that had the row's index, i.

    The index of a function's output, as in f(x)[z], becomes its keyword `at`.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.per_row: set[str] = set()

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        typed = quoted(ast.unparse(node))
        array, inside = self.visit(node.value), self.visit(node.slice)
        parts = inside.elts if isinstance(inside, ast.Tuple) else [inside]
        indices = [part.id for part in parts if isinstance(part, ast.Name) and "[" not in part.id]
        if len(indices) < len(parts):
            raise WhylossError(
                f"In {quoted(self.text)}, each index of {typed} must be the name of a label or of an element's index. "
                "For separate numbers, use names such as b1 and b2."
            )
        if isinstance(array, ast.Call) and len(parts) == 1:
            array.keywords += [ast.keyword("at", inside)] if indices != ["i"] else []
            return array
        if not isinstance(array, ast.Name):
            raise WhylossError(f"In {quoted(self.text)}, {typed} indexes a formula. Index each name inside it.")
        earlier = subscripted(array.id)
        if "i" in indices:
            self.per_row.add(earlier.name)
        whole = Subscripted(earlier.name, (*earlier.indices, *(index for index in indices if index != "i")))
        return ast.copy_location(ast.Name(str(whole)), node)
