"""Time several contenders side by side: one process, interleaved rounds, and a check that their answers agree."""

import math
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Race:
    """The median seconds per call of each contender on one case."""

    case: str
    seconds: Mapping[str, float]
    peers: tuple[str, ...]

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.seconds.__getitem__)

    def ratio(self, ours: str) -> float:
        """The fastest peer's time over ours."""
        return self.seconds[self.fastest_peer] / self.seconds[ours]


def race(
    case: str,
    ours: Mapping[str, Callable[[], Any]],
    peers: Mapping[str, Callable[[], Any]],
    tolerance: float = 1e-8,
    rounds: int = 5,
    round_seconds: float = 0.02,
) -> Race:
    """Each contender returns an array or a tuple of them. The first call, which may compile, is not timed."""
    contenders = {**ours, **peers}
    answers = {name: call() for name, call in contenders.items()}
    first, *others = contenders
    for name in others:
        _require_agreement(case, name, answers[name], answers[first], tolerance)
    del answers
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            _wait_for_idle_threads()
            calls, start = 0, time.perf_counter()
            while not calls or time.perf_counter() - start < round_seconds:
                call()
                calls += 1
            times[name].append((time.perf_counter() - start) / calls)
    return Race(case, {name: statistics.median(found) for name, found in times.items()}, tuple(peers))


def _wait_for_idle_threads() -> None:
    """BLAS and OpenMP threads spin for a while after a call, and would take a core from the next contender."""
    for _ in range(60):
        before = time.process_time()
        time.sleep(0.012)
        if time.process_time() - before < 0.003:
            return


def _require_agreement(case: str, name: str, got: Any, wanted: Any, tolerance: float) -> None:
    pairs = zip(got, wanted, strict=True) if isinstance(wanted, tuple) else [(got, wanted)]
    for a, b in pairs:
        error = np.max(np.abs(np.asarray(a) - np.asarray(b)))
        if not error <= tolerance * np.max(np.abs(np.asarray(b))):
            raise AssertionError(f"{case}: {name} disagrees by {error:.3g}")


def duration(seconds: float) -> str:
    unit, size = next((unit, size) for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 0.0)) if seconds >= size)
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def report(title: str, races: Iterable[Race], ours: Iterable[str]) -> list[Race]:
    """Print each race as it ends, and then a summary."""
    names, done = list(ours), []
    print(f"\n## {title}\n\n| Case | Fastest peer | " + " | ".join(names) + " |\n|" + " --- |" * (2 + len(names)))
    for result in races:
        done.append(result)
        cells = [f"{duration(result.seconds[name])}, {result.ratio(name):.2f}×" for name in names]
        peer = f"{result.fastest_peer}, {duration(result.seconds[result.fastest_peer])}"
        print(f"| {result.case} | {peer} | " + " | ".join(cells) + " |", flush=True)
    summarise(done, names)
    return done


def summarise(done: list[Race], ours: Iterable[str]) -> None:
    """Print the geometric mean and the worst case for each of ours."""
    print()
    for name in ours if done else ():
        mean = math.exp(statistics.fmean(math.log(result.ratio(name)) for result in done))
        worst = min(done, key=lambda result: result.ratio(name))
        print(
            f"{name}: geometric mean {mean:.2f}× over {len(done)} cases, worst {worst.ratio(name):.2f}× ({worst.case})"
        )


def machine() -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, numpy {np.__version__}"
