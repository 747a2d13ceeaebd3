"""The jax and torch modules. Each row's derivatives are derived kernels; the library's autodiff does the chain rule."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar

import sympy as sp

from whyloss.codegen.kernels.layout import LOG_DETERMINANT
from whyloss.codegen.kernels.ranges import MEAN, bounds_on, prior_key
from whyloss.codegen.kernels.row_validity import valid_row
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.codegen.targets.borrowing import BorrowingModule
from whyloss.codegen.targets.input_checks import call_lines, text
from whyloss.codegen.targets.library import RUNTIME, Library
from whyloss.codegen.targets.printer import signature, wrapped
from whyloss.codegen.targets.tensor_dialects import JaxDialect, TensorDialect, TorchDialect
from whyloss.codegen.targets.tensor_terms import TensorTerm
from whyloss.derive.distributions import vector_laws as vectors
from whyloss.derive.model.assumptions import Constant


def _tuple(items: Sequence[str]) -> str:
    return "(" + ", ".join(items) + "," * (len(items) == 1) + ")"


class TensorModule(BorrowingModule):
    """The pieces that `templates/code/tensors.py.j2` lays out."""

    template = "code/tensors.py.j2"
    dialect: ClassVar[type[TensorDialect]]

    def kernels(self) -> list[str]:
        return []  # none of numpy's is borrowed

    def library(self) -> Library:
        own = Library.of([RUNTIME / f"{self.dialect.target}_vocabulary.py"])
        imports = Library.of([RUNTIME / "tensors.py"]).imports | own.imports
        on_host = [self.borrowed("check_data", "_check_on_host"), self.borrowed("_checked_data")]
        on_host += [self.borrowed("solve", "_solve_on_host")] if self.solve else []
        return self.library_with([*self.dialect(self.names).routines(), *own.routines, *on_host], imports)

    def formula(self, expr: sp.Expr) -> str:
        """A formula in the constants, inside a function that has `like`."""
        return self.dialect(self.names)(Stabiliser(self.assumptions.knowledge, frozenset()).value(expr))

    # Terms

    @cached_property
    def terms(self) -> dict[str, TensorTerm]:
        data, row = self.derivation.data, [self.layout.response, *self.slots]
        every, kept = (
            [one.symbol for one in group] for group in (self.likelihood_constants, self.layout.data_constants)
        )
        found = [
            TensorTerm("nll", data.nll, data.factor, row + every, "-log of each row's density"),
            TensorTerm("row_loss", data.body, data.factor, row + kept, "Each row's term of J"),
        ]
        for number, term in self.layout.numbered_priors:
            prior = f"the prior {term.factor.variable} ~ {term.factor.law.name}"
            for name, expr, about in (("nll", term.nll, "-log of"), ("loss", term.body, "The term of J from")):
                inputs = self.layout.prior_arguments(term, expr)
                found.append(
                    TensorTerm(
                        f"prior_{name}{number}", expr, term.factor, inputs, f"{about} {prior}", prior_key(number)
                    )
                )
        if self.mean is not None:
            inputs = self.slots + self.mean_constants
            found.append(
                TensorTerm("mean", self.mean, self.unconstrained, inputs, "The expected response", MEAN, "expected")
            )
        # Where J drops nothing, one set of kernels serves both.
        first = {(term.expr, term.factor, *term.inputs): term for term in reversed(found)}
        return {term.name: first[term.expr, term.factor, *term.inputs] for term in found}

    def each_row(self, head: str, name: str, weights: str = "None", values: Sequence[str] = ()) -> list[str]:
        term = self.terms[name]
        return call_lines(
            f"{head} = _each_row", [f"_{term.name}_term()", weights, *(values or self.spelled(term.inputs))]
        )

    def term_sources(self) -> list[str]:
        sources = []
        for term in (term for name, term in self.terms.items() if name == term.name):
            inputs = self.spelled(term.inputs)
            dialect, choices, kernels = self.dialect(self.names, self.assumptions.per_row, inputs[0]), list[str](), []
            for variables, kernel in term.kernels(self.layout):
                name, listed = f"_{term.name}" + "_in_constants" * bool(choices), self.spelled(variables)
                doc = f"{term.about}, then its derivatives in {', '.join(listed)} up to `order`."
                kernels += dialect.functions(name, kernel, term.inputs, doc, staged=True)
                choices.append(f"({_tuple(list(map(text, listed)))}, {name})")
            arguments = [_tuple(list(map(text, inputs))), f"_{term.name}_is_valid", _tuple(choices)]
            bounds = bounds_on(self.ranges, term.range_key, term.inputs)
            valid = dialect(valid_row(self.assumptions, term.factor, term.inputs, bounds))
            sources += [
                "\n    ".join([f'def _{term.name}_term() -> "_Term":', *call_lines("return _Term", arguments)]),
                "\n".join(
                    [
                        signature(f"_{term.name}_is_valid", [f"{name}: Values" for name in inputs], "Values"),
                        *wrapped(f"return {valid}"),
                    ]
                ),
                *kernels,
            ]
        return sources

    # The whole data

    def whole_lines(self, constants: Iterable[Constant], lambdas: Sequence[sp.Symbol] = ()) -> list[str]:
        """Convert the arguments of a function of the whole data, and form the predictors."""
        lines = call_lines("like = _like", [self.w, *self.designs, self.y])
        lines.append(f"{self.y} = _as_column({text(self.y)}, {self.y}, like)")
        lines += [f"{name} = _as_matrix({text(name)}, {name}, like, {self.rows})" for name in self.designs]
        lines += call_lines(f"{self.w} = _as_column", [text(self.w), self.w, "like", *self.size])
        lines += [
            f"if {self.weights} is not None:",
            f"    {self.weights} = _as_column({text(self.weights)}, {self.weights}, like, {self.rows})",
        ]
        if self.derivation.penalties:
            lines.append(
                f"{self.unpenalized} = _positions({text(self.unpenalized)}, {self.unpenalized}, len({self.w}))"
            )
        kinds = {constant.symbol: constant.kind for constant in constants} | dict.fromkeys(lambdas, "shared")
        for name, kind in zip(self.spelled(kinds), kinds.values(), strict=True):
            if kind in ("shared", "per_row"):
                lines += call_lines(
                    f"{name} = _as_constant", [text(name), name, "like"] + [self.rows] * (kind != "shared")
                )
        xp = self.dialect.library
        lines += [f"{lam} = {xp}.where({lam} >= 0.0, {lam}, {xp}.nan)" for lam in self.spelled(lambdas)]
        return lines + [re.sub(r'_predictor\("[^"]*", ', "_product(", line) for line in self.predictor_lines]

    @property
    def tensor_summary_lines(self) -> list[str]:
        vector = self.names.ours("eta") if "chosen" in self.kinds else self.cuts
        if vector is None:
            return []
        function, slots = ("_cut_summaries", [vectors.CUT_BELOW, vectors.CUT_ABOVE])
        if "chosen" in self.kinds:
            function, slots = "_class_summaries", self.slots
        return call_lines(f"{', '.join([self.y, *self.spelled(slots)])} = {function}", [text(self.y), self.y, vector])

    def total_lines(self, whole_density: bool) -> list[str]:
        """The data's term and then each prior's, summed into `total`."""
        name = "nll" if whole_density else "row_loss"
        lines = self.tensor_summary_lines
        lines += self.each_row("losses", name, self.weights, self.in_place(self.spelled(self.terms[name].inputs)))
        if self.is_mean and not whole_density:
            lines.append(f"{self.n} = {self.rows} if {self.weights} is None else {self.weights}.sum()")
        scale = 1 if whole_density else self.derivation.data.coefficient
        lines.append(f"total = {'' if scale == 1 else f'{self.formula(scale)} * '}losses.sum()")
        for number, term in self.layout.numbered_priors:
            name, variable = f"prior_{'nll' if whole_density else 'loss'}{number}", term.factor.variable
            covered = f"covered = {self.w}[_penalized({self.span(variable)}, len({self.w}), {self.unpenalized})]"
            lines += [covered] * (covered != next((line for line in lines[::-1] if line.startswith("covered")), None))
            values = {slot.symbol: self.part(slot.unknown) for slot in term.factor.slots} | {variable: "covered"}
            if isinstance(law := term.factor.law, vectors.MultivariateNormal):
                given = [self.formula(law.center), self.names(law.covariance)]
                head = ", ".join(self.spelled([vectors.DISTANCE, LOG_DETERMINANT]))
                lines += call_lines(f"{head} = _distance", [text(" and ".join(given)), "covered", *given])
                values = {vectors.DIMENSION: "_wide(len(covered), like)"}
            inputs = [values.get(symbol) or self.names(symbol) for symbol in self.terms[name].inputs]
            lines += self.each_row("losses", name, values=inputs)
            factor = "" if whole_density or term.coefficient == 1 else f"{self.formula(term.coefficient)} * "
            lines += wrapped(f"total = total + {factor}losses.sum()", "")
        return lines

    # The per-row functions

    def row_lines(self, leading: Sequence[str], constants: Iterable[Constant]) -> list[str]:
        flat = [*leading, *(name for name, (kind, _) in self.predictors.items() if kind == "rows")]
        flat += self.spelled(constants)
        lines = call_lines("like = _like", [*self.predictors, *(name for name in flat if name not in self.predictors)])
        head = f"({flat[0]},)" if len(flat) == 1 else ", ".join(flat)
        lines += call_lines(f"{head} = _as_rows", ["like", text(", ".join(flat)), *flat])
        for name, (kind, _) in self.predictors.items():
            lines += [f"{name} = {self.dialect.library}.atleast_1d(_wide({name}, like))"] * (kind != "rows")
        return lines

    @property
    def derivative_lines(self) -> list[str]:
        """The predictors side by side, and `nll` as a function of them."""
        kinds = [kind for kind, _ in self.predictors.values()]
        vector = next((position for position, kind in enumerate(kinds) if kind != "rows"), len(kinds))
        after = len(kinds) - 1 - vector
        places = [*map(str, range(vector)), f"{vector or ''}:{-after or ''}", *map(str, range(-after, 0))]
        arguments = [self.y, *(f"at[..., {place}]" for place in places[: len(kinds)])]
        parts = [name + "[..., None]" * (kind == "rows") for name, kind in zip(self.predictors, kinds, strict=True)]
        losses = self.names.ours("losses_at")
        return [
            "",
            f"def {losses}(at: Tensor) -> Tensor:",
            *wrapped(f"return nll({', '.join(arguments + self.spelled(self.likelihood_constants))})"),
            "",
            *call_lines("first, second = _row_derivatives", [losses, self.y, *parts]),
            *["first, second = first[..., 0], second[..., 0, 0]"] * (kinds == ["rows"]),
        ]


class JaxModule(TensorModule):
    dialect = JaxDialect


class TorchModule(TensorModule):
    dialect = TorchDialect
