"""Model: statements in; a derivation, documents, code and fits out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import sympy as sp

from whyloss.derive.analysis.score import information, score
from whyloss.derive.base.deadline import bounded, sympy_lock
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions import catalogue
from whyloss.derive.model.indexing import indexed
from whyloss.derive.model.reading import read_model
from whyloss.derive.model.syntax.spelling import as_name
from whyloss.derive.steps.derivation import Derivation, Step
from whyloss.derive.steps.rules import derive
from whyloss.documents import Documents
from whyloss.model_files import model_arguments
from whyloss.released_models import keeping_released_meaning

if TYPE_CHECKING:
    from whyloss.audit import Audit
    from whyloss.codegen.modules import Modules
    from whyloss.codegen.verify.report import Report
    from whyloss.derive.posteriors.public import Posterior
    from whyloss.derive.theory.public import PublicProperties
    from whyloss.fitting import Fit


class Model(Documents):
    """A probability model, derived when it is made.

    `estimate` lists scalar unknowns, `per_row` the constants that differ between rows, `known` those that all rows
    share, `latent` the random variables to sum or integrate out, and `distributions` TOML paths or Distribution
    objects. `scale` is sum, half, mean or half-mean, and multiplies the data term. Without `conventions`, no name has
    a role by its spelling, as in version 0.1.0.
    """

    @keeping_released_meaning
    def __init__(
        self,
        *statements: str,
        estimate: Iterable[str] = (),
        per_row: Iterable[str] = (),
        known: Iterable[str] = (),
        latent: Iterable[str] = (),
        distributions: Iterable[catalogue.Source] = (),
        scale: str = "sum",
        name: str | None = None,
        conventions: bool = True,
    ) -> None:
        self.estimate, self.per_row, self.known = _names(estimate), _names(per_row), _names(known)
        self.latent, self.conventions = _names(latent), bool(conventions)
        self.distributions, self.scale, self.name = catalogue.load(distributions), str(scale).lower(), name

        roles = self.estimate, self.per_row, self.distributions, self.known, self.conventions, self.latent
        self.assumptions = bounded(partial(read_model, statements, *roles), "Reading this model")
        self.statements = self.assumptions.statements
        self._derivation = bounded(partial(derive, self.assumptions, self.scale), "Deriving this model")

    @cached_property
    def derivation(self) -> Derivation:
        """Unknowns that cannot be told apart are refused here, since `fit` may yet find that some are data."""
        if self.assumptions.confounding:
            raise WhylossError(self.assumptions.confounding)
        return self._derivation

    @classmethod
    def load(cls, source: str | os.PathLike[str], **changes: Any) -> Model:
        """A named model, such as "ridge", or the model in a TOML file. `changes` replace its arguments."""
        arguments = model_arguments(source) | changes
        return cls(*arguments.pop("statements"), **arguments)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that, with `statements`, make this model."""
        keys = ("estimate", "per_row", "known", "latent", "distributions", "scale", "name", "conventions")
        return {key: getattr(self, key) for key in keys}

    def __reduce__(self) -> tuple[Any, ...]:
        """A model pickles as what its user wrote, and is derived again when it is loaded."""
        return partial(type(self), **self.arguments), self.statements

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        return self  # it never changes

    def __repr__(self) -> str:
        defaults = {"scale": "sum", "name": None, "conventions": True}
        given = [f"{key}={value!r}" for key, value in self.arguments.items() if value != defaults.get(key, ())]
        return f"Model({', '.join([*map(repr, self.statements), *given])})"

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The derivation: the rule, reason, expression and check of each step. A latent class adds those of EM."""
        from whyloss.derive.latent.bound import bound_steps

        with sympy_lock:
            return self.derivation.steps + bound_steps(self.derivation)

    @cached_property
    def objective(self) -> sp.Expr:
        """J: the negative log-posterior without its constants, rescaled."""
        return self._public(self.derivation.objective)

    @cached_property
    def penalty_weights(self) -> dict[str, sp.Expr]:
        """Each λ in terms of the model's constants."""
        return {str(self._public(lam)): self._public(value) for lam, value in self.derivation.lambdas.items()}

    @cached_property
    def log_likelihood(self) -> sp.Expr:
        law = self.derivation.assumptions.likelihood.law
        if self.assumptions.latent:
            raise WhylossError(
                "The log-likelihood of a model with latent variables is its marginal one. "
                "See `marginal`, the document, or `fit.log_likelihood`."
            )
        if not law.is_likelihood:
            raise WhylossError(f"{law.name} is a loss, so it has no log-likelihood. Use `objective`.")
        if not law.normalized:
            raise WhylossError(
                f"{law.name} leaves out a factor (normalized = false), so it has no log-likelihood. "
                "Use `objective`, which has the same minimiser."
            )
        return self._public(self.derivation.log_likelihood)

    @cached_property
    def score(self) -> sp.Matrix:
        """The gradient of the log-likelihood: an entry for each scalar, and element l of each weight vector."""
        with sympy_lock:
            return score(self.derivation)

    @cached_property
    def information(self) -> sp.Matrix:
        """The observed information: minus the Hessian of the log-likelihood, at elements l and m of each vector."""
        with sympy_lock:
            return information(self.derivation)

    @cached_property
    def solution(self) -> dict[str, sp.Expr]:
        """The estimate of each unknown that has a closed form, if only in terms of the other unknowns."""
        from whyloss.derive.solutions.public import public_solution

        with sympy_lock:
            return public_solution(self.derivation)

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior's family and parameters: in closed form if it has one, and else by Laplace's approximation."""
        from whyloss.derive.posteriors.public import public_posterior

        return public_posterior(self.derivation)

    @cached_property
    def marginal(self) -> Posterior | None:
        """The response's family and parameters with the latent variable integrated out; None if that has no name."""
        from whyloss.derive.marginals.public import public_marginal

        return public_marginal(self.derivation)

    @cached_property
    def _properties(self) -> PublicProperties:
        from whyloss.derive.theory.public import PublicProperties

        return PublicProperties(self.derivation)

    @property
    def bias(self) -> dict[str, sp.Expr]:
        """The expectation of each estimator less its unknown, where that is derived."""
        return self._properties.bias

    @property
    def variance(self) -> dict[str, sp.Expr]:
        """The variance of each estimator over repeated samples, where that is derived."""
        return self._properties.variance

    @property
    def cramer_rao(self) -> dict[str, sp.Expr]:
        """The least variance that an unbiased estimator of each unknown can have, where the bound applies."""
        return self._properties.cramer_rao

    @property
    def jeffreys_prior(self) -> sp.Expr:
        """The root of the determinant of the Fisher information, up to a factor."""
        return self._properties.jeffreys_prior

    @cached_property
    def modules(self) -> Modules:
        from whyloss.codegen.modules import Modules

        return Modules(self.derivation, self.name)

    def source(self, target: str = "numpy", functions: Iterable[str] | None = None) -> str:
        """The text of a standalone module for numpy, numba, jax, torch, xgboost or lightgbm.

        With `functions`, it has only those, and what they need.
        """
        return self.modules.source(target, functions)

    def compile(self, target: str = "numpy", functions: Iterable[str] | None = None) -> ModuleType:
        """That same text, imported."""
        return self.modules.imported(target, functions)

    def verify(self, target: str = "numpy", functions: Iterable[str] | None = None) -> Report:
        """Compare the module with mpmath evaluation of the original densities."""
        return self.modules.verified(target, functions)

    def tests(self, module: str, target: str = "numpy", functions: Iterable[str] | None = None) -> str:
        """The text of a pytest file for `source`, saved as `module`.py. It holds mpmath's values."""
        return self.modules.tests(module, target, functions)

    def check(
        self,
        loss: Callable[..., Any] | None = None,
        gradient: Callable[..., Any] | None = None,
        hessian: Callable[..., Any] | None = None,
        constants: Mapping[str, Any] | None = None,
        *,
        library: str | None = None,
        objective: Callable[..., Any] | None = None,
        within: float | None = None,
    ) -> Audit:
        """Audit your own per-row loss, gradient or Hessian, each called as f(y, eta), or a booster's `objective`.

        With `library` "torch" or "jax", the loss's autodiff is audited too. `within` limits the size of the predictors.
        """
        from whyloss.audit import check

        functions = loss, gradient, hessian
        return check(
            self.derivation, self.scale, *functions, constants, library=library, objective=objective, within=within
        )

    def fit(
        self,
        table: Any,
        bind: Mapping[str, Any] | None = None,
        start: Mapping[str, Any] | None = None,
        weights: Any = None,
        intercept: bool = True,
        lam: Any = None,
        **options: Any,
    ) -> Fit:
        """Estimate the unknowns from a table. See `whyloss.fitting.fit`, which also lists the options."""
        from whyloss.fitting import fit

        return fit(self, table, bind=bind, start=start, weights=weights, intercept=intercept, lam=lam, **options)

    def _public(self, expr: sp.Expr) -> sp.Expr:
        with sympy_lock:
            return indexed(expr, self.derivation.assumptions)


def _names(given: Iterable[str]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else map(str, given)
    return tuple(dict.fromkeys(as_name(name) for text in listed for name in text.replace(",", " ").split()))
