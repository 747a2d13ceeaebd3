from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from whyloss import Distribution, Model, WhylossError

PARETO = {"support": "[1, inf)", "parameters": {"alpha": "positive"}}
Y, ALPHA = sp.symbols("y alpha")
VALUES, ETA = np.array([1.0, 1.5, 40.0]), np.array([-1.0, 0.3, 2.0])


@pytest.mark.parametrize(
    "formulas",
    [
        {"density": "alpha / y**(alpha + 1)"},
        {"density": ALPHA / Y ** (ALPHA + 1.0)},
        {"cdf": "1 - y^(-alpha)"},
        {"survival": "y^(-alpha)"},
        {"hazard": "alpha/y"},
        {"density": "alpha / x**(alpha + 1)", "hazard": "alpha/x", "cdf": "1 - 1/x^alpha", "variable": "x"},
    ],
)
def test_any_one_formula_gives_the_density_and_the_tail(formulas):
    own = Distribution("Pareto", **PARETO, **formulas)
    module = Model("y ~ RightCensored(Pareto(exp(w @ x)), event)", distributions=[own]).compile()
    truth = stats.pareto(np.exp(ETA))
    np.testing.assert_allclose(module.nll(VALUES, ETA, 1), -truth.logpdf(VALUES), rtol=1e-13)
    np.testing.assert_allclose(module.nll(VALUES, ETA, 0), -truth.logsf(VALUES), rtol=1e-13)


def test_a_discrete_cdf_gives_the_masses():
    own = Distribution("Trials", cdf="1 - (1 - p)^y", support="1..inf", parameters={"p": "(0, 1)"})
    module = Model("y ~ Trials(p)", distributions=[own]).compile()
    np.testing.assert_allclose(module.nll([1, 2, 9], 0.3), -stats.geom(0.3).logpmf([1, 2, 9]), rtol=1e-13)


def test_a_users_distribution_is_a_prior_too():
    own = Distribution("Spike", "exp(-abs(y)/b)/(2*b)", "real", {"b": "positive"})
    assert (
        Model("y ~ N(w @ x, sigma)", "w ~ Spike(b_w)", distributions=[own]).objective == Model.load("lasso").objective
    )


ENTRY = '[Pareto]\nsupport = "[1, inf)"\nparameters = { alpha = "positive" }\n'
DENSITY = 'density = "alpha / y^(alpha + 1)"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRY + 'density = "2*alpha / y^(alpha + 1)"', r"own\.toml, \[Pareto\]: the density integrates to 2 over"),
        (ENTRY + 'density = "1 / y^(alpha + 1)"', "integrates to 0.36"),
        (ENTRY + 'density = "1/y"', "not to 1"),
        (ENTRY + 'density = "(3 - y)*exp(1 - y)"', "is negative"),
        (ENTRY + 'density = "sqrt(2 - y)"', "no real value"),
        (ENTRY + 'cdf = "y^(-alpha)"', "is negative"),
        (ENTRY + DENSITY + 'cdf = "1 - y^(-2*alpha)"', "cdf gives .* but the density implies"),
        (ENTRY + DENSITY + 'hazard = "alpha"', "hazard gives"),
        (ENTRY + DENSITY + 'mean = "alpha"', "mean gives"),
        (ENTRY + 'density = "alpah / y^(alpha + 1)"', r"\[Pareto\]: alpah .* Did you mean alpha"),
        (ENTRY + 'density = "alpha / x^(alpha + 1)"', 'set variable = "x"'),
        (ENTRY + 'densty = "1"', "Did you mean density"),
        (ENTRY + "density = [1]", "density must be a formula"),
        (ENTRY, "give one of density"),
        (ENTRY.replace("[1, inf)", "1 to inf") + DENSITY, "is not a domain"),
        (ENTRY.replace("[1, inf)", "1..inf") + DENSITY, "sums to"),
        (ENTRY + "density = alpha", "own.toml is not valid TOML.*line 4"),
        (DENSITY, "stands outside any entry"),
        ("", "defines no distribution"),
    ],
)
def test_a_faulty_definition_names_the_file_the_entry_and_the_cause(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(WhylossError, match=message):
        Model("y ~ Pareto(exp(w @ x))", distributions=[tmp_path / "own.toml"])


def test_an_entry_is_checked_when_first_used_and_only_once(tmp_path, monkeypatch):
    (tmp_path / "own.toml").write_text(ENTRY + DENSITY + '[Unused]\ndensity = "2"\nsupport = "[0, 1]"')
    checked = []
    monkeypatch.setattr(
        "whyloss.derive.distributions.distribution.check_definition", lambda *arguments: checked.append(arguments)
    )
    for link in ("exp", "softplus"):
        Model(f"y ~ pareto({link}(w @ x))", distributions=[tmp_path / "own.toml"])
    assert len(checked) == 1


def test_a_missing_factor_forbids_only_what_needs_it():
    own = Distribution("Quartic", "exp(-((y - m)/s)^4)", "real", {"m": "real", "s": "positive"}, normalized=False)
    assert Model("y ~ Quartic(w @ x, s)", distributions=[own]).verify().ok
    with pytest.raises(WhylossError, match="s cannot be estimated"):
        Model("y ~ Quartic(w @ x, s)", estimate=["s"], distributions=[own])
    with pytest.raises(WhylossError, match="needs the factor"):
        Model("y ~ Truncated(Quartic(w @ x, s), lower=0)", distributions=[own])


def test_censoring_asks_for_the_cdf_of_a_density_that_is_itself_a_sum():
    own = Distribution("Own", "exp(-a)*sum(a^k*y^k*exp(-y)/factorial(k)^2, k, 0, inf)", "positive", {"a": "positive"})
    with pytest.raises(WhylossError, match=r"\[Own\]: censoring and truncating need a CDF"):
        Model("y ~ Censored(Own(exp(w @ x)), upper=1)", distributions=[replace(own, built_in=True)])
