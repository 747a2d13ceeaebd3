"""Calls of distributions, such as `N(0, tau^2 * I)`, read into laws."""

import ast
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.distributions.catalogue import built_in_losses, built_in_vectors, by_name
from whyloss.derive.distributions.combinators import COMBINATORS, Mixture
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.element_laws import AppliedToVectors, Soft
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.distributions.matrix_laws import InverseWishart, JointNormal, MultivariateNormal, split_matrix
from whyloss.derive.distributions.vector_laws import SHORT_NAMES, VECTOR_LAWS, WITH_COVARIANCE
from whyloss.derive.model.reading.outline import Outline
from whyloss.derive.model.syntax.conventions import is_covariance, is_identity
from whyloss.derive.model.syntax.statements import subscripted
from whyloss.derive.symbolic.domains import POSITIVE
from whyloss.derive.symbolic.expressions import FUNCTIONS, Reader, names_in, real_symbol

BUILT_IN_CODE = COMBINATORS | VECTOR_LAWS


@dataclass(frozen=True)
class _Argument:
    keyword: str | None  # None for one that is given by position
    tree: ast.expr


@dataclass(frozen=True)
class _Spread:
    """An argument, given by position, in whose place some textbooks write a standard deviation and some a variance."""

    call: str
    typed: str
    deviation: str  # the keyword for each reading
    variance: str
    is_square: bool
    is_variance: bool  # a square, or a covariance
    is_reciprocal: bool


