"""Identifiers in a generated module. The user's names win every collision with ours."""

import ast
import keyword
from collections.abc import Iterable

import sympy as sp

from whyloss.codegen.kernels.kernel import Local
from whyloss.derive.symbolic.functions import Auxiliary

MARK = "ǂ"  # leads a user's name until the module is whole, which keeps it apart from any of ours


class Names:
    def __init__(self, users: Iterable[sp.Symbol]) -> None:
        self._typed = list(dict.fromkeys(symbol.name for symbol in users))
        self._taken = set(self._typed)
        self._users = {
            name: self.unused(name) if keyword.iskeyword(name) or name == "__debug__" else name for name in self._typed
        }
        self._ours: dict[str, str] = {}

    def unused(self, name: str) -> str:
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        return name

    def ours(self, name: str) -> str:
        """An argument that callers see, such as X or lam."""
        if name not in self._ours:
            self._ours[name] = self.unused(name)
        return self._ours[name]

    def shown(self, symbol: sp.Symbol) -> str:
        """A symbol's name in the finished module."""
        return self(symbol).removeprefix(MARK)

    def __call__(self, symbol: sp.Symbol) -> str:
        if isinstance(symbol, Local):
            return symbol.name
        return self.ours(symbol.name) if isinstance(symbol, Auxiliary) else MARK + self._users[symbol.name]

    def resolved(self, source: str) -> str:
        """`source` without marks. Where a function has both a user's `np` and ours, ours becomes `np_`."""
        tree, lines = ast.parse(source), source.encode().split(b"\n")
        edits, aliases = [], {}
        for function in (node for top in tree.body for node in (top.body if isinstance(top, ast.ClassDef) else [top])):
            if not isinstance(function, ast.FunctionDef):
                continue
            nodes = [node for part in function.body for node in ast.walk(part) if isinstance(node, (ast.Name, ast.arg))]
            nodes += [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
            spelled = [node.id if isinstance(node, ast.Name) else node.arg for node in nodes]
            local = {
                name
                for node, name in zip(nodes, spelled, strict=True)
                if not isinstance(getattr(node, "ctx", None), ast.Load)
            }
            for node, name in zip(nodes, spelled, strict=True):
                if MARK + name in spelled:
                    renamed = name + "_"
                    while renamed in self._taken or renamed in spelled:
                        renamed += "_"
                    edits.append((node.lineno - 1, node.col_offset + len(name.encode()), renamed[len(name) :].encode()))
                    if name not in local:
                        aliases[renamed] = name
        for line, column, suffix in sorted(edits, reverse=True):
            lines[line] = lines[line][:column] + suffix + lines[line][column:]
        text = b"\n".join(lines).decode().replace(MARK, "")
        if aliases:
            text += "\n\n# The model's own symbols have these names.\n"
            text += "".join(f"{alias} = {name}\n" for alias, name in sorted(aliases.items()))
        return text
