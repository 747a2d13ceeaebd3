"""Modules that are laid out on their own, and take from the numpy module whichever of its functions they call."""

import re
from collections.abc import Iterable
from functools import cached_property

import sympy as sp

from whyloss.codegen.targets.former_numpy import NumpyModule
from whyloss.codegen.targets.library import Library, Routine


class BorrowingModule(NumpyModule):
    @cached_property
    def _numpy_text(self) -> tuple[str, str]:
        return self.rendered(NumpyModule.template)

    @property
    def numpy_docstring(self) -> str:
        """Without its closing quotes."""
        return self._numpy_text[0]

    @cached_property
    def numpy_functions(self) -> dict[str, str]:
        sources = (source.strip() for source in re.split(r"\n\n+(?=def |@)", self._numpy_text[1]))
        return {re.findall(r"def (\w+)", source)[0]: source for source in sources if source}

    @property
    def mean_constants(self) -> list[sp.Symbol]:
        """The constants in the mean, or in the constraints under which it exists."""
        formulas = [] if self.mean is None else [self.mean, *self.unconstrained.constraints]
        used = set[sp.Symbol]().union(*(formula.free_symbols for formula in formulas))
        return [constant.symbol for constant in self.layout.among(used)]

    def borrowed(self, name: str, new_name: str | None = None) -> Routine:
        return Routine(new_name or name, self.numpy_functions[name].replace(f"def {name}(", f"def {new_name or name}("))

    def library_with(self, routines: Iterable[Routine], imports: dict[str, tuple[str, str]]) -> Library:
        """numpy's library, after some routines that replace any of the same name."""
        shared, own = NumpyModule.library(self), {routine.name: routine for routine in routines}
        kept = [routine for routine in shared.routines if routine.name not in own]
        return Library((*own.values(), *kept), shared.imports | imports)
