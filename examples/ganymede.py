"""Ganymede's interior from what is known today, and from what Juice may measure.

Usage: python examples/ganymede.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import bayesinv

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out/ganymede")
problem = bayesinv.load_problem("ganymede")


def solve(name, title, observed):
    result = bayesinv.invert(problem, observed, seed=1)
    result.attrs["title"] = title
    bayesinv.save_result(result, out / f"{name}.nc")
    bayesinv.write_report(result, out / f"{name}.html", figures=out / name)
    print(f"== {title}\n{bayesinv.summarise(result)}\nWrote {out / name}.nc and .html\n")


measured = Path(__file__).parent / "data" / "ganymede_moi.csv"
solve("measured", "Ganymede's measured moment of inertia", measured)

# An invented interior. Juice expects k2 to 1e-4, its imaginary part to 6.8e-5, h2 to 2% and
# libration to 10 m; the other errors are assumptions. The model's own errors are added to these.
truth = {
    "shell_thickness": 110,
    "lid_fraction": 0.4,
    "log10_shell_viscosity": 14.5,
    "shell_rigidity_factor": 1.0,
    "molality": 0.5,
    "log10_conductivity_factor": 0.0,
    "hydrosphere_thickness": 830,
    "log10_hp_ice_viscosity": 15,
    "mantle_rigidity": 50,
    "core_radius": 700,
    "core_density": 6000,
}
sigmas = {
    "h2": 0.028,
    "h2_lag": 0.5,
    "k2": 1e-4,
    "k2_imag": 6.8e-5,
    "induction_amplitude": 0.005,
    "induction_lag": 0.5,
    "moi": 1e-4,
    "libration": 10.0,
}
exact, rng = problem.forward(truth), np.random.default_rng(0)
synthetic = {name: (rng.normal(exact[name][0], sigma), sigma) for name, sigma in sigmas.items()}
solve("synthetic-juice", "SYNTHETIC data with errors like those expected of Juice", synthetic)
