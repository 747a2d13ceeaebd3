"""Sums and integrals of a positive term that have no closed form."""

import hashlib
from functools import cache
from typing import Any, ClassVar

import sympy as sp

from whyloss.derive.symbolic.functions import Auxiliary, RealFunction

_MOST_WRITTEN_OUT = 3


class Accumulated(RealFunction):
    """The total of a term from `lower` to `upper`, called as f(lower, upper, *inputs).

    Each term has a subclass of its own. So the index is no argument, and nothing else need know that it is bound.
    """

    is_positive = True

    term: ClassVar[sp.Expr]  # in `index` and `inputs`
    index: ClassVar[sp.Symbol]
    inputs: ClassVar[tuple[sp.Symbol, ...]]
    discrete: ClassVar[bool]

    @classmethod
    def eval(cls, lower: sp.Expr, upper: sp.Expr, *inputs: sp.Expr) -> sp.Expr | None:
        """A few terms are written out."""
        if not (cls.discrete and lower.is_Integer and upper.is_Integer and upper - lower < _MOST_WRITTEN_OUT):
            return None
        given = dict(zip(cls.inputs, inputs, strict=True))
        return sp.Add(*(cls.term.xreplace(given | {cls.index: sp.S(k)}) for k in range(lower, upper + 1)))

    @property
    def limits(self) -> tuple[sp.Expr, sp.Expr]:
        return self.args[0], self.args[1]

    @property
    def body(self) -> sp.Expr:
        """The term at this call's arguments."""
        return self.term.xreplace(dict(zip(self.inputs, self.args[2:], strict=True)))

    @property
    def written(self) -> sp.Expr:
        """As SymPy's own Sum or Integral."""
        index = sp.Dummy(self.index.name, **self.index.assumptions0)
        return (sp.Sum if self.discrete else sp.Integral)(
            self.body.xreplace({self.index: index}), (index, *self.limits)
        )

    def _sympystr(self, printer: Any) -> str:
        parts = ", ".join(map(printer.doprint, (self.body, self.index, *self.limits)))
        return f"{'sum' if self.discrete else 'integral'}({parts})"

    @property
    def is_number(self) -> bool:
        return False  # even with numbers for all its arguments, since SymPy cannot evaluate it

    def _eval_evalf(self, prec: int) -> None:
        return None


def accumulated(term: sp.Expr, index: sp.Symbol, lower: sp.Expr, upper: sp.Expr, discrete: bool) -> sp.Expr:
    """Σ or ∫ of `term` over `index`, with the factors that are free of it in front."""
    front, rest = term.as_independent(index, as_Add=False)
    inputs = tuple(sorted(rest.free_symbols - {index}, key=sp.default_sort_key))
    own = Auxiliary("k" if discrete else "u", **index.assumptions0)
    return front * _subclass(rest.xreplace({index: own}), own, inputs, discrete)(lower, upper, *inputs)


@cache
def _subclass(term: sp.Expr, index: sp.Symbol, inputs: tuple[sp.Symbol, ...], discrete: bool) -> type[Accumulated]:
    # SymPy orders calls by their classes' names, so each needs its own, and the same one in every run.
    digest = hashlib.sha256(sp.srepr((term, discrete)).encode()).hexdigest()[:12]
    facts = {"term": term, "index": index, "inputs": inputs, "discrete": discrete}
    return type(f"Accumulated{digest}", (Accumulated,), facts)
