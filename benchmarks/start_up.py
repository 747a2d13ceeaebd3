"""`whyloss derive` as a whole process, with verification, beside the import of the libraries that it needs."""

import statistics
import subprocess
import sys
import tempfile
import time

from harness import duration, machine

ROUNDS = 7
BASELINE = "import sympy, scipy.special"
ZINB = "y ~ ZeroInflated(NegativeBinomial(exp(w @ x), r), sigmoid(v @ z))"
COMMANDS = {
    BASELINE: ["-c", BASELINE],
    "whyloss derive logistic_ridge": ["-m", "whyloss", "derive", "logistic_ridge"],
    "whyloss derive, zero-inflated negative binomial": ["-m", "whyloss", "derive", ZINB, "--name", "zinb"],
    "whyloss --help": ["-m", "whyloss", "--help"],
}


def seconds(arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    rounds = [{name: seconds(arguments) for name, arguments in COMMANDS.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in COMMANDS}
    print(f"{machine()}\n\n| Process | Time | Multiple of the import |\n| --- | --- | --- |")
    for name, median in medians.items():
        print(f"| {name} | {duration(median)} | {median / medians[BASELINE]:.2f} |")


if __name__ == "__main__":
    main()
