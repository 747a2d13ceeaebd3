"""The chain rule through a small graph of array operations.

A module writes its loss once, on arrays. Run on a `_Tracked` array, the same code records each step. The gradient is
then pulled back through the steps, and the Hessian is the sum of each step's own curvature between two Jacobians.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.chain_rule import _Derivatives, _named
from whyloss.codegen.runtime.inputs import Array

_DENSE_UNKNOWNS = 64  # up to this many, Jacobians are dense matrices


class _Tracked:
    """An array that remembers how it was computed from the unknowns, for derivatives up to `order`.

    Given the loss's slope in this array, `pull` returns its slopes in the inputs. `local` returns, as sparse matrices,
    the Jacobian in each input, and the step's curvature in each pair of inputs, weighted by that slope.
    """

    __array_ufunc__ = None  # so that numpy leaves `array * tracked` to this class

    def __init__(
        self,
        value: Values,
        order: int,
        inputs: Sequence["_Tracked"] = (),
        pull: Callable = lambda slope: [],
        local: Callable = lambda slope: ([], {}),
    ) -> None:
        self.value, self.order, self.inputs, self.pull, self.local = np.asarray(value), order, inputs, pull, local
        self.shape, self.ndim = self.value.shape, self.value.ndim

    def __getitem__(self, index: Values) -> "_Tracked":
        return _rearranged(self, lambda array: array[index])

    def reshape(self, *shape: Values) -> "_Tracked":
        return _rearranged(self, lambda array: array.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> "_Tracked":
        return _rearranged(self, lambda array: array.swapaxes(first, second))

    @property
    def T(self) -> "_Tracked":
        return _rearranged(self, np.transpose)

    def sum(self, axis: int) -> "_Tracked":
        total = self.value.sum(axis)

        def local(slope: Array) -> tuple[list, dict]:
            return [_matrix(1.0, np.expand_dims(_places(total), axis), _places(self), total, self)], {}

        def pull(slope: Array) -> list[Array]:
            return [np.broadcast_to(np.expand_dims(slope, axis), self.shape)]

        return _Tracked(total, self.order, [self], pull, local)

    def __add__(self, other: Values) -> "_Tracked":
        return _elementwise([self, other], _Derivatives(self.value + _value(other), [1.0, 1.0], {}))

    def __sub__(self, other: Values) -> "_Tracked":
        return _elementwise([self, other], _Derivatives(self.value - _value(other), [1.0, -1.0], {}))

    def __rsub__(self, other: Values) -> "_Tracked":
        return -self + other

    def __neg__(self) -> "_Tracked":
        return self * -1.0

    def __mul__(self, other: Values) -> "_Tracked":
        product = self.value * _value(other)
        return _elementwise([self, other], _Derivatives(product, [_value(other), self.value], {(0, 1): 1.0}))

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, other: Values) -> "_Tracked":
        return _product(self, other)

    def __rmatmul__(self, other: Values) -> "_Tracked":
        return _product(other, self)


def _value(array: Values) -> Values:
    """Its numbers, whether or not it is tracked."""
    return array.value if isinstance(array, _Tracked) else array


def _order(*arrays: Values) -> int:
    """The order of derivative for which any of these is tracked, or 0."""
    return max((array.order for array in arrays if isinstance(array, _Tracked)), default=0)


def _places(array: Values) -> np.ndarray:
    """Each entry's position in the flattened array."""
    return np.arange(np.size(_value(array))).reshape(np.shape(_value(array)))


def _matrix(values: Values, rows: np.ndarray, columns: np.ndarray, left: Values, right: Values) -> sparse.csr_array:
    """A sparse matrix from the entries of `left` to those of `right`. Values that meet in one place add up."""
    entries, at_row, at_column = (part.ravel() for part in np.broadcast_arrays(values, rows, columns))
    shape = np.size(_value(left)), np.size(_value(right))
    return sparse.csr_array((entries.astype(np.float64), (at_row, at_column)), shape=shape)


def _summed_to(shape: tuple[int, ...], array: Array) -> Array:
    """Undo the broadcasting of an array of this shape."""
    leading = array.ndim - len(shape)
    axes = [*range(leading), *(leading + axis for axis, size in enumerate(shape) if size == 1)]
    return array.sum(tuple(axes)).reshape(shape) if axes else array


def _rearranged(array: Values, pick: Callable[[np.ndarray], np.ndarray]) -> Values:
    """What `pick` selects from an array. Slopes go back to their places by index, with no matrix of ones."""
    if not isinstance(array, _Tracked):
        return pick(np.asarray(array))
    picked, places = pick(array.value), pick(_places(array))

    def pull(slope: Array) -> list[np.ndarray]:
        return [np.bincount(np.ravel(places), np.ravel(slope), array.value.size).reshape(array.shape)]

    def local(slope: Array) -> tuple[list, dict]:
        return [_matrix(1.0, _places(picked), places, picked, array)], {}

    return _Tracked(picked, array.order, [array], pull, local)


