"""When to swap the numpy kernel for the numba one, which is faster but takes seconds to compile."""

from __future__ import annotations

from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from .rows import Data, Rows
from .structure import structure_of

if TYPE_CHECKING:
    from ..model import Model

WORTH_COMPILING = 120_000_000  # evaluations of a row's loss, over which the saving adds up to the time to compile
_PASSES = 4  # over all the rows, in a typical fit
_PATH_PASSES = 80  # in one fold of cross-validation


def row_kernels(model: Model, data: Data, paths: int) -> ModuleType:
    """The module whose `row_loss` a fit should call.

    The work of all fits of one model counts, so that many fits of moderate size end up compiled too, and the time spent
    on compiling never exceeds what it would have saved so far.
    """
    structure = structure_of(model)
    if isinstance(data, Rows) and structure.elementwise and not (structure.factors or structure.cornered):
        structure.rows_evaluated += data.count * (_PASSES + _PATH_PASSES * paths)
        if structure.rows_evaluated >= WORTH_COMPILING and find_spec("numba"):
            return model.compile("numba")
    return structure.module
