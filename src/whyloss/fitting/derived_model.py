"""What fitting needs of a model. `Model` imports fitting, so fitting cannot import `Model`."""

from typing import Any, Protocol

from whyloss.codegen.modules import Modules
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.steps.derivation import Derivation


class DerivedModel(Protocol):
    assumptions: Assumptions
    statements: tuple[str, ...]
    estimate: tuple[str, ...]

    def __init__(self, *statements: str, **arguments: Any) -> None: ...

    @property
    def derivation(self) -> Derivation: ...

    @property
    def arguments(self) -> dict[str, Any]: ...

    @property
    def modules(self) -> Modules: ...
