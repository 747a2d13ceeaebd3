"""How torch and JAX spell the kernels and the routines that are written for numpy."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import ClassVar, Self

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.targets.checks import IsFinite
from whyloss.codegen.targets.library import PRIMITIVE_FILES, RUNTIME, Library, Routine, names_used
from whyloss.codegen.targets.networks.kernel_forms import with_whole_sigmoids
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer
from whyloss.codegen.targets.respelling import renamed, respelled
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.symbolic.functions import Literal

_CLAMPS = {"np.maximum": "min", "np.minimum": "max"}


class Dialect(Printer):
    """A printer for one library. `like` names an array at hand, whose dtype and device a plain number may need."""

    target: ClassVar[str]
    title: ClassVar[str]
    array: ClassVar[str]  # the type of its arrays
    packages: ClassVar[Mapping[str, str]]
    smooth_functions: ClassVar[set[type]]  # those through which its own autodiff is as accurate as a derived formula
    is_eager: ClassVar[bool]  # whether Python may look at the values, and choose what to compute

    def __init__(self, plan: Plan, like: str) -> None:
        super().__init__(plan.names, plan.assumptions.per_row)
        self.like = like
        self.counts = {symbol for symbol, domain in plan.assumptions.domains.items() if domain.integer}

    def over(self, index: sp.Symbol) -> Self:
        printer = super().over(index)
        printer.like = self.spell(index)
        return printer

    @classmethod
    def name(cls, numpy_name: str) -> str:
        package, dot, member = numpy_name.partition(".")
        return "_scaled_bessel" if numpy_name == "special.ive" else cls.packages.get(package, package) + dot + member

    @classmethod
    def called(cls, function: str, arguments: Sequence[str], like: str) -> str:
        """The call of a function that is given by its name in numpy."""
        return f"{cls.name(function)}({', '.join(arguments)})"

    def prepared(self, kernel: Branch | Kernel) -> Branch | Kernel:
        """The form of a kernel that suits this library."""
        return kernel

    def number(self, value: float) -> str:
        return "-" + self.name(super().number(-value)) if value < 0 else self.name(super().number(value))

    def call(self, function: str, *arguments: str) -> str:
        if function.startswith(p.BesselJet.routine) and arguments[0] not in ("0.0", "1.0"):
            raise WhylossError(
                f"{self.target} has besseli only of the orders 0 and 1, and this model needs another. "
                "Use the numpy or the numba target."
            )
        return self.called(function, arguments, self.like)

    def parameter(self, symbol: sp.Symbol) -> str:
        return f"{self.spell(symbol)}: {self.array}"

    def _text(self, expr: sp.Expr) -> tuple[str, int]:
        if isinstance(expr, p.Less) and isinstance(expr.args[0], sp.Abs) and expr.args[1] == sp.oo:
            return super()._text(IsFinite(expr.args[0].args[0]))
        return super()._text(expr)

    def definitions(
        self, name: str, kernel: Branch | Kernel, inputs: Sequence[sp.Symbol], doc: str, staged: bool
    ) -> list[str]:
        """The source of a kernel, and then of its cases."""
        sources = self.functions(name, self.prepared(kernel), inputs, doc, staged)
        return [renamed(Routine(name, source), {"Values": self.array}).source for source in reversed(sources)]

    @classmethod
    @cache
    def library(cls, brief: bool) -> Library:
        """All the routines that a module may copy. Where names are shared, the library's own routine is kept."""
        folder = RUNTIME / "networks"
        own = Library.of([folder / f"{cls.target}_autodiff.py"]) | Library.of([folder / f"{cls.target}_arrays.py"])
        primitives = Library.of(RUNTIME / name for name in PRIMITIVE_FILES)
        whole = own | cls._translated(Library.of([folder / "shared.py", folder / "vectors.py"]) | primitives)
        if not brief:
            return whole
        whole = Library.of([folder / f"{cls.target}_brief.py"]) | whole
        plain = {"Numbers": f"{cls.array} | float"}  # which saves defining that name
        routines = (renamed(one, plain) if "Numbers" in names_used(one.source) else one for one in whole.routines)
        return Library(tuple(routines), whole.imports)

    @classmethod
    def _translated(cls, library: Library) -> Library:
        """Tables stay in numpy, and join the arrays where they are used."""
        tables = frozenset(one.name for one in library.routines if not one.is_function and "np." in one.source)
        routines = (one if one.name in tables else _respelled(cls, one, tables) for one in library.routines)
        return Library(tuple(routines), library.imports)


