"""One file for each way of getting a posterior. Nothing here knows a planet."""

from typing import NamedTuple


class Method(NamedTuple):
    function: str
    """``module.name`` of its generator of answers; see `bayesinv.methods.job`."""
    network: str = ""
    """The kind of network that it needs."""
    has_density: bool = True


METHODS = {
    "smc": Method("smc.sample"),
    "emcee": Method("ensemble.sample"),
    "emcee-emulator": Method("ensemble.sample_emulator", "emulator"),
    "refine": Method("refine.sample"),
    "slice": Method("slice.sample", "emulator"),
    "nuts": Method("nuts.sample", "emulator"),
    "npe": Method("amortised.sample", "npe"),
    "mdn": Method("amortised.sample", "mdn"),
    "mc-dropout": Method("dropout.sample", "dropout", has_density=False),
}
