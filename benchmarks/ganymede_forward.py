"""The ocean-world forward model beside PyALMA3 and TidalPy, on one core.

TidalPy is not a dependency; ``pip install TidalPy`` to include it. With the argument
``compressible``, only the compressible models are timed.
"""

import subprocess
import sys
import tempfile
import time

from common import cpu_seconds, one_core

one_core()
import numpy as np

import bayesinv
from bayesinv.physics.ocean import pyalma, rheology

PERIOD = 7.155 * 86400
paper = bayesinv.load_problem("ganymede-paper")
models = paper.prior.sample(1_000_000)
few = {name: x[:100] for name, x in models.items()}
k2 = paper.forward(few)["k2"]
names = ["mantle", "hp_ice", "ocean", "shell"]
radius = 1e3 * np.cumsum([few["core_radius"], *(few[f"{n}_thickness"] for n in names)], axis=0)
density = np.array([few[f"{n}_density"] for n in ["core", *names]])
rigidity = np.outer([0, 50e9, 6.6e9, 0, 3.3e9], np.ones(100))
viscosity = np.outer([1e4, 1e20, 1e13, 1e4, 1], np.ones(100))
viscosity[4] = 10 ** few["log10_shell_viscosity"]
laws = [(law, 1 / 3) for law in ("newtonian", "andrade", "andrade", "newtonian", "andrade")]


def tidalpy(bulk_moduli=(1e14,) * 5, compressible=False):
    """Incompressible and static; or with compressible solids, and inertia in all but the core."""
    from TidalPy.RadialSolver import radial_solver

    omega, found = 2 * np.pi / PERIOD, []
    with np.errstate(all="ignore"):
        modulus = np.nan_to_num(rheology.andrade(rigidity, viscosity, omega, 1 / 3))
    kinds = ("liquid", "solid", "solid", "liquid", "solid")
    static = (True, *[not compressible] * 4)
    incompressible = tuple(kind == "liquid" or not compressible for kind in kinds)
    bulk = np.repeat(bulk_moduli, 5).astype(complex)
    for top, rho, mu in zip(radius.T.copy(), density.T, modulus.T, strict=True):
        grid = np.linspace(np.append(0, top[:-1]), top, 5).T.ravel()
        arrays = (grid, np.repeat(rho, 5), bulk, np.repeat(mu, 5))
        layers = (kinds, static, incompressible, top)
        solution = radial_solver(*arrays, omega, 1942.0, *layers, love_only=True)
        found.append(np.ravel(solution.k)[0])
    return None, np.array(found)


def beside_compressible_tidalpy():
    """The codes take turns, so that each meets the same load on the machine."""
    layered, consistent = (bayesinv.load_problem(x) for x in ("ganymede-layered", "ganymede"))
    many = {name: x[:10_000] for name, x in models.items()}
    drawn = consistent.prior.sample(10_000, seed=0)
    runs = {
        "TidalPy": (100, lambda: tidalpy((1e14, 130e9, 17e9, 1e14, 9.5e9), compressible=True)),
        "ganymede-layered": (10_000, lambda: layered.forward(many)),
        "ganymede": (10_000, lambda: consistent.forward(drawn)),
    }
    times = np.min([[cpu_seconds(run)[0] / n for n, run in runs.values()] for _ in range(7)], 0)
    differs = np.nanmedian(abs(runs["TidalPy"][1]()[1].real / layered.forward(few)["k2"] - 1))
    print(f"TidalPy, compressible: {times[0] * 1e6:.0f} us a model; k2 differs by {differs:.0e}")
    for name, seconds in list(zip(runs, times, strict=True))[1:]:
        print(f"{name}: {seconds * 1e6:.1f} us, every output; 1/{times[0] / seconds:.0f} of that")


try:
    beside_compressible_tidalpy()
except ImportError:
    print("TidalPy: not installed")
if "compressible" in sys.argv:
    sys.exit()

peers = {
    f"PyALMA3, {digits} digits": lambda digits=digits: pyalma.love_numbers(
        radius, density, rigidity, viscosity, laws, PERIOD, digits
    )
    for digits in (128, 32)
} | {"TidalPy": tidalpy}
ours = cpu_seconds(lambda: paper.forward(models), 4)[0] / 1e6
print(f"ganymede-paper: {ours * 1e9:.0f} ns a model, all eight observables")
for name, peer in peers.items():
    try:
        seconds, (_, theirs) = cpu_seconds(peer, 2)
    except ImportError:
        print(f"{name}: not installed")
        continue
    print(
        f"{name}: {seconds * 10:.3f} ms a model, Love numbers only; ganymede-paper is "
        f"{seconds / 100 / ours:,.0f} times as fast; "
        f"k2 differs by {np.median(abs(theirs.real / k2 - 1)):.0e} (median)"
    )

PEAK = """import bayesinv, sys
bayesinv.simulate(bayesinv.load_problem("ganymede-paper"), 10**7, sys.argv[1])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
with tempfile.TemporaryDirectory() as folder:
    started = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, f"{folder}/set.nc"]))
    print(f"simulating 1e7 models: {time.perf_counter() - started:.1f} s, {peak / 1e3:.0f} MB")
