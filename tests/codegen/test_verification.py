import pytest

from whyloss import Distribution, Model
from whyloss.codegen.loading import load_module
from whyloss.codegen.verify.verification import verify


@pytest.mark.parametrize(
    ("name", "right", "wrong", "quantity", "region"),
    [
        ("ridge", "slope = 2.0 * residual", "slope = residual", "gradient", "ordinary"),
        ("ridge", "slope = 2.0 * w", "slope = w", "gradient", "w in the upper tail"),
        ("ridge", "sigma**2 / sigma_w**2", "sigma / sigma_w", "objective", "several weighted rows"),
        ("ridge", "0.9189385332046728", "0.91893853", "nll", "ordinary"),
        ("ridge", "return term * weights if", "return term * weights**2 if", "hessian", "several weighted rows"),
        ("ridge", "np.sqrt(curvature)", "curvature", "solve", "several weighted rows"),
        (
            "logistic",
            "_pooled_log1p(decay, pooled)",
            "np.log(1.0 + decay + 1e-12)",
            "objective",
            "eta in the upper tail",
        ),
        (
            "logistic",
            "np.exp(-np.abs(eta))",
            "np.exp(-np.abs(np.clip(eta, -15, 15)))",
            "hessian",
            "eta in the lower tail",
        ),
        (
            "probit",
            "_branch(t < -7.0, _log_ndtr_far",
            "_branch(t < -7e9, _log_ndtr_far",
            "nll",
            "eta in the lower tail",
        ),
        ("lad", "np.sign(residual)", "np.where(residual < 0, -1.0, 1.0)", "gradient", "eta = y"),
        ("learned_variance", "totals[2][b[0], a[0]] += block.T", "pass", "hessian", "ordinary"),
        ("softmax", "(a == b) - share_b", "(a == b)", "nll_derivatives, second", "ordinary"),
    ],
)
def test_a_planted_fault_is_found_and_located(name, right, wrong, quantity, region):
    model = Model.load(name)
    assert right in model.source()
    report = verify(model.derivation, load_module(model.source().replace(right, wrong), "numpy"))
    assert not report.ok
    assert (quantity, region) in {(miss.quantity, miss.region) for miss in report.misses}
    assert "NOT verified" in str(report)


def test_the_report_can_be_kept(tmp_path):
    report = Model.load("poisson").verify()
    report.save(tmp_path / "report.txt")
    text = (tmp_path / "report.txt").read_text()
    assert report.ok
    assert all(part in text for part in (report.summary, "y ~ Poisson", "hessian", "eta=-700", "The worst errors"))
    assert "Not compared, so not verified:\n  eta=700" in text


def test_a_density_that_no_rule_mends_is_reported_where_it_fails():
    # (a + b)² - a² - 2ab is b², once a² has been lost.
    own = Distribution(
        "Lossy", "exp(-((exp(m) + y)^2 - exp(2*m) - 2*exp(m)*y) - m*y - m^2/4)/sqrt(pi)", "real", {"m": "real"}
    )
    report = Model("y ~ Lossy(w @ x)", distributions=[own]).verify()
    assert not report.ok
    assert {miss.region for miss in report.misses} == {"eta in the upper tail"}
    assert "times the allowance" in str(report)
