"""The posteriors that docs/ganymede.md compares with published ones: 5%, 50% and 95%, in km."""

import numpy as np

import bayesinv

CASES = [
    ("ganymede", "hydrosphere_thickness", {"moi": (0.3115, 0.0028)}),
    ("europa-interior", "hydrosphere_thickness", {"moi": (0.3547, 0.0024)}),
    ("callisto", "hydrosphere_thickness", {"moi": (0.3549, 0.0042)}),
    ("titan", "shell_thickness", {"moi": (0.341, 0.01), "k2": (0.616, 0.067)}),
    ("titan", "shell_thickness", {"moi": (0.341, 0.01), "k2": (0.375, 0.06)}),
    (
        "titan",
        "shell_thickness",
        {"moi": (0.343, 0.001), "k2": (0.608, 0.048), "k2_imag": (-0.135, 0.035)},
    ),
    ("enceladus", "shell_thickness", {"moi": (0.335, 0.001), "libration": (0.120, 0.007, "deg")}),
    ("enceladus", "shell_thickness", {"moi": (0.335, 0.001), "libration": (0.091, 0.003, "deg")}),
]

for name, parameter, observed in CASES:
    result = bayesinv.invert(bayesinv.load_problem(name), observed, seed=1)
    found = np.quantile(result["posterior"][parameter], [0.05, 0.5, 0.95]).round(1)
    print(name, observed, parameter, found, result.attrs["verdict"], result.attrs["remarks"])
