"""Laplace noise resists outliers that pull a Normal fit astray.

stackloss.csv holds 21 days of a plant that oxidises ammonia to nitric acid. It is public-domain data from
K. A. Brownlee, Statistical Theory and Methodology in Science and Engineering, 2nd edition (Wiley, 1965), as
statsmodels ships it, with the columns renamed. Days 1, 3, 4 and 21 are outliers.
"""

from pathlib import Path

import numpy as np

from whyloss import Model

DATA, BIND = Path(__file__).with_name("stackloss.csv"), {"y": "stack_loss"}
ORDINARY_DAYS = ~np.isin(np.arange(1, 22), [1, 3, 4, 21])

normal, laplace = Model("y ~ Normal(w @ x, sigma)"), Model("y ~ Laplace(w @ x, b)")
fits = {
    "Normal, all days": normal.fit(DATA, BIND),
    "Normal, without the outliers": normal.fit(DATA, BIND, weights=ORDINARY_DAYS),
    "Laplace, all days": laplace.fit(DATA, BIND),
}
print(" " * 30 + "".join(f"{name:>15}" for name in fits["Normal, all days"].names[:4]))
for title, fit in fits.items():
    print(f"{title:30}" + "".join(f"{value:15.2f}" for value in fit.estimates["w"]))
