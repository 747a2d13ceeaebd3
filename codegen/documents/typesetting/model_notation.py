"""The symbols of one model's document. The user's names win every collision with ours."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain, count

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.functions import FUNCTIONS
from whyloss.codegen.documents.typesetting.names import Name, as_typed, given_name, read_name
from whyloss.codegen.documents.typesetting.notation import MOVING, PER_ROW, RESPONSE, SHARED, Notation
from whyloss.codegen.documents.typesetting.printer import Printer
from whyloss.codegen.documents.typesetting.typeset import Math, atom, bracketed, joined
from whyloss.codegen.documents.typesetting.vectors import OPERATIONS, PRODUCTS
from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.model.syntax.conventions import has_row_index, stem
from whyloss.derive.model.totals import EVIDENCE
from whyloss.derive.steps.derivation import Derivation

_LONGEST_LIST = 12.0  # em
# Our own symbols, by the key that `symbols` knows them by, with the names to try in turn.
OWN = {
    "i": "i t s u",
    "n": "n N m M",
    "j": "j l u v",
    "d": "d D q m",
    "k": "k c u v",
    "l": "l m u v",
    "K": "K C M",
    "J": "J Q F",
    "L": "L Lambda",
    "ell": "ell Lambda",
    "D": "D Omega",
    "I": "I E",
    "f": "f rho F",
    "g": "g u G",
    "h": "h v H",
    "lambda": "lambda alpha kappa gamma",
    "eta": "eta zeta xi omega",
    "mu": "mu m nu",
    "r": "r e u",
    "z": "z u t",
    "p": "p f q P",
}


def _typed_names(assumptions: Assumptions) -> list[str]:
    theirs = [assumptions.response, *assumptions.rows, *filter(None, [assumptions.noise])]
    theirs += [item.symbol for item in assumptions.unknowns] + [item.symbol for item in assumptions.constants]
    theirs += chain.from_iterable(assumptions.bases.values())
    forms = [form for factor in assumptions.factors for form in factor.law.forms(factor.slots).values()]
    theirs += [symbol for form in forms for symbol in sp.ordered(form.free_symbols) if type(symbol) is sp.Symbol]
    return list(dict.fromkeys([*(symbol.name for symbol in theirs), *(name for name, _ in assumptions.parts)]))


def _word_keys(assumptions: Assumptions) -> list[str]:
    """The functions, and the model's distributions."""
    laws = [law for factor in assumptions.factors for law in factor.law.family()]
    return [*(function.key for function in FUNCTIONS.values()), *(name for law in laws for name in law_keys(law))]


def law_keys(law: Law) -> list[str]:
    """A distribution's own name, and the one that it was typed as."""
    return [law.distribution.name, law.name] if isinstance(law, Applied) else [law.name]


def symbol_keys(assumptions: Assumptions) -> list[str]:
    """The names that `symbols` may give a look to."""
    matrices = [stem(row.name).upper() for row in assumptions.rows]
    return [*_typed_names(assumptions), *OWN, "lam", "P", *matrices, *_word_keys(assumptions)]


def refuse_unknown_symbols(symbols: Mapping[str, str], known: list[str]) -> None:
    for key in symbols:
        if key not in known:
            raise WhylossError(
                f"symbols lists {key}, which this document lacks.{did_you_mean(str(key), known)} "
                f"It has: {', '.join(dict.fromkeys(known))}."
            )


