"""A volume-preserving map that straightens the thin, curved ridges of a cloud of particles.

Where one coordinate is nearly a function of the others, that function is subtracted from it. The
coordinate is then set aside and the search repeats, so the map is triangular and is undone by
adding the functions back in the opposite order. Each function is a polynomial, plus a broken
line in every coordinate for the bends that a polynomial cannot follow.
"""

import copy
from functools import cache
from itertools import combinations_with_replacement

import numba
import numpy as np
from numpy.typing import NDArray

_PARTICLES_PER_TERM = (2, 4)  # the least, for a quadratic and for a cubic
_MOST_TERMS = 420
_THIN = 0.6  # a coordinate is sheared if this share of its spread, or less, is left
_KNOTS = np.array([-1.5, -1.0, -0.4, 0.4, 1.0, 1.5])
_FAR = 50.0  # the functions are constant beyond this, so that nested ones cannot overflow
_BLOCK = 256


class Shear:
    """Fitted to weighted particles of shape ``(d, n)``, each coordinate of unit variance."""

    def __init__(self, x: NDArray, weights: NDArray) -> None:
        self._steps: list[tuple[int, NDArray, NDArray]] = []
        d, effective = len(x), 1 / (weights @ weights)
        quadratic, affordable = (min(_MOST_TERMS, effective / each) for each in _PARTICLES_PER_TERM)
        if d < 2 or d * (d + 3) / 2 + d * len(_KNOTS) > quadratic:
            return
        terms = _terms(d, 2)
        gram = _gram(x, weights, terms)
        order = _thin_coordinates(gram, terms, d)
        if not order:
            return
        if d**3 / 6 < affordable:
            # Terms without the first thin coordinate, and that coordinate itself, serve all steps.
            cubic = _terms(d, 3)
            cubic = cubic[(cubic[:, :3] != order[0]).all(axis=1) | _is_linear(cubic, d)]
            if len(cubic) <= affordable:
                terms, gram = cubic, _gram(x, weights, cubic)
        linear, usable = np.flatnonzero(_is_linear(terms, d)), np.ones(len(terms), dtype=bool)
        for row in order:
            usable &= (terms[:, :3] != row).all(axis=1)
            kept = gram[usable]
            coefficients = np.linalg.solve(kept[:, usable], kept[:, linear[row]])
            self._steps.append((row, terms[usable], coefficients))

    @property
    def rows(self) -> list[int]:
        """The sheared coordinates, thinnest first."""
        return [row for row, _, _ in self._steps]

    def split(self, count: int) -> "tuple[Shear, Shear]":
        """The shears of the first ``count`` of the `rows`, and of the rest."""
        first, rest = copy.copy(self), copy.copy(self)
        first._steps, rest._steps = self._steps[:count], self._steps[count:]
        return first, rest

    def straighten(self, x: NDArray) -> NDArray:
        """Changes ``x`` in place."""
        for row, terms, coefficients in self._steps:
            _add_function(x, row, terms, -coefficients)
        return x

    def bend(self, y: NDArray) -> NDArray:
        """Undoes `straighten`, in place."""
        for step in reversed(self._steps):
            _add_function(y, *step)
        return y


@cache
def _terms(d: int, degree: int) -> NDArray:
    """Rows of three factors, where the index ``d`` stands for 1, and a knot or -1."""
    factors = combinations_with_replacement(range(d + 1), degree)
    products = [(*(*term, d)[:3], -1) for term in factors]
    return np.array(products + [(row, d, d, k) for row in range(d) for k in range(len(_KNOTS))])


def _is_linear(terms: NDArray, d: int) -> NDArray:
    return (terms[:, 0] < d) & (terms[:, 1] == d) & (terms[:, 3] < 0)


def _gram(x: NDArray, weights: NDArray, terms: NDArray) -> NDArray:
    features = _features(
        np.vstack([x.clip(-_FAR, _FAR), np.ones(x.shape[1])]), np.sqrt(weights), terms
    )
    gram = features @ features.T
    # The penalty on a bend keeps one with few particles beyond it from swinging wildly.
    penalty = np.where(terms[:, 3] < 0, 1e-9, 1e-3 * (weights @ weights))
    return gram + np.diag(penalty + 1e-10 * gram.diagonal())


def _thin_coordinates(gram: NDArray, terms: NDArray, d: int) -> list[int]:
    """Thinnest first: those that the terms in the remaining coordinates predict well."""
    precision, order = np.linalg.inv(gram), []
    involves = (terms[:, :3, None] == np.arange(d)).any(axis=1).T
    usable, linear = np.ones(len(terms), dtype=bool), np.flatnonzero(_is_linear(terms, d))
    for _ in range(d - 1):
        rows = [row for row in range(d) if row not in order]
        index = np.nonzero(involves[rows] & usable)[1].reshape(len(rows), -1)
        # A block of the precision is the inverse of what the other terms leave unexplained.
        left = np.linalg.inv(precision[index[:, :, None], index[:, None, :]])
        own = left.diagonal(0, 1, 2)[index == linear[rows][:, None]]
        best = int(own.argmin())
        if own[best] > _THIN**2:
            break
        order.append(rows[best])
        usable[index[best]] = False
        precision = precision - precision[:, index[best]] @ left[best] @ precision[index[best]]
    return order


_compiled = numba.njit(cache=True, nogil=True, fastmath={"contract"})


@_compiled
def _features(x: NDArray, scale: NDArray, terms: NDArray) -> NDArray:
    features = np.zeros((len(terms), x.shape[1]))
    for t in range(len(terms)):
        out = features[t]
        _add_term(out, 1.0, x[terms[t, 0]], x[terms[t, 1]], x[terms[t, 2]], terms[t, 3])
        for i in range(len(out)):
            out[i] *= scale[i]
    return features


@numba.njit(inline="always")
def _add_term(out: NDArray, weight: float, a: NDArray, b: NDArray, c: NDArray, knot: int) -> None:
    if knot < 0:
        for i in range(len(out)):
            out[i] += weight * a[i] * b[i] * c[i]
    else:
        at, outward = _KNOTS[knot], np.sign(_KNOTS[knot])
        for i in range(len(out)):
            beyond = outward * (a[i] - at)
            out[i] += weight * (beyond if beyond > 0 else 0.0)


@_compiled
def _add_function(x: NDArray, row: int, terms: NDArray, coefficients: NDArray) -> None:
    block, total = np.ones((len(x) + 1, _BLOCK)), np.empty(_BLOCK)
    for start in range(0, x.shape[1], _BLOCK):
        n = min(_BLOCK, x.shape[1] - start)
        for j in range(len(x)):
            source, inputs = x[j, start:], block[j]
            for i in range(n):
                inputs[i] = min(max(source[i], -_FAR), _FAR)
        total[:] = 0.0
        for t in range(len(terms)):
            a, b, c = block[terms[t, 0]], block[terms[t, 1]], block[terms[t, 2]]
            _add_term(total, coefficients[t], a, b, c, terms[t, 3])
        out = x[row, start:]
        for i in range(n):
            out[i] += total[i]
