"""The plan of a module: its signatures, checks, maps, formulas and ranges, in no library's terms.

A target is a function that takes a plan and returns the module's text.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.elementary import elementary
from whyloss.codegen.kernels.layout import LOG_DETERMINANT, Layout
from whyloss.codegen.kernels.ranges import LOSS, MEAN, Ranges, bounds_on, prior_key
from whyloss.codegen.stable.primitives import Sigmoid, Softplus
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.codegen.targets.checks import Checks
from whyloss.codegen.targets.description import Description
from whyloss.codegen.targets.formulas import Formula, Prior
from whyloss.codegen.targets.library import Library
from whyloss.codegen.targets.printer import PRODUCT, Printer
from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.maps.forms import Determinant
from whyloss.derive.maps.plates import CLASS_COUNT, ROW_COUNT
from whyloss.derive.maps.predictors import Map
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Constant, Factor, Variable
from whyloss.derive.steps.derivation import Derivation

_ACCEPTING = '''
def _accepting(**spellings: str) -> Callable:
    """Let callers use the model's own name for an argument that would hide one of this module's names."""

    def decorate(function: Callable) -> Callable:
        @wraps(function)
        def accepting(*arguments: object, **named: object) -> object:
            return function(*arguments, **{spellings.get(name, name): value for name, value in named.items()})

        return accepting

    return decorate
'''


@dataclass(frozen=True)
class Operand:
    """What the per-row functions take in place of an unknown: a predictor, a scalar, class scores or cutpoints."""

    name: str
    map: Map
    increasing: bool  # whether its entries must be in order; J is inf where they are not

    @property
    def is_vector(self) -> bool:
        """Whether the density sees it only through summaries."""
        return self.map.along is not None

    @property
    def extra_classes(self) -> int:
        """By how many the response's classes outnumber a vector's entries."""
        assert self.map.along is not None
        return int(CLASS_COUNT - self.map.along.size)


class Plan:
    """Attributes that are strings are identifiers, which never collide with the user's. Get more from `names.ours`."""

    def __init__(
        self, derivation: Derivation, name: str | None, ranges: Ranges, functions: tuple[str, ...] | None = None
    ) -> None:
        self.derivation, self.assumptions = derivation, derivation.assumptions
        self.ranges, self.functions = ranges, functions
        self.layout = layout = Layout(derivation)
        self.names, self.about = layout.names, Description(layout, name, ranges)
        self.checks = Checks(self.assumptions, self.about.formula)
        self.response, self.unknowns = self.names(layout.response), layout.unknowns_name
        self.designs = list(layout.designs.values())
        self.weights, self.unpenalized = self.names.ours("weights"), self.names.ours("unpenalized")
        self.total_weight = self.names(ROW_COUNT)
        self.slots = [slot.symbol for slot in layout.slots]

    def spelled(self, items: Iterable[Variable | sp.Symbol]) -> list[str]:
        return [self.names(item.symbol if isinstance(item, Variable) else item) for item in items]

    def computed(self, expr: sp.Expr) -> sp.Expr:
        """A formula in the constants, in the stable form that a printer takes."""
        stable = Stabiliser(self.assumptions.knowledge, frozenset()).value(expr)
        return elementary(stable, None) if stable.has(Softplus, Sigmoid) else stable  # which have no routine

    def plain(self, expr: sp.Expr, as_factor: bool = False) -> str:
        """That formula in numpy. As a factor, a sum is in brackets."""
        printer, stable = Printer(self.names, self.assumptions.per_row), self.computed(expr)
        return printer(stable, PRODUCT) if as_factor else printer(stable)

    # Signatures

    @cached_property
    def signatures(self) -> dict[str, list[str]]:
        """The positional parameters of each documented function that this model has."""
        layout, assumptions = self.layout, self.assumptions
        data, row_constants = [*self.designs, self.response], self.spelled(assumptions.likelihood_constants)
        operands = [operand.name for operand in self.operands]
        found = {}
        if assumptions.specified:
            of_objective = [*data, *self.spelled([*layout.objective_constants, *layout.lambdas])]
            for name in ("objective", "gradient", "value_and_gradient", "hessian"):
                found[name] = [self.unknowns, *of_objective]
            found["neg_log_posterior"] = [self.unknowns, *data, *self.spelled(assumptions.constants)]
            found["penalty_weights"] = self.spelled(self.lambda_constants)
            found["solve"] = of_objective  # where there is a closed form
        found["nll"] = found["nll_derivatives"] = [self.response, *operands, *row_constants]
        found["mean"] = [*operands, *row_constants]  # where the law has one
        found["check_data"] = [self.response, *row_constants]
        return found

    @cached_property
    def docstring(self) -> str:
        """The model and its symbols, as far as the functions that were asked for take them. It has no quotes."""
        if self.functions is None or not set(self.functions) <= set(self.signatures):
            return self.about.summary(None)
        return self.about.summary({name for function in self.functions for name in self.signatures[function]})

    def wants(self, *functions: str) -> bool:
        """Whether the caller asked for any of these."""
        return self.functions is None or any(name in self.functions for name in functions)

    # Maps

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        own_symbols = {slot.map: slot.symbol for slot in self.layout.slots}
        increasing = {unknown.symbol for unknown in self.assumptions.unknowns if unknown.increasing}

        def name(operand: Map) -> str:
            if operand in own_symbols:
                return self.names(own_symbols[operand])
            return self.names.ours("eta") if operand.per_row else self.names(operand.unknown)

        operands = self.assumptions.likelihood.operands
        return tuple(Operand(name(operand), operand, operand.unknown in increasing) for operand in operands)

    @property
    def summaries(self) -> list[Slot]:
        """The likelihood's slots that are computed from a vector."""
        return [slot for slot in self.layout.slots if slot.is_summary]

    def operand_of(self, slot: Slot) -> Operand:
        return next(operand for operand in self.operands if operand.map == slot.map.operand)

    def code(self, map_: Map, source: str) -> str:
        """A map's value, given the code of what it is applied to: its part of the unknowns, or its vector."""
        return map_.code(source, lambda expr: self.layout.designs.get(expr) or Printer(self.names)(expr))

    @property
    def several_unknowns(self) -> bool:
        return len(self.assumptions.unknowns) > 1

    def span(self, unknown: sp.Symbol) -> str:
        """The slice of the flat array that holds an unknown."""
        return self.names.ours(f"at_{self.names(unknown)}") if self.several_unknowns else "slice(None)"

    def part(self, unknown: sp.Symbol) -> str:
        """An unknown's entries, as a flat array."""
        return f"{self.unknowns}[{self.span(unknown)}]" if self.several_unknowns else self.unknowns

    def sizes(self, widths: Sequence[str] | None = None) -> list[str | None]:
        """Each unknown's number of entries, from the designs' widths. None where it takes what the others leave."""
        widths = widths or [f"{design}.shape[1]" for design in self.designs]
        width = dict(zip(self.layout.designs, widths, strict=True))
        return [
            "1" if unknown.is_scalar else width.get(unknown.row) if len(unknown.plates) == 1 else None
            for unknown in self.assumptions.unknowns
        ]

    def prior_values(self, prior: Prior, covered: str) -> dict[sp.Symbol, str]:
        """The code of each input of a prior's formulas that is no constant. `covered` holds the elements it covers."""
        factor, values = prior.term.factor, {}
        for symbol, form in factor.law.forms(factor.slots).items():
            if isinstance(form, Determinant):
                values[LOG_DETERMINANT] = f"_log_determinant({self.names(form.args[0])})"
            elif form in (plate.size for slot in factor.slots for plate in slot.map.operand.plates):
                values[symbol] = f"len({covered})"
        for slot in factor.slots:
            source = covered if slot.unknown == prior.variable else self.part(slot.unknown)
            values[slot.symbol] = source if source == covered and not slot.is_summary else self.code(slot.map, source)
        return values

    # Formulas

    def formula(
        self,
        name: str,
        about: str,
        expr: sp.Expr,
        factor: Factor,
        inputs: Iterable[Variable | sp.Symbol],
        range_key: str | None = None,
        result: str = "loss",
    ) -> Formula:
        symbols = tuple(item.symbol if isinstance(item, Variable) else item for item in inputs)
        bounds = tuple(bounds_on(self.ranges, range_key, symbols)) if range_key else ()
        return Formula(self.layout, name, about, expr, factor, symbols, bounds, result)

    @cached_property
    def row_loss(self) -> Formula:
        data = self.derivation.data
        inputs = [self.layout.response, *self.slots, *self.layout.data_constants]
        return self.formula("row_loss", "Each row's term of J", data.body, data.factor, inputs, LOSS)

    @cached_property
    def nll(self) -> Formula:
        data = self.derivation.data
        inputs = [self.layout.response, *self.slots, *self.assumptions.likelihood_constants]
        return self.formula("nll", "-log of each row's density", data.nll, data.factor, inputs, LOSS)

    @cached_property
    def mean(self) -> Formula | None:
        return None if self.layout.mean is None else self.expectation(self.layout.mean)

    def expectation(self, expr: sp.Expr, name: str = "mean", result: str = "expected") -> Formula:
        """A formula of the slots and constants, such as a mean, which has no response to test against the support."""
        factor = self.assumptions.likelihood
        kept = tuple(need for need in factor.requirements if factor.variable not in need.free_symbols)
        inputs = [*self.slots, *self.assumptions.likelihood_constants]
        range_key = MEAN if name == "mean" else None
        about = "The expected response of each row"
        return self.formula(name, about, expr, replace(factor, requirements=kept), inputs, range_key, result)

    @cached_property
    def priors(self) -> tuple[Prior, ...]:
        found = []
        for number, term in self.layout.numbered_priors:
            prior = f"the prior {self.names(term.factor.variable)} ~ {term.factor.law.name}"
            loss, nll = (
                self.formula(name, about, expr, term.factor, self.layout.prior_arguments(term, expr), prior_key(number))
                for name, about, expr in (
                    (f"prior_loss{number}", f"The term of J from {prior}", term.body),
                    (f"prior_nll{number}", f"-log of {prior}", term.nll),
                )
            )
            found.append(Prior(number, term, loss, nll))
        return tuple(found)

    @property
    def scale(self) -> sp.Expr:
        """What multiplies the sum of `row_loss` in J."""
        return self.derivation.data.coefficient

    @property
    def is_mean(self) -> bool:
        """Whether J divides by the rows' total weight."""
        return bool(self.scale.has(ROW_COUNT))

    @property
    def lambda_constants(self) -> tuple[Constant, ...]:
        """What `penalty_weights` takes."""
        return self.layout.among(symbol for value in self.derivation.lambdas.values() for symbol in value.free_symbols)

    # The whole text

    def module(self, docstring: str, code: str | Library, library: Library) -> str:
        """The public definitions of `code` that were asked for, with what they need from it and from `library`."""
        written = Library.written(code) if isinstance(code, str) else code
        public = [routine.name for routine in written.routines if routine.is_function and routine.name[0] != "_"]
        for name in self.functions or ():
            if name not in public:
                raise WhylossError(
                    f"This module has no function {name!r}.{did_you_mean(name, public)} It has: {', '.join(public)}."
                )
        if aliases := self.names.aliases:
            decorator = "@_accepting(" + ", ".join(f'{name}="{spelled}"' for name, spelled in aliases.items()) + ")\n"
            routines = tuple(
                replace(one, source=decorator + one.source) if one.name in public and one.name.islower() else one
                for one in written.routines
            )
            imports = {"Callable": ("collections.abc", "Callable"), "wraps": ("functools", "wraps")}
            written = Library.written(_ACCEPTING) | Library(routines, written.imports | imports)
        return (written | library).module(docstring, self.functions or public)
