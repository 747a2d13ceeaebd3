import pytest

from whyloss import Distribution, Model
from whyloss.derive.analysis.convexity import convexity


def verdict(statement, loss=None):
    own = (
        []
        if loss is None
        else Distribution(
            "Own", f"exp(-({loss}))", "real", {"m": "real"}, let={"r": "y - m"}, normalized=False, missing_factor=[]
        )
    )
    derivation = Model(statement, distributions=own).derivation
    return convexity(derivation.data, derivation.assumptions)


@pytest.mark.parametrize(
    "law",
    [
        "Huber(w @ x, s, delta)",
        "AsymmetricLaplace(w @ x, b, tau)",
        "Bernoulli(1 - exp(-exp(w @ x)))",
        "Censored(Normal(w @ x, s), lower=0)",
        "OrderedLogistic(w @ x, c)",
        "Categorical(softmax(W @ x))",
        "QuasiTweedie(exp(w @ x), phi, p)",
        "Geometric(1/(1 + exp(w @ x)))",
        "Gamma(k, k*(w @ x))",
    ],
)
def test_convex(law):
    assert verdict(f"y ~ {law}") == "convex"


@pytest.mark.parametrize(
    "law", ["StudentT(383, w @ x, 1)", "Normal(w @ x, exp(v @ z))", "InverseGaussian(exp(w @ x), lam)"]
)
def test_not_convex(law):
    assert verdict(f"y ~ {law}") == "not convex"


@pytest.mark.parametrize(
    "loss",
    [
        "r^2 - abs(r)",  # curves up on both sides of a kink that points up
        "where(abs(r) < 1, r^2, abs(r))",  # the slope falls at the joins
        "where(r < 0, r^2, r^2 + 1)",  # a jump
        "r^2 + 1/r^2",  # a pole
        "min(abs(r), 1 + abs(r)/2)",
    ],
)
def test_curvature_alone_proves_nothing(loss):
    assert verdict("y ~ Own(w @ x)", loss) != "convex"
