"""What each symbol looks like in print."""

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.names import as_typed, read_name
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.model.totals import SumOver
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.tidying import NormalCDF, NormalDensity

# Terms of a sum go in this order, and factors of a product in the reverse.
MOVING, RESPONSE, PER_ROW, SHARED, NUMBER = range(5)
_FUNCTIONS: dict[type, str] = {
    fn.Phi: "Phi F",
    NormalCDF: "Phi F",
    NormalDensity: "varphi",
    sp.gamma: "Gamma",
    sp.polygamma: "psi Psi",
    sp.beta: "B",
    sp.besseli: "I",
    fn.betainc: "I",
    fn.gammainc: "gammainc",
}


class Notation:
    """Symbols print by their own names, unless they have been given a look."""

    def __init__(self) -> None:
        self.looks: dict[sp.Basic, Math] = {}
        self.compound: set[sp.Basic] = set()  # symbols that print as products, such as wᵀx
        self.trailing: set[sp.Basic] = set()  # symbols that stand after all other factors, as vectors and norms do
        self.ranks: dict[sp.Basic, int] = {}
        self.places: dict[sp.Basic, float] = {}  # among the factors of a product, where the rank does not say
        self.taken: set[str] = set()
        self.used_functions: dict[type, Math] = {}
        self.i = atom("i")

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

    def function(self, call: sp.Function) -> tuple[Math, tuple[sp.Basic, ...]]:
        """A function's name, and the arguments that go in its brackets."""
        kind, arguments = call.func, call.args
        choices = [read_name(name).head for name in _FUNCTIONS.get(kind, "").split()]
        spelt = {NormalDensity: "npdf", sp.polygamma: "digamma"}.get(kind, kind.__name__.lower())
        name = next((head for head in choices if self.is_free(head.text) or head.text == "I"), as_typed(spelt))
        self.used_functions[fn.Phi if kind is NormalCDF else kind] = name
        if kind is sp.polygamma:
            return name + atom("'" * int(arguments[0]), "′" * int(arguments[0])), arguments[1:]
        return name, arguments
