"""Random arguments for the named models' objectives."""

import numpy as np

ROWS, COLUMNS = 60, 4
_CONSTANTS = {
    "lam": 1.7,
    "lam1": 0.6,
    "lam2": 2.3,
    "a": 2.5,
    "b": 4.0,
    "r": 3.2,
    "p": 1.4,
    "k": 1.6,
    "s": 0.8,
    "sigma": 0.7,
    "delta": 1.345,
    "tau": 0.8,
    "nu": 3.5,
    "phi": 6.0,
    "gamma": 2.0,
}


def arguments(model, names, seed):
    """Values for the arguments `names` of the model's objective. The response is drawn from its domain."""
    random, assumptions = np.random.default_rng(seed), model.derivation.assumptions
    values = _CONSTANTS | {
        "X": random.normal(size=(ROWS, COLUMNS)),
        "Z": random.normal(size=(ROWS, 2)),
        "event": random.integers(2, size=ROWS).astype(float),
        "n": random.integers(3, 9, size=ROWS).astype(float),
    }
    values[assumptions.response.name] = _response(assumptions.response_domain, random)
    if assumptions.likelihood.law.ends:
        values["lo"] = random.uniform(0.1, 1.5, size=ROWS)
        values["hi"] = values["lo"] + random.uniform(0.1, 2, size=ROWS)
    parts = []
    for unknown in assumptions.unknowns:
        if unknown.is_scalar:
            parts.append(random.uniform(0.1, 0.9, size=1))
        elif unknown.increasing:
            parts.append(np.sort(random.normal(size=3)))
        else:
            columns = values[unknown.row.name.upper()].shape[1]
            parts.append(0.3 * random.normal(size=columns * (4 if len(unknown.plates) == 2 else 1)))
    values[names[0]] = np.concatenate(parts)
    return {name: values[name] for name in names}


def _response(domain, random):
    if domain.values:
        return random.choice(np.array(domain.values, dtype=float), size=ROWS)
    if domain.integer:
        return random.integers(4, size=ROWS).astype(float)
    if domain.upper.is_finite:
        return random.uniform(0.02, 0.98, size=ROWS)
    if domain.lower.is_finite:
        return random.gamma(2.0, size=ROWS) * (random.random(ROWS) > 0.3 * domain.lower_closed)
    return 1.5 * random.normal(size=ROWS)
