import ast
import random
import re

import pytest

from whyloss import Model
from whyloss.codegen.targets.wrapping import LINE_LENGTH, wrapped


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("y ~ SignedBernoulli(sigmoid(w @ x))", ["margin = ", "# log(1 + exp(-margin))"]),
        ("y ~ Censored(Normal(w @ x, sigma), lower=0)", ["_y_at_zero(", "residual = ", "# log(2*pi)/2"]),
        ("y ~ ZeroInflated(Poisson(exp(w @ x)), sigmoid(v @ z))", ["sigmoid_minus_eta_v = "]),
        ("y ~ Beta(phi*sigmoid(w @ x), phi*(1 - sigmoid(w @ x)))", ["split_deviance_slope_log_odds = "]),
    ],
)
def test_variables_and_cases_are_named_for_what_they_are(statement, expected):
    source = Model(statement).source()
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    assert not [name for name in names if re.search(r"_(case)?\d+$", name)]
    assert [text for text in expected if text not in source] == []


def formula(draw, depth):
    if depth == 0:
        return draw.choice(["residual", "σ", "one_plus_decay", "2.0", "log_r**2"])
    a, b, c = (formula(draw, depth - 1) for _ in range(3))
    forms = [
        f"{a} + {b} - {c}",
        f"({a}) * ({b}) / ({c})",
        f"-({a}) * np.exp({b})",
        f"np.where(({a} > 0) & x, {b}, {c})",
    ]
    return draw.choice(forms)


def test_breaking_a_line_never_changes_what_it_computes():
    draw = random.Random(0)
    for _ in range(100):
        line = f"loss = {formula(draw, 3)}"
        lines = wrapped(line, "", "a comment")
        assert ast.dump(ast.parse("\n".join(lines))) == ast.dump(ast.parse(line))
        assert len(lines) > 1 or len(lines[0]) <= LINE_LENGTH
