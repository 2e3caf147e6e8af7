"""A forward model learnt by a network, for torch and for PyTensor."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bayesinv.core.data import GaussianData
from bayesinv.core.distributions import LOG_SQRT_2PI
from bayesinv.core.errors import InputError
from bayesinv.core.likelihood import Likelihood
from bayesinv.core.problem import Problem
from bayesinv.core.simulations import Simulations
from bayesinv.core.unused import unused_names
from bayesinv.io.observations import Observed, data_sets
from bayesinv.networks.base import ProblemNetwork, Rows, in_blocks
from bayesinv.networks.layers import Perceptron, Warp, constant
from bayesinv.networks.settings import Settings

# Doubt about each label, which keeps the edge of the valid region soft enough for NUTS.
_EDGE_PENALTY = 1e-5


class Emulator(ProblemNetwork):
    """Predicts every observable from the free parameters, and where such a prediction is valid.

    Valid means within the prior's constraints and cuts, and with a solution. Every method takes
    the parameters by name, as torch tensors or as PyTensor variables, and is differentiable.
    """

    kind = "emulator"
    error_covariance: Tensor
    """Of the warped outputs, on held-out models."""
    leniency = 0.0
    """Log odds added in favour of a model's being valid, which move the region's edge outward."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        free, size = self.column_count(problem.prior.free), len(problem.columns)
        self.linear, self.lower_end, self.outputs = Warp(free), Warp(free), Warp(size)
        self.body = Perceptron(2 * free, settings.width, settings.depth, size)
        self.region = Perceptron(2 * free, 32, 2, 1)
        self.register_buffer("error_covariance", torch.eye(size, dtype=torch.float64))

    def forward(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Every observable by name. Parameters may have a first axis over models."""
        features, xp = self._features(parameters)
        table = self.outputs.inverse(self.body(features, xp), xp)
        outputs, start = {}, 0
        for name, shape in self.problem.shapes.items():
            stop = start + int(np.prod(shape))
            outputs[name] = table[..., start:stop] if shape else table[..., start]
            start = stop
        return outputs

    def log_validity(self, parameters: Mapping[str, Any]) -> Any:
        """About 0 where the emulator is valid, and falling steeply outside."""
        return self._log_validity(*self._features(parameters))

    def log_likelihood(self, parameters: Mapping[str, Any], observed: Observed) -> Any:
        """Gaussian in the measurement and emulator errors together, plus `log_validity`."""
        likelihood = Likelihood(self.problem, data_sets(self.problem, observed))
        data = likelihood.gaussian() if likelihood.fixed_noise else None
        if not data or set(data.names) != set(likelihood.names):
            raise InputError(
                "the emulator's likelihood takes measured outputs with fixed error bars; "
                "add limits, jitters and measured parameters as terms of your own"
            )
        return self.log_likelihood_given(parameters, *self.gaussian(data))

    def own_covariance(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """Of the emulator's errors in these outputs, where they have these values."""
        rows, centre = self.problem.rows(names), self.outputs.centre.clone()
        centre[rows] = torch.tensor(values)
        scale = self.outputs.local_spread(centre).numpy()[rows]
        error = self.error_covariance.numpy()[np.ix_(rows, rows)] * np.outer(scale, scale)
        return error + 1e-12 * np.diag(np.diag(error))

    def gaussian(self, observations: GaussianData) -> tuple[np.ndarray, np.ndarray, float]:
        """``(centre, W, c)`` of the log likelihood, c - |(outputs - centre) W|^2 / 2."""
        rows, sigmas = self.problem.rows(observations.names), observations.sigmas
        centre = self.outputs.centre.numpy().copy()
        own = (
            self.own_covariance(observations.names, observations.values) / sigmas / sigmas[:, None]
        )
        factor = np.linalg.cholesky(observations.correlation + own)
        centre[rows], whitening = observations.values, np.zeros((len(centre), len(centre)))
        whitening[rows, : len(rows)] = np.linalg.inv(factor).T / sigmas[:, None]
        return centre, whitening, -float((np.log(np.diag(factor) * sigmas) + LOG_SQRT_2PI).sum())

    def log_likelihood_given(
        self, parameters: Mapping[str, Any], centre: Any, whitening: Any, offset: Any
    ) -> Any:
        """`log_likelihood`, from the arrays of `gaussian`."""
        features, xp = self._features(parameters)
        outputs = self.outputs.inverse(self.body(features, xp), xp)
        white = (outputs - xp.as_tensor(centre)) @ xp.as_tensor(whitening)
        return offset - 0.5 * (white**2).sum(-1) + self._log_validity(features, xp)

    def _log_validity(self, features: Any, xp: ModuleType) -> Any:
        softplus = nn.functional.softplus if xp is torch else xp.softplus
        return -softplus(-self.region(features, xp)[..., 0] - self.leniency)

    def _features(self, parameters: Mapping[str, Any]) -> tuple[Any, ModuleType]:
        free = self.problem.prior.free
        unused_names(parameters, free, self.problem.prior.rules)  # which refuses an unknown name
        if lacking := [name for name in free if name not in parameters]:
            raise InputError(f"the emulator also needs {', '.join(lacking)}")
        if any(hasattr(parameters[name], "owner") for name in free):
            import pytensor.tensor as pt

            symbolic = {name: pt.as_tensor(parameters[name]) for name in free}
            return self._encode(self.columns(symbolic, free, pt), pt), pt
        tensors = {name: torch.as_tensor(parameters[name], dtype=torch.float64) for name in free}
        return self._encode(self.columns(tensors, free, torch), torch), torch

    def _encode(self, table: Any, xp: ModuleType = torch) -> Any:
        # Below the least training value the logarithm would turn over; it is held flat there.
        floor = constant(self.lower_end.centre - self.lower_end.scale, xp)
        ends = self.lower_end(xp.maximum(table, floor), xp)
        return xp.concatenate([self.linear(table, xp), ends], axis=-1)

    def adapt(self, simulations: Simulations) -> None:
        table = self.table(simulations.coordinates, self.problem.prior.free)
        self.linear.fit_linear(table)
        self.lower_end.fit_lower_end(table)
        self.outputs.fit(simulations.outputs[:, simulations.solved].T)

    def rows(self, simulations: Simulations) -> Rows:
        """Each simulation, and beside it a draw that ignores the constraints, with its label."""
        prior, (coordinates, outputs) = self.problem.prior, simulations
        loose = prior.propose(np.random.default_rng(outputs.shape[1]), outputs.shape[1])
        # A draw that the prior allows is replaced by a simulation, whose solution is known.
        allowed = prior.allows(loose)
        loose[:, allowed] = coordinates[:, allowed]

        def features(columns: np.ndarray) -> Tensor:
            table = np.nan_to_num(self.table(columns, prior.free))
            return in_blocks(lambda x: self._encode(x).float(), table)

        warped = in_blocks(lambda x: self.outputs(x).float().nan_to_num(0, 0, 0), outputs.T)
        solved = torch.tensor(simulations.solved)
        valid = solved & torch.tensor(allowed)
        return features(coordinates), warped, solved.float(), features(loose), valid.float()

    def loss(self, *batch: Tensor) -> Tensor:
        features, warped, solved, loose, valid = batch
        error = nn.functional.smooth_l1_loss(
            self.body(features), warped, reduction="none", beta=0.01
        )
        logit = self.region(loose)[:, 0]
        region = nn.functional.binary_cross_entropy_with_logits(logit, valid)
        return (error.mean(1) * solved).mean() + 0.05 * (
            region + _EDGE_PENALTY * logit.abs().mean()
        )

    def assess(self, held_out: Simulations) -> dict[str, float]:
        """Also sets `error_covariance`."""
        features, warped, solved, loose, valid = self.rows(held_out)
        predicted, warped = in_blocks(self.body, features[solved > 0]), warped[solved > 0]
        error = (predicted - warped).double()
        self.error_covariance.copy_(error.T @ error / len(error))
        absolute = (self.outputs.inverse(predicted) - self.outputs.inverse(warped)).abs().mean(0)
        agree = (in_blocks(self.region, loose)[:, 0] > 0) == valid.bool()
        named = zip(self.problem.columns, absolute.tolist(), strict=True)
        return {f"mean_absolute_error.{name}": error for name, error in named} | {
            "valid_region_accuracy": agree.double().mean().item()
        }
