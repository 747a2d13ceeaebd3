from dataclasses import replace

import pytest
import sympy as sp

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.solutions.statistics import for_one_row
from whyloss.derive.steps import rules
from whyloss.derive.steps.algebra import Algebra
from whyloss.derive.symbolic.functions import sigmoid
from whyloss.derive.symbolic.knowledge import Knowledge


def at(expr, **values):
    return expr.subs({symbol: values[symbol.name] for symbol in expr.free_symbols if symbol.name in values})


def plain(expr):
    """With symbols that carry no assumptions, to compare with a formula typed here."""
    return expr.xreplace({symbol: sp.Symbol(symbol.name) for symbol in expr.free_symbols})


def test_ridge_takes_the_textbook_steps_and_proves_all_but_the_premises():
    steps = Model.load("ridge").steps
    assert [(step.rule, step.check.relation) for step in steps] == [
        ("independence", "equal"),
        ("bayes rule", "equal"),
        ("negative log", "same minimiser"),
        ("product to sum", "equal"),
        ("insert densities", "equal"),
        ("expand logs", "equal"),
        ("drop constants", "equal up to a constant"),
        ("rescale", "same minimiser"),
        ("name lambda", "equal"),
    ]
    assert all(step.check.ok and step.reason for step in steps)
    assert [step.check.method for step in steps] == ["assumed"] * 2 + ["symbolic"] * 7
    assert steps[-1].expression == Model.load("ridge").objective


def test_the_objective_is_real_sympy():
    objective = at(Model.load("ridge").objective, n=2, d=1, lam=10).doit()
    data = {"w[1]": 2, "x[1, 1]": 1, "x[2, 1]": 3, "y[1]": 5, "y[2]": 4}
    assert objective.subs({entry: data[str(entry)] for entry in objective.atoms(sp.Indexed)}) == 9 + 4 + 40


@pytest.mark.parametrize(
    ("name", "scale", "expected"),
    [
        ("ridge", "sum", {"lam": "sigma**2/sigma_w**2"}),
        ("ridge", "half", {"lam": "sigma**2/(2*sigma_w**2)"}),
        ("ridge", "mean", {"lam": "sigma**2/(n*sigma_w**2)"}),
        ("lasso", "sum", {"lam": "2*sigma**2/b_w"}),
        ("lasso", "half-mean", {"lam": "sigma**2/(n*b_w)"}),
        ("lad_lasso", "sum", {"lam": "b/b_w"}),
        ("logistic_ridge", "sum", {"lam": "1/(2*sigma_w**2)"}),
        ("elastic_net", "sum", {"lam1": "2*sigma**2/b_w", "lam2": "sigma**2/sigma_w**2"}),
        ("coin_beta", "sum", {}),
    ],
)
def test_lambda_in_terms_of_the_scales(name, scale, expected):
    found = Model.load(name, scale=scale).penalty_weights
    assert {key: plain(value) for key, value in found.items()} == {key: sp.S(text) for key, text in expected.items()}


def test_three_heads_in_five():
    model = Model.load("coin")
    likelihood = sp.exp(at(model.log_likelihood, k=3, n=5))
    (p,) = likelihood.free_symbols
    assert sp.expand(likelihood - 10 * p**3 * (1 - p) ** 2) == 0
    assert sp.solve(at(model.score[0], k=3, n=5), p) == [sp.Rational(3, 5)]
    assert at(model.information[0], k=3, n=5, p=sp.Rational(3, 5)) == sp.Rational(125, 6)
    assert likelihood.subs(p, sp.Rational(3, 5)) > likelihood.subs(p, sp.sqrt(sp.Rational(3, 5)))
    (estimate,) = solution_of(model.derivation).stages
    assert plain(for_one_row(estimate.value)) == sp.S("k/n")


def test_the_beta_prior_estimate_states_its_condition():
    (estimate,) = solution_of(Model.load("coin_beta").derivation).stages
    assert plain(for_one_row(estimate.value)) == sp.S("(k + a - 1)/(n + a + b - 2)")
    assert {plain(for_one_row(need.expr)) for need in estimate.conditions} == {sp.S("k + a - 1"), sp.S("n - k + b - 1")}


def test_the_two_labels_are_joined():
    model = Model.load("logistic")
    y, eta = model.derivation.assumptions.response, model.derivation.data.factor.slots[0].symbol
    assert (model.steps[0].rule, model.steps[0].form) == ("join cases", sigmoid(y * eta))
    assert model.derivation.objective == SumOver(sp.log(1 + sp.exp(-y * eta)), ROWS)


def test_only_a_shared_constant_leaves_the_sum():
    assert plain(Model("y ~ Normal(w @ x, s)", per_row=["s"]).derivation.data.body) == sp.S("(y - eta)**2/s**2")


def test_an_incomplete_density_has_no_log_likelihood():
    with pytest.raises(WhylossError, match="no log-likelihood"):
        _ = Model.load("tweedie").log_likelihood


def a_weight(form):
    return next(symbol for symbol in form.free_symbols if symbol.name == "w")


