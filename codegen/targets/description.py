"""The words and formulas of a module's docstring, for any target."""

import textwrap
from collections.abc import Collection

import sympy as sp
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from whyloss.codegen.documents.typesetting.escaping import printable
from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.ranges import Ranges, in_words
from whyloss.codegen.kernels.row_terms import has_kinks
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, Plate
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Unknown, Variable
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
        return symbol.name if symbol not in self.layout.names else self.layout.names(symbol)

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

    def _print_Dot(self, expr: sp.Expr) -> str:
        return " @ ".join(map(self._print, expr.args))

    def _print_Entry(self, expr: sp.Expr) -> str:
        return f"{self._print(expr.args[0])}[{self._print(expr.args[1])}]"

    def _print_At(self, expr: sp.Expr) -> str:
        return f"{self._print(expr.args[0])}[{', '.join(map(self._print, expr.args[1:]))}]"

    def _print_Determinant(self, expr: sp.Expr) -> str:
        return f"det({self._print(expr.args[0])})"

    def _print_TraceOfRatio(self, expr: sp.Expr) -> str:
        other, inverse = expr.args[0], f"inv({self._print(expr.args[1])})"
        return f"trace({inverse})" if other == 1 else f"trace({self._print(other)} @ {inverse})"

    def _print_SumAlong(self, expr: sp.Expr) -> str:
        return f"sum over {self._print(expr.args[1])} of [{self._print(expr.args[0])}]"

    def _print_InverseForm(self, expr: sp.Expr) -> str:
        vector = self.parenthesize(expr.args[0], PRECEDENCE["Mul"])
        return f"{vector} @ inv({self._print(expr.args[1])}) @ {vector}"

    def _print_Applied(self, expr: sp.Expr) -> str:
        return f"{self._print(expr.args[0])}({', '.join(map(self._print, expr.args[1:]))})"

    def _print_Equality(self, expr: sp.Eq) -> str:
        return f"{self._print(expr.lhs)} == {self._print(expr.rhs)}"


