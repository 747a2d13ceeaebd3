"""A search may stray beyond the range in which its module was verified. Its answer may not."""

from copy import copy
from functools import partial

import numpy as np

from whyloss.derive.errors import WhylossError
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.objective.structure import Structure


def guarded(chain: Chain, structure: Structure) -> Chain:
    """The chain on the module as it is written, which refuses what is outside its range."""
    twin = copy(chain)
    twin.module = twin.kernels = structure.modules.compiled()
    return twin


@np.errstate(all="ignore")
def confirm_range(problem: Problem, theta: np.ndarray) -> None:
    chain = guarded(problem.chain, problem.structure)
    if chain.module is problem.structure.module:
        return
    try:
        problem.data.total(partial(chain.total_nll, theta))
        problem.penalty(theta, 0, chain.module)
    except ValueError as error:
        raise WhylossError(
            f"The estimate lies where this model's module is not verified: {error} "
            "Rescale the data, or write the density in a form whose terms do not cancel."
        ) from None
