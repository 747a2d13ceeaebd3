"""What verification asks of a module: that a call gives an exact value, within an allowance."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyloss.codegen.verify.report import Comparison


class Call(NamedTuple):
    """A call of a documented function. `part` picks one of its several results."""

    function: str
    arguments: Sequence[Any]
    options: dict[str, Any]
    part: int | None = None


class Claim(NamedTuple):
    quantity: str
    compute: Callable[[], Any]
    exact: Any
    allowed: Any
    call: Call | None = None  # where `compute` is one plain call, which a test file can repeat


def compared_claims(region: str, point: str, claims: Iterable[Claim]) -> list[Comparison]:
    found = []
    for quantity, compute, exact, allowed, _ in claims:
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):  # valid input must give no warning
                got = compute()
            found.append(Comparison.of(quantity, region, point, got, exact, allowed))
        except Exception as error:  # on valid input, any error is a miss
            found.append(Comparison.failed(quantity, region, point, f"raised {error!r}"))
    return found


class Caller:
    """Makes claims about calls of a module's functions, each of which it calls only once."""

    def __init__(self, module: Any) -> None:
        self._module, self._results = module, dict[str, Any]()

    def __call__(self, quantity: str, call: Call, exact: Any, allowed: Any) -> Claim:
        return Claim(quantity, lambda: self._result(call), exact, allowed, call)

    def _result(self, call: Call) -> Any:
        if call.function not in self._results:
            self._results[call.function] = getattr(self._module, call.function)(*call.arguments, **call.options)
        result = self._results[call.function]
        return result if call.part is None else result[call.part]
