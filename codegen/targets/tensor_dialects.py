"""How jax and torch spell the kernels and the primitives."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import ClassVar

import sympy as sp

from whyloss.codegen.stable.primitives import BesselJet
from whyloss.codegen.targets.dialects import Dialect, primitives
from whyloss.codegen.targets.library import RUNTIME, Library, Routine
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.symbolic.functions import Literal

_NUMBER = re.compile(r"-?(\d[\d.e+-]*|\w+\.inf|\w+\.nan)")
_CHOICES = ("np.where", "np.maximum", "np.minimum")


class TensorDialect(Dialect):
    """A plain number that a function is called on is first put on the device of the tensor named `like`."""

    suffix = "_tensor"
    spellings = {"_across": "_on_nodes", "_over_nodes": "_node_sum", "special.ive": "_ive"}
    target: ClassVar[str]
    library: ClassVar[str]
    special: ClassVar[str]

    def __init__(
        self, spell: Callable[[sp.Symbol], str], varying: Collection[sp.Symbol] = (), like: str = "like"
    ) -> None:
        super().__init__(spell, varying)
        self.like = like

    def name(self, numpy_name: str) -> str:
        module, dot, member = super().name(numpy_name).partition(".")
        return {"np": self.library, "special": self.special}.get(module, module) + dot + member

    def number(self, value: float) -> str:
        return self.name(super().number(value))

    def branch(self, condition: str, if_true: str, if_false: str, arguments: Sequence[str]) -> str:
        listed = ", ".join(arguments)
        return f"_chosen({condition}, {if_true}({listed}), {if_false}({listed}))"

    def call(self, function: str, *arguments: str) -> str:
        if function.startswith(BesselJet.routine) and arguments[0] not in ("0.0", "1.0"):
            raise WhylossError(
                f"{self.target} has besseli only of the orders 0 and 1, and this model needs another. "
                "Use the numpy or the numba target."
            )
        if function not in _CHOICES:
            arguments = tuple(f"_wide({one}, {self.like})" if _NUMBER.fullmatch(one) else one for one in arguments)
        return super().call(function, *arguments)

    def _text(self, expr: sp.Expr) -> tuple[str, int]:
        printed, binding = super()._text(expr)
        return f"_wide({printed}, {self.like})" if isinstance(expr, Literal) else printed, binding

    def routines(self) -> list[Routine]:
        """The shared runtime in this dialect. Tables stay in numpy, and join the tensors where they are used."""
        shared = (*Library.of([RUNTIME / "tensors.py"]).routines, *primitives().routines)
        tables = "|".join(one.name for one in shared if not one.is_function and "np." in one.source)

        def placed(routine: Routine) -> Routine:
            first = re.findall(r"def \w+\(\s*(\w+)", routine.source)[0]
            return replace(routine, source=re.sub(rf"\b({tables})\b", rf"_wide(\1, {first})", routine.source))

        return [self.translated(placed(routine)) for routine in shared if routine.is_function]


class JaxDialect(TensorDialect):
    target, library, special = "jax", "jnp", "jax.scipy.special"


class TorchDialect(TensorDialect):
    target, library, special = "torch", "torch", "torch.special"
    spellings = TensorDialect.spellings | {name: name.replace("np.", "_") for name in _CHOICES}
