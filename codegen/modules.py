"""A model's modules. The numpy one is drafted and surveyed first, and all of them keep to the range that it finds."""

import keyword
from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from types import ModuleType

import sympy as sp

from whyloss.codegen.kernels.ranges import Ranges
from whyloss.codegen.loading import load_module, response_first
from whyloss.codegen.targets.registry import module_source
from whyloss.codegen.verify.report import Report
from whyloss.codegen.verify.survey import Survey
from whyloss.codegen.verify.verification import verify
from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.steps.derivation import Derivation


@lru_cache(maxsize=32)
def _surveys(draft: str, densities: tuple[sp.Expr, ...]) -> list[Survey]:
    """A place for the survey of this text, which a model that is made again need not repeat."""
    return []


def _chosen(functions: Iterable[str] | str | None) -> tuple[str, ...] | None:
    if functions is None:
        return None
    names = list(functions) if isinstance(functions, Iterable) and not isinstance(functions, str) else [functions]
    if not names or not all(isinstance(name, str) for name in names):
        raise WhylossError(f'`functions` must list one or more names, as in ["nll"]; got {names!r}.')
    return tuple(sorted(set(names)))


def _with_latent_integrated(derivation: Derivation) -> Derivation:
    """The marginal model, where a row's latent number can be integrated out in closed form."""
    if not derivation.assumptions.latent or derivation.assumptions.variational:
        return derivation
    from whyloss.derive.marginals.scalar import marginal_of

    marginal = bounded(partial(marginal_of, derivation), "Integrating out the latent variable")
    return derivation if marginal is None else bounded(lambda: marginal.derivation, "Deriving the marginal model")


class Modules:
    def __init__(self, derivation: Derivation, name: str | None) -> None:
        self.derivation, self.name = _with_latent_integrated(derivation), name
        self._sources: dict[tuple[str, bool, tuple[str, ...] | None], str] = {}

    def drafted(self, target: str, functions: Iterable[str] | str | None = None) -> str:
        return self._written(target, {}, _chosen(functions))

    def draft(self, target: str = "numpy") -> ModuleType:
        """With no range, for a search whose trial steps may stray. Its answer must still pass the real module."""
        return response_first(load_module(self.drafted(target), target), self.derivation.assumptions)

    @cached_property
    def survey(self) -> Survey:
        densities = tuple(factor.density for factor in self.derivation.assumptions.factors)
        found = _surveys(self.drafted("numpy"), densities)
        if not found:
            found.append(bounded(partial(Survey, self.derivation, self.draft()), "Verifying this model's module"))
        return found[0]

    def source(self, target: str, functions: Iterable[str] | str | None = None) -> str:
        """With `functions`, only those and what they need."""
        chosen = _chosen(functions)
        self.drafted(target, chosen)  # a target that cannot serve this model says so before any survey
        if faults := self.survey.faults:
            raise WhylossError(
                f"This model's module is not accurate even at ordinary values: {faults[0]}. "
                "Write the density in a form whose terms do not cancel. `verify()` lists every miss."
            )
        return self._written(target, self.survey.ranges, chosen)

    def imported(self, target: str = "numpy", functions: Iterable[str] | str | None = None) -> ModuleType:
        """That same text, as users get it."""
        return load_module(self.source(target, functions), target)

    def compiled(self, target: str = "numpy", functions: Iterable[str] | str | None = None) -> ModuleType:
        """The same, with its arguments in the order that `draft` has them."""
        return response_first(self.imported(target, functions), self.derivation.assumptions)

    def verified(self, target: str, functions: Iterable[str] | str | None = None) -> Report:
        """The report on what `source` writes or, where it refuses to, on the draft."""
        if self.survey.faults:
            return self.report(load_module(self.drafted(target), target), target)
        part = None if functions is None else self.imported(target, functions)
        return self.report(self.imported(target), target, part)

    def tests(self, name: str, target: str, functions: Iterable[str] | str | None = None) -> str:
        """A pytest file for the module that `source` writes, saved as `name`.py."""
        from whyloss.codegen.verify.pytest_file import pytest_source

        if not all(part.isidentifier() and not keyword.iskeyword(part) for part in str(name).split(".")):
            raise WhylossError(f"Tests import their module by name, and {name!r} cannot be imported.")
        modules = self.compiled(), self.compiled(target, functions)
        return bounded(partial(pytest_source, self.survey, *modules, target, name), "Writing this module's tests")

    def report(self, module: ModuleType, target: str, part: ModuleType | None = None) -> Report:
        return bounded(partial(verify, self.survey, module, target, part), "Verifying this model's module")

    def _written(self, target: str, ranges: Ranges, functions: tuple[str, ...] | None = None) -> str:
        key = target, bool(ranges), functions
        if key not in self._sources:
            write = partial(module_source, self.derivation, target, self.name, ranges, functions)
            self._sources[key] = bounded(write, "Writing this model's module")
        return self._sources[key]
