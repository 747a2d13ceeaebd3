"""The plates of every array, from how the statements index it and from what the laws take.

An axis is named by an index, such as g, or by an array and a position. Axes that must be equally long are joined, and
each group becomes one plate.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import ArrayArgument
from whyloss.derive.distributions.vector_definitions import Shape
from whyloss.derive.maps.indexed import Bilinear, Gathered, GatheredLinear
from whyloss.derive.maps.plates import OVER_CLASSES, OVER_ROWS, Plate, over_columns
from whyloss.derive.maps.predictors import Identity, Linear, Map, Output
from whyloss.derive.maps.summaries import Gather
from whyloss.derive.model.reading.formulas import Draw, Formulas
from whyloss.derive.model.reading.references import Reference
from whyloss.derive.model.syntax.statements import Subscripted
from whyloss.derive.symbolic.expressions import real_symbol
from whyloss.derive.symbolic.functions import Auxiliary

Axis = str | tuple[str, str] | Plate  # an index, (noun, owner), or a plate that is already settled
_SIZE_LETTERS = {"class": "K", "element": "D", "level": "G", "factor": "R"}


class Shapes:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.outline = formulas, formulas.outline
        self.references = {reference.symbol: reference for reference in formulas.references.values()}
        self.axes: dict[str, list[Axis]] = {}  # of each array; an observed variable's rows are left out
        self.kinds: dict[str, Shape] = {}  # of the simplices and the covariances
        self._along: dict[sp.Symbol, Axis] = {}  # by variable, the axis of its law's vectors
        self._whole: dict[sp.Symbol, list[Axis]] = {}  # by reference, the axes of its value that no index names
        self._groups: dict[Axis, list[Axis]] = {}
        for draw in formulas.observed:
            self._read_observed(draw)
        for reference in self.references.values():
            self._read_reference(reference)
        for draw in sorted(formulas.priors, key=lambda draw: -self.outline.bottom_up.index(draw.variable.name)):
            self._read_prior(draw)

    def _group(self, axis: Axis) -> list[Axis]:
        return self._groups.setdefault(axis, [axis])

    def _declare(self, name: str, axes: list[Axis]) -> None:
        earlier = self.axes.setdefault(name, axes)
        if len(earlier) != len(axes):
            raise WhylossError(
                f"{name} is used with {len(earlier)} axes and with {len(axes)}. Index it alike, or use two names."
            )
        for one, other in zip(earlier, axes, strict=True):
            joined = list(dict.fromkeys(self._group(one) + self._group(other)))
            self._groups |= dict.fromkeys(joined, joined)

    def _read_observed(self, draw: Draw) -> None:
        name, law = draw.variable.name, draw.law
        indices = [index for index in draw.indices if index in self.outline.elements]
        is_vector = law.variable_shape is not None or draw.is_spherical
        if law.variable_shape is Shape.COVARIANCE:
            raise WhylossError(f"{law.name} is a prior on a covariance, so {name} must be one. Use it in a Normal.")
        if len(indices) + is_vector > 1 or (indices and not law.of_one_number):
            raise WhylossError(f"A row of {name} is one number or one vector. Remove an index on the left.")
        own: list[Axis] = [*indices] or [("element", name)] * is_vector
        if own:
            self._declare(name, own)
        if name in self.outline.rows:
            self._declare(name, [over_columns(self.formulas.row_symbol(name))])
        if law.variable_shape is Shape.SIMPLEX:
            self.kinds[name] = Shape.SIMPLEX
        if law.has_classes or is_vector:
            self._read_arguments(draw, name if law.has_classes else own[0])
        for cutpoints, plate in law.increasing.items():
            self._declare(cutpoints.name, [plate])

    def _read_prior(self, draw: Draw) -> None:
        name, shape = draw.variable.name, draw.law.variable_shape
        if shape is None and not draw.is_spherical:
            return
        if name not in self.axes:
            raise WhylossError(
                f"{draw.law.name} with these arguments is a prior on a vector or a matrix, and {name} is not beside @, "
                "indexed, or a vector argument. Use a distribution of one number, such as Normal(0, tau)."
            )
        if shape is not None and self.kinds.get(name, Shape.VECTOR) is not shape:
            if Shape.COVARIANCE in (shape, self.kinds.get(name)) or shape is Shape.VECTOR:
                raise WhylossError(f"{draw.law.name} is a prior on a {shape.value}, and {name} is not used as one.")
            self.kinds[name] = shape
        if shape is not None:
            self._read_arguments(draw, self.axes[name][-1])

    def _read_arguments(self, draw: Draw, along: Axis) -> None:
        self._along[draw.variable] = along
        for argument in draw.array_arguments:
            axes = [along, along] if argument.shape is Shape.COVARIANCE else [along]
            for symbol in self._arrays_in(argument, draw):
                reference = self.references.get(symbol)
                name = reference.array.name if reference else symbol.name
                if argument.shape is not Shape.VECTOR:
                    if reference and not reference.is_entry:
                        raise WhylossError(
                            f"{reference} is no {argument.shape.value}. For probabilities, write "
                            "Categorical(softmax(W @ x)); for a covariance, give a name."
                        )
                    self.kinds[name] = argument.shape
                if reference:
                    self._whole[symbol] = axes
                else:
                    self._declare(name, axes)

    def _arrays_in(self, argument: ArrayArgument, draw: Draw) -> list[sp.Symbol]:
        """The predictors in a vector argument are vectors, as are the names that are added to them or stand alone."""
        expr, data = argument.expr, {*self.outline.data, *self.outline.stated.per_row}
        if expr.is_Symbol and expr.free_symbols:
            if expr.name in data and expr.name not in self.axes:
                raise WhylossError(f"{expr} is one number for each row, and {draw.law.name} needs a vector there.")
            return [expr]
        symbols = sorted(expr.free_symbols, key=str)
        predictors = [symbol for symbol in symbols if symbol in self.references]
        names = [symbol for symbol in symbols if symbol not in predictors and symbol.name not in data]
        sums = [total for total in expr.atoms(sp.Add) if total.has(*predictors)] if predictors else [expr]
        terms = {term.as_coeff_Mul()[1] for total in sums for term in sp.Add.make_args(total)}
        added = [name for name in names if name in terms]
        if predictors or draw not in self.formulas.observed or not names:
            return predictors + added * bool(predictors)
        if not added and len(names) > 1:
            raise WhylossError(
                f"It is unclear which name in {expr} is the vector. Give {draw.law.name} one name there."
            )
        return added or names

    def _read_reference(self, reference: Reference) -> None:
        array, whole = reference.array, self._whole.get(reference.symbol, [])
        if reference.call:
            self._declare(array.name, [Plate("parameter", Auxiliary("j"), Auxiliary(f"d_{array}", positive=True))])
        elif reference.partner:
            if whole:
                raise WhylossError(f"{reference} is one number, and a vector is needed there. Use W @ x.")
            for side in (array, reference.partner):
                self._declare(side.name, [*side.indices, ("factor", array.name)])
        else:
            columns = [over_columns(self.formulas.row_symbol(reference.row))] if reference.row else []
            settled = self.axes.get(array.name, [])[-1:] if columns else []  # w @ x and w @ z share their weights
            self._declare(array.name, [*array.indices, *whole, *(settled or columns)])

    @cached_property
    def _plates(self) -> dict[Axis, Plate]:
        """A plate for each group. Classes come first, since theirs is the usual one."""
        indices = [
            index for reference in self.references.values() if reference.call for index in reference.call.indices
        ]
        axes = [*chain.from_iterable(self.axes.values()), *self._along.values(), *indices]
        groups = sorted({id(group): group for group in map(self._group, axes)}.values(), key=self._noun)
        plates: dict[Axis, Plate] = {}
        for group in groups:
            settled = [axis for axis in group if isinstance(axis, Plate)]
            plate = settled[0] if settled else self._new_plate(group, groups, set(plates.values()))
            plates |= dict.fromkeys(group, plate)
        return plates

    def _noun(self, group: list[Axis]) -> str:
        observed = {draw.variable.name for draw in self.formulas.observed}
        for axis in group:
            if isinstance(axis, Plate):
                return axis.noun
        if observed.intersection(group):
            return "class"
        if self.outline.elements.intersection(group):
            return "element"
        return next((axis[0] for axis in group if isinstance(axis, tuple)), "level")

    def _new_plate(self, group: list[Axis], groups: list[list[Axis]], earlier: set[Plate]) -> Plate:
        noun = self._noun(group)
        if noun == "class" and OVER_CLASSES not in earlier:
            return OVER_CLASSES
        taken = {"i", *self.outline.order, *(plate.index.name for plate in earlier)}
        taken |= {"j"} if self.outline.rows or self.outline.calls else set()
        typed = [axis for axis in group if axis in self.outline.elements]
        index = next(name for name in chain(typed, _letters()) if name not in taken)
        owner = group[0] if isinstance(group[0], str) else group[0][1]  # type: ignore[index]
        alone = sum(self._noun(other) == noun for other in groups) == 1
        size = _SIZE_LETTERS[noun] if alone else f"{_SIZE_LETTERS[noun]}_{owner}"
        return Plate(noun, Auxiliary(index), Auxiliary(size, positive=True), first=0)

    def plates(self, name: str) -> tuple[Plate, ...]:
        return tuple(self._plates[axis] for axis in self.axes.get(name, ()))

    def along(self, variable: sp.Symbol) -> Plate | None:
        return self._plates[self._along[variable]] if variable in self._along else None

    def levels(self, name: str) -> Plate | None:
        """The plate that a label's values index."""
        return None if name in self.outline.elements else self._plates.get(name)

    def map_of(self, reference: Reference) -> Map:
        array, symbol = reference.array, self.formulas.symbol
        indices = reference.call.indices if reference.call else array.indices
        elements = [self._plates[index] for index in indices if index in self.outline.elements]
        labels = [symbol(index) for index in indices if index not in self.outline.elements]
        plates = (OVER_ROWS, *elements, *(self._plates[axis] for axis in self._whole.get(reference.symbol, ())))
        if call := reference.call:
            if labels and (len(plates) > 1 or labels[1:]):
                raise WhylossError(f"{reference} has more than one index. Give its output one.")
            plates += tuple(self._plates[label.name] for label in labels)
            output = Output(symbol(array.name), real_symbol(call.function), tuple(map(symbol, call.arguments)), plates)
            return Gather(output, labels[0], "output for the row's class") if labels else output
        if reference.partner:
            return Bilinear(self._gathered(array), self._gathered(reference.partner), plates)
        if reference.row:
            row = self.formulas.row_symbol(reference.row)
            return (
                GatheredLinear(self._gathered(array), row, plates)
                if labels
                else Linear(symbol(array.name), row, plates)
            )
        return self._gathered(array) if labels else Identity(symbol(array.name), self.plates(array.name))

    def _gathered(self, array: Subscripted) -> Gathered:
        symbol, elements = self.formulas.symbol, self.outline.elements
        positions = tuple(self._plates[index] if index in elements else symbol(index) for index in array.indices)
        kept = [position for position in positions if isinstance(position, Plate)]
        return Gathered(symbol(array.name), positions, (OVER_ROWS, *kept, *self.plates(array.name)[len(positions) :]))


def _letters() -> Iterator[str]:
    yield from "kjlmrst"
    yield from (f"k{number}" for number in count(1))
