import numpy as np
import pytest

from whyloss import Distribution, Model, WhylossError
from whyloss.codegen.loading import load_module

SEVERAL, MANY = "several weighted rows", "many rows"


def with_fault(model, right, wrong, target="numpy"):
    assert right in model.source(target)
    return model.modules.report(load_module(model.source(target).replace(right, wrong), target), target)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "right", "wrong", "quantity", "region"),
    [
        ("ridge", "slope = 2.0 * residual", "slope = residual", "gradient", "ordinary"),
        ("ridge", "slope = 2.0 * w", "slope = w", "gradient", "w in the upper tail"),
        ("ridge", "sigma**2 / sigma_w**2", "sigma / sigma_w", "objective", SEVERAL),
        ("ridge", "0.9189385332046728", "0.91893853", "nll", "ordinary"),
        ("ridge", "term * weights, 0.0", "term * weights**2, 0.0", "hessian", SEVERAL),
        ("ridge", "np.sqrt(weights[rows, None])", "weights[rows, None]", "solve", SEVERAL),
        ("ridge", "triangle[:size, size]))", "triangle[:size, size])) * (1 + 1e-8)", "solve", SEVERAL),
        ("ridge", "if not lengths.all() or", "if True or", "solve", SEVERAL),
        ("ridge", "[block, triangle]", "[block, 0 * triangle if rows.start else triangle]", "solve", MANY),
        ("coin", 'return _array("The estimate"', 'raise ValueError("The estimate"', "solve", SEVERAL),
        ("poisson", "expected = np.exp(eta)", "expected = np.exp(-eta)", "mean", "ordinary"),
        ("poisson", "map(np.add, totals, terms)", "map(np.subtract, totals, terms)", "gradient", MANY),
        ("poisson", "size] = term", "size] = term * (1 + 1e-6 * start)", "nll", MANY),
        ("poisson", "product.toarray()", "2 * product.toarray()", "data_term", SEVERAL),
        ("poisson", "if holds is not True", "if False and holds is not True", "check_data", SEVERAL),
        ("poisson", " > 300.0", " > 3e20", "nll", "y large"),
        ("ridge", "+= factor * derivative", "+= derivative", "penalty_term", SEVERAL),
        (
            "logistic",
            "np.log1p(decay)",
            "np.log(1.0 + decay + 1e-12)",
            "objective",
            "eta in the upper tail",
        ),
        ("logistic", "np.abs(eta))", "np.abs(np.clip(eta, -15, 15)))", "hessian", "eta in the lower tail"),
        ("probit", "(t < -7.0, _log_ndtr_far", "(t < -7e9, _log_ndtr_far", "nll", "eta in the lower tail"),
        ("student_t", "_branch(t < _STIRLING_FROM", "_branch(t < 99.0", "nll", "nu large"),
        ("lad", "np.sign(residual)", "np.where(residual < 0, -1.0, 1.0)", "gradient", "eta = y"),
        ("learned_variance", "links[a].span] += block.T", "links[a].span] += 0.0", "hessian", "ordinary"),
        ("softmax", ", shared=-slope_of_eta_others", "", "nll_derivatives, second", "ordinary"),
        ("ordinal", "_picks(y - 1.0,", "_picks(y,", "gradient", "ordinary"),
    ],
)
def test_a_planted_fault_is_found_and_located(name, right, wrong, quantity, region):
    report = with_fault(Model.load(name), right, wrong)
    assert not report.ok
    assert (quantity, region) in {(miss.quantity, miss.region) for miss in report.misses}
    assert "NOT verified" in str(report)


@pytest.mark.parametrize(
    ("right", "wrong", "region"),
    [
        ("lam * slope", "lam * slope / 2", SEVERAL),
        ("np.abs(eta))", "np.abs(np.clip(eta, -15, 15)))", "eta in the upper tail"),
    ],
)
def test_a_fault_in_a_module_of_one_function_is_found(right, wrong, region):
    model = Model.load("logistic_ridge")
    source = model.source(functions=["value_and_gradient"])
    assert right in source and model.verify(functions=["value_and_gradient"]).ok
    report = model.modules.report(model.compile(), "numpy", load_module(source.replace(right, wrong), "numpy"))
    assert region in {miss.region for miss in report.misses}


def test_a_case_that_no_ordinary_draw_reaches_is_compared():
    report = with_fault(Model("y ~ Huber(w @ x, 1, 5000)"), "5000.0 * ", "5000.1 * ")
    assert "ordinary" in {miss.region for miss in report.misses}


@pytest.mark.parametrize("target", ["xgboost", "lightgbm"])
def test_a_wrong_initial_score_is_found(target):
    report = with_fault(
        Model.load("poisson"), "return float(_best_constant(", "return 0.1 + float(_best_constant(", target
    )
    assert {miss.quantity for miss in report.misses} == {"initial_score"}


def test_a_booster_is_verified_where_its_curvature_is_infinite_at_a_cusp():
    assert Model("y ~ GeneralizedNormal(w @ x, s, b)").verify("lightgbm").ok


def test_the_report_can_be_kept(tmp_path):
    report = Model.load("poisson").verify()
    report.save(tmp_path / "report.txt")
    text = (tmp_path / "report.txt").read_text()
    assert report.ok
    assert all(part in text for part in (report.summary, "y ~ Poisson", "hessian", "eta=-700", "The worst errors"))
    assert "Not compared, so not verified:" in text
    assert "eta=700: the exact answer is infinite or above 1e300" in text


def test_a_module_that_misses_at_ordinary_points_is_not_given_out():
    own = Distribution(
        "Lossy", "exp(-y^2 - m*y - m^2/4)/sqrt(pi)*(cosh(m + 14)^2 - sinh(m + 14)^2)", "real", {"m": "real"}
    )
    model = Model("y ~ Lossy(w @ x)", distributions=[own])
    assert "ordinary" in {miss.region for miss in model.verify().misses}
    with pytest.raises(WhylossError, match="not accurate even at ordinary values"):
        model.compile()
    with pytest.raises(WhylossError, match="not accurate even at ordinary values"):
        model.fit({"y": np.linspace(-1, 1, 9)}, {"x": []})
