"""The words and formulas of a module's docstring, for any target."""

import textwrap

import sympy as sp
from sympy.printing.str import StrPrinter

from whyloss.codegen.documents.typesetting.escaping import printable
from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.ranges import Ranges, in_words
from whyloss.codegen.kernels.row_terms import has_kinks
from whyloss.derive.distributions import vector_laws as vectors
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.functions import Auxiliary, Literal

_WIDTH = 110


class _PlainPrinter(StrPrinter):
    """Formulas in the model notation."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return self.layout.names.shown(symbol)

    def _print_Literal(self, number: Literal) -> str:
        return number.name if number.value.is_Integer else repr(float(number.value))

    def _print_Add(self, expr: sp.Expr, order: None = None) -> str:
        terms = sorted(expr.as_ordered_terms(), key=lambda term: (bool(term.as_coeff_Mul()[0] < 0), term != 1))
        return " + ".join(map(self._print, terms)).replace("+ -", "- ")

    def _print_Abs(self, expr: sp.Expr) -> str:
        inner = expr.args[0]
        return f"abs({self._print(-inner if -self.layout.response in sp.Add.make_args(inner) else inner)})"

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        *cases, last = expr.args
        opened = "".join(f"where({self._print(case.cond)}, {self._print(case.expr)}, " for case in cases)
        return opened + self._print(last.expr) + ")" * len(cases)

    def _print_Equality(self, expr: sp.Eq) -> str:
        return f"{self._print(expr.lhs)} == {self._print(expr.rhs)}"


def as_docstring_text(text: str) -> str:
    """Users' text, unable to end a docstring or start an escape."""
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')


class Description:
    def __init__(self, layout: Layout, name: str | None, ranges: Ranges) -> None:
        self.ranges = ranges
        self.layout, self.derivation, self.assumptions = layout, layout.derivation, layout.assumptions
        self.formula = _PlainPrinter(layout).doprint
        self.title = as_docstring_text(name[:60]) if name else "a model"

    @staticmethod
    def _indented(lines: list[str]) -> str:
        fill = textwrap.TextWrapper(
            _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
        ).fill
        return "\n".join(map(fill, lines))

    @property
    def statements(self) -> str:
        return self._indented([as_docstring_text(text) for text in self.assumptions.statements])

    def _term(self, term: Term) -> str:
        body = self.formula(term.body)
        over = "rows" if term.index == ROWS or term is self.derivation.data else term.index and self.formula(term.index)
        summed = f"sum over {over} of [{body}]" if over else f"({body})" if term.body.is_Add else body
        return summed if term.coefficient == 1 else f"{self.formula(term.coefficient)} * {summed}"

    @property
    def objective(self) -> str:
        names, y = self.layout.names, self.formula(self.layout.response)
        terms = [self._term(term) for term in self.derivation.terms if term.body != 0 or term is self.derivation.data]
        lines = [f"J = {terms[0]}", *(f"  + {term}" for term in terms[1:])]
        for factor in self.assumptions.factors:
            for slot in factor.slots:
                w, design = self.formula(slot.unknown), self.layout.designs.get(slot.row)
                meanings = {
                    "linear": f"{design} @ {w}",
                    "chosen": f"the score of class {y}, among the scores {design} @ {w}.T",
                    "others": "log of the sum of exp of the other classes' scores",
                    "cut_below": f"{w}[{y} - 1], or -inf",
                    "cut_above": f"{w}[{y}], or inf",
                }
                if isinstance(factor.law, vectors.MultivariateNormal):
                    gap = f"({self.formula(slot.unknown - factor.law.center)})"
                    meanings["distance"] = f"{gap} @ inv({self.formula(factor.law.covariance)}) @ {gap}"
                if isinstance(slot.symbol, Auxiliary):
                    lines.append(f"{names.shown(slot.symbol)} = {meanings[slot.kind]}")
        return self._indented(
            lines + [f"{self.formula(lam)} = {self.formula(value)}" for lam, value in self.derivation.lambdas.items()]
        )

    @property
    def roles(self) -> str:
        kinds = {
            "weights": "unknown weights",
            "class_weights": "unknown weights, a row for each class, flattened row by row",
            "cutpoints": "unknown increasing cutpoints, one fewer than the classes",
            "scalar": "unknown",
            "shared": "a constant",
            "per_row": "a constant for each row",
            "vector": "a number, or one for each penalised weight",
            "matrix": "a matrix over the penalised weights",
        }
        support = self.assumptions.likelihood.law.support
        within = "in 0..K-1" if isinstance(self.assumptions.likelihood.law, vectors.VectorLaw) else support.phrase
        lines = [f"{self.formula(self.layout.response)}: the response, {within}"]
        for item in self.assumptions.named:
            domain = "" if item.domain == REAL else f", {item.domain.phrase}"
            lines.append(f"{self.formula(item.symbol)}: {kinds[item.kind]}{domain}")
        if len(self.assumptions.unknowns) > 1:
            listed = ", ".join(self.formula(unknown.symbol) for unknown in self.assumptions.unknowns)
            lines.append(f"{self.layout.unknowns_name}: one flat array that holds {listed}, in that order")
        return self._indented(lines)

    @property
    def notes(self) -> list[str]:
        """What a caller must know before minimising J."""
        notes, terms = [], self.derivation.terms
        if any(has_kinks(term.body, term.factor.variables, self.assumptions.knowledge) for term in terms):
            notes.append(
                "J has kinks. At a kink, each term gives its subgradient of least magnitude. Smooth solvers such as "
                "L-BFGS-B stop early on it and still report success: use `whyloss fit`, a linear programme or a "
                "proximal method."
            )
        if needs := [need for term in terms for need in term.factor.constraints]:
            listed = ", and ".join(dict.fromkeys(f"{self.formula(need.expr)} {need.domain.phrase}" for need in needs))
            notes.append(f"J needs {listed}. Elsewhere it is inf, and its derivatives are NaN.")
        if not all(factor.law.normalized for factor in self.assumptions.factors):
            notes.append(
                "A density here leaves out a factor that is free of the unknowns, so `nll` and `neg_log_posterior` "
                "lack that term too. They are not log-likelihoods to compare between models."
            )
        if self.ranges:
            notes.append(
                "Accuracy was confirmed only in this range. Outside it, a function raises a ValueError, or gives NaN "
                "where it can be traced:"
            )
        bounds = [self._indented(self.range_lines)] if self.ranges else []
        return [textwrap.fill(note, _WIDTH) for note in notes] + bounds

    @property
    def range_lines(self) -> list[str]:
        return in_words(self.ranges, self.formula)
