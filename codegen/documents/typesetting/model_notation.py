"""The symbols of one model's document. The user's names win every collision with ours."""

from collections.abc import Mapping
from itertools import chain, count

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.names import Name, as_typed, given_name, read_name
from whyloss.codegen.documents.typesetting.notation import MOVING, PER_ROW, RESPONSE, SHARED, Notation
from whyloss.codegen.documents.typesetting.typeset import Math, atom, bracketed, joined
from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.distributions import vector_laws as vectors
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.totals import EVIDENCE
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic import functions as fn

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
}


def _typed_names(assumptions: Assumptions) -> list[str]:
    theirs = [assumptions.response, *assumptions.rows, *filter(None, [assumptions.noise])]
    theirs += [item.symbol for item in assumptions.unknowns] + [item.symbol for item in assumptions.constants]
    return list(dict.fromkeys([*(symbol.name for symbol in theirs), *(name for name, _ in assumptions.parts)]))


def symbol_keys(assumptions: Assumptions) -> list[str]:
    """The names that `symbols` may give a look to."""
    return [*_typed_names(assumptions), *OWN, "lam", *(row.name.upper() for row in assumptions.rows)]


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
        self.i = self.own("i").math()
        for symbol in assumptions.domains:
            per_row = symbol in assumptions.per_row
            self.ranks[symbol] = MOVING if symbol in assumptions.variables else PER_ROW if per_row else SHARED
        self.ranks |= {assumptions.response: RESPONSE, ROW_COUNT: PER_ROW}
        for symbol in (assumptions.response, assumptions.noise, *(item.symbol for item in assumptions.constants)):
            if symbol is not None:
                indexed = symbol in assumptions.per_row or symbol == assumptions.noise
                self.looks[symbol] = self.of_row(self.name(symbol)) if indexed else self.name(symbol).math()
        self.looks[ROW_COUNT] = ts.ONE if assumptions.single_observation else self.own("n").math()
        self.kinds = {unknown.symbol: unknown.kind for unknown in assumptions.unknowns}
        if not assumptions.single_observation:  # b·x, and not x·b
            self.places = {symbol: -PER_ROW - 0.5 for symbol, kind in self.kinds.items() if kind == "scalar"}
            self.places[ROW_COUNT] = -PER_ROW - 0.75
        self.matrices = {row: self._matrix(row) for row in assumptions.rows}
        for symbol, kind in self.kinds.items():
            indices = {"scalar": "", "class_weights": "kj", "cutpoints": "k"}.get(kind, "j")
            self.looks[symbol] = self.name(symbol).sub(*(self.own(index).math() for index in indices)).math()
        self.counts = {symbol: self._count(symbol) for symbol, kind in self.kinds.items() if kind != "scalar"}
        for number, lam in enumerate(derivation.lambdas, 1):
            name = self.own("lambda")
            self.looks[lam] = (name.sub(atom(str(number))) if len(derivation.lambdas) > 1 else name).math()
        for factor in assumptions.factors:
            for slot in factor.slots:
                self._show_slot(slot, factor.law)
        self._show_probabilities(derivation)

    def _read_names(self, assumptions: Assumptions, symbols: Mapping[str, str]) -> None:
        typed = _typed_names(assumptions)
        refuse_unknown_symbols(symbols, symbol_keys(assumptions))
        given = {key: given_name(key, tex) for key, tex in symbols.items()}
        self.names = {key: name for key, name in given.items() if key in typed}
        self._given = {"lambda" if key == "lam" else key: name for key, name in given.items() if key not in typed}
        owners: dict[str, str] = {}
        for key in dict.fromkeys([*given, *sorted(typed, key=lambda key: key in ("lam", "eps"))]):
            name = given.get(key) or read_name(key)
            if name.math().tex in owners and owners[name.math().tex] not in given:  # b1 beside b_1
                name = Name(as_typed(key))
            if (other := owners.setdefault(name.math().tex, key)) != key:
                raise WhylossError(f"symbols makes {other} look the same as {key}. Give one of them another symbol.")
            if key in typed:
                self.names[key] = name
            self.taken |= {name.math().text, *([name.head.text] if name.subscripts else [])}
        self._subscripts = {part.text for name in self.names.values() for part in name.subscripts}

    def name(self, symbol: sp.Symbol) -> Name:
        return self.names[symbol.name]

    def fresh(self, choices: str, index: bool = False) -> Name:
        """The first of some names that nothing else in the document has; failing that, one with a tilde."""
        names, avoid = (
            [read_name(choice) for choice in choices.split()],
            self.taken | (self._subscripts if index else set()),
        )
        marked = Name(atom(rf"\tilde{{{names[0].head.tex}}}", names[0].head.text + "\u0303", names[0].head.width))
        numbered = (marked.sub(atom(str(number))) for number in count(2))
        name = next(name for name in chain(names, [marked], numbered) if name.math().text not in avoid)
        self.taken.add(name.math().text)
        return name

    def own(self, key: str) -> Name:
        if key not in self._own:
            choices = "m M N n" if key == "n" and self.superscripts else OWN[key]
            self._own[key] = self._given.get(key) or self.fresh(choices, key in "ijkl")
        return self._own[key]

    def has_used(self, key: str) -> bool:
        return key in self._own

    def closed(self, symbol: Math) -> Math:
        """A symbol, ready to take a superscript."""
        return bracketed(symbol) if "^" in symbol.tex and not symbol.tex.startswith("{") else symbol

    def class_total(self, slot: Slot, index: str) -> Math:
        """Σ exp(w_kᵀx) over the classes."""
        k = self.own(index).math()
        score = ts.called(atom(r"\exp", "exp", 1.75), self.product(self.name(slot.unknown).sub(k), slot.row))
        return atom(rf"{{\textstyle\sum_{{{k.tex}}}}} ", ts.scripted(atom("Σ"), k).text + " ", 1.4 + k.width) + score

    def _count(self, unknown: sp.Symbol) -> sp.Expr:
        """The number of elements of an unknown."""
        classes, size = fn.Auxiliary("classes"), fn.Auxiliary(f"size_{unknown}")
        kind = self.kinds[unknown]
        if kind != "weights":
            self.looks[classes], self.ranks[classes] = self.own("K").math(), PER_ROW
        if kind != "cutpoints":
            self.looks[size], self.ranks[size] = self.size(unknown), PER_ROW
        return {"weights": size, "cutpoints": classes - 1}.get(kind, classes * size)

    def _matrix(self, row: sp.Symbol) -> Name:
        capital = row.name.upper() if len(row.name) == 1 else row.name.capitalize() if row.name.isalpha() else "X"
        letter = capital if len(read_name(capital).head.text) == 1 else "X"
        return self._given.get(row.name.upper()) or self.fresh(f"{letter} X Z U V A")

    def of_row(self, name: Name) -> Math:
        if self.assumptions.single_observation:
            return name.math()
        return name.math(self.i) if self.superscripts else name.sub(self.i).math()

    def row(self, symbol: sp.Symbol) -> Math:
        return self.of_row(self.name(symbol))

    def size(self, unknown: sp.Symbol) -> Math:
        """The number of elements of a weight vector."""
        row = next(item.row for item in self.assumptions.unknowns if item.symbol == unknown)
        return (self.own("d") if len(self.assumptions.rows) == 1 else self.own("d").sub(self.name(row).math())).math()

    def last_class(self, less: int = 1) -> Math:
        return self.own("K").math() + atom(f"-{less}", f"−{less}")

    def over(self, operator: str, index: sp.Symbol, inline: bool = False) -> Math:
        if index == ROWS:
            return ts.big(operator, self.i, ts.ONE, self.own("n").math(), inline)
        kind = self.kinds[index]
        classes = Math()
        if kind != "weights":
            last = self.last_class(2 if kind == "cutpoints" else 1)
            classes = ts.big(operator, self.own("k").math(), ts.ZERO, last, inline)
        if kind == "cutpoints":
            return classes
        return classes + ts.big(operator, self.own("j").math(), ts.ONE, self.size(index), inline)

    def product(self, weights: Name, row: sp.Symbol) -> Math:
        left, right = ts.transposed(weights.math()), self.row(row)
        return left + (ts.TIGHT.deeper() if left.width + right.width > _LONGEST_LIST else Math()) + right

    @property
    def unknowns(self) -> Math:
        return self.listed([self.name(symbol).math() for symbol in self.kinds])

    def listed(self, names: list[Math]) -> Math:
        """The unknowns as arguments. The assumptions name them all, so a long list keeps only its ends."""
        whole = joined(ts.COMMA, names)
        return joined(ts.COMMA, [names[0], ts.DOTS, names[-1]]) if names[2:] and whole.width > _LONGEST_LIST else whole

    def _show_slot(self, slot: Slot, law: object) -> None:
        name, label = self.name(slot.unknown), self.looks[self.assumptions.response]
        if slot.kind in ("linear", "chosen"):
            self.looks[slot.symbol] = self.product(name if slot.is_predictor else name.sub(label), slot.row)
            self.compound.add(slot.symbol)
        elif slot.kind == "others":
            total = sp.exp(vectors.CHOSEN) + sp.exp(vectors.OTHERS)
            self.looks[total] = self.class_total(slot, "k")
            self.compound.add(total)
        elif slot.kind in ("cut_above", "cut_below"):
            self.looks[slot.symbol] = name.sub(label if slot.kind == "cut_above" else label + atom("-1", "−1")).math()
        elif isinstance(law, vectors.MultivariateNormal):
            covariance = self.name(law.covariance).math()
            self.looks[slot.symbol] = ts.transposed(self.centred(slot.unknown, law.center)) + self.inverse(covariance)
            self.looks[slot.symbol] += ts.TIMES + self.centred(slot.unknown, law.center)
            self.looks[vectors.DETERMINANT] = atom(r"\det ", "det ") + covariance
            self.looks[vectors.DIMENSION] = self.size(slot.unknown)
            self.compound |= {slot.symbol, vectors.DETERMINANT}
            self.trailing.add(slot.symbol)

    def inverse(self, matrix: Math) -> Math:
        return ts.scripted(matrix, above=atom("-1", "−1"))

    def vector(self, value: sp.Expr) -> Math:
        """A prior's mean, which is a vector's name or a number for every element."""
        return self.name(value).math() if value.is_Symbol else atom(f"{sp.latex(value)}\\,", f"{value} ") + ts.ONES

    def centred(self, unknown: sp.Symbol, center: sp.Expr) -> Math:
        vector = self.name(unknown).math()
        if center == 0:
            return vector
        negative = bool(center.is_Number and center < 0)
        return bracketed(ts.signed_sum([(False, vector), (not negative, self.vector(-center if negative else center))]))

    def _show_probabilities(self, derivation: Derivation) -> None:
        assumptions = self.assumptions
        self.density = self.fresh("p f q P")
        self.mass = Name(atom("P") if self.is_free("P") else atom(r"\Pr", "Pr"))
        self.taken.add("P")
        given = ts.gap(r" \mid ", " | ", 0.85, 1)
        own = [self.looks[item.symbol] for item in assumptions.constants if item.per_row]
        rows = joined(ts.COMMA, [*map(self.row, assumptions.rows), *own * (not assumptions.single_observation)])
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
            subject = self.looks[variable] if term.index is not None else self.name(variable).math()
            parents = [self.looks[slot.symbol] for slot in term.factor.slots if slot.unknown != variable]
            self.looks[term.symbol] = ts.called(name.math(), joined(given, [subject, joined(ts.COMMA, parents)]))
        if derivation.penalties:
            self.looks[EVIDENCE] = ts.called(self.density.math(), self.own("D").math())
            self.posterior = ts.called(self.density.math(), self.unknowns + given + self.own("D").math())