def _elementwise(inputs: Sequence[Values], found: _Derivatives) -> Values:
    """A function of each entry, from its derivatives in `inputs`. An entry that the loss ignores counts for nothing."""
    moving = [position for position, one in enumerate(inputs) if isinstance(one, _Tracked)]
    if not moving:
        return found.value

    def times(slope: Array, derivative: Values) -> Array:
        product = np.asarray(slope * derivative)
        return np.where(slope == 0.0, 0.0, product) if np.isnan(product).any() else product

    def pull(slope: Array) -> list[Array]:
        return [_summed_to(inputs[at].shape, times(slope, found.first[at])) for at in moving]

    def local(slope: Array) -> tuple[list, dict]:
        jacobians, curvatures = [], {}
        for at in moving:
            first = np.where((slope == 0.0) & ~np.isfinite(found.first[at]), 0.0, found.first[at])
            jacobians.append(_matrix(first, _places(slope), _places(inputs[at]), slope, inputs[at]))
        for (a, b), second in found.second.items():
            if a in moving and b in moving:
                matrix = _matrix(times(slope, second), _places(inputs[a]), _places(inputs[b]), inputs[a], inputs[b])
                curvatures[moving.index(a), moving.index(b)] = matrix
        return jacobians, curvatures

    return _Tracked(found.value, _order(*inputs), [inputs[at] for at in moving], pull, local)


def _apply(kernel: Callable, *arguments: Values) -> Values:
    """A kernel on every entry. Its derivatives are in the arguments that are tracked."""
    values = [np.asarray(_value(argument), dtype=np.float64) for argument in arguments]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    flat = [value.ravel()[0] if value.size == 1 else np.broadcast_to(value, shape).ravel() for value in values]
    results = kernel(_order(*arguments), *flat)
    terms = [np.reshape(term, shape) if np.ndim(term) else np.broadcast_to(term, shape) for term in results]
    tracked = [argument for argument in arguments if isinstance(argument, _Tracked)]
    return _elementwise(tracked, _named(terms, len(tracked)))


def _product(left: Values, right: Values) -> Values:
    """left @ right, for a matrix or a stack of them on the left."""
    if right.ndim == 1:
        return _product(left, right[:, None])[..., 0]
    a, b = _value(left), _value(right)
    product, sides = a @ b, [side for side, one in enumerate((left, right)) if isinstance(one, _Tracked)]

    def pull(slope: Array) -> list[Array]:
        return [
            _summed_to(b.shape, a.swapaxes(-1, -2) @ slope) if side else _summed_to(a.shape, slope @ b.swapaxes(-1, -2))
            for side in sides
        ]

    def local(slope: Array) -> tuple[list, dict]:
        at, at_a, at_b = _places(product)[..., None, :], _places(a)[..., None], _places(b)[..., None, :, :]
        jacobians = [
            _matrix(a[..., None], at, at_b, product, b) if side else _matrix(b[..., None, :, :], at, at_a, product, a)
            for side in sides
        ]
        return jacobians, {(0, 1): _matrix(slope[..., None, :], at_a, at_b, a, b)} if len(sides) == 2 else {}

    tracked = [(left, right)[side] for side in sides]
    return _Tracked(product, _order(left, right), tracked, pull, local) if sides else product


def _steps_to(array: _Tracked) -> list[_Tracked]:
    """Every array that this one was computed from, each after its own inputs."""
    steps: dict[_Tracked, None] = {}

    def visit(step: _Tracked) -> None:
        if step not in steps:
            for one in step.inputs:
                visit(one)
            steps[step] = None

    visit(array)
    return list(steps)


def _derivatives(losses: _Tracked, unknowns: _Tracked, dense: bool) -> list[Values]:
    """The gradient of the losses' sum in the unknowns, and their Hessian if they are tracked for it."""
    steps, size = _steps_to(losses), unknowns.value.size
    slopes = {losses: np.ones(losses.shape)}
    for step in reversed(steps):
        for one, slope in zip(step.inputs, step.pull(slopes[step]), strict=True):
            slopes[one] = slopes[one] + slope if one in slopes else slope
    if unknowns.order < 2:
        return [slopes[unknowns]]
    jacobians = {unknowns: np.eye(size) if dense else sparse.eye_array(size, format="csr")}
    hessian = 0.0 * jacobians[unknowns]
    for step in steps[1:]:
        own, curvatures = step.local(np.asarray(slopes[step]))
        first, *others = (matrix @ jacobians[one] for matrix, one in zip(own, step.inputs, strict=True))
        jacobians[step] = sum(others, first)
        for (a, b), curvature in curvatures.items():
            block = jacobians[step.inputs[a]].T @ (curvature @ jacobians[step.inputs[b]])
            hessian = hessian + (0.5 if a == b else 1.0) * (block + block.T)
    return [slopes[unknowns], hessian]
