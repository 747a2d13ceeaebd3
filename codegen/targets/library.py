"""Copy into a module the runtime routines and imports that its code uses, and no others."""

import ast
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

RUNTIME = Path(__file__).parents[1] / "runtime"
PRIMITIVE_FILES = ("links.py", "gammas.py", "deviances.py", "tails.py", "bessel.py")
NUMPY_FILES = (
    "arrays.py",
    "inputs.py",
    "threads.py",
    "blocks.py",
    "chain_rule.py",
    "vectors.py",
    "least_squares.py",
    *PRIMITIVE_FILES,
)


@dataclass(frozen=True)
class Routine:
    """A top-level function or constant."""

    name: str
    source: str

    @property
    def is_function(self) -> bool:
        return self.source.startswith(("def ", "@", "class "))


def names_used(source: str) -> set[str]:
    code = re.sub(r'""".*?"""|(?<!f)"[^"\n]*"|#[^\n]*', "", source, flags=re.DOTALL)
    return set(re.findall(r"(?<![\w.])[^\W\d]\w*", code))


@cache
def read_routines(path: Path) -> tuple[tuple[Routine, ...], dict[str, tuple[str, str]]]:
    """A runtime file's routines, and its outside imports as {name: (module, imported name or "")}."""
    text = path.read_text(encoding="utf-8")
    lines, routines, imports = text.splitlines(), [], dict[str, tuple[str, str]]()
    ends: list[int | None] = []
    for node in ast.parse(text).body:
        if isinstance(node, ast.Import):
            imports |= {alias.asname or alias.name: (alias.name, "") for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not str(node.module).startswith("whyloss"):
            imports |= {alias.name: (str(node.module), alias.name) for alias in node.names}
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
            while lines[first - 1].startswith("#"):
                first -= 1
            source = "\n".join(lines[first : node.end_lineno])
            target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
            routines.append(Routine(ast.unparse(target) if target else node.name, source))  # type: ignore[union-attr]
        elif routines and isinstance(node, ast.Expr):  # a call belongs to the routine above it
            call = lines[ends[-1] : node.end_lineno]
            routines[-1] = Routine(routines[-1].name, "\n".join([routines[-1].source, *call]))
        ends.append(node.end_lineno)
    return tuple(routines), imports


@dataclass(frozen=True)
class Library:
    routines: tuple[Routine, ...]
    imports: dict[str, tuple[str, str]]

    @staticmethod
    def of(paths: Iterable[Path]) -> "Library":
        files = [read_routines(path) for path in paths]
        imports = {name: origin for _, listed in files for name, origin in listed.items()}
        return Library(tuple(routine for routines, _ in files for routine in routines), imports)

    def complete(self, docstring: str, body: str) -> str:
        """A whole module: `body` with the imports and constants that it needs above, and the routines below."""
        used, waiting = names_used(body), list(self.routines)
        while found := [routine for routine in waiting if routine.name in used]:
            used = used.union(*(names_used(routine.source) for routine in found))
            waiting = [routine for routine in waiting if routine not in found]
        needed = [routine for routine in self.routines if routine not in waiting]
        constants = "\n".join(routine.source for routine in needed if not routine.is_function)
        head = "\n\n".join(filter(None, [docstring.strip(), *self._import_blocks(used), constants]))
        separator = "\n\n\n" if body.lstrip().startswith(("def ", "@")) else "\n\n"
        functions = [routine.source for routine in needed if routine.is_function]
        return "\n\n\n".join([head + separator + body.strip(), *functions]) + "\n"

    def _import_blocks(self, used: set[str]) -> list[str]:
        """The standard library, then the rest, each sorted as isort would."""
        plain, members = [], dict[str, list[str]]()
        for name, (module, member) in sorted(
            self.imports.items(), key=lambda item: (item[1][0], item[0][0].islower(), item[0].lower())
        ):
            if name in used and member:
                members.setdefault(module, []).append(member)
            elif name in used:
                plain.append((module, f"import {module}" + f" as {name}" * (name != module)))
        lines = plain + [(module, f"from {module} import {', '.join(names)}") for module, names in members.items()]
        return [
            "\n".join(
                line for module, line in lines if (module.partition(".")[0] in sys.stdlib_module_names) == standard
            )
            for standard in (True, False)
        ]
