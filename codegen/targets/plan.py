"""The plan of a module: its signatures, checks, maps, formulas and ranges, in no library's terms.

A target is a function that takes a plan and returns the module's text.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.elementary import elementary
from whyloss.codegen.kernels.layout import LOG_DETERMINANT, Layout
from whyloss.codegen.kernels.ranges import DIVERGENCE, LOSS, MEAN, Ranges, bounds_on, prior_key
from whyloss.codegen.stable.primitives import Digamma, Sigmoid, Softplus, Trigamma
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.codegen.targets.checks import Checks
from whyloss.codegen.targets.description import Description
from whyloss.codegen.targets.formulas import Formula, Prior
from whyloss.codegen.targets.library import Library
from whyloss.codegen.targets.printer import PRODUCT, Printer
from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.maps.forms import Determinant
from whyloss.derive.maps.plates import CLASS_COUNT, OVER_ROWS, ROW_COUNT, Plate
from whyloss.derive.maps.predictors import Map, Output
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Constant, Factor, Variable
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement
from whyloss.derive.symbolic.functions import Auxiliary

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

    symbol: sp.Symbol
    name: str
    map: Map
    domain: Domain  # of each entry
    increasing: bool = False  # whether its entries must be in order; J is inf where they are not
    simplex: bool = False
    covariance: bool = False
    classes: Plate | None = None  # the latent classes, if it has a value for each

    @property
    def axes(self) -> tuple[Plate, ...]:
        """Its shape in one row."""
        inner = tuple(plate for plate in self.map.plates if plate != OVER_ROWS)
        return (self.classes, *inner) if self.classes else inner

    @property
    def is_vector(self) -> bool:
        """Whether the density sees it only through summaries."""
        return self.map.along is not None

    @property
    def extra_classes(self) -> int:
        """By how many the response's classes outnumber a vector's entries."""
        assert self.map.along is not None
        return int(CLASS_COUNT - self.map.along.size)


def computable(expr: sp.Expr) -> sp.Expr:
    """An expectation, with its digamma and trigamma functions as the primitives that kernels know."""
    return expr.replace(sp.polygamma, lambda order, a: (Trigamma if order else Digamma)(a))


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
        self.designs = [name for row, name in layout.designs.items() if row not in self.names]
        seen = [term.factor.variable for term in layout.observed]
        self.observations = [one for one in self.assumptions.observations if one.symbol in seen]
        self.observed = self.spelled(one for one in self.observations if one != layout.latent_class)
        self.weights, self.unpenalized = self.names.ours("weights"), self.names.ours("unpenalized")
        self.total_weight = self.names(ROW_COUNT)
        self.sizes_name = self.names.ours("sizes")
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
        data, row_constants = [*self.designs, *self.observed], self.spelled(self.row_constants)
        operands = [operand.name for operand in self.operands]
        found = {}
        if assumptions.specified:
            of_objective = [*data, *self.spelled([*layout.objective_constants, *layout.lambdas])]
            for name in ("objective", "gradient", "value_and_gradient", "hessian"):
                found[name] = [self.unknowns, *of_objective]
            found["neg_log_posterior"] = [self.unknowns, *data, *self.spelled(assumptions.constants)]
            found["penalty_weights"] = self.spelled(self.lambda_constants)
            found["solve"] = of_objective  # where there is a closed form
        ends = self.spelled(assumptions.likelihood.law.ends[1:])  # an interval's upper end follows its lower one
        others = [name for name in row_constants if name not in ends]
        found["nll"] = found["nll_derivatives"] = [*self.observed, *ends, *operands, *others]
        found["mean"] = [*operands, *row_constants]  # where the law has one
        if self.divergence:
            found["kl"] = self.spelled(self.divergence.inputs)
        found["check_data"] = [*self.observed, *row_constants]
        return found

    @property
    def row_constants(self) -> tuple[Constant, ...]:
        """What the per-row functions take last."""
        return self.layout.among(symbol for term in self.layout.observed for symbol in term.factor.law.free_symbols)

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
        factors = [term.factor for term in self.layout.observed]
        named = {slot.map: slot.symbol for factor in factors for slot in (*factor.slots, *factor.inner_slots)}
        maps = dict.fromkeys(operand for factor in factors for operand in factor.operands)
        unnamed_predictors = [one for one in maps if one not in named and one.per_row and not one.labels]

        def symbol_of(map_: Map) -> sp.Symbol:
            if map_ in named:
                return named[map_]
            if not map_.per_row:
                return map_.unknown
            if map_.labels and map_.row is None:
                return Auxiliary("_".join(one.name for one in (map_.unknown, *map_.labels)), real=True)
            is_lone = unnamed_predictors == [map_] and all(one.name != "eta" for one in named.values())
            source = map_.unknown if map_.specified else map_.form.args[0]
            return Auxiliary("eta" if is_lone else f"scores_{source}", real=True)

        return tuple(self._operand(map_, symbol_of(map_)) for map_ in maps)

    def _operand(self, map_: Map, symbol: sp.Symbol) -> Operand:
        (unknown,) = (one for one in self.assumptions.unknowns if one.symbol == map_.unknown)
        latent = self.layout.latent_class
        classes = latent.levels if latent and latent.symbol in map_.labels else None
        # Only a map that leaves the unknown's last axis whole keeps what holds along it.
        is_whole = map_.specified and map_.row is None and map_.plates[-1:] == unknown.plates[-1:]
        domain = self.assumptions.domains.get(symbol, unknown.domain if is_whole else REAL)
        operand = Operand(symbol, self.names(symbol), map_, domain, classes=classes)
        if not is_whole:
            return operand
        return replace(operand, increasing=unknown.increasing, simplex=unknown.simplex, covariance=unknown.covariance)

    @property
    def summaries(self) -> list[Slot]:
        """The likelihood's slots that are computed from a vector."""
        return [slot for slot in self.layout.slots if slot.is_summary]

    def operand_of(self, slot: Slot) -> Operand:
        return next(operand for operand in self.operands if operand.map == slot.map.operand)

    def code(self, map_: Map, source: str) -> str:
        """A map's value, given the code of what it is applied to: its part of the unknowns, or its vector."""
        return map_.code(source, lambda expr: self.layout.designs.get(expr) or Printer(self.names)(expr))

    def size(self, plate: Plate) -> str:
        """The code of a plate's length, in a model that is not plain."""
        return self.spell(plate.size)

    @cached_property
    def plates(self) -> tuple[Plate, ...]:
        """Every plate but the rows."""
        variables = (*self.assumptions.observations, *self.assumptions.named)
        found = [plate for one in variables for plate in (*one.plates, one.levels) if plate]
        found += [plate for operand in self.operands for plate in operand.axes]
        return tuple(plate for plate in dict.fromkeys(found) if plate != OVER_ROWS)

    def spell(self, expr: sp.Expr) -> str:
        """The code of a design row, a size, or a formula in the arguments."""
        sizes = {symbol for plate in self.plates for symbol in plate.size.free_symbols}
        if expr.free_symbols and expr.free_symbols <= sizes:
            return str(expr.xreplace({one: sp.Symbol(f'{self.sizes_name}["{one.name}"]') for one in sizes}))
        return self.layout.designs.get(expr) or Printer(self.names)(expr)

    def packed(self, values: Mapping[sp.Symbol, str]) -> str:
        """The code of the flat array, from that of each unknown in its own shape."""
        return f"pack({', '.join(values[unknown.symbol] for unknown in self.assumptions.unknowns)})"

    def covered(self, unknown: sp.Symbol) -> str:
        """The code of a boolean array: which of an unknown's entries in the flat array a prior covers."""
        position = [one.symbol for one in self.assumptions.unknowns].index(unknown)
        return f"_covered_entries({self.unpenalized}, _shapes({self.sizes_name}))[{position}]"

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
    def divergence(self) -> Formula | None:
        """KL(q ‖ prior) for one element of a latent variable, where that has a closed form.

        Its factor's slots are the parameters of q, and then any of the prior's.
        """
        if len(self.assumptions.variational) != 1:
            return None
        from whyloss.derive.marginals.elbo import bound_of

        bound = bound_of(self.derivation)
        if bound.kl is None or bound.prior.has_summaries or bound.prior.given:
            return None
        own = [Slot(one.symbol, Output(one.symbol, one.symbol, ())) for one in bound.parameters]
        needs = [Requirement(one.symbol, one.domain, one.symbol.name) for one in bound.parameters]
        needs += [need for need in bound.knowledge.requirements if bound.variable not in need.free_symbols]
        needs = [need for need in needs if need.domain != REAL]
        factor = replace(
            bound.prior,
            density=sp.exp(-bound.kl, evaluate=False),
            slots=(*own, *bound.prior.slots),
            requirements=tuple({(need.expr, need.domain): need for need in needs}.values()),
        )
        inputs = [*(slot.symbol for slot in factor.slots), *self.layout.among(bound.prior.law.free_symbols)]
        about = f"KL(q || prior) for each element of {self.names(bound.variable)}"
        return self.formula("kl", about, computable(bound.kl), factor, inputs, DIVERGENCE, "divergence")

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
        values = (self.derivation.lambdas[lam] for lam in self.layout.lambdas)
        return self.layout.among(symbol for value in values for symbol in value.free_symbols)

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
