"""How the variables, slots and probabilities of one model print, with their indices."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.letters import Letters, variables_of
from whyloss.codegen.documents.typesetting.names import Name, read_name
from whyloss.codegen.documents.typesetting.notation import MOVING, PER_ROW, RESPONSE, SHARED
from whyloss.codegen.documents.typesetting.printer import Printer
from whyloss.codegen.documents.typesetting.typeset import Math, atom, bracketed, joined
from whyloss.codegen.documents.typesetting.vectors import OPERATIONS, PRODUCTS, inner_products
from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.forms import InverseForm, SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, ROWS, Plate
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.model.syntax.conventions import stem
from whyloss.derive.model.totals import EVIDENCE
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic import functions as fn

GIVEN = ts.gap(r" \mid ", " | ", 0.85, 1)
_LONGEST_LIST = 12.0  # em
_SPARE_LETTERS = "m l s t u v"


class ModelNotation(Letters):
    def __init__(self, derivation: Derivation, symbols: Mapping[str, str], superscripts: bool) -> None:
        self.derivation, assumptions = derivation, derivation.assumptions
        super().__init__(assumptions, symbols, superscripts)
        self._printer = Printer(self, math.inf, inline=True)
        self.variables = {variable.symbol.name: variable for variable in variables_of(assumptions)}
        self.unknown_symbols = [one.symbol for one in assumptions.unknowns if one.symbol not in assumptions.latent]
        self.plates = {unknown.symbol: unknown.plates for unknown in assumptions.unknowns}
        slots = [slot for factor in assumptions.factors for slot in (*factor.slots, *factor.given, *factor.inner_slots)]
        slots += [Slot(symbol, leaf) for symbol, leaf in assumptions.leaves.items()]
        self.slots = list(dict.fromkeys(slots))
        self._indexed: dict[sp.Symbol, tuple[Name, tuple[Plate, ...]]] = {}
        # What each symbol's value repeats over.
        self.repeats = {one.symbol: one.plates for one in self.variables.values()}
        self.repeats |= {slot.symbol: slot.map.plates for slot in slots if slot.symbol not in self.repeats}
        self.formulas: dict[sp.Basic, sp.Expr] = {}  # symbols that are written out before they are printed
        self.definitions: dict[sp.Symbol, sp.Expr] = {}  # of the symbols that are introduced by "where"
        self.sum_signs: dict[sp.Symbol, dict[bool, Math]] = {}  # of sums over some rows, by whether they are inline
        self._shares: dict[sp.Expr, sp.Symbol] = {}
        self.i = self.index(OVER_ROWS)
        self._rank_symbols()
        self._show_variables()
        if assumptions.variational:
            self.own("q")
        self.density = self.own("p")
        self.mass = self.given.get("P") or Name(atom("P") if self.is_free("P") else atom(r"\Pr", "Pr"))
        self.taken.add("P")
        self.show_slots()

    def _rank_symbols(self) -> None:
        assumptions = self.assumptions
        for symbol in assumptions.domains:
            self.ranks[symbol] = PER_ROW if symbol in assumptions.per_row else SHARED
        self.ranks |= dict.fromkeys([*assumptions.variables, *self.plates], MOVING)
        self.ranks |= {factor.variable: RESPONSE for factor in assumptions.seen} | {ROW_COUNT: PER_ROW}
        self.leading = {slot.symbol for slot in assumptions.likelihood.slots if slot.is_predictor and slot.row}
        self.leading |= {slot.symbol for slot in assumptions.likelihood.slots if not slot.map.specified}
        if not assumptions.single_observation:  # b·x, and not x·b
            self.places = {symbol: -PER_ROW - 0.5 for symbol, plates in self.plates.items() if not plates}
            self.places[ROW_COUNT] = -PER_ROW - 0.75

    def _show_variables(self) -> None:
        assumptions, lambdas = self.assumptions, self.derivation.lambdas
        self.looks[ROW_COUNT] = ts.ONE if assumptions.single_observation else self.own("n").math()
        multiplied = {operand.row for operand in assumptions.operands}
        self.matrices = {row: self._matrix(row) for row in assumptions.rows if row in multiplied}
        levels = [label.levels for label in assumptions.labels if label.levels]
        scores = [operand.along for operand in assumptions.operands if operand.along]
        plates = [*chain(*self.plates.values(), *self.repeats.values()), *levels, *scores]
        # How many parameters a network has matters only to a prior on them.
        self._show_plates([plate for plate in plates if assumptions.priors or plate.noun != "parameter"])
        only_whole = {symbol for factor in assumptions.factors for symbol in factor.law.array_constants}
        for variable in self.variables.values():
            indexed = variable.plates[:-2] if variable.covariance else variable.plates
            self.show(variable.symbol, self.name(variable.symbol), () if variable.symbol in only_whole else indexed)
        if assumptions.noise is not None:
            self.show(assumptions.noise, self.name(assumptions.noise), assumptions.likelihood.plates)
        for number, lam in enumerate(lambdas, 1):
            name = self.own("lambda")
            self.looks[lam] = (name.sub(atom(str(number))) if len(lambdas) > 1 else name).math()

    def show(self, symbol: sp.Symbol, name: Name, plates: Iterable[Plate]) -> None:
        """Have a symbol print as a name with an index for each of the plates."""
        self._indexed[symbol] = name, tuple(plates)
        self.looks[symbol] = self.typical(*self._indexed[symbol])

    def show_slots(self, fixed: Mapping[sp.Symbol, Math] | None = None) -> None:
        """Give a look to each slot and each probability. `fixed` has other looks for some labels or indices."""
        self.looks.update(fixed or {})
        for symbol, (name, plates) in self._indexed.items():
            self.looks[symbol] = (fixed or {}).get(symbol) or self.typical(name, plates)
        self._printer = Printer(self, math.inf, inline=True)
        for factor in self.assumptions.factors:
            self._show_forms(factor)
        self._show_probabilities()

    @property
    def inputs(self) -> list[sp.Symbol]:
        """The vectors that each row comes with: the design rows, or what functions turn into those or into outputs."""
        assumptions = self.assumptions
        found = [symbol for row in assumptions.rows for symbol in assumptions.bases.get(row, [row])]
        calls = (operand.form for operand in assumptions.operands if not operand.specified)
        found += [argument for call in calls for argument in call.args[1:]]
        return [symbol for symbol in dict.fromkeys(found) if symbol.name not in self.variables]

    def whole(self, symbol: sp.Symbol) -> Math:
        if type(symbol) is sp.Symbol and (variable := self.variables.get(symbol.name)):
            if not self.axes(symbol) and variable.symbol in self.looks:
                return self.looks[variable.symbol]
            return self.of_row(self.name(symbol)) if variable.per_row else self.name(symbol).math()
        return self.looks.get(symbol) or self.row(symbol)

    def element(self, symbol: sp.Symbol) -> Math:
        return self.typical(self.name(symbol), self.repeats[symbol])

    def typical(self, name: Name, plates: Iterable[Plate]) -> Math:
        """A name with an index for each of the plates."""
        listed = list(plates)
        indices = [self.index(plate) for plate in listed if plate != OVER_ROWS]
        if OVER_ROWS not in listed or self.assumptions.single_observation:
            return name.sub(*indices).math()
        return name.sub(*indices).math(self.i) if self.superscripts else name.sub(self.i, *indices).math()

    def axes(self, symbol: sp.Symbol) -> tuple[Plate, ...]:
        outputs = (operand for operand in self.assumptions.operands if not operand.specified)
        owner = self.variables.get(symbol.name) or next((one for one in outputs if one.form.args[0] == symbol), None)
        return tuple(plate for plate in owner.plates if plate != OVER_ROWS) if owner else ()

    def index(self, plate: Plate) -> Math:
        """The letter that runs over a plate."""
        if plate.index not in self.looks:
            key = plate.index.name
            name = self.own(key) if key in ("i", "j", "k", "l") else self.fresh(f"{key} {_SPARE_LETTERS}", index=True)
            self.looks[plate.index] = name.math()
        return self.looks[plate.index]

    def _show_plates(self, plates: list[Plate]) -> None:
        """Sizes that share a letter are told apart by a subscript, as the numbers of columns of x and of z are."""
        sizes = list(dict.fromkeys(size for plate in plates for size in plate.size.free_symbols if size != ROW_COUNT))
        sharing = Counter(size.name.partition("_")[0] for size in sizes)
        letters = {}
        for letter in sharing:
            if letter == "D":  # a vector's length; D itself is the data
                letters[letter] = self.fresh("M q R") if "d" in sharing else self.own("d")
            else:
                letters[letter] = self.own(letter) if letter in ("d", "K") else self.fresh(f"{letter} M N Q")
        for size in sizes:
            letter, _, owner = size.name.partition("_")
            name = letters[letter]
            if sharing[letter] > 1:
                name = name.sub((self.names.get(owner) or read_name(owner)).math())
            self.looks[size], self.ranks[size] = name.math(), PER_ROW
        for plate in plates:
            self.index(plate)

    def is_labelled(self, plate: Plate) -> bool:
        """Whether each row's label picks among the entries of a plate. They then count from 0, as labels do."""
        increasing = [unknown.plates[-1] for unknown in self.assumptions.unknowns if unknown.increasing]
        return plate in increasing or any(label.levels == plate for label in self.assumptions.labels)

    def ends(self, plate: Plate) -> tuple[sp.Expr, sp.Expr]:
        """The first and the last position on a plate."""
        first = sp.Integer(0 if self.is_labelled(plate) else 1)
        return first, plate.size + first - 1

    def range_of(self, index: sp.Symbol) -> tuple[Plate, ...]:
        """What a sum with this index runs over."""
        if any(factor.index == index for factor in self.assumptions.factors):
            return self.assumptions.plates_of(index)
        return self.plates.get(index, (OVER_ROWS,))

    @property
    def counts(self) -> dict[sp.Symbol, sp.Expr]:
        """The number of terms of a sum, by its index."""
        indices = [ROWS, *self.plates, *filter(None, (factor.index for factor in self.assumptions.factors))]
        return {index: sp.Mul(*(plate.size for plate in self.range_of(index))) for index in indices}

    def _matrix(self, row: sp.Symbol) -> Name:
        typed = stem(row.name)
        capital = typed.capitalize() if typed.isalpha() else "X"
        letter = capital if len(read_name(capital).head.text) == 1 else "X"
        return self.given.get(typed.upper()) or self.fresh(f"{letter} X Z U V A")

    def of_row(self, name: Name) -> Math:
        if self.assumptions.single_observation:
            return name.math()
        return name.math(self.i) if self.superscripts else name.sub(self.i).math()

    def row(self, symbol: sp.Symbol) -> Math:
        """One row's vector: xᵢ, or φ(xᵢ) where basis functions make it."""
        if inputs := self.assumptions.bases.get(symbol):
            return ts.called(self.name(symbol).math(), *map(self.whole, inputs))
        return self.of_row(self.name(symbol))

    def size(self, unknown: sp.Symbol) -> Math:
        """The number of elements of a vector, or of each row of a matrix."""
        return self._printer(self.plates[unknown][-1].size)

    def over(self, operator: str, index: sp.Symbol, inline: bool = False) -> Math:
        if index in self.sum_signs:
            return self.sum_signs[index][inline]
        return self.over_plates(operator, self.range_of(index), inline)

    def over_plates(self, operator: str, plates: Iterable[Plate], inline: bool = False) -> Math:
        signs = Math()
        for plate in plates:
            first, last = map(self._printer, self.ends(plate))
            signs += ts.big(operator, self.index(plate), first, last, inline)
        return signs

    @property
    def unknowns(self) -> Math:
        return self.listed([self.name(symbol).math() for symbol in self.unknown_symbols])

    def listed(self, names: list[Math]) -> Math:
        """The unknowns as arguments. The assumptions name them all, so a long list keeps only its ends."""
        whole = joined(ts.COMMA, names)
        return joined(ts.COMMA, [names[0], ts.DOTS, names[-1]]) if names[2:] and whole.width > _LONGEST_LIST else whole

    def _show_forms(self, factor: Factor) -> None:
        """Give each slot the look of its map. One that is more than a single operation is written out instead."""
        leaves = {symbol: leaf for symbol, leaf in self.assumptions.leaves.items() if leaf in factor.operands}
        forms = factor.forms | {symbol: leaf.form for symbol, leaf in leaves.items() if symbol != leaf.unknown}
        forms = {symbol: inner_products(self._with_shares(factor, form)) for symbol, form in forms.items()}
        if factor.law.support.integer:
            factorials = {sp.loggamma(factor.variable + 1): sp.log(sp.factorial(factor.variable))}
            forms = {symbol: form.xreplace(factorials) for symbol, form in forms.items()}
        if factor.law.variable_shape is not None and factor.plates and OVER_ROWS not in factor.plates:
            one_row = At(factor.variable, *(plate.index for plate in factor.plates))
            forms = {symbol: form.xreplace({factor.variable: one_row}) for symbol, form in forms.items()}
        in_formulas = {
            form: symbol for symbol, form in forms.items() if symbol in factor.variables and _is_single(form)
        }
        for symbol, form in forms.items():
            if symbol in self._indexed:
                continue
            if type(symbol) is sp.Symbol:  # it was typed, as a row's total is
                self.show(symbol, self.name(symbol), self.repeats[symbol])
                self.definitions[symbol] = form
            elif not _is_single(form):
                self.formulas[symbol] = form.xreplace(in_formulas)
            else:
                self.looks[symbol] = self._printer(form)
                if isinstance(form, PRODUCTS):
                    self.compound.add(symbol)
                if isinstance(form, InverseForm):
                    self.trailing.add(symbol)

    def _with_shares(self, factor: Factor, form: sp.Expr) -> sp.Expr:
        """With a name for the probabilities that a softmax gives."""
        for slot in factor.inner_slots:
            for total in slot.map.form.atoms(SumAlong):
                if not (isinstance(total.args[0], sp.exp) and form.has(total)):
                    continue
                share = self.share(total, slot.map.plates)
                form = form.xreplace({sp.log(total): total.args[0].args[0] - sp.log(share)})
                form = form.xreplace({total: total.args[0] / share})
        return form

    def share(self, total: sp.Expr, plates: tuple[Plate, ...]) -> sp.Symbol:
        """The symbol for one term of a sum over that sum."""
        if total not in self._shares:
            symbol = self._shares[total] = fn.Auxiliary(f"share{len(self._shares)}", positive=True)
            self.show(symbol, self.fresh("q pi s"), plates)
            self.repeats[symbol], self.ranks[symbol] = plates, MOVING
            self.definitions[symbol] = total.args[0] / total
        return self._shares[total]

    @cached_property
    def second_index(self) -> Math:
        """A letter that no plate has, for a sum inside a formula that holds the plate's own."""
        used = any(plate.index.name == "l" for plates in self.repeats.values() for plate in plates)
        return (self.fresh(_SPARE_LETTERS, index=True) if used else self.own("l")).math()

    def subject(self, factor: Factor) -> Math:
        """What a factor is the distribution of: an element wⱼ, a row's vector, or a function such as σ²."""
        if factor.law.variable_shape is not None:
            return self.typical(self.name(factor.variable), factor.plates)
        return self._printer(factor.law.subject(factor.variable))

    def seen(self, factor: Factor) -> Math:
        """What an observed factor gives the probability of: y itself, or the ends of its interval."""
        if factor.law.ends:
            return joined(ts.COMMA, map(self.whole, factor.law.ends))
        return self.typical(self.name(factor.variable), factor.plates)

    @cached_property
    def unseen(self) -> Math:
        """A response of which only the ends of an interval are seen."""
        return self.of_row(self.fresh("y t u"))

    def guide(self, variable: sp.Symbol) -> Math:
        """q(z), which stands in for a latent variable's posterior."""
        return ts.called(self.own("q").math(), self.whole(variable))

    def letter(self, factor: Factor) -> Name:
        """P for a probability, and p for a density."""
        return self.mass if factor.law.support.discrete else self.density

    def _parents(self, factor: Factor) -> list[sp.Symbol]:
        """The variables and design rows that a factor's distribution depends on."""
        used = sp.Tuple(factor.density, *factor.forms.values()).free_symbols
        names = {symbol.name for symbol in used if type(symbol) is sp.Symbol}
        names |= {unknown.name for operand in factor.operands for unknown in operand.unknowns}
        names |= {one.name for row, inputs in self.assumptions.bases.items() if row.name in names for one in inputs}
        symbols = [*self.inputs, *(variable.symbol for variable in self.variables.values())]
        return [
            symbol
            for symbol in symbols
            if symbol.name in names - {one.name for one in (factor.variable, *factor.law.ends)}
        ]

    def conditions_of(self, factor: Factor) -> Math:
        """What follows the variable in p(y | x, w)."""
        parents = self._parents(factor)
        unknowns = self.listed([self.whole(symbol) for symbol in parents if symbol in self.plates])
        data = [one for one in parents if one in self.inputs or self.variables[one.name].per_row]
        rows = Math() if self.assumptions.single_observation else joined(ts.COMMA, map(self._condition, data))
        # Without a prior the unknowns are not random, and lecture notes set them off with a semicolon.
        if self.superscripts and unknowns and not self.assumptions.priors:
            return (GIVEN + rows if rows else Math()) + atom("; ") + unknowns
        return GIVEN + joined(ts.COMMA, [rows, unknowns]) if rows or unknowns else Math()

    def _condition(self, symbol: sp.Symbol) -> Math:
        """A row's variable; or z = k, while a label is at a fixed level."""
        variable, look = self.variables.get(symbol.name), self.whole(symbol)
        if variable and variable.levels and look != self.element(symbol):
            return self.element(symbol) + ts.EQUALS + look
        return look

    def _show_probabilities(self) -> None:
        assumptions, derivation = self.assumptions, self.derivation
        self.conditions = self.conditions_of(assumptions.likelihood)
        self.probability = self.letter(assumptions.likelihood).math()
        for term in derivation.observed:
            is_label = self.variables[term.factor.variable.name].levels
            subject = self._condition(term.factor.variable) if is_label else self.seen(term.factor)
            inside = subject + self.conditions_of(term.factor)
            self.looks[term.symbol] = self.letter(term.factor).math() + bracketed(inside)
        for term in derivation.penalties:
            self.looks[term.symbol] = self._prior(term)
        if derivation.penalties:
            data = self.own("D").math()
            self.looks[EVIDENCE] = ts.called(self.density.math(), data)
            subjects = {symbol: self.whole(symbol) for symbol in self.plates}
            subjects |= {prior.variable: self.subject(prior) for prior in assumptions.priors if prior.index is None}
            self.posterior = ts.called(self.density.math(), self.listed(list(subjects.values())) + GIVEN + data)

    def _prior(self, term: Term) -> Math:
        rivals = [other for other in self.derivation.penalties if other.factor.variable == term.factor.variable]
        name = self.density.sub(atom(str(rivals.index(term) + 1))) if len(rivals) > 1 else self.density
        parents = [self.whole(symbol) for symbol in self._parents(term.factor) if symbol in self.plates]
        return ts.called(name.math(), joined(GIVEN, [self.subject(term.factor), joined(ts.COMMA, parents)]))


def _is_single(form: sp.Expr) -> bool:
    """Whether a form prints as one closed piece, which a sum over entries does not."""
    return bool(form.is_Atom) or (isinstance(form, OPERATIONS) and not isinstance(form, SumAlong))
