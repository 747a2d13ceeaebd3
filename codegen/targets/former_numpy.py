"""TEMPORARY. The former numpy module: kernels, and the lines that carry them from rows to the whole data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.elementary import elementary
from whyloss.codegen.kernels.kernel import Branch, Kernel
from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.pooling import POOLED, pooled
from whyloss.codegen.kernels.ranges import LOSS, MEAN, Ranges, bounds_on, prior_key
from whyloss.codegen.stable.primitives import QuadratureJet, Sigmoid, Softplus
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.codegen.targets.description import Description
from whyloss.codegen.targets.input_checks import InputChecks, call_lines, text
from whyloss.codegen.targets.library import PRIMITIVE_FILES, RUNTIME, Library
from whyloss.codegen.targets.marked_names import MARK, MarkedNames
from whyloss.codegen.targets.printer import Printer, signature
from whyloss.codegen.targets.prior_code import prior_lines
from whyloss.codegen.targets.rendering import render
from whyloss.derive.distributions import vector_laws as vectors
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.assumptions import Constant, Factor
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE


def _symbols(constants: Iterable[Constant]) -> list[sp.Symbol]:
    return [constant.symbol for constant in constants]


class _NumpyPrinter(Printer):
    def parameter(self, symbol: sp.Symbol) -> str:
        return f"{self.spell(symbol)}: bool = False" if symbol == POOLED else super().parameter(symbol)

    def call(self, function: str, *arguments: str) -> str:
        if any(function == jet.routine for jet in QuadratureJet.__subclasses__()):
            return super().call("_in_batches", function, *arguments)
        return super().call("_log1p" if function == "np.log1p" else function, *arguments)


class NumpyModule:
    """The pieces that `templates/code/numpy.py.j2` lays out."""

    template = "code/former.py.j2"

    def __init__(self, derivation: Derivation, name: str | None, ranges: Ranges) -> None:
        self.derivation, self.assumptions, self.ranges = derivation, derivation.assumptions, ranges
        self.layout = layout = Layout(derivation, MarkedNames)
        layout.designs = {row: MARK + name for row, name in layout.designs.items()}  # these are users' names too
        self.about, self.checks, self.names = Description(layout, name, ranges), InputChecks(layout), layout.names
        self.w, self.y = layout.unknowns_name, self.names(layout.response)
        self.designs = list(layout.designs.values())
        self.weights, self.unpenalized = self.names.ours("weights"), self.names.ours("unpenalized")
        self.n = self.names(ROW_COUNT)
        self.rows = f"len({self.y})"
        self.kinds = {slot.kind for slot in layout.slots}
        self.slots = [slot.symbol for slot in layout.slots]
        self.likelihood_constants = self.assumptions.likelihood_constants

    def rendered(self, template: str) -> tuple[str, str]:
        """A template's docstring, without its closing quotes, and its code."""
        whole = render(template, m=self, text=text, call=call_lines, signature=signature)
        docstring, _, body = whole.partition('\n"""\n')
        return docstring, body

    def source(self) -> str:
        docstring, body = self.rendered(self.template)
        return self.names.resolved(self.library().complete(docstring + '\n"""', body))

    def library(self) -> Library:
        former = [f"former/{name}.py" for name in ("arrays", "inputs", "blocks", "chain_rule", "vectors")]
        return Library.of(RUNTIME / name for name in (*former, "threads.py", "library_tails.py", *PRIMITIVE_FILES))

    def spelled(self, items: Iterable[Constant | sp.Symbol]) -> list[str]:
        return [self.names(item.symbol if isinstance(item, Constant) else item) for item in items]

    def plain(self, expr: sp.Expr) -> str:
        """A formula in the constants."""
        stable = Stabiliser(self.assumptions.knowledge, frozenset()).value(expr)
        if stable.has(Softplus, Sigmoid):  # these have no routine of their own
            stable = elementary(stable, None)
        return Printer(self.names, self.assumptions.per_row)(stable)

    # Kernels

    def kernel_source(
        self,
        name: str,
        kernel: Branch | Kernel,
        parameters: Sequence[sp.Symbol],
        doc: str,
        staged: bool,
        guard: Sequence[str] = (),
    ) -> list[str]:
        if name == "row_loss" and self.pools:
            kernel, parameters = self._pooled_row_loss, [*parameters, POOLED]
            doc += f" With `{self.names(POOLED)}`, only the sum of the terms is right."
        elements = {slot.symbol for prior in self.assumptions.priors for slot in prior.slots if slot.is_element}
        return _NumpyPrinter(self.names, self.assumptions.per_row | elements).functions(
            name, kernel, parameters, doc, staged, guard
        )

    @cached_property
    def _row_loss(self) -> Branch | Kernel:
        return self.layout.kernel(self.derivation.data.body, self.derivation.data.factor, (0, 1, 2))

    @cached_property
    def _pooled_row_loss(self) -> Branch | Kernel:
        scalars = {slot.symbol for slot in self.layout.slots if slot.is_shared}
        return pooled(self._row_loss, {self.layout.response, *self.slots, *self.assumptions.per_row} - scalars)

    @property
    def pools(self) -> bool:
        return POOLED in self._pooled_row_loss.symbols

    def kernels(self) -> list[str]:
        layout, data = self.layout, self.derivation.data
        row, every = [layout.response, *self.slots], _symbols(self.likelihood_constants)

        def defined(
            name: str,
            kernel: Branch | Kernel,
            inputs: list[sp.Symbol],
            doc: str,
            key: str = LOSS,
            factor: Factor = data.factor,
        ) -> list[str]:
            return self.kernel_source(
                name, kernel, inputs, doc, not name.startswith("_"), self.guard(key, factor, inputs)
            )

        doc = "Each row's term of J, then its derivatives up to `order`. Unchecked."
        sources = defined("row_loss", self._row_loss, row + _symbols(layout.data_constants), doc)
        value, derivatives = (layout.kernel(data.nll, data.factor, stages) for stages in ((0,), (1, 2)))
        sources += defined("_nll", value, row + every, "-log of each row's density.")
        sources += defined("_nll_derivatives", derivatives, row + every, "Its first and second derivatives.")
        for number, term in self.layout.numbered_priors:
            about = f"the prior {term.factor.variable} ~ {term.factor.law.name}"
            for name, expr, stages, doc in (
                ("prior_loss", term.body, (0, 1, 2), f"The term of J from {about}, then its derivatives. Unchecked."),
                ("_prior_nll", term.nll, (0,), f"-log of {about}."),
            ):
                kernel = layout.kernel(expr, term.factor, stages)
                sources += defined(
                    name + number, kernel, layout.prior_arguments(term, expr), doc, prior_key(number), term.factor
                )
        if self.mean is not None:
            kernel = layout.kernel(self.mean, self.unconstrained, (0,), result="expected")
            sources += defined(
                "_mean", kernel, self.slots + every, "The expected response of each row.", MEAN, self.unconstrained
            )
        return sources

    def guard(self, key: str, factor: Factor, inputs: Sequence[sp.Symbol]) -> list[str]:
        """The lines that refuse inputs outside the confirmed range."""
        return self.checks.in_range(bounds_on(self.ranges, key, inputs), factor.constraints, self.about.formula)

    @property
    def unconstrained(self) -> Factor:
        """The likelihood, for a formula such as its mean that has no response to test against the support."""
        factor = self.assumptions.likelihood
        kept = tuple(need for need in factor.requirements if factor.variable not in need.free_symbols)
        return replace(factor, requirements=kept)

    @cached_property
    def mean(self) -> sp.Expr | None:
        return self.layout.mean

    # From the flat array of unknowns to the slots

    @property
    def several(self) -> bool:
        return len(self.assumptions.unknowns) > 1

    def span(self, unknown: sp.Symbol) -> str:
        return f"at_{self.names.shown(unknown)}" if self.several else "slice(None)"

    def part(self, unknown: sp.Symbol) -> str:
        scalar = any(item.symbol == unknown and item.is_scalar for item in self.assumptions.unknowns)
        return (f"{self.w}[{self.span(unknown)}]" if self.several else self.w) + "[0]" * scalar

    def span_lines(self, widths: Sequence[str] | None = None) -> list[str]:
        if not self.several:
            return []
        width = dict(zip(self.layout.designs, widths or [f"{design}.shape[1]" for design in self.designs], strict=True))
        unknowns = self.assumptions.unknowns
        sizes = [{"weights": width.get(item.row), "scalar": "1"}.get(item.kind) or "None" for item in unknowns]
        head = ", ".join(self.span(item.symbol) for item in unknowns)
        return call_lines(
            f"({head}) = _spans" if len(head) > 80 else f"{head} = _spans", [text(self.w), f"len({self.w})", *sizes]
        )

    @property
    def size(self) -> list[str]:
        """The argument that fixes the number of unknowns, where one unknown's kind does."""
        only = self.assumptions.unknowns[0]
        return (
            []
            if self.several or only.kind in ("class_weights", "cutpoints")
            else ["1" if only.is_scalar else f"{self.designs[0]}.shape[1]"]
        )

    @cached_property
    def predictors(self) -> dict[str, tuple[str, str]]:
        """What the per-row pair takes after the response: {name: (kind, its value from the flat array)}."""
        found = {}
        for slot in self.layout.slots:
            design, part = self.layout.designs.get(slot.row), self.part(slot.unknown)
            if slot.is_predictor:
                found[self.names(slot.symbol)] = "rows", f"_predictor({text(str(design))}, {design}, {part})"
            elif slot.kind == "chosen":
                by_class = f"_by_class({text(self.names(slot.unknown))}, {part}, {design}.shape[1]).T"
                found[self.names.ours("eta")] = "classes", f"_predictor({text(str(design))}, {design}, {by_class})"
            elif slot.kind in ("scalar", "cut_below"):
                found[self.names(slot.unknown)] = "rows" if slot.is_shared else "cuts", part
        return found

    @property
    def predictor_lines(self) -> list[str]:
        # A lone scalar unknown has the name of the flat array, so it is passed in place.
        return self.span_lines() + [
            f"{name} = {value}" for name, (_, value) in self.predictors.items() if name != self.w
        ]

    def in_place(self, names: Iterable[str]) -> list[str]:
        return [self.predictors[name][1] if name == self.w else name for name in names]

    @property
    def cuts(self) -> str | None:
        return next((name for name, (kind, _) in self.predictors.items() if kind == "cuts"), None)

    @property
    def summary_lines(self) -> list[str]:
        """The slots of a vector-valued likelihood."""
        if "chosen" in self.kinds:
            head = ", ".join([*self.spelled(self.slots), "gradients"])
            return [f"{head} = _class_summaries({text(self.y)}, {self.y}, {self.names.ours('eta')})"]
        if self.cuts:
            head = ", ".join(self.spelled([vectors.CUT_BELOW, vectors.CUT_ABOVE]))
            return [f"{head} = _cut_summaries({text(self.y)}, {self.y}, {self.cuts})"]
        return []

    @property
    def chain_lines(self) -> list[str]:
        slots, lines = self.layout.slots, []
        if "chosen" in self.kinds:
            return [f"return _through_classes(terms, {self.weights}, {self.designs[0]}, gradients)"]
        if len(slots) == 1 and not self.several and slots[0].row:
            return [f"return _through_design(terms, {self.weights}, {self.designs[0]})"]
        if "scalar" in self.kinds:
            lines.append(f"ones = np.ones((len({self.y}), 1))")
        if self.cuts:
            lines.append(f"to_below, to_above = _cut_designs({self.y}, len({self.cuts}))")
        local = {"scalar": "ones", "cut_below": "to_below", "cut_above": "to_above"}
        links = [
            f"({self.span(slot.unknown)}, {local.get(slot.kind) or self.layout.designs[slot.row]})" for slot in slots
        ]
        return lines + call_lines("return _through_designs", ["order", f"len({self.w})", "terms", self.weights, *links])

    @property
    def pair_lines(self) -> list[str]:
        """Convert the arguments of the per-row pair."""
        flat = [name for name, (kind, _) in self.predictors.items() if kind == "rows"] + self.spelled(
            self.likelihood_constants
        )
        eta = self.names.ours("eta")
        if self.summary_lines:
            lines = [f"{self.y} = _column({text(self.y)}, {self.y})", f"rows = len({self.y})"]
        else:
            lines, flat = call_lines("rows = _row_count", [self.y, *flat]), [self.y, *flat]
        lines += [f"{name} = _per_row({text(name)}, {name}, rows)" for name in flat]
        if "chosen" in self.kinds:
            lines.append(f"{eta} = _finite({text(eta)}, _matrix({text(eta)}, {eta}, rows))")
        if self.cuts:
            lines.append(f"{self.cuts} = _unknowns({text(self.cuts)}, {self.cuts})")
        return lines + (self.checks.in_domain(self.layout.response, vectors.CLASSES) if self.summary_lines else [])

    @property
    def finite_slots(self) -> list[str]:
        return self.spelled(slot.symbol for slot in self.layout.slots if not slot.is_summary)

    # Priors

    def prior_lines(self, whole_density: bool) -> list[str]:
        return prior_lines(self, whole_density)

    def constant_lines(self, constants: Sequence[Constant], lambdas: bool = False) -> list[str]:
        lines = self.checks.converted(constants, self.rows)
        lines += self.checks.jointly(
            (need for prior in self.assumptions.priors for need in prior.data_checks), constants
        )
        return lines + [line for lam in self.layout.lambdas * lambdas for line in self.checks.number(lam, NON_NEGATIVE)]

    @property
    def penalty_extras(self) -> list[tuple[str, str]]:
        """(name, value) of what `penalty_term` takes after the λs."""
        widths = "(" + ", ".join(f"{design}.shape[1]" for design in self.designs) + "," * (len(self.designs) == 1) + ")"
        total = [(self.n, self.n)] * self.layout.penalty_needs_total_weight
        return total + [("columns", widths)] * self.layout.penalty_needs_columns

    @property
    def penalty_span_lines(self) -> list[str]:
        return self.span_lines([f"columns[{position}]" for position in range(len(self.designs))])

    @property
    def scale(self) -> str | None:
        return None if self.derivation.data.coefficient == 1 else self.plain(self.derivation.data.coefficient)

    @property
    def is_mean(self) -> bool:
        return bool(self.derivation.data.coefficient.has(ROW_COUNT))

    @property
    def lambda_constants(self) -> tuple[Constant, ...]:
        return self.layout.among(symbol for value in self.derivation.lambdas.values() for symbol in value.free_symbols)

    @property
    def lambda_lines(self) -> list[str]:
        lines = self.checks.converted(self.lambda_constants, "")
        if self.is_mean and self.layout.lambdas:
            lines += self.checks.number(ROW_COUNT, POSITIVE)
        entries = [
            f"{text(self.names(lam))}: float({self.plain(value)})" for lam, value in self.derivation.lambdas.items()
        ]
        return (
            [*lines, "return {" + ", ".join(entries) + "}"]
            if len(entries) < 3
            else [*lines, "return {", *(f"    {entry}," for entry in entries), "}"]
        )

    @cached_property
    def solve(self) -> list[str]:
        return []