class LawReader:
    """Reads `Name(arguments)` into a Law. `of_vectors` collects those that were given a covariance."""

    def __init__(self, reader: Reader, catalogue: Mapping[str, Distribution], outline: Outline) -> None:
        self.reader, self.catalogue, self.outline, self.stated = reader, catalogue, outline, outline.stated
        self.of_vectors: list[Law] = []
        self._spreads: list[_Spread] = []

    def law(self, node: ast.expr, variable: str = "") -> Law:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            raise WhylossError(
                f"Expected a distribution, such as Normal(0, sigma); got {quoted(ast.unparse(node))}. "
                "A formula goes inside one, as in y ~ Normal(a + b*x, sigma), and `whyloss list` shows them all."
            )
        typed = node.func.id
        if typed.lower() in self.catalogue:
            return self._applied(self.catalogue[typed.lower()], node, variable)
        for name in BUILT_IN_CODE:
            if typed.lower() in (name.lower(), *SHORT_NAMES.get(name, ())):
                return self._built(name, node, variable)
        further = (*built_in_vectors(), *built_in_losses())
        for other in further:
            if typed.lower() in map(str.lower, (other.name, *other.aliases)):
                return self._applied(other, node, variable)
        entries = [*self.catalogue.values(), *further]
        known = [*dict.fromkeys(entry.name for entry in entries), *BUILT_IN_CODE]
        head = typed.split("_")[0]  # t_nu has its degrees of freedom below
        meant = [name for name in known if re.sub("[a-z]", "", name) == typed]  # IG is two distributions' initials
        if entry := self.catalogue.get(head.lower()):
            meant = [f"{entry.name}({', '.join(entry.parameters)})"]
        hint = f" Did you mean {' or '.join(meant)}?" if meant else did_you_mean(typed, known)
        raise WhylossError(
            f"Unknown distribution {quoted(typed)}.{hint} "
            "`whyloss list` shows them all, and --distributions adds your own."
        )

    def refuse_mixed_spreads(self) -> None:
        """Beside N(0, tau^2), N(m, s) may mean either. So may N(m, 1/beta) beside N(0, I/alpha)."""
        for one, other in product(self._spreads, repeat=2):
            alike = one.is_square or (one.is_reciprocal and other.is_reciprocal)
            if one.is_variance and not other.is_variance and alike:
                raise WhylossError(
                    f"{quoted(one.call)} gives a variance, so {other.typed} in {quoted(other.call)} is ambiguous. "
                    f"Write {other.variance}={other.typed} if it is one too, or {other.deviation}={other.typed} if it "
                    "is a standard deviation."
                )

    def _built(self, name: str, node: ast.Call, variable: str) -> Law:
        build: Callable[..., Law]
        build, parameters, required, _ = BUILT_IN_CODE[name]
        if build is Mixture:
            named = _match(name, parameters, required, {}, node) if node.keywords or len(node.args) < required else {}
            return self._mixture(name, [named[key].tree for key in parameters] if named else node.args)
        given = _match(name, parameters, required, {}, node)
        if build is JointNormal:
            return self._joint_normal(name, given["m"].tree, given["S"].tree, variable)
        if build is InverseWishart:
            return self._inverse_wishart(name, given["nu"].tree, given["S"].tree)
        values = {
            key: self._part(name, argument.tree, build is Soft)
            if key[0] == "D"
            else self.reader.number_valued(argument.tree)
            for key, argument in given.items()
        }
        shown = tuple((key if key in ("lower", "upper") else None, values[key]) for key in parameters if key in values)
        leading = [values[key] for key in parameters[:required]]
        return build(name, shown, *leading, **{key: values[key] for key in parameters[required:] if key in values})

    def _mixture(self, name: str, arguments: list[ast.expr]) -> Law:
        """Shares and distributions may alternate. The last share may be left out, or be what makes the sum 1."""
        is_law = [self._is_law(argument) for argument in arguments]
        parts = [self._part(name, one, False) for one, law in zip(arguments, is_law, strict=True) if law]
        shares = [self.reader.number_valued(one) for one, law in zip(arguments, is_law, strict=True) if not law]
        if len(shares) == len(parts) and sp.Add(*shares) == 1:
            shares.pop()
        if not 1 <= len(shares) == len(parts) - 1:
            raise WhylossError(
                f"{name} takes a share for each distribution but the last, which gets the rest: {name}(q, D1, D2), or "
                f"{name}(q1, q2, D1, D2, D3). For any number of one kind, use z ~ Categorical(p) with latent=z."
            )
        shown = tuple((None, argument) for argument in (*shares, *parts))
        return Mixture(name, shown, (*shares, 1 - sp.Add(*shares)), tuple(parts))

    def _is_law(self, node: ast.expr) -> bool:
        """Whether it calls something that is no function of numbers."""
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            return False
        return node.func.id not in (*FUNCTIONS, *self.outline.calls, "sigma")

    def _joint_normal(self, name: str, mean: ast.expr, spread: ast.expr, variable: str) -> Law:
        if self._identities(spread):
            element = next(element for element, joint in WITH_COVARIANCE.items() if joint == name)
            return self._applied(by_name()[element.lower()], ast.Call(ast.Name(name), [mean, spread], []), variable)
        center, whole = self.reader.number_valued(mean), self.reader.number_valued(spread)
        scale, matrix = self._matrix(whole, name)
        if center.has(matrix):
            raise WhylossError(f"{matrix} is the covariance of {name}, so it cannot be in its mean too. Rename one.")
        outline = self.outline
        moving = {*self.stated.estimate, *(line.name for line in outline.random)}
        is_plain = (center.is_Rational or type(center) is sp.Symbol) and scale == 1 and type(matrix) is sp.Symbol
        is_known = not moving & {symbol.name for symbol in (matrix, *center.free_symbols)}
        on_weights = variable in (weights for weights, _ in outline.sides.values()) and variable not in outline.latent
        build = MultivariateNormal if is_plain and is_known and on_weights else JointNormal
        return build(name, ((None, center), (None, whole)), center, scale, matrix)

    def _inverse_wishart(self, name: str, degrees: ast.expr, spread: ast.expr) -> Law:
        nu, whole = self.reader.number_valued(degrees), self.reader.number_valued(spread)
        identities = self._identities(spread)
        if identities or not whole.free_symbols:
            scale = self._without(identities, spread)
            return InverseWishart(name, ((None, nu), ("identity", scale)), nu, scale, None)
        return InverseWishart(name, ((None, nu), (None, whole)), nu, *self._matrix(whole, name))

    def _matrix(self, product: sp.Expr, law: str) -> tuple[sp.Expr, sp.Symbol]:
        """In a product, the matrix is the name that starts with a capital."""
        return split_matrix(product, [symbol for symbol in product.free_symbols if symbol.name[0].isupper()], law)

    def _part(self, whole: str, node: ast.expr, may_have_classes: bool) -> Law:
        earlier = len(self.of_vectors)
        law = self.law(node)
        if not (law.of_one_number or (may_have_classes and law.has_classes)) or len(self.of_vectors) > earlier:
            raise WhylossError(f"{whole} takes a distribution of one number, and {law.name} is vector-valued.")
        if not law.is_likelihood or law.ends:
            raise WhylossError(f"{whole} takes a distribution, and {law.name} gives none. Put {law.name} outermost.")
        if not law.normalized:
            raise WhylossError(
                f"{whole} needs the factor that {law.name} leaves out (normalized = false). "
                "Use a distribution whose density is complete."
            )
        return law

    def _applied(self, entry: Distribution, node: ast.Call, variable: str) -> Law:
        names = [parameter.name for parameter in entry.definition.parameters]
        alternatives = entry.definition.alternatives
        synonyms = {keyword: parameter.name for keyword, (parameter, _) in alternatives.items()}
        given = _match(entry.name, names, len(names), synonyms, node)
        last = given[names[-1]]
        if entry.name in WITH_COVARIANCE and last.keyword is None and self._covariances(last.tree, variable):
            return self._built(WITH_COVARIANCE[entry.name], node, variable)
        shown: list[tuple[str | None, sp.Expr]] = []
        of_vector = False
        for name in names:
            keyword, tree = _usual_keyword(entry, given[name].keyword), given[name].tree
            variance, by_position = _variance_keyword(entry, name), given[name].keyword is None
            identities = self._identities(tree) if variance and (keyword or by_position) else []
            value = self._without(identities, tree)
            of_vector = of_vector or bool(identities)
            if variance and by_position:
                is_square = self._is_square(tree, value)
                keyword = variance if is_square or identities else None
                is_reciprocal = bool(sp.denom(value).free_symbols)
                if is_square or value != 1:
                    typed = _as_typed(node), _as_typed(tree)
                    self._spreads.append(_Spread(*typed, name, variance, is_square, bool(keyword), is_reciprocal))
            shown.append((keyword, value))
        law = (AppliedToVectors if entry.is_vector else Applied)(
            entry.name, tuple(shown), entry, _parameter_values(entry, shown)
        )
        if of_vector:
            self.of_vectors.append(law)
        return law

    def _covariances(self, tree: ast.expr, variable: str) -> list[str]:
        """A stated role makes it a number in a regression on one vector of weights, such as w @ x."""
        weights = self.outline.weights
        of_one_number = variable not in weights and any(name[0].islower() for name in weights)
        numbers = self.stated.names if of_one_number else self.stated.per_row
        return self._named(tree, is_covariance, numbers)

    def _identities(self, tree: ast.expr) -> list[str]:
        return self._named(tree, is_identity, self.stated.names)

    def _named(self, tree: ast.expr, test: Callable[[str], bool], numbers: Collection[str]) -> list[str]:
        factors = [subscripted(factor.id).name for factor in _factors(tree) if isinstance(factor, ast.Name)]
        return [name for name in factors if test(name) and name not in numbers and self.stated.conventions]

    def _without(self, identities: list[str], tree: ast.expr) -> sp.Expr:
        value = self.reader.number_valued(tree)
        return reduce(lambda rest, name: rest / self.reader.lookup(name), identities, value)

    def _is_square(self, tree: ast.expr, value: sp.Expr) -> bool:
        """SymPy has multiplied 10^2 out, and the syntax does not see into named parts, so both are asked."""
        if any(factor.is_Pow and factor.exp == 2 and factor.base.is_Symbol for factor in sp.Mul.make_args(value)):
            return True
        powers = [one for one in _factors(tree) if isinstance(one, ast.BinOp) and isinstance(one.op, ast.Pow)]
        exponents = [self.reader.number_valued(power.right) for power in powers if not names_in(power.right)]
        return self.stated.conventions and 2 in exponents


