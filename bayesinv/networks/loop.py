"""The training loop of every network. It keeps the weights with the best validation loss."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from bayesinv.core.errors import InputError
from bayesinv.execution.progress import progress
from bayesinv.io.files import atomic
from bayesinv.networks.base import Network, Rows, in_blocks

_DIVERGED = 1e30
_log = logging.getLogger(__name__)


class History(msgspec.Struct):
    """Where a run stands. With the tensors, it is all that a resumed run needs."""

    job: str
    last_step: int
    step: int = 0
    losses: list[float] = []

    @property
    def best(self) -> float:
        return min(self.losses, default=math.inf)


def fit(
    network: Network,
    training: Rows,
    validation: Rows,
    seed: int,
    checkpoint: Path | None = None,
    job: str = "",
) -> History:
    """Train in place, on a GPU if there is one.

    A ``checkpoint`` left by the same ``job`` is resumed, with the result of an unbroken run.
    """
    settings = network.settings
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device)
    training, validation = ([x.to(device) for x in rows] for rows in (training, validation))  # type: ignore[assignment]
    optimiser = network.optimiser()
    history, best = History(job, settings.steps), _weights(network)
    if checkpoint and checkpoint.exists():
        history, best = _resume(checkpoint, network, optimiser, history) or (history, best)
    period = max(settings.steps // network.rounds, min(25, settings.steps))
    sample = tuple(x[:20_000] for x in training)

    with progress(f"Training {network.kind}", settings.steps) as advance:
        advance(history.step)
        while history.step < history.last_step:
            # The last tenth is in full precision, so that the weights suit how they will be used.
            rough = history.step < 0.9 * history.last_step
            with seeded(seed * 1000 + len(history.losses) + 1), _fast_arithmetic(rough):
                network.train()
                for step in range(history.step, min(history.step + period, history.last_step)):
                    for group in optimiser.param_groups:
                        group["lr"] = settings.learning_rate * network.rate(step, history.last_step)
                    chosen = torch.randint(len(training[0]), (settings.batch,), device=device)
                    _step(network, optimiser, [x[chosen] for x in training])
                    advance(1)
            history.step = step + 1
            loss = validation_loss(network, validation)
            best = _weights(network) if loss < history.best else best
            history.losses.append(loss)
            _log.info("%s: step %d, validation loss %.5g", network.kind, history.step, loss)
            left = network.rounds_left(history.losses, lambda: validation_loss(network, sample))
            if left is not None:
                history.last_step = min(history.last_step, history.step + left * period)
            if checkpoint:
                _save(checkpoint, network, optimiser, history, best)
    if history.best >= _DIVERGED:
        raise InputError(f"training of the {network.kind} diverged; lower the learning rate")
    network.load_state_dict(best)
    network.cpu().eval()
    return history


def validation_loss(network: Network, rows: Rows) -> float:
    """The mean loss, under the same noise every time."""
    network.eval()
    with seeded(0):
        losses = in_blocks(
            lambda *batch: network.loss(*batch).expand(len(batch[0])),
            *rows,
            size=4 * network.settings.batch,
        )
    loss = losses.mean().item()
    return loss if math.isfinite(loss) else _DIVERGED


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave its global state as it was."""
    with torch.random.fork_rng():
        torch.manual_seed(seed % 2**63)
        yield


@contextmanager
def _fast_arithmetic(rough: bool) -> Iterator[None]:
    """Flush denormals, which are slow; if ``rough``, let products use bfloat16 where it is fast."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium" if rough else "highest")
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
        torch.set_flush_denormal(False)


def _step(network: Network, optimiser: torch.optim.Optimizer, batch: list[Tensor]) -> None:
    optimiser.zero_grad()
    network.loss(*batch).backward()
    if torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True).isfinite():
        optimiser.step()


def _weights(network: Network) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}


def _save(
    path: Path,
    network: Network,
    optimiser: torch.optim.Optimizer,
    history: History,
    best: dict[str, Tensor],
) -> None:
    groups = {"now": _weights(network), "best": best, **optimiser.state_dict()["state"]}
    tensors = {
        f"{group}/{name}": tensor.contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    with atomic(path) as partial:
        save_file(tensors, partial, {"history": msgspec.json.encode(history).decode()})


def _resume(
    path: Path, network: Network, optimiser: torch.optim.Optimizer, fresh: History
) -> tuple[History, dict[str, Tensor]] | None:
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            history = msgspec.json.decode(file.metadata()["history"], type=History)
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except (SafetensorError, msgspec.MsgspecError, KeyError, TypeError, ValueError):
        raise InputError(f"{path}: this checkpoint is damaged; delete it to start again") from None
    if history.job != fresh.job:
        raise InputError(
            f"{path}: holds unfinished training with other settings or data; repeat that command "
            "to finish it, or delete the file to start again"
        )
    network.load_state_dict(groups.pop("now"))
    best = groups.pop("best")
    state = {int(index): members for index, members in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    _log.warning("resuming from step %d of %d", history.step, history.last_step)
    return history, best
