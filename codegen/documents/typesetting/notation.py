"""What each symbol looks like in print."""

from collections.abc import Iterable

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.functions import FUNCTIONS
from whyloss.codegen.documents.typesetting.names import Name, as_typed, read_name
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.plates import Plate
from whyloss.derive.model.totals import SumOver
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.named_functions import Indicator

# Terms of a sum go in this order, and factors of a product in the reverse.
MOVING, RESPONSE, PER_ROW, SHARED, NUMBER = range(5)


class Notation:
    """Symbols print by their own names, unless they have been given a look."""

    def __init__(self) -> None:
        self.looks: dict[sp.Basic, Math] = {}
        self.compound: set[sp.Basic] = set()  # symbols that print as products, such as wᵀx
        self.trailing: set[sp.Basic] = set()  # symbols that stand after all other factors, as vectors and norms do
        self.leading: set[sp.Basic] = set()  # symbols that go before like terms of a sum: wᵀx + b
        self.ranks: dict[sp.Basic, int] = {}
        self.places: dict[sp.Basic, float] = {}  # among the factors of a product, where the rank does not say
        self.taken: set[str] = set()
        self.shareable: set[str] = set()  # those taken letters that a function may still have, as σ(·) beside σ_w
        self.given: dict[str, Name] = {}  # the reader's choices for our own symbols, by their keys
        self.used_functions: dict[type, Math] = {}
        self.orders: dict[type, Math] = {}  # the first subscript that each function had
        self.i = atom("i")

    @classmethod
    def of_symbols(cls, symbols: Iterable[sp.Symbol]) -> "Notation":
        """For a formula by itself. No sentence introduces σ(·) there, so the sigmoid keeps its name."""
        notation = cls()
        notation.taken = {read_name(symbol.name).head.text for symbol in symbols} | {"σ"}
        return notation

    def has(self, expr: sp.Basic) -> bool:
        return expr in self.looks

    def lookup(self, expr: sp.Basic) -> Math | None:
        if expr in self.looks:
            return self.looks[expr]
        return read_name(expr.name).math() if expr.is_Symbol and not isinstance(expr, fn.Literal) else None

    def is_compound(self, expr: sp.Basic) -> bool:
        return expr in self.compound

    def is_free(self, text: str) -> bool:
        return text not in self.taken

    def rank(self, expr: sp.Basic) -> int:
        return self.roles(expr)[0]

    def roles(self, expr: sp.Basic) -> list[int]:
        """The ranks of the symbols in `expr`, in order."""
        inner = expr.args[0] if isinstance(expr, SumOver) else expr
        return sorted({self.ranks.get(symbol, SHARED) for symbol in symbols_of(inner)}) or [NUMBER]

    def over(self, operator: str, index: sp.Symbol, inline: bool = False) -> Math:
        return ts.big(operator, self.i, ts.ONE, atom("n"), inline)

    def name(self, symbol: sp.Symbol) -> Name:
        return read_name(symbol.name)

    def whole(self, symbol: sp.Symbol) -> Math:
        """A vector or a matrix, where `lookup` gives its typical element."""
        return self.lookup(symbol) or self.name(symbol).math()

    def axes(self, symbol: sp.Symbol) -> tuple[Plate, ...]:
        """The plates of an array, other than the rows."""
        return ()

    def dummy(self, letters: str = "tuvs") -> sp.Symbol:
        """An index, or the argument of a function in an identity, with a letter that stands for nothing else."""
        return fn.Auxiliary(next((letter for letter in letters if self.is_free(letter)), "t"), real=True)

    def closed(self, symbol: Math) -> Math:
        """A symbol, ready to take a superscript."""
        return ts.bracketed(symbol) if "^" in symbol.tex and not symbol.tex.startswith("{") else symbol

    def inverse(self, matrix: Math) -> Math:
        return ts.scripted(matrix, above=atom("-1", "−1"))

    def reserve(self, letter: str) -> bool:
        """Keep a letter for a function, so that no later symbol gets it. False if a symbol has it already."""
        if not (self.is_free(letter) or letter in self.shareable):
            return False
        self.taken.add(letter)
        self.shareable.add(letter)
        return True

    def function_name(self, kind: type) -> Math:
        if kind not in self.used_functions:
            function = FUNCTIONS[kind]
            if function.key in self.given:
                name = self.given[function.key].math()
            elif kind is Indicator:
                name = ts.INDICATOR
            else:
                letters = (read_name(letter).head for letter in function.letters.split())
                name = next((letter for letter in letters if self.reserve(letter.text)), as_typed(function.key))
            self.used_functions[kind] = name
        return self.used_functions[kind]
