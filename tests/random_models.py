"""Seeded random models: a distribution, a link, a combinator, a prior and roles.

`python tests/random_models.py FIRST COUNT` says for each seed whether `whyloss derive` would write its module.
"""

import random
import sys
import time
from collections import Counter

from whyloss import Model, WhylossError
from whyloss.derive.distributions import catalogue

LINKS = {
    "real": ["{}", "{}", "{} + t", "a0*tanh({})", "sinh({})", "exp({})"],
    "positive": ["exp({})", "exp({})", "t*exp({})", "softplus({})", "1 + exp({})", "exp(-({}))", "exp({}/2)"],
    "unit": ["sigmoid({})", "sigmoid({})", "Phi({})", "1 - exp(-exp({}))", "1/2 + atan({})/pi", "exp(-exp({}))"],
}
KINDS = {
    "real": "real",
    "positive": "positive",
    "[0, inf)": "positive",
    "(0, 1)": "unit",
    "[0, 1]": "unit",
    "(0, 1]": "unit",
}
NUMBERS = {"real": ["0", "1.5"], "positive": ["1", "2.5", "30"], "unit": ["0.3"]}
PRIORS = {
    "real": ["Normal(0, s0)", "Laplace(0, s0)", "StudentT(3, 0, s0)", "Cauchy(0, 2.5)", "Logistic(0, s0)"],
    "positive": ["Gamma(2, 1)", "HalfCauchy(1)", "LogNormal(0, 1)", "InverseGamma(2, 3)", "Exponential(1)"],
    "unit": ["Beta(2, 2)"],
}


def random_model(seed):
    """The arguments of a Model."""
    pick = random.Random(seed)
    entries = [entry for entry in catalogue.built_in() if entry.normalized and entry.name != "Uniform"]
    kinds = {}
    while not kinds:  # a family may have no parameter that a link can reach
        entry = pick.choice(entries)
        kinds = {name: KINDS[domain] for name, domain in entry.parameters.items() if domain in KINDS}
    linked = pick.sample(list(kinds), 2 if len(kinds) > 1 and pick.random() < 0.25 else 1)
    arguments, scalars = {name: name for name in entry.parameters}, {}
    for name, predictor in zip(linked, ["w @ x", "v @ z"], strict=False):
        arguments[name] = pick.choice(LINKS[kinds[name]]).format(predictor)
    for name in (name for name in kinds if name not in linked):
        role = pick.choice(["constant", "constant", "unknown", "number"])
        if role == "unknown":
            scalars[name] = kinds[name]
        elif role == "number":
            arguments[name] = pick.choice(NUMBERS[kinds[name]])
    law = _combined(pick, entry, f"{entry.name}({', '.join(arguments.values())})")
    priors = [f"w ~ {pick.choice(PRIORS['real'])}"] if pick.random() < 0.5 else []
    priors += [f"{name} ~ {pick.choice(PRIORS[kind])}" for name, kind in scalars.items() if pick.random() < 0.4]
    per_row = [name for name in ("t", "lo", "hi") if _mentions(law, name) and pick.random() < 0.5]
    return [f"y ~ {law}", *priors], {"estimate": list(scalars), "per_row": per_row}


def _mentions(law, name):
    return name in "".join(letter if letter.isalnum() else " " for letter in law).split()


def _combined(pick, entry, law):
    definition, choices = entry.definition, ["{0}", "{0}", "{0}"]
    if not definition.support.values:
        choices += ["Mixture(share, {0}, {1})"]
        choices += ["ZeroInflated({0}, share)", "Hurdle({0}, share)"] if definition.support.discrete else []
        if {"cdf", "survival"} & set(definition.formulas):
            choices += ["Censored({0}, upper=hi)", "Censored({0}, lower=lo, upper=hi)", "Truncated({0}, lower=lo)"]
            choices += ["Truncated({0}, lower=lo, upper=hi)", "Truncated({0}, upper=hi)"]
            choices += [] if definition.support.discrete else ["RightCensored({0}, event)"]
    return pick.choice(choices).format(law, law.replace("w @ x", "u @ x"))


def outcome(seed):
    statements, roles = random_model(seed)
    try:
        model = Model(*statements, **roles)
        model.latex()
        report = model.verify()
    except WhylossError as error:
        return "refused", str(error)
    if not report.ok:
        return "missed", str(report.misses[:1] and report.misses[0])
    return "written with a range" if report.ranges else "written", "; ".join(report.ranges)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    totals = Counter()
    for seed in range(first, first + count):
        start = time.process_time()
        verdict, detail = outcome(seed)
        totals[verdict] += 1
        statements, roles = random_model(seed)
        print(
            f"{seed} {time.process_time() - start:.1f} s {verdict}: {'; '.join(statements)} {roles} {detail}",
            flush=True,
        )
    print(dict(totals))
