"""Long statements broken as a person would: one term, factor or argument to a line, outermost first."""

import ast
from collections.abc import Iterable, Sequence

LINE_LENGTH = 116
_INDENT = "    "
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.BitAnd: "&", ast.BitOr: "|"}


def wrapped(line: str, indent: str = _INDENT, comment: str = "") -> list[str]:
    """An assignment, a return or a call. Its comment goes beside it where there is room, and otherwise above it."""
    if comment:
        beside = f"{indent}{line}  # {comment}"
        return [beside] if len(beside) <= LINE_LENGTH else [f"{indent}# {comment}", *wrapped(line, indent)]
    if len(indent + line) <= LINE_LENGTH:
        return [indent + line]
    statement = ast.parse(line).body[0]
    assert isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr))
    head = "return " if isinstance(statement, ast.Return) else "".join(line.partition("= ")[:2])
    head = "" if isinstance(statement, ast.Expr) else head
    source = line.removeprefix(head)
    value = ast.parse(source, mode="eval").body
    breaker = _Breaker(source)
    if isinstance(value, (ast.Call, ast.Tuple, ast.List, ast.Dict)):
        return breaker.lines(value, indent, head)
    return [f"{indent}{head}(", *breaker.lines(value, indent + _INDENT), f"{indent})"]


def indented(statements: Iterable[str], depth: int = 1) -> list[str]:
    """One-line statements, `depth` levels in and broken where they are long. Each may have further indentation."""
    lines = []
    for statement in statements:
        code = statement.lstrip()
        indent = _INDENT * depth + statement.removesuffix(code)
        lines += [indent + code] if code.endswith(":") or code.startswith("#") else wrapped(code, indent)
    return lines


def packed(items: Sequence[str], width: int) -> list[str]:
    """A list with commas, on as few lines as hold it."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 2 <= width:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    return lines


class _Breaker:
    """Only adds line breaks and keeps every bracket, since the order of operations decides the rounding."""

    def __init__(self, source: str) -> None:
        self.source = source.encode()  # `ast` counts columns in bytes

    def text(self, node: ast.expr | ast.keyword) -> str:
        return self.source[node.col_offset : node.end_col_offset].decode()

    def is_bracketed(self, operand: ast.expr) -> bool:
        return self.source[: operand.col_offset].endswith(b"(") and self.source[operand.end_col_offset :][:1] == b")"

    def lines(self, node: ast.expr | ast.keyword, indent: str, head: str = "", tail: str = "") -> list[str]:
        whole = indent + head + self.text(node) + tail
        if len(whole) <= LINE_LENGTH:
            return [whole]
        if isinstance(node, ast.Call):
            return self._listed([*node.args, *node.keywords], indent, f"{head}{self.text(node.func)}(", f"){tail}")
        if isinstance(node, ast.Tuple):
            return self._listed(node.elts, indent, f"{head}(", f"){tail}")
        if isinstance(node, ast.List):
            return self._listed(node.elts, indent, f"{head}[", f"]{tail}")
        if isinstance(node, ast.Dict):
            pairs = [f"{self.text(k)}: {self.text(v)}" for k, v in zip(node.keys, node.values, strict=True) if k]
            rows = packed(pairs, LINE_LENGTH - len(indent + _INDENT))
            return [f"{indent}{head}{{", *(indent + _INDENT + row for row in rows), f"{indent}}}{tail}"]
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            first, *rest = node.values
            return [
                *self._operand(first, indent, head),
                *(row for one in rest for row in self._operand(one, indent, "and ")),
            ]
        if isinstance(node, ast.IfExp):
            test = f"{indent}if {self.text(node.test)}"
            return [*self.lines(node.body, indent, head), test, *self.lines(node.orelse, indent, "else ", tail)]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self._operand(node.operand, indent, f"{head}-", tail)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            power = self.source[node.left.end_col_offset : node.end_col_offset].decode()
            return self._operand(node.left, indent, head, power.lstrip(")") + tail)
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return self._chain(node, indent, head, tail)
        return [whole]

    def _listed(self, items: Sequence[ast.expr | ast.keyword], indent: str, opening: str, closing: str) -> list[str]:
        lines = [indent + _INDENT + ", ".join(map(self.text, items))]
        are_numbers = not any(isinstance(part, ast.Name) for item in items for part in ast.walk(item))
        if len(lines[0]) > LINE_LENGTH and (are_numbers or isinstance(items[-1], ast.Constant)):  # or a message
            rows = packed([*map(self.text, items)], LINE_LENGTH - len(indent + _INDENT))
            lines = [indent + _INDENT + row for row in rows]
        if max(map(len, lines)) > LINE_LENGTH or len(items) == 1:
            lines = [line for item in items for line in self.lines(item, indent + _INDENT, tail=",")]
        return [indent + opening, *lines, indent + closing]

    def _operand(self, node: ast.expr, indent: str, head: str, tail: str = "") -> list[str]:
        if not self.is_bracketed(node):
            return self.lines(node, indent, head, tail)
        whole = f"{indent}{head}({self.text(node)}){tail}"
        if len(whole) <= LINE_LENGTH:
            return [whole]
        return [f"{indent}{head}(", *self.lines(node, indent + _INDENT), f"{indent}){tail}"]

    def _chain(self, node: ast.BinOp, indent: str, head: str, tail: str) -> list[str]:
        """Each term of a sum has its own line. A product's last factor opens on the line of those before it."""
        sign, is_product = _OPERATORS[type(node.op)], isinstance(node.op, (ast.Mult, ast.Div))
        left = node.left
        is_open = not (is_product or self.is_bracketed(left))
        if is_open and isinstance(left, ast.BinOp) and _same_level(left.op, node.op):
            before = self._chain(left, indent, head, "")
        else:
            before = self._operand(left, indent, head)
        opens = isinstance(node.right, ast.Call) or self.is_bracketed(node.right)
        if is_product and opens and len(before[-1]) < LINE_LENGTH - 24:
            return [*before[:-1], *self._operand(node.right, indent, f"{before[-1].strip()} {sign} ", tail)]
        return [*before, *self._operand(node.right, indent, f"{sign} ", tail)]


def _same_level(one: ast.operator, other: ast.operator) -> bool:
    return type(one) is type(other) or {type(one), type(other)} == {ast.Add, ast.Sub}
