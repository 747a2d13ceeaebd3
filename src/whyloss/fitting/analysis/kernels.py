"""When to swap the numpy kernel for the numba one, which is faster but takes seconds to compile."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from whyloss.fitting.analysis.structure import structure_of
from whyloss.fitting.data.rows import Data, Rows
from whyloss.fitting.derived_model import DerivedModel

WORTH_COMPILING = 120_000_000  # evaluations of a row's loss, over which the saving adds up to the time to compile
_PASSES = 4  # over all the rows, in a typical fit
_PATH_PASSES = 80  # in one fold of cross-validation


def row_kernels(model: DerivedModel, data: Data, paths: int) -> ModuleType:
    """The module whose `row_loss` a fit should call.

    The two kernels round differently, so only this fit's own size decides: the same call then gives the same digits.
    """
    structure = structure_of(model)
    loss = structure.traits
    suitable = (
        isinstance(data, Rows) and loss.elementwise and not (loss.dispersions or loss.moving_corners or loss.indexed)
    )
    if suitable and data.count * (_PASSES + _PATH_PASSES * paths) >= WORTH_COMPILING and _numba_imports():
        return model.modules.draft("numba")
    return structure.module


def _numba_imports() -> bool:
    try:
        import_module("numba")
    except Exception:  # an installation that does not suit this numpy or LLVM can raise anything
        return False
    return True
