"""Which letter each thing in a model's document gets. The user's names win every collision with ours."""

from collections.abc import Mapping
from itertools import chain, count

import sympy as sp

from whyloss.codegen.documents.typesetting.functions import FUNCTIONS
from whyloss.codegen.documents.typesetting.names import Name, as_typed, given_name, read_name
from whyloss.codegen.documents.typesetting.notation import Notation
from whyloss.codegen.documents.typesetting.typeset import atom
from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.model.assumptions import Assumptions, Variable
from whyloss.derive.model.syntax.conventions import has_row_index, stem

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
    "g": "g u G s a",
    "h": "h v H",
    "lambda": "lambda alpha kappa gamma",
    "eta": "eta zeta xi omega",
    "mu": "mu m nu",
    "r": "r e u",
    "z": "z u t",
    "p": "p f q P",
    "q": "q Q",
}


def variables_of(assumptions: Assumptions) -> list[Variable]:
    variational = [parameter for guide in assumptions.variational for parameter in guide.parameters]
    return [*assumptions.observations, *assumptions.named, *variational]


def _typed_names(assumptions: Assumptions) -> list[str]:
    theirs = [assumptions.response, *assumptions.rows, *filter(None, [assumptions.noise])]
    theirs += [variable.symbol for variable in variables_of(assumptions)]
    theirs += chain.from_iterable(assumptions.bases.values())
    forms = sp.Tuple(*(sp.Tuple(*pair) for factor in assumptions.factors for pair in factor.forms.items()))
    theirs += [symbol for symbol in sp.ordered(forms.free_symbols) if type(symbol) is sp.Symbol]
    return list(dict.fromkeys([*(symbol.name for symbol in theirs), *(name for name, _ in assumptions.parts)]))


def _word_keys(assumptions: Assumptions) -> list[str]:
    """The functions, and the model's distributions."""
    stated = [factor.law for factor in assumptions.factors] + [guide.law for guide in assumptions.variational]
    laws = [part for law in stated for part in law.family()]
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


class Letters(Notation):
    def __init__(self, assumptions: Assumptions, symbols: Mapping[str, str], superscripts: bool) -> None:
        super().__init__()
        self.assumptions, self.superscripts = assumptions, superscripts
        self._own: dict[str, Name] = {}
        self._read_names(assumptions, symbols)

    def _read_names(self, assumptions: Assumptions, symbols: Mapping[str, str]) -> None:
        typed = _typed_names(assumptions)
        refuse_unknown_symbols(symbols, symbol_keys(assumptions))
        words = set(_word_keys(assumptions)) - set(typed)
        given = {key: given_name(key, tex, upright=key in words) for key, tex in symbols.items()}
        self.names = {key: name for key, name in given.items() if key in typed}
        self.given = {"lambda" if key == "lam" else key: name for key, name in given.items() if key not in typed}
        has_pi = any(factor.density.has(sp.pi) for factor in assumptions.factors)  # the number, beside a name
        arrays = {unknown.symbol.name for unknown in assumptions.unknowns if unknown.plates}  # whose index marks them
        owners: dict[str, str] = {}
        for key in dict.fromkeys([*given, *sorted(typed, key=lambda key: key in ("lam", "eps"))]):
            name = given.get(key) or read_name(stem(key))
            if name.math().text == "π" and key not in given and has_pi and key not in arrays:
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
