"""What the sections of one document share: the notation, the abbreviations, and which of them the reader has met."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

import sympy as sp

from whyloss.codegen.documents.conventions import as_stated
from whyloss.codegen.documents.options import Options
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, display, equation, in_words, say
from whyloss.codegen.documents.typesetting.glossary import Glossary
from whyloss.codegen.documents.typesetting.model_notation import ModelNotation
from whyloss.codegen.documents.typesetting.names import Name, read_name
from whyloss.codegen.documents.typesetting.notation import MOVING, PER_ROW, SHARED
from whyloss.codegen.documents.typesetting.printer import Printer, Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.codegen.documents.typesetting.vectors import with_products
from whyloss.derive.analysis.abbreviations import Abbreviation, Abbreviations, Kind
from whyloss.derive.analysis.recognition import Recogniser
from whyloss.derive.analysis.spot_checks import SpotChecker
from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.model.totals import ProductOver, SumOver, total
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.named_functions import LowerGamma
from whyloss.derive.symbolic.tidying import joined_logs, reading_cost, with_indicators

_MARGIN = 13.5  # em kept for what stands beside an unbreakable formula: a left side, arg min, Σ and a number
_LONG_TERM, _LONG_DENSITY = 32, 75  # reading costs past which parts get names
SHORT_INLINE = 15.0  # em


class Page:
    def __init__(self, derivation: Derivation, options: Options) -> None:
        self.derived = derivation  # as the model's code has it
        derivation = as_stated(derivation, options.halves)
        self.derivation, self.assumptions, self.options = derivation, derivation.assumptions, options
        self.notation = ModelNotation(derivation, options.symbols, options.index == "superscript")
        self.scalars_only = (
            len(derivation.observed) == 1
            and all(slot.is_shared for factor in self.assumptions.factors for slot in factor.slots)
            and derivation.data.factor.plates in ((), (OVER_ROWS,))
        )
        kinds: list[Kind] = ["part", "link", "residual", "long"]
        self.names = Abbreviations(derivation, kinds if self.scalars_only else [*kinds, "standardized"])
        self.checker = SpotChecker(self.assumptions)
        self.recogniser = Recogniser(derivation.data, self.assumptions)
        self.line_methods: list[str] = []  # for each numbered line, the weakest check among its steps
        self.checked: list[str] = []  # what has been checked at 50 digits, beyond the steps
        self.remarks = Paragraph()  # on any other checks
        self.predictors: dict[sp.Symbol, Math] = {}  # wᵀx, for each predictor that goes by a name
        self.vocabulary = Glossary(self.notation)
        self._met: set[sp.Symbol] = set()
        self._waiting: dict[sp.Symbol, None] = {}
        self._new_printer()
        self.abbreviating = self._is_long()
        if self.abbreviating:
            data = derivation.data
            formulas = [self.names.shortened(formula) for formula in (data.density, data.nll)]
            nll = self.names.name_long_parts(formulas, _LONG_DENSITY)[1]
            if sum(nll.count(slot.symbol) for slot in data.factor.slots if slot.is_predictor) > 3:
                self.name_predictors()

    def shows(self, section: str) -> bool:
        """Whether the reader asked for a section. One that refers to another asks this first."""
        return section in self.options.sections

    def _new_printer(self) -> None:
        self.printer = Printer(self.notation, self.options.line_width - _MARGIN)

    def _is_long(self) -> bool:
        """Whether the objective itself reads better with names for its parts."""
        data = self.derivation.data
        body, density = (self.names.shortened(formula, ["part"]) for formula in (data.body, data.density))
        short = self.names.shortened(with_indicators(data.body, self.assumptions.knowledge))
        tolerated = {"residual": 1, "standardized": 1, "link": 2}
        repeated = not self.scalars_only and any(
            short.count(symbol) > tolerated[entry.kind]
            for symbol, entry in self.names.entries.items()
            if entry.kind in tolerated
        )
        repeated |= any(entry.kind == "long" and entry.value.is_Piecewise for entry in self.names.entries.values())
        return repeated or reading_cost(body) > _LONG_TERM or reading_cost(density) > _LONG_DENSITY

    def name_predictors(self) -> None:
        """From here on, write η and not wᵀx."""
        slots = [
            slot
            for slot in self.notation.slots
            if slot.is_predictor and slot.unknown and not isinstance(slot.map.form, At)
        ]
        if not self.predictors:
            notation = self.notation
            for number, slot in enumerate(slots, 1):
                name = notation.own("eta").sub(atom(str(number))) if len(slots) > 1 else notation.own("eta")
                self.predictors[slot.symbol] = notation.looks[slot.symbol]
                notation.show(slot.symbol, name, slot.map.plates)
                notation.compound.discard(slot.symbol)
            self._new_printer()

    @contextmanager
    def on_the_line(self) -> Iterator[None]:
        """Print for the inside of a sentence for a while."""
        before, self.printer = self.printer, self.printer.inline
        yield
        self.printer = before

    @contextmanager
    def looking(self, looks: dict[sp.Basic, Math], products: bool = False) -> Iterator[None]:
        """Print some symbols in another way for a while; with `products`, bracketed as products are."""
        compound = self.notation.compound
        self.notation.compound = compound | (looks.keys() if products else set())
        before = {symbol: self.notation.lookup(symbol) for symbol in looks}
        self.notation.looks |= looks
        self._new_printer()
        yield
        self.notation.looks |= {symbol: look for symbol, look in before.items() if look}
        self.notation.compound -= looks.keys() - compound
        self._new_printer()

    def stand_in(self, look: Math, trailing: bool = True) -> sp.Symbol:
        """A symbol that prints as `look`; if `trailing`, after any other factors."""
        symbol = fn.Auxiliary(f"stand_in{len(self.notation.looks)}")
        self.notation.looks[symbol], self.notation.ranks[symbol] = look, MOVING if trailing else SHARED
        if trailing:
            self.notation.trailing.add(symbol)
        return symbol

    def readable(self, expr: sp.Expr, bare_logs: bool = False) -> sp.Expr:
        """A formula of the derivation as the document shows it, checked against the original."""
        varying = self.assumptions.variables | self.assumptions.per_row
        shown = self.shortened(with_indicators(expr, self.assumptions.knowledge))
        shown = joined_logs(shown, lambda call: not self.names.depends_on(call) & varying, bare_logs)
        self.checker.equal(self.names.evaluable(shown), expr, "A rearranged formula")
        return shown

    def shortened(self, expr: sp.Expr) -> sp.Expr:
        """With the user's own named parts, and with ours if the objective is long."""
        return self.names.shortened(expr, None if self.abbreviating else ["part"])

    def density(self, expr: sp.Expr) -> sp.Expr:
        """A density keeps its familiar shape, as μʸe^(-μ)/y! does, only if exp(wᵀx) has a name."""
        exponential = any(entry.kind == "link" and entry.value.has(sp.exp) for entry in self.names.entries.values())
        if self.abbreviating or not exponential:
            return self.readable(expr)
        shown = self.names.shortened(expr, ["part", "link"])
        self.checker.equal(self.names.evaluable(shown), expr, "A rearranged density")
        return shown

    def terms(self, expr: sp.Basic) -> list[Signed]:
        return self.printer.terms(self.noted(expr))

    def math(self, expr: sp.Basic) -> Math:
        return self.printer(self.noted(expr))

    def inline(self, expr: sp.Basic) -> Math:
        return self.printer.inline(self.noted(expr))

    @property
    def _named(self) -> list[sp.Symbol]:
        return [*self.predictors, *self.notation.definitions, *self.names.entries]

    def noted(self, expr: sp.Basic) -> sp.Basic:
        """`expr` ready to print. Its abbreviations now have names, and await their definitions."""
        expr = with_products(expr.xreplace(self.notation.formulas))
        if expr.has(fn.gammainc):
            expr = expr.replace(fn.gammainc, lambda shape, x: LowerGamma(shape, x) / sp.gamma(shape))
        for symbol in self._named:
            if symbol in symbols_of(expr) and symbol not in self._met:
                if symbol not in self.notation.looks:
                    self._christen(self.names.entries[symbol])
                self._met.add(symbol)
                self._waiting[symbol] = None
        return expr

    def _christen(self, entry: Abbreviation) -> None:
        notation, inside = self.notation, self.names.depends_on(entry.symbol)
        moving, per_row = inside & self.assumptions.variables, inside & self.assumptions.per_row
        own = {"residual": "r", "standardized": "z", "link": "mu" if entry.hint == "mu" else None}.get(entry.kind)
        name: Name
        if entry.kind == "part":
            name = notation.names[entry.hint]
        elif own and not notation.has_used(own):
            name = notation.own(own)
        else:
            hinted = entry.hint if entry.hint and len(read_name(entry.hint).head.text) == 1 else ""
            chance = "q" if self.names.nonnegative(1 - entry.symbol) else ""
            name = notation.fresh(
                f"{hinted} {chance} " + ("u v a b s c t A B U V" if moving or per_row else "C A B c a")
            )
        notation.show(entry.symbol, name, self.plates_in(entry.symbol))
        notation.ranks[entry.symbol] = PER_ROW if per_row else SHARED
        if moving:
            notation.ranks[entry.symbol] = MOVING

    def plates_in(self, expr: sp.Expr) -> list[Plate]:
        """What a formula's value repeats over."""
        symbols = sp.ordered(self.names.depends_on(expr))
        return list(dict.fromkeys(plate for symbol in symbols for plate in self.notation.repeats.get(symbol, ())))

    @contextmanager
    def at_levels(self, levels: dict[sp.Symbol, Math]) -> Iterator[None]:
        """Print labels or indices in another way for a while, so that μ of row i's class becomes μₖ."""
        before = {symbol: self.notation.looks[symbol] for symbol in levels}
        self.notation.show_slots(levels)
        self._new_printer()
        yield
        self.notation.show_slots(before)
        self._new_printer()

    def with_sums_apart(self, expr: sp.Expr) -> sp.Expr:
        """For a formula in one entry, whose sums over all entries then need an index of their own."""
        expr, stand_ins = self.noted(expr), {}
        for whole in sp.ordered(expr.atoms(SumAlong)):
            with self.at_levels({whole.args[1]: self.notation.second_index}):
                stand_ins[whole] = self.stand_in(self.inline(whole))
        return expr.xreplace(stand_ins)

    def definition(self, symbol: sp.Symbol) -> Row:
        self.noted(symbol)
        self._waiting.pop(symbol, None)
        if symbol in self.predictors:
            value = self.predictors[symbol]
        elif symbol in self.notation.definitions:
            meaning = self.notation.definitions[symbol]
            value = self.math(meaning if isinstance(meaning, SumAlong) else self.with_sums_apart(meaning))
        else:
            value = self.math(self.names.entries[symbol].value)
        return equation(self.notation.looks[symbol], value)

    def introduced(self, symbol: sp.Symbol) -> Math:
        """A slot for use in a sentence, with its definition if the reader has not met it."""
        if symbol in self.predictors and symbol not in self._met:
            row = self.definition(symbol)
            return row.left + row.right
        return self.inline(symbol)

    def glossary(self) -> Paragraph:
        """A sentence on the notation that has been used and not yet explained."""
        return self.vocabulary.sentence()

    def explained(self, rows: Iterable[Row], abreast: int | None = None) -> list[Block]:
        """Equations that end a sentence, then whatever is new in them."""
        listed, definitions = list(rows), self.defined("where")
        self.vocabulary.read(row.left + row.right for row in listed)
        return [display(listed, "," if definitions else ".", abreast), *definitions, self.glossary()]

    def defined(self, opening: str) -> list[Block]:
        """The definitions that are due: within the sentence if they are short."""
        rows = {symbol: self.definition(symbol) for symbol in iter(lambda: next(iter(self._waiting), None), None)}
        due = [symbol for symbol in self._named if symbol in rows]
        if any(self.names.entries[symbol].value.has(sp.Piecewise) for symbol in due if symbol in self.names.entries):
            return [say(opening), display(rows[symbol] for symbol in due)]
        with self.on_the_line():
            short = [row.left + row.right for row in map(self.definition, due)]
        if len(due) > 3 or any(line.width > SHORT_INLINE or line.height >= ts.STACKED for line in short):
            return [say(opening), display(rows[symbol] for symbol in due)]
        return [say(f"{opening} {{}}.", in_words(short))] if due else []

    def summed(self, expr: sp.Expr, index: sp.Symbol | None) -> sp.Expr:
        """Σ expr, with shared factors in front, and shared terms counted."""
        if index is None:
            return expr
        plates = set(self.notation.range_of(index))

        def varies(factor: sp.Expr) -> bool:
            per_row = OVER_ROWS in plates and self.names.depends_on(factor) & self.assumptions.per_row
            return bool(per_row or plates.intersection(self.plates_in(factor)))

        own, shared = sp.sift(sp.Add.make_args(expr), varies, binary=True)
        factors = (sp.sift(sp.Mul.make_args(term), varies, binary=True) for term in own)
        sums = [sp.Mul(*outside, SumOver(sp.Mul(*inside), index)) for inside, outside in factors]
        count = self.notation.counts[index]
        return count * sp.Add(*shared) + (sp.Add(*sums) if len(own) <= 2 else SumOver(sp.Add(*own), index))

    def term(self, term: Term, coefficient: sp.Expr, norms: bool = False) -> list[Signed]:
        """coefficient·Σ body. With `norms`, a sum over weights is written as a norm where it is one."""
        norm = self._norm(term) if norms else None
        whole = total(self.readable(term.body), term.index) if norm is None else self.stand_in(norm)
        return self.terms(coefficient * whole) if term.body != 0 else []

    def constant(self, term: Term, sign: int = 1) -> list[Signed]:
        """What is dropped from a term's -log density, summed, and times `sign`."""
        dropped = self.readable(sign * term.dropped, bare_logs=sign < 0)
        return self.terms(self.summed(dropped, term.index)) if term.dropped != 0 else []

    def _norm(self, term: Term) -> Math | None:
        w, (base, power) = term.factor.variable, term.body.as_base_exp()
        inner = base.args[0] if isinstance(base, sp.Abs) else base if power == 2 else None
        if inner is None or term.index is None or OVER_ROWS in term.factor.plates or power.has(w) or not inner.has(w):
            return None
        center = w - inner if not (w - inner).has(w) else w + inner
        if center.has(w) or not center.is_Atom:
            return None
        matrix = len(term.factor.plates) > 1
        shift = self.terms(-center * self.stand_in(ts.ONES)) if center != 0 else []
        size = ts.bracketed(ts.signed_sum([(False, self.notation.name(w).math()), *shift]), "‖‖")
        below = self.inline(power)
        if matrix:
            below = ts.word("F") if power == 2 else below + atom(",") + below
        if matrix:
            self.vocabulary.note(
                below.tex,
                say(
                    "the norm {} is taken over all entries of the matrix",
                    ts.scripted(ts.bracketed(ts.SLOT, "‖‖"), below),
                ),
            )
        return ts.scripted(size, below, self.inline(power) if power != 1 else None)

    @cached_property
    def objective_name(self) -> Math:
        return ts.called(self.notation.own("J").math(), self.notation.unknowns)

    def joint(self, terms: Iterable[Term], inserted: bool = False) -> Math:
        """The product of some factors over their plates. Each is bracketed, so that what follows is not inside it."""
        listed, parts = list(terms), []
        for term in listed:
            factor = self.noted(self.density(term.density)) if inserted else term.symbol
            part = self.math(factor if term.index is None else ProductOver(factor, term.index))
            parts.append(ts.bracketed(part) if term.index is not None and len(listed) > 1 else part)
        return ts.joined(ts.SPACED, parts)

    def loss_name(self, term: Term) -> Math:
        """The name of a row's term, where it is a loss that no density gives."""
        return self.notation.typical(self.notation.own("f"), term.factor.plates)

    def objective(self) -> Math:
        return ts.signed_sum(part for term in self.derivation.terms for part in self.term(term, term.coefficient, True))

    def estimates(self) -> Math:
        hats = [self.notation.name(symbol).hat().math() for symbol in self.notation.unknown_symbols]
        return hats[0] if len(hats) == 1 else ts.bracketed(self.notation.listed(hats))

    def unknowns_in_words(self) -> Paragraph:
        return in_words(self.notation.name(symbol).math() for symbol in self.notation.unknown_symbols)
