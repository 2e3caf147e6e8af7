"""A hard cap on the calls made through a density."""

from numpy.typing import NDArray

from bayesinv.core.prior import Prior
from bayesinv.core.target import Density, Misfit


class OutOfCallsError(Exception):
    """The next batch could take the calls past their cap. It was not run."""


class Capped:
    """A density that refuses any batch that could take its ``calls`` past ``cap``."""

    def __init__(self, density: "Density | Capped", cap: int) -> None:
        self._density, self.cap = density, cap
        self.prior: Prior = density.prior
        self.poor_fit: float = density.poor_fit

    @property
    def calls(self) -> int:
        return self._density.calls

    @property
    def left(self) -> int:
        return self.cap - self.calls

    @property
    def misfit(self) -> Misfit | None:
        misfit = self._density.misfit
        return (lambda x: misfit(self._afforded(x))) if misfit else None

    def __call__(self, x: NDArray) -> tuple[NDArray, NDArray]:
        return self._density(self._afforded(x))

    def announce(self, stage: str, done: float) -> None:
        self._density.announce(stage, done)

    def _afforded(self, x: NDArray) -> NDArray:
        if x.shape[1] > self.left:
            raise OutOfCallsError
        return x
