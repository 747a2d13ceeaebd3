"""Respell a runtime routine for another library, on its syntax tree, so that each is written only once."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import accumulate

from whyloss.codegen.targets.library import Routine
from whyloss.codegen.targets.wrapping import wrapped

_WIDEST_LINE = 120

# Gives an expression's new text, or None to look at its parts. Its second argument respells one of those parts.
Spelling = Callable[[ast.expr, Callable[[ast.expr], str]], str | None]


def respelled(routine: Routine, spelling: Spelling) -> Routine:
    """Comments and docstrings stay as they are. A statement that has grown too long is broken again."""
    text = _Text(routine.source)

    def within(node: ast.AST, start: int, end: int) -> str:
        return text.replaced(start, end, changes(node))

    def part(node: ast.expr) -> str:
        return spelling(node, part) or within(node, *text.span(node))

    def changes(parent: ast.AST) -> dict[tuple[int, int], str]:
        found: dict[tuple[int, int], str] = {}
        for node in ast.iter_child_nodes(parent):
            new = spelling(node, part) if isinstance(node, ast.expr) else None
            found |= changes(node) if new is None else {text.span(node): new}
        return found

    return replace(routine, source=_fitted(within(text.tree, 0, len(text.encoded))))


def renamed(routine: Routine, names: Mapping[str, str]) -> Routine:
    """With other names for these functions, where it calls them and where it is one of them."""
    source = respelled(routine, lambda node, _: names.get(node.id) if isinstance(node, ast.Name) else None).source
    name = names.get(routine.name, routine.name)
    return Routine(name, _fitted(source.replace(f"def {routine.name}(", f"def {name}(", 1)))


def _fitted(source: str) -> str:
    lines = source.splitlines()
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, (ast.Assign, ast.Return))]
    for node in sorted(statements, key=lambda node: -node.lineno):
        own = lines[node.lineno - 1 : node.end_lineno]
        if max(map(len, own)) > _WIDEST_LINE and node.value is not None:
            targets = [ast.unparse(target).strip("()") for target in getattr(node, "targets", ())]
            head = f"{' = '.join(targets)} = " if targets else "return "
            comment = own[-1].partition("  # ")[2]
            lines[node.lineno - 1 : node.end_lineno] = wrapped(
                head + ast.unparse(node.value), " " * node.col_offset, comment
            )
    return "\n".join(lines)


class _Text:
    """Some code, cut at the positions that `ast` gives, which count bytes."""

    def __init__(self, source: str) -> None:
        self.tree, self.encoded = ast.parse(source), source.encode()
        self._line_starts = [0, *accumulate(map(len, self.encoded.splitlines(keepends=True)))]

    def span(self, node: ast.AST) -> tuple[int, int]:
        assert isinstance(node, ast.expr) and node.end_lineno is not None and node.end_col_offset is not None
        starts = self._line_starts
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset

    def replaced(self, start: int, end: int, changes: Mapping[tuple[int, int], str]) -> str:
        pieces = []
        for (first, last), new in sorted(changes.items()):
            pieces += [self.encoded[start:first].decode(), new]
            start = last
        return "".join([*pieces, self.encoded[start:end].decode()])
