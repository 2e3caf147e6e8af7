"""A map that follows a ridge too thin for a polynomial, by asking the forward model where it is.

Given the other coordinates, a Gauss-Newton step or two from the polynomial's guess finds the centre
and the cross-section of the thinnest few. Neither depends on those few, so the map is triangular
and its Jacobian is known. A poor step costs efficiency, and never correctness.
"""

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Misfit
from bayesinv.methods.smc.shear import Shear

_PULL = 0.05  # a precision toward the guess, where the data say nothing
_STEP = 0.3  # of the finite differences, as a share of the guess's error
_LONGEST = 50.0  # of the Gauss-Newton step, likewise
_THIN = 0.3  # the largest error of a guess that is worth refining, as a share of the spread
_PRICE = 0.18  # the gain in log density that repays one more forward call for each point
_MOST_ROWS = 5
_TRIALS = 200


class Ridge:
    """``guess`` predicts the thin rows of the coordinates, to within ``errors``."""

    def __init__(self, guess: Shear, errors: NDArray, misfit: Misfit, twice: bool) -> None:
        self._guess, self._rows, self._misfit = guess, guess.rows, misfit
        self._errors, self._twice = errors[:, None], twice

    def straighten(self, x: NDArray) -> NDArray:
        """Map ``x`` in place, and give the log Jacobian."""
        centre, factor = self._section(x)
        x[self._rows] = np.einsum("ban,bn->an", factor, x[self._rows] - centre)
        return _log_determinant(factor)

    def bend(self, y: NDArray) -> NDArray:
        """Undo `straighten` in place, and give the same log Jacobian."""
        centre, factor = self._section(y)
        y[self._rows] = centre + _back_substitute(factor, y[self._rows])
        return _log_determinant(factor)

    @np.errstate(all="ignore")
    def _section(self, x: NDArray) -> tuple[NDArray, NDArray]:
        """The centre ``(k, n)``, and a lower Cholesky factor ``(k, k, n)`` of the precision."""
        k, n = len(self._rows), x.shape[1]
        guessed = x.copy()
        guessed[self._rows] = 0.0
        self._guess.bend(guessed)
        trials = np.tile(guessed[:, None], (1, k + 1, 1))
        trials[self._rows, np.arange(1, k + 1)] += _STEP * self._errors
        residuals = self._misfit(trials.reshape(len(x), -1))
        residuals = residuals.reshape(len(residuals), k + 1, n)
        slopes = (residuals[:, 1:] - residuals[:, :1]) / _STEP
        residuals = residuals[:, 0]
        unknown = ~(np.abs(slopes).sum(axis=(0, 1)) + np.abs(residuals).sum(axis=0) < 1e30)
        slopes[..., unknown], residuals[:, unknown] = 0.0, 0.0
        factor = np.einsum("man,mbn->abn", slopes, slopes)
        diagonal = np.diag_indices(k)
        factor[diagonal] += 1e-12 * factor[diagonal] + np.where(unknown, 1.0, _PULL)
        _factorise(factor)
        step = _solved(factor, np.einsum("man,mn->an", slopes, residuals))
        if self._twice:  # with the same slopes, which costs one call
            nearer = guessed.copy()
            nearer[self._rows] -= self._errors * step
            pull = np.einsum("man,mn->an", slopes, self._misfit(nearer)) - _PULL * step
            step += _solved(factor, np.where(np.isfinite(pull).all(axis=0), pull, 0.0))
        centre = guessed[self._rows] - self._errors * step
        return centre, factor / self._errors[:, None]


def _factorise(matrix: NDArray) -> None:
    """Replace the matrix at each last index by Cholesky's L."""
    for a in range(len(matrix)):
        matrix[a, a] = np.sqrt(matrix[a, a])
        matrix[a, a + 1 :] = 0.0
        column = matrix[a + 1 :, a]
        column /= matrix[a, a]
        matrix[a + 1 :, a + 1 :] -= column[:, None] * column


def _solved(factor: NDArray, vector: NDArray) -> NDArray:
    """The solution of L L^T x = vector, which it overwrites; as a step, it is cut to length."""
    for a in range(len(vector)):
        vector[a] /= factor[a, a]
        vector[a + 1 :] -= factor[a + 1 :, a] * vector[a]
    return _back_substitute(factor, vector).clip(-_LONGEST, _LONGEST)


def _back_substitute(factor: NDArray, vector: NDArray) -> NDArray:
    """The solution of L^T x = vector, which it overwrites."""
    for a in reversed(range(len(vector))):
        vector[a] /= factor[a, a]
        vector[:a] -= factor[a, :a] * vector[a]
    return vector


def _log_determinant(factor: NDArray) -> NDArray:
    return np.log(factor.diagonal()).sum(axis=1)


def fit_ridge(
    shear: Shear, x: NDArray, weights: NDArray, misfit: Misfit
) -> tuple[Ridge | None, Shear]:
    """The ridge that best repays its forward calls, if any does, and what is left of the shear."""
    x = x.take(np.searchsorted(np.cumsum(weights), (np.arange(_TRIALS) + 0.5) / _TRIALS), axis=1)
    shear.split(_MOST_ROWS)[0].straighten(left := x.copy())
    left = left[shear.rows[:_MOST_ROWS]]
    errors, best = left.std(axis=1) + 1e-14, 0.0
    found: tuple[Ridge | None, Shear] = (None, shear)
    for k in range(1, (errors < _THIN).cumprod().sum() + 1):
        guess, rest = shear.split(k)
        for twice in (False, True):
            ridge, y = Ridge(guess, errors[:k], misfit, twice), x.copy()
            gain = ridge.straighten(y).mean() + _log_volume(left[:k]) - _log_volume(y[guess.rows])
            if (profit := gain - (k + twice) * _PRICE) > best:
                best, found = profit, (ridge, rest)
    return found


def _log_volume(offsets: NDArray) -> float:
    return float(np.log(np.abs(offsets) + 1e-300).mean(axis=1).sum())