def _ours(slots: Collection[Slot]) -> list[Slot]:
    """Those that the user did not name."""
    return [slot for slot in slots if isinstance(slot.symbol, Auxiliary)]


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

    def _term(self, term: Term, whole_density: bool = False) -> str:
        body = term.nll if whole_density else term.body
        text, plates = self.formula(body), term.factor.plates
        if term in self.layout.observed:
            nouns = [f"{plate.noun}s" for plate in plates if not (whole_density and plate == OVER_ROWS)]
            over = " and ".join(nouns if nouns or whole_density else ["rows"])
        else:
            over = self.formula(term.index) if term.index else ""
        if over:
            text = f"sum over {over} of [{text}]"
        elif body.is_Add and not whole_density:
            text = f"({text})"
        return text if term.coefficient == 1 or whole_density else f"{self.formula(term.coefficient)} * {text}"

    def summary(self, arguments: Collection[str] | None) -> str:
        """A module's docstring. Given the arguments of its functions, it leaves out what they have no use for."""
        title = f"The loss of {self.title}. Generated by whyloss from these assumptions:"
        paragraphs = [title, self.statements]
        whole_data = self.assumptions.specified and (arguments is None or self.layout.unknowns_name in arguments)
        if whole_data:
            density = "posterior" if self.derivation.penalties else "likelihood"
            ending = "with the class summed out" if self.layout.latent_class else "less its constant terms and rescaled"
            paragraphs += [f"The objective is the negative log-{density}, {ending}:"]
            paragraphs += [self.objective]
        paragraphs += [self._symbols(arguments, whole_data), *self.notes]
        return "\n\n".join(filter(None, paragraphs))

    @property
    def objective(self) -> str:
        terms = [self._term(term) for term in self.derivation.terms if term.body != 0 or term is self.derivation.data]
        if latent := self.layout.latent_class:
            joint = " + ".join(self._term(term, True) for term in self.layout.observed)
            terms = [f"sum over rows of [-log(sum over {self.formula(latent.symbol)} of [exp(-({joint}))])]"]
            terms += [self._term(term, True) for term in self.derivation.penalties]
            if self.derivation.data.coefficient.has(ROW_COUNT):
                terms = [f"({' + '.join(terms)}) / {self.formula(ROW_COUNT)}"]
        lines = [f"J = {' + '.join(terms)}"]
        if len(lines[0]) > _WIDTH - 4:
            lines = [f"J = {terms[0]}", *(f"  + {term}" for term in terms[1:])]
        slots = [slot for term in self.derivation.terms for slot in self._slots_in(term)]
        definitions = self._definitions(_ours(slots))
        definitions += [
            f"{self.formula(lam)} = {self.formula(to)}"
            for lam, to in self.derivation.lambdas.items()
            if lam in self.layout.lambdas
        ]
        on_one_line = ",    ".join(definitions)
        return self._indented(lines + ([on_one_line] if 0 < len(on_one_line) < _WIDTH // 2 else definitions))

    def _slots_in(self, term: Term) -> list[Slot]:
        shown = term.nll if self.layout.latent_class else term.body
        return [*term.factor.slots, *(slot for slot in term.factor.given if shown.has(slot.symbol))]

    def _definitions(self, slots: Collection[Slot]) -> list[str]:
        lines = []
        for slot in slots:
            name, form = self.formula(slot.symbol), self.formula(slot.map.form)
            if slot.is_predictor and slot.row is not None and not (slot.map.labels or slot.map.along):
                form = slot.map.code(self.formula(slot.unknown), self.layout.designs.__getitem__)
            meaning = f": the {slot.map.meaning}" if slot.is_summary else ""
            lines.append(f"{name} = {form}{meaning}")
        return lines

    def _symbols(self, arguments: Collection[str] | None, whole_data: bool) -> str:
        """What each argument is, and its shape."""
        layout, roles = self.layout, {}
        for variable in self.assumptions.observations:
            if any(term.factor.variable == variable.symbol for term in layout.observed):
                roles[self.formula(variable.symbol)] = self._observation(variable)
        for row, design in layout.designs.items() if whole_data else ():
            roles.setdefault(design, f"a matrix of shape (n, {self._width(row)}), whose rows are the {row}")
        named = self.assumptions.named if self.assumptions.specified else self.assumptions.constants
        roles |= {self.formula(variable.symbol): self._role(variable) for variable in named}
        unknowns = [self.formula(unknown.symbol) for unknown in self.assumptions.unknowns]
        if whole_data and layout.unknowns_name not in unknowns:
            listed = f"{', '.join(unknowns)}, in that order" if len(unknowns) > 1 else unknowns[0]
            roles[layout.unknowns_name] = f"one flat array that holds {listed}"
        wanted = {*(roles if arguments is None else arguments), *(unknowns if whole_data else ())}
        lines = [f"{name}: {role}" for name, role in roles.items() if name in wanted]
        lines += (
            []
            if whole_data
            else self._definitions(_ours([slot for term in layout.observed for slot in term.factor.slots]))
        )
        return "\n".join(textwrap.fill(f"{line}.", _WIDTH, subsequent_indent=" " * 4) for line in lines)

    def _observation(self, variable: Variable) -> str:
        factor = next(factor for factor in self.assumptions.observed if factor.variable == variable.symbol)
        if variable == self.layout.latent_class:
            return f"each row's class, which is not seen, in 0..{variable.levels and variable.levels.size}-1"
        is_class = variable.levels or any(slot.map.entrywise for slot in factor.slots if slot.map.per_row)
        within = "in 0..K-1" if is_class and variable.domain.integer else factor.law.support.phrase
        if len(variable.plates) > 1:
            shape = ", ".join(self._size(plate) for plate in variable.plates)
            return f"observed, of shape ({shape}), {within}{', with rows that sum to 1' if variable.simplex else ''}"
        return f"the {'response' if variable.symbol == self.layout.response else 'value'} of each of n rows, {within}"

    def _role(self, variable: Variable) -> str:
        is_unknown, sizes = isinstance(variable, Unknown), [self._size(plate) for plate in variable.plates]
        if variable.levels:
            return f"each row's level, in 0..{variable.levels.size}-1"
        words = ["unknown" if is_unknown else "a constant"]
        if variable.plates == (OVER_ROWS,):
            words.append("for each row or one for all")
        elif sizes:
            words.append(f"of shape ({', '.join(sizes)})" if len(sizes) > 1 else f"a vector of length {sizes[0]}")
        if variable.domain != REAL:
            words.append(variable.domain.phrase)
        if variable.covariance:
            held = ", held as the lower triangle of its Cholesky factor, row by row" if is_unknown else ""
            words.append(f"a covariance{held}")
        elif variable.simplex:
            held = ", held as entries that are divided by their sum" if is_unknown else ""
            words.append(f"summing to 1{held}")
        elif isinstance(variable, Unknown) and variable.increasing:
            words.append("increasing")
        elif is_unknown and len(sizes) > 1:
            words.append("flattened row by row")
        return ", ".join(words)

    def _size(self, plate: Plate) -> str:
        return str(plate.size) if plate.row is None else self._width(plate.row)

    def _width(self, row: sp.Symbol) -> str:
        return "d" if len(self.layout.designs) == 1 else f"d_{row}"

    def row_shapes(self) -> str:
        """The shapes that the per-row functions take."""
        vectors = [operand for operand in self.assumptions.likelihood.operands if operand.along is not None]
        if not vectors:
            return "Each argument is a number or has shape (n,)."
        return " ".join(
            f"The scores have shape (n, {operand.along.size})."
            if operand.per_row
            else f"{self.formula(operand.unknown)} has length {operand.along.size}."
            for operand in vectors
            if operand.along is not None
        )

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
        if not self.layout.is_plain and self.assumptions.specified:
            notes.append(
                "`pack` and `unpack` convert between the unknowns and the flat array. Sizes come from the arguments: "
                "where they cannot, as for a level that no row has, give them in `sizes`."
            )
        unseen = [one for one in self.assumptions.latent if not self.layout.latent_class]
        if self.assumptions.variational:
            notes.append("`nll` is the reconstruction term: -log of the response's density, given the latent variable.")
        if unseen and not self.assumptions.variational:
            notes.append(
                f"These functions are conditional on {', '.join(map(self.formula, unseen))}: nothing here integrates "
                "it out, so minimising J does not maximise the marginal likelihood. `whyloss fit` does that."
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
