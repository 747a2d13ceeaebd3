"""A sum of squares does not change when its rows are rotated, so a group of any size needs one row for each effect."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from scipy import sparse

from whyloss.fitting.latent.effects.groups import FixedSlot, GroupedRows

_MOST_COLUMNS = 100
# Of a group's curvatures, as shares of its largest. One that lies between these cannot be told from 0.
_ZERO, _CLEAR = 1e-14, 1e-8


def compressed(rows: GroupedRows, added: Collection[int]) -> GroupedRows:
    """Fewer rows with the same total loss, for a loss a·(y - the fixed slots `added` - z @ u)² + b.

    One more group, with z = 0, holds what no effect can explain, and a row whose weight makes up the count of b.
    The rows are returned as they are where this would not pay, or would lose digits.
    """
    groups, (count, size) = int(rows.groups.max()) + 1, rows.z.shape
    designs = [rows.fixed[at].design for at in added]
    width = 1 + sum(design.shape[1] for design in designs)
    if 2 * (groups * size + width) > count or width > _MOST_COLUMNS or any(map(sparse.issparse, designs)):
        return rows
    roots = np.ones((count, 1)) if rows.weights is None else np.sqrt(rows.weights)[:, None]
    z, columns = rows.z * roots, np.column_stack([*designs, rows.y]) * roots
    places = (rows.groups[:, None] * size + np.arange(size)).ravel()
    spread = sparse.csr_array((z.ravel(), places, np.arange(count + 1) * size), shape=(count, groups * size))
    curvatures, axes = np.linalg.eigh((spread.T @ z).reshape(groups, size, size))
    is_clear = curvatures > _CLEAR * curvatures[:, -1:]
    if np.any(~is_clear & (curvatures > _ZERO * curvatures[:, -1:])):
        return rows
    lengths = np.sqrt(np.where(is_clear, curvatures, 0.0))[:, :, None]
    turned = axes.swapaxes(1, 2)
    inverse = np.divide(turned, lengths, out=np.zeros_like(turned), where=lengths > 0)
    explained = inverse @ (spread.T @ columns).reshape(groups, size, width)
    rest = np.linalg.qr(columns - spread @ (inverse.swapaxes(1, 2) @ explained).reshape(-1, width), mode="r")

    kept = np.vstack([explained.reshape(-1, width), rest, np.zeros(width)])
    parts = dict(zip(added, np.hsplit(kept, np.cumsum([design.shape[1] for design in designs])), strict=False))
    ones, total = np.ones((len(kept), 1)), count if rows.weights is None else rows.weights.sum()
    return GroupedRows(
        groups=np.minimum(np.arange(len(kept)) // size, groups),
        y=kept[:, -1],
        fixed=[FixedSlot(slot.positions, parts.get(at, ones)) for at, slot in enumerate(rows.fixed)],
        z=np.vstack([(lengths * turned).reshape(-1, size), np.zeros((width + 1, size))]),
        constants=rows.constants,
        weights=np.append(np.ones(len(kept) - 1), total - (len(kept) - 1)),
    )
