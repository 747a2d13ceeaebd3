"""Forecast demand from sales that stock-outs have cut off, with LightGBM.

A shop that had 8 and sold 8 saw a demand of at least 8. A Poisson loss takes the 8 at its word, and learns too little.
"""

import lightgbm
import numpy as np

import whyloss

DISPERSION = 5.0
SETTINGS = {"learning_rate": 0.2, "num_leaves": 8, "verbose": -1, "num_threads": 1}


def simulate(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, ...]:
    """Features, days on sale, stock, sales, and the expected demand, which no shop ever sees."""
    X, days = rng.uniform(-1, 1, (rows, 3)), rng.integers(1, 8, rows).astype(float)
    expected = days * np.exp(1.0 + 0.8 * X[:, 0] + 0.5 * np.sin(3 * X[:, 1]))
    demand = rng.negative_binomial(DISPERSION, DISPERSION / (DISPERSION + expected))
    stock = np.ceil(days * rng.uniform(1, 6, rows))
    return X, days, stock, np.minimum(demand, stock), expected


def main() -> dict[str, float]:
    rng = np.random.default_rng(0)
    X, days, stock, sales, _ = simulate(rng, 2_000)
    X_new, days_new, stock_new, sales_new, expected = simulate(rng, 500)

    model = whyloss.Model("y ~ Censored(NegativeBinomial(t * exp(w @ x), r), upper=stock)", per_row=["t", "stock"])
    loss = model.compile("lightgbm")
    constants = {"t": days, "r": DISPERSION, "stock": stock}
    start = loss.initial_score(sales, **constants)
    censored = lightgbm.train(
        SETTINGS | {"objective": loss.make_objective(**constants)},
        lightgbm.Dataset(X, sales, init_score=np.full(len(X), start)),
        num_boost_round=30,
        valid_sets=[lightgbm.Dataset(X_new, sales_new, init_score=np.full(len(X_new), start))],
        feval=loss.make_metric(t=days_new, r=DISPERSION, stock=stock_new),
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
    )
    poisson = lightgbm.train(SETTINGS | {"objective": "poisson"}, lightgbm.Dataset(X, sales / days, weight=days), 30)

    forecasts = {
        "censored negative binomial": loss.mean(start + censored.predict(X_new), t=days_new),
        "built-in Poisson": days_new * poisson.predict(X_new),
    }
    print(f"{np.mean(sales == stock):.0%} of the rows sold out.")
    shares = {name: float(forecast.sum() / expected.sum()) for name, forecast in forecasts.items()}
    for name, forecast in forecasts.items():
        print(f"{name}: {shares[name]:.0%} of the true demand, mean error {np.abs(forecast - expected).mean():.2f}")
    return shares


if __name__ == "__main__":
    main()
