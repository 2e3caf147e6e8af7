"""From a problem to a saved network."""

import hashlib
import shlex
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from bayesinv.core.errors import InputError
from bayesinv.core.fingerprint import Fingerprint
from bayesinv.core.problem import Problem
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.simulations import Simulations
from bayesinv.execution.simulation_files import read_simulations, simulate
from bayesinv.io.files import PathLike, check_writable
from bayesinv.networks import store
from bayesinv.networks.examples import BuiltOnNetwork, TrainingData
from bayesinv.networks.settings import FIELD_KINDS, Settings, advised_settings, settings_for

_MOST_HELD_OUT = 50_000
_LEAST_SOLVED = 50


def train(
    problem: Problem,
    network: str,
    *,
    out: PathLike | None = None,
    data: PathLike | Simulations | None = None,
    seed: int = 0,
    **settings: Any,
) -> store.Card:
    """Train a network of the named kind, save it in the folder ``out``, and return its card.

    Without ``out`` it goes where `invert` looks by itself. ``data`` is a file from `simulate`;
    without it, the simulations are made here. ``settings`` are fields of `Settings`. A run that
    was interrupted, while simulating or while training, resumes when it is repeated.
    """
    started, seed = time.perf_counter(), resolve_seed(seed)
    everything = {"simulations": 20_000_000} if data and network not in FIELD_KINDS else {}
    chosen = settings_for(
        network, {**advised_settings(problem.model, network), **everything, **settings}
    )
    folder = Path(out) if out else store.user_folder(problem)
    path = None if isinstance(data, Simulations) else data
    checkpoint = folder / f"{network}.checkpoint"
    check_writable(checkpoint)

    from bayesinv.networks.loop import fit, seeded

    with seeded(seed):
        model = store.build(network, problem, chosen)
    own = None
    if network in FIELD_KINDS:
        if not isinstance(problem.model, BuiltOnNetwork):
            raise InputError("field and transformer networks are only for a problem built on one")
        examples = problem.model.training_data(path)
    else:
        if not data:
            name = f"{network}-{Fingerprint.of(problem).label}-{chosen.simulations}-{seed}"
            data = own = folder / f".{name}.nc"
            if not own.exists():
                simulate(problem, chosen.simulations, own, seed)
        examples = _examples(problem, model, data)
    job = (
        msgspec.json.encode([chosen, seed, examples.simulations])
        + examples.validation[0].numpy().tobytes()
    )
    history = fit(model, *examples[:2], seed, checkpoint, hashlib.sha256(job).hexdigest())

    model.load_state_dict(store.stored_weights(model))  # so that the scores are of what is saved
    card = store.Card(
        kind=network,
        problem=problem.about.name,
        command=_command(problem, network, chosen, seed, path),
        settings=msgspec.structs.asdict(chosen),
        simulations=examples.simulations,
        steps=history.step,
        scores={name: float(score) for name, score in examples.assess(model).items()},
        seconds=round(time.perf_counter() - started, 1),
        versions={name: version(name) for name in ("bayesinv", "torch", "sbi")},
        fingerprint=None if examples.domain else Fingerprint.of(problem),
        domain=examples.domain,
    )
    store.save_network(model, card, folder)
    checkpoint.unlink()
    if own:
        own.unlink()
    return card


def _examples(problem: Problem, model: Any, data: PathLike | Simulations) -> TrainingData:
    if isinstance(data, Simulations):
        simulations = data
    else:
        simulations = read_simulations(problem, data, model.settings.simulations)
    if (solved := int(simulations.solved.sum())) < _LEAST_SOLVED:
        raise InputError(
            f"only {solved} simulations have a solution; use more, or narrow the prior"
        )
    n = simulations.outputs.shape[1]
    held = min(n // 10, _MOST_HELD_OUT)
    parts = (slice(held), slice(held, 2 * held), slice(2 * held, n))
    test, validation, training = map(simulations.select, parts)
    model.adapt(training)
    return TrainingData(
        model.rows(training), model.rows(validation), lambda trained: trained.assess(test), n
    )


def _command(
    problem: Problem, kind: str, chosen: Settings, seed: int, data: PathLike | None
) -> str:
    words = ["bayesinv", "train", problem.about.source, "--network", kind, "--seed", str(seed)]
    words += ["--data", str(data)] if data else []
    for name, value in msgspec.structs.asdict(chosen).items():
        if value != () and not (name == "simulations" and kind in FIELD_KINDS):
            text = ",".join(value) if isinstance(value, tuple) else str(value)
            words += [f"--{name.replace('_', '-')}", text]
    return shlex.join(words)