@pytest.mark.parametrize(
    ("name", "rule", "fault"),
    [
        ("least_squares", "additive_noise", lambda claim: {"form": 2 * claim["form"]}),
        ("logistic", "join_cases", lambda claim: {"form": 1 - claim["form"]}),
        ("ridge", "independence", lambda claim: {"form": SumOver(*claim["form"].args)}),
        ("ridge", "bayes_rule", lambda claim: {"form": claim["form"] ** 2}),
        ("ridge", "negative_log", lambda claim: {"form": -claim["form"]}),
        ("ridge", "product_to_sum", lambda claim: {"form": claim["form"].args[0]}),
        ("ridge", "insert_densities", lambda claim: {"form": claim["form"].subs(sp.pi, 3)}),
        ("ridge", "expand_logs", lambda claim: {"form": claim["form"] + sp.Rational(1, 10**40)}),
        ("ridge", "drop_constants", lambda claim: {"form": claim["form"].args[0]}),
        ("ridge", "rescale", lambda claim: {"form": -claim["form"], "factor": -claim["factor"]}),
        ("ridge", "rescale", lambda claim: {"form": claim["form"] + claim["form"].args[0]}),
        ("ridge", "name_lambda", lambda claim: {"form": claim["form"] + a_weight(claim["form"])}),
    ],
)
def test_a_planted_wrong_rule_is_caught(monkeypatch, name, rule, fault):
    right = getattr(rules, rule)

    def wrong(work):
        claim = right(work)
        return claim | fault(claim)

    wrong.__name__ = rule
    monkeypatch.setattr(rules, "RULES", tuple(wrong if other is right else other for other in rules.RULES))
    with pytest.raises(rules.FailedStep, match=rule.replace("_", " ")):
        Model.load(name)


def test_factoring_a_per_row_constant_out_is_caught(monkeypatch):
    monkeypatch.setattr(
        rules.Working,
        "algebra",
        lambda work, term: Algebra(work.assumptions.knowledge, work.assumptions.variables, frozenset()),
    )
    with pytest.raises(rules.FailedStep, match="drop constants"):
        Model("y ~ Normal(w @ x, s)", per_row=["s"])


def test_a_wrong_lambda_is_caught(monkeypatch):
    def name_lambda(work):
        work.terms[1] = replace(work.terms[1], coefficient=sp.sqrt(work.terms[1].coefficient))
        return rules.name_lambda(work)

    monkeypatch.setattr(rules, "RULES", (*rules.RULES[:-1], name_lambda))
    with pytest.raises(rules.FailedStep, match="name lambda"):
        Model.load("ridge")


def with_last_case(change):
    """A fault in the last branch of each `where`."""
    return lambda nll: nll.replace(sp.Piecewise, lambda *cases: sp.Piecewise(*cases[:-1], change(cases[-1])))


def first_case_doubled(nll):
    return nll.replace(sp.Piecewise, lambda first, *rest: sp.Piecewise((2 * first.expr, first.cond), *rest))


def wrong_far_out(nll):
    (eta,) = (symbol for symbol in nll.free_symbols if symbol.name == "eta")
    return nll + sp.Piecewise((1, eta > 5000), (0, True))


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("y ~ Huber(w @ x, s, delta)", with_last_case(lambda case: (7 * case.expr, True))),
        ("y ~ Huber(w @ x, 1, 3000)", with_last_case(lambda case: (7 * case.expr, True))),
        ("y ~ Huber(w @ x, 1, 1e-6)", first_case_doubled),
        ("y ~ Censored(Poisson(exp(w @ x)), upper=stock)", first_case_doubled),
        ("y ~ Censored(Normal(w @ x, s), lower=-400, upper=900)", first_case_doubled),
        ("y ~ Normal(where(z > 1e6, w @ x, 2*(w @ x)), s)", first_case_doubled),
        ("y ~ Laplace(w @ x + 1000, b)", lambda nll: nll.replace(sp.Abs, lambda t: t * t.as_coeff_Add()[0] / 1000)),
        ("y ~ Normal(w @ x, s)", wrong_far_out),
    ],
)
def test_a_fault_in_one_case_is_caught(monkeypatch, statement, fault):
    right = Algebra.negative_log
    monkeypatch.setattr(Algebra, "negative_log", lambda algebra, density: fault(right(algebra, density)))
    with pytest.raises(rules.FailedStep, match="expand logs"):
        Model(statement)


def test_a_constant_dropped_from_one_case_is_caught(monkeypatch):
    right = Algebra.drop_constants
    shifted = with_last_case(lambda case: (case.expr + 1, True))
    monkeypatch.setattr(Algebra, "drop_constants", lambda *given: (shifted(right(*given)[0]), right(*given)[1]))
    with pytest.raises(rules.FailedStep, match="drop constants"):
        Model("y ~ Huber(w @ x, 1, 3000)")


def test_a_sign_that_interval_arithmetic_got_wrong_is_caught(monkeypatch):
    def rescale(work):
        (s,) = work.terms[0].weight.free_symbols
        return {"form": (500 - s) * work.form, "relation": "same minimiser", "factor": 500 - s}

    right = Knowledge.positive
    monkeypatch.setattr(Knowledge, "positive", lambda known, expr: expr.as_coeff_Add()[0] == 500 or right(known, expr))
    monkeypatch.setattr(rules, "RULES", (*rules.RULES[:-2], rescale))
    with pytest.raises(rules.FailedStep, match="not positive at s = 50"):
        Model("y ~ Normal(w @ x, s)")


def test_a_case_that_was_not_reached_is_named():
    model = Model("y ~ Normal(where(sin(z) + cos(z) > 3/2, 0, w @ x), s)")
    assert model.steps[-1].check.unreached == ("sin(z) + cos(z) > 3/2",)
    assert "No test point was found where sin(z) + cos(z) > 3/2" in model.text(columns=1000)
    assert Model("y ~ Censored(Poisson(exp(w @ x)), lower=L, upper=U)").steps[-1].check.unreached == ()


def test_a_case_in_which_the_density_is_zero_is_left_alone():
    own = Distribution("Ramp", "where(y > m, (y - m)*exp(m - y), 0)", "real", {"m": "real"}, built_in=True)
    assert Model("y ~ Ramp(m)", distributions=[own]).steps[-1].check.unreached == ()
