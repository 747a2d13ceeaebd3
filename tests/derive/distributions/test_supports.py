import numpy as np
import pytest
from scipy import stats

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.symbolic.precise import Point


def ends(support, **values):
    entry = Distribution("D", "1", support, {"a": "real", "s": "positive"}, let={"z": "y/s"})
    found, names = entry.definition.support, {symbol: values[symbol.name] for symbol in entry.definition.parameters}
    return [float(Point(names)(end)) for end in (found.lower, found.upper)]


@pytest.mark.parametrize(
    ("support", "a", "expected"),
    [
        ("1 + a*z > 0", 4, [-0.5, np.inf]),
        ("1 + a*z > 0", -4, [-np.inf, 0.5]),
        ("1 + a*z > 0", 0, [-np.inf, np.inf]),
        ("y >= 0 and 1 + a*z > 0", 4, [0, np.inf]),
        ("y >= 0 and 1 + a*z > 0", -4, [0, 0.5]),
        ("a < y <= a + s", 1, [1, 3]),
        ("exp(y) > s", 1, [np.log(2), np.inf]),
    ],
)
def test_a_condition_gives_the_interval_in_which_it_holds(support, a, expected):
    assert ends(support, a=a, s=2) == pytest.approx(expected)


@pytest.mark.parametrize(("support", "remedy"), [("y^2 > s", "as an interval"), ("y < 0 or y > 1", "joined by `and`")])
def test_a_condition_that_is_no_interval_is_refused(support, remedy):
    with pytest.raises(WhylossError, match=remedy):
        ends(support, a=1, s=2)


def test_the_negative_binomial_takes_scipys_parameters():
    nll = Model("y ~ NegativeBinomial(n=a, p=b)").compile().nll([0, 2, 9], 2.5, 0.4)
    np.testing.assert_allclose(nll, -stats.nbinom.logpmf([0, 2, 9], 2.5, 0.4), rtol=1e-12)


def test_a_singularity_that_is_linear_in_no_input_is_swept():
    """The naive form divides by p/(1 - p) - 1, and loses its digits beside p = 1/2."""
    naive = Distribution("D", "(r^(y + 1) - r^y)/(r^2 - 1)", "{0, 1}", {"p": "(0, 1)"}, let={"r": "p/(1 - p)"})
    model = Model("y ~ D(p)", distributions=[naive])
    tried = [probe.values for probes in model.modules.survey.probes.values() for probe in probes.values()]
    assert any(0 < abs(value - 0.5) < 1e-6 for point in tried for name, value in point.items() if name.name == "p")
