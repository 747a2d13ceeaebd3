"""Time the reading of CSV files against pandas, in CPU seconds: python benchmarks/tables.py [ROWS]."""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from whyloss.tables import open_table, regular

REPEATS = 3


def tables(rows: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("yabcde"))
    rounded = numbers.round(3)
    return {
        "numbers": numbers,
        "one empty cell": numbers.assign(a=numbers.a.mask(numbers.index == rows // 2)),
        "a text column": numbers.assign(site=rng.choice(["north", "south", "east"], rows)),
        "short numbers, 5,000 levels": rounded.assign(site=[f"s{at}" for at in rng.integers(0, 5000, rows)]),
        "short numbers, 1% empty": rounded.mask(rng.uniform(size=rounded.shape) < 0.01),
    }


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def by_whyloss(path: Path) -> object:
    table = open_table(path)
    return [table.column(name) for name in table.names]


def without_arrow(path: Path) -> object:
    usual, regular.ARROW_FROM = regular.ARROW_FROM, sys.maxsize
    try:
        return by_whyloss(path)
    finally:
        regular.ARROW_FROM = usual


def main(rows: int) -> None:
    print(f"{'':30}{'pandas':>8}{'whyloss':>9}{'ratio':>7}{'no Arrow':>10}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table in tables(rows).items():
            table.to_csv(path, index=False)
            best = dict.fromkeys((pd.read_csv, by_whyloss, without_arrow), math.inf)
            for _ in range(REPEATS):
                best = {read: min(least, seconds(read, path)) for read, least in best.items()}
            peer, ours, plain = best.values()
            print(f"{name:30}{peer:8.2f}{ours:9.2f}{peer / ours:7.1f}{plain:10.2f}{peer / plain:7.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
