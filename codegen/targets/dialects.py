"""Respell the numpy form of kernels and primitives for another library, so that each is written only once."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import ClassVar

from whyloss.codegen.targets.library import PRIMITIVE_FILES, RUNTIME, Library, Routine
from whyloss.codegen.targets.printer import LINE_LENGTH, Printer, wrapped

_NAME = re.compile(r'""".*?"""|#[^\n]*|(?<![\w.])((?:np|special)\.\w+|_\w+)', re.DOTALL)


@cache
def primitives() -> Library:
    return Library.of(RUNTIME / name for name in PRIMITIVE_FILES)


class Dialect(Printer):
    """A printer that also translates the primitives. They gain a suffix, since a module may use numpy's too."""

    suffix: ClassVar[str]
    spellings: ClassVar[dict[str, str]]

    def name(self, numpy_name: str) -> str:
        primitive = any(routine.name == numpy_name and routine.is_function for routine in primitives().routines)
        return numpy_name + self.suffix if primitive else self.spellings.get(numpy_name, numpy_name)

    def call(self, function: str, *arguments: str) -> str:
        return super().call(self.name(function), *arguments)

    def translated(self, routine: Routine) -> Routine:
        source = routine.source
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "_branch":
                whole, test, if_true, if_false, *arguments = (
                    str(ast.get_source_segment(routine.source, part)) for part in (node, *node.args)
                )
                source = source.replace(whole, self.branch(test, if_true, if_false, arguments))
        source = _NAME.sub(lambda found: self.name(found[1]) if found[1] else found[0], source)
        return replace(routine, name=self.name(routine.name), source="\n".join(_fitted(source.splitlines())))


def _fitted(lines: Sequence[str]) -> Iterator[str]:
    """Longer names make longer lines."""
    depth = 0
    for line in lines:
        code = line.lstrip()
        indent = line.removesuffix(code)
        if len(line) <= LINE_LENGTH + 4:
            yield line
        elif depth:
            yield from textwrap.wrap(line, LINE_LENGTH, subsequent_indent=indent, break_on_hyphens=False)
        else:
            code, _, comment = code.partition("  # ")
            yield from [f"{indent}# {comment}"] * bool(comment) + wrapped(code, indent)
        depth += line.count("(") - line.count(")")
