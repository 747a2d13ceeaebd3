"""Copy into a module the runtime routines and imports that its code uses, and no others."""

import ast
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from operator import or_
from pathlib import Path

RUNTIME = Path(__file__).parents[1] / "runtime"
PRIMITIVE_FILES = ("links.py", "gammas.py", "deviances.py", "tails.py", "bessel.py", "totals.py")


@dataclass(frozen=True)
class Routine:
    """A top-level function or constant."""

    name: str
    source: str

    @property
    def is_function(self) -> bool:
        return self.source.startswith(("def ", "@", "class "))


@lru_cache(maxsize=4096)
def names_used(source: str) -> frozenset[str]:
    """The names that some code takes from outside itself. An argument called `mean` is not the function `mean`."""
    used: set[str] = set()
    for statement in ast.parse(source).body:
        nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        used |= {name.id for name in names} - bound
    return frozenset(used)


@cache
def read_routines(path: Path) -> tuple[tuple[Routine, ...], dict[str, tuple[str, str]]]:
    return routines_in(path.read_text(encoding="utf-8"))


def routines_in(text: str) -> tuple[tuple[Routine, ...], dict[str, tuple[str, str]]]:
    """The routines of some code, and its outside imports as {name: (module, imported name or "")}."""
    lines, routines, imports = text.splitlines(), [], dict[str, tuple[str, str]]()
    ends: list[int | None] = []
    for node in ast.parse(text).body:
        if isinstance(node, ast.Import):
            imports |= {alias.asname or alias.name: (alias.name, "") for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not str(node.module).startswith("whyloss"):
            imports |= {alias.name: (str(node.module), alias.name) for alias in node.names}
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
            while first and lines[first - 1].startswith("#"):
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
        """The routines in these files. Where two share a name, the earlier is kept."""
        return reduce(or_, (Library(*read_routines(path)) for path in paths), Library((), {}))

    @staticmethod
    def written(code: str) -> "Library":
        """The definitions in some generated code."""
        return Library(*routines_in(code))

    def __or__(self, other: "Library") -> "Library":
        """Both libraries. Where they share a name, this one's routine is kept."""
        own = {routine.name for routine in self.routines}
        added = tuple(routine for routine in other.routines if routine.name not in own)
        return Library(self.routines + added, other.imports | self.imports)

    def needed_by(self, names: Iterable[str]) -> list[Routine]:
        """The routines of these names, and all that they use in turn."""
        used, waiting = set(names), list(self.routines)
        while found := [routine for routine in waiting if routine.name in used]:
            used = used.union(*(names_used(routine.source) for routine in found))
            waiting = [routine for routine in waiting if routine not in found]
        return [routine for routine in self.routines if routine not in waiting]

    def module(self, docstring: str, names: Iterable[str]) -> str:
        """A whole module that has the routines of these names and what they need, in the library's order."""
        needed = self.needed_by(names)
        used = set[str]().union(*(names_used(routine.source) for routine in needed))
        constants = "\n".join(routine.source for routine in needed if not routine.is_function)
        head = "\n\n".join(filter(None, [docstring.strip(), *self._import_blocks(used), constants]))
        return "\n\n\n".join([head, *(routine.source for routine in needed if routine.is_function)]) + "\n"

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
