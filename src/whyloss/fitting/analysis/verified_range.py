"""A search may stray beyond the range in which its module was verified. Its answer must be confirmed."""

from functools import partial

import numpy as np

from whyloss.codegen.kernels.ranges import LOSS
from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.problems import chain_of, penalty_of
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.rows import Block
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.problem import Problem

_SPREAD_ROWS = 24


@np.errstate(all="ignore")
def confirm_range(problem: Problem, parameters: Parameters, theta: np.ndarray) -> None:
    structure = parameters.structure
    guarded = structure.modules.compiled()  # the module as it is written, which refuses what is outside its range
    if guarded is structure.module:
        return
    try:
        penalty_of(parameters, problem.lambdas, problem.full_weight, guarded).at(theta, 0)
        try:
            problem.data.total(partial(chain_of(parameters, guarded).total_nll, theta))
        except ValueError:
            if (
                not structure.layout.is_plain
                or not structure.elementwise
                or not _is_accurate_on_its_rows(problem, structure, theta)
            ):
                raise
    except ValueError as error:
        raise WhylossError(
            f"The estimate lies where this model's module is not verified: {error} "
            "Rescale the data, or write the density in a form whose terms do not cancel."
        ) from None


def _is_accurate_on_its_rows(problem: Problem, structure: Structure, theta: np.ndarray) -> bool:
    """A range is drawn with room to spare, so rows beyond it are compared with the reference themselves."""
    (found,) = problem.data.total(partial(_block_rows, problem.chain, theta))
    inputs = structure.modules.survey.subjects[LOSS].inputs
    rows = [dict(zip(inputs, row[:-1], strict=True)) for row in _telling(np.array(found))]
    return structure.modules.survey.confirms(rows, structure.module)


def _block_rows(chain: Chain, theta: np.ndarray, block: Block) -> list[list[list[float]]]:
    """Each row holds the inputs of `nll`, and then its value. Blocks are joined as lists are added."""
    inputs = block.y, *chain.slots(theta, block), *chain.constants(block, chain.likelihood_constants)
    return [_telling(np.column_stack(np.broadcast_arrays(*inputs, chain.nll(theta, block))))]


def _telling(rows: np.ndarray) -> list[list[float]]:
    """Those at which a column is least or greatest, and some spread among the rest."""
    spread = np.linspace(0, len(rows) - 1, _SPREAD_ROWS).astype(int)
    return list(rows[np.unique([*rows.argmin(0), *rows.argmax(0), *spread])].tolist())