class ModelNotation(Notation):
    def __init__(self, derivation: Derivation, symbols: Mapping[str, str], superscripts: bool) -> None:
        super().__init__()
        self.assumptions = assumptions = derivation.assumptions
        self.superscripts = superscripts
        self._own: dict[str, Name] = {}
        self._read_names(assumptions, symbols)
        self.i = self.index(OVER_ROWS)
        for symbol in assumptions.domains:
            per_row = symbol in assumptions.per_row
            self.ranks[symbol] = MOVING if symbol in assumptions.variables else PER_ROW if per_row else SHARED
        self.ranks |= {assumptions.response: RESPONSE, ROW_COUNT: PER_ROW}
        for symbol in (assumptions.response, assumptions.noise, *(item.symbol for item in assumptions.constants)):
            if symbol is not None:
                indexed = symbol in assumptions.per_row or symbol == assumptions.noise
                self.looks[symbol] = self.of_row(self.name(symbol)) if indexed else self.name(symbol).math()
        self.looks[ROW_COUNT] = ts.ONE if assumptions.single_observation else self.own("n").math()
        self.unknown_symbols = [unknown.symbol for unknown in assumptions.unknowns]
        self.plates = {unknown.symbol: unknown.plates for unknown in assumptions.unknowns}
        self.ranks |= dict.fromkeys(self.unknown_symbols, MOVING)
        if not assumptions.single_observation:  # b·x, and not x·b
            self.places = {symbol: -PER_ROW - 0.5 for symbol, plates in self.plates.items() if not plates}
            self.places[ROW_COUNT] = -PER_ROW - 0.75
        multiplied = {slot.row for slot in assumptions.likelihood.slots}
        self.leading = {slot.symbol for slot in assumptions.likelihood.slots if slot.is_predictor}
        self.matrices = {row: self._matrix(row) for row in assumptions.rows if row in multiplied}
        self._printer = Printer(self, math.inf, inline=True)
        for symbol, plates in self.plates.items():
            self.looks[symbol] = self.name(symbol).sub(*map(self.index, plates)).math()
        vectors = [operand.along for operand in assumptions.likelihood.operands if operand.along]
        for plate in chain(*self.plates.values(), vectors):
            self.index(plate)
            self._show_size(plate)
        self.counts = {symbol: sp.Mul(*(plate.size for plate in plates)) for symbol, plates in self.plates.items()}
        for number, lam in enumerate(derivation.lambdas, 1):
            name = self.own("lambda")
            self.looks[lam] = (name.sub(atom(str(number))) if len(derivation.lambdas) > 1 else name).math()
        self.formulas: dict[sp.Basic, sp.Expr] = {}  # symbols that are written out before they are printed
        for factor in assumptions.factors:
            self._show_forms(factor)
        self._show_probabilities(derivation)

    def _read_names(self, assumptions: Assumptions, symbols: Mapping[str, str]) -> None:
        typed = _typed_names(assumptions)
        refuse_unknown_symbols(symbols, symbol_keys(assumptions))
        words = set(_word_keys(assumptions)) - set(typed)
        given = {key: given_name(key, tex, upright=key in words) for key, tex in symbols.items()}
        self.names = {key: name for key, name in given.items() if key in typed}
        self.given = {"lambda" if key == "lam" else key: name for key, name in given.items() if key not in typed}
        has_pi = any(factor.density.has(sp.pi) for factor in assumptions.factors)  # the number, beside a name
        owners: dict[str, str] = {}
        for key in dict.fromkeys([*given, *sorted(typed, key=lambda key: key in ("lam", "eps"))]):
            name = given.get(key) or read_name(stem(key))
            if name.math().text == "π" and key not in given and has_pi:
                name = Name(atom(r"\varpi", "ϖ"))
            mark = "_i" if has_row_index(key) else ""  # σᵢ is told from σ by its index
            if name.math().tex + mark in owners and owners[name.math().tex + mark] not in given:  # b1 beside b_1
                name = Name(as_typed(key))
            if (other := owners.setdefault(name.math().tex + mark, key)) != key:
                raise WhylossError(f"symbols makes {other} look the same as {key}. Give one of them another symbol.")
            if key in typed:
                self.names[key] = name
            self.taken.add(name.math().text)
        heads = {name.head.text for name in (*given.values(), *self.names.values())}
        self.shareable = heads - self.taken
        self.taken |= heads
        self._subscripts = {part.text for name in self.names.values() for part in name.subscripts}

    def name(self, symbol: sp.Symbol) -> Name:
        return self.names[symbol.name]

    def fresh(self, choices: str, index: bool = False) -> Name:
        """The first of some names that nothing else in the document has; failing that, one with a tilde."""
        names, avoid = (
            [read_name(choice) for choice in choices.split()],
            self.taken | (self._subscripts if index else set()),
        )
        marked = names[0].tilde()
        numbered = (marked.sub(atom(str(number))) for number in count(2))
        name = next(name for name in chain(names, [marked], numbered) if name.math().text not in avoid)
        self.taken.add(name.math().text)
        return name

    def own(self, key: str) -> Name:
        if key not in self._own:
            choices = "m M N n" if key == "n" and self.superscripts else OWN[key]
            self._own[key] = self.given.get(key) or self.fresh(choices, key in "ijkl")
        return self._own[key]

    def has_used(self, key: str) -> bool:
        return key in self._own

    @property
    def inputs(self) -> list[sp.Symbol]:
        """The vectors that each row comes with: the design rows, or what functions turn into those or into outputs."""
        assumptions = self.assumptions
        found = [symbol for row in assumptions.rows for symbol in assumptions.bases.get(row, [row])]
        calls = (operand.form for operand in assumptions.likelihood.operands if not operand.specified)
        found += [argument for call in calls for argument in call.args[1:]]
        named = {item.symbol for item in assumptions.named}
        return [symbol for symbol in dict.fromkeys(found) if symbol not in named]

    def whole(self, symbol: sp.Symbol) -> Math:
        if symbol in self.plates:
            return self.name(symbol).math()
        return self.looks.get(symbol) or self.row(symbol)

    def index(self, plate: Plate) -> Math:
        """The letter that runs over a plate."""
        if plate.index not in self.looks:
            self.looks[plate.index] = self._letter(plate.index.name).math()
        return self.looks[plate.index]

    def _letter(self, key: str) -> Name:
        return self.own(key) if key in OWN else self.fresh(key)

    def _show_size(self, plate: Plate) -> None:
        for symbol in plate.size.free_symbols - self.looks.keys():
            name = self._letter(symbol.name.partition("_")[0])
            if plate.row is not None and len(self.assumptions.rows) > 1:
                name = name.sub(self.name(plate.row).math())
            self.looks[symbol], self.ranks[symbol] = name.math(), PER_ROW

    def is_labelled(self, plate: Plate) -> bool:
        """Whether each row's label picks among the entries of a plate. They then count from 0, as labels do."""
        slots = self.assumptions.likelihood.slots
        return any(slot.is_summary and slot.map.per_row and slot.map.operand.along == plate for slot in slots)

    def ends(self, plate: Plate) -> tuple[sp.Expr, sp.Expr]:
        """The first and the last position on a plate."""
        first = sp.Integer(0 if self.is_labelled(plate) else plate.first)
        return first, plate.size + first - 1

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
        return self.over_plates(operator, (OVER_ROWS,) if index == ROWS else self.plates[index], inline)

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
        forms = factor.law.forms(factor.slots)
        single = {form: symbol for symbol, form in forms.items() if isinstance(form, OPERATIONS) or form.is_Atom}
        for symbol, form in forms.items():
            if form not in single:
                self.formulas[symbol] = form.xreplace(single)
                continue
            self.looks[symbol] = self._printer(form)
            if isinstance(form, PRODUCTS):
                self.compound.add(symbol)
            if isinstance(form, InverseForm):
                self.trailing.add(symbol)

    def subject(self, prior: Factor) -> Math:
        """What a prior is the distribution of: an element wⱼ, a whole vector, or a function such as σ²."""
        if prior.has_summaries:
            return self.whole(prior.variable)
        return self._printer(prior.law.subject(prior.variable))

    def _show_probabilities(self, derivation: Derivation) -> None:
        assumptions = self.assumptions
        self.density = self.own("p")
        self.mass = self.given.get("P") or Name(atom("P") if self.is_free("P") else atom(r"\Pr", "Pr"))
        self.taken.add("P")
        given = ts.gap(r" \mid ", " | ", 0.85, 1)
        own = [self.looks[item.symbol] for item in assumptions.constants if item.per_row]
        rows = Math() if assumptions.single_observation else joined(ts.COMMA, [*map(self.row, self.inputs), *own])
        # Without a prior the unknowns are not random, and lecture notes set them off with a semicolon.
        classic = self.superscripts and not derivation.penalties
        tail = rows + atom("; ") + self.unknowns if classic and rows else joined(ts.COMMA, [rows, self.unknowns])
        self.conditions = (atom("; ") if classic and not rows else given) + tail
        self.probability = (self.mass if assumptions.likelihood.law.support.discrete else self.density).math()
        self.looks[derivation.data.symbol] = self.probability + bracketed(
            self.looks[assumptions.response] + self.conditions
        )
        for term in derivation.penalties:
            variable = term.factor.variable
            rivals = [other for other in derivation.penalties if other.factor.variable == variable]
            name = self.density.sub(atom(str(rivals.index(term) + 1))) if len(rivals) > 1 else self.density
            subject = self.subject(term.factor)
            parents = [self.looks[slot.symbol] for slot in term.factor.slots if slot.unknown != variable]
            self.looks[term.symbol] = ts.called(name.math(), joined(given, [subject, joined(ts.COMMA, parents)]))
        if derivation.penalties:
            self.looks[EVIDENCE] = ts.called(self.density.math(), self.own("D").math())
            subjects = {symbol: self.whole(symbol) for symbol in self.unknown_symbols}
            subjects |= {prior.variable: self.subject(prior) for prior in assumptions.priors if prior.index is None}
            self.posterior = ts.called(
                self.density.math(), self.listed(list(subjects.values())) + given + self.own("D").math()
            )
