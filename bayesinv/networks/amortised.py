"""Networks that give a posterior density in the prior's unbounded space.

Each observable enters as its value, its error bar and whether it was measured. Training draws all
three afresh for every batch, so that one network serves any error bars and any subset.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bayesinv.core.data import GaussianData
from bayesinv.core.errors import InputError, unknown
from bayesinv.core.noise import StudentT
from bayesinv.core.problem import Problem
from bayesinv.core.simulations import Simulations
from bayesinv.networks.base import ProblemNetwork, Rows
from bayesinv.networks.layers import Warp
from bayesinv.networks.loop import seeded, validation_loss
from bayesinv.networks.settings import PosteriorSettings

# The error bars of training, as multiples of an observable's spread under the prior.
_LEAST_ERROR, _MOST_ERROR = 4e-3, 4.0
_CHANNELS = 4


class PosteriorNetwork(ProblemNetwork):
    settings: PosteriorSettings
    model_error: Tensor

    def __init__(self, problem: Problem, settings: PosteriorSettings) -> None:
        super().__init__(problem, settings)
        self.inputs = settings.inputs or problem.measurable
        for name in set(self.inputs) - set(problem.measurable):
            raise unknown("observable", name, problem.measurable)
        self._input_rows = problem.rows(self.inputs)
        self.warp = Warp(len(self.inputs))
        self.features = _CHANNELS * len(self.inputs)
        self.dimension = problem.prior.dimension
        errors = [problem.model_error.get(name, 0.0) for name in self.inputs]
        self.register_buffer("model_error", torch.tensor(errors).double(), persistent=False)

    def log_prob(self, unbounded: Tensor, context: Tensor) -> Tensor:
        """The density of each row of ``unbounded``, given the same row of ``context``."""
        raise NotImplementedError

    def sample(self, n: int, context: Tensor) -> tuple[Tensor, Tensor]:
        """Draws and their log density, given one row of context."""
        raise NotImplementedError

    def draw(self, observations: GaussianData, n: int, seed: int) -> tuple[NDArray, NDArray]:
        """Unbounded draws of shape ``(dimension, n)``, and their log density."""
        context = self.context(observations)
        with torch.no_grad(), seeded(seed):
            blocks = [self.sample(min(2048, n - start), context) for start in range(0, n, 2048)]
        draws, density = (torch.cat(parts).double().numpy() for parts in zip(*blocks, strict=True))
        return np.ascontiguousarray(draws.T), density

    def context(self, observations: GaussianData) -> Tensor:
        index = {name: i for i, name in enumerate(observations.names)}
        if self.settings.inputs and (lacking := [n for n in self.inputs if n not in index]):
            raise InputError(
                f"this {self.kind} needs {', '.join(lacking)}; measure them, or train one "
                "without the inputs setting"
            )
        given = np.array([index.get(name, -1) for name in self.inputs])
        values = torch.tensor(np.append(observations.values, 0.0)[given])[None]
        sigmas = torch.tensor(np.append(observations.sigmas, 1.0)[given])[None]
        # A network asked about tighter errors than it knows gives a wider answer, not a wild one.
        if not self.problem.stochastic:
            sigmas = sigmas.maximum(0.5 * _LEAST_ERROR * self.warp.local_spread(values))
        return self.encode(values, sigmas, torch.tensor(given >= 0)[None])

    def encode(self, values: Tensor, sigmas: Tensor, measured: Tensor) -> Tensor:
        warp = self.warp
        error = (sigmas / warp.local_spread(values)).float().clamp(1e-4, 1e4)
        weight = measured * (1 + error.square()).rsqrt()  # fades out what says nothing
        value = warp(values).float().clamp(-12, 12)
        fine = (sigmas / (warp.scale * warp.spread)).float().clamp(1e-4, 1e6).log()
        channels = [weight, value * weight, (0.5 * error.log() + 1) * weight, 0.2 * fine * weight]
        return torch.cat(channels, dim=1)

    def adapt(self, simulations: Simulations) -> None:
        self.warp.fit(simulations.outputs[self._input_rows][:, simulations.solved].T)

    def rows(self, simulations: Simulations) -> Rows:
        coordinates, outputs = simulations.select(simulations.solved)
        unbounded = self.problem.prior.to_unbounded(coordinates).clip(-8, 8)
        return (
            torch.tensor(unbounded.T, dtype=torch.float32).contiguous(),
            torch.tensor(outputs[self._input_rows].T).contiguous(),
        )

    def loss(self, *batch: Tensor) -> Tensor:
        unbounded, outputs = batch
        return -self.log_prob(unbounded, self.encode(*self._measure(outputs))).mean()

    def assess(self, held_out: Simulations) -> dict[str, float]:
        return {"negative_log_density": validation_loss(self, self.rows(held_out))}

    def _measure(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Noisy values, their error bars, and which of them are given."""
        device, (n, size) = outputs.device, outputs.shape
        if self.problem.stochastic:
            return outputs, torch.zeros_like(outputs), torch.ones_like(outputs, dtype=torch.bool)
        scatter, share, keep = torch.rand(3, n, size, device=device)
        usual, complete, fraction, level, tied = torch.rand(5, n, 1, device=device)
        near = self.settings.relative_error * outputs.abs() * (0.7 * (2 * scatter - 1)).exp()
        near = near.hypot(self.model_error)
        near = near.maximum(0.25 * _LEAST_ERROR * self.warp.local_spread(outputs))
        # Sizes come from another model's spread, so that an error bar tells nothing of the truth.
        share = torch.where(tied < 0.3, 0.8 * level + 0.2 * share, share)
        span = math.log(_MOST_ERROR / _LEAST_ERROR)
        anywhere = self.warp.local_spread(outputs.roll(1, 0)) * _LEAST_ERROR * (span * share).exp()
        sigmas = torch.where(usual < 0.5, near, anywhere)
        measured = (complete < 0.6) | (keep < fraction) | bool(self.settings.inputs)
        errors = torch.randn(n, size, device=device)
        if isinstance(noise := self.problem.noise, StudentT):
            dof = torch.tensor(float(noise.dof), device=device)
            errors = torch.distributions.StudentT(dof).sample((n, size)).clamp(-1e6, 1e6)
        return outputs + sigmas * errors, sigmas, measured
