"""A mixture density network (Bishop 1994) whose Gaussians have full covariances."""

import torch
from torch import Tensor, nn

from bayesinv.core.distributions import LOG_SQRT_2PI
from bayesinv.core.problem import Problem
from bayesinv.networks.amortised import PosteriorNetwork
from bayesinv.networks.layers import Trunk
from bayesinv.networks.settings import PosteriorSettings


class MixtureDensityNetwork(PosteriorNetwork):
    """Component k has the density N(D_k (I + L_k) (z - mean_k); 0, I) det D_k.

    D is diagonal and L strictly lower triangular, so no matrix is inverted in training.
    """

    kind = "mdn"

    def __init__(self, problem: Problem, settings: PosteriorSettings) -> None:
        super().__init__(problem, settings)
        d = self.dimension
        self._sizes = [1, d, d, d * (d - 1) // 2]
        self.trunk = Trunk(self.features, settings.width, settings.depth)
        self.head = nn.Linear(settings.width, settings.components * sum(self._sizes))
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias.view(-1, settings.components)[1 : 1 + d].normal_(0, 0.7)

    def _components(self, context: Tensor) -> list[Tensor]:
        """Log weights, means, log D and L, with the models last, which vectorises best."""
        hidden = self.trunk(context)
        raw = torch.addmm(self.head.bias[:, None], self.head.weight, hidden.T)
        logits, mean, log_scale, lower = raw.view(-1, self.settings.components, len(context)).split(
            self._sizes
        )
        return [logits[0].log_softmax(0), mean, log_scale.clamp(-6, 12), lower]

    def log_prob(self, unbounded: Tensor, context: Tensor) -> Tensor:
        log_weight, mean, log_scale, lower = self._components(context)
        offset = unbounded.T.contiguous()[:, None] - mean
        rows, columns = torch.tril_indices(self.dimension, self.dimension, -1, device=mean.device)
        white = offset.index_add(0, rows, lower * offset.index_select(0, columns)) * log_scale.exp()
        terms = log_weight + (log_scale - 0.5 * white.square()).sum(0)
        return terms.logsumexp(0) - self.dimension * LOG_SQRT_2PI

    def sample(self, n: int, context: Tensor) -> tuple[Tensor, Tensor]:
        log_weight, mean, log_scale, lower = (x[..., 0] for x in self._components(context))
        d = self.dimension
        shear = torch.eye(d).repeat(len(log_weight), 1, 1)
        shear[:, *torch.tril_indices(d, d, -1)] = lower.T
        factor = torch.linalg.inv(shear) * (-log_scale.T).exp()[:, None]
        chosen = torch.multinomial(log_weight.exp(), n, replacement=True)
        draws = mean.T[chosen] + (factor[chosen] * torch.randn(n, 1, d)).sum(2)
        return draws, self.log_prob(draws, context)
