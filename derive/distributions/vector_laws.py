"""The laws of vectors and matrices that no formula in a file could define, by name."""

from whyloss.derive.distributions.element_laws import Categorical, Ordered, OrderedLogistic, Soft
from whyloss.derive.distributions.laws import Law
from whyloss.derive.distributions.matrix_laws import (
    DETERMINANT,
    DIMENSION,
    DISTANCE,
    InverseWishart,
    JointNormal,
    MultivariateNormal,
)

__all__ = [
    "DETERMINANT",
    "DIMENSION",
    "DISTANCE",
    "SHORT_NAMES",
    "VECTOR_LAWS",
    "WITH_COVARIANCE",
    "MultivariateNormal",
]

# name: (class, its arguments in call order, how many are required, description)
VECTOR_LAWS: dict[str, tuple[type[Law], tuple[str, ...], int, str]] = {
    name: (law, arguments, len(arguments), str(law.__doc__))
    for name, law, arguments in (
        ("Categorical", Categorical, ("p",)),
        ("OrderedLogistic", OrderedLogistic, ("eta", "c")),
        ("Ordered", Ordered, ("D", "c")),
        ("Soft", Soft, ("D",)),
        ("MultivariateNormal", JointNormal, ("m", "S")),
        ("InverseWishart", InverseWishart, ("nu", "S")),
    )
}
SHORT_NAMES = {
    "Categorical": ("cat",),
    "MultivariateNormal": ("mvn", "mvnormal"),
    "InverseWishart": ("iw", "invwishart"),
}
WITH_COVARIANCE = {"Normal": "MultivariateNormal"}  # what a catalogue entry becomes when it is given a covariance
