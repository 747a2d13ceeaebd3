"""Seeded guesses at which class each row belongs to, from which EM takes its first M step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

_ROUNDS = 8
_DOUBT = 0.02  # each row keeps this much in the other classes, so that no probability starts at 0 and stays there


def guesses(
    seen: np.ndarray, inputs: np.ndarray, classes: int, count: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Up to `count` different sets of responsibilities. `seen` holds the observed variables, and `inputs` the designs.

    Most come from k-means. Lines that cross are not clusters, so with inputs every other guess is a few random rows.
    """
    columns = np.column_stack([seen, inputs])
    spreads = columns.std(axis=0)
    standard = (columns - columns.mean(axis=0)) / np.where(spreads > 0.0, spreads, 1.0)
    met: set[bytes] = set()
    for number in range(count):
        if inputs.size and number % 2:
            yield _few_rows(len(seen), classes, 2 * columns.shape[1] + 1, random)
            continue
        points = standard if number % 4 == 2 else standard[:, : seen.shape[1]]
        # Without rounds, the seeds stay where chance put them, which finds small classes that k-means would merge.
        labels = _k_means(points, classes, 0 if number >= count - 2 else _ROUNDS, random)
        if (key := _by_first_appearance(labels).tobytes()) not in met:
            met.add(key)
            yield np.eye(classes)[labels] * (1.0 - _DOUBT) + _DOUBT / classes


def _k_means(points: np.ndarray, classes: int, rounds: int, random: np.random.Generator) -> np.ndarray:
    """Each next seed is the best of a few rows, drawn in proportion to their squared distance from those before it."""
    sizes = (points**2).sum(axis=1)

    def distances(centres: np.ndarray) -> np.ndarray:
        return np.maximum((centres**2).sum(axis=1)[:, None] - 2.0 * centres @ points.T + sizes, 0.0)

    centres = points[random.integers(len(points), size=1)]
    nearest = distances(centres)[0]
    for _ in range(classes - 1):
        reach = np.cumsum(nearest + 1e-300)
        candidates = points[np.searchsorted(reach, random.random(3 if rounds else 1) * reach[-1])]
        after = np.minimum(distances(candidates), nearest)
        best = after.sum(axis=1).argmin()
        centres, nearest = np.vstack([centres, candidates[best]]), after[best]
    labels = distances(centres).argmin(axis=0)
    for _ in range(rounds):
        members = np.eye(classes)[labels]
        counts = members.sum(axis=0)[:, None]
        centres = np.where(counts > 0, members.T @ points / np.maximum(counts, 1), centres)
        labels, before = distances(centres).argmin(axis=0), labels
        if np.array_equal(labels, before):
            break
    return labels


def _few_rows(rows: int, classes: int, size: int, random: np.random.Generator) -> np.ndarray:
    shares = np.full((rows, classes), _DOUBT * size / rows)
    for number in range(classes):
        shares[random.choice(rows, min(size, rows), replace=False), number] = 1.0
    return shares


def _by_first_appearance(labels: np.ndarray) -> np.ndarray:
    """The same partition under names that do not depend on the order of its classes."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return first[codes]