def _factors(tree: ast.expr) -> list[ast.expr]:
    """The factors of a product, without its divisors."""
    match tree:
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _factors(left) + _factors(right)
        case ast.BinOp(left=left, op=ast.Div()):
            return _factors(left)
    return [tree]


def _as_typed(tree: ast.expr) -> str:
    return ast.unparse(tree).replace(" ** ", "^")


def _parameter_values(entry: Distribution, shown: Sequence[tuple[str | None, sp.Expr]]) -> tuple[sp.Expr, ...]:
    """Each parameter from what was typed for it. An alternative may use the parameters that were given as they are."""
    definition = entry.definition
    names = (real_symbol(keyword or own.name) for own, (keyword, _) in zip(definition.parameters, shown, strict=True))
    typed = {name: value for name, (_, value) in zip(names, shown, strict=True)}
    values = []
    for keyword, value in shown:
        formula = definition.alternatives[keyword][1] if keyword else None
        if formula is not None and (missing := formula.free_symbols - set(typed)):
            raise WhylossError(f"{keyword}= of {entry.name} goes with {min(map(str, missing))}=. Give that too.")
        values.append(value if formula is None else formula.xreplace(typed))
        if values[-1].has(sp.I, sp.zoo):
            raise WhylossError(f"{keyword} of {entry.name} must be {POSITIVE}, and {value} never is.")
    return tuple(values)


