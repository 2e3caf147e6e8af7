"""What the training loop and the saved format ask of a network."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bayesinv.core.problem import Problem
from bayesinv.core.simulations import Simulations
from bayesinv.networks.optimiser import Muon
from bayesinv.networks.settings import Settings

Rows = tuple[Tensor, ...]


class Network(nn.Module):
    kind: ClassVar[str]
    digest = ""
    """Of the saved weights."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__()
        self.problem, self.settings = problem, settings

    def adapt(self, simulations: Simulations) -> None:
        """Fit the scaling of inputs and outputs to the training set."""
        raise NotImplementedError

    def rows(self, simulations: Simulations) -> Rows:
        """Tensors with one row for each example. A batch of them goes to `loss`."""
        raise NotImplementedError

    def loss(self, *batch: Tensor) -> Tensor:
        raise NotImplementedError

    def assess(self, held_out: Simulations) -> dict[str, float]:
        """Scores on models that training never saw."""
        raise NotImplementedError

    def optimiser(self) -> torch.optim.Optimizer:
        return Muon(self.parameters(), self.settings.learning_rate)

    def table(self, coordinates: NDArray, names: tuple[str, ...]) -> NDArray:
        """Parameter values with one row for each model."""
        values = self.problem.prior.reported(self.problem.prior.values(coordinates))
        return np.stack([values[name] for name in names], axis=1)


def in_blocks(function: Callable[..., Tensor], *arrays: NDArray | Tensor) -> Tensor:
    """``function`` of the arrays' rows, without gradients and in blocks that fit the cache."""
    blocks = zip(*(torch.as_tensor(array).split(4096) for array in arrays), strict=True)
    with torch.no_grad():
        return torch.cat([function(*block) for block in blocks])
