"""Networks that predict one set of parameters from all the observables."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from bayesinv.core.circular import wrap
from bayesinv.core.errors import InputError
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.simulations import Simulations
from bayesinv.networks.base import ProblemNetwork, Rows, in_blocks
from bayesinv.networks.layers import Perceptron, Warp
from bayesinv.networks.loop import seeded
from bayesinv.networks.settings import Settings

DROPOUT_RATE = 0.02


class Regressor(ProblemNetwork):
    """Predicts derived parameters as well as free ones, and is not held to the prior."""

    body: nn.Module

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.size = self.column_count(problem.prior.names)
        self.inputs, self.outputs = Warp(len(problem.measurable)), Warp(self.size)

    def encode(self, observables: Tensor) -> Tensor:
        return self.inputs(observables).float()

    def forward(self, observables: Tensor) -> Tensor:
        return self.outputs.inverse(self.body(self.encode(observables)))

    def predict(self, observables: dict[str, ArrayLike]) -> Arrays:
        """Every parameter, from arrays of every observable."""
        needed = [name for name, x in self.problem.model.outputs.items() if x.measurable]
        if lacking := [name for name in needed if name not in observables]:
            raise InputError(f"the {self.kind} network also needs {', '.join(lacking)}")
        table = np.column_stack([observables[name] for name in needed])
        return self._named(table.astype(float))

    def _examples(self, simulations: Simulations) -> Simulations:
        """The models with a solution, and of their outputs those that can be observed."""
        coordinates, outputs = simulations.select(simulations.solved)
        return Simulations(coordinates, outputs[self.problem.rows(self.problem.measurable)])

    def _named(self, table: NDArray) -> Arrays:
        return self.named(in_blocks(self, table).numpy(), self.problem.prior.names)

    def adapt(self, simulations: Simulations) -> None:
        coordinates, outputs = self._examples(simulations)
        self.inputs.fit_linear(outputs.T)
        self.outputs.fit_linear(self.table(coordinates, self.problem.prior.names))

    def rows(self, simulations: Simulations) -> Rows:
        coordinates, outputs = self._examples(simulations)
        truth = self.table(coordinates, self.problem.prior.names)
        return in_blocks(self.encode, outputs.T), in_blocks(
            lambda x: self.outputs(x).float(), truth
        )

    def assess(self, held_out: Simulations) -> dict[str, float]:
        coordinates, outputs = self._examples(held_out)
        prior, predicted, scores = self.problem.prior, self._named(outputs.T), {}
        for name, truth in prior.parameters(coordinates).items():
            error = predicted[name] - truth
            if name in prior.periods:
                half = np.ptp(prior.periods[name]) / 2
                error = wrap(error, (-half, half))
            scores[f"mean_absolute_error.{name}"] = np.abs(error).mean()
        return scores


class DropoutNetwork(Regressor):
    """The Ganymede study's network: standardised, ReLU, dropout, squared error, AdamW."""

    kind = "dropout"

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        layers: list[nn.Module] = []
        for inputs in [len(problem.measurable)] + [settings.width] * (settings.depth - 1):
            layers += [nn.Linear(inputs, settings.width), nn.ReLU(), _SparseDropout()]
        self.body = nn.Sequential(*layers, nn.Linear(settings.width, self.size))

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=0.004, fused=True)

    def loss(self, *batch: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.body(batch[0]), batch[1])

    def sample(self, observables: NDArray, seed: int) -> Arrays:
        """One prediction with dropout on for each column of ``observables`` (Gal & Ghahramani)."""
        try:
            with seeded(seed):
                return self.train()._named(observables.T)
        finally:
            self.eval()


class _SparseDropout(nn.Module):
    """Dropout that draws the few units to drop, not a number for every unit, which is slow."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        # Hits fall with replacement, so a unit escapes them all with probability 1 - rate.
        hits = torch.poisson(torch.tensor(-np.log1p(-DROPOUT_RATE) * x.numel()))
        mask = torch.full((x.numel(),), 1 / (1 - DROPOUT_RATE), device=x.device)
        mask[torch.randint(x.numel(), (int(hits),), device=x.device)] = 0
        return x * mask.view_as(x)


class PointNetwork(Regressor):
    """The posterior median for noise-free data: warped and whitened inputs, absolute error."""

    kind = "point"
    whitening: Tensor

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        size = len(problem.measurable)
        self.register_buffer("whitening", torch.eye(size, dtype=torch.float64))
        self.body = Perceptron(size, settings.width, settings.depth, self.size)

    def encode(self, observables: Tensor) -> Tensor:
        return (self.inputs(observables) @ self.whitening).float()

    def adapt(self, simulations: Simulations) -> None:
        super().adapt(simulations)
        outputs = self._examples(simulations).outputs.T[:100_000]
        self.inputs.fit(outputs)
        warped = self.inputs(torch.tensor(outputs))
        variances, axes = torch.linalg.eigh(warped.T @ warped / len(warped))
        self.whitening.copy_(axes * (variances.clamp(min=0) + 1e-6).rsqrt())

    def loss(self, *batch: Tensor) -> Tensor:
        return nn.functional.l1_loss(self.body(batch[0]), batch[1])