def _respelled(dialect: type[Dialect], routine: Routine, tables: frozenset[str]) -> Routine:
    parameters = (node for node in ast.walk(ast.parse(routine.source)) if isinstance(node, ast.arg))
    like = next((one.arg for one in parameters if getattr(one.annotation, "id", None) == "Values"), "")

    def is_numpy(node: ast.expr) -> bool:
        return isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in dialect.packages

    def spelling(node: ast.expr, part: Callable[[ast.expr], str]) -> str | None:
        if isinstance(node, ast.Name):
            return f"_cast({node.id}, {like})" if node.id in tables else {"Values": dialect.array}.get(node.id)
        if isinstance(node, ast.Call) and is_numpy(node.func) and not node.keywords:
            return dialect.called(ast.unparse(node.func), [part(argument) for argument in node.args], like)
        return dialect.name(ast.unparse(node)) if is_numpy(node) else None

    return respelled(routine, spelling)


class JaxDialect(Dialect):
    target, title, array = "jax", "JAX", "jax.Array"
    packages = {"np": "jnp", "special": "jax.scipy.special"}
    smooth_functions = {p.Exp, p.Log, p.Log1p, p.LogGamma, p.LogRising}
    is_eager = False


class TorchDialect(Dialect):
    target, title, array = "torch", "PyTorch", "Tensor"
    packages = {"np": "torch", "special": "torch.special"}
    smooth_functions = {p.Exp, p.Log, p.LogGamma}
    is_eager = True

    @classmethod
    def called(cls, function: str, arguments: Sequence[str], like: str) -> str:
        """PyTorch's functions take few plain numbers, and torch.where would round a pair of them to float32."""
        numbers = [argument for argument in arguments if _is_float(argument)]
        tensors = [argument for argument in arguments if not _is_float(argument)]
        if function in _CLAMPS and len(numbers) == 1:
            return f"torch.clamp({tensors[0]}, {_CLAMPS[function]}={numbers[0]})"
        if function != "np.where" or len(numbers) > 1:
            arguments = [f"_cast({one}, {like})" if _is_float(one) else one for one in arguments]
        return super().called(function, arguments, like)

    def prepared(self, kernel: Branch | Kernel) -> Branch | Kernel:
        return with_whole_sigmoids(kernel)

    def _text(self, expr: sp.Expr) -> tuple[str, int]:
        text, binding = super()._text(expr)
        return f"_cast({text}, {self.like})" if isinstance(expr, Literal) else text, binding

    def _function(self, expr: sp.Expr) -> str:
        if isinstance(expr, p.LogGamma) and (count := _less_one(expr.args[0])) in self.counts:
            return self.call("_log_factorial", self(count))
        whole = {p.Softplus: "_softplus", p.Sigmoid: "np.sigmoid"}.get(expr.func)
        return self.call(whole, self(expr.args[0])) if whole else super()._function(expr)


def _less_one(expr: sp.Expr) -> sp.Expr:
    return (expr.args[0] if type(expr) is p.Group else expr) - 1


def _is_float(code: str) -> bool:
    """Whether some code is a floating-point literal, torch.inf or torch.nan."""
    unsigned = code.removeprefix("-").removeprefix("torch.")
    try:
        float(unsigned)
    except ValueError:
        return False
    return not unsigned.isdigit() and (unsigned[0].isdigit() or "torch." in code)
