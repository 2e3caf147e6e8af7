"""Neural posterior estimation with one of sbi's conditional flows."""

import warnings

import torch
from sbi.neural_nets import ZukoMAFConfig, ZukoNSFConfig
from torch import Tensor, nn

from bayesinv.core.problem import Problem
from bayesinv.networks.amortised import PosteriorNetwork
from bayesinv.networks.layers import Trunk
from bayesinv.networks.settings import PosteriorSettings

# Splines can split a posterior in few dimensions; in more, affine steps learn faster for the time.
_SPLINES_UP_TO = 5


class NeuralPosterior(PosteriorNetwork):
    kind = "npe"

    def __init__(self, problem: Problem, settings: PosteriorSettings) -> None:
        super().__init__(problem, settings)
        width = settings.width
        trunk = Trunk(self.features, width, settings.depth)
        flow = (ZukoNSFConfig if self.dimension <= _SPLINES_UP_TO else ZukoMAFConfig)(
            z_score_input="none",
            z_score_condition="none",
            embedding_net=nn.Sequential(trunk, nn.Linear(width, width // 4)),
            hidden_features=[width // 2] * 2,
            num_transforms=settings.components,
            extra_kwargs={"activation": nn.SiLU},
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unknown `extra_kwargs`")  # zuko knows it
            self.estimator = flow.build(
                torch.zeros(2, self.dimension), torch.zeros(2, self.features)
            )

    def log_prob(self, unbounded: Tensor, context: Tensor) -> Tensor:
        return -self.estimator.loss(unbounded, context)

    def sample(self, n: int, context: Tensor) -> tuple[Tensor, Tensor]:
        draws, density = self.estimator.sample_and_log_prob(torch.Size([n]), context)
        return draws[:, 0], density[:, 0]
