"""What a name conveys in a textbook: data, an intercept, a covariance, a function."""

import re

_GREEK = (
    "alpha|beta|gamma|delta|epsilon|varepsilon|zeta|eta|theta|vartheta|iota|kappa|lambda|lam|mu|nu|xi|pi|rho|sigma|"
    "tau|phi|varphi|chi|psi|omega|[α-ω]"
)
NOISE_NAMES = {"eps", "epsilon", "varepsilon", "xi", "e", "u", "noise", "err", "error", "ε", "ξ"}


def stem(name: str) -> str:
    """A name without its row index: x for x_i, and x_1 for x_i1 or x_1i."""
    if numbered := re.fullmatch(r"x_(?:i(\d+)|(\d+)i)", name):
        return f"x_{numbered[1] or numbered[2]}"
    return name.removesuffix("_i") or name


def has_row_index(name: str) -> bool:
    return stem(name) != name


def is_data(name: str) -> bool:
    return has_row_index(name) or bool(re.fullmatch(r"x(_?[1-9]\d*)?", name))


def is_intercept(name: str) -> bool:
    return name in ("b", "bias", "intercept") or name.endswith("0")


def is_greek(name: str) -> bool:
    """Greek letters are parameters, where nothing else tells."""
    return bool(re.fullmatch(rf"({_GREEK})([_\d]\w*)?", name.lower()))


def is_covariance(name: str) -> bool:
    return bool(re.fullmatch(r"(Sigma|Σ)(_[^\W_]+|0)?", name)) and not has_row_index(name)


def is_identity(name: str) -> bool:
    return bool(re.fullmatch(r"I(_[ndpk])?", name))


def is_unspecified_function(name: str) -> bool:
    return bool(re.fullmatch(r"[fgh](_\w+|\d+)?", name))