def _variance_keyword(entry: Distribution, parameter: str) -> str | None:
    """The keyword that gives the square of a parameter, if the distribution has one."""
    for keyword, (target, formula) in entry.definition.alternatives.items():
        if target.name == parameter and formula == sp.sqrt(real_symbol(keyword)):
            return keyword
    return None


def _usual_keyword(entry: Distribution, typed: str | None) -> str | None:
    """The first alternative that means what `typed` does. None where that is the parameter itself."""
    meanings = {
        keyword: (target, formula.xreplace({real_symbol(keyword): target}))
        for keyword, (target, formula) in entry.definition.alternatives.items()
    }
    if typed not in meanings or meanings[typed][0] == meanings[typed][1]:
        return None
    return next(keyword for keyword, meaning in meanings.items() if meaning == meanings[typed])


def _match(
    name: str, parameters: Sequence[str], required: int, synonyms: Mapping[str, str], node: ast.Call
) -> dict[str, _Argument]:
    """The argument that each parameter was given."""
    usage = f"Write {name}({', '.join(parameters)})."
    count = len(node.args) + len(node.keywords)
    given = {key: _Argument(None, value) for key, value in zip(parameters, node.args, strict=False)}
    for item in node.keywords:
        key = synonyms.get(item.arg or "", item.arg or "")
        if key not in parameters:
            raise WhylossError(
                f"{name} has no argument {quoted(key)}.{did_you_mean(key, [*parameters, *synonyms])} {usage}"
            )
        if key in given:
            raise WhylossError(f"{name} got {key} twice. {usage}")
        given[key] = _Argument(item.arg, item.value)
    if count > len(parameters):
        raise WhylossError(f"{name} takes {len(parameters)} argument(s), and got {count}. {usage}")
    if missing := [key for key in parameters[:required] if key not in given]:
        raise WhylossError(f"{name} takes {len(parameters)} argument(s), and lacks {', '.join(missing)}. {usage}")
    return given
