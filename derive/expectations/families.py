"""The distributions that a kernel is compared with, each split into terms once."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions import catalogue
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.expectations.splitting import Splitter, Terms
from whyloss.derive.symbolic.domains import Domain, read_domain
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge


class Family:
    """A distribution in symbols that no model has, so that its formulas can stand beside a model's."""

    def __init__(self, distribution: Distribution) -> None:
        self.distribution, definition = distribution, distribution.definition
        self._renamed = {
            symbol: Auxiliary(f"family_{symbol.name}", **symbol.assumptions0)
            for symbol in (definition.variable, *definition.parameters)
        }
        self.variable = self._renamed[definition.variable]
        self.support = definition.support.substituted(self._renamed)
        self.parameters = {
            self._renamed[symbol]: domain.substituted(self._renamed) for symbol, domain in definition.parameters.items()
        }
        self.splitter = Splitter([self.variable], Knowledge(self.parameters | {self.variable: self.support}))

    @cached_property
    def density(self) -> sp.Expr:
        return self.distribution.unchecked_density.xreplace(self._renamed)

    @cached_property
    def log_terms(self) -> Terms:
        return self.splitter.log_terms(self.density)


@lru_cache(maxsize=512)
def family_of(distribution: Distribution) -> Family:
    return Family(distribution)


def applied(distribution: Distribution, values: Iterable[sp.Expr]) -> Applied:
    """The law that has these values for the parameters, in the order of the call."""
    listed = tuple(values)
    return Applied(distribution.name, tuple((None, value) for value in listed), distribution, listed)


def candidates(support: Domain, first: Iterable[Distribution], own: Iterable[Distribution]) -> Iterator[Distribution]:
    """The distributions that may have this support: `first`, the user's `own`, then the catalogue, simplest first."""
    own = sorted(own, key=_parameter_count)
    in_use = catalogue.by_name(own)
    built_in = [entry for entry in catalogue.built_in() if in_use[entry.name.lower()] is entry]
    for entry in dict.fromkeys([*first, *own, *sorted(built_in, key=_parameter_count)]):
        if entry.normalized and not entry.is_vector and _may_equal(_stated_support(entry.support), support):
            yield entry


def _parameter_count(entry: Distribution) -> int:
    return len(entry.parameters)


@lru_cache(maxsize=256)
def _stated_support(text: str) -> Domain | None:
    """Most entries share a few supports, and reading one costs far less than reading a density."""
    try:
        return read_domain(text)
    except WhylossError:  # it is reported when a model uses that distribution
        return None


def _may_equal(stated: Domain | None, support: Domain) -> bool:
    if stated is None or support.also or (stated.integer, stated.values) != (support.integer, support.values):
        return False
    ends = ((stated.lower, support.lower), (stated.upper, support.upper))
    return all(own == end or (own.free_symbols and not end.is_infinite) for own, end in ends)
