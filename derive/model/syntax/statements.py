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
class Statement:
    text: str
    name: str  # the first name on the left
    random: bool  # `name ~ law`, not `name = formula`
    left: ast.expr  # the name, or a function of it
    tree: ast.expr
    given: tuple[str, ...] = ()  # the names after the bar of `y | x`
    indexed: frozenset[str] = frozenset()  # the names that were typed with [i]

    @property
    def is_plain(self) -> bool:
        """Whether the left side is the name alone."""
        return isinstance(self.left, ast.Name)

    @property
    def uses(self) -> list[str]:
        beside = [name for name in names_in(self.left, reserved=()) if name != self.name]
        return list(dict.fromkeys([*beside, *names_in(self.tree, reserved=())]))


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
    names_side, *conditions = _split_outside_brackets(sides[0], r"\|")
    subjects = _split_outside_brackets(names_side, ",")
    if len(subjects) > MAX_STATEMENTS:
        raise WhylossError(_HOW_MANY)
    given = re.findall(r"(?<![\w\[])[^\W\d]\w*", " ".join(conditions))
    statements = []
    for subject in subjects:
        indices = _Indices(text)
        left = indices.visit(_tree(re.sub(r"\[j\]\s*$", "_j", subject)))
        tree = indices.visit(_tree(sides[1]))
        names = names_in(left, reserved=("inf",))
        if not names:
            raise WhylossError(f"The left side of {quoted(text)} must hold a name, other than inf.")
        statements.append(Statement(text, names[0], random, left, tree, tuple(given), frozenset(indices.per_row)))
    return statements


def _tree(side: str) -> ast.expr:
    return syntax_tree(with_products_written(side.replace(";", ",")))  # f(x; theta)


class _Indices(ast.NodeTransformer):
    """Takes [i] off names, and notes them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.per_row: set[str] = set()

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        match node:
            case ast.Subscript(value=ast.Name(id=name), slice=ast.Name(id="i")):
                self.per_row.add(name)
                return node.value
        raise WhylossError(
            f"In {quoted(self.text)}, {quoted(ast.unparse(node))} has an index other than the row's, i. Indexed "
            "unknowns and vector responses are not supported. For a value in each group, write w @ x and give x the "
            "column of labels; for separate numbers, use names such as b1 and b2."
        )
