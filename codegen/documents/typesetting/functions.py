"""The special functions: the letters that they go by, and the words that introduce them."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic import named_functions as named


@dataclass(frozen=True)
class Function:
    """`symbols` knows it by `key`. It takes the first of `letters` that is free, and failing that its key."""

    key: str
    letters: str
    meaning: str = ""  # with {} for its name and any subscript; without one, its formula introduces it
    subscripted: bool = False  # whether its first argument is a subscript, as in I₀(κ)


_NORMAL_CDF = Function("Phi", "Phi F", "{} is the standard normal distribution function")
_STUDENT = "of the standard Student-t with {} degrees of freedom"
FUNCTIONS: dict[type, Function] = {
    fn.sigmoid: Function("sigmoid", "sigma"),
    fn.softplus: Function("softplus", ""),
    fn.softmax: Function("softmax", "", "{} takes the exponential of each score and divides it by the sum of them all"),
    fn.Phi: _NORMAL_CDF,
    named.NormalCDF: _NORMAL_CDF,
    named.NormalDensity: Function("normal_pdf", "varphi", "{} is the standard normal density"),
    named.StudentCDF: Function("student_cdf", "T F", f"{{}} is the distribution function {_STUDENT}", True),
    named.StudentDensity: Function("student_pdf", "t tau", f"{{}} is the density {_STUDENT}", True),
    sp.gamma: Function("gamma", "Gamma", "{} is the gamma function"),
    sp.polygamma: Function("digamma", "psi Psi", "{} is the digamma function, and a prime marks its derivative"),
    sp.beta: Function("beta", "B", "{} is the beta function"),
    sp.besseli: Function("besseli", "I", "{} is the modified Bessel function of the first kind and of order {}", True),
    sp.besselk: Function("besselk", "K", "{} is the modified Bessel function of the second kind and of order {}", True),
    fn.zeta: Function("zeta", "zeta", "{} is the zeta function: Riemann's, or with a second argument Hurwitz's"),
    fn.betainc: Function("betainc", "I", "{} is the regularised incomplete beta function"),
    named.LowerGamma: Function("lowergamma", "gamma Upsilon G", "{} is the lower incomplete gamma function"),
    sp.erf: Function("erf", "", "{} is the error function"),
    sp.erfc: Function("erfc", "", "{} is 1 minus the error function"),
    sp.sign: Function("sign", "", "{} is 1 for a positive number and −1 for a negative one"),
    named.Indicator: Function("indicator", "", "{} is 1 where its condition holds and 0 elsewhere"),
}
