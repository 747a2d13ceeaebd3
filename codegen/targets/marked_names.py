"""TEMPORARY: the naming of the targets that do not yet print a plan."""

import ast

import sympy as sp

from whyloss.codegen.kernels.naming import Names
from whyloss.derive.symbolic.functions import Auxiliary

MARK = "ǂ"


class MarkedNames(Names):
    def __call__(self, symbol: sp.Symbol) -> str:
        return ("" if isinstance(symbol, Auxiliary) else MARK) + self.shown(symbol)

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
